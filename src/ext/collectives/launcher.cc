// SPDX-License-Identifier: MIT
#include "ext/collectives/launcher.hpp"

#include <array>
#include <mscclpp/gpu_utils.hpp>

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

void Launcher::allowOverlap() {
  overlaps_ = true;
  driverLaunch_ = decltype(driverLaunch_)("cuLaunchKernelEx");
}

#if defined(MSCCLPP_EMULATOR) || CUDART_VERSION < 12050

// NOLINTNEXTLINE(readability-convert-member-functions-to-static)
bool Launcher::launchInDriver(const void* /*kernel*/, const LaunchConfig& /*config*/, const void* /*arguments*/) const {
  return false;
}

#else

bool Launcher::launchInDriver(const void* kernel, const LaunchConfig& config, const void* arguments) const {
  CUfunction& function = functions_[kernel];
  if (function == nullptr) MSCCLPP_CUDATHROW(cudaGetFuncBySymbol(&function, kernel));
  CUlaunchAttribute overlap{};
  overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const auto [grid, block, sharedBytes, stream] = config;
  const CUlaunchConfig extended{grid.x, grid.y,   grid.z, block.x, block.y, block.z, static_cast<unsigned>(sharedBytes),
                                stream, &overlap, 1};
  std::array addresses{const_cast<void*>(arguments)};
  return driverLaunch_(&extended, function, addresses.data(), nullptr);
}

#endif

}  // namespace builtin
MSCCLPP_NAMESPACE_END
