// SPDX-License-Identifier: MIT
#include <sys/mman.h>

#include <atomic>
#include <future>
#include <numeric>

#include "core/port/port_end.hpp"
#include "core/transport/connection_impl.hpp"
#include "core/transport/cuda_ipc_link.hpp"

namespace mscclpp::test {
namespace {

using State = ProxyRequest::State;

/// Stands between a connection and its link, and makes the peer look slow or broken.
class Gate final : public Link {
 public:
  static Gate& on(const Connection& connection) {
    std::unique_ptr<Link>& link = Access::impl(connection).link;
    link = std::make_unique<Gate>(std::move(link));
    return static_cast<Gate&>(*link);
  }
  explicit Gate(std::unique_ptr<Link> inner) : inner_(std::move(inner)) {}

  void write(const RegisteredMemory& dst, uint64_t dstOffset, const RegisteredMemory& src, uint64_t srcOffset,
             uint64_t size) override {
    largestWrite = std::max<uint64_t>(largestWrite, size);
    if (!discards) inner_->write(dst, dstOffset, src, srcOffset, size);
  }
  void writeWord(const RegisteredMemory& dst, uint64_t dstOffset, uint64_t value) override {
    inner_->writeWord(dst, dstOffset, value);
  }
  bool flush(const Deadline& deadline) override { return inner_->flush(deadline); }
  uint64_t posted() override { return inner_->posted(); }
  uint64_t completed() override {
    if (broken) throw Error("the cable is out", ErrorCode::RemoteError);
    return closed ? 0 : inner_->completed();
  }

  std::atomic<bool> closed = false;
  std::atomic<bool> broken = false;
  std::atomic<bool> discards = false;
  std::atomic<uint64_t> largestWrite = 0;

