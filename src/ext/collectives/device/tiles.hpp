// SPDX-License-Identifier: MIT
// How a user's bytes are cut into the payloads of packets.
//
// A tile is what one warp's 32 packets carry. Each thread takes 8 bytes of the tile's first 256, and in a wide tile 4
// more of the next 128, so every access is coalesced and no element is split. 64-bit elements use narrow tiles.
// The cut depends on offsets alone, so ranks whose buffers are aligned differently still agree on it.
// Whole words are stored as streaming past, so that they leave the cache before the packets' slots do. Smaller units
// are not, since their sectors would then leave it half written.
#pragma once

#include <mscclpp/arch/prefetch.hpp>

#include "ext/collectives/device/team.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

inline constexpr uint32_t NarrowTileBytes = WarpThreads * 8;
inline constexpr uint32_t WideTileBytes = WarpThreads * WidePacket::PayloadWords * sizeof(uint32_t);

/// The size of a tile whose elements, of `elementBytes`, are to be reduced. Data that is only moved has 1.
constexpr uint32_t tileBytesFor(size_t elementBytes) {
  return elementBytes == sizeof(uint64_t) ? NarrowTileBytes : WideTileBytes;
}

#if defined(MSCCLPP_DEVICE_COMPILE)
MSCCLPP_DEVICE_INLINE uint32_t joinHalves(uint32_t low, uint32_t high) { return low + (high << 16U); }

/// The calling thread's bytes of one tile, in a run of `bytes` of any length and alignment.
class TilePart {
 public:
  MSCCLPP_DEVICE_INLINE TilePart(uint32_t tileBytes, uint32_t tile, uint32_t bytes)
      : first_(tile * tileBytes + laneInWarp() * 8),
        second_(tileBytes > NarrowTileBytes ? tile * tileBytes + NarrowTileBytes + laneInWarp() * 4 : bytes),
        bytes_(bytes) {}

  /// False past the end of the run: no packet is sent for this thread.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool exists() const { return first_ < bytes_; }

