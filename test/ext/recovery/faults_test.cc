// SPDX-License-Identifier: MIT
// Processes that are killed, frozen or cut off, and survivors that go on.
#include <netinet/in.h>
#include <sys/socket.h>

#include <filesystem>

#include "troubled_job.hpp"

namespace mscclpp::test {
namespace {

/// When the fault happened.
class Moment {
 public:
  void mark() const { time_->store(secondsNow()); }
  [[nodiscard]] double age() const { return secondsNow() - time_->load(); }

 private:
  std::shared_ptr<std::atomic<double>> time_ = sharedWithRanks<double>();
};

/// Shuts down this process's TCP connections on loopback, which are the library's. Its listeners stay.
void cutOwnConnections() {
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int descriptor = std::stoi(entry.path().filename());
    sockaddr_in peer{};
    socklen_t size = sizeof(peer);
    if (::getpeername(descriptor, reinterpret_cast<sockaddr*>(&peer), &size) != 0) continue;
    if (peer.sin_family == AF_INET && peer.sin_addr.s_addr == htonl(INADDR_LOOPBACK)) ::shutdown(descriptor, SHUT_RDWR);
  }
}

struct Scene {
  const char* name;
  std::string_view hosts;
  bool replays;
  int victim;
};

void PrintTo(const Scene& scene, std::ostream* out) { *out << scene.name; }  // NOLINT(readability-identifier-naming)

class RealFaults : public testing::TestWithParam<Scene> {
 protected:
  const Scene& scene = GetParam();
  const std::string victimName = "rank " + std::to_string(scene.victim);
  const int ranks = static_cast<int>(scene.hosts.size());
  const int witness = (scene.victim + 1) % ranks;
  const Moment fault;
};

INSTANTIATE_TEST_SUITE_P(Recovery, RealFaults,
                         testing::Values(Scene{"OneHostEager", "aaa", false, 0}, Scene{"OneHostReplay", "aaa", true, 2},
                                         Scene{"TwoHostsEager", "aabb", false, 3},
                                         Scene{"TwoHostsReplay", "abab", true, 0}));

TEST_P(RealFaults, AfterAKillTheSurvivorsKnowWhoDiedAndGoOn) {
  const auto body = [&](Rank& rank) {
    TroubledJob job(rank, scene.hosts, scene.replays);
    const std::string error = errorOf([&] {
      for (int call = 0;; ++call) {
        job.launch();
        if (rank.rank() == scene.victim && call == 5) {
          fault.mark();
          std::raise(SIGKILL);
        }
        job.settle();
        ASSERT_TRUE(job.hasSumOfAll());
      }
    });
    const double noticed = fault.age();
    EXPECT_LT(noticed, 2);
    EXPECT_THAT(error, HasSubstr(victimName));
    const RollCall missing = job.comm->rollCall();
    EXPECT_EQ(missing.dead, Ranks{scene.victim});
    EXPECT_LT(fault.age(), 5);
    job.expectRecoveryWithout(missing.dead);
    if (rank.rank() == witness) std::printf("error after %.2f s, reduced again after %.2f s\n", noticed, fault.age());
  };
  runRanks(ranks, body, losing(scene.victim));
}

TEST_P(RealFaults, AFrozenRankIsNamedAtTheTimeoutAndLeftBehind) {
  constexpr double Timeout = 1.5;  // Above the grace that lets another host name its own absent rank first.
  const auto body = [&](Rank& rank) {
    TroubledJob job(rank, scene.hosts, scene.replays);
    job.comm->communicator()->context()->setTimeout(Timeout);
    rank.barrier();
    if (rank.rank() == scene.victim) std::raise(SIGSTOP);
    const double start = secondsNow();
    EXPECT_THAT(errorOf([&] { job.reduce(); }), testing::AllOf(HasSubstr("timed out"), HasSubstr(victimName)));
    EXPECT_GT(secondsNow() - start, Timeout / 2);  // Another rank may have begun to wait first.
    const RollCall missing = job.comm->rollCall();
    EXPECT_EQ(missing.silent, Ranks{scene.victim});
    EXPECT_EQ(missing.dead, Ranks{});
    job.comm->communicator()->context()->setTimeout(60);
    job.expectRecoveryWithout(missing.silent);
    if (rank.rank() == witness) job.signal(scene.victim, SIGKILL);
  };
  runRanks(ranks, body, losing(scene.victim));
}

TEST_P(RealFaults, ACutConnectionKillsNobody) {
  const auto body = [&](Rank& rank) {
    TroubledJob job(rank, scene.hosts, scene.replays);
    const bool usesNetwork = scene.hosts.find('b') != std::string_view::npos;
    if (rank.rank() == scene.victim) {
      fault.mark();
      cutOwnConnections();
    }
    rank.barrier();
    const std::string error = errorOf([&] { job.reduce(); });
    EXPECT_LT(fault.age(), 5);
    EXPECT_THAT(error, HasSubstr(usesNetwork ? "connection" : "no error"));
    EXPECT_TRUE(usesNetwork ? error.find(victimName) != std::string::npos : job.hasSumOfAll()) << error;
    const RollCall missing = job.comm->rollCall();
    EXPECT_TRUE(missing.dead.empty() && missing.left.empty() && missing.silent.empty());
    job.expectRecoveryWithout({});
  };
  const ScopedEnv transport("MSCCLPP_TRANSPORT", "ethernet");
  runRanks(ranks, body, {.mode = RankMode::Processes});
}

TEST(Watchdog, AForkedChildDoesNotHideItsParentsDeath) {
  std::array<int, 2> lifeline{};
  ASSERT_EQ(::pipe(lifeline.data()), 0);
  const Moment fault;
  const auto body = [&](Rank& rank) {
    TroubledJob job(rank, "aa");
    if (rank.rank() == 1) {
      ::close(lifeline[1]);
      if (char byte = 0; ::fork() == 0) ::_exit(static_cast<int>(::read(lifeline[0], &byte, 1)));
      fault.mark();
      std::raise(SIGKILL);
    }
    EXPECT_THAT(errorOf([&] { job.reduce(); }), HasSubstr("rank 1 has died"));
    EXPECT_LT(fault.age(), 2);
  };
  runRanks(2, body, losing(1));
  for (const int end : lifeline) ::close(end);
}

TEST(Watchdog, LooksPastAFrozenRank) {
  const Moment fault;
  const auto body = [&](Rank& rank) {
    TroubledJob job(rank, "aaa");
    if (rank.rank() == 0) {
      job.signal(1, SIGSTOP);
      fault.mark();
      job.signal(2, SIGKILL);
      EXPECT_THAT(errorOf([&] { job.reduce(); }), HasSubstr("rank 2 has died"));
      EXPECT_LT(fault.age(), 2);
      job.signal(1, SIGCONT);
    } else {
      EXPECT_TRUE(eventually([&] { return !job.comm->rollCall().dead.empty(); }));
    }
  };
  runRanks(3, body, losing(2));
}

}  // namespace
}  // namespace mscclpp::test
