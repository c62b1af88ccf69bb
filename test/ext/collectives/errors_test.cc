// SPDX-License-Identifier: MIT
#include <fmt/core.h>

#include "ext/collectives/fixture/member.hpp"

namespace mscclpp::test {
namespace {

using Clock = std::chrono::steady_clock;

void expectUsable(Member& member) {
  member.checker.add({.count = 100});
  member.checker.add({.count = 20'000});
  member.checker.check();
}

void expectBadArgumentsRefused(Rank& rank, Member& member) {
  Collectives& collectives = member.collectives;
  uint8_t* const input = member.arena.get();
  const CollectiveCall good{Collective::AllReduce, input, input + MiB, 64, DataType::Float32, Sum, 0, rank.stream()};
  const auto refused = [&](const std::string& cause, const std::function<void(CollectiveCall&)>& spoil,
                           ErrorCode code = ErrorCode::InvalidArgument) {
    CollectiveCall call = good;
    spoil(call);
    expectError([&] { collectives.run(call); }, code, {cause});
  };
  refused("input buffer is null", [](CollectiveCall& call) { call.input = nullptr; });
  refused("output buffer is null", [](CollectiveCall& call) { call.output = nullptr; });
  refused("overlap", [&](CollectiveCall& call) { call.output = input + 4; });
  refused("overlap", [&](CollectiveCall& call) { call.input = input + MiB + 252; });
  refused("not aligned", [&](CollectiveCall& call) { call.input = input + 2; });
  refused("not an element type", [](CollectiveCall& call) { call.type = DataType::Auto; });
  refused("not reduced", [](CollectiveCall& call) { call.type = DataType::Float8E4M3FnUz; });
  refused("cannot reduce", [](CollectiveCall& call) { call.op = ReduceOp::NoOp; });
  refused("count", [](CollectiveCall& call) { call.count = SIZE_MAX / 2; });
  refused("blocks", [](CollectiveCall& call) { call.shape.blocks = -1; });
  refused("MSCCLPP_MAX_BLOCKS", [](CollectiveCall& call) { call.shape.blocks = 1000; }, ErrorCode::InvalidUsage);
  refused("threads", [](CollectiveCall& call) { call.shape.threads = 33; }, ErrorCode::InvalidUsage);
  refused("overlap", [&](CollectiveCall& call) {  // The place of another rank.
    call.collective = Collective::AllGather;
    call.input = input + MiB + size_t{256} * ((rank.rank() + 1) % rank.size());
  });
  for (const int root : {-1, rank.size()}) {
    refused(fmt::format("root {} is out of range", root), [&](CollectiveCall& call) {
      call.collective = Collective::Broadcast;
      call.root = root;
    });
  }
  for (const char* name : {"allreduce_fastest", "allgather_staged"}) {
    expectError([&] { collectives.run(good, name); }, ErrorCode::InvalidArgument, {name, "allreduce_staged"});
  }
}

TEST(BadArguments, LaunchNothingAndLeaveTheCommunicatorUsable) {
  runRanks(2, [](Rank& rank) {
    Member member(rank);
    // On one rank only, so that anything it launched would also put the ranks out of step.
    if (rank.rank() == 1) expectBadArgumentsRefused(rank, member);
    member.collectives.synchronize(rank.stream());
    EXPECT_EQ(readCallRecord(member.collectives).calls, 0U);
    EXPECT_EQ(cudaGetLastError(), cudaSuccess);
    expectUsable(member);
  });
}

void expectSetUpFails(Rank& rank, const CollectivesOptions& options, const std::string& cause) {
  try {
    const Collectives collectives(rank.bootstrap(), options);
    ADD_FAILURE() << "set-up succeeded in spite of " << cause;
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find(cause), std::string::npos) << error.what();
  }
}

TEST(BadSettings, OnOneRankFailEveryRankWithTheCause) {
  runRanks(3, [](Rank& rank) {
    const bool isOdd = rank.rank() == 1;
    const auto onOneRank = [&](const CollectivesOptions& options) { return isOdd ? options : CollectivesOptions{}; };
    expectSetUpFails(rank, onOneRank({.maxBlocks = -1}), "maxBlocks");
    expectSetUpFails(rank, onOneRank({.scratchBytes = 100}), "too little");
    expectSetUpFails(rank, onOneRank({.scratchBytes = 2048 * MiB}), "above the limit");
    expectSetUpFails(rank, onOneRank({.scratchBytes = SIZE_MAX}), "above the limit");
    expectSetUpFails(rank, onOneRank({.timeoutSeconds = -1}), "timeout");
    expectSetUpFails(rank, onOneRank({.firstCall = 1}), "firstCall");
    if (Rank::inProcesses()) {  // Threads share their environment.
      for (const char* name : {"MSCCLPP_TIMEOUT", "MSCCLPP_SCRATCH_BYTES", "MSCCLPP_NUMERICS", "MSCCLPP_ALGORITHM"}) {
        std::optional<ScopedEnv> variable;
        if (isOdd) variable.emplace(name, "abc");
        expectSetUpFails(rank, {}, name);
      }
    }
    // Limits that merely differ are no fault: the smallest holds.
    Member member(rank, rank.bootstrap(), onOneRank({.maxBlocks = 1, .scratchBytes = 64 * KiB}));
    expectUsable(member);
    EXPECT_EQ(readCallRecord(member.collectives).last.blocks, 1);
  });
}

TEST(BadSettings, AnUnknownForcedAlgorithmIsNamed) {
  const ScopedEnv variable("MSCCLPP_ALGORITHM", "allreduce_staged,allgather_fastest");
  runRanks(2, [](Rank& rank) { expectSetUpFails(rank, {}, "unknown algorithm 'allgather_fastest'"); });
}

/// How an error shows a call.
std::string shown(const CallCase& what) {
  std::string text = fmt::format("{}({} x {}", toString(what.collective), what.count, toString(what.type));
  if (reduces(what.collective)) text += ", " + toString(what.op);
  if (isRooted(what.collective)) text += fmt::format(", root {}", what.root);
  return text + ") by " + what.algorithm;
}

void expectMismatch(Rank& rank, const CallCase& usual, const CallCase& odd, int oddRank) {
  SCOPED_TRACE(shown(usual) + " against " + shown(odd));
  constexpr std::chrono::seconds Timeout{60};
  CollectivesOptions options = tinyScratch(rank.size());
  options.timeoutSeconds = Timeout.count();
  Member member(rank, rank.bootstrap(), options);
  member.checker.add({.count = 1});
  member.checker.check();

  const CallCase& own = rank.rank() == oddRank ? odd : usual;
  rank.barrier();
  const auto start = Clock::now();
  expectError(
      [&] {
        member.collectives.run(member.checker.probe(own), own.algorithm);
        member.collectives.synchronize(rank.stream());
      },
      ErrorCode::InvalidUsage, {"call 1", shown(usual), shown(odd), fmt::format("rank {} called", oddRank)});
  EXPECT_LT(Clock::now() - start, Timeout / 3);
  rank.barrier();
}

TEST(MismatchedCalls, AreShownToEveryRank) {
  runRanks(3, [](Rank& rank) {
    int cases = 0;
    const auto differ = [&](const CallCase& usual, const std::function<void(CallCase&)>& change) {
      CallCase odd = usual;
      change(odd);
      expectMismatch(rank, usual, odd, cases++ % rank.size());
    };
    for (const size_t count : {128, 40'000}) {
      const CallCase allReduce{.count = count, .type = DataType::Float16};
      differ(allReduce, [](CallCase& odd) { odd.count -= 4; });
      differ(allReduce, [](CallCase& odd) { odd.count = 0; });
      differ(allReduce, [](CallCase& odd) { odd.type = DataType::BFloat16; });
      differ(allReduce, [](CallCase& odd) { odd.op = ReduceOp::Max; });
      differ(allReduce, [](CallCase& odd) { odd.collective = Collective::AllGather; });
      differ({.collective = Collective::Broadcast, .count = count}, [](CallCase& odd) { odd.root = 1; });
    }
    differ({.collective = Collective::Gather, .count = 128}, [](CallCase& odd) { odd.root = 2; });
    differ({.count = 128}, [](CallCase& odd) { odd.count = 100'000; });
    differ({.algorithm = "allreduce_one_shot", .count = 128},
           [](CallCase& odd) { odd.algorithm = "allreduce_staged"; });
  });
}

void expectAbsentRankNamed(Rank& rank, const CallCase& what) {
  SCOPED_TRACE(describe(what));
  constexpr int Absent = 1;
  CollectivesOptions options = tinyScratch(rank.size());
  options.timeoutSeconds = 0.3;
  Member member(rank, rank.bootstrap(), options);
  const CollectiveCall call = member.checker.probe(what);
  rank.barrier();
  if (rank.rank() != Absent) {
    const auto run = [&] { member.collectives.run(call, what.algorithm); };
    expectError(
        [&] {
          run();
          member.collectives.synchronize(rank.stream());
        },
        ErrorCode::Timeout, {"rank 1", "MSCCLPP_TIMEOUT"});
    expectError(run, ErrorCode::Timeout, {"rank 1"});
    expectError([&] { member.collectives.checkError(); }, ErrorCode::Timeout, {"rank 1"});
  }
  rank.barrier();
}

TEST(AbsentRank, IsNamedAndTheDeviceStaysUsable) {
  runRanks(3, [](Rank& rank) {
    expectAbsentRankNamed(rank, {.count = 128});
    expectAbsentRankNamed(rank, {.count = 40'000});
    expectAbsentRankNamed(rank, {.collective = Collective::Broadcast, .count = 128});  // The root needs no data.
    expectAbsentRankNamed(rank, {.collective = Collective::Barrier});
    rank.barrier();
    Member member(rank);
    expectUsable(member);
  });
}

/// Rank 0 gives up a call before the last rank has entered it, with a second call on its output already enqueued.
void expectNoSuccessOnGarbage(Rank& rank, const std::shared_ptr<Bootstrap>& bootstrap, const CallCase& algorithm) {
  SCOPED_TRACE(algorithm.algorithm);
  Member member(rank, bootstrap, tinyScratch(rank.size()));
  Collectives& collectives = member.collectives;
  const CallCase first = withBytes(member.checker, algorithm, 2 * KiB);
  const auto second = [&] {
    collectives.allReduce(member.checker.probe(first).output, member.arena.get() + MiB, 16, first.type, Sum,
                          rank.stream());
  };
  member.checker.add(first);
  member.checker.load();

  const bool isLast = rank.rank() == rank.size() - 1;
  if (!isLast) member.checker.enqueue(0);
  rank.barrier();
  if (rank.rank() == 0) {
    second();
    collectives.abort();
    expectError([&] { collectives.synchronize(rank.stream()); }, ErrorCode::Aborted);
  }
  rank.barrier();
  if (rank.rank() != 0) {
    expectError(
        [&] {
          if (isLast) member.checker.enqueue(0);
          member.checker.verify();  // The first call may succeed, but then with the right result.
          second();
          collectives.synchronize(rank.stream());
        },
        ErrorCode::RemoteError, {"rank 0"});
  }
  rank.barrier();
}

TEST(FailedRank, LetsNoPeerSucceedOnGarbage) {
  runRanks(3, [](Rank& rank) {
    const auto algorithms = [&] {
      Member member(rank);
      return everyAlgorithm(member.collectives);
    }();
    for (const CallCase& what : algorithms) {
      if (what.collective == Collective::AllReduce || what.collective == Collective::AllGather) {
        // An abort ends the bootstrap too.
        forEachWorld(rank, {3}, [&](const auto& bootstrap) { expectNoSuccessOnGarbage(rank, bootstrap, what); });
      }
    }
  });
}

}  // namespace
}  // namespace mscclpp::test
