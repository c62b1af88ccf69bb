// SPDX-License-Identifier: MIT
// However a benchmark ends, none of its ranks stays behind.
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "cli/command.hpp"

namespace mscclpp::test {
namespace {

std::vector<pid_t> childrenOf(pid_t parent) {
  std::vector<pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    std::ifstream status(entry.path() / "stat");
    pid_t pid = 0;
    pid_t itsParent = 0;
    std::string nameAndState;
    if (status >> pid >> nameAndState >> nameAndState >> itsParent && itsParent == parent) children.push_back(pid);
  }
  return children;
}

/// A benchmark that would run for hours. Orphans become children of this process, where they can be counted.
class Ending : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    ASSERT_TRUE(bench.awaitOutput("Back end"));
    ranks = childrenOf(bench.pid());
    ASSERT_EQ(ranks.size(), 3);
  }

  void TearDown() override { prctl(PR_SET_CHILD_SUBREAPER, 0); }

  /// A rank that lived on would keep this waiting until the test's time is up.
  void awaitEndOfRanks() {
    for (const pid_t rank : ranks) {
      waitpid(rank, nullptr, 0);
      EXPECT_TRUE(kill(rank, 0) != 0 && errno == ESRCH) << "process " << rank << " is still there";
    }
  }

  Program bench{commandLine("bench allreduce --ranks 3 --bytes 1K --rounds 1000000")};
  std::vector<pid_t> ranks;
};

TEST_F(Ending, ADeadRankEndsTheOthersAndIsReportedOnce) {
  kill(ranks[1], SIGKILL);
  const ProgramResult result = bench.finish();
  EXPECT_EQ(result.status, 1);
  const auto survivorsLines = occurrences(result.errors, " ERROR dump: ");  // Of their flight recorders.
  EXPECT_EQ(occurrences(result.errors, "\n") - survivorsLines, 1) << result.errors;
  EXPECT_EQ(occurrences(result.errors, fmt::format("process {} was ended by signal 9", ranks[1])), 1) << result.errors;
  awaitEndOfRanks();
}

TEST_F(Ending, ControlCLeavesNoOrphans) {
  kill(-bench.pid(), SIGINT);
  EXPECT_EQ(bench.finish().status, 128 + SIGINT);
  awaitEndOfRanks();
}

TEST_F(Ending, KillingTheCommandAloneLeavesNoOrphans) {
  kill(bench.pid(), SIGKILL);
  EXPECT_EQ(bench.finish().status, 128 + SIGKILL);
  awaitEndOfRanks();
}

}  // namespace
}  // namespace mscclpp::test
