// SPDX-License-Identifier: MIT
#include "ext/collectives/fixture/member.hpp"

#if defined(MSCCLPP_EMULATOR)
#include <mscclpp/emulator/control.hpp>
#endif

namespace mscclpp::test {
namespace {

/// The device's free memory while no rank is doing anything.
size_t settledFreeBytes(Rank& rank) {
  rank.barrier();
  const size_t bytes = freeDeviceBytes();
  rank.barrier();
  return bytes;
}

TEST(Memory, StaysWithinTheBudgetAndIsAllTakenAtInit) {
  runRanks(
      8,
      [](Rank& rank) {
        // The first communicator also pays for what a process keeps for good, such as the code of the kernels.
        Member first(rank, rank.bootstrap(), tinyScratch(rank.size()), 8 * MiB);
        first.checker.add({.count = 1});
        first.checker.check();

        const size_t before = settledFreeBytes(rank);
        Collectives collectives(rank.bootstrap());
        const size_t after = settledFreeBytes(rank);
        const size_t ranksCounted = OnEmulator && Rank::inProcesses() ? 1 : rank.size();
        EXPECT_LT(after, before);
        EXPECT_LE((before - after) / ranksCounted, 64 * MiB);

#if defined(MSCCLPP_EMULATOR)
        // This also catches memory that is given back before the call returns.
        for (const char* function : {"cudaMalloc", "cudaMallocAsync", "cudaHostAlloc", "cuMemCreate", "cuMemMap"}) {
          emulator::injectRandomFaults(function, 1, cudaErrorMemoryAllocation, 1);
        }
#endif
        CallChecker checker(collectives, rank.stream(), {first.arena.get(), 8 * MiB});
        for (const CallCase& what : everyAlgorithm(collectives)) {
          checker.add(withBytes(checker, what, OnEmulator ? 8 * KiB : 3 * MiB));
        }
        checker.check();
#if defined(MSCCLPP_EMULATOR)
        EXPECT_EQ(emulator::clearFaults(), 0);
#endif
        EXPECT_EQ(settledFreeBytes(rank), after);
      },
      {.shareDevice = true});
}

TEST(Memory, TheLargestScratchServesTinyCallsAndMoreIsRefused) {
  runRanks(2, [](Rank& rank) {
    expectError([&] { const Collectives refused(rank.bootstrap(), {.scratchBytes = 2048 * MiB}); },
                ErrorCode::InvalidArgument, {"2 GiB of scratch", "above the limit of 1 GiB"});
    Member member(rank, rank.bootstrap(), {.scratchBytes = 1024 * MiB});
    for (const CallCase& what : everyAlgorithm(member.collectives)) {
      // Consecutive calls take different halves of the scratch.
      for (int call = 0; call < 2; ++call) member.checker.add(withBytes(member.checker, what, KiB));
    }
    member.checker.check();
  });
}

void setUpAndUse(Rank& rank) {
  Member member(rank);
  member.checker.add({.count = 10});
  member.checker.check();
}

TEST(SetUp, CanBeRepeatedWithoutLeaking) {
  runRanks(2, [](Rank& rank) {
    setUpAndUse(rank);
    const size_t freeBytes = settledFreeBytes(rank);
    for (int round = 0; round < (OnEmulator ? 50 : 10); ++round) setUpAndUse(rank);
    EXPECT_EQ(settledFreeBytes(rank), freeBytes);
  });
}

#if defined(MSCCLPP_EMULATOR)

/// Fails the `nth` call of `function` on one rank. False if set-up makes fewer calls.
bool expectFailureTogether(Rank& rank, const char* function, int nth) {
  const int victim = nth % rank.size();
  if (rank.rank() == victim) emulator::injectFault(function, nth, cudaErrorMemoryAllocation);
  std::string cause;
  try {
    const Collectives collectives(rank.bootstrap(), tinyScratch(rank.size()));
  } catch (const BaseError& error) {
    cause = error.what();
  }
  std::vector<int> faults(rank.size());
  faults[rank.rank()] = emulator::clearFaults();
  rank.bootstrap()->allGather(faults.data(), sizeof(int));
  const bool reached = faults[victim] != 0;
  EXPECT_EQ(cause.find("out of memory") != std::string::npos, reached) << function << " " << nth << ": " << cause;
  return reached;
}

TEST(SetUp, ThatFailsOnOneRankFailsOnAllAndLeaksNothing) {
  runRanks(3, [](Rank& rank) {
    setUpAndUse(rank);
    const size_t freeBytes = settledFreeBytes(rank);
    int failures = 0;
    for (const char* function :
         {"cuMemCreate", "cuMemAddressReserve", "cuMemMap", "cuMemSetAccess", "cuMemImportFromShareableHandle",
          "cudaGetDeviceProperties", "cudaFuncGetAttributes", "cudaEventCreateWithFlags"}) {
      for (int nth = 1; nth <= 10 && expectFailureTogether(rank, function, nth); ++nth) ++failures;
    }
    EXPECT_GE(failures, 12);
    setUpAndUse(rank);
    EXPECT_EQ(settledFreeBytes(rank), freeBytes);
  });
}

#endif

}  // namespace
}  // namespace mscclpp::test
