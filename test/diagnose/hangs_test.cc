// SPDX-License-Identifier: MIT
// Real processes get into each kind of hang, and `mscclpp diagnose` has to name the last rank, which causes them all.
// The deadline is shortened only once the others are known to be stuck, so a slow machine changes no verdict.
#include <gmock/gmock.h>
#include <linux/filter.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <list>
#include <mscclpp/port_channel.hpp>

#include "diagnose/channel_kernels.hpp"
#include "diagnose/stage.hpp"

namespace mscclpp::test {
namespace {

constexpr int Culprit = 2;
constexpr size_t HangCount = 96;

struct Layout {
  std::string placement;  ///< A letter for each rank, which names its host.
  bool replays;

  [[nodiscard]] bool spansHosts() const { return placement.find('b') != std::string::npos; }
};

// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks this name up.
void PrintTo(const Layout& layout, std::ostream* stream) {
  *stream << (layout.spansHosts() ? "TwoHosts" : "OneHost") << (layout.replays ? "Replayed" : "Eager");
}

/// One rank of a job that has completed the allreduces 0 and 1.
class Player {
 public:
  using Step = std::function<void()>;

  Player(Rank& self, const Layout& layout, const Stage& stage)
      : rank(self.rank()),
        stream(self.stream()),
        comm(self.bootstrap(), {.maxBlocks = 2, .scratchBytes = 64 << 10, .pretendedHost = layout.placement[rank]}),
        replays_(layout.replays),
        stage_(stage) {
    loadChannelKernels();
    allReduce = prepareAllReduce(comm, HangCount);
    allReduce();
    allReduce();
    comm.synchronize(stream);
  }

  /// What makes the calls, or replays a graph of them.
  Step prepare(const Step& calls) {
    if (!replays_) return calls;
    return [this, graph = &graphs_.emplace_back(stream, [&] { calls(); })] { graph->launch(stream); };
  }

  void enqueueAllReduce(Collectives& on, size_t count) const {
    on.allReduce(data(), data(), count, DataType::BFloat16, ReduceOp::Sum, stream);
  }

  Step prepareAllReduce(Collectives& on, size_t count) {
    return prepare([this, &on, count] { enqueueAllReduce(on, count); });
  }

  [[nodiscard]] int* data() const { return buffer_.data(); }

  /// Has rank 0 time out once the `others` are stuck too.
  void hang(std::initializer_list<int> others, double seconds = 0.1) const {
    stage_.getStuck(comm);
    if (rank != 0) return;
    stage_.awaitStuck(others);
    comm.communicator()->context()->setTimeout(seconds);
  }

  /// No rank leaves before the others have dumped, or they would report that.
  void finish(size_t dumps) {
    stage_.awaitDumps(dumps);
    comm.abort();
    MSCCLPP_CUDATHROW(cudaStreamSynchronize(stream));
  }

  static constexpr size_t BufferInts = 1 << 16;

  const int rank;
  cudaStream_t stream;
  Collectives comm;
  Step allReduce;

 private:
  bool replays_;
  const Stage& stage_;
  Ints buffer_{BufferInts};
  std::list<Graph> graphs_;
};

class Hangs : public testing::TestWithParam<Layout> {
 protected:
  void play(const std::function<void(Rank&, Player&)>& body, std::optional<int> dyingRank = {},
            const Layout& layout = GetParam()) {
    const auto perform = [&](Rank& rank) {
      Player player(rank, layout, stage_);
      rank.barrier();
      body(rank, player);
    };
    runRanks(static_cast<int>(layout.placement.size()), perform,
             {.mode = RankMode::Processes, .dyingRank = dyingRank, .limit = std::chrono::seconds(120)});
  }

  void expectVerdict(const std::vector<std::string>& parts) const { Stage::expectVerdict(stage_.dumps(), parts); }

