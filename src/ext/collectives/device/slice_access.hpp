// SPDX-License-Identifier: MIT
// The ways in which a lean kernel's thread loads and stores its part of a tile, from the cheapest to the most general.
#pragma once

#include "ext/collectives/device/tiles.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// A user's buffer, seen as one slice for each rank.
template <typename Byte>
struct Slices {
  Byte* data;
  uint32_t stride;  ///< 0 if all ranks have the same slice.
  uint32_t bytes;   ///< Of the whole buffer, which may end before the last slice does.
};

/// How a thread reaches its part of a slice where all is aligned words.
struct WordAccess {
  using Part = TilePart;

  MSCCLPP_DEVICE_INLINE static uint4 load(Slices<const char> slices, int rank, const Part& part) {
    return part.loadWords(slices.data + size_t{slices.stride} * rank);
  }
  MSCCLPP_DEVICE_INLINE static void store(Slices<char> slices, int rank, const Part& part, uint4 payload) {
    part.storeWords(slices.data + size_t{slices.stride} * rank, payload);
  }
};

/// At any address, in a slice of the full length. All such slices then share the tests of their bounds.
template <typename Cut = TilePart>
struct HalfAccess {
  using Part = Cut;

  MSCCLPP_DEVICE_INLINE static uint4 load(Slices<const char> slices, int rank, const Part& part) {
    return part.loadHalves(slices.data + size_t{slices.stride} * rank);
  }
  MSCCLPP_DEVICE_INLINE static void store(Slices<char> slices, int rank, const Part& part, uint4 payload) {
    part.storeHalves(slices.data + size_t{slices.stride} * rank, payload);
  }
};

/// And in a slice that the buffer's end may cut short.
struct RaggedAccess {
  using Part = TilePart;

  MSCCLPP_DEVICE_INLINE static uint4 load(Slices<const char> slices, int rank, const Part& part) {
    const uint32_t start = slices.stride * rank;
    return part.within(bytesWithin(slices.bytes, start, ~0U)).loadUnits<uint16_t>(slices.data + start);
  }
  MSCCLPP_DEVICE_INLINE static void store(Slices<char> slices, int rank, const Part& part, uint4 payload) {
    const uint32_t start = slices.stride * rank;
    part.within(bytesWithin(slices.bytes, start, ~0U)).storeHalves(slices.data + start, payload);
  }
};

/// For a reduce-scatter whose slices are each cut from the word of the message that they start in.
struct WidenedHalfAccess {
  using Part = TilePart;

  MSCCLPP_DEVICE_INLINE static uint4 load(Slices<const char> slices, int rank, const Part& part) {
    const uint32_t start = slices.stride * rank;
    return part.loadHalvesFrom(start % 8, slices.data + start, slices.stride);
  }
  MSCCLPP_DEVICE_INLINE static void store(Slices<char> output, int rank, const Part& part, uint4 payload) {
    part.storeHalvesFrom(output.bytes * rank % 8, output.data, output.bytes, payload);
  }
};

/// The same where the input starts at a word. A slice takes some of its neighbours along, whose sums are dropped.
struct WidenedWordAccess : WidenedHalfAccess {
  MSCCLPP_DEVICE_INLINE static uint4 load(Slices<const char> slices, int rank, const Part& part) {
    return part.loadWords(slices.data + (slices.stride * rank & ~7U));
  }
};

/// For an allgather whose slices are each cut from the cache line of the output that they start in.
struct LinedAccess {
  using Part = TilePart;

  MSCCLPP_DEVICE_INLINE static uint4 load(Slices<const char> input, int rank, const Part& part) {
    return part.loadHalvesFrom(input.bytes * rank % CacheLine, input.data, input.bytes);
  }
  MSCCLPP_DEVICE_INLINE static void store(Slices<char> slices, int rank, const Part& part, uint4 payload) {
    const uint32_t start = slices.stride * rank;
    part.storeHalvesFrom(start % CacheLine, slices.data + start, slices.stride, payload);
  }

  /// For a tile that lies within the slice, in an output that starts at a word.
  MSCCLPP_DEVICE_INLINE static void storeWhole(Slices<char> slices, int rank, const Part& part, uint4 payload) {
    part.storeWords(slices.data + slices.stride * rank / CacheLine * CacheLine, payload);
  }
};

}  // namespace builtin
MSCCLPP_NAMESPACE_END
