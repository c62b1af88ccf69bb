// SPDX-License-Identifier: MIT
#include "diagnose/channel_kernels.hpp"

#include <mscclpp/gpu_utils.hpp>

namespace mscclpp::test {
namespace {

__global__ void awaitSemaphore(MemoryDevice2DeviceSemaphoreDeviceHandle semaphore) { semaphore.wait(); }
__global__ void awaitPort(BasePortChannelDeviceHandle channel) { channel.wait(); }
__global__ void signalPort(BasePortChannelDeviceHandle channel) { channel.signal(); }

}  // namespace

void loadChannelKernels() {
  cudaFuncAttributes attributes{};
  MSCCLPP_CUDATHROW(cudaFuncGetAttributes(&attributes, awaitSemaphore));
  MSCCLPP_CUDATHROW(cudaFuncGetAttributes(&attributes, awaitPort));
  MSCCLPP_CUDATHROW(cudaFuncGetAttributes(&attributes, signalPort));
}

void launchWait(const MemoryDevice2DeviceSemaphoreDeviceHandle& semaphore, cudaStream_t stream) {
  launch(awaitSemaphore, {1, 1, 0, stream}, semaphore);
}

void launchWait(const BasePortChannelDeviceHandle& channel, cudaStream_t stream) {
  launch(awaitPort, {1, 1, 0, stream}, channel);
}

void launchSignal(const BasePortChannelDeviceHandle& channel, cudaStream_t stream) {
  launch(signalPort, {1, 1, 0, stream}, channel);
}

}  // namespace mscclpp::test