  const ScopedEnv quiet_{"MSCCLPP_LOG_LEVEL", "NONE"};
  const Stage stage_;
};

TEST_P(Hangs, ASkippedCall) {
  play([](Rank& rank, Player& player) {
    // The calls behind the stuck one are more than the ring holds, and must not push it out. They share a graph, since
    // so many launches of graphs would fill CUDA's queue and block the host.
    const auto calls = player.prepare([&] {
      for (int call = 0; call < 300; ++call) player.enqueueAllReduce(player.comm, HangCount);
    });
    rank.barrier();
    if (player.rank != Culprit) {
      calls();
      player.hang({1});
    }
    player.finish(3);
  });
  expectVerdict({"rank 2 never entered allreduce 2 (bf16 × 96); it last completed 1\n", "late rank: rank 2 of"});
  if (IsSkipped()) return;

  // With the dump of one witness missing and that of the other cut short, and then without the culprit's.
  const auto files = stage_.files();
  std::filesystem::remove(files.at(1));
  const std::string whole = readFile(files.at(0));
  writeFile(files.at(0), whole.substr(0, whole.find("\"entries\"") + 100));
  expectVerdict({"rank 2 never entered call 2; it last completed 1", "late rank: rank 2 of"});
  writeFile(files.at(0), whole);
  std::filesystem::remove(files.at(Culprit));
  expectVerdict({"allreduce 2 (bf16 × 96)", "left no dump", "absent rank: rank 2 of"});
}

TEST_P(Hangs, AKilledRank) {
  const auto body = [&](Rank&, Player& player) {
    if (player.rank == Culprit) {
      stage_.awaitStuck({0, 1});
      std::raise(SIGKILL);
    }
    player.allReduce();
    stage_.getStuck(player.comm);
    player.finish(2);
  };
  play(body, Culprit);
  expectVerdict({"rank 2 died", "allreduce 2 (bf16 × 96)", "dead rank: rank 2 of"});
}

TEST_P(Hangs, AStoppedRank) {
  const auto body = [&](Rank& rank, Player& player) {
    std::vector<pid_t> processes(3, ::getpid());
    rank.bootstrap()->allGather(processes.data(), sizeof(pid_t));
    stage_.post("ready" + std::to_string(player.rank));
    if (player.rank == Culprit) {
      stage_.await("ready0");
      stage_.await("ready1");
      std::raise(SIGSTOP);
    }
    const std::string status = "/proc/" + std::to_string(processes[Culprit]) + "/stat";
    EXPECT_TRUE(eventually([&] { return occurrences(readFile(status), ") T ") == 1; }));
    player.allReduce();
    player.hang({1});
    stage_.awaitDumps(2);
    if (player.rank == 0) ::kill(processes[Culprit], SIGKILL);
    player.finish(2);
  };
  play(body, Culprit);
  expectVerdict({"allreduce 2 (bf16 × 96)", "left no dump", "stopped or absent rank: rank 2 of"});
}

TEST_P(Hangs, AMismatch) {
  play([&](Rank&, Player& player) {
    if (player.rank == Culprit) {
      const auto shorter = player.prepareAllReduce(player.comm, HangCount - 8);
      stage_.awaitStuck({0, 1});
      shorter();
    } else {
      player.allReduce();
      stage_.getStuck(player.comm);
    }
    player.finish(3);
  });
  expectVerdict({"call 2: rank 2 called allreduce (bf16 × 88, sum), but ranks 0, 1 called allreduce (bf16 × 96, sum)",
                 "mismatched calls: rank 2 of"});
  for (const auto& file : stage_.files()) {
    const std::string dump = readFile(file);
    if (linesWith(dump, R"("status":"mismatch")").empty()) continue;
    EXPECT_THAT(linesWith(dump, "never entered"), testing::IsEmpty());
  }
}

// The receiver skips its call and goes on to the allreduce, so it waits too, and the sender is the one that is absent.
TEST_P(Hangs, AnUnmatchedSend) {
  play([](Rank& rank, Player& player) {
    const auto transfer = player.prepare([&] {
      if (player.rank == 0) player.comm.send(player.data(), Player::BufferInts, Int, Culprit, player.stream);
      if (player.rank == Culprit) player.comm.recv(player.data(), Player::BufferInts, Int, 0, player.stream);
    });
    transfer();
    player.comm.synchronize(player.stream);
    rank.barrier();
    if (player.rank == 0) transfer();
    player.allReduce();
    player.hang({1, 2});
    player.finish(3);
  });
  expectVerdict({"rank 2 never started the matching receive", "message 1, 65536 x int32", "in allreduce 2",
                 "unmatched send or receive: rank 2 of"});
}

TEST_P(Hangs, TwoCommunicatorsInOppositeOrders) {
  play([&](Rank& rank, Player& player) {
    Collectives other = player.comm.split(0, player.rank).value();
    const auto onOther = player.prepareAllReduce(other, 2 * HangCount);
    rank.barrier();
    if (player.rank == Culprit) {
      onOther();
      player.allReduce();
      stage_.getStuck(other);
    } else {
      player.allReduce();
      onOther();
      player.hang({1, 2}, 1);
    }
    player.finish(6);
  });
  expectVerdict(
      {"rank 2 waited in allreduce 0 (bf16 × 192)", "waited in allreduce 2 (bf16 × 96)", "opposite orders: rank 2 of"});
}

/// A port channel between rank 0 and the culprit.
struct Bridge {
  Bridge(const Player& player, const Layout& layout) {
    if (player.rank != 0 && player.rank != Culprit) return;
    Communicator& comm = *player.comm.communicator();
    const Transport transport = layout.spansHosts() ? Transport::Ethernet : Transport::CudaIpc;
    const Connection connection = comm.connect(transport, Culprit - player.rank).get();
    channel = proxy.basePortChannel(proxy.buildAndAddSemaphore(comm, connection)).deviceHandle();
    proxy.startProxy(true);
    if (layout.spansHosts()) return;
    semaphore.emplace(comm.buildSemaphore(connection, Culprit - player.rank).get());
  }

