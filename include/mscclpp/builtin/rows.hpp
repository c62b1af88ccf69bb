// SPDX-License-Identifier: MIT
// One block's reduction of aligned vectors that lie in several places.
#pragma once

#include <mscclpp/builtin/reducers.hpp>
#include <mscclpp/builtin/warps.hpp>

#if defined(MSCCLPP_DEVICE_COMPILE)
MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// For exactly `Sources` sources: reduces whole groups of rows, and returns how many bytes those are.
template <int Sources, typename Reducer, typename SourceOf, typename Emit>
MSCCLPP_DEVICE_INLINE uint32_t reduceWholeRows(const Reducer& reducer, uint32_t bytes, SourceOf sourceOf, Emit emit) {
  constexpr uint32_t Rows = FullBatch / Sources;
  constexpr uint32_t GroupBytes = Rows * RowBytes;
  const uint32_t whole = bytes / GroupBytes * GroupBytes;
  MSCCLPP_NO_UNROLL
  for (uint32_t start = warpInBlock() * GroupBytes + laneInWarp() * VectorBytes; start < whole;
       start += warpsInBlock() * GroupBytes) {
    uint4 vectors[Rows][Sources];
    MSCCLPP_UNROLL
    for (int index = 0; index < Sources; ++index) {
      const char* source = sourceOf(index) + start;
      MSCCLPP_UNROLL
      for (uint32_t row = 0; row < Rows; ++row) vectors[row][index] = arch::loadOnce(source + size_t{row} * RowBytes);
    }
    uint4 results[Rows];
    MSCCLPP_UNROLL
    for (uint32_t row = 0; row < Rows; ++row) {
      auto partial = reducer.start();
      reducer.fold(partial, vectors[row], Sources);
      results[row] = reducer.finish(partial);
    }
    MSCCLPP_UNROLL
    for (uint32_t row = 0; row < Rows; ++row) emit(start + row * RowBytes, results[row]);
  }
  return whole;
}

/// As reduceRows(), in the fewest instructions, where fillsOneBatch(). The sources that there are not come last, as
/// neutral terms. If it `MayRehearse`, there may also be none at all; see withRehearsal().
template <bool MayRehearse = false, typename Reducer, typename SourceOf, typename Emit>
MSCCLPP_DEVICE_INLINE void reduceOneBatch(const Reducer& reducer, int sources, uint32_t bytes, SourceOf sourceOf,
                                          Emit emit) {
  MSCCLPP_NO_UNROLL
  for (uint32_t at = threadIdx.x * VectorBytes; at < bytes; at += blockDim.x * VectorBytes) {
    uint4 vectors[FullBatch];
    MSCCLPP_UNROLL
    for (int index = 0; index < FullBatch; ++index) {
      vectors[index] = Reducer::neutral();
      if ((!MayRehearse && index <= FullBatch / 2) || index < sources)
        vectors[index] = arch::loadOnce(sourceOf(index) + at);
    }
    auto partial = reducer.start();
    reducer.fold(partial, vectors, FullBatch);
    emit(at, reducer.finish(partial));
  }
}

/// Stores a vector at `offset` of each of the first `count` `targetOf(index)`, up to a batch.
template <typename TargetOf>
MSCCLPP_DEVICE_INLINE void storeToBatch(int count, TargetOf targetOf, uint64_t offset, uint4 value) {
  char* targets[FullBatch] = {};
  MSCCLPP_UNROLL
  for (int index = 0; index < FullBatch; ++index) {
    if (index < count) targets[index] = targetOf(index);
  }
  MSCCLPP_UNROLL
  for (int index = 0; index < FullBatch; ++index) {
    if (index < count) arch::storeStreaming(targets[index] + offset, value);
  }
}

/// The bytes from `done` on, a row at a time.
template <int Batch, typename Reducer, typename SourceOf, typename Emit>
MSCCLPP_DEVICE_INLINE void reduceSingleRows(const Reducer& reducer, int sources, uint32_t done, uint32_t bytes,
                                            SourceOf sourceOf, Emit emit) {
  // The last warps have had the fewest groups.
  MSCCLPP_NO_UNROLL
  for (uint32_t at = done + (warpsInBlock() - 1 - warpInBlock()) * RowBytes + laneInWarp() * VectorBytes; at < bytes;
       at += warpsInBlock() * RowBytes) {
    auto partial = reducer.start();
    MSCCLPP_NO_UNROLL
    for (int first = 0; first < sources; first += Batch) {
      uint4 vectors[Batch] = {};
      MSCCLPP_UNROLL
      for (int index = 0; index < Batch; ++index) {
        if (first + index < sources) vectors[index] = arch::loadOnce(sourceOf(first + index) + at);
      }
      reducer.fold(partial, vectors, sources - first);
    }
    emit(at, reducer.finish(partial));
  }
}

/// As reduceRows(), for a reducer that unrolls and more than `Width` / 2 sources, up to `Width`.
template <int Width, typename Reducer, typename SourceOf, typename Emit>
MSCCLPP_DEVICE_INLINE void reduceRowsOfUpTo(const Reducer& reducer, int sources, uint32_t bytes, SourceOf sourceOf,
                                            Emit emit) {
  if constexpr (Width == FullBatch) {
    reduceOneBatch(reducer, sources, bytes, sourceOf, emit);
  } else {
    const uint32_t done = sources == Width ? reduceWholeRows<Width>(reducer, bytes, sourceOf, emit) : 0;
    reduceSingleRows<Width>(reducer, sources, done, bytes, sourceOf, emit);
  }
}

/// Reduces the vectors that hold the first `bytes` at each `sourceOf(rank)`, and hands each result to `emit` with its
/// offset. The thread that emits a vector is the one that loaded it, so a source may be overwritten in place. A thread
/// keeps a full batch of loads in flight: with few ranks, by taking several rows at once.
template <typename Reducer, typename SourceOf, typename Emit>
MSCCLPP_DEVICE_INLINE void reduceRows(const Reducer& reducer, int ranks, uint32_t bytes, SourceOf sourceOf, Emit emit) {
  if constexpr (std::is_same_v<Reducer, Identity>) {
    reduceSingleRows<1>(reducer, 1, reduceWholeRows<1>(reducer, bytes, sourceOf, emit), bytes, sourceOf, emit);
  } else {
    uint32_t done = 0;
    if constexpr (Reducer::Unrolls) {
      if (fillsOneBatch(ranks)) return reduceOneBatch(reducer, ranks, bytes, sourceOf, emit);
      if (ranks == 4) done = reduceWholeRows<4>(reducer, bytes, sourceOf, emit);
      if (ranks == 2) done = reduceWholeRows<2>(reducer, bytes, sourceOf, emit);
    }
    reduceSingleRows<FullBatch>(reducer, ranks, done, bytes, sourceOf, emit);
  }
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
#endif
