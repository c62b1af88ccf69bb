// SPDX-License-Identifier: MIT
// One block's reduction of aligned vectors that lie in several places.
#pragma once

#include <mscclpp/builtin/reducers.hpp>
#include <mscclpp/builtin/warps.hpp>

#if defined(MSCCLPP_DEVICE_COMPILE)
MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

template <int Batch, typename Reducer, typename SourceOf, typename Emit>
MSCCLPP_DEVICE_INLINE void reduceRowsInBatches(const Reducer& reducer, int sources, uint32_t bytes, SourceOf sourceOf,
                                               Emit emit) {
  constexpr uint32_t Rows = FullBatch / Batch;
  MSCCLPP_NO_UNROLL
  for (uint32_t start = warpInBlock() * Rows * RowBytes + laneInWarp() * VectorBytes; start < bytes;
       start += warpsInBlock() * Rows * RowBytes) {
    uint4 vectors[Rows][Batch] = {};
    const auto loadBatch = [&](int first) {
      MSCCLPP_UNROLL
      for (int index = 0; index < Batch; ++index) {
        const bool exists = first + index < sources;
        const char* source = sourceOf(exists ? first + index : first) + start;
        MSCCLPP_UNROLL
        for (uint32_t row = 0; row < Rows; ++row) {
          if (exists && (row == 0 || start + row * RowBytes < bytes)) {
            vectors[row][index] = arch::loadOnce(source + size_t{row} * RowBytes);
          }
        }
      }
    };
    loadBatch(0);
    MSCCLPP_UNROLL
    for (uint32_t row = 0; row < Rows; ++row) {
      const uint32_t at = start + row * RowBytes;
      if (at >= bytes) break;
      auto partial = reducer.start();
      reducer.fold(partial, vectors[row], sources);
      MSCCLPP_NO_UNROLL
      for (int first = Batch; Rows == 1 && first < sources; first += Batch) {
        loadBatch(first);
        reducer.fold(partial, vectors[row], sources - first);
      }
      emit(at, reducer.finish(partial));
    }
  }
}

/// Reduces the vectors that hold the first `bytes` at each `sourceOf(rank)`, and hands each result to `emit` with its
/// offset. The thread that emits a vector is the one that loaded it, so a source may be overwritten in place. A thread
/// keeps a full batch of loads in flight: with few ranks, by taking several rows at once.
template <typename Reducer, typename SourceOf, typename Emit>
MSCCLPP_DEVICE_INLINE void reduceRows(const Reducer& reducer, int ranks, uint32_t bytes, SourceOf sourceOf, Emit emit) {
  if constexpr (std::is_same_v<Reducer, Identity>) {
    reduceRowsInBatches<1>(reducer, 1, bytes, sourceOf, emit);
  } else {
    if constexpr (Reducer::Unrolls) {
      if (ranks <= 2) {
        reduceRowsInBatches<2>(reducer, ranks, bytes, sourceOf, emit);
        return;
      }
      if (ranks <= 4) {
        reduceRowsInBatches<4>(reducer, ranks, bytes, sourceOf, emit);
        return;
      }
    }
    reduceRowsInBatches<FullBatch>(reducer, ranks, bytes, sourceOf, emit);
  }
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
#endif
