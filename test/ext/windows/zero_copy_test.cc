// SPDX-License-Identifier: MIT
#include <mscclpp/window.hpp>
#include <thread>

#include "ext/collectives/fixture/member.hpp"

namespace mscclpp::test {
namespace {

constexpr size_t ArenaBytes = 4 * MiB;

/// A communicator whose checker's buffers lie in a window, at another offset on each rank.
struct WindowMember {
  WindowMember(Rank& rank, const std::shared_ptr<Bootstrap>& bootstrap)
      : collectives(bootstrap, tinyScratch(bootstrap->getNranks())),
        window(Window::allocate(*collectives.communicator(), ArenaBytes + 256 * size_t(rank.rank()))),
        checker(collectives, rank.stream(), {static_cast<uint8_t*>(window.data()) + 256 * rank.rank(), ArenaBytes}) {}

  std::vector<CallCase> zeroCopyAlgorithms() {
    auto all = everyAlgorithm(collectives, Buffers::Windows);
    std::erase_if(all, [](const CallCase& what) { return !what.algorithm.ends_with("_zero_copy"); });
    return all;
  }

  Collectives collectives;
  Window window;
  CallChecker checker;
};

void sweepZeroCopy(std::initializer_list<int> worlds, std::initializer_list<size_t> sizes, int variants) {
  runRanks(std::max(worlds), [&](Rank& rank) {
    forEachWorld(rank, worlds, [&](const std::shared_ptr<Bootstrap>& bootstrap) {
      WindowMember member(rank, bootstrap);
      const int ranks = bootstrap->getNranks();
      const auto algorithms = member.zeroCopyAlgorithms();
      EXPECT_EQ(algorithms.size(), 4);
      uint64_t seed = ranks;
      for (const CallCase& algorithm : algorithms) {
        for (const size_t bytes : sizes) {
          for (int variant = 0; variant < variants; ++variant) {
            member.checker.add(withBytes(member.checker, varied(algorithm, ranks, ++seed), bytes));
          }
        }
        for (const bool inPlace : {false, true}) {
          CallCase whole = algorithm;
          whole.type = DataType::BFloat16;
          whole.count = 8 * KiB;
          whole.inPlace = inPlace;
          member.checker.add(whole);
        }
        checkThatItRan(member.checker, algorithm);
      }
    });
  });
}

TEST(ZeroCopy, TakesAnyCountTypeAndPlacement) { sweepZeroCopy({1, 2, 3, 4, 5, 7, 8}, {0, 40, 3 * KiB, 70 * KiB}, 6); }

TEST(ZeroCopy, TakesMoreRanksThanABatch) {
  if (!OnEmulator) GTEST_SKIP() << "only the emulator runs this many ranks on any machine";
  sweepZeroCopy({11}, {5 * KiB}, 4);
}

TEST(SanitizedZeroCopy, HasNoRace) { sweepZeroCopy({3}, {9 * KiB}, 2); }

TEST(ZeroCopy, IsChosenForLargeCallsOnWindowsAlone) {
  runRanks(4, [](Rank& rank) {
    WindowMember member(rank, rank.bootstrap());
    for (CallCase what : member.zeroCopyAlgorithms()) {
      const std::string name = what.algorithm;
      what.algorithm.clear();
      member.checker.add(withBytes(member.checker, what, MiB));
      member.checker.check();
      EXPECT_EQ(readCallRecord(member.collectives).last.algorithm, detail::hashAlgorithmName(name));
    }
    const GpuBuffer<float> plain(MiB);
    const CollectiveCall call{Collective::AllReduce, member.window.data(), plain.data(), MiB, DataType::Float32, Sum};
    EXPECT_EQ(member.collectives.select(call)->name(), "allreduce_staged");
    expectError([&] { member.collectives.run(call, "allreduce_zero_copy"); }, ErrorCode::InvalidUsage,
                {"the output does not lie in a Window"});
    rank.barrier();
  });
}

TEST(ZeroCopy, TheChoiceThatIsRememberedFollowsTheBuffersIntoAWindowAndOut) {
  runRanks(2, [](Rank& rank) {
    constexpr size_t Count = MiB;
    Collectives comm(rank.bootstrap());
    const GpuBuffer<float> floats(4 * Count);
    const Window window(*comm.communicator(), floats.data() + Count, 2 * Count * sizeof(float));
    rank.barrier();
    for (const size_t quarter : {0, 2, 3, 1, 0}) {
      float* buffer = floats.data() + quarter * Count;
      comm.allReduce(buffer, buffer, Count, DataType::Float32, Sum, rank.stream());
      comm.synchronize(rank.stream());
      EXPECT_EQ(comm.lastAlgorithm(), quarter == 1 || quarter == 2 ? "allreduce_zero_copy" : "allreduce_staged")
          << quarter;
    }
    rank.barrier();
  });
}

TEST(ZeroCopy, ReportsRanksThatMixWindowsAndOtherBuffers) {
  runRanks(3, [](Rank& rank) {
    for (const bool otherIsWindow : {false, true}) {
      WindowMember member(rank, rank.bootstrap());
      const GpuBuffer<float> other(MiB);
      const Window second =
          otherIsWindow ? Window(*member.collectives.communicator(), other.data(), 4 * MiB) : Window();
      void* buffer = rank.rank() == 1 ? other.data() : member.window.data();
      rank.barrier();
      member.collectives.allReduce(buffer, buffer, MiB, DataType::Float32, Sum, rank.stream());
      expectError([&] { member.collectives.synchronize(rank.stream()); }, ErrorCode::InvalidUsage,
                  {"disagree", "allreduce_zero_copy", otherIsWindow ? "details" : "allreduce_staged"});
      rank.barrier();
    }
  });
}

TEST(ZeroCopy, KeepsTheMappingsOfAWindowThatIsDroppedInFlight) {
  runRanks(2, [](Rank& rank) {
    Collectives collectives(rank.bootstrap());
    const GpuBuffer<int> memory(MiB);
    const std::vector<int> ones(MiB, 1);
    gpuMemcpy(memory.data(), ones.data(), MiB);
    {
      const Window window(*collectives.communicator(), memory.data(), 4 * MiB);
      rank.barrier();
      if (rank.rank() == 1) std::this_thread::sleep_for(std::chrono::milliseconds(100));
      collectives.run(
          {Collective::AllReduce, memory.data(), memory.data(), MiB, DataType::Int32, Sum, 0, rank.stream()},
          "allreduce_zero_copy");
    }
    collectives.synchronize(rank.stream());
    std::vector<int> sums(MiB);
    gpuMemcpy(sums.data(), memory.data(), MiB);
    EXPECT_EQ(std::ranges::count(sums, 2), MiB);
    rank.barrier();
  });
}

TEST(PreMulSum, RoundsEachRanksProductInEveryAlgorithm) {
  runRanks(OnEmulator ? 9 : 8, [](Rank& rank) {
    forEachWorld(rank, {1, 3, rank.size()}, [&](const std::shared_ptr<Bootstrap>& bootstrap) {
      WindowMember member(rank, bootstrap);
      for (CallCase what : everyAlgorithm(member.collectives, Buffers::Windows)) {
        if (!reduces(what.collective)) continue;
        what.op = ReduceOp::PreMulSum;
        for (const DataType type : ReducibleTypes) {
          what.type = type;
          what.misaligned = !what.misaligned;
          member.checker.add(withBytes(member.checker, what, 3 * KiB));
        }
        checkThatItRan(member.checker, what);
      }
    });
  });
}

}  // namespace
}  // namespace mscclpp::test
