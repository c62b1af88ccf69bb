// SPDX-License-Identifier: MIT
#include <array>
#include <deque>
#include <mscclpp/arch/atomic.hpp>
#include <stdexcept>
#include <vector>

#include "helpers.hpp"

namespace {

static_assert(alignof(int4) == 16 && alignof(uint2) == 8 && alignof(ulonglong2) == 16 && sizeof(float3) == 12);

TEST(Kernel, EveryThreadOfAThreeDimensionalGridRunsOnce) {
  std::vector<int> visits(size_t{2 * 3 * 2} * (5 * 2 * 3));
  runKernel({2, 3, 2}, {5, 2, 3}, [&] {
    const unsigned block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
    ++visits[block * 30 + threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)];
  });
  EXPECT_EQ(visits, std::vector<int>(visits.size(), 1));
}

TEST(Kernel, AGridBeyondTheResidentLimitRunsInWaves) {
  unsigned sum = 0;
  runKernel(1000, 1, [&] { atomicAdd(&sum, blockIdx.x); });
  EXPECT_EQ(sum, 999U * 1000 / 2);
}

TEST(Kernel, BadShapesAreRefused) {
  const auto statusFor = [](dim3 grid, dim3 block, size_t sharedBytes) {
    return emulator::launchKernel([] {}, grid, block, sharedBytes, nullptr);
  };
  EXPECT_EQ(statusFor(0, 1, 0), cudaErrorInvalidConfiguration);
  EXPECT_EQ(statusFor(1, 1025, 0), cudaErrorInvalidConfiguration);
  EXPECT_EQ(statusFor(1, {64, 32}, 0), cudaErrorInvalidConfiguration);
  EXPECT_EQ(statusFor({1, 65536}, 1, 0), cudaErrorInvalidConfiguration);
  EXPECT_EQ(statusFor(1, 1, 1 << 20), cudaErrorInvalidValue);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidValue);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

TEST(Kernel, AFullBlockReducesThroughSharedMemory) {
  unsigned sum = 0;
  runKernel(1, 1024, [&] {
    __shared__ std::array<unsigned, 1024> partial;
    partial[threadIdx.x] = threadIdx.x;
    for (unsigned half = 512; half > 0; half /= 2) {
      __syncthreads();
      if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) sum = partial[0];
  });
  EXPECT_EQ(sum, 1023U * 1024 / 2);
}

TEST(Kernel, EachBlockHasItsOwnDynamicSharedMemory) {
  std::array<unsigned, 4> seen{};
  const auto body = [&] {
    auto* shared = static_cast<unsigned*>(emulator::dynamicSharedMemory());
    if (threadIdx.x == 1) *shared = blockIdx.x;
    __syncthreads();
    if (threadIdx.x == 0) seen[blockIdx.x] = *shared;
  };
  ASSERT_OK(emulator::launchKernel(body, 4, 2, sizeof(unsigned), nullptr));
  ASSERT_OK(cudaDeviceSynchronize());
  EXPECT_EQ(seen, (std::array<unsigned, 4>{0, 1, 2, 3}));
}

TEST(Kernel, BarriersCountVotesAndExcuseThreadsThatExited) {
  runKernel(1, 70, [] {
    if (threadIdx.x >= 40) return;
    EXPECT_EQ(__syncthreads_count(threadIdx.x % 4 == 0), 10);
    EXPECT_TRUE(__syncthreads_or(threadIdx.x == 39));
    EXPECT_FALSE(__syncthreads_or(0));
    EXPECT_TRUE(__syncthreads_and(1));
    EXPECT_FALSE(__syncthreads_and(threadIdx.x != 7));
  });
}

TEST(Kernel, WarpsShuffleAndVote) {
  runKernel(1, 64, [] {
    const unsigned self = threadIdx.x;
    const unsigned lane = self % 32;
    EXPECT_EQ(__shfl_sync(~0U, self, 3), self - lane + 3);
    EXPECT_EQ(__shfl_sync(~0U, self, 1, 8), self / 8 * 8 + 1);
    EXPECT_EQ(__shfl_up_sync(~0U, self, 2), lane < 2 ? self : self - 2);
    EXPECT_EQ(__shfl_down_sync(~0U, self, 2, 16), lane % 16 >= 14 ? self : self + 2);
    EXPECT_EQ(__shfl_xor_sync(~0U, self * 0.5, 5), (self ^ 5) * 0.5);
    EXPECT_EQ(__ballot_sync(~0U, lane % 2 == 0), 0x55555555U);
    const unsigned half = lane < 16 ? 0xffffU : 0xffff0000U;
    EXPECT_EQ(__any_sync(half, lane == 3), lane < 16);
    EXPECT_EQ(__all_sync(half, lane != 3), lane >= 16);
  });
}

