// SPDX-License-Identifier: MIT
// Plans as algorithms: in a collection, and from MSCCLPP_PLAN_DIR.
#include <gmock/gmock.h>

#include <mscclpp/ext/collectives/collectives.hpp>

#include "core/executor/plan_folder.hpp"
#include "core/executor/rig.hpp"

namespace mscclpp::test {
namespace {

using testing::HasSubstr;

/// An allreduce of int32 through the front end, checked with the layout of `plan`. Returns the algorithm that ran.
std::string allReduceBy(Collectives& collectives, Rig& rig, const ExecutionPlan& plan, size_t bytes) {
  const Trial trial{.bytes = bytes, .launches = 1};
  const Rig::Buffers buffers = rig.buffersFor(plan, trial);
  rig.check(plan, trial,
            [&] { collectives.allReduce(buffers.input, buffers.output, bytes / 4, trial.type, Sum, rig.stream); });
  return collectives.lastAlgorithm();
}

Sketch limited(Sketch sketch, const std::string& fields) {
  sketch.fields = fields;
  return sketch;
}

TEST(DslAlgorithm, DescribesItsPlan) {
  Sketch gather = limited(Sketch{.collective = "allgather", .inputChunks = 1, .inPlace = true},
                          R"("min_message_size": 100, "max_message_size": 3000)");
  gather.blocks = [](const Pen&) { return Blocks{}; };
  DslAlgorithm first("mine", gather.plan(), {{"tier", 2}}, {0, 3});
  const DslAlgorithm second("", twoShotSketch(2).plan());
  first.setMessageSizeRange(first.messageRange().first, first.messageRange().second - 1);
  const auto copy = first.build();
  EXPECT_EQ(copy->name(), "mine");
  EXPECT_EQ(copy->kind(), Collective::AllGather);
  EXPECT_EQ(copy->type(), AlgorithmType::DSL);
  EXPECT_EQ(copy->numerics(), Numerics::Loose);
  EXPECT_EQ(copy->messageRange(), (std::pair<size_t, size_t>(34, 999)));
  EXPECT_EQ(copy->tags().at("tier"), 2U);
  EXPECT_EQ(copy->constraint().worldSize, 3);
  EXPECT_EQ(copy->constraint().nRanksPerNode, 3);
  EXPECT_EQ(copy->bufferMode(), CollectiveBufferMode::InPlace);
  EXPECT_EQ(second.name(), "two_shot");
  EXPECT_EQ(second.bufferMode(), CollectiveBufferMode::OutOfPlace);
}

TEST(DslAlgorithm, ExecutesWithNoOpAndAnswersARefusalWithAResult) {
  const ExecutionPlan plan = packetSketch(2).plan();
  DslAlgorithm shared("", plan);
  runRanks(2, [&](Rank& rank) {
    Rig rig(rank);
    const Rig::Buffers buffers = rig.buffersFor(plan, {.bytes = 512});
    const auto execute = [&](size_t bytes) {
      return shared.execute(rig.comm, buffers.input, buffers.output, bytes, bytes, DataType::INT32, NOP, rig.stream,
                            std::make_shared<Executor>(rig.comm));
    };
    EXPECT_EQ(execute(100), CommResult::CommInvalidUsage);
    rig.check(plan, {.bytes = 512}, [&] { EXPECT_EQ(execute(512), CommResult::CommSuccess); });
    rank.barrier();
  });
}

TEST(DslAlgorithm, RunsUnaskedUnlessASelectorDecides) {
  const ExecutionPlan plan = packetSketch(2).plan();
  runRanks(2, [&](Rank& rank) {
    Rig rig(rank);
    Collectives collectives(rig.comm);
    collectives.algorithms().add(std::make_shared<DslAlgorithm>("mine", plan));
    EXPECT_EQ(allReduceBy(collectives, rig, plan, 4096), "mine");
    const auto smallOnly = [](const AlgorithmsByCollective& all, const CollectiveRequest& request) {
      return request.messageSize <= 1024 ? all.at("allreduce").at("mine") : nullptr;
    };
    collectives.algorithms().setSelectors(smallOnly, nullptr);
    EXPECT_EQ(allReduceBy(collectives, rig, plan, 1024), "mine");
    EXPECT_THAT(allReduceBy(collectives, rig, plan, 4096), HasSubstr("allreduce_"));
    rank.barrier();
  });
}

TEST(DslAlgorithm, AGraphOutlivesAReset) {
  const ExecutionPlan plan = twoShotSketch(2).plan();
  runRanks(2, [&](Rank& rank) {
    Rig rig(rank);
    Collectives collectives(rig.comm);
    collectives.algorithms().add(std::make_shared<DslAlgorithm>("", plan));
    rig.openWindow();
    const Rig::Buffers buffers = rig.buffersFor(plan, {.bytes = 256});
    const CapturedCalls graph(rig.stream, [&] {
      collectives.allReduce(buffers.input, buffers.output, 64, DataType::Int32, Sum, rig.stream);
    });
    rig.executor.reset();
    rig.window = {};
    rank.barrier();
    rig.check(plan, {.bytes = 256}, std::cref(graph));
    EXPECT_EQ(allReduceBy(collectives, rig, plan, 256), "two_shot");
    rank.barrier();
  });
}

TEST(PlanDir, PlansRunAndTheLogSaysWhyOneIsPassedOver) {
  const PlanFolder folder;
  folder.add("a_three_ranks.json", twoShotSketch(3).json());
  folder.add("b.json", limited(packetSketch(2), R"("max_message_size": 1024)").json());
  folder.add("C.JSON", "\xef\xbb\xbf" + twoShotSketch(2).json());
  folder.add("in_place.json", twoShotSketch(2, true).json());
  folder.add("notes.txt", "not a plan");
  folder.add("._b.json", "left by an archiver");
  runRanks(2, [&](Rank& rank) {
    Rig rig(rank);
    Collectives collectives(rig.comm);
    const ExecutionPlan apart = limited(packetSketch(2), R"("buffer_alignment": 4)").plan();
    EXPECT_EQ(allReduceBy(collectives, rig, apart, 1024), "packets");
    EXPECT_EQ(allReduceBy(collectives, rig, apart, 2048), "two_shot");
    EXPECT_EQ(allReduceBy(collectives, rig, twoShotSketch(2, true).plan(), 2048), "in_place");
    for (int call = 0; call < 3; ++call)
      EXPECT_THAT(allReduceBy(collectives, rig, apart, 2052), HasSubstr("allreduce_"));
    rank.barrier();
  });
  if (IsSkipped()) return;
  const std::string log = folder.log();
  EXPECT_THAT(log, HasSubstr("the plan packets runs allreduce of 1024 bytes"));
  EXPECT_THAT(log, HasSubstr("two_shot is passed over for allreduce of 1024 bytes: packets comes first by name"));
  EXPECT_THAT(log, HasSubstr("a_three_ranks is passed over for allreduce of 2048 bytes: it is for 3 ranks, not 2"));
  EXPECT_THAT(log, HasSubstr("packets is passed over for allreduce of 2048 bytes: it takes 0 to 1024 bytes, not 2048"));
  EXPECT_THAT(log, HasSubstr("in_place is passed over for allreduce of 2048 bytes: it works only in place"));
  const std::string uneven = "two_shot is passed over for allreduce of 2052 bytes: the input's 2052 bytes are not a";
  int times = 0;
  for (size_t at = log.find(uneven); at != std::string::npos; at = log.find(uneven, at + 1)) ++times;
  EXPECT_EQ(times, 2) << "once for each rank";
}

TEST(PlanDir, PlansAlternateWithBuiltInAlgorithmsAcrossHosts) {
  const PlanFolder folder;
  folder.add("near.json", packetSketch(4).json());
  folder.add("far.json", limited(portSketch(4), R"("max_message_size": 1024)").json());
  runRanks(4, [&](Rank& rank) {
    Rig rig(rank, 2);
    Collectives collectives(rig.comm);
    const ExecutionPlan apart = packetSketch(4).plan();
    for (int round = 0; round < 3; ++round) {
      EXPECT_EQ(allReduceBy(collectives, rig, apart, 1024), "ports");
      EXPECT_THAT(allReduceBy(collectives, rig, apart, 2048), HasSubstr("allreduce_hierarchical"));
    }
    rank.barrier();
  });
  if (IsSkipped()) return;
  EXPECT_THAT(folder.log(), HasSubstr("by a memory channel, but they are on different hosts"));
}

TEST(PlanDir, ABadFileOrFolderFailsTheStart) {
  const auto expectRefusal = [](const std::string& cause) {
    runRanks(1, [&](Rank& rank) {
      expectError([&] { Collectives collectives(rank.bootstrap()); }, ErrorCode::InvalidArgument, {cause});
    });
  };
  const PlanFolder folder;
  folder.add("cut.json", twoShotSketch(2).json().substr(0, 200));
  expectRefusal("cut.json");
  const ScopedEnv absent("MSCCLPP_PLAN_DIR", folder.path() + "/absent");
  expectRefusal("/absent\" cannot be read: No such file or directory");
}

TEST(PlanDir, RanksMustFindTheSamePlans) {
  const PlanFolder folder;
  folder.add("one.json", twoShotSketch(2).json());
  const auto body = [](Rank& rank) {
    if (rank.rank() == 1) unsetenv("MSCCLPP_PLAN_DIR");
    expectError([&] { Collectives collectives(rank.bootstrap()); }, ErrorCode::InvalidUsage,
                {"rank 0 and rank 1 differ in the plans of MSCCLPP_PLAN_DIR"});
  };
  runRanks(2, body, {.mode = RankMode::Processes});
}

}  // namespace
}  // namespace mscclpp::test
