// SPDX-License-Identifier: MIT
// What is done to each of the library's kernels before any rank launches one.
#pragma once

#include <algorithm>
#include <mscclpp/gpu_utils.hpp>

MSCCLPP_NAMESPACE_BEGIN
namespace detail {

/// The shared memory that a block of the library's may have, with its spills: all that CUDA gives unasked.
inline constexpr int MostBlockSharedBytes = 48 << 10;

/// Loads a kernel on the current device, and lets it share a multiprocessor with any other of the library's.
///
/// A multiprocessor divides its memory between shared memory and L1 only while it is idle, and by default CUDA asks for
/// a division that depends on the kernel and its block. So where ranks share a GPU and their waiting blocks cover it, a
/// kernel that wants more would never start. Static, like launch().
[[maybe_unused]] static void prepareKernel(const void* kernel) {
  cudaFuncAttributes attributes{};
  MSCCLPP_CUDATHROW(cudaFuncGetAttributes(&attributes, kernel));
#if !defined(MSCCLPP_EMULATOR)
  constexpr int SharedBytes = 2 * (MostBlockSharedBytes + 1024);  // CUDA takes 1 KiB more for each block.
  int device = 0;
  int most = 0;
  MSCCLPP_CUDATHROW(cudaGetDevice(&device));
  MSCCLPP_CUDATHROW(cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerMultiprocessor, device));
  const int percent = std::min((100 * SharedBytes + most - 1) / most, 100);
  if (attributes.preferredShmemCarveout == percent) return;
  MSCCLPP_CUDATHROW(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, percent));
#endif
}

}  // namespace detail
MSCCLPP_NAMESPACE_END
