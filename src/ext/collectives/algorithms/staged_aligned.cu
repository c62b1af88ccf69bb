// SPDX-License-Identifier: MIT
// The pipeline of staged_reduction.cu for the usual call, in a fraction of the instructions and registers.
#include <mscclpp/builtin/any_reducer.hpp>
#include <mscclpp/builtin/rows.hpp>

#include "ext/collectives/algorithms/catalog.hpp"
#include "ext/collectives/algorithms/staged_reduction.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {
namespace {

/// A block's copy of a chunk that ends within a vector, a row at a time, so that it takes few of its caller's
/// registers.
MSCCLPP_DEVICE_NOINLINE void copyRagged(Move move) {
  MSCCLPP_NO_UNROLL
  for (uint32_t start = warpInBlock() * RowBytes; start < move.bytes; start += warpsInBlock() * RowBytes) {
    copyRaggedRows<arch::loadOnce, arch::storeForPeer, 1>(
        {move.target + start, move.source + start, smaller(move.bytes - start, RowBytes)});
  }
}

/// For more than `Width` / 2 ranks, up to `Width`. The message's last chunk may end within a vector. That one is copied
/// apart, and its owner's too goes through the slot. The other slices of a reduce-scatter take the rest of their last
/// vector along. If it `IsSkewed`, its results are not whole aligned vectors of the output.
template <int Width, bool IsSkewed, typename Reducer>
class AlignedPipeline {
 public:
  MSCCLPP_DEVICE_INLINE AlignedPipeline(const Staged& job, Lane& lane) : job_(job), lane_(lane) {}

  MSCCLPP_DEVICE_INLINE void run() {
    const auto steps = static_cast<uint32_t>(job_.chunking.steps);
    const uint64_t stride = uint64_t{gridDim.x} * chunkBytes();
    uint64_t offset = job_.chunking.offset(0);
    MSCCLPP_NO_UNROLL
    for (uint32_t step = 0;; ++step, offset += stride) {
      if (!IsSkewed && step >= 2) pull(offset - 2 * stride);
      if (step >= 1 && step <= steps) reduce(offset - stride);
      if (step < steps && lane_.mayPublish()) push(offset);
      if (step == (resultsTravel() ? steps + 1 : steps) || !lane_.meetSoundly()) return;
    }
  }

