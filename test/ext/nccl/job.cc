// SPDX-License-Identifier: MIT
#include "job.hpp"

#include <thread>

namespace mscclpp::test {

void requireSuccess(ncclResult_t result, const char* call, int line) {
  if (result == ncclSuccess) return;
  throw std::runtime_error(std::string(call) + " in line " + std::to_string(line) + " gave " + std::to_string(result) +
                           ": " + ncclGetLastError(nullptr));
}

testing::AssertionResult isRefusal(ncclResult_t result, ncclResult_t expected, const std::string& text) {
  const std::string cause = ncclGetLastError(nullptr);
  if (result == expected && cause.find(text) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "expected " << expected << " with '" << text << "', got " << result << " with '"
                                     << cause << "'";
}

void runProcesses(int ranks, const std::function<void(Rank&)>& body) {
  if (!OnEmulator && !Rank::inProcesses()) GTEST_SKIP() << "on a GPU this runs with MSCCLPP_TEST_RANKS=processes";
  runRanks(ranks, body, {.mode = RankMode::Processes});
}

void runOneProcess(const std::function<void()>& body) {
  runRanks(1, [&](Rank& /*rank*/) { body(); }, {.mode = OnEmulator ? RankMode::Processes : RankMode::Threads});
}

ncclUniqueId sharedId(Rank& rank) {
  std::vector<ncclUniqueId> ids(rank.size());
  if (rank.rank() == 0) NCCL_OK(ncclGetUniqueId(ids.data()));
  rank.bootstrap()->allGather(ids.data(), sizeof(ncclUniqueId));
  return ids.front();
}

ncclResult_t stateOf(ncclComm_t comm) {
  ncclResult_t state = ncclNumResults;
  NCCL_OK(ncclCommGetAsyncError(comm, &state));
  return state;
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

void delay(cudaStream_t stream) {
  const auto sleep = [](void* /*argument*/) { std::this_thread::sleep_for(std::chrono::milliseconds(2)); };
  MSCCLPP_CUDATHROW(cudaLaunchHostFunc(stream, sleep, nullptr));
}

Job::Job(Rank& owner, ncclConfig_t* config) : rank(owner.rank()), ranks(owner.size()), stream(owner.stream()) {
  NCCL_OK(ncclCommInitRankConfig(&comm, ranks, sharedId(owner), rank, config));
}

Job::~Job() { EXPECT_EQ(std::uncaught_exceptions() > 0 ? ncclCommAbort(comm) : ncclCommDestroy(comm), ncclSuccess); }

void Job::settle() const {
  MSCCLPP_CUDATHROW(cudaStreamSynchronize(stream));
  NCCL_OK(stateOf(comm));
}

Ints samples(int rank, size_t count, size_t first) {
  Ints values(count);
  for (size_t index = 0; index < count; ++index) values[index] = (rank + 1) * 1000003 + static_cast<int>(first + index);
  return values;
}

Ints sumOfSamples(int ranks, size_t count, size_t first) {
  Ints sums(count);
  for (int rank = 0; rank < ranks; ++rank) {
    const Ints values = samples(rank, count, first);
    for (size_t index = 0; index < count; ++index) sums[index] += values[index];
  }
  return sums;
}

void expectWorkingAllReduce(ncclComm_t comm, cudaStream_t stream, size_t count) {
  int rank = -1;
  int ranks = 0;
  NCCL_OK(ncclCommUserRank(comm, &rank));
  NCCL_OK(ncclCommCount(comm, &ranks));
  const Array<int> values(samples(rank, count));
  NCCL_OK(ncclAllReduce(values.data(), values.data(), count, ncclInt32, ncclSum, comm, stream));
  MSCCLPP_CUDATHROW(cudaStreamSynchronize(stream));
  NCCL_OK(stateOf(comm));
  EXPECT_EQ(values.read(), sumOfSamples(ranks, count));
}

Graph::Graph(cudaStream_t stream, const std::function<void()>& calls) {
  MSCCLPP_CUDATHROW(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  calls();
  MSCCLPP_CUDATHROW(cudaStreamEndCapture(stream, &graph_));
  const AvoidCudaGraphCaptureGuard guard;  // A rank on another thread may still be capturing.
  MSCCLPP_CUDATHROW(cudaGraphInstantiate(&replay_, graph_, 0));
}

Graph::~Graph() {
  (void)cudaGraphExecDestroy(replay_);
  (void)cudaGraphDestroy(graph_);
}

}  // namespace mscclpp::test
