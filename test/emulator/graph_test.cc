// SPDX-License-Identifier: MIT
#include <array>
#include <thread>

#include "helpers.hpp"

namespace {

class Graph : public testing::Test {
 protected:
  ~Graph() override {
    if (executable != nullptr) destroyExecutable();
    cudaGetLastError();
  }

  void begin(cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
    ASSERT_OK(cudaStreamBeginCapture(stream, mode));
  }

  /// Ends the capture, and keeps only its executable.
  cudaError_t end() {
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(stream, &graph);
    if (status != cudaSuccess) return status;
    if (executable != nullptr) destroyExecutable();
    EXPECT_OK(cudaGraphInstantiate(&executable, graph));
    return cudaGraphDestroy(graph);
  }

  void destroyExecutable() { EXPECT_OK(cudaGraphExecDestroy(std::exchange(executable, nullptr))); }

  void order(cudaStream_t first, cudaStream_t second) {
    EXPECT_OK(cudaEventRecord(event, first));
    EXPECT_OK(cudaStreamWaitEvent(second, event));
  }

  static cudaError_t allocateAndFree() {
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, 16);
    return status == cudaSuccess ? cudaFree(memory) : status;
  }

  Gate gate;
  TestStream stream;
  TestStream other;
  TestEvent event;
  cudaGraphExec_t executable = nullptr;
};

TEST_F(Graph, RunsNothingUntilLaunchedAndItsLaunchesTakeTurns) {
  int count = 0;
  int copy = 0;
  begin();
  enqueue(stream, [&] { ++count; });
  ASSERT_OK(cudaMemcpyAsync(&copy, &count, sizeof(int), cudaMemcpyHostToDevice, stream));
  ASSERT_OK(end());
  EXPECT_EQ(count, 0);
  ASSERT_OK(cudaGraphUpload(executable, stream));
  for (int i = 0; i < 10; ++i) ASSERT_OK(cudaGraphLaunch(executable, i % 2 == 0 ? stream : other));
  ASSERT_OK(cudaStreamSynchronize(other));
  EXPECT_EQ(copy, 10);
}

TEST_F(Graph, ForkedBranchesRunConcurrently) {
  std::atomic<int> arrived = 0;
  int atJoin = 0;
  const auto meet = [&] {
    ++arrived;
    spinUntil([&] { return arrived == 2; });
  };
  begin();
  order(stream, other);
  enqueue(stream, meet);
  enqueue(other, meet);
  order(other, stream);
  enqueue(stream, [&] { atJoin = arrived; });
  ASSERT_OK(end());
  ASSERT_OK(cudaGraphLaunch(executable, stream));
  ASSERT_OK(cudaStreamSynchronize(stream));
  EXPECT_EQ(atJoin, 2);
}

TEST_F(Graph, ABranchMustBeJoined) {
  begin();
  order(stream, other);
  enqueue(other, [] {});
  EXPECT_EQ(end(), cudaErrorStreamCaptureUnjoined);
}

TEST_F(Graph, CapturedWorkCannotWaitForUncapturedWork) {
  ASSERT_OK(cudaEventRecord(event, other));
  begin();
  EXPECT_EQ(cudaStreamWaitEvent(stream, event), cudaErrorStreamCaptureIsolation);
  EXPECT_EQ(end(), cudaErrorStreamCaptureInvalidated);
}

TEST_F(Graph, UnsafeCallsInvalidateTheCapture) {
  int word = 0;
  void* memory = nullptr;
  const std::array<std::function<cudaError_t()>, 8> calls = {
      [&] { return cudaMalloc(&memory, 4); },        [&] { return cudaFree(nullptr); },
      [&] { return cudaHostAlloc(&memory, 4, 0); },  [&] { return cudaMemcpy(&word, &word, 4, cudaMemcpyDefault); },
      [&] { return cudaStreamSynchronize(stream); }, [&] { return cudaStreamSynchronize(other); },
      [&] { return cudaEventSynchronize(event); },   [&] { return cudaDeviceSynchronize(); }};
  for (const auto& call : calls) {
    begin();
    EXPECT_EQ(call(), cudaErrorStreamCaptureUnsupported);
    EXPECT_EQ(emulator::launchKernel([] {}, 1, 1, 0, stream), cudaErrorStreamCaptureInvalidated);
    EXPECT_EQ(end(), cudaErrorStreamCaptureInvalidated);
  }
}

TEST_F(Graph, InstantiatingIsUnsafeDuringAnotherThreadsCapture) {
  cudaGraph_t earlier = nullptr;
  begin();
  ASSERT_OK(cudaStreamEndCapture(stream, &earlier));
  begin();
  std::thread([&] { EXPECT_EQ(cudaGraphInstantiate(&executable, earlier), cudaErrorStreamCaptureUnsupported); }).join();
  EXPECT_EQ(end(), cudaErrorStreamCaptureInvalidated);
  EXPECT_OK(cudaGraphDestroy(earlier));
}