 private:
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t chunkBytes() const { return job_.chunking.chunkBytes; }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t placeOf(int contributor) const { return contributor * chunkBytes(); }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool resultsTravel() const {
    return !IsSkewed && job_.slices.receivers != SlicedReduction::Owners;
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE int lastOwner() const {
    return lane_.ranks() - (job_.exempt == lane_.ranks() - 1 ? 2 : 1);
  }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t bytesAt(int owner, uint64_t offset) const {
    const uint64_t bytes = owner == lastOwner() ? job_.bytesOf(owner) : roundUp(job_.bytesOf(owner), VectorBytes);
    return static_cast<uint32_t>(bytesWithin(bytes, offset, chunkBytes()));
  }
  MSCCLPP_DEVICE_INLINE static bool isRagged(uint32_t bytes) { return bytes % VectorBytes != 0; }

  /// Does `moveOf(owner)` for every peer, and for this rank too if it owns the ragged chunk.
  template <auto Load, auto Store, typename MoveOf>
  MSCCLPP_DEVICE_INLINE void copyChunks(MoveOf moveOf) const {
    lane_.copyForPeers<Load, Store>(chunkBytes(), [&](int owner) {
      Move move = moveOf(owner);
      if (isRagged(move.bytes)) move.bytes = 0;
      return move;
    });
    if (job_.slices.bytes % VectorBytes == 0) return;
    if (const Move last = moveOf(lastOwner()); isRagged(last.bytes)) copyRagged(last);
  }

  MSCCLPP_DEVICE_INLINE void push(uint64_t offset) const {
    copyChunks<arch::loadStreaming, arch::storeForPeer>([&](int owner) {
      return Move{lane_.outgoing(owner) + placeOf(lane_.rank()), job_.inputOf(owner) + offset, bytesAt(owner, offset)};
    });
  }

  MSCCLPP_DEVICE_INLINE void pull(uint64_t offset) const {
    if (!includes(job_.slices.receivers, lane_.rank())) return;
    copyChunks<arch::loadOnce, arch::storeStreaming<uint4>>([&](int owner) {
      return Move{job_.slices.output + job_.sliceOf(owner) * job_.slices.sliceBytes + offset,
                  lane_.incoming(owner) + placeOf(lane_.ranks()), bytesAt(owner, offset)};
    });
  }

  MSCCLPP_DEVICE_INLINE void reduce(uint64_t offset) const {
    const int rank = lane_.rank();
    const uint32_t bytes = bytesAt(rank, offset);
    char* slot = lane_.incoming(rank);
    const char* own = isRagged(bytes) ? slot + placeOf(rank) : job_.inputOf(rank) + offset;
    char* output = job_.outputOf(rank) + offset;
    char* result = lane_.outgoing(rank) + placeOf(lane_.ranks());
    const bool keeps = !IsSkewed && job_.slices.keepsOwnSlice(rank) && !isRagged(bytes);
    const auto sourceOf = [&](int contributor) { return contributor == rank ? own : slot + placeOf(contributor); };
    reduceRowsOfUpTo<Width>(Reducer(job_.rule), lane_.ranks(), bytes, sourceOf, [&](uint32_t at, uint4 value) {
      if (IsSkewed) job_.storeResult<uint16_t>(rank, offset, at, value);
      if (resultsTravel()) arch::storeForPeer(result + at, value);
      if (keeps) arch::storeStreaming(output + at, value);
    });
  }

  const Staged& job_;
  Lane& lane_;
};

template <int Width, bool IsSkewed, typename Reducer>
__global__ void __launch_bounds__(MaxThreads, BlocksPerMultiprocessor)
    alignedReduction(const __grid_constant__ KernelArguments<Staged> arguments) {
  runInLane(arguments, [&](Lane& lane) { AlignedPipeline<Width, IsSkewed, Reducer>(arguments.job, lane).run(); });
}

template <bool IsSkewed, typename Reducer>
StagedKernel alignedKernelOn(int ranks, ReducerTag<Reducer> /*tag*/) {
  if constexpr (Reducer::Unrolls) {
    if (ranks < 2 || ranks > FullBatch) return nullptr;
    if (ranks == 2) return alignedReduction<2, IsSkewed, Reducer>;
    return ranks <= 4 ? alignedReduction<4, IsSkewed, Reducer> : alignedReduction<8, IsSkewed, Reducer>;
  } else {
    return nullptr;
  }
}

}  // namespace

StagedKernel alignedReductionFor(const Staged& job) {
  const SlicedReduction& slices = job.slices;
  const auto input = reinterpret_cast<uintptr_t>(slices.input);
  const auto output = reinterpret_cast<uintptr_t>(slices.output);
  const bool resultsTravel = slices.receivers != SlicedReduction::Owners;
  if ((input | (resultsTravel ? output : 0)) % VectorBytes != 0 || job.chunking.steps > INT32_MAX) return nullptr;
  // In a very short message another slice than the last may hold its end.
  const int owners = job.rule.ranks - (job.exempt < job.rule.ranks ? 1 : 0);
  if (slices.bytesOf(owners - 1) < VectorBytes) return nullptr;
  // A vector that two slices share would be read while a result is written into it.
  if (slices.sliceBytes % VectorBytes != 0 && output - input < slices.bytes) return nullptr;
  const bool isSkewed = (slices.sliceBytes | output) % VectorBytes != 0;
  return withReducer(job.rule.type, job.rule.op, [&](auto tag) {
    return isSkewed ? alignedKernelOn<true>(job.rule.ranks, tag) : alignedKernelOn<false>(job.rule.ranks, tag);
  });
}

void loadAlignedReductions(int ranks) {
  forEachReducer([&](auto tag) {
    for (const StagedKernel kernel : {alignedKernelOn<false>(ranks, tag), alignedKernelOn<true>(ranks, tag)}) {
      if (kernel != nullptr) loadKernel(kernel);
    }
  });
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
