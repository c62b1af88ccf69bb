// SPDX-License-Identifier: MIT
// Two ranks exchange values through a MemoryChannel. With --racy the kernel leaves out a barrier, which ThreadSanitizer
// reports on the emulator even if the result is right. See docs/races.md.
#include <cstdio>
#include <future>
#include <mscclpp/gpu_utils.hpp>
#include <mscclpp/memory_channel.hpp>
#include <string_view>
#include <vector>

namespace {

constexpr int Ranks = 2;
constexpr int Threads = 8;
constexpr int Skipped = 77;

/// Each thread writes a value into the peer's inbox, and copies one from its own inbox to the result.
__global__ void exchange(mscclpp::MemoryChannelDeviceHandle channel, int* peerInbox, const int* inbox, int* result,
                         int value, bool racy) {
  peerInbox[threadIdx.x] = value;
  // The signal covers only what happened before it. Without this barrier, that is thread 0's write alone.
  if (!racy) __syncthreads();
  if (threadIdx.x == 0) channel.signal();
  if (__syncthreads_and(static_cast<int>(threadIdx.x != 0 || channel.wait() == mscclpp::WaitStatus::Ok)) == 0) return;
  result[threadIdx.x] = inbox[threadIdx.x];
}

bool exchangeOnRank(int rank, int devices, const mscclpp::UniqueId& id, bool racy) {
  const int peer = 1 - rank;
  MSCCLPP_CUDATHROW(cudaSetDevice(rank % devices));
  const auto bootstrap = std::make_shared<mscclpp::TcpBootstrap>(rank, Ranks);
  bootstrap->initialize(id);
  mscclpp::Communicator comm(bootstrap);

  const mscclpp::GpuBuffer<int> inbox(Threads);
  const mscclpp::GpuBuffer<int> result(Threads);
  const auto inboxes =
      comm.allGatherMemory(comm.registerMemory(inbox.memory(), inbox.bytes(), mscclpp::Transport::CudaIpc));
  const auto connection = comm.connect(mscclpp::Transport::CudaIpc, peer).get();
  const mscclpp::MemoryChannel channel(comm.buildSemaphore(connection, peer).get(), inboxes[peer], inboxes[rank]);
  const mscclpp::CudaStreamWithFlags stream(cudaStreamNonBlocking);

  // On a shared GPU, loading the kernel or freeing memory would wait for the peer's running kernel.
  cudaFuncAttributes attributes{};
  MSCCLPP_CUDATHROW(cudaFuncGetAttributes(&attributes, exchange));
  bootstrap->barrier();
  mscclpp::launch(exchange, {dim3(1), dim3(Threads), 0, stream}, channel.deviceHandle(),
                  static_cast<int*>(inboxes[peer].data()), inbox.data(), result.data(), rank + 1, racy);
  MSCCLPP_CUDATHROW(cudaStreamSynchronize(stream));
  comm.checkError();
  bootstrap->barrier();

  std::vector<int> values(Threads);
  mscclpp::gpuMemcpy(values.data(), result.data(), Threads);
  return values == std::vector<int>(Threads, peer + 1);
}

}  // namespace

int main(int argc, char** argv) try {
  const bool racy = argc == 2 && std::string_view(argv[1]) == "--racy";
  if (argc > 1 && !racy) {
    std::fprintf(stderr, "usage: %s [--racy]\n", argv[0]);
    return 2;
  }
  int devices = 0;
  if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) {
    std::fprintf(stderr, "there is no GPU\n");
    return Skipped;
  }
  // ThreadSanitizer sees one process, so the ranks are threads.
  const mscclpp::UniqueId id = mscclpp::TcpBootstrap::createUniqueId();
  auto other = std::async(std::launch::async, exchangeOnRank, 1, devices, id, racy);
  const bool rightHere = exchangeOnRank(0, devices, id, racy);
  const bool right = other.get() && rightHere;
  std::printf("on %s, the result is %s\n", mscclpp::OnEmulator ? "the emulator" : "a GPU", right ? "right" : "WRONG");
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