  ProxyService proxy;
  BasePortChannelDeviceHandle channel{};
  std::optional<MemoryDevice2DeviceSemaphore> semaphore;  ///< Within a host.
};

TEST_P(Hangs, AUsersKernelOnAChannel) {
  play([](Rank& rank, Player& player) {
    const Bridge bridge(player, GetParam());
    const auto semaphore = bridge.semaphore ? std::optional(bridge.semaphore->deviceHandle()) : std::nullopt;
    const auto wait = player.prepare([&] {
      if (player.rank != 0) return;
      semaphore ? launchWait(*semaphore, player.stream) : launchWait(bridge.channel, player.stream);
    });
    rank.barrier();
    wait();
    player.allReduce();
    player.hang({1, 2});
    player.finish(3);
  });
  expectVerdict({"a kernel of rank 0 waits for signal number 1 from rank 2", "kernel waiting on a channel: rank 2 of"});
}

// No call of the library is running, and the deadline is far off.
TEST_P(Hangs, AUsersKernelOnAChannelToAKilledRank) {
  const auto body = [&](Rank& rank, Player& player) {
    const Bridge bridge(player, GetParam());
    const auto semaphore = bridge.semaphore ? std::optional(bridge.semaphore->deviceHandle()) : std::nullopt;
    const auto wait = player.prepare([&] {
      if (player.rank != 0) return;
      semaphore ? launchWait(*semaphore, player.stream) : launchWait(bridge.channel, player.stream);
    });
    player.comm.communicator()->context()->setTimeout(60);
    rank.barrier();
    if (player.rank == Culprit) {
      stage_.awaitStuck({0});
      std::raise(SIGKILL);
    }
    if (player.rank == 0) {
      wait();
      stage_.getStuck(player.comm);
      expectError([&] { player.comm.synchronize(player.stream); }, ErrorCode::RemoteError, {"rank 2 has died"});
    }
    player.finish(2);
  };
  play(body, Culprit);
  expectVerdict({"rank 2 died", "dead rank: rank 2 of"});
}

TEST_P(Hangs, AStalledProxy) {
  play([](Rank& rank, Player& player) {
    Bridge bridge(player, GetParam());
    const auto exchange = player.prepare([&] {
      if (player.rank == 0) launchWait(bridge.channel, player.stream);
      if (player.rank == Culprit) launchSignal(bridge.channel, player.stream);
    });
    if (player.rank == Culprit) bridge.proxy.stopProxy();
    rank.barrier();
    exchange();
    player.allReduce();
    player.hang({1, 2});
    player.finish(3);
  });
  expectVerdict(
      {"the proxy of rank 2 is not running, and has not taken 1 request to rank 0", "stalled proxy: rank 2 of"});
}

INSTANTIATE_TEST_SUITE_P(All, Hangs,
                         testing::Values(Layout{"aaa", false}, Layout{"aaa", true}, Layout{"aab", false},
                                         Layout{"aab", true}),
                         testing::PrintToStringParamName());

using HangsBetweenHosts = Hangs;

/// The TCP connections of this process, all of which lead to the job's other ranks.
std::vector<int> ownConnections() {
  std::vector<int> connections;
  for (const auto& item : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int descriptor = std::stoi(item.path().filename());
    sockaddr_storage peer{};
    socklen_t bytes = sizeof(peer);
    if (descriptor > STDERR_FILENO && ::getpeername(descriptor, reinterpret_cast<sockaddr*>(&peer), &bytes) == 0 &&
        (peer.ss_family == AF_INET || peer.ss_family == AF_INET6)) {
      connections.push_back(descriptor);
    }
  }
  return connections;
}

TEST_P(HangsBetweenHosts, ACutConnection) {
  play([&](Rank&, Player& player) {
    if (player.rank == Culprit) {
      stage_.awaitStuck({0, 1});
      for (const int connection : ownConnections()) ::shutdown(connection, SHUT_RDWR);
    } else {
      player.allReduce();
      stage_.getStuck(player.comm);
    }
    player.finish(3);
  });
  expectVerdict({"and rank 2 was cut", "stalled or cut network"});
}

/// Has the system drop whatever reaches this process's connections, so that neither end learns of it.
void deafenOwnConnections() {
  sock_filter dropAll = BPF_STMT(BPF_RET | BPF_K, 0);
  const sock_fprog filter{1, &dropAll};
  // One of the watchdog's may have closed meanwhile.
  const auto deafens = [&](int connection) {
    return ::setsockopt(connection, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) == 0;
  };
  EXPECT_GT(std::ranges::count_if(ownConnections(), deafens), 0);
}

TEST_P(HangsBetweenHosts, ANetworkThatGoesSilent) {
  play([&](Rank& rank, Player& player) {
    if (player.rank == Culprit) deafenOwnConnections();
    rank.barrier();
    player.allReduce();
    if (player.rank == Culprit) {
      stage_.getStuck(player.comm);
      player.comm.communicator()->context()->setTimeout(0.5);
    }
    player.finish(3);
  });
  expectVerdict({"has passed on 1 request to rank ", " in vain", "stalled or cut network: ranks ", ", 2 of"});
}

// The send is so small that its kernel ends, and only the proxy waits.
TEST_P(HangsBetweenHosts, ASendIntoASilentNetwork) {
  play([&](Rank& rank, Player& player) {
    const auto transfer = player.prepare([&] {
      if (player.rank == 0) player.comm.send(player.data(), 8, Int, Culprit, player.stream);
      if (player.rank == Culprit) player.comm.recv(player.data(), 8, Int, 0, player.stream);
    });
    transfer();
    player.comm.synchronize(player.stream);
    rank.barrier();
    if (player.rank == Culprit) deafenOwnConnections();
    rank.barrier();
    if (player.rank == 0) {
      transfer();
      MSCCLPP_CUDATHROW(cudaStreamSynchronize(player.stream));
      player.comm.communicator()->context()->setTimeout(0.2);
    }
    player.finish(3);
  });
  expectVerdict({"the proxy of rank 0 has passed on", "to rank 2 in vain", "stalled or cut network: ranks 0, 2 of"});
}

// Rank 3 waits for rank 2, and so does not send; ranks 0 and 1 wait for mail from both.
TEST_P(HangsBetweenHosts, ARankThatHoldsUpItsHost) {
  const auto body = [](Rank&, Player& player) {
    if (player.rank != Culprit) {
      player.allReduce();
      player.hang({1, 3});
    }
    player.finish(4);
  };
  play(body, std::nullopt, {"aabb", GetParam().replays});
  expectVerdict({"rank 2 never entered allreduce 2", "late rank: rank 2 of"});
}

INSTANTIATE_TEST_SUITE_P(All, HangsBetweenHosts, testing::Values(Layout{"aab", false}, Layout{"aab", true}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace mscclpp::test
