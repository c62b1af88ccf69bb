// SPDX-License-Identifier: MIT
// A user's kernels, of one thread each.
#pragma once

#include <mscclpp/memory_channel_device.hpp>
#include <mscclpp/port_channel_device.hpp>

namespace mscclpp::test {

void loadChannelKernels();
void launchWait(const MemoryDevice2DeviceSemaphoreDeviceHandle& semaphore, cudaStream_t stream);
void launchWait(const BasePortChannelDeviceHandle& channel, cudaStream_t stream);
void launchSignal(const BasePortChannelDeviceHandle& channel, cudaStream_t stream);

}  // namespace mscclpp::test
