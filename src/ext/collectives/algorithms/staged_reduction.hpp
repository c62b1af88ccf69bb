// SPDX-License-Identifier: MIT
// What the two kernels of a staged reduction share. They use the slots alike, so each rank takes the one that suits its
// buffers.
#pragma once

#include <mscclpp/builtin/reducers.hpp>

#include "ext/collectives/device/jobs.hpp"
#include "ext/collectives/device/lane.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

struct Staged {
  SlicedReduction slices;
  Chunking chunking;
  ReduceRule rule;
  /// A rank that owns no slice, or else their number. The root of a reduce has enough to do with the results.
  int exempt;

  [[nodiscard]] MSCCLPP_DEVICE_INLINE int sliceOf(int owner) const { return owner > exempt ? owner - 1 : owner; }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE char* outputOf(int owner) const { return slices.outputOf(sliceOf(owner)); }

  /// A reduce-scatter's slices need not start at a whole vector of the message. Each is staged from the vector that it
  /// starts in, so that an aligned input moves as such. So many bytes of that vector belong to the slice before.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t skewOf(int owner) const {
    return owner * static_cast<uint32_t>(slices.sliceBytes) % VectorBytes;
  }

  /// These two include the skew.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE const char* inputOf(int owner) const {
    return slices.inputOf(sliceOf(owner)) - skewOf(owner);
  }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint64_t bytesOf(int owner) const {
    return owner == exempt ? 0 : slices.bytesOf(sliceOf(owner)) + skewOf(owner);
  }

  /// Leaves the skew out of a copy of the owner's chunk at `offset`.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE Move withoutSkew(int owner, uint64_t offset, Move move) const {
    const uint32_t skew = offset == 0 ? skewOf(owner) : 0;
    return {move.target + skew, move.source + skew, move.bytes - skew};
  }

  /// Of a reduce-scatter: stores the vector `at` of the owner's chunk at `offset`. See storeSkewed().
  template <typename Unit>
  MSCCLPP_DEVICE_INLINE void storeResult(int owner, uint64_t offset, uint32_t at, uint4 value) const {
    const auto end = static_cast<uint32_t>(smaller(slices.sliceBytes + skewOf(owner) - offset, chunking.chunkBytes));
    storeSkewed<Unit>(slices.output - skewOf(owner) + offset, offset == 0 ? skewOf(owner) : 0, end, at, value);
  }
};

using StagedKernel = void (*)(KernelArguments<Staged>);

/// The kernel for a float sum among up to 8 ranks whose input is aligned, or null for any other job.
StagedKernel alignedReductionFor(const Staged& job);

}  // namespace builtin
MSCCLPP_NAMESPACE_END
