// SPDX-License-Identifier: MIT
// Launches a communicator's built-in kernels.
#pragma once

#include <mscclpp/overlap.hpp>
#include <unordered_map>

#include "ext/collectives/driver_call.hpp"

struct CUlaunchConfig_st;
struct CUfunc_st;

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// One thread at a time uses it, with the communicator's device current.
class Launcher {
 public:
  /// From now on kernels may start before the kernel before them has ended; see canOverlap().
  void allowOverlap();

  template <typename Arguments>
  void operator()(void (*kernel)(Arguments), const LaunchConfig& config, const Arguments& arguments) const {
    if (!overlaps_) {
      launch(kernel, config, arguments);
    } else if (!launchInDriver(reinterpret_cast<const void*>(kernel), config, &arguments)) {
      launchOverlapped(kernel, config, arguments);
    }
  }

 private:
  /// As launchOverlapped(), which has CUDA look the kernel up each time. After false nothing has been launched, and
  /// that one takes a stream of another context, or names the error.
  [[nodiscard]] bool launchInDriver(const void* kernel, const LaunchConfig& config, const void* arguments) const;

  bool overlaps_ = false;
  DriverCall<const CUlaunchConfig_st*, CUfunc_st*, void**, void**> driverLaunch_;
  mutable std::unordered_map<const void*, CUfunc_st*> functions_;
};

}  // namespace builtin
MSCCLPP_NAMESPACE_END
