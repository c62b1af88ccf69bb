// SPDX-License-Identifier: MIT
// A pipeline for any size. In each interval of its Lane a block pushes one chunk of every slice to the slice's owner,
// reduces the chunk that it was pushed one interval before, and pulls the results of the interval before that.
//
// A slot holds a chunk from each rank and then the result. Where this rank's own chunk is not whole aligned vectors it
// goes through the slot like a peer's, so the reduction itself never meets a ragged buffer.
#include <mscclpp/arch/arithmetic.hpp>
#include <mscclpp/builtin/any_reducer.hpp>
#include <mscclpp/builtin/rows.hpp>
#include "ext/collectives/algorithms/catalog.hpp"
#include "ext/collectives/algorithms/staged_reduction.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {
namespace {

/// If it `FillsBatch`, it has only the code for such ranks, which leaves it more registers.
template <typename Reducer, bool FillsBatch>
class Pipeline {
 public:
  MSCCLPP_DEVICE_INLINE Pipeline(const Staged& job, Lane& lane, const uint64_t* scalars)
      : job_(job), lane_(lane), reducer_(job.rule, scalars) {}

  MSCCLPP_DEVICE_INLINE void run() {
    const uint64_t steps = job_.chunking.steps;
    if (steps == 0) return;
    const bool resultsTravel = job_.slices.receivers != SlicedReduction::Owners;
    MSCCLPP_NO_UNROLL
    for (uint64_t step = 0;; ++step) {
      // The push comes last, so that what it stages waits in the cache for the shortest time.
      if (step >= 2 && resultsTravel) pull(job_.chunking.offset(step - 2));
      if (step >= 1 && step <= steps) reduce(job_.chunking.offset(step - 1));
      if (step < steps) push(job_.chunking.offset(step));
      if (step == (resultsTravel ? steps + 1 : steps) || !lane_.meetSoundly()) return;
    }
  }

 private:
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t chunkBytes() const { return job_.chunking.chunkBytes; }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t placeOf(int contributor) const { return contributor * chunkBytes(); }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t placeOfResult() const { return placeOf(lane_.ranks()); }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t bytesAt(int owner, uint64_t offset) const {
    return static_cast<uint32_t>(bytesWithin(job_.bytesOf(owner), offset, chunkBytes()));
  }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE char* ownOutput() const {
    return job_.outputOf(lane_.rank()) - job_.skewOf(lane_.rank());
  }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool isWholeVectors(const char* ownSlice, uint64_t offset) const {
    return isAligned(ownSlice, VectorBytes) && (offset != 0 || job_.skewOf(lane_.rank()) == 0) &&
           bytesAt(lane_.rank(), offset) % VectorBytes == 0;
  }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool comesStraightIn(uint64_t offset) const {
    return isWholeVectors(job_.inputOf(lane_.rank()), offset);
  }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool goesStraightOut(uint64_t offset) const {
    return isWholeVectors(ownOutput(), offset);
  }

  MSCCLPP_DEVICE_INLINE void push(uint64_t offset) const {
    const int rank = lane_.rank();
    if (!includes(job_.slices.contributors, rank) || !lane_.mayPublish()) return;
    Lane::stage(lane_.ranks() - (comesStraightIn(offset) ? 1 : 0), chunkBytes(), [&](int nth) {
      const int owner = nthPeer(rank, lane_.ranks(), nth);
      return job_.withoutSkew(
          owner, offset, {lane_.outgoing(owner) + placeOf(rank), job_.inputOf(owner) + offset, bytesAt(owner, offset)});
    });
  }

  MSCCLPP_DEVICE_INLINE void pull(uint64_t offset) const {
    const int rank = lane_.rank();
    if (!includes(job_.slices.receivers, rank)) return;
    Lane::unstage(lane_.ranks() - (goesStraightOut(offset) ? 1 : 0), chunkBytes(), [&](int nth) {
      const int owner = nthPeer(rank, lane_.ranks(), nth);
      return Move{job_.outputOf(owner) + offset, lane_.incoming(owner) + placeOfResult(), bytesAt(owner, offset)};
    });
  }

  MSCCLPP_DEVICE_INLINE void reduce(uint64_t offset) const {
    const int rank = lane_.rank();
    char* slot = lane_.incoming(rank);
    const char* own = comesStraightIn(offset) ? job_.inputOf(rank) + offset : slot + placeOf(rank);
    const bool isDirect = job_.slices.keepsOwnSlice(rank) && goesStraightOut(offset);
    char* output = isDirect ? ownOutput() + offset : nullptr;
    char* result = lane_.outgoing(rank) + placeOfResult();

    const auto sourceOf = [&](int nth) {
      const int contributor = std::is_same_v<Reducer, Identity> ? job_.slices.contributors : nth;
      // Working the addresses out for each vector costs less than keeping them would.
      return contributor == rank ? own : slot + contributor * arch::opaque(chunkBytes());
    };
    const auto emit = [&](uint32_t at, uint4 value) {
      if (output != nullptr) arch::storeStreaming(output + at, value);
      if (job_.slices.receivers != SlicedReduction::Owners) {
        arch::storeForPeer(result + at, value);
      } else if (output == nullptr && !std::is_same_v<Reducer, Identity>) {
        job_.storeResult<std::conditional_t<Reducer::Unrolls, uint16_t, uint8_t>>(rank, offset, at, value);
      }
    };
    if constexpr (FillsBatch) {
      reduceOneBatch(reducer_, lane_.ranks(), bytesAt(rank, offset), sourceOf, emit);
    } else {
      reduceRows(reducer_, lane_.ranks(), bytesAt(rank, offset), sourceOf, emit);
    }
  }

