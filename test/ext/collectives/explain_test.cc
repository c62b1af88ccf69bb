// SPDX-License-Identifier: MIT
// Explanations, on communicators and on described jobs, and what the link model makes of different links.
#include <gmock/gmock.h>

#include <mscclpp/ext/collectives/explain.hpp>
#include <mscclpp/ext/collectives/tuning.hpp>

#include "ext/collectives/fixture/member.hpp"

namespace mscclpp::test {
namespace {

using testing::HasSubstr;

CollectiveCall sumOfBytes(size_t bytes) { return {.count = bytes / 2, .type = DataType::BFloat16, .op = Sum}; }

std::string reasonOf(const Explanation& explanation, const std::string& algorithm) {
  const auto found = std::ranges::find(explanation.others, algorithm, &Verdict::algorithm);
  return found != explanation.others.end() ? found->reason : "it is not among the others";
}

TEST(Explain, NamesWhatRunsAndWhyEachOtherLost) {
  runRanks(2, [](Rank& rank) {
    Member member(rank);
    Collectives& comm = member.collectives;
    const CollectiveCall call = sumOfBytes(256);
    Explanation found = explain(comm, call);
    member.checker.add({.count = call.count, .type = call.type});
    member.checker.check();
    EXPECT_EQ(found.chosen.algorithm, comm.lastAlgorithm());
    EXPECT_EQ(found.by, ChosenBy::Cost);
    EXPECT_LE(found.chosen.predicted, found.others.at(0).predicted);
    EXPECT_THAT(reasonOf(found, "allreduce_staged"), HasSubstr("times as long"));
    EXPECT_THAT(reasonOf(found, "allreduce_zero_copy"), HasSubstr("does not lie in a Window"));
    EXPECT_THAT(reasonOf(found, "allreduce_switch_staged"), HasSubstr("MSCCLPP_NUMERICS=fast"));
    EXPECT_THAT(reasonOf(explain(comm, sumOfBytes(MiB)), "allreduce_one_shot"), HasSubstr("has room for"));
    EXPECT_EQ(reasonOf(explain(comm, call, "allreduce_staged"), "allreduce_one_shot"), "the call names another");

    const std::vector<TunedChoice> choices{{"allreduce_two_shot", {1000, 32}, false, 1},
                                           {"allreduce_staged", {1, 64}, false, 2},
                                           {"allreduce_one_shot", {}, false, 5}};
    comm.algorithms().setTuning(
        std::make_shared<TuningEntry>(TuningEntry{platformOf(comm), {{TuningKey::of(call, 2), choices}}}));
    found = explain(comm, call);
    EXPECT_EQ(found.by, ChosenBy::Table);
    EXPECT_THAT(found.toText(), HasSubstr("gets allreduce_staged, on a grid of 1 x 64"));
    EXPECT_THAT(reasonOf(found, "allreduce_two_shot"), HasSubstr("on the table's grid, 1000 blocks are more"));
    EXPECT_EQ(reasonOf(found, "allreduce_one_shot"), "it took 2.50 times as long when tuned");

    comm.algorithms().setSelectors(
        [](const auto& all, const auto&) { return all.at("allreduce").at("allreduce_one_shot"); }, nullptr);
    EXPECT_EQ(reasonOf(explain(comm, call), "allreduce_staged"), "the selector picks another");
  });
}

// Large calls are left out, since the emulator's blocks have fewer warps than a described GPU's.
TEST(Explain, ADescribedJobGetsWhatSuchAJobGets) {
  const ScopedEnv blocks("MSCCLPP_MAX_BLOCKS", "2");
  const ScopedEnv scratch("MSCCLPP_SCRATCH_BYTES", "256K");
  const ScopedEnv link("MSCCLPP_GPU_LINK", "PCIe");
  const ScopedEnv transport("MSCCLPP_TRANSPORT", "ethernet");
  runRanks(4, [](Rank& rank) {
    for (const int hosts : {1, 2}) {
      Collectives comm(rank.bootstrap(), {.pretendedHost = rank.rank() * hosts / 4});
      const Platform platform = platformOf(comm);
      EXPECT_TRUE(platform.link == GpuLink::Pcie || !OnEmulator);
      if (platform.ranksPerGpu > platform.ranksPerHost) continue;  // Hosts that share a GPU cannot be described.
      for (const CallCase& what : everyCollective()) {
        for (const size_t count : {size_t{16}, MiB}) {
          const CollectiveCall call{.collective = what.collective, .count = count, .type = what.type, .op = Sum};
          const Verdict real = explain(comm, call).chosen;
          const Verdict described = explain({4, hosts, platform.link, NetworkLink::Tcp}, call).chosen;
          EXPECT_EQ(std::tie(described.algorithm, described.predicted), std::tie(real.algorithm, real.predicted));
        }
      }
    }
  });
}

TEST(LinkModel, ASlowerLinkGivesUpPacketsSoonerAndBoundsALargeCall) {
  const auto firstStaged = [](GpuLink link) {
    size_t bytes = KiB;
    while (explain({.link = link}, sumOfBytes(bytes)).chosen.algorithm != "allreduce_staged") bytes += bytes / 8 * 2;
    return bytes;
  };
  EXPECT_LT(firstStaged(GpuLink::Pcie), firstStaged(GpuLink::NvLink));

  const Explanation large = explain({.link = GpuLink::Pcie, .windows = true}, sumOfBytes(256 * MiB));
  EXPECT_EQ(large.chosen.algorithm, "allreduce_zero_copy");
  EXPECT_NEAR(large.chosen.predicted, 2 * 7.0 / 8 * 256 * MiB / 24.5e3, 100);
  EXPECT_THAT(large.toText(), HasSubstr("PROJECTIONS"));
  EXPECT_FALSE(explain({.link = GpuLink::Shared}, sumOfBytes(KiB)).isProjection);
}

// On an H200 the two take equally long at some 670 KiB, from where the packets no longer stay in L2.
TEST(LinkModel, OnASharedGpuAnAllReduceGivesUpPacketsWhereTheyLeaveTheCache) {
  const ScopedEnv blocks("MSCCLPP_MAX_BLOCKS", "16");
  EXPECT_EQ(explain({.link = GpuLink::Shared}, sumOfBytes(640 * KiB)).chosen.algorithm, "allreduce_two_shot");
  EXPECT_EQ(explain({.link = GpuLink::Shared}, sumOfBytes(704 * KiB)).chosen.algorithm, "allreduce_staged");
}

TEST(LinkModel, LooseAlgorithmsAreProjectedOnlyUnderFastNumerics) {
  const auto acrossHosts = [] { return explain({.ranks = 64, .network = NetworkLink::Tcp}, sumOfBytes(256 * MiB)); };
  const auto ofSwitch = [](GpuLink link) {
    return reasonOf(explain({.link = link}, sumOfBytes(KiB)), "allreduce_switch_staged");
  };
  EXPECT_EQ(acrossHosts().chosen.algorithm, "allreduce_hierarchical");
  const ScopedEnv numerics("MSCCLPP_NUMERICS", "fast");
  EXPECT_EQ(acrossHosts().chosen.algorithm, "allreduce_hierarchical_narrow");
  EXPECT_THAT(ofSwitch(GpuLink::NvLink), HasSubstr("times as long"));
  EXPECT_EQ(ofSwitch(GpuLink::Pcie), "it needs an NVSwitch");
}

TEST(Explain, RefusesAJobThatCannotBe) {
  const auto refuses = [](const DescribedJob& job, const std::string& cause) {
    expectError([&] { explain(job, sumOfBytes(KiB)); }, ErrorCode::InvalidArgument, {cause});
  };
  refuses({.ranks = 0}, "1 to 4096 ranks");
  refuses({.ranks = 2, .hosts = 3}, "2 ranks cannot be on 3 hosts");
  refuses({.ranks = 73, .hosts = 1}, "at most 72 ranks");
  refuses({.ranks = 16, .network = NetworkLink::None}, "2 hosts need a network");
}

}  // namespace
}  // namespace mscclpp::test
