// SPDX-License-Identifier: MIT
// The life of a communicator: its config, start, split, abort and end, and the functions that need none.
#include <dlfcn.h>

#include <array>
#include <csignal>
#include <set>
#include <thread>
#include <utility>

#include "job.hpp"

namespace mscclpp::test {
namespace {

static_assert(sizeof(ncclConfig_t) == 80 && offsetof(ncclConfig_t, maxCTAs) == 28 && sizeof(ncclUniqueId) == 128);
static_assert(ncclInvalidArgument == 4 && ncclInProgress == 7 && NCCL_VERSION(2, 8, 4) == 2804);

ncclConfig_t nonBlocking() {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  return config;
}

ncclResult_t awaitStart(ncclComm_t comm) {
  EXPECT_TRUE(eventually([&] { return stateOf(comm) != ncclInProgress; }));
  return stateOf(comm);
}

TEST(NcclLibrary, GivesItsVersionAndOneLastErrorForAllThreads) {
  int version = 0;
  EXPECT_NE(ncclGetLastError(nullptr), nullptr);
  NCCL_OK(ncclGetVersion(&version));
  EXPECT_EQ(version, 22809);
  std::thread([] { EXPECT_EQ(ncclGetVersion(nullptr), ncclInvalidArgument); }).join();
  EXPECT_STREQ(ncclGetLastError(nullptr), "ncclGetVersion: the pointer to the version is null");

  std::set<std::string> texts;
  for (int code = 0; code <= ncclNumResults; ++code) texts.insert(ncclGetErrorString(static_cast<ncclResult_t>(code)));
  EXPECT_EQ(texts.size(), ncclNumResults + 1);
}

TEST(NcclStart, AnIdNeedsNoDeviceAndSurvivesAFork) {
  ncclUniqueId id;
  NCCL_OK(ncclGetUniqueId(&id));
  runProcesses(2, [&](Rank& rank) {
    ncclComm_t comm = nullptr;
    std::array ids = {id, ncclUniqueId{}};
    NCCL_OK(ncclCommInitRankScalable(&comm, 2, rank.rank(), 2, ids.data(), nullptr));
    expectWorkingAllReduce(comm, rank.stream());
    NCCL_OK(ncclCommDestroy(comm));
  });
}

TEST(NcclStart, ReadsAsMuchOfAConfigAsBothSidesKnow) {
  runProcesses(1, [](Rank& rank) {
    const auto start = [&](ncclConfig_t* config) {
      ncclComm_t comm = nullptr;
      const ncclResult_t result = ncclCommInitRankConfig(&comm, 1, sharedId(rank), 0, config);
      EXPECT_EQ(comm != nullptr, result == ncclSuccess);
      NCCL_OK(ncclCommDestroy(comm));
      return result;
    };
    struct {
      ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
      std::array<int, 4> fieldsOfANewerNccl = {1, 2, 3, 4};
    } larger;
    larger.config.size = sizeof(larger);
    EXPECT_EQ(start(&larger.config), ncclSuccess);

    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.maxCTAs = -3;
    EXPECT_REFUSED(start(&config), ncclInvalidArgument, "maxCTAs is -3");
    config.size = offsetof(ncclConfig_t, maxCTAs);
    EXPECT_EQ(start(&config), ncclSuccess);
    config.size = sizeof(config);
    config.version = NCCL_VERSION(2, 16, 0);
    EXPECT_EQ(start(&config), ncclSuccess);
    config.blocking = 2;
    EXPECT_REFUSED(start(&config), ncclInvalidArgument, "blocking is 2");
    config.magic = 0;
    EXPECT_REFUSED(start(&config), ncclInvalidArgument, "NCCL_CONFIG_INITIALIZER");

    const ScopedEnv unreadable("NCCL_MAX_CTAS", "many");
    EXPECT_REFUSED(start(nullptr), ncclInvalidArgument, "NCCL_MAX_CTAS=\"many\"");
    const ScopedEnv ours("MSCCLPP_MAX_BLOCKS", "1");
    EXPECT_EQ(start(nullptr), ncclSuccess);
  });
}

TEST(NcclBadInput, ABadStartOrADeadHandleIsRefused) {
  runProcesses(1, [](Rank& rank) {
    const ncclUniqueId id = sharedId(rank);
    ncclComm_t comm = nullptr;
    EXPECT_REFUSED(ncclCommInitRank(nullptr, 1, id, 0), ncclInvalidArgument, "null");
    EXPECT_REFUSED(ncclCommInitRank(&comm, 1, id, 1), ncclInvalidArgument, "no rank 1 among 1");
    EXPECT_REFUSED(ncclCommInitRank(&comm, 1, ncclUniqueId{}, 0), ncclInvalidArgument, "ncclCommInitRank");
    EXPECT_EQ(comm, nullptr);

    NCCL_OK(ncclGroupStart());
    NCCL_OK(ncclCommInitRank(&comm, 1, id, 0));
    EXPECT_REFUSED(ncclBcast(nullptr, 0, ncclInt, 0, comm, nullptr), ncclInvalidArgument, "still starting");
    EXPECT_EQ(ncclGroupEnd(), ncclInvalidArgument);
    EXPECT_EQ(comm, nullptr);

    NCCL_OK(ncclCommInitRank(&comm, 1, id, 0));
    const auto createDeviceComm =
        reinterpret_cast<ncclResult_t (*)(ncclComm_t, void*, void*)>(dlsym(RTLD_DEFAULT, "ncclDevCommCreate"));
    EXPECT_REFUSED(createDeviceComm(comm, nullptr, nullptr), ncclInvalidUsage, "device API");
    for (const char* name : {"ncclDevCommDestroy", "ncclCommQueryProperties"}) {
      const auto function = reinterpret_cast<ncclResult_t (*)(ncclComm_t, void*)>(dlsym(RTLD_DEFAULT, name));
      EXPECT_REFUSED(function(comm, nullptr), ncclInvalidUsage, "device API");
    }
    NCCL_OK(ncclCommFinalize(comm));
    EXPECT_EQ(stateOf(comm), ncclSuccess);
    EXPECT_REFUSED(ncclBcast(nullptr, 0, ncclInt, 0, comm, nullptr), ncclInvalidUsage, "finalized");
    NCCL_OK(ncclCommDestroy(comm));

    const Job successor(rank);
    int count = 0;
    ncclResult_t state{};
    EXPECT_REFUSED(ncclBcast(nullptr, 0, ncclInt, 0, comm, nullptr), ncclInvalidArgument, "destroyed");
    EXPECT_REFUSED(ncclCommCount(comm, &count), ncclInvalidArgument, "destroyed");
    EXPECT_REFUSED(ncclCommGetAsyncError(comm, &state), ncclInvalidArgument, "destroyed");
    EXPECT_REFUSED(ncclCommDestroy(comm), ncclInvalidArgument, "destroyed");
    EXPECT_REFUSED(ncclCommAbort(comm), ncclInvalidArgument, "destroyed");
    EXPECT_EQ(ncclCommDestroy(nullptr), ncclSuccess);
    EXPECT_EQ(ncclCommAbort(nullptr), ncclSuccess);
  });
}

TEST(NcclStart, NonBlockingReturnsAHandleToPoll) {
  runProcesses(2, [](Rank& rank) {
    const Job blocking(rank);
    const ncclUniqueId id = sharedId(rank);
    ncclConfig_t config = nonBlocking();
    ncclComm_t comm = nullptr;
    if (rank.rank() == 0) {
      EXPECT_EQ(ncclCommInitRankConfig(&comm, 2, id, 0, &config), ncclInProgress);
      EXPECT_EQ(stateOf(comm), ncclInProgress);
      EXPECT_REFUSED(ncclBcast(nullptr, 0, ncclInt, 0, comm, nullptr), ncclInvalidArgument, "still starting");
    }
    rank.barrier();
    if (rank.rank() == 1) {
      const ScopedEnv byVariable("NCCL_COMM_BLOCKING", "0");
      NCCL_OK(ncclGroupStart());
      NCCL_OK(ncclCommInitRank(&comm, 2, id, 1));
      EXPECT_EQ(ncclGroupEnd(), ncclInProgress);
    }
    NCCL_OK(awaitStart(comm));

    // A child inherits the mode.
    ncclComm_t child = nullptr;
    NCCL_OK(ncclCommSplit(comm, 0, 0, &child, nullptr));
    NCCL_OK(ncclGroupStart());
    NCCL_OK(ncclBcast(nullptr, 0, ncclInt, 0, comm, rank.stream()));
    NCCL_OK(ncclBcast(nullptr, 0, ncclInt, 0, child, rank.stream()));
    EXPECT_REFUSED(ncclBcast(nullptr, 0, ncclInt, 0, blocking.comm, rank.stream()), ncclInvalidArgument,
                   "non-blocking");
    EXPECT_EQ(ncclGroupEnd(), ncclInvalidArgument);
    expectWorkingAllReduce(comm, rank.stream());
    NCCL_OK(ncclCommDestroy(comm));
    NCCL_OK(ncclCommDestroy(child));
  });
}

TEST(NcclStart, APeerThatNeverComesIsNamed) {
  runProcesses(1, [](Rank& rank) {
    const ncclUniqueId id = sharedId(rank);
    const ScopedEnv impatient("MSCCLPP_TIMEOUT", "1");
    ncclConfig_t config = nonBlocking();
    ncclComm_t comm = nullptr;
    EXPECT_EQ(ncclCommInitRankConfig(&comm, 2, id, 0, &config), ncclInProgress);
    EXPECT_REFUSED(awaitStart(comm), ncclRemoteError, "rank 1");
    NCCL_OK(ncclCommDestroy(comm));
  });
}

TEST(NcclSplit, OrdersByKeyThenRankAndLeavesOutNoColor) {
  runProcesses(4, [](Rank& rank) {
    const Job job(rank);
    const std::array colors = {7, NCCL_SPLIT_NOCOLOR, 7, 7};
    const std::array keys = {5, 0, 5, -1};
    const std::array newRanks = {1, -1, 2, 0};
    ncclComm_t child = job.comm;
    NCCL_OK(ncclCommSplit(job.comm, colors[job.rank], keys[job.rank], &child, nullptr));
    EXPECT_EQ(stateOf(job.comm), ncclSuccess);
    ASSERT_EQ(child == nullptr, job.rank == 1);
    if (child != nullptr) {
      int newRank = -1;
      int ranks = 0;
      NCCL_OK(ncclCommUserRank(child, &newRank));
      NCCL_OK(ncclCommCount(child, &ranks));
      EXPECT_EQ(newRank, newRanks[job.rank]);
      EXPECT_EQ(ranks, 3);
      expectWorkingAllReduce(child, job.stream);
    }
    NCCL_OK(ncclCommDestroy(child));
    expectWorkingAllReduce(job.comm, job.stream);
  });
}

// The waits below would outlast the test's own limit if an abort did not end them.
TEST(NcclAbort, ReleasesKernelsWithoutHelpFromPeers) {
  const ScopedEnv patient("MSCCLPP_TIMEOUT", "3600");
  runProcesses(2, [](Rank& rank) {
    Job job(rank);
    const GpuBuffer<int> values(64);
    void* registration = nullptr;
    ncclWindow_t window = nullptr;
    NCCL_OK(ncclCommRegister(job.comm, values.data(), values.bytes(), &registration));
    NCCL_OK(ncclCommWindowRegister(job.comm, values.data(), values.bytes(), &window, NCCL_WIN_COLL_SYMMETRIC));
    if (job.rank == 0) {
      NCCL_OK(ncclAllReduce(values.data(), values.data(), 64, ncclInt, ncclSum, job.comm, job.stream));
      NCCL_OK(ncclRecv(values.data(), 64, ncclInt, 1, job.comm, job.stream));
      const std::jthread watchdog([&, comm = std::exchange(job.comm, nullptr)] {
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
        EXPECT_EQ(stateOf(comm), ncclSuccess);
        EXPECT_EQ(ncclCommDeregister(comm, registration), ncclSuccess);
        EXPECT_EQ(ncclCommWindowDeregister(comm, window), ncclSuccess);
        EXPECT_EQ(ncclCommAbort(comm), ncclSuccess);
      });
      EXPECT_EQ(cudaStreamSynchronize(job.stream), cudaSuccess);
    }
    rank.barrier();
  });
}

TEST(NcclAbort, ReleasesAFinalizeThatHasAWindowOfOrdinaryMemory) {
  const ScopedEnv patient("MSCCLPP_TIMEOUT", "3600");
  runProcesses(2, [](Rank& rank) {
    const Array<int> values(64);
    Job job(rank);
    ncclWindow_t window = nullptr;
    NCCL_OK(ncclCommWindowRegister(job.comm, values.data(), 64 * sizeof(int), &window, NCCL_WIN_COLL_SYMMETRIC));
    if (job.rank == 0) {
      ncclComm_t comm = std::exchange(job.comm, nullptr);
      NCCL_OK(ncclAllReduce(values.data(), values.data(), 64, ncclInt, ncclSum, comm, job.stream));
      const std::jthread watchdog([&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(200));
        EXPECT_EQ(ncclCommWindowDeregister(comm, window), ncclSuccess);
        EXPECT_EQ(ncclCommAbort(comm), ncclSuccess);
      });
      (void)ncclCommFinalize(comm);  // It is refused if the watchdog has come first.
      EXPECT_EQ(cudaStreamSynchronize(job.stream), cudaSuccess);
    }
    rank.barrier();
  });
}

TEST(NcclStart, MaxCtasCapsTheGrid) {
  runProcesses(2, [](Rank& rank) {
    const Array<int> values(1 << 20);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.maxCTAs = 1;
    const Job job(rank, &config);
    // The error of a mismatch shows both grids.
    NCCL_OK(ncclAllReduce(values.data(), values.data(), (1 << 20) - job.rank, ncclInt, ncclSum, job.comm, job.stream));
    EXPECT_EQ(cudaStreamSynchronize(job.stream), cudaSuccess);
    EXPECT_REFUSED(stateOf(job.comm), ncclInvalidUsage, "on 1 block, but");
    rank.barrier();
  });
}

TEST(NcclAbort, ReleasesAStartAndASplit) {
  const ScopedEnv patient("MSCCLPP_TIMEOUT", "3600");
  runProcesses(2, [](Rank& rank) {
    Job job(rank);
    const std::array ids = {sharedId(rank), sharedId(rank)};
    if (job.rank == 0) {
      ncclConfig_t config = nonBlocking();
      ncclComm_t comm = nullptr;
      EXPECT_EQ(ncclCommInitRankConfig(&comm, 2, ids[0], 0, &config), ncclInProgress);
      NCCL_OK(ncclCommAbort(comm));

      // Inside a group the handles are known before anything blocks.
      ncclComm_t child = nullptr;
      NCCL_OK(ncclGroupStart());
      NCCL_OK(ncclCommInitRank(&comm, 2, ids[1], 0));
      NCCL_OK(ncclCommSplit(job.comm, 0, 0, &child, nullptr));
      const std::jthread watchdog([blocked = std::array{comm, std::exchange(job.comm, nullptr)}] {
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
        for (ncclComm_t one : blocked) EXPECT_EQ(ncclCommAbort(one), ncclSuccess);
      });
      EXPECT_REFUSED(ncclGroupEnd(), ncclInvalidUsage, "bort");
      EXPECT_EQ(comm, nullptr);
      EXPECT_EQ(child, nullptr);
    }
    rank.barrier();
  });
}

TEST(NcclRecovery, SurvivorsFindTheDeadRankAndShrink) {
  const auto body = [](Rank& rank) {
    const Job job(rank);
    expectWorkingAllReduce(job.comm, job.stream);
    rank.barrier();
    if (job.rank == 0) std::raise(SIGKILL);
    const Array<int> values(4);
    NCCL_OK(ncclAllReduce(values.data(), values.data(), 4, ncclInt, ncclSum, job.comm, job.stream));
    MSCCLPP_CUDATHROW(cudaStreamSynchronize(job.stream));
    EXPECT_REFUSED(stateOf(job.comm), ncclRemoteError, "rank 0 has died");
    std::array<mscclppRankState_t, 3> states{};
    NCCL_OK(mscclppCommRollCall(job.comm, states.data()));
    EXPECT_EQ(states, (std::array{mscclppRankDead, mscclppRankPresent, mscclppRankPresent}));

    int dead = 0;
    ncclComm_t child = nullptr;
    NCCL_OK(ncclCommShrink(job.comm, &dead, 1, &child, nullptr, NCCL_SHRINK_ABORT));
    int place = -1;
    NCCL_OK(ncclCommUserRank(child, &place));
    EXPECT_EQ(place, job.rank - 1);
    expectWorkingAllReduce(child, job.stream);
    NCCL_OK(ncclCommDestroy(child));
  };
  runRanks(3, body, {.mode = RankMode::Processes, .dyingRank = 0});
}

TEST(NcclRecovery, RevokeAndShrinkWithAbortStopRunningCalls) {
  runProcesses(2, [](Rank& rank) {
    for (const bool revokes : {true, false}) {
      const Job job(rank);
      const Array<int> values(4);
      const auto reduce = [&] {
        return ncclAllReduce(values.data(), values.data(), 4, ncclInt, ncclSum, job.comm, job.stream);
      };
      if (job.rank == 0) {
        NCCL_OK(reduce());
        if (revokes) NCCL_OK(ncclCommRevoke(job.comm, NCCL_REVOKE_DEFAULT));
        int absent = 1;
        ncclComm_t child = nullptr;
        EXPECT_REFUSED(ncclCommShrink(job.comm, &absent, 1, &child, nullptr, 2), ncclInvalidArgument, "flags");
        EXPECT_REFUSED(ncclCommShrink(job.comm, nullptr, 1, &child, nullptr, 0), ncclInvalidArgument, "null");
        NCCL_OK(
            ncclCommShrink(job.comm, &absent, 1, &child, nullptr, revokes ? NCCL_SHRINK_DEFAULT : NCCL_SHRINK_ABORT));
        job.settle();
        EXPECT_REFUSED(reduce(), ncclInvalidUsage, "revoked");
        expectWorkingAllReduce(child, job.stream);
        NCCL_OK(ncclCommDestroy(child));
      }
      rank.barrier();
    }
  });
}

TEST(NcclEnd, FinalizeWaitsForTheEnqueuedCalls) {
  runProcesses(2, [](Rank& rank) {
    const Job job(rank);
    const Array<int> values(samples(job.rank, 64));
    for (int pause = 0; pause < 20; ++pause) delay(job.stream);
    NCCL_OK(ncclAllReduce(values.data(), values.data(), 64, ncclInt, ncclSum, job.comm, job.stream));
    NCCL_OK(ncclCommFinalize(job.comm));
    EXPECT_EQ(values.read(), sumOfSamples(2, 64));
  });
}

TEST(NcclEnd, RanksDestroyAloneAndInAnyOrderOrNotAtAll) {
  runProcesses(2, [](Rank& rank) {
    std::array<ncclComm_t, 3> comms{};
    for (ncclComm_t& comm : comms) {
      NCCL_OK(ncclCommInitRank(&comm, 2, sharedId(rank), rank.rank()));
      expectWorkingAllReduce(comm, rank.stream());
    }
    NCCL_OK(ncclCommDestroy(comms[rank.rank()]));
    rank.barrier();
    NCCL_OK(ncclCommDestroy(comms[1 - rank.rank()]));
    expectWorkingAllReduce(comms[2], rank.stream());
  });
}

}  // namespace
}  // namespace mscclpp::test
