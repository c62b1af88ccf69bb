// SPDX-License-Identifier: MIT
// The units in which warps move memory, and the arithmetic of cutting a run of bytes into them.
#pragma once

#include <mscclpp/call_board_device.hpp>
#include <type_traits>

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

inline constexpr uint32_t CacheLine = 128;
inline constexpr uint32_t VectorBytes = 16;
/// What a warp moves with one instruction.
inline constexpr uint32_t RowBytes = WarpThreads * VectorBytes;

/// How many ranks' vectors a thread loads before it uses the first.
inline constexpr int FullBatch = 8;

MSCCLPP_HOST_DEVICE_INLINE constexpr bool fillsOneBatch(int ranks) {
  return ranks > FullBatch / 2 && ranks <= FullBatch;
}

template <typename T>
MSCCLPP_HOST_DEVICE_INLINE constexpr T divideUp(T value, std::common_type_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename T>
MSCCLPP_HOST_DEVICE_INLINE constexpr T roundUp(T value, std::common_type_t<T> multiple) {
  return divideUp(value, multiple) * multiple;
}

template <typename T>
MSCCLPP_HOST_DEVICE_INLINE constexpr T smaller(T left, std::common_type_t<T> right) {
  return left < right ? left : right;
}

/// How much of [offset, offset + limit) lies within `total` bytes.
template <typename T>
MSCCLPP_HOST_DEVICE_INLINE constexpr T bytesWithin(T total, std::common_type_t<T> offset, std::common_type_t<T> limit) {
  return offset < total ? smaller<T>(total - offset, limit) : 0;
}

#if defined(MSCCLPP_DEVICE_COMPILE)
MSCCLPP_DEVICE_INLINE uint32_t laneInWarp() { return threadIdx.x % WarpThreads; }
MSCCLPP_DEVICE_INLINE uint32_t warpInBlock() { return threadIdx.x / WarpThreads; }
MSCCLPP_DEVICE_INLINE uint32_t warpsInBlock() { return blockDim.x / WarpThreads; }

/// All threads of the warp call it.
MSCCLPP_DEVICE_INLINE bool onAllLanes(bool holds) { return __all_sync(~0U, static_cast<int>(holds)) != 0; }

MSCCLPP_DEVICE_INLINE bool isAligned(const void* pointer, uint32_t alignment) {
  return reinterpret_cast<uintptr_t>(pointer) % alignment == 0;
}
#endif

}  // namespace builtin
MSCCLPP_NAMESPACE_END
