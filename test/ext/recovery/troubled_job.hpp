// SPDX-License-Identifier: MIT
// A job of processes in which something is about to go wrong, and the ways to make it so.
#pragma once

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <numeric>

#include "ext/front/helpers.hpp"

namespace mscclpp::test {

using Ranks = std::vector<int>;
using testing::HasSubstr;

/// On one machine it is the same clock for all processes.
inline double secondsNow() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline void sleepFor(double seconds) { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); }

/// Longer than a rank takes to notice a death and to judge whether it matters.
inline constexpr double VerdictSeconds = 1.5;

inline std::string errorOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

/// A zero that the processes which are forked afterwards share.
template <typename T>
std::shared_ptr<std::atomic<T>> sharedWithRanks() {
  void* memory = ::mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  return {new (memory) std::atomic<T>(), [](void* mapped) { ::munmap(mapped, sizeof(T)); }};
}

/// A process of the job ends on purpose.
inline RankOptions losing(int rank) {
  return {.mode = RankMode::Processes, .dyingRank = rank, .limit = std::chrono::seconds(120)};
}

/// One rank's side. `hosts` has a letter for each rank, which names its host.
class TroubledJob {
 public:
  static constexpr size_t Count = 1000;

  TroubledJob(Rank& rank, std::string_view hosts, bool replays = false)
      : rank_(rank), processes_(rank.size(), ::getpid()), input_(Count, valueOf(rank.rank())), output_(Count) {
    rank.bootstrap()->allGather(processes_.data(), sizeof(pid_t));
    CollectivesOptions options = Small;
    options.pretendedHost = static_cast<unsigned char>(hosts[rank.rank()]);
    comm.emplace(rank.bootstrap(), options);
    if (replays) graph_.emplace(rank.stream(), [&] { sum(*comm, input_, output_, rank.stream()); });
    rank.barrier();
    reduce();
    rank.barrier();
  }

  /// Enqueues an allreduce, or replays one.
  void launch() { graph_ ? graph_->launch(rank_.stream()) : sum(*comm, input_, output_, rank_.stream()); }
  void settle() const { comm->synchronize(rank_.stream()); }
  void reduce() {
    launch();
    settle();
  }
  [[nodiscard]] bool hasSumOfAll() const { return output_.all((1 << rank_.size()) - 1); }

  void send(int peer) { comm->send(input_.data(), Count, Int, peer, rank_.stream()); }
  void expectMessageFrom(int peer) {
    comm->recv(output_.data(), Count, Int, peer, rank_.stream());
    settle();
    EXPECT_TRUE(output_.all(valueOf(peer)));
  }

  /// Collective over the others, who check their places and a sum, eager and replayed. The parent is gone by then.
  void expectRecoveryWithout(const Ranks& excluded) {
    Collectives child = comm->shrink(excluded);
    comm.reset();
    Ranks survivors(rank_.size());
    std::iota(survivors.begin(), survivors.end(), 0);
    for (const int rank : excluded) std::erase(survivors, rank);
    ASSERT_EQ(child.size(), std::ssize(survivors));
    EXPECT_EQ(survivors.at(child.rank()), rank_.rank());
    int total = 0;
    for (const int rank : survivors) total += valueOf(rank);

    const Graph graph(rank_.stream(), [&] { sum(child, output_, output_, rank_.stream()); });
    sum(child, input_, output_, rank_.stream());
    graph.launch(rank_.stream());
    child.synchronize(rank_.stream());
    EXPECT_TRUE(output_.all(total * child.size()));
  }

  void signal(int rank, int number) const { ASSERT_EQ(::kill(processes_.at(rank), number), 0); }

  std::optional<Collectives> comm;

 private:
  /// A sum shows which ranks are in it.
  static int valueOf(int rank) { return 1 << rank; }

  Rank& rank_;
  std::vector<pid_t> processes_;
  Ints input_;
  Ints output_;
  std::optional<Graph> graph_;
};

}  // namespace mscclpp::test
