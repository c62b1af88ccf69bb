// SPDX-License-Identifier: MIT
// The kernel that sums, adds the residual and normalises. The warps of a row swap their sums of squares through shared
// memory if they are in one block, and otherwise as packets; see SegmentRound.
#include "ext/collectives/algorithms/built_in.hpp"
#include "ext/collectives/norm/column.hpp"
#include "ext/collectives/norm/kernels.hpp"
#include "ext/collectives/norm/segment_round.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {
namespace {

struct FusedNorm {
  NormJob rows;
  SegmentLayout layout;
  Divisor segments;  ///< Of a row.
  uint32_t allSegments;
  uint32_t busyWarps;  ///< Of the grid, or of each block if it keeps its rows.
  uint32_t vectors;
  bool keepsRowsInBlocks;
};

/// One warp's way through the kernel. Unless it `IsWhole`, the job says how many vectors a column has.
template <typename Format, int Vectors, bool IsWhole, int Ranks>
class FusedWarp {
 public:
  MSCCLPP_DEVICE_INLINE explicit FusedWarp(const KernelArguments<FusedNorm>& arguments)
      : job_(arguments.job),
        segment_(firstSegment()),
        round_(arguments.ticket, arguments.team, job_.layout, vectors(), [&] {
          if (isBusy()) loadInput();
        }) {}

  MSCCLPP_DEVICE_INLINE void run() {
    bool owesBarrier = job_.keepsRowsInBlocks;
    MSCCLPP_NO_UNROLL
    while (isBusy() && normalise(owesBarrier)) {
      segment_ += job_.busyWarps;
      round_.nextTurn();
      if (!IsLong || job_.keepsRowsInBlocks || !isBusy()) break;
      loadInput();
    }
    // Warps that are idle or have failed meet the others from here, so that no column stays in registers for them.
    if (owesBarrier) __syncthreads_and(static_cast<int>(!isBusy()));
    round_.finishRounds();
  }

