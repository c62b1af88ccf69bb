// SPDX-License-Identifier: MIT
#include "ext/collectives/fixture/member.hpp"

namespace mscclpp::test {
namespace {

using Sweep = std::function<void(CallChecker& checker, const CallCase& algorithm, int ranks)>;

/// Takes every algorithm through `sweep` in jobs of the given sizes, with little scratch.
void forceEveryAlgorithm(std::initializer_list<int> worlds, const Sweep& sweep) {
  runRanks(std::max(worlds), [&](Rank& rank) {
    forEachWorld(rank, worlds, [&](const std::shared_ptr<Bootstrap>& bootstrap) {
      const int ranks = bootstrap->getNranks();
      Member member(rank, bootstrap, tinyScratch(ranks));
      for (const CallCase& algorithm : member.algorithmsWithWindow()) {
        sweep(member.checker, algorithm, ranks);
        member.checker.add(withCount(member.checker, algorithm, 1));
        checkThatItRan(member.checker, algorithm);
      }
    });
  });
}

TEST(EveryAlgorithm, TakesAnyCountRootAndPlacementOnOneToEightRanks) {
  forceEveryAlgorithm({1, 2, 3, 4, 5, 6, 7, 8}, [](CallChecker& checker, const CallCase& algorithm, int ranks) {
    sweepCapacity(checker, algorithm);
    sweepRoots(checker, algorithm, 4 * KiB);
    sweepCounts(checker, algorithm, pipelinedBytes(ranks));
  });
}

TEST(EveryAlgorithm, TakesEveryTypeAndOp) {
  forceEveryAlgorithm({1, 2, 3, 4, 5, 6, 7, 8}, [](CallChecker& checker, const CallCase& algorithm, int /*ranks*/) {
    sweepTypesAndOps(checker, algorithm, 3 * KiB);
  });
}

TEST(EveryAlgorithm, TakesAnyLaunchShape) {
  runRanks(8, [](Rank& rank) {
    forEachWorld(rank, {4, 6, 8}, [&](const std::shared_ptr<Bootstrap>& bootstrap) {
      const int ranks = bootstrap->getNranks();
      Member member(rank, bootstrap, {.maxBlocks = OnEmulator ? 3 : 0, .scratchBytes = OnEmulator ? 256 * KiB : MiB});
      for (const CallCase& algorithm : member.algorithmsWithWindow()) {
        sweepShapes(member.checker, algorithm, pipelinedBytes(ranks) / (OnEmulator ? 4 : 1));
        checkThatItRan(member.checker, algorithm);
      }
    });
  });
}

/// The op, the count's parity, the layout and the second collective change with `turn`.
void addLeanCalls(Member& member, int ranks, DataType type, size_t sliceBytes, int turn) {
  CallCase what{.algorithm = "allreduce_two_shot", .type = type, .op = turn % 3 == 0 ? ReduceOp::Average : Sum};
  const size_t odd = turn % 5 < 2 ? 1 : 0;
  what.count = sliceBytes / sizeOf(type) * ranks - odd;
  what.shape = {2, 2 * WarpThreads};
  what.inPlace = turn % 2 == 0;
  what.shiftedRank = turn % 4 == 1 ? 1 : -1;
  member.checker.add(what);
  what.algorithm = "allreduce_one_shot";
  if (ranks == 2) member.checker.add(what);
  what.collective = turn % 3 == 1 ? Collective::AllGather : Collective::ReduceScatter;
  what.algorithm = turn % 3 == 1 ? "allgather_low_latency" : "reducescatter_low_latency";
  what.count = (sliceBytes - 120) / sizeOf(type) - odd;
  member.checker.add(what);
}

// Warps whose tiles are ragged or not aligned take other code than the rest, on some ranks or on all.
TEST(SanitizedLeanKernels, TakeWholeAndRaggedTilesAndBothTogether) {
  runRanks(8, [](Rank& rank) {
    forEachWorld(rank, {2, 3, 4, 7, 8}, [&](const std::shared_ptr<Bootstrap>& bootstrap) {
      Member member(rank, bootstrap, {.maxBlocks = 2, .scratchBytes = 256 * KiB});
      const int ranks = bootstrap->getNranks();
      int turn = 0;
      for (const DataType type : {DataType::BFloat16, DataType::Float16, DataType::Float32}) {
        // With few ranks, the larger slices give a warp several tiles at a time, and the largest several turns.
        for (const size_t sliceBytes : {128, 640, 2432, ranks <= 3 ? 6912 : 384}) {
          addLeanCalls(member, ranks, type, sliceBytes, ++turn);
        }
      }
      member.checker.check();
    });
  });
}

// Among many ranks such slices are cut from the word that they start in. A rank loads words or halves, by its buffers.
TEST(SanitizedLeanKernels, TakeReduceScattersWhoseSlicesStartWithinAWord) {
  runRanks(8, [](Rank& rank) {
    forEachWorld(rank, {5, 8}, [&](const std::shared_ptr<Bootstrap>& bootstrap) {
      Member member(rank, bootstrap, {.maxBlocks = 2, .scratchBytes = 256 * KiB});
      for (const size_t count : {1, 7, 9, 190, 191, 1027, 1028}) {
        for (const bool inPlace : {false, true}) {
          member.checker.add({.collective = Collective::ReduceScatter,
                              .algorithm = "reducescatter_low_latency",
                              .count = count,
                              .type = count == 9 ? DataType::Float32 : DataType::BFloat16,
                              .shape = {2, WarpThreads},
                              .inPlace = inPlace,
                              .shiftedRank = 1,
                              .lateRank = count == 1027 ? 2 : -1});
        }
      }
      member.checker.check();
    });
  });
}

// Among many ranks the longer ones are cut from the line that they start in, if a slot has room for that.
TEST(SanitizedLeanKernels, TakeAllGathersWhoseSlicesStartWithinAWord) {
  runRanks(8, [](Rank& rank) {
    forEachWorld(rank, {5, 8}, [&](const std::shared_ptr<Bootstrap>& bootstrap) {
      Member member(rank, bootstrap, {.maxBlocks = 2, .scratchBytes = 280 * KiB});
      for (const size_t count : {2879, 2881, 1537, 3071, 3073, 3263}) {
        for (const bool inPlace : {false, true}) {
          member.checker.add({.collective = Collective::AllGather,
                              .algorithm = "allgather_low_latency",
                              .count = count,
                              .type = count == 1537 ? DataType::Float32 : DataType::BFloat16,
                              .shape = {2, WarpThreads},
                              .inPlace = inPlace,
                              .shiftedRank = 1,
                              .lateRank = count == 3073 ? 2 : -1});
        }
      }
      member.checker.check();
    });
  });
}

// A rank's kernel depends on its own buffers. A reduce-scatter's slices may share a vector, which in place nobody may
// read while its other half is written, and the root of a reduce owns no slice.
TEST(SanitizedStagedKernels, TakeSlicesThatStartOrEndWithinAVector) {
  runRanks(5, [](Rank& rank) {
    forEachWorld(rank, {2, 4, 5}, [&](const std::shared_ptr<Bootstrap>& bootstrap) {
      const int ranks = bootstrap->getNranks();
      Member member(rank, bootstrap, tinyScratch(ranks));
      int turn = 0;
      for (const Collective collective : {Collective::ReduceScatter, Collective::AllReduce, Collective::Reduce}) {
        for (const size_t part : {3, 9, 1023, 5001}) {
          for (const int shiftedRank : {-1, 1}) {
            ++turn;
            member.checker.add({.collective = collective,
                                .algorithm = toString(collective) + "_staged",
                                .count = collective == Collective::ReduceScatter ? part : part * ranks - 2,
                                .type = DataType::BFloat16,
                                .root = collective == Collective::Reduce ? turn % ranks : 0,
                                .inPlace = turn % 3 == 0,
                                .shiftedRank = shiftedRank});
          }
        }
      }
      member.checker.check();
    });
  });
}

// With four warps or more, one of them runs through the work without touching memory while the others wait for peers.
TEST(SanitizedZeroCopyRehearsal, LeavesTheBuffersAloneUntilALateRankHasCome) {
  runRanks(5, [](Rank& rank) {
    Member member(rank);
    member.algorithmsWithWindow();
    for (const Collective collective : {Collective::AllReduce, Collective::ReduceScatter, Collective::AllGather}) {
      for (const int shiftedRank : {-1, 2}) {
        member.checker.add({.collective = collective,
                            .algorithm = toString(collective) + "_zero_copy",
                            .count = collective == Collective::AllReduce ? 5120U : 1024U,
                            .shape = {2, 5 * WarpThreads},
                            .inPlace = true,
                            .shiftedRank = shiftedRank,
                            .lateRank = 3});
      }
    }
    member.checker.check();
  });
}

TEST(EveryAlgorithm, RunsOnSixteenRanks) {
  if (!OnEmulator) GTEST_SKIP() << "only the emulator runs this many ranks on any machine";
  forceEveryAlgorithm({11, 16}, [](CallChecker& checker, const CallCase& algorithm, int ranks) {
    for (const size_t bytes : {size_t{0}, KiB / 4, 5 * KiB, pipelinedBytes(ranks) / 4}) {
      checker.add(withBytes(checker, varied(algorithm, ranks, bytes + algorithm.algorithm.size()), bytes));
    }
  });
}

TEST(EveryAlgorithm, RunsOnTheMostRanksOfAHost) {
  if (!OnEmulator) GTEST_SKIP() << "only the emulator runs this many ranks on any machine";
  runRanks(MaxRanksPerHost, [](Rank& rank) {
    Member member(rank, rank.bootstrap(), {.maxBlocks = 1, .scratchBytes = 512 * KiB}, 128 * KiB);
    for (CallCase what : everyAlgorithm(member.collectives)) {
      what.type = DataType::BFloat16;
      what.root = rank.size() - 1;
      what.period = 101;
      member.checker.add(withBytes(member.checker, what, 10 * KiB));
      checkThatItRan(member.checker, what);
    }
  });
}

TEST(Selection, IsRightOnBothSidesOfEveryCrossover) {
  runRanks(8, [](Rank& rank) {
    forEachWorld(rank, {2, 3, 8}, [&](const std::shared_ptr<Bootstrap>& bootstrap) {
      const CollectivesOptions options = tinyScratch(bootstrap->getNranks());
      Member member(rank, bootstrap, options);
      for (CallCase what : everyCollective()) {
        if (what.collective == Collective::Barrier) continue;
        for (const DataType type : {DataType::BFloat16, DataType::Float64}) {
          what.type = type;
          EXPECT_GT(sweepCrossovers(member.checker, what), 0) << describe(what);
        }
      }
      for (const size_t quarters : {1, 2, 3, 4, 5, 8}) {
        member.checker.add(withBytes(member.checker, {}, quarters * options.scratchBytes / 4));
      }
      member.checker.check();
    });
  });
}

TEST(DefaultScratch, IsRightAtEveryCrossoverAndCapacity) {
  runRanks(4, [](Rank& rank) {
    Member member(rank, rank.bootstrap(), {}, 16 * MiB);
    for (const CallCase& algorithm : everyAlgorithm(member.collectives)) {
      if (algorithm.collective == Collective::AllReduce || algorithm.collective == Collective::AllGather) {
        sweepCapacity(member.checker, algorithm);
      }
    }
    for (CallCase what : everyCollective()) {
      what.type = DataType::BFloat16;
      EXPECT_EQ(sweepCrossovers(member.checker, what) > 0, what.collective != Collective::Barrier) << describe(what);
    }
    member.checker.check();
  });
}

TEST(DefaultScratch, TakesTensOfMebibytes) {
  if (OnEmulator) GTEST_SKIP() << "needs the speed of a GPU";
  runRanks(8, [](Rank& rank) {
    forEachWorld(rank, {3, 8}, [&](const std::shared_ptr<Bootstrap>& bootstrap) {
      Member member(rank, bootstrap, {}, 100 * MiB);
      uint64_t seed = bootstrap->getNranks();
      for (const CallCase& algorithm : everyAlgorithm(member.collectives)) {
        member.checker.add(withBytes(member.checker, varied(algorithm, bootstrap->getNranks(), ++seed), 20 * MiB));
        checkThatItRan(member.checker, algorithm);
      }
      for (const CallCase& what : everyCollective()) sweepCrossovers(member.checker, what);
      member.checker.add({.count = 10'556'587});
      member.checker.add({.count = 9'999'999, .type = DataType::Float16, .inPlace = true, .misaligned = true});
      member.checker.add({.count = 24 * MiB, .type = DataType::BFloat16});
      member.checker.check();
    });
  });
}

}  // namespace
}  // namespace mscclpp::test