TEST_F(Graph, ModesDecideWhoMayMakeUnsafeCalls) {
  begin(cudaStreamCaptureModeGlobal);
  std::thread([] { EXPECT_EQ(allocateAndFree(), cudaErrorStreamCaptureUnsupported); }).join();
  EXPECT_EQ(end(), cudaErrorStreamCaptureInvalidated);

  begin(cudaStreamCaptureModeThreadLocal);
  std::thread([] { EXPECT_OK(allocateAndFree()); }).join();
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  ASSERT_OK(cudaThreadExchangeStreamCaptureMode(&mode));
  EXPECT_OK(allocateAndFree());
  ASSERT_OK(cudaThreadExchangeStreamCaptureMode(&mode));
  EXPECT_OK(end());

  begin(cudaStreamCaptureModeRelaxed);
  EXPECT_OK(allocateAndFree());
  EXPECT_OK(end());
}

TEST_F(Graph, EventNodesBindWhenTheGraphIsLaunched) {
  int value = 0;
  begin();
  ASSERT_OK(cudaStreamWaitEvent(stream, event, cudaEventWaitExternal));
  enqueue(stream, [&] { value *= 2; });
  ASSERT_OK(cudaEventRecordWithFlags(event, stream, cudaEventRecordExternal));
  ASSERT_OK(end());

  gate.hold(other);
  enqueue(other, [&] { value = 3; });
  ASSERT_OK(cudaEventRecord(event, other));
  ASSERT_OK(cudaGraphLaunch(executable, stream));
  ASSERT_OK(cudaStreamWaitEvent(other, event));
  enqueue(other, [&] { value += 1; });
  gate.open();
  ASSERT_OK(cudaStreamSynchronize(other));
  EXPECT_EQ(value, 7);
}

TEST_F(Graph, NodesAddedByHandJoinACapture) {
  begin();
  enqueue(stream, [] {});
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  const cudaGraphNode_t* frontier = nullptr;
  size_t count = 0;
  ASSERT_OK(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph, &frontier, nullptr, &count));
  ASSERT_EQ(count, 1U);
  cudaGraphNodeType type{};
  ASSERT_OK(cudaGraphNodeGetType(frontier[0], &type));
  EXPECT_EQ(type, cudaGraphNodeTypeKernel);
  cudaGraphNode_t wait = nullptr;
  ASSERT_OK(cudaGraphAddEventWaitNode(&wait, graph, nullptr, 0, event));
  ASSERT_OK(cudaStreamUpdateCaptureDependencies(stream, &wait, nullptr, 1));
  int value = 0;
  enqueue(stream, [&] { value *= 2; });
  ASSERT_OK(end());

  gate.hold(other);
  enqueue(other, [&] { value = 3; });
  ASSERT_OK(cudaEventRecord(event, other));
  ASSERT_OK(cudaGraphLaunch(executable, stream));
  gate.open();
  ASSERT_OK(cudaStreamSynchronize(stream));
  EXPECT_EQ(value, 6);
}

TEST_F(Graph, CyclesAndRepeatedEdgesAreRefused) {
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t first = nullptr;
  cudaGraphNode_t second = nullptr;
  ASSERT_OK(cudaGraphCreate(&graph, 0));
  ASSERT_OK(cudaGraphAddEmptyNode(&first, graph, nullptr, 0));
  ASSERT_OK(cudaGraphAddEmptyNode(&second, graph, &first, 1));
  EXPECT_EQ(cudaGraphAddDependencies(graph, &first, &second, nullptr, 1), cudaErrorInvalidValue);
  ASSERT_OK(cudaGraphAddDependencies(graph, &second, &first, nullptr, 1));
  EXPECT_EQ(cudaGraphInstantiate(&executable, graph), cudaErrorInvalidValue);
  ASSERT_OK(cudaGraphRemoveDependencies(graph, &first, &second, nullptr, 1));
  ASSERT_OK(cudaGraphDestroyNode(second));
  size_t count = 0;
  ASSERT_OK(cudaGraphGetNodes(graph, nullptr, &count));
  EXPECT_EQ(count, 1U);
  EXPECT_OK(cudaGraphInstantiate(&executable, graph));
  EXPECT_OK(cudaGraphDestroy(graph));
}

TEST_F(Graph, AUserObjectOutlivesTheLastLaunch) {
  std::atomic<std::thread::id> destroyer;
  const auto destroy = [](void* result) { *static_cast<decltype(destroyer)*>(result) = std::this_thread::get_id(); };
  const auto destroyed = [&] { return destroyer.load() != std::thread::id(); };
  begin();
  gate.hold(stream);
  enqueue(stream, [&] { EXPECT_FALSE(destroyed()); });
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  cudaUserObject_t object = nullptr;
  ASSERT_OK(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph));
  ASSERT_OK(cudaUserObjectCreate(&object, &destroyer, destroy, 1, cudaUserObjectNoDestructorSync));
  ASSERT_OK(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
  ASSERT_OK(end());
  ASSERT_OK(cudaGraphLaunch(executable, stream));
  destroyExecutable();
  gate.open();
  ASSERT_OK(cudaStreamSynchronize(stream));
  spinUntil(destroyed);
  EXPECT_NE(destroyer.load(), std::this_thread::get_id());
}

}  // namespace
