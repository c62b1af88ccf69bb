// SPDX-License-Identifier: MIT
#include "cli/command.hpp"
#include "support/ranks.hpp"

namespace mscclpp::test {
namespace {

class Doctor : public testing::Test {
 protected:
  void SetUp() override {
    runRanks(1, [](Rank& /*rank*/) {});  // Skips without a GPU.
  }

  /// Without RDMA, whose state on the machine that runs the tests is unknown.
  ScopedEnv ethernet{"MSCCLPP_TRANSPORT", "ethernet"};
};

TEST_F(Doctor, ListsTheHostAndTestsEveryLink) {
  expectOutput(
      runCommand(std::string("doctor --ranks 3 --ranks-as ") + (Rank::inProcesses() ? "processes" : "threads")), 0,
      {"GPUs                0: ", "Peer access", "MPS", "NICs", "lo 127.0.0.1, chosen",
       "Peer memory         ok: all 6 links", "TCP                 ok: all 6 links", "RDMA                not tested",
       OnEmulator ? "Multicast           ok" : "Multicast", "- Ranks listen on loopback"});
}

TEST_F(Doctor, ReportsEachHostOfALaunchersJob) {
  const auto results = launchRanks(std::vector<std::string>(3, "doctor"), [](int rank) {
    return std::vector<std::string>{rank == 1 ? "MSCCLPP_HOSTID=b" : "MSCCLPP_HOSTID=a"};
  });
  expectOutput(results[0], 0, {"Peer memory         ok: all 2 links", "TCP                 ok: all 6 links"});
  EXPECT_EQ(occurrences(results[0].output, "  Interfaces "), 2);
  EXPECT_EQ(occurrences(results[0].output, "- Ranks listen on loopback"), 1);
  EXPECT_EQ(results[1].output + results[2].output, "");
}

TEST_F(Doctor, SaysWhatToChangeWhereNoRankCanStart) {
  expectOutput(runCommand("doctor", {"MSCCLPP_EMULATOR_DEVICES=0", "CUDA_VISIBLE_DEVICES=-1"}), 1,
               {"there is no usable GPU", "lo 127.0.0.1", "nvidia-smi"});
  expectOutput(runCommand("doctor", {"MSCCLPP_SOCKET_IFNAME=misspelt"}), 1,
               {"lo 127.0.0.1\n", "No interface is usable"});
}

#if defined(MSCCLPP_EMULATOR)
TEST_F(Doctor, NamesTheLinksThatLoseWritesAndTheirRemedies) {
  const ProgramResult result =
      runCommand("doctor", {"MSCCLPP_EMULATOR_DEVICES=4", "MSCCLPP_EMULATOR_LOST_WRITES=memory:0-2, TCP:3-1"});
  expectOutput(result, 1,
               {"advertised between all GPUs", "Peer memory         FAILED: 1 of 12 links",
                "rank 0 to rank 2: the write never arrived", "TCP                 FAILED: 1 of 12 links",
                "rank 3 to rank 1: the write never arrived", "ACS", "firewall"});
}

TEST_F(Doctor, ReachesEveryPairOfALargeJob) {
  expectOutput(runCommand("doctor --ranks 18 --ranks-as threads", {"MSCCLPP_EMULATOR_LOST_WRITES=tcp:0-9,tcp:17-7"}), 1,
               {"FAILED: 2 of 306 links", "rank 0 to rank 9:", "rank 17 to rank 7:", "not tested: ranks share a GPU"});
}
#endif

}  // namespace
}  // namespace mscclpp::test
