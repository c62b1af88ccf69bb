// SPDX-License-Identifier: MIT
// Where a kernel keeps the values that its registers cannot hold. Its emulator twin does nothing.
#pragma once

#include <mscclpp/gpu.hpp>

#if defined(MSCCLPP_DEVICE_COMPILE)
MSCCLPP_NAMESPACE_BEGIN
namespace arch {

/// From CUDA 13 on, the calling kernel spills to shared memory first. An acquire empties L1, so in a loop that has one,
/// each value in local memory costs a trip to L2. The kernel must have launch bounds, and no dynamic shared memory.
MSCCLPP_DEVICE_INLINE void spillToSharedMemory() {
#if defined(__CUDA_ARCH__) && __CUDACC_VER_MAJOR__ >= 13 && !defined(__CUDACC_RDC__) && !defined(__CUDACC_DEBUG__)
  asm volatile(".pragma \"enable_smem_spilling\";");
#endif
}

}  // namespace arch
MSCCLPP_NAMESPACE_END
#endif