  const Staged& job_;
  Lane& lane_;
  Reducer reducer_;
};

template <typename Reducer, bool FillsBatch>
__global__ void __launch_bounds__(MaxThreads, BlocksPerMultiprocessor)
    stagedReduction(const __grid_constant__ KernelArguments<Staged> arguments) {
  runInLane(arguments, [&](Lane& lane) {
    const ReduceRule& rule = arguments.job.rule;
    __shared__ uint64_t scalars[MaxRanksPerHost];
    const bool needsScalars = std::is_same_v<Reducer, AnyReducer> && rule.op == ReduceOp::PreMulSum;
    const bool goesOn =
        !needsScalars || lane.share(rule.loadScalar(), [&](int rank, uint64_t scalar) { scalars[rank] = scalar; });
    if (goesOn) Pipeline<Reducer, FillsBatch>(arguments.job, lane, scalars).run();
  });
}

template <typename Reducer>
StagedKernel generalKernel(bool fillsBatch) {
  return fillsBatch ? stagedReduction<Reducer, Reducer::Unrolls> : stagedReduction<Reducer, false>;
}

class StagedReduction : public BuiltInAlgorithm {
 public:
  explicit StagedReduction(Collective collective)
      : BuiltInAlgorithm(collective, collective == Collective::Broadcast ? "relayed" : "staged") {}

  void loadKernels() const override {
    forEachReducer([]<typename Reducer>(ReducerTag<Reducer>) {
      for (const bool fillsBatch : {false, true}) loadKernel(generalKernel<Reducer>(fillsBatch));
    });
    loadKernel(stagedReduction<Identity, false>);
  }

 private:
  static LaunchShape shapeOf(const Workspace& workspace, const CollectiveCall& call) {
    return stagedShapeFor(workspace, call, messageBytes(call, workspace.ranks()));
  }

  /// Among fewer ranks, the others would have more to do than the root has with a slice.
  static int ownersOf(const CollectiveCall& call, int ranks) {
    return call.collective == Collective::Reduce && ranks >= 4 ? ranks - 1 : ranks;
  }

  static Staged jobOf(const Workspace& workspace, const CollectiveCall& call) {
    const int ranks = workspace.ranks();
    const int owners = ownersOf(call, ranks);
    const auto slices = SlicedReduction::of(call, owners);
    const uint32_t chunk = largestChunk(workspace, ranks + 1, ranks);
    const uint32_t mostSkew = slices.sliceBytes % VectorBytes != 0 ? VectorBytes - 1 : 0;
    return {slices, Chunking::of(slices.sliceBytes + mostSkew, shapeOf(workspace, call).blocks, chunk),
            ReduceRule::of(call, ranks), owners < ranks ? call.root : ranks};
  }

  /// A short call ends sooner if all its warps take two turns than if a few do, behind the others' stores.
  static int threadsForEvenTurns(const Staged& job, int most) {
    const uint32_t pieces = (job.rule.ranks - 1) * divideUp(job.chunking.chunkBytes, PieceBytes);
    const uint32_t rows = divideUp(job.chunking.chunkBytes, RowBytes);
    const auto inOneTurn = static_cast<int>(std::max(pieces, rows) * WarpThreads);
    if (!job.chunking.isShort() || !fillsOneBatch(job.rule.ranks) || inOneTurn <= most) return most;
    return smaller(static_cast<int>(roundUp(inOneTurn / 2, WarpThreads)), most);
  }

  [[nodiscard]] Effort effort(const Workspace& workspace, const CollectiveCall& call) const override {
    const double ranks = workspace.ranks();
    const auto bytes = static_cast<double>(messageBytes(call, workspace.ranks()));
    const double others = (ranks - 1) / ranks * bytes;
    const auto steps = static_cast<double>(jobOf(workspace, call).chunking.steps);
    if (call.collective == Collective::ReduceScatter) {
      return {
          .meetings = steps, .linkBytes = others, .stagedBytes = bytes + 2 * others + bytes / ranks, .linkHops = steps};
    }
    if (call.collective == Collective::Broadcast)
      return {.meetings = steps + 1, .linkBytes = 2 * others, .stagedBytes = 4 * bytes, .linkHops = 3 * steps + 1};
    return {.meetings = steps + 1,
            .linkBytes = ownersOf(call, workspace.ranks()) < workspace.ranks() ? bytes : 2 * others,
            .stagedBytes = 2 * bytes + 3 * others + bytes / ranks,
            .linkHops = 1 + hopsOfPulls(steps, call.collective == Collective::Reduce)};
  }

  void enqueue(const Workspace& workspace, const CollectiveCall& call) const override {
    LaunchShape shape = shapeOf(workspace, call);
    const Staged job = jobOf(workspace, call);
    if (call.collective == Collective::Broadcast) {
      launchKernel(stagedReduction<Identity, false>, workspace, call, shape, job);
      return;
    }
    if (const StagedKernel aligned = alignedReductionFor(job)) {
      if (call.shape.threads == 0) shape.threads = threadsForEvenTurns(job, shape.threads);
      launchKernel(aligned, workspace, call, shape, job);
      return;
    }
    withReducer(call.type, call.op, [&]<typename Reducer>(ReducerTag<Reducer>) {
      launchKernel(generalKernel<Reducer>(fillsOneBatch(workspace.ranks())), workspace, call, shape, job);
    });
  }
};

}  // namespace

std::shared_ptr<BuiltInAlgorithm> makeStagedReduction(Collective collective) {
  return std::make_shared<StagedReduction>(collective);
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