TEST(Kernel, AWarpBarrierOrdersAPartialWarp) {
  runKernel(1, 20, [] {
    __shared__ std::array<unsigned, 20> values;
    for (unsigned round = 0; round < 3; ++round) {
      values[threadIdx.x] = threadIdx.x + round;
      __syncwarp();
      EXPECT_EQ(values[19 - threadIdx.x], 19 - threadIdx.x + round);
      __syncwarp();
    }
  });
}

TEST(Kernel, AtomicsFollowCuda) {
  unsigned ring = 0;
  int lowest = 0;
  int wrapped = INT32_MAX;
  float sum = 0;
  runKernel(2, 8, [&] {
    atomicInc(&ring, 4);
    atomicMin(&lowest, -static_cast<int>(threadIdx.x));
    atomicAdd(&wrapped, 1);
    atomicAdd(&sum, 0.5F);
  });
  EXPECT_EQ(ring, 16U % 5);
  EXPECT_EQ(lowest, -7);
  EXPECT_EQ(wrapped, INT32_MIN + 15);
  EXPECT_EQ(sum, 8);
}

TEST(Kernel, SpinningWithoutPauseLetsTheRestOfTheBlockRun) {
  int turn = 2;
  runKernel(1, 3, [&] {
    const int self = static_cast<int>(threadIdx.x);
    if (self == 0) {
      while (atomicAdd(&turn, 0) != self) {
      }
    } else {
      while (__atomic_load_n(&turn, __ATOMIC_RELAXED) != self) __nanosleep(100);
    }
    atomicSub(&turn, 1);
  });
  EXPECT_EQ(turn, -1);
}

TEST(Kernel, SeventyTwoRanksMeetInTheirKernels) {
#if defined(__SANITIZE_THREAD__)
  constexpr unsigned Threads = 2;  // ThreadSanitizer allows a few thousand fibers.
#else
  constexpr unsigned Threads = 64;
#endif
  constexpr unsigned Everyone = 72 * 2 * Threads;
  std::atomic<unsigned> arrived = 0;
  {
    const std::deque<TestStream> streams(72);
    const auto meet = [&] {
      ++arrived;
      spinUntil([&] { return arrived.load(std::memory_order_relaxed) == Everyone; });
    };
    for (const TestStream& stream : streams) enqueue(stream, meet, 2, Threads);
  }
  EXPECT_EQ(arrived, Everyone);
}

TEST(Kernel, AReleaseMustHaveBegunSinceTheLastBarrier) {
  const TestStream stream;
  uint64_t word = 0;
  const auto statusOf = [&](bool begins, bool meets) {
    enqueue(stream, [&word, begins, meets] {
      if (begins) mscclpp::arch::beginRelease();
      if (meets) __syncthreads();
      mscclpp::arch::endRelease(&word, 1);
      mscclpp::arch::endReleaseByAdding(&word, 2);
    });
    return cudaStreamSynchronize(stream);
  };
  EXPECT_EQ(statusOf(true, false), cudaSuccess);
  EXPECT_EQ(word, 3U);
  EXPECT_EQ(statusOf(false, false), cudaErrorLaunchFailure);
  EXPECT_EQ(statusOf(true, true), cudaErrorLaunchFailure);
  EXPECT_EQ(cudaGetLastError(), cudaErrorLaunchFailure);
}

TEST(Kernel, MismatchedBarriersAndExceptionsFailTheLaunch) {
  const TestStream stream;
  enqueue(stream, [] { threadIdx.x == 0 ? __syncwarp() : __syncthreads(); }, 1, 2);
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaErrorLaunchFailure);
  enqueue(stream, [] { throw std::runtime_error("thrown by a kernel"); });
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaErrorLaunchFailure);
  EXPECT_EQ(cudaGetLastError(), cudaErrorLaunchFailure);
}

}  // namespace
