// SPDX-License-Identifier: MIT
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <random>
#include <thread>

#include "ext/collectives/fixture/member.hpp"
#include "ext/collectives/fixture/samples.hpp"
#include "ext/collectives/workspace.hpp"

#if defined(MSCCLPP_EMULATOR)
#include <mscclpp/emulator/control.hpp>
#endif

namespace mscclpp::test {
namespace {

/// A checker's batch, captured.
class Graph {
 public:
  Graph(CallChecker& checker, cudaStream_t stream) : checker_(checker), stream_(stream) {
    MSCCLPP_CUDATHROW(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    for (size_t index = 0; index < checker.size(); ++index) checker.enqueue(index);
    MSCCLPP_CUDATHROW(cudaStreamEndCapture(stream, &graph_));
    MSCCLPP_CUDATHROW(cudaGraphInstantiateWithFlags(&instance_, graph_, 0));
#if !defined(MSCCLPP_EMULATOR)
    MSCCLPP_CUDATHROW(cudaGraphUpload(instance_, stream));  // Now, while no rank's kernel spins.
#endif
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() {
    (void)cudaGraphExecDestroy(instance_);
    (void)cudaGraphDestroy(graph_);
  }

  void launch() const { MSCCLPP_CUDATHROW(cudaGraphLaunch(instance_, stream_)); }

  void replayWithNewInput(bool isLate) const {
    checker_.load();
    if (isLate) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    launch();
    checker_.verify();
  }

 private:
  CallChecker& checker_;
  cudaStream_t stream_;
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t instance_ = nullptr;
};

/// Delays the emulator's kernels and warps until the end of the scope. A GPU keeps its own pace.
class SeededDelays {
 public:
#if defined(MSCCLPP_EMULATOR)
  explicit SeededDelays(uint64_t seed) { emulator::setSeed(seed); }
  SeededDelays(const SeededDelays&) = delete;
  SeededDelays& operator=(const SeededDelays&) = delete;
  ~SeededDelays() { emulator::setSeed(before_); }

 private:
  uint64_t before_ = emulator::getSeed();
#else
  explicit SeededDelays(uint64_t /*seed*/) {}
#endif
};

/// A new seed for each run, unless MSCCLPP_TEST_SEED repeats an earlier one.
uint64_t chooseSeed() {
  const char* given = std::getenv("MSCCLPP_TEST_SEED");
  const uint64_t seed = given != nullptr ? std::stoull(given) : std::random_device()();
  fmt::print("MSCCLPP_TEST_SEED={}\n", seed);
  (void)std::fflush(stdout);
  return seed;
}

CallCase randomCase(const CallChecker& checker, const std::vector<CallCase>& choices, std::mt19937_64& random) {
  const int ranks = checker.collectives().size();
  const CallCase& choice = choices[random() % choices.size()];
  CallCase what = varied(choice, ranks, random());
  what.spoilsInput = random() % 2 == 0;
  if (random() % 4 == 0) what.shape = {static_cast<int>(random() % 3), static_cast<int>(random() % 4 * WarpThreads)};
  if (random() % 32 == 0) what.lateRank = static_cast<int>(random() % ranks);
  const size_t scale = size_t{1} << (random() % 18);
  what = withBytes(checker, what, random() % scale);
  if (what.count > 0) what.count -= random() % 2;
  return what;
}

TEST(Graphs, ReplayWithChangingInputFromTheVeryFirstCall) {
  runRanks(3, [](Rank& rank) {
    Member member(rank);
    uint64_t seed = 0;
    for (const CallCase& algorithm : member.algorithmsWithWindow()) {
      // One call in a graph: its replays alternate between the halves of everything that has two.
      member.checker.add(withBytes(member.checker, varied(algorithm, rank.size(), ++seed), 24 * KiB));
      const Graph graph(member.checker, rank.stream());
      for (int replay = 0; replay < 6; ++replay) graph.replayWithNewInput(replay % rank.size() == rank.rank());
      member.checker.clear();
      checkThatItRan(member.checker, algorithm);
    }
    member.checker.add({.count = 512, .type = DataType::BFloat16});
    const Graph graph(member.checker, rank.stream());
    for (int replay = 0; replay < 1000; ++replay) graph.replayWithNewInput(replay % 20 == 0 && rank.rank() == 1);
  });
}

constexpr size_t MixedArenaBytes = 6 * MiB;

/// A graph of one small call, a graph of three large ones and an eager call, in any order and with no waits.
void mixGraphsAndEagerCalls(Rank& rank, Member& member, const std::vector<CallCase>& choices, std::mt19937_64& random) {
  const std::span arena(member.arena.get(), MixedArenaBytes);
  CallChecker small(member.collectives, rank.stream(), arena.subspan(0, 2 * MiB));
  CallChecker large(member.collectives, rank.stream(), arena.subspan(2 * MiB, 2 * MiB));
  CallChecker eager(member.collectives, rank.stream(), arena.subspan(4 * MiB));
  small.add({.count = 100});
  for (const Collective collective : {Collective::AllReduce, Collective::AllGather, Collective::AllToAll}) {
    large.add(withBytes(large, {.collective = collective}, 48 * KiB));
  }
  const Graph smallGraph(small, rank.stream());
  const Graph largeGraph(large, rank.stream());
  const std::array<std::function<void()>, 3> steps{[&] { smallGraph.launch(); }, [&] { largeGraph.launch(); },
                                                   [&] { eager.enqueue(0); }};
  for (int round = 0; round < (OnEmulator ? 8 : 50); ++round) {
    eager.add(randomCase(eager, choices, random));
    for (CallChecker* checker : {&small, &large, &eager}) checker->load();
    std::vector<size_t> order{0, 1, 2, random() % 2};  // The graphs are out of place, so they may run twice.
    std::ranges::shuffle(order, random);
    for (const size_t step : order) steps.at(step)();
    for (CallChecker* checker : {&small, &large, &eager}) checker->verify();
    eager.clear();
  }
}

void runRandomSequences(std::initializer_list<int> worlds, int calls) {
  const uint64_t seed = chooseSeed();
  const SeededDelays delays(seed);
  runRanks(std::max(worlds), [&](Rank& rank) {
    forEachWorld(rank, worlds, [&](const std::shared_ptr<Bootstrap>& bootstrap) {
      std::mt19937_64 random(scramble(seed, bootstrap->getNranks()));
      Member member(rank, bootstrap, tinyScratch(bootstrap->getNranks()), MixedArenaBytes);
      std::vector<CallCase> choices = member.algorithmsWithWindow();
      for (const CallCase& what : everyCollective()) choices.push_back(what);
      for (int call = 0; call < calls; ++call) {
        member.checker.add(randomCase(member.checker, choices, random));
      }
      member.checker.check();

      mixGraphsAndEagerCalls(rank, member, choices, random);
    });
  });
}

TEST(RandomSequences, OfCallsAndGraphsAreRight) { runRandomSequences({2, 4, 7}, OnEmulator ? 120 : 1500); }

TEST(SanitizedRandomSequences, OfCallsAndGraphsAreRight) { runRandomSequences({3}, 30); }

TEST(Sequences, BuffersMayBeReusedAtOnceWhileARankIsLate) {
  const SeededDelays delays(1);
  runRanks(3, [](Rank& rank) {
    Member member(rank);
    for (CallCase what : member.algorithmsWithWindow()) {
      what.spoilsInput = true;
      // The others can run as far ahead of the late rank as the protocol lets them.
      for (int call = 0; call < 6; ++call) {
        what.lateRank = call % 3 == 0 ? 1 - call / 3 : -1;
        member.checker.add(withBytes(member.checker, what, 24 * KiB));
      }
      checkThatItRan(member.checker, what);
    }
  });
}

void expectCountersToWrap(Rank& rank, uint64_t wrap) {
  SCOPED_TRACE("counters near " + std::to_string(wrap));
  CollectivesOptions options = tinyScratch(rank.size());
  options.firstCall = wrap - 3;
  Member member(rank, rank.bootstrap(), options);
  uint64_t calls = options.firstCall;
  // The allreduces take turns at the wrap itself, and then every algorithm follows.
  for (const bool onlyAllReduce : {true, true, true, false}) {
    for (CallCase what : member.algorithmsWithWindow()) {
      if (onlyAllReduce && what.collective != Collective::AllReduce) continue;
      what.lateRank = onlyAllReduce ? static_cast<int>(calls % rank.size()) : -1;
      member.checker.add(withBytes(member.checker, what, 24 * KiB));
      ++calls;
    }
  }
  member.checker.check();
  EXPECT_EQ(readCallRecord(member.collectives).calls, calls % (uint64_t{1} << 48U));
}

/// The count of a rank's packet rounds, which a test moves to skip rounds that would leave the slots as they are.
class RoundCounter {
 public:
  explicit RoundCounter(const Collectives& collectives)
      : counter_(reinterpret_cast<detail::LaunchCounter*>(
            collectives.communicator()->findAttachment<builtin::Workspace>()->team().own)) {}

  [[nodiscard]] uint64_t get() const {
    uint64_t shares = 0;
    gpuMemcpy(&shares, &counter_->shares, 1, cudaMemcpyDeviceToHost);
    return shares / detail::LaunchCounter::Launch;
  }

  void set(uint64_t round) const {
    const uint64_t shares = detail::LaunchCounter::startingAt(round).shares;
    gpuMemcpy(&counter_->shares, &shares, 1, cudaMemcpyHostToDevice);
  }

 private:
  detail::LaunchCounter* counter_;
};

void expectNoStalePacket(Rank& rank, uint64_t start) {
  SCOPED_TRACE("packets of round " + std::to_string(start));
  constexpr uint64_t FlagPeriod = uint64_t{1} << 31U;
  constexpr uint64_t ScrubPeriod = FlagPeriod / 2;
  constexpr uint64_t RoundsBeforeScrub = 4;
  CollectivesOptions options = tinyScratch(rank.size());
  options.firstCall = start;
  Member member(rank, rank.bootstrap(), options);
  const RoundCounter rounds(member.collectives);
  const auto run = [&](uint64_t first, uint64_t calls, size_t count, int lateRank) {
    rounds.set(first);
    const CallCase what{.algorithm = "allreduce_one_shot", .lateRank = lateRank};
    for (uint64_t call = 0; call < calls; ++call) member.checker.add(withCount(member.checker, what, count));
    member.checker.check();
    EXPECT_EQ(rounds.get(), first + calls);
  };

  // Fill the slots of both halves, send only short messages until the flags come round again, and fill them anew. The
  // others look into the late rank's slots long before it writes them.
  run(start, 2, MiB, -1);
  for (uint64_t scrub = ScrubPeriod; scrub <= start + FlagPeriod; scrub += ScrubPeriod) {
    if (scrub > start + RoundsBeforeScrub) run(scrub - RoundsBeforeScrub, RoundsBeforeScrub, 1, -1);
  }
  run(start + FlagPeriod, 2, MiB, 1);
}

TEST(Counters, WrapAroundAndNeverAcceptAnOldPacket) {
  runRanks(3, [](Rank& rank) {
    for (const unsigned bits : {15, 16, 30, 31, 32, 48}) expectCountersToWrap(rank, uint64_t{1} << bits);
    for (const uint64_t start : {0U, (1U << 30U) - 2}) expectNoStalePacket(rank, start);
  });
}

TEST(SanitizedCollectives, EveryAlgorithmRunsSeveralTimesOver) {
  runRanks(3,
           [](Rank& rank) {
             Member member(rank);
             uint64_t seed = 0;
             for (const CallCase& algorithm : everyAlgorithm(member.collectives)) {
               // Three calls come back to a slot, with nothing but the protocol to order them.
               for (const size_t bytes : {pipelinedBytes(rank.size()), KiB / 8, 3 * KiB}) {
                 CallCase what = varied(algorithm, rank.size(), ++seed);
                 what.shape.threads = WarpThreads * (1 + seed % 2);
                 member.checker.add(withBytes(member.checker, what, bytes));
               }
             }
             member.checker.check();
           },
           {.mode = RankMode::Threads});
}

/// Collective: runs the case on allocations that have no byte to spare.
void checkOnExactBuffers(Rank& rank, Collectives& collectives, const CallCase& what) {
  CollectiveCall call = callOf(what, rank.rank());
  const BufferSizes sizes = bufferSizes(call, what.root, rank.size());
  const auto input = detail::gpuCallocUnique<uint8_t>(sizes.input);
  const auto output = detail::gpuCallocUnique<uint8_t>(sizes.output);
  ByteVector data(sizes.input);
  writeInput(what, rank.rank(), rank.size(), data);
  upload(input.get(), data);
  call.input = input.get();
  call.output = output.get();
  call.stream = rank.stream();
  rank.barrier();
  collectives.run(call, what.algorithm);
  collectives.synchronize(call.stream);
  data.resize(bufferSizes(call, rank.rank(), rank.size()).output);
  writeExpected(what, rank.rank(), rank.size(), data);
  EXPECT_EQ(firstDifference(what, download(output.get(), data.size()), data), "") << describe(what);
}

/// Guard bytes show stray writes. A sanitizer also sees reads past an allocation that has no byte to spare.
TEST(SanitizedCollectives, NothingIsReadPastABuffer) {
  using Cases = std::vector<std::pair<size_t, DataType>>;
  const Cases general{{1, DataType::Int32}, {3, DataType::Int32}, {21, DataType::Int8}};
  const Cases ofOwnKernels{{3, DataType::BFloat16}, {301, DataType::BFloat16}};
  for (const int ranks : {2, 5}) {
    const auto body = [&](Rank& rank) {
      Collectives collectives(rank.bootstrap(), tinyScratch(ranks));
      for (CallCase what : everyAlgorithm(collectives)) {
        if (what.collective == Collective::Barrier) continue;
        what.shape = {1, WarpThreads};
        for (const auto& [count, type] : ranks == 2 ? general : ofOwnKernels) {
          what.count = count;
          what.type = type;
          checkOnExactBuffers(rank, collectives, what);
        }
      }
    };
    runRanks(ranks, body, {.mode = RankMode::Threads});
  }
}

}  // namespace
}  // namespace mscclpp::test
