// SPDX-License-Identifier: MIT
// The staged allreduce with the norm as its epilogue, for large messages. In each step a block takes a run of whole
// rows, of which every rank reduces a part. So the sums that it pulls are whole rows again, and never go to memory.
//
// The slots are used as in algorithms/staged_reduction.cu: a part from each rank, and then the result.
#include <mscclpp/builtin/rows.hpp>

#include "ext/collectives/algorithms/built_in.hpp"
#include "ext/collectives/device/lane.hpp"
#include "ext/collectives/norm/column.hpp"
#include "ext/collectives/norm/kernels.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {
namespace {

struct StagedNorm {
  NormJob rows;
  Chunking chunking;    ///< A chunk is one rank's part of a run.
  Divisor unitsOfPart;  ///< In RowBytes.
  Divisor segments;     ///< Of a row.
  uint32_t tokensOfRun;
};

template <typename Format, bool IsWhole>
class NormPipeline {
 public:
  MSCCLPP_DEVICE_INLINE NormPipeline(const StagedNorm& job, Lane& lane) : job_(job), lane_(lane) {}

  MSCCLPP_DEVICE_INLINE void run() {
    const auto steps = static_cast<uint32_t>(job_.chunking.steps);
    MSCCLPP_NO_UNROLL
    for (uint32_t step = 0;; ++step) {
      if (step >= 2) pull(runAt(step - 2));
      if (step >= 1 && step <= steps) reduce(runAt(step - 1));
      if (step < steps && lane_.mayPublish()) push(runAt(step));
      if (step == steps + 1 || !lane_.meetSoundly()) return;
    }
  }

 private:
  struct Rows {
    uint64_t first;
    uint32_t count;
  };

  [[nodiscard]] MSCCLPP_DEVICE_INLINE Rows runAt(uint32_t step) const {
    const uint64_t first = (uint64_t{step} * gridDim.x + blockIdx.x) * job_.tokensOfRun;
    return {first, static_cast<uint32_t>(bytesWithin(job_.rows.tokens, first, job_.tokensOfRun))};
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t rowBytes() const { return static_cast<uint32_t>(job_.rows.rowBytes); }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t placeOf(uint32_t rank) const { return rank * job_.chunking.chunkBytes; }

  /// From this rank's input to the owner's slot.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE Move partFor(int owner, Rows rows) const {
    return {lane_.outgoing(owner) + placeOf(lane_.rank()), job_.rows.input + rows.first * rowBytes() + placeOf(owner),
            bytesWithin(rows.count * rowBytes(), placeOf(owner), job_.chunking.chunkBytes)};
  }

  MSCCLPP_DEVICE_INLINE void push(Rows rows) const {
    const auto moveOf = [&](int owner) { return partFor(owner, rows); };
    if constexpr (IsWhole) {
      lane_.copyForPeers<arch::loadStreaming, arch::storeForPeer>(job_.chunking.chunkBytes, moveOf);
    } else {
      Lane::stage(lane_.ranks(), job_.chunking.chunkBytes, moveOf);
    }
  }

  MSCCLPP_DEVICE_INLINE void reduce(Rows rows) const {
    const int rank = lane_.rank();
    const Move own = partFor(rank, rows);
    const char* slot = lane_.incoming(rank);
    char* result = lane_.outgoing(rank) + placeOf(lane_.ranks());
    const ReduceRule rule{.op = ReduceOp::Sum};
    reduceRows(
        FloatSum<Format>(rule), lane_.ranks(), own.bytes,
        [&](int from) { return IsWhole && from == rank ? own.source : slot + from * arch::opaque(placeOf(1)); },
        [&](uint32_t at, uint4 sum) { arch::storeForPeer(result + at, sum); });
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint4 sumAt(uint32_t inRun) const {
    const uint32_t owner = job_.unitsOfPart.quotient(inRun / RowBytes);
    return arch::loadOnce(lane_.incoming(static_cast<int>(owner)) + (placeOf(lane_.ranks() - owner) + inRun));
  }

  /// As many rows at a time as the block has warps for. Their sums of squares alternate between two places.
  MSCCLPP_DEVICE_INLINE void pull(Rows rows) const {
    __shared__ float posted[2][MaxThreads / WarpThreads];
    const uint32_t atOnce = job_.segments.quotient(warpsInBlock());
    const uint32_t place = job_.segments.quotient(warpInBlock());
    const uint32_t firstWarp = place * job_.segments.value;
    MSCCLPP_NO_UNROLL
    for (uint32_t first = 0, side = 0; first < rows.count; first += atOnce, side ^= 1U) {
      const uint32_t row = first + place;
      const bool isBusy = place < atOnce && row < rows.count;
      const Column<Format, MostVectors, IsWhole> column(job_.rows, rows.first + row, warpInBlock() - firstWarp,
                                                        isBusy ? MostVectors : 0);
      auto values = column.collect([&](uint32_t inRow) { return sumAt(row * rowBytes() + inRow); });
      values.add(column.load(job_.rows.residual));
      column.store(job_.rows.residualOutput, values);
      const auto weights = column.loadWeights();
      const float scale = column.loadScale();
      const float ofSegment = values.sumOfSquares();
      if (laneInWarp() == 0) posted[side][warpInBlock()] = ofSegment;
      __syncthreads();
      const bool hasTerm = isBusy && laneInWarp() < job_.segments.value;
      values.normalise(normFactor(job_.rows, sumOverLanes(hasTerm ? posted[side][firstWarp + laneInWarp()] : 0.0F)),
                       weights);
      column.storeOutput(values, scale);
    }
  }

  const StagedNorm& job_;
  Lane& lane_;
};

template <typename Format, bool IsWhole>
__global__ void __launch_bounds__(MaxThreads, BlocksPerMultiprocessor)
    stagedNorm(const __grid_constant__ KernelArguments<StagedNorm> arguments) {
  runInLane(arguments, [&](Lane& lane) { NormPipeline<Format, IsWhole>(arguments.job, lane).run(); });
}

/// Both use the slots alike, so each rank may take the one that suits its buffers.
template <typename Format>
auto stagedKernelFor(bool isWhole) {
  return isWhole ? stagedNorm<Format, IsCommonFormat<Format>> : stagedNorm<Format, false>;
}

}  // namespace

void launchStagedNorm(const CallTicket& ticket, const Workspace& workspace, const FusedPlan& plan,
                      const RmsNormCall& call) {
  const auto rows = NormJob::of(call);
  const auto units = static_cast<uint32_t>(divideUp(plan.rowsAtOnce * rows.rowBytes, workspace.ranks() * RowBytes));
  const StagedNorm job{.rows = rows,
                       .chunking = {units * RowBytes, plan.turns},
                       .unitsOfPart = Divisor::of(units),
                       .segments = Divisor::of(static_cast<uint32_t>(rows.segments(MostVectors))),
                       .tokensOfRun = static_cast<uint32_t>(plan.rowsAtOnce)};
  withNormFormat(call.type, [&]<typename Format>(Format) {
    launchUnder(ticket, stagedKernelFor<Format>(rows.hasWholeVectors()), workspace, plan.shape, call.stream, job);
  });
}

void loadStagedNormKernels() {
  forEachNormFormat([]<typename Format>(Format) {
    for (const bool isWhole : {false, true}) loadKernel(stagedKernelFor<Format>(isWhole));
  });
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
