// SPDX-License-Identifier: MIT
// A function of the driver that every eager call needs, and that is quicker to call than its twin in the runtime.
#pragma once

#include <mscclpp/gpu.hpp>

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// With the `Arguments` that it has in CUDA 12.0. It is never found on the emulator, or with a toolkit before 12.5.
template <typename... Arguments>
class DriverCall {
 public:
  DriverCall() = default;

  explicit DriverCall([[maybe_unused]] const char* name) {
#if !defined(MSCCLPP_EMULATOR) && CUDART_VERSION >= 12050
    void* found = nullptr;
    if (cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableLegacyStream) == cudaSuccess) {
      function_ = reinterpret_cast<Function*>(found);
    } else {
      (void)cudaGetLastError();
    }
#endif
  }

  /// A context must be current. After false nothing has happened: the twin then does the job, or names the error.
  [[nodiscard]] bool operator()(Arguments... arguments) const {
    return function_ != nullptr && function_(arguments...) == CUDA_SUCCESS;
  }

 private:
  using Function = CUresult(Arguments...);

  Function* function_ = nullptr;
};

}  // namespace builtin
MSCCLPP_NAMESPACE_END
