// SPDX-License-Identifier: MIT
// What holds for every plan: types and ops, pointers, sizes, graphs, and programs of any length.
#include <mscclpp/call_board.hpp>

#include "core/executor/rig.hpp"

namespace mscclpp::test {
namespace {

const std::string Grain4 = R"("buffer_alignment": 4)";

/// Each output chunk is the same chunk of the previous rank's input.
Terms fromPrevious(const Pen& self, int chunk) { return {{self.rankAt(-1), chunk}}; }

TEST(Executor, ReducesEveryTypeWithEveryOp) {
  runOnRig(2, [](Rank& rank, Rig& rig) {
    std::vector sketches{twoShotSketch(2), twoShotSketch(2, true), packetSketch(2), portSketch(2)};
    if (OnEmulator) sketches.push_back(switchSketch(2));
    for (const Sketch& sketch : sketches) {
      const ExecutionPlan plan = sketch.plan();
      DslAlgorithm algorithm("", plan);
      for (const char* name : {"int8", "uint8", "int32", "uint32", "int64", "uint64", "fp16", "bf16", "fp32", "fp64",
                               "fp8_e4m3", "fp8_e5m2"}) {
        for (const ReduceOp op : {Sum, Product, Min, Max, Average, PreMulSum}) {
          const Trial trial{.bytes = 608, .type = parseDataType(name), .op = op, .launches = 1};
          const Rig::Buffers buffers = rig.buffersFor(plan, trial);
          rig.check(plan, trial, [&] {
            algorithm.run(rig.comm, {.input = buffers.input,
                                     .output = buffers.output,
                                     .count = trial.bytes / sizeOf(trial.type),
                                     .type = trial.type,
                                     .op = op,
                                     .stream = rig.stream,
                                     .scalar = {Rig::scalarOf(trial.type, rank.rank())}});
          });
        }
      }
    }
  });
}

TEST(Executor, NoOpMeansThePlansOwnAndOnlyASumIsReplaced) {
  runOnRig(2, [](Rank&, Rig& rig) {
    const ExecutionPlan least = twoShotSketch(2, false, "min").plan();
    rig.check(least, {.bytes = 256, .type = DataType::Float32, .plansOp = Min});
    rig.check(least, {.bytes = 256, .op = Min});
    for (const ReduceOp other : {Sum, Max, Average}) {
      expectError([&] { rig.execute(least, {.bytes = 256, .op = other}); }, ErrorCode::InvalidUsage,
                  {"it reduces with min, and only a sum can be replaced by " + toString(other)});
    }

    // The greater of a and the lesser of a and b is a.
    const auto absorb = [](const Pen&) {
      return Blocks{
          {Pen::data("re", {Pen::own('i', 0), Pen::own('i', 1)}, {Pen::own('o', 0)}, R"("reduce_op": "min")"),
           Pen::data("re", {Pen::own('i', 0), Pen::own('o', 0)}, {Pen::own('o', 0)}, R"("reduce_op": "max")")}};
    };
    const ExecutionPlan mixed = Sketch{.ranks = 2, .inputChunks = 2, .outputChunks = 1, .blocks = absorb}.plan();
    rig.check(mixed, {.bytes = 512, .outputChunks = 1, .expectation = [](const Pen& self, int) {
                        return Terms{{self.rank, 0}};
                      }});
    expectError([&] { rig.execute(mixed, {.bytes = 512, .op = Max}); }, ErrorCode::InvalidUsage, {"max and min"});
  });
}

TEST(Executor, TakesAnyPointerAndSizeInAWindowOrNot) {
  runOnRig(3, [](Rank&, Rig& rig) {
    for (const bool inWindow : {false, true}) {
      if (inWindow) rig.openWindow();
      for (Sketch sketch : {twoShotSketch(3), twoShotSketch(3, true), packetSketch(3), portSketch(3)}) {
        sketch.fields = Grain4;
        const ExecutionPlan plan = sketch.plan();
        for (const size_t skew : {0, 1, 48}) {
          for (const size_t bytes : {0, 12, 3 * 1028, 3 * 4112}) {
            rig.check(plan, {.bytes = bytes, .type = DataType::UInt8, .skew = skew, .launches = 1});
          }
        }
      }
    }
  });
}

/// Each plan runs on the buffers of its twin: on all ranks, and then on one only.
TEST(Executor, TakesBuffersInPlaceOrNotWhateverThePlanIs) {
  const auto scatter = [](bool inPlace) {
    Sketch sketch = twoShotSketch(2, inPlace);
    sketch.collective = "reducescatter";
    sketch.outputChunks = 1;
    sketch.blocks = [](const Pen& pen) {
      const Texts terms{Pen::own('i', pen.rank), pen.peer(1, 'i', pen.rank)};
      return Blocks{pen.meeting() + Texts{Pen::data("rre", terms, {Pen::own('o', 0)}, ByMemory)} + pen.meeting()};
    };
    return sketch;
  };
  runOnRig(2, [&](Rank& rank, Rig& rig) {
    const auto run = [&](const ExecutionPlan& plan, const ExecutionPlan& layout) {
      const Trial trial{.bytes = 1056, .skew = 4, .launches = 2};
      const Rig::Buffers at = rig.buffersFor(layout, trial);
      rig.check(layout, trial, [&] {
        rig.executor.execute(rank.rank(), at.input, at.output, at.layout.inputBytes, at.layout.outputBytes, trial.type,
                             plan, rig.stream);
      });
    };
    for (const bool inWindow : {false, true}) {
      if (inWindow) rig.openWindow();
      for (const bool inPlace : {false, true}) {
        for (const auto& [own, twin] : {std::pair(twoShotSketch(2, inPlace), twoShotSketch(2, !inPlace)),
                                        {portGatherSketch(2, inPlace), portGatherSketch(2, !inPlace)},
                                        {scatter(inPlace), scatter(!inPlace)}}) {
          run(own.plan(), twin.plan());
          if (!inWindow) run(own.plan(), (rank.rank() == 0 ? own : twin).plan());
        }
      }
    }
  });
}

TEST(Executor, GraphsReplayBetweenOtherCallsAndSizes) {
  for (const int hosts : {1, 2}) {
    const auto body = [&](Rank& rank, Rig& rig) {
      for (const Sketch& sketch :
           hosts == 1 ? std::vector{packetSketch(2), twoShotSketch(2), portSketch(2)} : std::vector{portSketch(2)}) {
        const ExecutionPlan plan = sketch.plan();
        const Trial small{.bytes = 1024};
        const CapturedCalls graph(rig.stream, [&] { rig.execute(plan, small); });  // It sets up in the capture.
        rank.barrier();
        rig.check(plan, small, std::cref(graph));
        rig.check(plan, {.bytes = OnEmulator ? 160 << 10 : 1536 << 10, .launches = 1});
        rig.check(plan, {.bytes = 96, .launches = 1});
        rig.check(plan, small, [&] { rank.rank() == 0 ? graph() : rig.execute(plan, small); });
        rank.barrier();
      }
    };
    runOnRig(2, body, hosts);
  }
}

TEST(Executor, FlagsSurviveTheirWrap) {
  for (const uint64_t first : {(uint64_t{1} << 31U) - 3, (uint64_t{1} << 48U) - 3}) {
    runOnRig(2, [&](Rank&, Rig& rig) {
      CallBoard::of(*rig.comm, first);
      rig.check(packetSketch(2).plan(), {.bytes = 2048, .launches = 6});
      rig.check(twoShotSketch(2).plan(), {.bytes = 2048, .launches = 6});
    });
  }
}

/// After a call with larger chunks, the packets' slot lies where plain data was. That data is made of the next flags.
TEST(Executor, OldPlainScratchDoesNotPassForPackets) {
  const auto blocks = [](const Pen& pen) {
    return Blocks{Texts(50 * pen.rank, Pen::data("copy", {Pen::own('i', 0)}, {Pen::own('s', 0)})) +
                  Texts{Pen::data("copy", {Pen::own('i', 0)}, {Pen::own('s', 0)}),
                        Pen::data("ppkt", {Pen::own('i', 0)}, {pen.peer(1, 's', 1)}, ByMemory),
                        Pen::data("upkt", {Pen::own('s', 1)}, {Pen::own('o', 0)})}};
  };
  const Sketch sketch{
      .ranks = 2, .inputChunks = 1, .outputChunks = 1, .scratchChunks = 2, .packets = true, .blocks = blocks};
  runOnRig(2, [&](Rank&, Rig& rig) {
    const ExecutionPlan plan = sketch.plan();
    const std::vector<uint32_t> flags(1024, 3);
    const Trial large{.bytes = flags.size() * sizeof(uint32_t)};
    gpuMemcpy(reinterpret_cast<uint32_t*>(rig.buffersFor(plan, large).input), flags.data(), flags.size());
    rig.execute(plan, large);
    rig.execute(plan, large);
    rig.settle();
    rig.check(plan, {.bytes = 256, .outputChunks = 1, .expectation = fromPrevious});
  });
}

TEST(Executor, BlockGroupsSplitUnevenlyInAPipeline) {
  const auto blocks = [](const Pen& pen) {
    const std::string barrier = Pen::op("barrier", R"("barrier_id": 0, "num_threadblocks": 5)");
    Blocks all;
    for (int member = 0; member < 5; ++member) {
      const std::string slice = R"(, "tbg_info": {"tbg_size": 5, "tb_id": )" + std::to_string(member) + "}";
      const Texts meeting = member == 0 ? pen.meeting() : Texts{};
      const std::string put = Pen::data("put", {Pen::own('i', 0, 3)}, {pen.peer(1, 'o', 0, 3)}, ByMemory + slice);
      all.push_back(meeting + Texts{barrier, Pen::pipeline(32, {put}), barrier} + meeting);
    }
    return all;
  };
  runOnRig(2, [&](Rank&, Rig& rig) {
    const ExecutionPlan plan = Sketch{.ranks = 2, .blocks = blocks}.plan();
    for (const size_t granules : {0, 1, 2, 19}) {
      rig.check(plan, {.bytes = 3 * 16 * granules, .outputChunks = 3, .expectation = fromPrevious});
    }
  });
}

/// Its 2^15 chunks of fixed scratch have windows of 2 KiB.
TEST(Executor, APipelineWrapsAroundInFixedScratch) {
  const auto blocks = [](const Pen& pen) {
    const Texts put{Pen::data("put", {Pen::own('i', 0)}, {pen.peer(1, 's', 1)}, ByMemory)};
    const Texts take{Pen::data("copy", {Pen::own('s', 1)}, {Pen::own('o', 0)})};
    return Blocks{{Pen::pipeline(512, pen.meeting() + put + pen.meeting() + take)}};
  };
  const Sketch sketch{.ranks = 2,
                      .inputChunks = 1,
                      .outputChunks = 1,
                      .scratchChunks = 1 << 15,
                      .fields = R"("reuse_resources": true)",
                      .blocks = blocks};
  runOnRig(2, [&](Rank&, Rig& rig) {
    for (const size_t bytes : {1040, 70 << 10}) {
      rig.check(sketch.plan(), {.bytes = bytes, .launches = 1, .outputChunks = 1, .expectation = fromPrevious});
    }
  });
}

TEST(Executor, RunsProgramsFarBeyondOnePage) {
  constexpr int Chunks = 300;
  const auto blocks = [](const Pen& pen) {
    Texts inputs;
    Texts slots;
    Texts copies;
    for (int chunk = 0; chunk < Chunks; ++chunk) {
      inputs.push_back(pen.peer(-1, 'i', chunk));
      slots.push_back(Pen::own('s', chunk));
      copies.push_back(Pen::data("copy", {slots.back()}, {Pen::own('o', chunk)}));
    }
    const std::vector<int> often(100, 1);
    const Texts crowd{Pen::op("signal", pen.over("memory", often)), Pen::op("wait", pen.over("memory", often))};
    const Texts body = Texts{Pen::data("get", inputs, slots, ByMemory), Pen::op("nop")} + copies;
    return Blocks{crowd + copies + Texts{Pen::pipeline(32, body)} + pen.meeting()};
  };
  const ExecutionPlan plan =
      Sketch{.ranks = 2, .inputChunks = Chunks, .outputChunks = Chunks, .scratchChunks = Chunks, .blocks = blocks}
          .plan();
  runOnRig(2, [&](Rank&, Rig& rig) {
    rig.openWindow();
    rig.check(plan, {.bytes = Chunks * 80, .skew = 16, .outputChunks = Chunks, .expectation = fromPrevious});
  });
}

/// Entering the call may replace an opening handshake, but not an opening wait that pairs with a later signal.
TEST(Executor, AnOpeningWaitStillWaitsForData) {
  const auto sendLate = [](const Pen& pen) {
    return Texts(200, Pen::data("copy", {Pen::own('i', 0)}, {Pen::own('s', 0)})) +
           Texts{Pen::data("put", {Pen::own('i', 0)}, {pen.peer(1, 's', 1)}, ByMemory), Pen::op("nop"),
                 Pen::op("signal", pen.over("memory"))};
  };
  const auto blocks = [&](const Pen& pen) {
    return Blocks{sendLate(pen),
                  {Pen::op("wait", pen.over("memory")), Pen::op("nop"),
                   Pen::data("copy", {Pen::own('s', 1)}, {Pen::own('o', 0)})}};
  };
  const Sketch sketch{.ranks = 2, .inputChunks = 1, .outputChunks = 1, .scratchChunks = 2, .blocks = blocks};
  runOnRig(2, [&](Rank&, Rig& rig) {
    rig.check(sketch.plan(), {.bytes = 256, .outputChunks = 1, .expectation = fromPrevious});
  });
}

/// Each rank lists its successor first, so a set-up that finished one channel before it began the next would deadlock.
TEST(Executor, SetsUpChannelsThatFormACycle) {
  for (const std::string kind : {"memory", "port"}) {
    const auto blocks = [&](const Pen& pen) {
      return Blocks{pen.meeting(kind) +
                    Texts{Pen::data("put", {Pen::own('i', 0)}, {pen.peer(1, 'o', 0)}, pen.over(kind, {1})),
                          Pen::op("nop"), Pen::op("signal", pen.over(kind, {1})),
                          Pen::op("wait", pen.over(kind, {-1}))}};
    };
    const Sketch ring{.collective = "sendrecv",
                      .ranks = 4,
                      .inputChunks = 1,
                      .outputChunks = 1,
                      .ports = kind == "port",
                      .blocks = blocks};
    runOnRig(4, [&](Rank&, Rig& rig) { rig.check(ring.plan(), {.bytes = 256}); }, ring.ports ? 2 : 1);
  }
}

TEST(Executor, ReducesMoreSourcesThanOneBatch) {
  runOnRig(10, [](Rank&, Rig& rig) {
    for (const Sketch& sketch : {twoShotSketch(10), packetSketch(10)}) rig.check(sketch.plan(), {.bytes = 1600});
  });
}

/// The sender's next launch refills the buffer that the proxy reads, and the plan has no flush.
TEST(Executor, AKernelOutlastsItsPuts) {
  const auto blocks = [](const Pen& pen) {
    const Texts work = pen.rank == 0
                           ? Texts(8, Pen::data("put", {Pen::own('i', 0)}, {pen.peer(1, 'o', 0)}, pen.over("port"))) +
                                 Texts{Pen::op("signal", pen.over("port"))}
                           : Texts{Pen::op("wait", pen.over("port"))};
    return Blocks{pen.meeting("port") + work};
  };
  const ExecutionPlan plan =
      Sketch{.ranks = 2, .inputChunks = 1, .outputChunks = 1, .ports = true, .blocks = blocks}.plan();
  runOnRig(
      2,
      [&](Rank& rank, Rig& rig) {
        const Trial trial{.bytes = 1 << 20};
        const Rig::Buffers buffers = rig.buffersFor(plan, trial);
        for (int launch = 0; launch < 8; ++launch) {
          MSCCLPP_CUDATHROW(cudaMemsetAsync(buffers.input, launch, trial.bytes, rig.stream));
          rig.execute(plan, trial);
          if (rank.rank() == 0) continue;
          rig.settle();
          EXPECT_TRUE(download(buffers.output, trial.bytes) == ByteVector(trial.bytes, launch)) << "launch " << launch;
        }
        rig.settle();
      },
      2);
}

Terms fromItsOwnerOn(const Pen& self, int chunk) {
  Terms terms;
  for (int distance = 0; distance < self.ranks; ++distance) terms.push_back({(chunk + distance) % self.ranks, chunk});
  return terms;
}

// From 5 to 8 ranks, float sums between two meetings take a kernel of their own.
TEST(ExecutorSanitized, ADirectProgramTakesAnyPointerAndSizeBetweenInterpretedCalls) {
  constexpr int Ranks = 5;
  constexpr size_t Bytes = size_t{Ranks} * 2064;
  runOnRig(Ranks, [&](Rank&, Rig& rig) {
    for (const bool inWindow : {false, true}) {
      if (inWindow) rig.openWindow();
      for (const bool inPlace : {false, true}) {
        Sketch sketch = twoShotSketch(Ranks, inPlace);
        sketch.fields = Grain4;
        const ExecutionPlan plan = sketch.plan();
        const auto check = [&](DataType type, size_t bytes, size_t skew) {
          rig.check(plan, {.bytes = bytes,
                           .type = type,
                           .skew = skew,
                           .launches = 1,
                           .outputChunks = Ranks,
                           .expectation = fromItsOwnerOn});
        };
        check(DataType::BFloat16, Bytes, 0);
        check(DataType::Int32, Bytes, 0);
        for (const size_t skew : {4, 48}) check(DataType::Float32, Bytes, skew);
        for (const size_t bytes : {0, Ranks * 12}) check(DataType::Float32, bytes, 0);
      }
    }
  });
}

// In blocks of five warps, one rehearses and another makes the offers.
TEST(ExecutorSanitized, ADirectProgramRunsInBlocksWithWarpsToSpare) {
  constexpr int Ranks = 5;
  runOnRig(Ranks, [&](Rank&, Rig& rig) {
    rig.openWindow();
    const ExecutionPlan plan = twoShotSketch(Ranks).plan();
    DslAlgorithm algorithm("", plan);
    const Trial trial{.bytes = size_t{Ranks} * 4096,
                      .type = DataType::Float32,
                      .op = Sum,
                      .launches = 2,
                      .outputChunks = Ranks,
                      .expectation = fromItsOwnerOn};
    const Rig::Buffers buffers = rig.buffersFor(plan, trial);
    rig.check(plan, trial, [&] {
      algorithm.run(rig.comm, {Collective::AllReduce, buffers.input, buffers.output, trial.bytes / 4, trial.type, Sum,
                               0, rig.stream, LaunchShape{.threads = 5 * WarpThreads}});
    });
  });
}

TEST(ExecutorSanitized, OrdersWindowsStagingPacketsAndPorts) {
  runOnRig(2, [](Rank&, Rig& rig) {
    for (const Sketch& sketch : {twoShotSketch(2), packetSketch(2), portSketch(2)}) {
      rig.check(sketch.plan(), {.bytes = 1056, .launches = 2});
    }
    rig.openWindow();
    for (const Sketch& sketch : {twoShotSketch(2, true), portGatherSketch(2)}) {
      rig.check(sketch.plan(), {.bytes = 1056, .skew = 4, .launches = 2});
    }
    if (OnEmulator) rig.check(switchSketch(2).plan(), {.bytes = 1056, .type = DataType::Float32, .launches = 2});
  });
}

TEST(ExecutorSanitized, OrdersBlocksAndWeakSignals) {
  const auto blocks = [](const Pen& pen) {
    const Texts weak{Pen::op("nop"), Pen::op("rlxsignal", pen.over("memory")), Pen::op("rlxwait", pen.over("memory"))};
    const std::string put = Pen::data("put", {Pen::own('i', 0)}, {pen.peer(1, 's', 0)}, ByMemory);
    const std::string semaphore = R"("semaphore_ids": [0])";
    return Blocks{weak + Texts{Pen::pipeline(64, Texts{put} + weak + Texts{Pen::op("sem_release", semaphore)})},
                  {Pen::pipeline(64, {Pen::op("sem_acquire", semaphore),
                                      Pen::data("copy", {Pen::own('s', 0)}, {Pen::own('o', 0)})})}};
  };
  const Sketch sketch{.ranks = 2, .inputChunks = 1, .outputChunks = 1, .scratchChunks = 1, .blocks = blocks};
  runOnRig(2, [&](Rank&, Rig& rig) {
    rig.check(sketch.plan(), {.bytes = 160, .launches = 2, .outputChunks = 1, .expectation = fromPrevious});
  });
}

}  // namespace
}  // namespace mscclpp::test
