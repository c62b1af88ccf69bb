// SPDX-License-Identifier: MIT
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <csignal>
#include <future>
#include <mscclpp/detail/flight_recorder.hpp>
#include <mscclpp/env.hpp>
#include <mscclpp/semaphore.hpp>
#include <mscclpp/watchdog.hpp>

#include "diagnose/channel_kernels.hpp"
#include "diagnose/stage.hpp"

namespace mscclpp::test {
namespace {

using testing::HasSubstr;
using Parts = std::vector<std::string>;

/// Newest first.
Parts entriesOf(const Collectives& comm) { return linesWith(readFile(comm.dump()), "profiling_name"); }

void expectParts(const std::string& text, const Parts& parts) {
  for (const std::string& part : parts) EXPECT_THAT(text, HasSubstr(part));
}

double numberAfter(const std::string& text, const std::string& key) {
  const size_t place = text.find(key);
  return place == std::string::npos ? 0 : std::stod(text.substr(place + key.size()));
}

TEST(SanitizedRecorder, FollowsCallsThroughTheirStates) {
  const Stage stage;
  runRanks(2, [&](Rank& rank) {
    Collectives comm(rank.bootstrap(), Small);
    const Ints data(64);
    rank.barrier();
    const auto calls = [&] {
      comm.reduce(data.data(), data.data(), 5, Int, ReduceOp::Max, 1, rank.stream());
      rank.rank() == 0 ? comm.send(data.data(), 7, Int, 1, rank.stream())
                       : comm.recv(data.data(), 7, Int, 0, rank.stream());
    };
    comm.allGather(data.data(), data.data() + 32, 3, Int, rank.stream());
    const std::string algorithm = comm.lastAlgorithm();
    comm.synchronize(rank.stream());
    if (rank.rank() == 0) {
      calls();
      stage.getStuck(comm);
      const Parts entries = entriesOf(comm);
      EXPECT_EQ(entries.size(), 3U);
      expectParts(entries.at(0), {R"({"state":"scheduled")", R"("is_p2p":true,"collective":"send","count":7)",
                                  R"("peer":1)", R"("collective_seq_id":2,"p2p_seq_id":1,"op_id":3)"});
      expectParts(entries.at(1), {R"({"call":1,"state":"started")", R"("dtype":"int32","op":"max","root":1)"});
      expectParts(entries.at(2), {R"({"call":0,"state":"completed")", R"("algorithm":")" + algorithm,
                                  R"("input_sizes":[[3]])", R"("output_sizes":[[6]])", "duration_ms"});
    }
    rank.barrier();
    if (rank.rank() == 1) calls();
    comm.synchronize(rank.stream());
    EXPECT_EQ(occurrences(readFile(comm.dump()), R"("state":"completed")"), 3);
    rank.barrier();
  });
}

// So whoever is reading the older file reads all of it.
TEST(Recorder, ADumpReplacesTheOneBeforeWithoutWritingToIt) {
  const Stage stage;
  runRanks(1, [&](Rank& rank) {
    Collectives comm(rank.bootstrap(), Small);
    const std::filesystem::path path = comm.dump();
    const std::string older = readFile(path);
    const std::filesystem::path link = stage.dumps() / "older";
    std::filesystem::create_hard_link(path, link);
    comm.barrier(rank.stream());
    comm.synchronize(rank.stream());
    EXPECT_EQ(comm.dump(), path);
    EXPECT_EQ(occurrences(readFile(path), R"("state":"completed")"), 1);
    EXPECT_EQ(readFile(link), older);
  });
}

TEST(Recorder, HasAnEntryForEachReplayAcrossTheWrap) {
  const Stage stage;
  runRanks(1, [](Rank& rank) {
    CollectivesOptions options = Small;
    options.firstCall = detail::CallDigest::PayloadMask - 297;
    Collectives comm(rank.bootstrap(), options);
    const Ints data(8);
    comm.barrier(rank.stream());
    EXPECT_THROW(comm.run(Hooked::sumOf(data, data, rank.stream()), "allreduce_zero_copy"), Error);
    const Graph graph(rank.stream(), [&] { sum(comm, data, data, rank.stream()); });
    const Graph unused(rank.stream(), [&] { comm.broadcast(data.data(), data.data(), 1, Int, 0, rank.stream()); });
    for (int replay = 0; replay < 300; ++replay) graph.launch(rank.stream());
    comm.synchronize(rank.stream());

    const Parts entries = entriesOf(comm);
    ASSERT_EQ(entries.size(), detail::MarksKept + 1);
    expectParts(entries[0], {R"({"call":2,"state":"completed")", "allreduce", R"("captured":true)"});
    expectParts(entries[3], {R"({"call":281474976710655,"state":"completed")"});
    expectParts(entries.back(), {R"({"state":"completed")", "barrier", R"("captured":false)"});
  });
}

TEST(Recorder, MeasuresWaitsForEachPeerOnRequest) {
  const Stage stage;
  const ScopedEnv measured("MSCCLPP_MEASURE_WAITS", "1");
  runRanks(3, [&](Rank& rank) {
    Collectives comm(rank.bootstrap(), Small);
    const Ints data(8);
    rank.barrier();
    if (rank.rank() == 2) stage.awaitStuck({0, 1});
    sum(comm, data, data, rank.stream());
    if (rank.rank() != 2) stage.getStuck(comm);
    comm.synchronize(rank.stream());
    const std::string entry = entriesOf(comm).at(0);
    if (rank.rank() != 2) {
      // However many threads waited, the time counts once.
      EXPECT_GT(numberAfter(entry, R"("2":)"), numberAfter(entry, R"("duration_ms":)") / 2) << entry;
      EXPECT_LE(numberAfter(entry, R"("2":)"), numberAfter(entry, R"("duration_ms":)") * 1.5) << entry;
      EXPECT_THAT(entry, testing::Not(HasSubstr('"' + std::to_string(rank.rank()) + "\":")));
    }
    rank.barrier();
  });
  if (IsSkipped()) return;
  const std::string trace = stage.scratch("trace.json");
  const ProgramResult result = runCommand("diagnose " + stage.dumps().string() + " --trace " + trace);
  EXPECT_EQ(result.status, 0);
  expectParts(result.output, {"no fault", "awaited"});
  EXPECT_EQ(linesWith(readFile(trace), "ms waiting for rank 2").size(), 2U);
}

void sendToFirstRank(Collectives& comm, const Ints& data, cudaStream_t stream) {
  groupStart();
  for (const int sender : {1, 2}) {
    if (comm.rank() == 0) comm.recv(sender == 1 ? data.data() : data.data() + 8, 8, Int, sender, stream);
    if (comm.rank() == sender) comm.send(data.data(), 8, Int, 0, stream);
  }
  groupEnd();
}

/// One launch receives from a punctual rank and from a late one, so its duration cannot tell them apart.
TEST(Recorder, MeasuresTheWaitsOfSendsAndReceives) {
  const ScopedEnv measured("MSCCLPP_MEASURE_WAITS", "1");
  for (const bool spansHosts : {false, true}) {
    const Stage stage;
    const auto body = [&](Rank& rank) {
      CollectivesOptions options = Small;
      options.pretendedHost = spansHosts ? rank.rank() : 0;
      Collectives comm(rank.bootstrap(), options);
      const Ints data(16);
      const auto gather = [&] { sendToFirstRank(comm, data, rank.stream()); };
      rank.barrier();
      gather();  // It connects.
      comm.synchronize(rank.stream());
      if (rank.rank() == 0) stage.await("sent");
      if (rank.rank() == 2) stage.awaitStuck({0});
      gather();
      if (rank.rank() == 0) stage.getStuck(comm);
      comm.synchronize(rank.stream());
      if (rank.rank() == 1) stage.post("sent");
      if (rank.rank() == 0) {
        const Parts entries = entriesOf(comm);
        const std::string& late = entries.at(0);
        expectParts(late, {R"("peer":2)"});
        EXPECT_GT(numberAfter(late, R"("waited_ms":{"2":)"), numberAfter(late, R"("duration_ms":)") / 2) << late;
        EXPECT_LE(numberAfter(late, R"("waited_ms":{"2":)"), numberAfter(late, R"("duration_ms":)") * 1.5) << late;
        EXPECT_THAT(entries.at(1), testing::Not(HasSubstr("waited_ms")));
      }
      rank.barrier();
    };
    runRanks(3, body, {.mode = RankMode::Processes});
    if (!IsSkipped()) expectParts(runCommand("diagnose " + stage.dumps().string()).output, {"no fault", "awaited"});
  }
}

TEST(Recorder, AWatchdogOfOnesOwnEndsAWaitForADeadRank) {
  const Stage stage;
  const auto body = [&](Rank& rank) {
    Communicator comm(rank.bootstrap());
    const Watchdog watchdog(comm);
    comm.context()->setTimeout(60);
    const int peer = 1 - rank.rank();
    const MemoryDevice2DeviceSemaphore semaphore(
        comm.buildSemaphore(comm.connect(Transport::CudaIpc, peer).get(), peer).get());
    rank.barrier();
    if (rank.rank() == 1) std::raise(SIGKILL);
    launchWait(semaphore.deviceHandle(), rank.stream());
    MSCCLPP_CUDATHROW(cudaStreamSynchronize(rank.stream()));
    expectError([&] { comm.checkError(); }, ErrorCode::RemoteError, {"rank 1 has died, and rank 0 waits for it"});
  };
  runRanks(2, body, {.mode = RankMode::Processes, .dyingRank = 1});
}

TEST(Recorder, ASignalToOneRankDumpsAllWhileTheyHang) {
  const Stage stage;
  const ScopedEnv signal("MSCCLPP_DUMP_SIGNAL", "sigusr2");
  const ScopedEnv quiet("MSCCLPP_LOG_LEVEL", "NONE");
  const auto body = [&](Rank& rank) {
    Collectives comm(rank.bootstrap(), Small);
    const Ints data(8);
    rank.barrier();
    const auto receive = [&] { comm.recv(data.data(), 8, Int, rank.rank() + 1, rank.stream()); };
    if (rank.rank() != 2) {
      receive();
      stage.getStuck(comm);
    }
    rank.barrier();
    if (rank.rank() == 0) std::raise(SIGUSR2);
    stage.awaitDumps(3);
    if (rank.rank() != 0) comm.send(data.data(), 8, Int, rank.rank() - 1, rank.stream());
    comm.synchronize(rank.stream());
    rank.barrier();
  };
  runRanks(3, body, {.mode = RankMode::Processes});
  Stage::expectVerdict(stage.dumps(), {"rank 2 never started the matching send: rank 1 waits", "receive: rank 2 of"});
}

TEST(Recorder, ShowsAFirstSendThatWaitsOnTheHost) {
  const Stage stage;
  runRanks(2, [&](Rank& rank) {
    CollectivesOptions options = Small;
    options.pretendedHost = rank.rank();
    Collectives comm(rank.bootstrap(), options);
    const Ints data(8);
    rank.barrier();
    if (rank.rank() == 0) {
      auto watcher = std::async(std::launch::async, [&] { stage.getStuck(comm); });
      comm.send(data.data(), 8, Int, 1, rank.stream());
      watcher.get();
    } else {
      stage.awaitStuck({0});
      comm.dump(stage.scratch("live"));
      comm.recv(data.data(), 8, Int, 0, rank.stream());
    }
    comm.synchronize(rank.stream());
    rank.barrier();
  });
  Stage::expectVerdict(stage.scratch("live"), {"rank 1 never started the matching receive"});
}

TEST(Recorder, AnAbortDumpsABareCommunicatorBeforeItThrows) {
  const Stage stage;
  const ScopedEnv quiet("MSCCLPP_LOG_LEVEL", "NONE");
  runRanks(2, [&](Rank& rank) {
    Communicator comm(rank.bootstrap());
    const int peer = 1 - rank.rank();
    const MemoryDevice2DeviceSemaphore semaphore(
        comm.buildSemaphore(comm.connect(Transport::CudaIpc, peer).get(), peer).get());
    const auto handle = semaphore.deviceHandle();
    loadChannelKernels();
    rank.barrier();
    if (rank.rank() == 0) {
      launchWait(handle, rank.stream());
      EXPECT_TRUE(eventually([&] { return occurrences(readFile(comm.dump(stage.scratch("live"))), "ended") > 0; }));
      comm.context()->abort();
      MSCCLPP_CUDATHROW(cudaStreamSynchronize(rank.stream()));
      expectError([&] { comm.checkError(); }, ErrorCode::Aborted);
      expectParts(readFile(stage.dumps() / "mscclpp-size2.0-rank0.json"), {R"("reason": "failure")", "Aborted"});
    }
    rank.barrier();
  });
  Stage::expectVerdict(stage.dumps(), {"kernel waiting on a channel: rank 1 of"});
}

TEST(Recorder, LogsAFewLinesWithoutADirectory) {
  const Stage stage;
  const ScopedEnv unset("MSCCLPP_DUMP_DIR", std::nullopt);
  const ScopedEnv logFile("MSCCLPP_LOG_FILE", stage.scratch("log"));
  runRanks(2, [&](Rank& rank) {
    Collectives comm(rank.bootstrap(), Small);
    const Ints data(8);
    expectError([&] { comm.dump(); }, ErrorCode::InvalidArgument, {"MSCCLPP_DUMP_DIR"});
    stage.post("file");
    EXPECT_THROW(comm.dump(stage.scratch("file")), SysError);
    rank.barrier();
    if (rank.rank() == 0) {
      comm.communicator()->context()->setTimeout(0.05);
      sum(comm, data, data, rank.stream());
      expectError([&] { comm.synchronize(rank.stream()); }, ErrorCode::Timeout);
      expectParts(
          readFile(stage.scratch("log")),
          {"rank 0 timed out in call 0", "waits: ", "newest first: allreduce(8 x int32)", "set MSCCLPP_DUMP_DIR"});
    }
    rank.barrier();
  });
  EXPECT_FALSE(std::filesystem::exists(stage.dumps()));
}

TEST(Recorder, RefusesSignalsThatHaveOtherJobs) {
  const ScopedEnv signal("MSCCLPP_DUMP_SIGNAL", "9");
  expectError([] { readEnv(); }, ErrorCode::InvalidArgument, {"MSCCLPP_DUMP_SIGNAL", "USR1"});
}

#if defined(MSCCLPP_EMULATOR)
// The emulator's copies never block, so this one reads a page whose fault handler never returns.
TEST(Recorder, DumpsWhileCopiesFromTheDeviceBlock) {
  const Stage stage;
  const auto body = [&](Rank& rank) {
    Collectives comm(rank.bootstrap(), Small);
    const Ints data(8);
    if (rank.rank() == 0) {
      sum(comm, data, data, rank.stream());
      stage.getStuck(comm);
      std::signal(SIGSEGV, [](int) { ::pause(); });
      const void* page = ::mmap(nullptr, sizeof(detail::LaunchLog), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      detail::FlightRecorder::of(*comm.communicator())
          ->addLog({std::shared_ptr<void>(), static_cast<const detail::LaunchLog*>(page)});
      expectParts(readFile(comm.dump()), {R"("device_read": false)", R"("peer":1,"call":0)", "mscclpp:allreduce"});
    }
    rank.barrier();
    if (rank.rank() == 1) sum(comm, data, data, rank.stream());
    comm.synchronize(rank.stream());
  };
  runRanks(2, body, {.mode = RankMode::Processes});
  Stage::expectVerdict(stage.dumps(), {"absent rank: rank 1 of"});
}

#if defined(MSCCLPP_PROFILER)
TEST(Recorder, GivesAProfilerARangeForEachLaunch) {
  const ProgramResult result = runCommand("bench allgather sendrecv --ranks 2 --bytes 1K --calls 2 --rounds 1",
                                          {"NVTX_INJECTION64_PATH=" MSCCLPP_PROFILER});
  EXPECT_EQ(result.status, 0) << result.errors;
  EXPECT_GE(occurrences(result.errors, "push allgather\n"), 4) << result.errors;
  EXPECT_GE(occurrences(result.errors, "push send\n"), 4) << result.errors;
  EXPECT_EQ(occurrences(result.errors, "push "), occurrences(result.errors, "pop\n"));
}
#endif
#endif

}  // namespace
}  // namespace mscclpp::test
