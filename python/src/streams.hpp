// SPDX-License-Identifier: MIT
// A stream and its events, for arrays whose library has neither.
#pragma once

#include <memory>
#include <mscclpp/gpu_utils.hpp>

namespace mscclpp::python {

/// The end of what a stream held when this was made.
class StreamMark {
 public:
  explicit StreamMark(cudaStream_t stream) {
    cudaEvent_t event = nullptr;
    MSCCLPP_CUDATHROW(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    event_.reset(event, cudaEventDestroy);
    MSCCLPP_CUDATHROW(cudaEventRecord(event, stream));
  }

  [[nodiscard]] bool isReached() const { return cudaEventQuery(event_.get()) != cudaErrorNotReady; }

 private:
  std::shared_ptr<std::remove_pointer_t<cudaEvent_t>> event_;
};

/// It does not wait for the default stream.
class OwnStream {
 public:
  explicit OwnStream(int device) : device_(device) {
    const CudaDeviceGuard onDevice(device);
    stream_.set(cudaStreamNonBlocking);
  }

  [[nodiscard]] cudaStream_t get() const { return stream_; }

  [[nodiscard]] StreamMark mark() const {
    const CudaDeviceGuard onDevice(device_);
    return StreamMark(stream_);
  }

 private:
  int device_;
  CudaStreamWithFlags stream_;
};

}  // namespace mscclpp::python
