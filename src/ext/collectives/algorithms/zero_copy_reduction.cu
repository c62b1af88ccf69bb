// SPDX-License-Identifier: MIT
// On windows: each rank reads its slice straight from every input, reduces it, and writes it straight to the outputs.
#include <mscclpp/builtin/any_reducer.hpp>
#include <mscclpp/builtin/rows.hpp>
#include "ext/collectives/algorithms/catalog.hpp"
#include "ext/collectives/algorithms/zero_copy.hpp"
#include "ext/collectives/device/jobs.hpp"
#include "ext/collectives/device/tiles.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {
namespace {

struct DirectReduction {
  Placement placement;
  Chunking chunking;
  uint64_t sliceOffset;  ///< Of this rank's slice in the inputs.
  uint64_t sliceBytes;
  bool toEveryone;  ///< Else the slice goes to the start of this rank's output.
  uint32_t tileBytes;
  ReduceRule rule;
};

/// This rank's slice, in every buffer that it is read from or written to.
class Slice {
 public:
  MSCCLPP_DEVICE_INLINE Slice(const DirectReduction& job, const PeerBuffers& buffers) : job_(job), buffers_(buffers) {}

  [[nodiscard]] MSCCLPP_DEVICE_INLINE const char* source(int rank) const {
    return buffers_.inputs[rank] + job_.sliceOffset;
  }

  template <typename Visit>
  MSCCLPP_DEVICE_INLINE void forEachTarget(Visit visit) const {
    if (!job_.toEveryone) return visit(ownOutput());
    MSCCLPP_NO_UNROLL
    for (int nth = 0; nth < job_.rule.ranks; ++nth) visit(buffers_.outputs[nth] + job_.sliceOffset);
  }

  /// The same in a few more instructions, for the stores that most bytes take.
  MSCCLPP_DEVICE_INLINE void store(uint64_t offset, uint4 value) const {
    if (job_.toEveryone) {
      buffers_.storeToPeers(job_.rule.ranks, job_.sliceOffset + offset, value);
    } else {
      arch::storeStreaming(ownOutput() + offset, value);
    }
  }

 private:
  [[nodiscard]] MSCCLPP_DEVICE_INLINE char* ownOutput() const { return buffers_.outputs[job_.rule.ranks - 1]; }

  const DirectReduction& job_;
  const PeerBuffers& buffers_;
};

/// For bytes that are not whole aligned vectors in every buffer.
template <typename Reducer>
MSCCLPP_DEVICE_NOINLINE void reduceTiles(const DirectReduction& job, const PeerBuffers& buffers, uint64_t offset,
                                         uint32_t bytes) {
  const Reducer reducer(job.rule, buffers.scalars);
  const Slice slice(job, buffers);
  constexpr int Batch = 4;
  MSCCLPP_NO_UNROLL
  for (uint32_t tile = warpInBlock(); tile * job.tileBytes < bytes; tile += warpsInBlock()) {
    const TilePart part(job.tileBytes, tile, bytes);
    auto partial = reducer.start();
    MSCCLPP_NO_UNROLL
    for (int first = 0; first < job.rule.ranks; first += Batch) {
      uint4 payloads[Batch] = {};
      MSCCLPP_UNROLL
      for (int index = 0; index < Batch; ++index) {
        if (first + index < job.rule.ranks) payloads[index] = part.load(slice.source(first + index) + offset);
      }
      reducer.fold(partial, payloads, job.rule.ranks - first);
    }
    const uint4 result = reducer.finish(partial);
    slice.forEachTarget([&](char* target) { part.store(target + offset, result); });
  }
}

template <typename Reducer>
MSCCLPP_DEVICE_INLINE void reduceSlice(const DirectReduction& job, const PeerBuffers& buffers, bool aligned) {
  const Reducer reducer(job.rule, buffers.scalars);
  const Slice slice(job, buffers);
  const uint64_t whole = aligned ? job.sliceBytes / VectorBytes * VectorBytes : 0;
  const auto bytesOf = [&](uint64_t end, uint64_t offset) {
    return static_cast<uint32_t>(bytesWithin(end, offset, job.chunking.chunkBytes));
  };
  uint64_t offset = job.chunking.offset(0);
  const uint64_t stride = uint64_t{gridDim.x} * job.chunking.chunkBytes;
  MSCCLPP_NO_UNROLL
  for (; offset < whole; offset += stride) {
    reduceRows(
        reducer, job.rule.ranks, bytesOf(whole, offset), [&](int peer) { return slice.source(peer) + offset; },
        [&](uint32_t at, uint4 value) { slice.store(offset + at, value); });
  }
  if (whole == job.sliceBytes) [[likely]]
    return;
  MSCCLPP_NO_UNROLL
  for (offset = aligned ? offset - smaller(offset - job.chunking.offset(0), stride) : offset; offset < job.sliceBytes;
       offset += stride) {
    const uint32_t done = bytesOf(whole, offset);
    reduceTiles<Reducer>(job, buffers, offset + done, bytesOf(job.sliceBytes, offset) - done);
  }
}

/// The same for the usual call, with no jump over code for others. See withRehearsal() for `counts`.
template <typename Reducer>
MSCCLPP_DEVICE_INLINE void reduceUsualSlice(const DirectReduction& job, const PeerBuffers& buffers, bool counts) {
  if constexpr (Reducer::Unrolls) {
    const int sources = counts ? job.rule.ranks : 0;
    const uint64_t end = counts ? job.sliceBytes : smaller(job.sliceBytes, job.chunking.offset(0) + RehearsedBytes);
    MSCCLPP_NO_UNROLL
    for (uint64_t offset = job.chunking.offset(0); offset < end;
         offset += uint64_t{gridDim.x} * job.chunking.chunkBytes) {
      const uint64_t start = job.sliceOffset + offset;
      reduceOneBatch<true>(
          Reducer(job.rule), sources, static_cast<uint32_t>(smaller(end - offset, job.chunking.chunkBytes)),
          [&](int peer) { return buffers.inputs[peer] + start; },
          [&](uint32_t at, uint4 value) {
            if (job.toEveryone) {
              buffers.storeToFewPeers(sources, start + at, value);
            } else if (counts) {
              arch::storeStreaming(buffers.outputs[job.rule.ranks - 1] + offset + at, value);
            }
          });
    }
  }
}

/// In the usual call the slice is whole vectors, the ranks fill one batch, and the reducer unrolls.
template <typename Reducer, bool IsUsual>
__global__ void __launch_bounds__(MaxThreads, BlocksPerMultiprocessor)
    zeroCopyReduction(const __grid_constant__ KernelArguments<DirectReduction> arguments) {
  const DirectReduction& job = arguments.job;
  arch::spillToSharedMemory();
  __shared__ PeerBuffers buffers;
  DirectRound round(arguments, buffers,
                    [&] { return std::is_same_v<Reducer, AnyReducer> ? job.rule.loadScalar() : 0; });
  round.run(
      IsUsual, [&](bool counts) { reduceUsualSlice<Reducer>(job, buffers, counts); },
      [&](bool aligned) {
        reduceSlice<Reducer>(job, buffers, !IsUsual && aligned && job.sliceOffset % VectorBytes == 0);
      });
  round.finish();
}

template <typename Reducer>
auto zeroCopyKernel(bool isUsual) {
  return isUsual ? zeroCopyReduction<Reducer, Reducer::Unrolls> : zeroCopyReduction<Reducer, false>;
}

class ZeroCopyReduction : public ZeroCopyAlgorithm {
 public:
  explicit ZeroCopyReduction(Collective collective) : ZeroCopyAlgorithm(collective) {}

