// SPDX-License-Identifier: MIT
// What a communicator and its threads must leave alone: idle cores, other GPUs, and a stream's later work.
#include <sched.h>

#include <ctime>

#include "support/device_data.hpp"
#include "troubled_job.hpp"

namespace mscclpp::test {
namespace {

double processorSeconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

// Across hosts, so that there are proxies. A thread that spun would take all of a core, or its share on a busy machine.
TEST(Frugality, FourIdleCommunicatorsTakeNoCore) {
  const auto body = [](Rank& rank) {
    std::array<std::optional<TroubledJob>, 4> jobs;
    for (auto& job : jobs) job.emplace(rank, "ab");
    sleepFor(0.2);
    const double before = processorSeconds();
    sleepFor(1);
    const double used = processorSeconds() - before;
    EXPECT_LT(used, 0.1);
    if (rank.rank() == 0) std::printf("%.1f%% of a core\n", 100 * used);
    rank.barrier();
  };
  runRanks(2, body, {.mode = RankMode::Processes});
}

/// Also holds for the threads that this one starts.
void keepToTwoCores() {
  cpu_set_t cores;
  ASSERT_EQ(::sched_getaffinity(0, sizeof(cores), &cores), 0);
  for (int core = 0; CPU_COUNT(&cores) > 2; ++core) CPU_CLR(core, &cores);
  ASSERT_EQ(::sched_setaffinity(0, sizeof(cores), &cores), 0);
}

TEST(Frugality, EightRanksAndTheirProxiesGetOnWithTwoCores) {
  const auto body = [](Rank& rank) {
    keepToTwoCores();
    TroubledJob job(rank, "aaaabbbb");
    job.launch();
    job.settle();
    EXPECT_TRUE(job.hasSumOfAll());
    rank.barrier();
  };
  runRanks(8, body, {.mode = RankMode::Processes});
}

TEST(Frugality, NoMemoryIsTakenOnAnUnusedDevice) {
  const auto body = [](Rank& rank) {
    int devices = 0;
    MSCCLPP_CUDATHROW(cudaGetDeviceCount(&devices));
    if (devices < 2) GTEST_SKIP() << "needs two GPUs";
    const size_t before = freeDeviceBytes();
    rank.barrier();
    MSCCLPP_CUDATHROW(cudaSetDevice(1));
    Collectives comm(rank.bootstrap(), {.scratchBytes = Small.scratchBytes, .pretendedHost = rank.rank()});
    comm.barrier();
    comm.synchronize();
    const CudaDeviceGuard onFirst(0);
    EXPECT_EQ(freeDeviceBytes(), before);
    rank.barrier();
  };
  runRanks(2, body, {.mode = RankMode::Processes, .shareDevice = true});
}

TEST(Frugality, TheProxyIsNotHeldUpByWorkBehindItsKernel) {
  const auto body = [](Rank& rank) {
    TroubledJob job(rank, "ab");
    const Ints from(8, 1);
    const Ints to(8);
    rank.barrier();
    if (rank.rank() == 1) sleepFor(0.2);
    job.launch();
    link(rank.stream(), nullptr);
    for (int copies = 0; copies < 3000; ++copies) copy(from, to, nullptr);
    MSCCLPP_CUDATHROW(cudaDeviceSynchronize());
    job.settle();
    EXPECT_TRUE(job.hasSumOfAll() && to.all(1));
    rank.barrier();
  };
  runRanks(2, body, {.mode = RankMode::Processes});
}

}  // namespace
}  // namespace mscclpp::test
