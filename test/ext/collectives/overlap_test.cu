// SPDX-License-Identifier: MIT
// Collectives between users' kernels whose launches overlap with theirs. On the emulator nothing overlaps.
#include <array>
#include <chrono>
#include <mscclpp/arch/spin.hpp>
#include <mscclpp/ext/collectives/group.hpp>
#include <mscclpp/overlap.hpp>
#include <thread>

#include "core/executor/sketch.hpp"
#include "ext/collectives/fixture/member.hpp"

namespace mscclpp::test {
namespace {

struct Floats {
  float* data;
  size_t count;
  float value;
  unsigned long long* wrong;
};

/// Lets the next kernel in long before it has written anything.
__global__ void produceLate(Floats floats) {
  arch::waitForPriorGrids();
  arch::admitNextGrid();
  const uint64_t due = arch::nanoseconds() + 100'000;
  while (arch::nanoseconds() < due) arch::pause();
  for (size_t index = threadIdx.x; index < floats.count; index += blockDim.x) floats.data[index] = floats.value;
}

__global__ void countWrongFloats(Floats floats) {
  arch::waitForPriorGrids();
  for (size_t index = size_t{blockIdx.x} * blockDim.x + threadIdx.x; index < floats.count;
       index += size_t{gridDim.x} * blockDim.x) {
    if (floats.data[index] != floats.value) atomicAdd(floats.wrong, 1ULL);
  }
}

void launchEarly(void (*kernel)(Floats), const LaunchConfig& config, const Floats& floats) {
  if (canOverlap(kernel)) {
    launchOverlapped(kernel, config, floats);
  } else {
    launch(kernel, config, floats);
  }
}

// The consumer's grid fills the GPU, so if it were let in while a rank is late, that rank's kernel would find no room.
void expectRoomForALateRank(Rank& rank, Collectives& comm, size_t count, const std::vector<std::string>& algorithms) {
  const Window window = Window::allocate(*comm.communicator(), 2 * count * sizeof(float));
  auto* input = static_cast<float*>(window.data());
  const auto wrong = detail::gpuCallocUnique<unsigned long long>();
  const LaunchConfig oneBlock{dim3(1), dim3(64), 0, rank.stream()};
  const LaunchConfig wholeGpu{dim3(OnEmulator ? 2 : 2048), dim3(OnEmulator ? 32 : 1024), 0, rank.stream()};
  EXPECT_EQ(canOverlap(produceLate), canOverlap(countWrongFloats));  // This loads both, before any kernel waits.
  rank.barrier();

  float value = 0;
  for (const std::string& algorithm : algorithms) {
    for (int late = -1; late < 2; ++late) {
      ++value;
      if (rank.rank() == late) std::this_thread::sleep_for(std::chrono::milliseconds(20));
      launchEarly(produceLate, oneBlock, {input, count, value, nullptr});
      comm.run({Collective::AllReduce, input, input + count, count, DataType::Float32, Sum, 0, rank.stream()},
               algorithm);
      launchEarly(countWrongFloats, wholeGpu,
                  {input + count, count, static_cast<float>(rank.size()) * value, wrong.get()});
      comm.synchronize(rank.stream());
      rank.barrier();
    }
    unsigned long long found = 0;
    gpuMemcpy(&found, wrong.get(), 1, cudaMemcpyDeviceToHost);
    EXPECT_EQ(found, 0U) << algorithm;
    rank.barrier();
  }
}

TEST(OverlappingLaunches, KeepTheStreamsOrderAndLeaveRoomForALateRank) {
  runRanks(4, [](Rank& rank) {
    Collectives comm(rank.bootstrap());
    expectRoomForALateRank(rank, comm, 4 * KiB,
                           {"allreduce_one_shot", "allreduce_two_shot", "allreduce_staged", "allreduce_zero_copy"});
  });
}

// On five ranks the plan is a direct program, and two shots of the longer message keep every warp busy.
TEST(OverlappingLaunches, OfPlansAndLongPacketCallsLeaveRoomForALateRank) {
  runRanks(5, [](Rank& rank) {
    Collectives comm(rank.bootstrap(), {.maxBlocks = OnEmulator ? 0 : 8});
    comm.algorithms().add(std::make_shared<DslAlgorithm>("sketch", twoShotSketch(5).plan()));
    expectRoomForALateRank(rank, comm, 5 * KiB, {"sketch"});
    expectRoomForALateRank(rank, comm, (OnEmulator ? 10 : 100) * KiB, {"sketch", "allreduce_two_shot"});
  });
}

// The same for short messages round a ring, whose kernel lets the next one in once its envelope has come.
TEST(OverlappingLaunches, OfShortMessagesLeaveRoomForALateRank) {
  runRanks(3, [](Rank& rank) {
    constexpr size_t Count = 128;
    Collectives comm(rank.bootstrap());
    const GpuBuffer<float> floats(2 * Count);
    const auto wrong = detail::gpuCallocUnique<unsigned long long>();
    const LaunchConfig wholeGpu{dim3(OnEmulator ? 2 : 2048), dim3(OnEmulator ? 32 : 1024), 0, rank.stream()};
    EXPECT_EQ(canOverlap(produceLate), canOverlap(countWrongFloats));
    rank.barrier();

    for (int late = -1; late < rank.size(); ++late) {
      const auto value = static_cast<float>(late + 2);
      if (rank.rank() == late) std::this_thread::sleep_for(std::chrono::milliseconds(20));
      launchEarly(produceLate, {dim3(1), dim3(64), 0, rank.stream()}, {floats.data(), Count, value, nullptr});
      group([&] {
        comm.send(floats.data(), Count, DataType::Float32, (rank.rank() + 1) % 3, rank.stream());
        comm.recv(floats.data() + Count, Count, DataType::Float32, (rank.rank() + 2) % 3, rank.stream());
      });
      launchEarly(countWrongFloats, wholeGpu, {floats.data() + Count, Count, value, wrong.get()});
      comm.synchronize(rank.stream());
      rank.barrier();
    }
    unsigned long long found = 0;
    gpuMemcpy(&found, wrong.get(), 1, cudaMemcpyDeviceToHost);
    EXPECT_EQ(found, 0U);
    rank.barrier();
  });
}

// Rank 0's calls on two communicators wait for rank 1 with a block on every multiprocessor. The kernel of a send and a
// receive, which wants far more shared memory than theirs, must start beside them.
TEST(OverlappingLaunches, AKernelStartsBesideWaitingBlocksThatCoverTheGpu) {
  const auto body = [](Rank& rank) {
    constexpr size_t Count = 4 * KiB;
    cudaDeviceProp device{};
    MSCCLPP_CUDATHROW(cudaGetDeviceProperties(&device, rank.device()));
    const int blocks = OnEmulator ? 2 : device.multiProcessorCount / 2;
    const std::array streams{CudaStreamWithFlags(cudaStreamNonBlocking), CudaStreamWithFlags(cudaStreamNonBlocking)};
    std::array covering{Collectives(rank.bootstrap(), {.maxBlocks = blocks}),
                        Collectives(rank.bootstrap(), {.maxBlocks = blocks})};
    Collectives third(rank.bootstrap(), {.timeoutSeconds = OnEmulator ? 60.0 : 5.0});
    const GpuBuffer<float> floats(3 * Count);
    const std::vector<float> ones(floats.nelems(), 1);
    gpuMemcpy(floats.data(), ones.data(), ones.size(), cudaMemcpyHostToDevice);
    const auto cover = [&] {
      for (size_t index = 0; index < covering.size(); ++index) {
        float* data = floats.data() + index * Count;
        const LaunchShape shape{blocks, OnEmulator ? 64 : 512};
        covering.at(index).run(
            {Collective::AllReduce, data, data, Count, DataType::Float32, Sum, 0, streams.at(index), shape},
            "allreduce_staged");
      }
    };
    rank.barrier();

    if (rank.rank() == 0) cover();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    rank.barrier();
    float* message = floats.data() + 2 * Count;
    if (rank.rank() == 0) {
      third.send(message, Count, DataType::Float32, 1, rank.stream());
    } else {
      third.recv(message, Count, DataType::Float32, 0, rank.stream());
    }
    third.synchronize(rank.stream());
    if (rank.rank() == 1) cover();
    for (size_t index = 0; index < covering.size(); ++index) covering.at(index).synchronize(streams.at(index));
    rank.barrier();

    std::vector<float> sums(2 * Count);
    gpuMemcpy(sums.data(), floats.data(), sums.size(), cudaMemcpyDeviceToHost);
    EXPECT_EQ(sums, std::vector<float>(2 * Count, 2));
  };
  runRanks(2, body, {.mode = RankMode::Threads, .shareDevice = true});
}

}  // namespace
}  // namespace mscclpp::test
