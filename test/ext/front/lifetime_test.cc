// SPDX-License-Identifier: MIT
#include <array>
#include <cstdlib>

#include "ext/collectives/workspace.hpp"
#include "helpers.hpp"
#include "support/device_data.hpp"

namespace mscclpp::test {
namespace {

/// Has the algorithm "hooked" name `object`, while there is one, as needed by its launches.
void keepOnLaunch(Collectives& comm, const std::shared_ptr<int>& object) {
  Hooked::addTo(comm, [&object](Communicator& own, const CollectiveCall&) {
    own.findAttachment<builtin::Workspace>()->keepAlive(object);
  });
}

TEST(LifetimeSanitized, NamedObjectsLastAsLongAsTheirLaunchOrGraph) {
  runRanks(1, [](Rank& rank) {
    Collectives comm(rank.bootstrap(), Small);
    const Ints data(8, 1);
    std::shared_ptr<int> object;
    keepOnLaunch(comm, object);
    const auto launchWithNewObject = [&] {
      object = std::make_shared<int>();
      for (int call = 0; call < 3; ++call) comm.run(Hooked::sumOf(data, data, rank.stream()), "hooked");
      return std::weak_ptr(std::exchange(object, nullptr));
    };

    Gate first(rank.stream());
    const auto early = launchWithNewObject();
    const auto late = launchWithNewObject();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    EXPECT_FALSE(early.expired() || late.expired());
    first.open();
    EXPECT_TRUE(eventually([&] { return early.expired() && late.expired(); }));

    std::weak_ptr<int> captured;
    {
      const Graph graph(rank.stream(), [&] { captured = launchWithNewObject(); });
      graph.launch(rank.stream());
      comm.synchronize(rank.stream());
      EXPECT_EQ(captured.use_count(), 1);
    }
    EXPECT_TRUE(eventually([&] { return captured.expired(); }));
  });
}

TEST(LifetimeSanitized, AnObjectIsReleasedAfterEarlierCallsThoughLaterOnesRun) {
  runRanks(1, [](Rank& rank) {
    Collectives comm(rank.bootstrap(), Small);
    const Ints data(8, 1);
    auto object = std::make_shared<int>();
    const std::weak_ptr watched = object;

    Gate first(rank.stream());
    sum(comm, data, data, rank.stream());
    comm.releaseWhenIdle(std::move(object));
    sum(comm, data, data, rank.stream());
    const Gate second(rank.stream());
    sum(comm, data, data, rank.stream());
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    EXPECT_FALSE(watched.expired());
    first.open();
    EXPECT_TRUE(eventually([&] { return watched.expired(); }));
    EXPECT_EQ(cudaStreamQuery(rank.stream()), cudaErrorNotReady);
  });
}

void expectRankZeroToHaveEnded(const Collectives& comm, bool aborts) {
  expectError([&] { comm.checkError(); }, comm.rank() == 0 ? ErrorCode::Aborted : ErrorCode::RemoteError,
              {"rank 0", aborts ? "aborted" : "destroyed"});
}

TEST(LifetimeSanitized, AReplayAfterTheEndDoesNothingAndFailsThePeers) {
  runRanks(2, [](Rank& rank) {
    for (const bool aborts : {false, true}) {
      for (const char* algorithm : {"allreduce_one_shot", "allreduce_staged"}) {
        std::optional<Collectives> comm(std::in_place, rank.bootstrap(), Small);
        if (aborts) comm = comm->split(0, 0);  // An abort takes the bootstrap with it.
        const Ints input(8, 1);
        const Ints output(8);
        cudaStream_t stream = rank.stream();
        const Graph graph(stream, [&] { comm->run(Hooked::sumOf(input, output, stream), algorithm); });
        rank.barrier();
        if (rank.rank() == 0) aborts ? comm->abort() : comm.reset();
        rank.barrier();
        // Rank 1 goes first, so that rank 0 finds all that it would wait for.
        if (rank.rank() == 0) delay(stream);
        graph.launch(stream);
        MSCCLPP_CUDATHROW(cudaStreamSynchronize(stream));
        if (comm) expectRankZeroToHaveEnded(*comm, aborts);
        EXPECT_TRUE(output.all(0)) << algorithm;
        rank.barrier();
      }
    }
  });
}

TEST(Lifetime, CommunicatorsEndInAnyOrderWhileTheirGraphLives) {
  runRanks(2, [](Rank& rank) {
    std::array<std::optional<Collectives>, 2> comms;
    for (auto& comm : comms) comm.emplace(rank.bootstrap(), Small);
    const std::weak_ptr context = comms[0]->communicator()->context();
    const Ints data(8, 1);
    {
      const Graph graph(rank.stream(), [&] {
        for (auto& comm : comms) sum(*comm, data, data, rank.stream());
      });
      rank.barrier();
      if (rank.rank() == 1) delay(rank.stream());
      graph.launch(rank.stream());
      comms[rank.rank()].reset();
      comms[1 - rank.rank()].reset();
      EXPECT_TRUE(data.all(4));  // The destructors have let the replay finish.
      EXPECT_FALSE(context.expired());
      rank.barrier();
    }
    EXPECT_TRUE(eventually([&] { return context.expired(); }));
    rank.barrier();
  });
}

TEST(LifetimeSanitized, AbortFromAnotherThreadEndsARunningCall) {
  runRanks(2, [](Rank& rank) {
    Collectives comm(rank.bootstrap(), Small);
    const Ints data(8, 1);
    rank.barrier();
    if (rank.rank() == 0) {
      sum(comm, data, data, rank.stream());
      const std::jthread watchdog([&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        comm.abort();
      });
      expectError([&] { comm.synchronize(rank.stream()); }, ErrorCode::Aborted, {"rank 1"});
      expectError([&] { comm.barrier(rank.stream()); }, ErrorCode::Aborted);
    }
    rank.barrier();
  });
}

TEST(Lifetime, AfterAbortTheEndDoesNotWaitForACallThatIsStuckBehindOtherWork) {
  runRanks(1, [](Rank& rank) {
    std::optional<Collectives> comm(std::in_place, rank.bootstrap(), Small);
    const std::weak_ptr context = comm->communicator()->context();
    const Ints data(8, 1);
    {
      const Gate gate(rank.stream());
      sum(*comm, data, data, rank.stream());
      comm->abort();
      comm.reset();
      EXPECT_EQ(cudaStreamQuery(rank.stream()), cudaErrorNotReady);
      EXPECT_FALSE(context.expired());
    }
    EXPECT_TRUE(eventually([&] { return context.expired(); }));
  });
}

TEST(Lifetime, CapturingAndDiscardingStaysFlat) {
  runRanks(1, [](Rank& rank) {
    const Ints data(8, 1);
    const auto object = std::make_shared<int>();
    const auto cycles = [&](int count) {
      std::weak_ptr<Context> context;
      for (int done = 0; done < count; done += 20) {
        Collectives comm(rank.bootstrap(), Small);
        context = comm.communicator()->context();
        keepOnLaunch(comm, object);
        for (int cycle = 0; cycle < 20; ++cycle) {
          const Graph graph(rank.stream(), [&] { comm.run(Hooked::sumOf(data, data, rank.stream()), "hooked"); });
          graph.launch(rank.stream());
          comm.synchronize(rank.stream());
        }
      }
      EXPECT_TRUE(eventually([&] { return object.use_count() == 1 && context.expired(); }));
    };
    cycles(20);
    const int descriptors = countDescriptors();
    const int threads = countThreads();
    const size_t freeBytes = freeDeviceBytes();
    cycles(200);
    EXPECT_TRUE(eventually([&] { return countDescriptors() <= descriptors && countThreads() <= threads; }));
    // Other processes may share a real GPU, and its driver keeps pools for graphs.
    EXPECT_TRUE(!OnEmulator || eventually([&] { return freeDeviceBytes() >= freeBytes; }));
  });
}

[[noreturn]] void exitWithGraphs() {
  const auto bootstrap = std::make_shared<TcpBootstrap>(0, 1);
  bootstrap->initialize(TcpBootstrap::createUniqueId());
  const Ints data(8, 1);
  const auto stream = newStream();
  static std::optional<Graph> endsAfterMain;
  std::array<std::optional<Graph>, 2> graphs;
  for (std::optional<Graph>* graph : {&endsAfterMain, graphs.data(), &graphs[1]}) {
    Collectives comm(bootstrap, Small);
    graph->emplace(stream, [&] { sum(comm, data, data, stream); });
  }
  graphs[0].reset();  // Its release races with the exit, and the other never ends.
  std::exit(0);       // NOLINT(concurrency-mt-unsafe)
}

TEST(Lifetime, AProcessMayExitWithGraphs) {
  runRanks(1, [](Rank&) {});  // Skips without a GPU.
  if (IsSkipped()) return;
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(exitWithGraphs(), testing::ExitedWithCode(0), "");
}

TEST(Split, OrdersByKeyThenRankAndOutlivesTheParent) {
  runRanks(5, [](Rank& rank) {
    constexpr std::array Colors{7, 0, 7, Collectives::NoColor, 7};
    constexpr std::array Keys{1, 9, 1, 0, -4};
    constexpr std::array ChildRanks{1, 0, 2, -1, 0};
    const int own = rank.rank();
    std::optional<Collectives> parent(std::in_place, rank.bootstrap(), Small);
    expectError([&] { std::ignore = parent->split(own == 2 ? -2 : 0, 0); },
                own == 2 ? ErrorCode::InvalidArgument : ErrorCode::RemoteError, {"rank 2", "-2"});
    std::optional<Collectives> child = parent->split(Colors.at(own), Keys.at(own));
    const Ints input(1, own);
    const Ints output(child ? child->size() : 1);
    rank.barrier();
    parent->abort();
    parent.reset();
    rank.barrier();
    EXPECT_EQ(child ? child->rank() : -1, ChildRanks.at(own));
    if (child) {
      EXPECT_EQ(child->device(), rank.device());
      EXPECT_EQ(child->options().scratchBytes, Small.scratchBytes);
      child->allGather(input.data(), output.data(), 1, Int, rank.stream());
      child->synchronize(rank.stream());
      EXPECT_EQ(output.read(), own == 1 ? Values{1} : (Values{4, 0, 2}));
    }
    rank.barrier();
  });
}

TEST(SplitSanitized, AbortReleasesABlockedSplitAndTellsThePeers) {
  runRanks(2, [](Rank& rank) {
    Collectives comm(rank.bootstrap(), Small);
    const auto split = [&] { std::ignore = comm.split(0, 0); };
    rank.barrier();
    if (rank.rank() == 0) {
      const std::jthread watchdog([&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        comm.abort();
      });
      expectError(split, ErrorCode::Aborted);
    }
    rank.barrier();
    if (rank.rank() == 1) expectError(split, ErrorCode::RemoteError, {"aborted"});
    rank.barrier();
  });
}

}  // namespace
}  // namespace mscclpp::test
