// SPDX-License-Identifier: MIT
// An owned CUDA event, and the conditions for calls that must disturb nobody.
#pragma once

#include <chrono>
#include <mscclpp/gpu_utils.hpp>
#include <mscclpp/log.hpp>
#include <thread>

#include "ext/collectives/driver_call.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace front {

/// Runs `step` on `device`, clear of graph captures. For teardown, where a failure means that CUDA has shut down or
/// broken, and nothing is left to wait for or free.
template <typename Step>
void quietlyOn(int device, Step step) noexcept {
  try {
    const CudaDeviceGuard onDevice(device);
    const AvoidCudaGraphCaptureGuard outsideCapture;
    step();
  } catch (const std::exception& error) {
    log(LogLevel::Debug, "collectives", error.what());
  }
}

/// Whether the result of a query says that work is still running. It leaves nothing for cudaGetLastError.
inline bool isRunning(cudaError_t status) {
  if (status != cudaSuccess) (void)cudaGetLastError();
  return status == cudaErrorNotReady;
}

/// Polls `isDone` for far longer than aborted kernels take to drain. What lasts longer is stuck behind other work.
template <typename IsDone>
bool endsPromptly(IsDone isDone) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  while (!isDone()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return true;
}

class Event {
 public:
  /// `device` is the current one.
  explicit Event(int device) : device_(device) {
    MSCCLPP_CUDATHROW(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming));
  }
  ~Event() {
    quietlyOn(device_, [this] { MSCCLPP_CUDATHROW(cudaEventDestroy(event_)); });
  }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  [[nodiscard]] cudaEvent_t get() const { return event_; }
  void record(cudaStream_t stream) const {
    if (!record_(event_, stream)) MSCCLPP_CUDATHROW(cudaEventRecord(event_, stream));
  }
  void precede(cudaStream_t stream) const { MSCCLPP_CUDATHROW(cudaStreamWaitEvent(stream, event_, 0)); }

  [[nodiscard]] bool isDone() const noexcept {
    bool running = false;
    quietlyOn(device_, [&] { running = isRunning(cudaEventQuery(event_)); });
    return !running;
  }
  void wait() const noexcept {
    quietlyOn(device_, [this] { MSCCLPP_CUDATHROW(cudaEventSynchronize(event_)); });
  }

 private:
  int device_;
  cudaEvent_t event_ = nullptr;
  builtin::DriverCall<cudaEvent_t, cudaStream_t> record_{"cuEventRecord"};
};

}  // namespace front
MSCCLPP_NAMESPACE_END
