// SPDX-License-Identifier: MIT
#include "ext/collectives/launcher.hpp"

#include <array>
#include <mscclpp/gpu_utils.hpp>

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

#if defined(MSCCLPP_EMULATOR) || CUDART_VERSION < 12050

void Launcher::allowOverlap() { overlaps_ = true; }

// NOLINTNEXTLINE(readability-convert-member-functions-to-static)
bool Launcher::launchInDriver(const void* /*kernel*/, const LaunchConfig& /*config*/, const void* /*arguments*/) const {
  return false;
}

#else

void Launcher::allowOverlap() {
  overlaps_ = true;
  if (cudaGetDriverEntryPointByVersion("cuLaunchKernelEx", &driverLaunch_, 12000, cudaEnableLegacyStream) !=
      cudaSuccess) {
    (void)cudaGetLastError();
    driverLaunch_ = nullptr;
  }
}

bool Launcher::launchInDriver(const void* kernel, const LaunchConfig& config, const void* arguments) const {
  if (driverLaunch_ == nullptr) return false;
  void*& function = functions_[kernel];
  if (function == nullptr) {
    cudaFunction_t found = nullptr;
    MSCCLPP_CUDATHROW(cudaGetFuncBySymbol(&found, kernel));
    function = found;
  }
  CUlaunchAttribute overlap{};
  overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const auto [grid, block, sharedBytes, stream] = config;
  const CUlaunchConfig extended{grid.x, grid.y,   grid.z, block.x, block.y, block.z, static_cast<unsigned>(sharedBytes),
                                stream, &overlap, 1};
  std::array addresses{const_cast<void*>(arguments)};
  const auto launchKernel = reinterpret_cast<decltype(&cuLaunchKernelEx)>(driverLaunch_);
  return launchKernel(&extended, static_cast<CUfunction>(function), addresses.data(), nullptr) == CUDA_SUCCESS;
}

#endif

}  // namespace builtin
MSCCLPP_NAMESPACE_END