 private:
  std::unique_ptr<Link> inner_;
};

std::vector<State> statesOf(const ProxyService& service) {
  std::vector<State> states;
  for (const ProxyRequest& request : service.requests()) states.push_back(request.state);
  return states;
}

__global__ void pushNumbers(FifoDeviceHandle fifo, uint32_t each, bool sync, uint32_t* wrong) {
  for (uint32_t index = 0; index < each; ++index) {
    ProxyTrigger trigger;
    trigger.fst = gridThread() * each + index;
    trigger.snd = ~trigger.fst;
    const uint64_t position = fifo.push(trigger);
    if (sync) countIf(fifo.sync(position) != WaitStatus::Ok || !fifo.poll(position), wrong);
  }
}

__global__ void putOnly(Port port, uint64_t dstOffset, uint64_t size) { port.put(dstOffset, 0, size); }

TEST(Fifo, HoldsRequestsUntilTheyArePopped) {
  runRanks(1, [](Rank& rank) {
    for (const int size : {0, -4, 3}) expectError([&] { Fifo{size}; }, ErrorCode::InvalidArgument, {"power of two"});
    Fifo fifo(4);
    EXPECT_EQ(fifo.size(), 4);
    const auto context = Context::create();
    context->setTimeout(0.05);
    runAlone(rank, pushNumbers, 1, 1, fifo.deviceHandle(context->watch()), 6, false, nullptr);
    expectError([&] { context->checkError(); }, ErrorCode::Timeout, {"room for request 4"});

    ProxyTrigger trigger;
    const auto popAll = [&](uint64_t count) {
      for (uint64_t number = 0; number < count; ++number) {
        ASSERT_TRUE(fifo.poll(trigger) && fifo.poll(trigger));
        EXPECT_EQ(trigger.fst, number);
        fifo.pop();
      }
      EXPECT_FALSE(fifo.poll(trigger));
    };
    popAll(4);
    expectError([&] { fifo.pop(); }, ErrorCode::InvalidUsage, {"empty"});

    // The failed Context pushes nothing more, and the push that it gave up has left no gap for others.
    runAlone(rank, pushNumbers, 1, 1, fifo.deviceHandle(context->watch()), 1, false, nullptr);
    runAlone(rank, pushNumbers, 1, 1, fifo.deviceHandle(), 4, false, nullptr);
    popAll(4);
    EXPECT_EQ(fifo.tail(), 8U);
  });
}

TEST(ProxySanitized, AHandlerGetsEveryRequestOnceAcrossRestarts) {
  runRanks(1, [](Rank& rank) {
    std::vector<uint64_t> numbers;
    int starts = 0;
    Proxy proxy(
        [&](ProxyTrigger trigger) {
          if (trigger.snd == ~trigger.fst) numbers.push_back(trigger.fst);
          return ProxyHandlerResult::Continue;
        },
        [&] { ++starts; }, 4);
    const DeviceArray<uint32_t> wrong(1);
    std::vector<uint64_t> expected(96);
    std::iota(expected.begin(), expected.end(), 0);
    for (const int round : {1, 2}) {
      numbers.clear();
      proxy.start(true);
      EXPECT_EQ(starts, round);
      runAlone(rank, pushNumbers, 2, 16, proxy.fifo()->deviceHandle(), 3, round == 1, wrong.data());
      proxy.stop();
      std::sort(numbers.begin(), numbers.end());
      EXPECT_EQ(numbers, expected);
    }
    EXPECT_EQ(wrong.read()[0], 0U);
  });
}

TEST(ProxySanitized, PortChannelOrdersDataBeforeItsSignal) {
  runRanks(2, [](Rank& rank) { expectRoundsArrive(rank, Transport::CudaIpc, 5, 2); });
}

TEST(Proxy, AHandlerCanStopItOrThrow) {
  runRanks(1, [](Rank& rank) {
    Proxy proxy([](ProxyTrigger trigger) {
      if (trigger.fst == 2) throw Error("request 2 is unwelcome", ErrorCode::InvalidUsage);
      return trigger.fst == 1 ? ProxyHandlerResult::Stop : ProxyHandlerResult::Continue;
    });
    expectError([&] { proxy.setSpinSeconds(-1); }, ErrorCode::InvalidArgument);
    proxy.setSpinSeconds(1e-4);
    runAlone(rank, pushNumbers, 1, 1, proxy.fifo()->deviceHandle(), 3, false, nullptr);
    proxy.start();
    proxy.stop();
    EXPECT_EQ(proxy.fifo()->tail(), 2U);
    proxy.start();
    expectError([&] { proxy.stop(); }, ErrorCode::InvalidUsage, {"unwelcome"});
  });
}

TEST(Proxy, ServesAPortChannelWithAHandlerOfOnesOwn) {
  runRanks(1, [](Rank& rank) {
    ConnectedEnd end(rank, 100);
    upload(end.buffer.data(), pattern(1, 100));
    const auto semaphore = std::make_shared<Host2DeviceSemaphore>(end.communicator, end.connection);
    const auto proxy = std::make_shared<Proxy>([&](ProxyTrigger trigger) {
      const auto& fields = trigger.fields;
      EXPECT_EQ(fields.type, TriggerData | TriggerFlag | TriggerSync);
      EXPECT_EQ(std::tuple(fields.semaphoreId, fields.dstMemoryId, fields.srcMemoryId), std::tuple(7U, 8U, 9U));
      end.connection.write(end.remote, fields.dstOffset, end.local, fields.srcOffset, fields.size);
      end.connection.flush();
      return ProxyHandlerResult::Continue;
    });
    const PortChannel channel(7, semaphore, proxy, 8, 9);
    const DeviceArray<WaitStatus> status(1);
    proxy->start();
    runTogether(rank, putAndFlush, 1, 1, channel.deviceHandle(), end.inbox, 0, 100, status.data());
    EXPECT_EQ(end.received(), pattern(1, 100));
    expectError([] { (void)PortChannel().deviceHandle(); }, ErrorCode::InvalidUsage, {"empty"});
  });
}

__constant__ DeviceHandle<PortChannel> constantPort;

__global__ void putThroughConstant(uint64_t inbox) { constantPort.putWithSignalAndFlush(inbox, 0, 100); }

TEST(ProxyService, TakesASharedSemaphoreAndServesAHandleInConstantMemory) {
  runRanks(1, [](Rank& rank) {
    ConnectedEnd end(rank, 100);
    upload(end.buffer.data(), pattern(1, 100));
    const auto semaphore = std::make_shared<Host2DeviceSemaphore>(end.communicator, end.connection);
    ProxyService service;
    const SemaphoreId id = service.addSemaphore(semaphore);
    EXPECT_EQ(service.semaphore(id), semaphore);
    const MemoryId dst = service.addMemory(end.remote);
    const auto handle = deviceHandle(service.portChannel(id, dst, service.addMemory(end.local)));
    MSCCLPP_CUDATHROW(
        cudaMemcpyToSymbolAsync(constantPort, &handle, sizeof(handle), 0, cudaMemcpyHostToDevice, rank.stream()));
    BaseProxyService& base = service;
    base.startProxy(true);
    runTogether(rank, putThroughConstant, 1, 1, end.inbox);
    base.stopProxy();
    EXPECT_EQ(end.received(), pattern(1, 100));

    const auto idle = std::make_shared<Proxy>([](ProxyTrigger) { return ProxyHandlerResult::Continue; });
    EXPECT_EQ(BasePortChannel(5, semaphore, idle).deviceHandle().semaphoreId_, 5U);
  });
}

/// On the emulator only the pages that are touched exist.
std::shared_ptr<void> allocateHuge(size_t bytes) {
  if (!OnEmulator) return GpuBuffer<char>(bytes).memory();
  void* pages = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw SysError("mmap", errno);
  return {pages, [bytes](void* unused) { ::munmap(unused, bytes); }};
}

TEST(ProxyService, OffsetsAndSizesReachPast4GiB) {
  runRanks(1, [](Rank& rank) {
    constexpr uint64_t Far = uint64_t{1} << 32;
    constexpr uint64_t Size = 2 * Far + 4096;
    if (!OnEmulator && freeDeviceBytes() < Size + Far / 4) GTEST_SKIP() << "the GPU has too little memory";
    PortEnd end(rank, 64);
    Gate& gate = Gate::on(end.connection);
    const std::shared_ptr<void> huge = allocateHuge(Size);
    char* bytes = static_cast<char*>(huge.get());
    const MemoryId id = end.service.addMemory(end.communicator.registerMemory(huge, Size, Transport::CudaIpc));
    const Port port = end.service.portChannel(0, id, id).deviceHandle();
    end.service.startProxy();

    upload(bytes + Far + 16, pattern(1, 16));
    runTogether(rank, putAndFlush, 1, 1, port, Far + 64, Far + 16, 16, end.status.data());
    EXPECT_EQ(download(bytes + Far + 64, 16), pattern(1, 16));
    EXPECT_EQ(download(bytes + 64, 16), ByteVector(16));

    gate.discards = OnEmulator;  // There the copy would take 4 GiB of the host's memory.
    upload(bytes + Far - 16, pattern(2, 16));
    runTogether(rank, putAndFlush, 1, 1, port, Far, 0, Far, end.status.data());
    EXPECT_EQ(gate.largestWrite, Far);
    if (!OnEmulator) {
      EXPECT_EQ(download(bytes + 2 * Far - 16, 16), pattern(2, 16));
    }
    end.checkError();
  });
}

TEST(ProxyService, IsSetUpAndChangedDuringACaptureAndServesItsReplays) {
  runRanks(1, [](Rank& rank) {
    PortEnd first(rank, 64);
    upload(first.buffer.data(), pattern(1, 64));
    cudaStream_t stream = rank.stream();
    MSCCLPP_CUDATHROW(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    PortEnd end(rank, 64);
    launch(putAndFlush, {1, 1, 0, stream}, end.handle, end.inbox, 0, 64, end.status.data());
    end.service.startProxy(true);
    end.service.removeMemory(end.service.addMemory(end.local));
    end.service.removeSemaphore(end.service.buildAndAddSemaphore(end.communicator, end.connection));
    std::thread([&] {  // The proxy's own CUDA calls leave the capture alone, too.
      const CudaDeviceGuard device(rank.device());
      const AvoidCudaGraphCaptureGuard guard;
      const CudaStreamWithFlags other(cudaStreamNonBlocking);
      launch(putOnly, {1, 1, 0, other}, first.handle, first.inbox, 64);
      EXPECT_EQ(cudaStreamSynchronize(other), cudaSuccess);
    })
        .join();
    first.service.startProxy();
    first.service.stopProxy();
    cudaGraph_t graph = nullptr;
    MSCCLPP_CUDATHROW(cudaStreamEndCapture(stream, &graph));
    EXPECT_EQ(first.received(), pattern(1, 64));

    cudaGraphExec_t replay = nullptr;
    MSCCLPP_CUDATHROW(cudaGraphInstantiateWithFlags(&replay, graph, 0));
    for (int round = 0; round < 3; ++round) {
      upload(end.buffer.data(), pattern(round, 64));
      MSCCLPP_CUDATHROW(cudaGraphLaunch(replay, stream));
      MSCCLPP_CUDATHROW(cudaStreamSynchronize(stream));
      EXPECT_EQ(end.received(), pattern(round, 64));
      end.service.stopProxy();
      end.service.startProxy();
    }
    MSCCLPP_CUDATHROW(cudaGraphExecDestroy(replay));
    MSCCLPP_CUDATHROW(cudaGraphDestroy(graph));
  });
}

TEST(ProxyService, ASlowPeerHoldsUpNoOtherAndItsRequestsAreListed) {
  runRanks(1, [](Rank& rank) {
    PortEnd end(rank, 64);
    const Connection slow = end.communicator.connect({Transport::CudaIpc, DeviceType::GPU, 1}, end.peer).get();
    Gate& gate = Gate::on(slow);
    gate.closed = true;
    const SemaphoreId id = end.service.buildAndAddSemaphore(end.communicator, slow);
    const MemoryId src = end.service.addMemory(end.local);
    const Port slowPort = end.service.portChannel(id, 0, src).deviceHandle();
    cudaFuncAttributes attributes{};
    MSCCLPP_CUDATHROW(cudaFuncGetAttributes(&attributes, putAndFlush));
    runAlone(rank, putOnly, 1, 1, slowPort, end.inbox, 24);
    EXPECT_EQ(statesOf(end.service), std::vector{State::Queued});

    const DeviceArray<WaitStatus> slowStatus(1);
    const CudaStreamWithFlags other(cudaStreamNonBlocking);
    end.service.startProxy();
    launch(putAndFlush, {1, 1, 0, other}, slowPort, end.inbox, 0, 8, slowStatus.data());
    EXPECT_TRUE(eventually([&] { return statesOf(end.service) == std::vector{State::Posted, State::Queued}; }));
    runAlone(rank, putAndFlush, 1, 1, end.handle, end.inbox + 32, 0, 16, end.status.data());
    EXPECT_EQ(statesOf(end.service), (std::vector{State::Posted, State::Queued, State::Done}));
    const ProxyRequest oldest = end.service.requests().at(0);
    EXPECT_EQ(std::tuple(oldest.channel, oldest.peer, oldest.bytes), std::tuple(id, 0, uint64_t{24}));
    EXPECT_GT(oldest.ageSeconds, 0);

    auto removal = std::async(std::launch::async, [&] { end.service.removeMemory(src); });
    EXPECT_EQ(removal.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
    EXPECT_EQ(cudaStreamQuery(other), cudaErrorNotReady);
    gate.closed = false;
    removal.get();
    MSCCLPP_CUDATHROW(cudaStreamSynchronize(other));
    EXPECT_EQ(statesOf(end.service), std::vector(3, State::Done));
    end.checkError();
  });
}

__global__ void signalSlot(Port port, uint32_t slot, WaitStatus* status) {
  port.signalOp(SignalOp::Set, 1, slot);
  *status = port.flush();
}

TEST(ProxyService, BadRequestsAndBrokenLinksFailTheContext) {
  runRanks(1, [](Rank& rank) {
    const auto expectFailure = [&](const auto& provoke, ErrorCode code, const std::string& cause) {
      PortEnd end(rank, 64);
      Gate& gate = Gate::on(end.connection);
      end.service.startProxy();
      provoke(end, gate);
      EXPECT_NE(end.status.read()[0], WaitStatus::Ok);
      expectError([&] { end.checkError(); }, code, {"port channel 0", cause});
      expectError([&] { Host2DeviceSemaphore(end.communicator, end.connection).signal(); }, code);

      const size_t listed = end.service.requests().size();
      runAlone(rank, putOnly, 1, 1, end.handle, end.inbox, 8);
      end.service.stopProxy();
      EXPECT_EQ(end.service.requests().size(), listed);
    };
    const auto put = [&](PortEnd& end) { runAlone(rank, putAndFlush, 1, 1, end.handle, 64, 0, 8, end.status.data()); };
    expectFailure(
        [&](PortEnd& end, Gate&) {
          end.service.removeMemory(1);
          put(end);
        },
        ErrorCode::InvalidArgument, "memory 1");
    expectFailure(
        [&](PortEnd& end, Gate&) {
          const BasePortChannel keepsTheHandleValid = end.service.basePortChannel(0);
          end.service.removeSemaphore(0);
          put(end);
        },
        ErrorCode::InvalidUsage, "has been removed");
    expectFailure([&](PortEnd& end, Gate&) { runAlone(rank, signalSlot, 1, 1, end.handle, 16, end.status.data()); },
                  ErrorCode::InvalidArgument, "signal slot 16");
    expectFailure(
        [&](PortEnd& end, Gate& gate) {
          gate.broken = true;
          runAlone(rank, awaitSignal, 1, 1, end.handle, end.status.data());
        },
        ErrorCode::RemoteError, "the cable is out");
  });
}

TEST(ProxyService, ATimeoutNamesAProxyThatNeverRanOrThatCudaBlocked) {
  runRanks(1, [](Rank& rank) {
    PortEnd unstarted(rank, 64);
    unstarted.communicator.context()->setTimeout(0.05);
    runTogether(rank, putAndFlush, 1, 1, unstarted.handle, 64, 0, 8, unstarted.status.data());
    expectError([&] { unstarted.checkError(); }, ErrorCode::Timeout, {"flush of its port channel", "never started"});

    PortEnd end(rank, 64);
    end.communicator.context()->setTimeout(1.5);
    end.service.startProxy(true);
    std::atomic<bool> released = false;
    const auto block = [](void* flag) { eventually([&] { return static_cast<std::atomic<bool>*>(flag)->load(); }); };
    cudaStream_t copies = static_cast<CudaIpcLink&>(*Access::impl(end.connection).link).stream();
    MSCCLPP_CUDATHROW(cudaLaunchHostFunc(copies, block, &released));
    runAlone(rank, putAndFlush, 1, 1, end.handle, 64, 0, 8, end.status.data());
    released = true;
    MSCCLPP_CUDATHROW(cudaStreamSynchronize(copies));
    expectError([&] { end.checkError(); }, ErrorCode::Timeout, {"proxy was held up", "CUDA_MODULE_LOADING"});
  });
}

__global__ void flushLate(Port port, uint64_t nanoseconds, WaitStatus* status) {
  const uint64_t due = arch::nanoseconds() + nanoseconds;
  while (arch::nanoseconds() < due) arch::pause();
  *status = port.putWithSignalAndFlush(64, 0, 8);
}

__global__ void setOnFirstUse(uint32_t* word) { *word = 1; }

// Processes load kernels lazily, and a load may wait for the kernel that waits for the proxy's copy.
TEST(ProxyService, AKernelsFirstLaunchHoldsItUpOnlyWithAnErrorThatSaysSo) {
  const auto body = [](Rank& rank) {
    PortEnd end(rank, 64);
    const DeviceArray<uint32_t> word(1);
    end.communicator.context()->setTimeout(OnEmulator ? 60 : 1.5);
    end.service.startProxy(true);
    launch(flushLate, {1, 1, 0, rank.stream()}, end.handle, 100'000'000, end.status.data());
    runAlone(rank, setOnFirstUse, 1, 1, word.data());
    EXPECT_EQ(word.read()[0], 1U);
    if (end.status.read()[0] == WaitStatus::Ok) {
      EXPECT_NO_THROW(end.checkError());
    } else {
      expectError([&] { end.checkError(); }, ErrorCode::Timeout, {"proxy was held up", "CUDA_MODULE_LOADING"});
    }
  };
  runRanks(1, body, {.mode = RankMode::Processes});
  for (const char* setting : {"CUDA_LAUNCH_BLOCKING", "CUDA_DEVICE_MAX_CONNECTIONS"}) {
    const ScopedEnv one(setting, "1");
    runRanks(1, body, {.mode = RankMode::Processes});
  }
}

TEST(HostSemaphore, AWaitEndsAtTheDeadlineAndTellsThePeer) {
  runRanks(2, [](Rank& rank) {
    ConnectedEnd end(rank, 64);
    const Host2HostSemaphore semaphore(end.communicator, end.connection);
    rank.barrier();
    if (rank.rank() == 0) {
      end.communicator.context()->setTimeout(0.05);
      expectError([&] { semaphore.wait(); }, ErrorCode::Timeout, {"waited for rank 1", "signal number 1"});
    } else {
      expectError([&] { semaphore.wait(); }, ErrorCode::RemoteError, {"waited for rank 0"});
    }
    EXPECT_TRUE(end.communicator.context()->failed());
    rank.barrier();
  });
}

}  // namespace
}  // namespace mscclpp::test
