// SPDX-License-Identifier: MIT
#include "core/memory/device_scope.hpp"

#include <fmt/core.h>

#include <utility>

#include "core/memory/driver.hpp"
#include "core/memory/process_wide.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace {

void* currentContext() {
  CUcontext context = nullptr;
  MSCCLPP_CUTHROW(driver().cuCtxGetCurrent(&context));
  return context;
}

// Every call asks this, and the runtime takes three times as long to answer.
bool contextIsOn(int device) {
  CUdevice current = 0;
  return driver().cuCtxGetDevice(&current) == CUDA_SUCCESS && current == device;
}

// cudaSetDevice would create a context on device 0 for a thread that had none.
void restoreContext(void* context) noexcept { driver().cuCtxSetCurrent(static_cast<CUcontext>(context)); }

// The driver is asked first, because the runtime's function may create a context.
bool exchangeCaptureMode(cudaStreamCaptureMode& mode) noexcept {
  const Driver* functions = findDriver();
  if (functions == nullptr) return false;
  auto exchanged = static_cast<CUstreamCaptureMode>(mode);
  if (functions->cuThreadExchangeStreamCaptureMode(&exchanged) != CUDA_SUCCESS) {
    return succeeded(cudaThreadExchangeStreamCaptureMode(&mode));
  }
  mode = static_cast<cudaStreamCaptureMode>(exchanged);
  return true;
}

}  // namespace

int currentDevice() {
  int device = 0;
  // This library's copy of the runtime may remember a device that a guard has since left.
  if (currentContext() == nullptr) return device;
  MSCCLPP_CUDATHROW(cudaGetDevice(&device));
  return device;
}

int resolveDevice(int device) {
  if (device == -1) return currentDevice();
  int count = 0;
  MSCCLPP_CUDATHROW(cudaGetDeviceCount(&count));
  if (device < 0 || device >= count) {
    throw Error(fmt::format("there is no GPU {}: this process sees {}", device, count), ErrorCode::InvalidArgument);
  }
  return device;
}

bool isDeviceInUse(int device) {
  unsigned flags = 0;
  int active = 0;
  return driver().cuDevicePrimaryCtxGetState(device, &flags, &active) == CUDA_SUCCESS && active != 0;
}

std::shared_ptr<CudaStreamWithFlags> utilityStream(int device) {
  return processWide<WeakCache<int, CudaStreamWithFlags>>().get(device, [device] {
    const DeviceScope scope(device);
    return std::make_shared<CudaStreamWithFlags>(cudaStreamNonBlocking);
  });
}

AvoidCudaGraphCaptureGuard::AvoidCudaGraphCaptureGuard() noexcept : exchanged_(exchangeCaptureMode(previous_)) {}

AvoidCudaGraphCaptureGuard::~AvoidCudaGraphCaptureGuard() {
  if (exchanged_) exchangeCaptureMode(previous_);
}

CudaDeviceGuard::CudaDeviceGuard(int deviceId) {
  if (deviceId == -1 || contextIsOn(deviceId)) return;
  previous_ = currentContext();
  MSCCLPP_CUDATHROW(cudaSetDevice(deviceId));
  switched_ = true;
}

CudaDeviceGuard::~CudaDeviceGuard() {
  if (switched_) restoreContext(previous_);
}

CudaStreamWithFlags::CudaStreamWithFlags(unsigned int flags) : device_(currentDevice()) {
  const DeviceScope scope(device_);
  MSCCLPP_CUDATHROW(cudaStreamCreateWithFlags(&stream_, flags));
}

CudaStreamWithFlags::CudaStreamWithFlags(CudaStreamWithFlags&& other) noexcept
    : stream_(std::exchange(other.stream_, nullptr)), device_(other.device_) {}

CudaStreamWithFlags& CudaStreamWithFlags::operator=(CudaStreamWithFlags&& other) noexcept {
  std::swap(stream_, other.stream_);
  std::swap(device_, other.device_);
  return *this;
}

CudaStreamWithFlags::~CudaStreamWithFlags() {
  if (stream_ != nullptr) releaseOn(device_, [this] { MSCCLPP_CUDATHROW(cudaStreamDestroy(stream_)); });
}

MSCCLPP_NAMESPACE_END