  /// The same part of the run's first `bytes`.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE TilePart within(uint32_t bytes) const {
    TilePart part = *this;
    part.bytes_ = smaller(bytes_, bytes);
    return part;
  }

  /// Starts a later load() on its way.
  MSCCLPP_DEVICE_INLINE void prefetch(const char* run) const {
    if (exists()) arch::prefetch(run + first_);
    if (second_ < bytes_) arch::prefetch(run + second_);
  }

  /// Bytes past the end read as zero.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint4 load(const char* run) const {
    if (!isWhole(run)) return exists() ? loadBytes(run, *this) : uint4{};
    return loadWords(run);
  }

  /// As load() and store(), for a part that exists, in a run that starts and ends at a multiple of 8 bytes.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint4 loadWords(const char* run) const {
    const auto first = arch::load<uint2>(run + first_);
    return {first.x, first.y, second_ < bytes_ ? arch::load<uint32_t>(run + second_) : 0, 0};
  }

  MSCCLPP_DEVICE_INLINE void storeWords(char* run, uint4 payload) const {
    arch::storeStreaming(run + first_, uint2{payload.x, payload.y});
    if (second_ < bytes_) arch::storeStreaming(run + second_, payload.z);
  }

  /// As load() and store(), for a run that starts and ends at a multiple of the Unit.
  template <typename Unit>
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint4 loadUnits(const char* run) const {
    uint32_t units[PayloadBytes / sizeof(Unit)] = {};
    forEachUnit<Unit>(run, [&](uint32_t byte, const char* at) { units[byte / sizeof(Unit)] = arch::load<Unit>(at); });
    uint32_t words[3] = {};
    MSCCLPP_UNROLL
    for (uint32_t byte = 0; byte < PayloadBytes; byte += sizeof(Unit)) {
      words[byte / 4] |= units[byte / sizeof(Unit)] << (byte % 4 * 8);
    }
    return {words[0], words[1], words[2], 0};
  }

  /// As loadUnits() of 16 bits, in fewer instructions.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint4 loadHalves(const char* run) const {
    const auto word = [&](uint32_t piece, uint32_t byte) {
      return joinHalves(arch::loadHalfIf(piece + byte < bytes_, run + piece + byte),
                        arch::loadHalfIf(piece + byte + 2 < bytes_, run + piece + byte + 2));
    };
    return {word(first_, 0), word(first_, 4), word(second_, 0), 0};
  }

  MSCCLPP_DEVICE_INLINE void storeHalves(char* run, uint4 payload) const { storeUnits<uint16_t>(run, payload); }

  /// As loadHalves() and storeHalves(), for a run of `bytes` that starts only `skew` bytes into the cut.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint4 loadHalvesFrom(uint32_t skew, const char* run, uint32_t bytes) const {
    const auto half = [&](uint32_t at) { return arch::loadHalfIf(at - skew < bytes, run - skew + at); };
    const auto word = [&](uint32_t at) { return joinHalves(half(at), half(at + 2)); };
    return {word(first_), word(first_ + 4), word(second_), 0};
  }

  MSCCLPP_DEVICE_INLINE void storeHalvesFrom(uint32_t skew, char* run, uint32_t bytes, uint4 payload) const {
    const auto word = [&](uint32_t at, uint32_t value) {
      if (at - skew < bytes) arch::store(run - skew + at, static_cast<uint16_t>(value));
      if (at + 2 - skew < bytes) arch::store(run - skew + at + 2, static_cast<uint16_t>(value >> 16U));
    };
    word(first_, payload.x);
    word(first_ + 4, payload.y);
    word(second_, payload.z);
  }

  template <typename Unit>
  MSCCLPP_DEVICE_INLINE void storeUnits(char* run, uint4 payload) const {
    const uint32_t words[] = {payload.x, payload.y, payload.z};
    forEachUnit<Unit>(
        run, [&](uint32_t byte, char* at) { arch::store(at, static_cast<Unit>(words[byte / 4] >> (byte % 4 * 8))); });
  }

  MSCCLPP_DEVICE_INLINE void store(char* run, uint4 payload) const {
    if (isWhole(run)) {
      storeWords(run, payload);
    } else if (exists()) {
      storeBytes(run, *this, payload);
    }
  }

 private:
  static constexpr uint32_t PayloadBytes = 12;

  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool isWhole(const char* run) const {
    // The difference wraps where there is no second piece, so only 1 to 3 bytes of it are ragged.
    return isAligned(run, 8) && first_ + 8 <= bytes_ && bytes_ - second_ - 1 >= 3;
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool isInHalves(const char* run) const {
    return isAligned(run, 2) && bytes_ % 2 == 0;
  }

  template <typename Unit, typename Byte, typename Visit>
  MSCCLPP_DEVICE_INLINE void forEachUnit(Byte* run, Visit visit) const {
    MSCCLPP_UNROLL
    for (uint32_t byte = 0; byte < PayloadBytes; byte += sizeof(Unit)) {
      const uint32_t piece = byte < 8 ? first_ : second_;
      if (piece + byte % 8 < bytes_) visit(byte, run + piece + byte % 8);
    }
  }

  static MSCCLPP_DEVICE_NOINLINE uint4 loadBytes(const char* run, TilePart part) {
    return part.isInHalves(run) ? part.loadUnits<uint16_t>(run) : part.loadUnits<uint8_t>(run);
  }

  static MSCCLPP_DEVICE_NOINLINE void storeBytes(char* run, TilePart part, uint4 payload) {
    part.isInHalves(run) ? part.storeHalves(run, payload) : part.storeUnits<uint8_t>(run, payload);
  }

  uint32_t first_;
  uint32_t second_;
  uint32_t bytes_;
};

/// Another cut of a wide tile, for runs that are only moved: it splits elements of 4 bytes. A thread takes every 32nd
/// half of a word, so that a warp's store fills whole sectors wherever it starts.
class StridedPart {
 public:
  MSCCLPP_DEVICE_INLINE StridedPart(uint32_t tileBytes, uint32_t tile, uint32_t bytes)
      : first_(tile * tileBytes + laneInWarp() * 2), bytes_(bytes) {}

  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool exists() const { return first_ < bytes_; }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint4 loadHalves(const char* run) const {
    const auto half = [&](uint32_t nth) { return arch::loadHalfIf(has(nth), run + first_ + size_t{nth} * Stride); };
    return {joinHalves(half(0), half(1)), joinHalves(half(2), half(3)), joinHalves(half(4), half(5)), 0};
  }

  MSCCLPP_DEVICE_INLINE void storeHalves(char* run, uint4 payload) const {
    const uint32_t words[] = {payload.x, payload.y, payload.z};
    MSCCLPP_UNROLL
    for (uint32_t nth = 0; nth < WideTileBytes / Stride; ++nth) {
      const auto half = static_cast<uint16_t>(words[nth / 2] >> (nth % 2 * 16));
      if (has(nth)) arch::store(run + first_ + size_t{nth} * Stride, half);
    }
  }

 private:
  static constexpr uint32_t Stride = WarpThreads * 2;

  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool has(uint32_t nth) const { return first_ + nth * Stride < bytes_; }

  uint32_t first_;
  uint32_t bytes_;
};
#endif

}  // namespace builtin
MSCCLPP_NAMESPACE_END