 private:
  using Values = ColumnValues<Format, Vectors>;
  static constexpr bool IsLong = Vectors == MostVectors;

  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t firstSegment() const {
    const uint32_t warp = job_.keepsRowsInBlocks ? warpInBlock() : PacketRound::warpInGrid();
    if (warp >= job_.busyWarps) return job_.allSegments;
    return job_.keepsRowsInBlocks ? blockIdx.x * job_.busyWarps + warp : warp;
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t vectors() const { return IsWhole ? Vectors : job_.vectors; }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool isBusy() const { return segment_ < job_.allSegments; }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t token() const { return job_.segments.quotient(segment_); }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t segmentInTurn() const {
    return segment_ - round_.turn() * job_.busyWarps;
  }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t segmentInRow() const { return segment_ - token() * job_.segments.value; }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE Column<Format, Vectors, IsWhole> column() const {
    return {job_.rows, token(), segmentInRow(), vectors()};
  }

  MSCCLPP_DEVICE_INLINE void loadInput() { values_ = column().load(job_.rows.input); }

  /// After a wait: working addresses out anew costs the longest columns less than keeping them would.
  MSCCLPP_DEVICE_INLINE void forgetAddresses() {
    if (IsLong) segment_ = arch::opaque(segment_);
  }

  /// Polling leaves the longest columns too few registers, so they spend the waits in shared memory.
  MSCCLPP_DEVICE_INLINE static uint4& shelf(int index) {
    __shared__ uint4 vectors[Vectors][MaxThreads];
    static_assert(sizeof(vectors) < detail::MostBlockSharedBytes);
    return vectors[index][threadIdx.x];
  }
  MSCCLPP_DEVICE_INLINE static void putAside(const Values& values) {
    MSCCLPP_UNROLL
    for (int index = 0; index < Vectors && IsLong; ++index) shelf(index) = values.vector(index);
  }
  MSCCLPP_DEVICE_INLINE static void takeBack(Values& values) {
    MSCCLPP_UNROLL
    for (int index = 0; index < Vectors && IsLong; ++index) values.setVector(index, shelf(index));
  }

  /// One segment. With long columns this only just fits the registers: after a change, look at `-Xptxas -v`.
  MSCCLPP_DEVICE_INLINE bool normalise(bool& owesBarrier) {
    uint4 kept{};
    if (!round_.contribute(segmentInTurn(), values_, kept)) return false;
    Values residual;
    Values weights;
    const auto loadOperands = [&] {
      residual = column().load(job_.rows.residual);
      if (!IsLong) weights = column().loadWeights();
    };
    forgetAddresses();
    loadOperands();
    putAside(residual);
    Values row;
    const auto reloadOperands = [&] {
      if (!IsLong) loadOperands();
    };
    if (!round_.awaitSums(segmentInTurn(), kept, row, reloadOperands)) return false;
    takeBack(residual);
    row.add(residual);
    putAside(row);
    forgetAddresses();
    column().store(job_.rows.residualOutput, row);
    if (IsLong) weights = column().loadWeights();

    float squares = row.sumOfSquares();
    if (job_.keepsRowsInBlocks) {
      __shared__ float posted[MaxThreads / WarpThreads];
      if (laneInWarp() == 0) posted[warpInBlock()] = squares;
      owesBarrier = false;
      if (__syncthreads_and(1) == 0) return false;
      squares = laneInWarp() < job_.segments.value ? posted[warpInBlock() - segmentInRow() + laneInWarp()] : 0;
    } else {
      round_.postSquares(token(), segmentInRow(), squares);
      const auto reload = [&] {
        forgetAddresses();
        if (!IsLong) row = column().load(job_.rows.residualOutput);
        weights = column().loadWeights();
      };
      if (!round_.awaitSquares(token(), job_.segments.value, squares, reload)) return false;
    }
    const float scale = column().loadScale();
    const float factor = normFactor(job_.rows, sumOverLanes(squares));
    takeBack(row);
    row.normalise(factor, weights);
    forgetAddresses();
    column().storeOutput(row, scale);
    return true;
  }

  const FusedNorm& job_;
  uint32_t segment_;
  Values values_{};
  SegmentRound<Format, Vectors, Ranks> round_;
};

template <typename Format, int Vectors, bool IsWhole, int Ranks>
__global__ void __launch_bounds__(MaxThreads, BlocksPerMultiprocessor)
    fusedNorm(const __grid_constant__ KernelArguments<FusedNorm> arguments) {
  FusedWarp<Format, Vectors, IsWhole, Ranks>(arguments).run();
}

template <typename Format, int Ranks>
auto wholeKernelFor(uint32_t vectors) {
  if (vectors == 1) return fusedNorm<Format, 1, true, Ranks>;
  return vectors == 2 ? fusedNorm<Format, 2, true, Ranks> : fusedNorm<Format, MostVectors, true, Ranks>;
}

/// Those for the same `vectors` send the same packets, so each rank may take the one that suits its buffers.
template <typename Format>
auto fusedKernelFor(uint32_t vectors, bool isWhole, int ranks) {
  if constexpr (IsCommonFormat<Format>) {
    if (isWhole && ranks == FullBatch) return wholeKernelFor<Format, FullBatch>(vectors);
    if (isWhole) return wholeKernelFor<Format, AnyRanks>(vectors);
  }
  return fusedNorm<Format, MostVectors, false, AnyRanks>;
}

}  // namespace

void launchFusedNorm(const CallTicket& ticket, const Workspace& workspace, const FusedPlan& plan,
                     const RmsNormCall& call) {
  const auto rows = NormJob::of(call);
  const auto segments = static_cast<uint32_t>(rows.segments(plan.vectors));
  const FusedNorm job{.rows = rows,
                      .layout = {Divisor::of(workspace.ranks()),
                                 static_cast<uint32_t>(plan.tilesOfAShot * workspace.ranks() * RowBytes),
                                 static_cast<uint32_t>(2 * plan.turns)},
                      .segments = Divisor::of(segments),
                      .allSegments = static_cast<uint32_t>(rows.tokens) * segments,
                      .busyWarps = static_cast<uint32_t>(plan.rowsAtOnce) * segments,
                      .vectors = plan.vectors,
                      .keepsRowsInBlocks = plan.keepsRowsInBlocks};
  withNormFormat(call.type, [&]<typename Format>(Format) {
    launchUnder(ticket, fusedKernelFor<Format>(plan.vectors, rows.hasWholeVectors(), workspace.ranks()), workspace,
                plan.shape, call.stream, job);
  });
}

void loadFusedNormKernels(int ranks) {
  forEachNormFormat([&]<typename Format>(Format) {
    loadKernel(fusedKernelFor<Format>(MostVectors, false, ranks));
    for (uint32_t vectors = 1; vectors <= MostVectors; vectors *= 2) {
      loadKernel(fusedKernelFor<Format>(vectors, true, ranks));
    }
  });
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
