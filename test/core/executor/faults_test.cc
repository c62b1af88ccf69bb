// SPDX-License-Identifier: MIT
// Calls that are refused, and calls that fail: each ends with an error that names the cause.
#include "core/executor/rig.hpp"

namespace mscclpp::test {
namespace {

Sketch idleSketch(int ranks, size_t blocks) {
  return {.ranks = ranks, .blocks = [blocks](const Pen&) { return Blocks(blocks); }};
}

TEST(ExecutorRefusals, NameTheCauseAndLeaveTheCommunicatorUsable) {
  runRanks(2, [](Rank& rank) {
    Rig rig(rank);
    const ExecutionPlan plan = twoShotSketch(2).plan();
    const Rig::Buffers buffers = rig.buffersFor(plan, {.bytes = 256});
    uint8_t* input = buffers.input;
    uint8_t* output = buffers.output;
    const auto refuses = [&](const ExecutionPlan& which, const void* from, void* to, size_t inputBytes,
                             size_t outputBytes, DataType type, const std::string& cause) {
      expectError(
          [&] { rig.executor.execute(rank.rank(), from, to, inputBytes, outputBytes, type, which, rig.stream); },
          ErrorCode::InvalidUsage, {which.name(), cause});
    };
    constexpr DataType Int = DataType::Int32;
    refuses(twoShotSketch(3).plan(), input, output, 96, 96, Int, "it is for 3 ranks, not 2");
    refuses(plan, input, output, 40, 40, Int, "not a multiple of 32");
    refuses(plan, input, output, 64, 32, Int, "ratio");
    refuses(plan, nullptr, output, 64, 64, Int, "the input is null");
    refuses(plan, input, output + 2, 64, 64, Int, "is not aligned for int32");
    Sketch withoutContract = twoShotSketch(2);
    withoutContract.collective = "test";
    refuses(withoutContract.plan(), input, input + 32, 64, 64, Int, "it does not work in place");
    withoutContract.inPlace = true;
    refuses(withoutContract.plan(), input, output, 64, 64, Int, "it works only in place");
    refuses(plan, input, output, 64, 64, DataType::Float8E4M3B15, "can be moved but not reduced");
    refuses(plan, input, output, 64, 64, DataType::Auto, "is not an element type");
    refuses(idleSketch(2, 1000).plan(), input, output, 48, 48, Int, "its 1000 blocks of");

    Sketch fine = packetSketch(2);
    fine.fields = R"("buffer_alignment": 2, "max_message_size": 64)";
    refuses(fine.plan(), input, output, 12, 12, DataType::Float64, "would split an element of fp64");
    refuses(fine.plan(), input, output, 6, 6, DataType::Float16, "a packet carries 4");
    refuses(fine.plan(), input, output, 128, 128, Int, "outside the plan's range");
    expectError([&] { rig.executor.execute(1 - rank.rank(), input, output, 64, 64, Int, plan, rig.stream); },
                ErrorCode::InvalidArgument, {"as rank"});
    rig.check(plan, {.bytes = 256});
    rank.barrier();
  });
}

TEST(ExecutorRefusals, NameWhatTheMachinesLack) {
  const ScopedEnv cap("MSCCLPP_MAX_BLOCKS", "3");
  const auto refusal = [](int hosts, const Sketch& sketch, const std::string& cause) {
    const auto body = [&](Rank& rank) {
      Rig rig(rank, hosts);
      expectError([&] { rig.execute(sketch.plan(), {.bytes = 96}); }, ErrorCode::InvalidUsage, {cause});
      rank.barrier();
    };
    runRanks(2, body, {.shareDevice = true});
  };
  refusal(1, idleSketch(2, 4), "its 4 blocks are more than the 3 that each rank may have");
  refusal(1, switchSketch(2), "it needs a switch, but ");
  refusal(2, packetSketch(2), "rank 0 reaches rank 1 by a memory channel, but they are on different hosts");
}

TEST(ExecutorRefusals, AGridThatCannotBeResidentLaunchesNothing) {
  const auto body = [](Rank& rank) {
    Rig rig(rank);
    const Sketch sketch = idleSketch(2, 4096);
    expectError([&] { rig.execute(sketch.plan(), {.bytes = 96}); }, ErrorCode::InvalidUsage,
                {"its 4096 blocks of", "cannot all be resident"});
    rig.check(twoShotSketch(2).plan(), {.bytes = 96});
  };
  runRanks(2, body, {.shareDevice = true});
}

TEST(ExecutorFaults, RanksThatSetUpDifferentPlansAreTold) {
  runRanks(2, [](Rank& rank) {
    Rig rig(rank);
    const ExecutionPlan plan = twoShotSketch(2, false, rank.rank() == 0 ? "sum" : "max").plan();
    expectError([&] { rig.execute(plan, {.bytes = 64}); }, ErrorCode::InvalidUsage, {"have different plans"});
    rank.barrier();
  });
}

/// After a call that agrees, rank 1 makes another one than rank 0. Both must say so long before the deadline.
void expectMismatch(const Sketch& sketch, int hosts, const std::function<void(Rig&, const ExecutionPlan&)>& odd) {
  const auto body = [&](Rank& rank) {
    Rig rig(rank, hosts);
    const ExecutionPlan plan = sketch.plan();
    rig.check(plan, {.bytes = 1024, .launches = 1});
    rig.openWindow();
    rank.barrier();
    try {
      rank.rank() == 0 ? rig.execute(plan, {.bytes = 1024}) : odd(rig, plan);
      rig.settle();
      ADD_FAILURE() << sketch.name << " succeeded";
    } catch (const Error& error) {
      const std::string cause = error.what();
      EXPECT_NE(cause.find("the ranks disagree on call 1"), std::string::npos) << cause;
      EXPECT_NE(cause.find("by " + sketch.name), std::string::npos) << cause;
    }
    rank.barrier();
  };
  runRanks(2, body);
}

TEST(ExecutorFaults, MismatchedCallsAreErrors) {
  const auto shorter = [](Rig& rig, const ExecutionPlan& plan) { rig.execute(plan, {.bytes = 512}); };
  for (const Sketch& sketch : {twoShotSketch(2), packetSketch(2), portSketch(2)}) expectMismatch(sketch, 1, shorter);
  expectMismatch(portSketch(2), 2, shorter);
  expectMismatch(packetSketch(2), 1,
                 [](Rig& rig, const ExecutionPlan& plan) { rig.execute(plan, {.bytes = 1024, .op = Max}); });
  const auto withoutWindow = [](Rig& rig, const ExecutionPlan& plan) {
    rig.window = {};
    rig.execute(plan, {.bytes = 1024});
  };
  expectMismatch(twoShotSketch(2), 1, withoutWindow);
  for (const int hosts : {1, 2}) expectMismatch(portGatherSketch(2), hosts, withoutWindow);
  if (OnEmulator) expectMismatch(switchSketch(2), 1, withoutWindow);
}

/// Rank 0 waits for what never comes, and then would pass it on. Rank 1 must not take that for a result.
TEST(ExecutorFaults, AStuckPlanTimesOutAndPublishesNothing) {
  const std::pair<std::string, std::string> waits[] = {
      {Pen::data("upkt", {Pen::own('s', 1)}, {Pen::own('o', 0)}), "a packet from a peer (expected flag 1, seen 0)"},
      {Pen::op("wait", Pen{0, 2}.over("memory")), "signal number 1 from rank 1"},
      {Pen::op("sem_acquire", R"("semaphore_ids": [0])"), "a DeviceSemaphore that nobody released"}};
  for (const auto& wait : waits) {
    const auto blocks = [&](const Pen& pen) {
      if (pen.rank == 1) return Blocks{{Pen::data("upkt", {Pen::own('s', 0)}, {Pen::own('o', 0)})}};
      return Blocks{{wait.first, Pen::data("ppkt", {Pen::own('i', 0)}, {pen.peer(1, 's', 0)}, ByMemory)}};
    };
    const ExecutionPlan plan = Sketch{.ranks = 2, .scratchChunks = 2, .packets = true, .blocks = blocks}.plan();
    runRanks(2, [&](Rank& rank) {
      Rig rig(rank);
      const Trial trial{.bytes = 96};
      const Rig::Buffers buffers = rig.buffersFor(plan, trial);
      upload(buffers.input, pattern(1, trial.bytes));
      const CapturedCalls call(rig.stream, [&] { rig.execute(plan, trial); });
      if (rank.rank() == 0) rig.comm->context()->setTimeout(0.3);
      rank.barrier();
      call();
      expectError([&] { rig.settle(); }, ErrorCode::Timeout, {"rank 0 timed out in call 0", wait.second});
      EXPECT_EQ(download(buffers.output, trial.bytes), ByteVector(trial.bytes));
      expectError([&] { rig.execute(plan, trial); }, ErrorCode::Timeout);
      call();
      expectError([&] { rig.settle(); }, ErrorCode::Timeout);
      rank.barrier();
    });
  }
}

TEST(ExecutorFaults, ARankThatStaysAwayIsNamed) {
  for (const int ranks : {3, 5}) {  // On 5, the program is a direct one.
    runRanks(ranks, [&](Rank& rank) {
      Rig rig(rank);
      const ExecutionPlan plan = twoShotSketch(ranks).plan();
      const Trial trial{.bytes = size_t{32} * ranks, .type = DataType::Float32};
      rig.check(plan, {.bytes = trial.bytes, .launches = 1});
      rig.comm->context()->setTimeout(0.3);
      rank.barrier();
      if (rank.rank() != 2) {
        rig.execute(plan, trial);
        expectError([&] { rig.settle(); }, ErrorCode::Timeout, {"rank 2, which never entered the call"});
      }
      rank.barrier();
    });
  }
}

}  // namespace
}  // namespace mscclpp::test
