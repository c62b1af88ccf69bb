// SPDX-License-Identifier: MIT
// A block's copies of any bytes, which its warps share out in pieces. They order nothing.
#pragma once

#include <mscclpp/arch/prefetch.hpp>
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
/// Copies any bytes with a warp or more, of which this is the `thread`th of `threads`, `Rows` vectors at a time. Each
/// is cut from the two aligned ones that it lies across, of which a neighbour's `Load` has left the second in L1.
template <auto Load, auto Store, uint32_t Rows>
MSCCLPP_DEVICE_INLINE void copyUnaligned(Move move, uint32_t thread, uint32_t threads) {
  const auto [target, source, bytes] = move;
  // The body's stores are aligned, and its aligned loads must not reach outside the source.
  uint32_t head = -static_cast<uint32_t>(detail::addressOf(target)) % VectorBytes;
  const uint32_t skew = (static_cast<uint32_t>(detail::addressOf(source)) + head) % VectorBytes;
  if (head < skew) head += VectorBytes;
  const uint32_t body = bytesWithin(bytes, head + VectorBytes - skew, bytes) / VectorBytes * VectorBytes;
  // The first threads also take a byte of the head and one of the tail, which are shorter than two vectors.
  const uint32_t inTail = head + body + thread;
  const bool hasHead = thread < smaller(head, bytes);
  const char headByte = hasHead ? arch::load<char>(source + thread) : '\0';
  const char tailByte = inTail < bytes ? arch::load<char>(source + inTail) : '\0';

  const uint32_t stride = threads * VectorBytes;
  MSCCLPP_NO_UNROLL
  for (uint32_t first = thread * VectorBytes; first < body; first += Rows * stride) {
    const char* from = source + (head - skew + first);
    uint4 lows[Rows] = {};
    MSCCLPP_UNROLL
    for (uint32_t row = 0; row < Rows; ++row) {
      if (first + row * stride < body) lows[row] = Load(from + size_t{row} * stride);
    }
    MSCCLPP_UNROLL
    for (uint32_t row = 0; row < Rows; ++row) {
      if (first + row * stride >= body) break;
      const uint4 high = Load(from + size_t{row} * stride + VectorBytes);
      Store(target + (head + first) + size_t{row} * stride, detail::straddle(lows[row], high, skew));
    }
  }
  if (hasHead) arch::store(target + thread, headByte);
  if (inTail < bytes) arch::store(target + inTail, tailByte);
}

/// Up to a piece of aligned vectors.
template <auto Load, auto Store>
MSCCLPP_DEVICE_INLINE void copyPiece(char* target, const char* source, uint32_t bytes) {
  const uint32_t mine = laneInWarp() * VectorBytes;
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

/// Calls `visit` with each of this warp's pieces.
template <typename MoveOf, typename Visit>
MSCCLPP_DEVICE_INLINE void forEachPiece(uint32_t count, uint32_t chunkBytes, MoveOf moveOf, Visit visit) {
  const uint32_t pieces = count * divideUp(chunkBytes, PieceBytes);
  MSCCLPP_NO_UNROLL
  for (uint32_t piece = warpInBlock(); piece < pieces; piece += warpsInBlock()) {
    const Move move = moveOf(static_cast<int>(piece % count));
    const uint32_t start = piece / count * PieceBytes;
    visit(Move{move.target + start, move.source + start, bytesWithin(move.bytes, start, PieceBytes)});
  }
}

/// Ragged pieces get a loop of their own, which keeps the usual one short.
template <auto Load, auto LoadIntoL1, auto Store, typename MoveOf>
MSCCLPP_DEVICE_INLINE void copyAll(uint32_t count, uint32_t chunkBytes, MoveOf moveOf) {
  const auto isRagged = [](const Move& piece) {
    return (detail::addressOf(piece.target) | detail::addressOf(piece.source) | piece.bytes) % VectorBytes != 0;
  };
  bool anyIsRagged = false;
  forEachPiece(count, chunkBytes, moveOf, [&](const Move& piece) {
    if (isRagged(piece)) {
      anyIsRagged = true;
    } else {
      copyPiece<Load, Store>(piece.target, piece.source, piece.bytes);
    }
  });
  if (!anyIsRagged) [[likely]]
    return;
  forEachPiece(count, chunkBytes, moveOf, [&](const Move& piece) {
    if (!isRagged(piece) || piece.bytes == 0) return;
    // A whole piece at a time would spill registers of the loops around this, so the second half is only asked for.
    arch::prefetch(piece.source + smaller(laneInWarp() * CacheLine, piece.bytes - 1));
    copyUnaligned<LoadIntoL1, Store, PieceRows / 2>(piece, laneInWarp(), WarpThreads);
  });
}
#endif

}  // namespace builtin
MSCCLPP_NAMESPACE_END
