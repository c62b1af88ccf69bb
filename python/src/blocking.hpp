// SPDX-License-Identifier: MIT
// Ways of waiting that leave the GIL to other threads and let Ctrl-C through.
#pragma once

#include <cxxabi.h>
#include <pybind11/pybind11.h>
#include <unistd.h>

#include <chrono>
#include <future>
#include <mscclpp/gpu_utils.hpp>
#include <thread>

namespace mscclpp::python {

namespace py = pybind11;

/// Releases the GIL for a scope. Python ends a daemon thread that wants it back during finalisation by unwinding that
/// thread's stack, which would terminate the process from within a destructor. Such a thread sleeps instead.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (const abi::__forced_unwind&) {
      while (true) ::pause();
    }
  }

 private:
  PyThreadState* state_;
};

inline constexpr std::chrono::milliseconds SignalInterval{20};

/// Calls `waitBriefly()` without the GIL until it returns true. If a signal handler raises in between, calls `cancel()`
/// and passes that exception on.
template <typename WaitBriefly, typename Cancel>
void waitInterruptibly(WaitBriefly waitBriefly, const Cancel& cancel) {
  while (true) {
    {
      const WithoutGil released;
      if (waitBriefly()) return;
    }
    if (PyErr_CheckSignals() != 0) {
      {
        const WithoutGil released;
        cancel();
      }
      throw py::error_already_set();
    }
  }
}

/// The calling thread's device, or -1 on a machine without one.
inline int currentDeviceIfAny() {
  int device = -1;
  if (cudaGetDevice(&device) != cudaSuccess) (void)cudaGetLastError();
  return device;
}

/// Runs set-up that blocks on another thread, with `device` current. An interrupt leaves that thread behind, so `work`
/// must own all that it uses.
template <typename Work, typename Cancel>
auto runInterruptibly(int device, Work work, const Cancel& cancel) {
  std::packaged_task<decltype(work())()> task([device, work = std::move(work)] {
    const CudaDeviceGuard onDevice(device);
    return work();
  });
  auto result = task.get_future();
  std::thread worker(std::move(task));
  try {
    waitInterruptibly([&] { return result.wait_for(SignalInterval) == std::future_status::ready; }, cancel);
  } catch (const py::error_already_set&) {
    worker.detach();
    throw;
  }
  worker.join();
  return result.get();
}

}  // namespace mscclpp::python
