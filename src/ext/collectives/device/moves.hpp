// SPDX-License-Identifier: MIT
// A block's copies of any bytes, which its warps share out in pieces. They order nothing.
#pragma once

#include <mscclpp/arch/arithmetic.hpp>
#include <mscclpp/builtin/warps.hpp>
#include <mscclpp/copy_device.hpp>

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// What one warp copies at a time, with all its loads in flight together.
inline constexpr uint32_t PieceRows = 8;
inline constexpr uint32_t PieceBytes = PieceRows * RowBytes;

/// One copy of a step. It is left out if it has no bytes.
struct Move {
  char* target;
  const char* source;
  uint32_t bytes;
};

#if defined(MSCCLPP_DEVICE_COMPILE)
MSCCLPP_DEVICE_INLINE uint4 vectorOfLane(uint32_t lanes, uint4 vector, uint32_t lane) {
  const auto take = [&](uint32_t word) { return __shfl_sync(lanes, word, static_cast<int>(lane)); };
  return {take(vector.x), take(vector.y), take(vector.z), take(vector.w)};
}

/// A whole warp's copy of up to `Rows` of any bytes, with all its loads in flight together. Each aligned vector of the
/// target is cut from the two of the source that it lies across, of which the next thread has loaded the second.
template <auto Load, auto Store, uint32_t Rows>
MSCCLPP_DEVICE_INLINE void copyRaggedRows(Move move) {
  // Or what depends on it would be worked out ahead of the caller's loops, and spilled.
  const uint32_t lane = arch::opaque(laneInWarp());
  // Offsets count from `lead` bytes before the target, and from `skew` more before the source.
  const uint32_t lead = static_cast<uint32_t>(detail::addressOf(move.target)) % VectorBytes;
  const uint32_t skew = (static_cast<uint32_t>(detail::addressOf(move.source)) - lead) % VectorBytes;
  // The whole vectors of the source.
  const uint32_t begin = roundUp(lead + skew, VectorBytes);
  const uint32_t end = smaller((lead + skew + move.bytes) / VectorBytes * VectorBytes, Rows * RowBytes);
  const uint32_t body = bytesWithin(end, begin + VectorBytes, end);

  // Each thread also takes a byte of the head and one of the tail, which are shorter than two vectors.
  const uint32_t inTail = begin - lead + body + lane;
  const bool hasHead = lane < smaller(begin - lead, move.bytes);
  const char headByte = hasHead ? arch::load<char>(move.source + lane) : '\0';
  const char tailByte = inTail < move.bytes ? arch::load<char>(move.source + inTail) : '\0';

  const uint32_t mine = lane * VectorBytes;
  uint4 vectors[Rows + 1] = {};
  MSCCLPP_UNROLL
  for (uint32_t row = 0; row < Rows; ++row) {
    const char* from = move.source - (lead + skew) + mine + size_t{row} * RowBytes;
    if ((row > 0 || mine >= begin) && mine + row * RowBytes < end) vectors[row] = Load(from);
  }
  if (hasHead) arch::store(move.target + lane, headByte);
  if (inTail < move.bytes) arch::store(move.target + inTail, tailByte);
  MSCCLPP_UNROLL
  for (uint32_t row = 0; row < Rows; ++row) {
    if (row * RowBytes >= end) break;
    const uint4 next = vectorOfLane(~0U, lane == 0 ? vectors[row + 1] : vectors[row], lane + 1);
    char* to = move.target - lead + mine + size_t{row} * RowBytes;
    if (mine + row * RowBytes - begin < body) Store(to, detail::straddle(vectors[row], next, skew));
  }
}

/// Stores the vector `at` of a run that may start at any Unit, of which only the bytes from `begin` to `end` belong to
/// the buffer. The threads whose vectors lie in one row of the run call it together.
template <typename Unit>
MSCCLPP_DEVICE_INLINE void storeSkewed(char* run, uint32_t begin, uint32_t end, uint32_t at, uint4 vector) {
  const uint32_t lane = at % RowBytes / VectorBytes;
  const uint32_t lanes = smaller(divideUp(end - at / RowBytes * RowBytes, VectorBytes), WarpThreads);
  // Each takes the aligned vector that its own starts in. The first takes the row's end in place of what precedes it.
  const uint32_t lead = static_cast<uint32_t>(detail::addressOf(run)) % VectorBytes;
  const uint4 before = vectorOfLane(~0U >> (WarpThreads - lanes), vector, (lane == 0 ? lanes : lane) - 1);
  if (lead != 0) vector = detail::straddle(before, vector, VectorBytes - lead);
  if (lane != 0 && at - lead >= begin && at - lead + VectorBytes <= end) {
    arch::storeStreaming(run + (at - lead), vector);
    return;
  }
  const uint32_t words[] = {vector.x, vector.y, vector.z, vector.w};
  MSCCLPP_UNROLL
  for (uint32_t byte = 0; byte < VectorBytes; byte += sizeof(Unit)) {
    const uint32_t place = at - lead + byte + (lane == 0 && byte < lead ? lanes * VectorBytes : 0);
    if (place >= begin && place < end) arch::store(run + place, static_cast<Unit>(words[byte / 4] >> (byte % 4 * 8)));
  }
}

/// Up to a piece of aligned vectors.
template <auto Load, auto Store>
MSCCLPP_DEVICE_INLINE void copyPiece(char* target, const char* source, uint32_t bytes) {
  const uint32_t mine = arch::opaque(laneInWarp()) * VectorBytes;
  uint4 vectors[PieceRows];
  if (bytes == PieceBytes) [[likely]] {
    MSCCLPP_UNROLL
    for (uint32_t row = 0; row < PieceRows; ++row) vectors[row] = Load(source + mine + size_t{row} * RowBytes);
    MSCCLPP_UNROLL
    for (uint32_t row = 0; row < PieceRows; ++row) Store(target + mine + size_t{row} * RowBytes, vectors[row]);
    return;
  }
  MSCCLPP_UNROLL
  for (uint32_t row = 0; row < PieceRows; ++row) {
    vectors[row] = mine + row * RowBytes < bytes ? Load(source + mine + size_t{row} * RowBytes) : uint4{};
  }
  MSCCLPP_UNROLL
  for (uint32_t row = 0; row < PieceRows; ++row) {
    if (mine + row * RowBytes < bytes) Store(target + mine + size_t{row} * RowBytes, vectors[row]);
  }
}

/// Whole warps call it.
template <auto Load, auto Store, typename MoveOf>
MSCCLPP_DEVICE_INLINE void copyAll(uint32_t count, uint32_t chunkBytes, MoveOf moveOf) {
  count = arch::opaque(count);
  const uint32_t pieces = count * divideUp(chunkBytes, PieceBytes);
  MSCCLPP_NO_UNROLL
  for (uint32_t index = arch::opaque(warpInBlock()); index < pieces; index += warpsInBlock()) {
    const Move move = moveOf(static_cast<int>(index % count));
    const uint32_t start = index / count * PieceBytes;
    const Move piece{move.target + start, move.source + start, bytesWithin(move.bytes, start, PieceBytes)};
    if ((detail::addressOf(piece.target) | detail::addressOf(piece.source) | piece.bytes) % VectorBytes == 0)
        [[likely]] {
      copyPiece<Load, Store>(piece.target, piece.source, piece.bytes);
    } else if (piece.bytes != 0) {
      copyRaggedRows<Load, Store, PieceRows>(piece);
    }
  }
}
#endif

}  // namespace builtin
MSCCLPP_NAMESPACE_END
