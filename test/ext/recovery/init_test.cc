// SPDX-License-Identifier: MIT
// Each step of set-up fails on one rank.
#include <sys/resource.h>

#include "troubled_job.hpp"

#if defined(MSCCLPP_EMULATOR)
#include <mscclpp/emulator/control.hpp>
#endif

namespace mscclpp::test {
namespace {

/// Passes calls on, and runs `trouble` before the `nth`, unless that is 0. Every step of set-up ends in one of them.
class TroubledBootstrap : public Bootstrap {
 public:
  TroubledBootstrap(Rank& rank, int nth, std::function<void(Bootstrap&)> trouble)
      : inner_(std::make_unique<TcpBootstrap>(rank.rank(), rank.size())), nth_(nth), trouble_(std::move(trouble)) {
    inner_->initialize(rank.uniqueId());
  }

  [[nodiscard]] int getRank() const override { return inner_->getRank(); }
  [[nodiscard]] int getNranks() const override { return inner_->getNranks(); }
  [[nodiscard]] int getNranksPerNode() const override { return inner_->getNranksPerNode(); }
  void send(void* data, int size, int peer, int tag) override { step().send(data, size, peer, tag); }
  void recv(void* data, int size, int peer, int tag) override { step().recv(data, size, peer, tag); }
  void allGather(void* allData, int size) override { step().allGather(allData, size); }
  std::vector<std::vector<char>> allGatherBytes(const std::vector<char>& mine) override {
    return step().allGatherBytes(mine);
  }
  void barrier() override { step().barrier(); }
  void abort(const std::string& cause) noexcept override { inner_->abort(cause); }

  [[nodiscard]] bool hadTrouble() const { return nth_ > 0 && steps_ >= nth_; }

 private:
  Bootstrap& step() {
    if (++steps_ == nth_) trouble_(*inner_);
    return *inner_;
  }

  std::unique_ptr<TcpBootstrap> inner_;
  int nth_;
  int steps_ = 0;
  std::function<void(Bootstrap&)> trouble_;
};

constexpr int FewestSteps = 40;

/// Ranks 0 and 2 lead their hosts, and so take the most steps.
int victimOf(int step) { return 2 * (step % 2); }

/// Collective: whether any rank's `mine` is true.
bool onAnyRank(Rank& rank, bool mine) {
  std::vector<char> all(rank.size(), mine ? 1 : 0);
  rank.bootstrap()->allGather(all.data(), 1);
  return std::ranges::count(all, 1) > 0;
}

/// Three ranks on two hosts take every step that there is. All keep their bootstraps, so none is freed by a peer's end.
std::string errorOfInit(Rank& rank, const std::shared_ptr<Bootstrap>& bootstrap) {
  try {
    const Collectives comm(bootstrap, {.maxBlocks = 1, .scratchBytes = 1 << 16, .pretendedHost = rank.rank() / 2});
  } catch (const BaseError& error) {
    return error.what();
  }
  return "no error";
}

TEST(Init, ThatOneRankGivesUpAtAnyStepEndsOnAllWithTheCause) {
  runRanks(3, [](Rank& rank) {
    int nth = 1;
    for (;; ++nth) {
      const auto giveUp = [](Bootstrap& own) { own.abort("planted trouble"); };
      const auto bootstrap = std::make_shared<TroubledBootstrap>(rank, rank.rank() == victimOf(nth) ? nth : 0, giveUp);
      const std::string error = errorOfInit(rank, bootstrap);
      if (!onAnyRank(rank, bootstrap->hadTrouble())) break;
      EXPECT_THAT(error, HasSubstr("planted trouble")) << "step " << nth;
    }
    EXPECT_GT(nth, FewestSteps);
  });
}

TEST(Init, ThatARankHasNoSocketForEndsOnAllWithTheCause) {
  const auto body = [](Rank& rank) {
    rlimit usual{};
    ::getrlimit(RLIMIT_NOFILE, &usual);
    const auto runOut = [&](Bootstrap&) {
      const rlimit few{3, usual.rlim_max};
      ::setrlimit(RLIMIT_NOFILE, &few);
    };
    const auto bootstrap = std::make_shared<TroubledBootstrap>(rank, rank.rank() == 1 ? 2 : 0, runOut);
    const std::string error = errorOfInit(rank, bootstrap);
    ::setrlimit(RLIMIT_NOFILE, &usual);
    EXPECT_THAT(error, HasSubstr("Too many open files"));
    rank.barrier();
  };
  runRanks(2, body, {.mode = RankMode::Processes});
}

#if defined(MSCCLPP_EMULATOR)
// A GPU takes seconds to start each step's processes.
TEST(Init, ThatARankDiesInAtAnyStepEndsOnAll) {
  const auto died = sharedWithRanks<bool>();
  int nth = 0;
  do {
    const int victim = victimOf(++nth);
    const auto die = [&](Bootstrap&) {
      *died = true;
      std::raise(SIGKILL);
    };
    const auto body = [&](Rank& rank) {
      const std::string error =
          errorOfInit(rank, std::make_shared<TroubledBootstrap>(rank, rank.rank() == victim ? nth : 0, die));
      EXPECT_THAT(error, HasSubstr(*died ? "rank " : "no error")) << "step " << nth;
      EXPECT_THAT(error, testing::Not(HasSubstr("timed out"))) << "step " << nth;
    };
    runRanks(3, body, losing(victim));
  } while (died->exchange(false));
  EXPECT_GT(nth, FewestSteps);
}

TEST(Init, WithAnyOfItsCudaCallsFailingOnOneRankEndsOnAllWithTheCause) {
  const auto body = [](Rank& rank) {
    int failures = 0;

    for (const char* function : {"cudaHostAlloc", "cudaMalloc", "cuMemCreate", "cudaStreamCreateWithFlags",
                                 "cudaEventCreateWithFlags", "cudaMemcpyAsync", "cudaMemsetAsync"}) {
      for (int nth = 1;; ++nth, ++failures) {
        const auto bootstrap = std::make_shared<TroubledBootstrap>(rank, 0, nullptr);
        if (rank.rank() == failures % rank.size()) emulator::injectFault(function, nth, cudaErrorMemoryAllocation);
        const std::string error = errorOfInit(rank, bootstrap);
        const bool fired = onAnyRank(rank, emulator::clearFaults() != 0);
        EXPECT_THAT(error, HasSubstr(fired ? "out of memory" : "no error")) << function << " " << nth;
        if (!fired) break;
      }
    }
    EXPECT_GT(failures, 20);
  };
  runRanks(3, body, {.mode = RankMode::Processes});
}
#endif

}  // namespace
}  // namespace mscclpp::test
