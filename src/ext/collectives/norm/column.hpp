// SPDX-License-Identifier: MIT
// The loads and stores of one thread's column.
#pragma once

#include "ext/collectives/norm/values.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// The first `bytes` of a vector, at any address.
MSCCLPP_DEVICE_NOINLINE uint4 loadRagged(const char* from, uint32_t bytes) {
  uint32_t words[4] = {};
  MSCCLPP_UNROLL
  for (uint32_t byte = 0; byte < VectorBytes; byte += 2) {
    if (byte < bytes) words[byte / 4] |= uint32_t{arch::load<uint16_t>(from + byte)} << (byte % 4 * 8);
  }
  return {words[0], words[1], words[2], words[3]};
}

template <typename Unit>
MSCCLPP_DEVICE_NOINLINE void storeRagged(char* to, uint32_t bytes, uint4 vector) {
  const uint32_t words[] = {vector.x, vector.y, vector.z, vector.w};
  MSCCLPP_UNROLL
  for (uint32_t byte = 0; byte < VectorBytes; byte += sizeof(Unit)) {
    if (byte < bytes) arch::store(to + byte, static_cast<Unit>(words[byte / 4] >> (byte % 4 * 8)));
  }
}

/// Where a column lies in each buffer. `IsWhole` needs NormJob::hasWholeVectors().
template <typename Format, int Vectors, bool IsWhole>
class Column {
 public:
  using Values = ColumnValues<Format, Vectors>;
  using Offset = std::conditional_t<IsWhole, uint32_t, uint64_t>;

  /// It has only the first `vectors` of its values.
  MSCCLPP_DEVICE_INLINE Column(const NormJob& job, uint64_t token, Offset segment, uint32_t vectors = Vectors)
      : job_(job), vectors_(vectors) {
    const uint32_t inLine = laneInWarp() * VectorBytes % CacheLine;
    inRow_ = (segment * RowBytes + laneInWarp() * VectorBytes - inLine) * vectors + inLine;
    inBuffer_ = token * rowBytes() + inRow_;
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE Values load(const char* buffer) const { return loadFrom(buffer + inBuffer_); }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE Values loadWeights() const { return loadFrom(job_.weight + inRow_); }

  /// The same from a row of whole vectors, of which the one at an offset is `vectorAt(offset)`.
  template <typename VectorAt>
  [[nodiscard]] MSCCLPP_DEVICE_INLINE Values collect(VectorAt vectorAt) const {
    Values values{};
    forEachVector([&](int index, uint32_t at, uint32_t /*bytes*/) {
      values.setVector(index, vectorAt(static_cast<uint32_t>(inRow_) + at));
    });
    return values;
  }

  MSCCLPP_DEVICE_INLINE void store(char* buffer, const Values& values) const {
    forEachVector([&](int index, uint32_t at, uint32_t bytes) {
      char* to = buffer + inBuffer_ + at;
      if (IsWhole || (bytes == VectorBytes && isAligned(to, VectorBytes))) {
        arch::store(to, values.vector(index));
      } else {
        storeRagged<uint16_t>(to, bytes, values.vector(index));
      }
    });
  }

  /// What storeOutput() divides FP8 by. It is apart so that its load can start early.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE float loadScale() const {
    return job_.scale != nullptr ? arch::load<float>(job_.scale) : 1;
  }

  MSCCLPP_DEVICE_INLINE void storeOutput(const Values& values, float scale) const {
    if (job_.scale == nullptr) {
      store(job_.output, values);
    } else if (job_.outputType == DataType::Float8E4M3) {
      storeScaled<arch::Float8E4M3>(values, arch::reciprocal(scale));
    } else {
      storeScaled<arch::Float8E5M2>(values, arch::reciprocal(scale));
    }
  }

 private:
  static constexpr uint32_t ElementBytes = VectorBytes / Format::Lanes;

  [[nodiscard]] MSCCLPP_DEVICE_INLINE Offset rowBytes() const { return static_cast<Offset>(job_.rowBytes); }

  template <typename Visit>
  MSCCLPP_DEVICE_INLINE void forEachVector(Visit visit) const {
    MSCCLPP_UNROLL
    for (uint32_t index = 0; index < Vectors; ++index) {
      const uint32_t at = index * CacheLine;
      if (index >= vectors_ || inRow_ + at >= rowBytes()) continue;
      visit(index, at, static_cast<uint32_t>(smaller(rowBytes() - inRow_ - at, VectorBytes)));
    }
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE Values loadFrom(const char* first) const {
    Values values{};
    forEachVector([&](int index, uint32_t at, uint32_t bytes) {
      const bool isVector = IsWhole || (bytes == VectorBytes && isAligned(first, VectorBytes));
      values.setVector(index, isVector ? arch::load<uint4>(first + at) : loadRagged(first + at, bytes));
    });
    return values;
  }

  template <typename Float8>
  MSCCLPP_DEVICE_INLINE void storeScaled(const Values& values, float factor) const {
    forEachVector([&](int index, uint32_t at, uint32_t bytes) {
      float lanes[Format::Lanes];
      Format::unpack(values.vector(index), lanes);
      uint32_t codes[2] = {};
      MSCCLPP_UNROLL
      for (int lane = 0; lane < Format::Lanes; lane += 2) {
        const float2 pair{arch::multiply(lanes[lane], factor), arch::multiply(lanes[lane + 1], factor)};
        codes[lane / 4] |= Float8::narrowPair(pair) << (lane % 4 * 8);
      }
      char* to = job_.output + inBuffer_ / ElementBytes + at / ElementBytes;
      if (!IsWhole && (bytes < VectorBytes || !isAligned(to, Format::Lanes))) {
        storeRagged<uint8_t>(to, bytes / ElementBytes, {codes[0], codes[1], 0, 0});
      } else if constexpr (Format::Lanes == sizeof(uint2)) {
        arch::store(to, uint2{codes[0], codes[1]});
      } else {
        arch::store(to, codes[0]);
      }
    });
  }

  const NormJob& job_;
  uint32_t vectors_;
  Offset inRow_;
  uint64_t inBuffer_;
};

}  // namespace builtin
MSCCLPP_NAMESPACE_END
