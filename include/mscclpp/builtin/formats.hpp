// SPDX-License-Identifier: MIT
// How the elements of each type sit in a 16-byte vector, and the type in which they are accumulated.
#pragma once

#include <cstring>
#include <mscclpp/arch/floats.hpp>
#include <type_traits>

#if defined(MSCCLPP_DEVICE_COMPILE)
MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// 8- and 16-bit floats, accumulated in fp32.
template <typename Narrow>
struct NarrowFloatFormat {
  using Wide = float;
  static constexpr int Lanes = 128 / Narrow::Bits;

  MSCCLPP_DEVICE_INLINE static void unpack(uint4 vector, Wide (&lanes)[Lanes]) {
    const uint32_t words[] = {vector.x, vector.y, vector.z, vector.w};
    MSCCLPP_UNROLL
    for (int lane = 0; lane < Lanes; lane += 2) {
      const float2 pair = Narrow::widenPair(words[lane / PerWord] >> (lane % PerWord * Narrow::Bits));
      lanes[lane] = pair.x;
      lanes[lane + 1] = pair.y;
    }
  }

  MSCCLPP_DEVICE_INLINE static uint4 pack(const Wide (&lanes)[Lanes]) {
    uint32_t words[4] = {};
    MSCCLPP_UNROLL
    for (int lane = 0; lane < Lanes; lane += 2) {
      words[lane / PerWord] |= Narrow::narrowPair({lanes[lane], lanes[lane + 1]}) << (lane % PerWord * Narrow::Bits);
    }
    return {words[0], words[1], words[2], words[3]};
  }

 private:
  static constexpr int PerWord = Lanes / 4;
};

/// Integers, fp32 and fp64, accumulated as they are.
template <typename Element>
struct PlainFormat {
  using Wide = Element;
  static constexpr int Lanes = sizeof(uint4) / sizeof(Element);

  MSCCLPP_DEVICE_INLINE static void unpack(uint4 vector, Wide (&lanes)[Lanes]) {
    if constexpr (sizeof(Element) == 1) {
      const uint32_t words[] = {vector.x, vector.y, vector.z, vector.w};
      MSCCLPP_UNROLL
      for (int lane = 0; lane < Lanes; ++lane) lanes[lane] = static_cast<Wide>(words[lane / 4] >> (lane % 4 * 8));
    } else {
      memcpy(lanes, &vector, sizeof(vector));
    }
  }

  MSCCLPP_DEVICE_INLINE static uint4 pack(const Wide (&lanes)[Lanes]) {
    uint32_t words[4] = {};
    if constexpr (sizeof(Element) == 1) {
      MSCCLPP_UNROLL
      for (int lane = 0; lane < Lanes; ++lane) {
        words[lane / 4] |= uint32_t{static_cast<uint8_t>(lanes[lane])} << (lane % 4 * 8);
      }
    } else {
      memcpy(words, lanes, sizeof(words));
    }
    return {words[0], words[1], words[2], words[3]};
  }
};

using BFloat16Format = NarrowFloatFormat<arch::BFloat16>;
using Float16Format = NarrowFloatFormat<arch::Float16>;
using Float32Format = PlainFormat<float>;

}  // namespace builtin
MSCCLPP_NAMESPACE_END
#endif