  void loadKernels() const override {
    forEachReducer([]<typename Reducer>(ReducerTag<Reducer>) {
      for (const bool isUsual : {false, true}) loadKernel(zeroCopyKernel<Reducer>(isUsual));
    });
  }

 private:
  [[nodiscard]] Effort effort(const Workspace& workspace, const CollectiveCall& call) const override {
    const double ranks = workspace.ranks();
    const auto bytes = static_cast<double>(messageBytes(call, workspace.ranks()));
    const double written = call.collective == Collective::AllReduce ? bytes : bytes / ranks;
    const double crossings = call.collective == Collective::AllReduce ? 2 : 1;
    // Slices that start within a vector are read in small parts.
    const bool isSkewed =
        call.collective == Collective::ReduceScatter && call.count * sizeOf(call.type) % VectorBytes != 0;
    return {.meetings = Meetings,
            .linkBytes = crossings * (ranks - 1) / ranks * bytes,
            .stagedBytes = (isSkewed ? 4 : 1) * (bytes + written),
            .linkHops = 4};
  }

  void enqueue(const Workspace& workspace, const CollectiveCall& call) const override {
    const auto slices = SlicedReduction::of(call, workspace.ranks());
    const LaunchShape shape = stagedShapeFor(workspace, call, slices.bytes);
    const Located located = locate(workspace, call);
    const uint64_t start = workspace.rank() * slices.sliceBytes;
    const uint64_t bytes = slices.bytesOf(workspace.rank());
    const DirectReduction job{.placement = located.placement,
                              .chunking = Chunking::of(slices.sliceBytes, shape.blocks, LargestChunk),
                              .sliceOffset = start,
                              .sliceBytes = bytes,
                              .toEveryone = slices.receivers == Everyone,
                              .tileBytes = tileBytesFor(sizeOf(call.type)),
                              .rule = ReduceRule::of(call, workspace.ranks())};
    const bool isUsual = (start | bytes) % VectorBytes == 0 && fillsOneBatch(workspace.ranks());
    withReducer(call.type, call.op, [&]<typename Reducer>(ReducerTag<Reducer>) {
      launchKernel(zeroCopyKernel<Reducer>(isUsual), workspace, call, shape, job, located.windowIds);
    });
  }
};

}  // namespace

std::shared_ptr<BuiltInAlgorithm> makeZeroCopyReduction(Collective collective) {
  return std::make_shared<ZeroCopyReduction>(collective);
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
