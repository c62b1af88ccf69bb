// SPDX-License-Identifier: MIT
// The kernel and algorithm of a reduction in two shots.
#include <mscclpp/builtin/any_reducer.hpp>
#include "ext/collectives/algorithms/catalog.hpp"
#include "ext/collectives/algorithms/lean.hpp"
#include "ext/collectives/device/lean_round.hpp"
#include "ext/collectives/device/two_shot.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {
namespace {

template <typename Reducer>
__global__ void __launch_bounds__(MaxThreads, BlocksPerMultiprocessor)
    twoShotReduction(const __grid_constant__ KernelArguments<TwoShot> arguments) {
  const TwoShot& job = arguments.job;
  const PacketRound round(arguments.ticket, arguments.team, job.tileBytes, [&] {
    PacketRound::prefetch(arguments.ticket, arguments.team, job.tileBytes, [&](int peer) { return job.runFor(peer); });
  });
  reduceInTwoShots<Reducer>(job, round);
  round.finish();
}

LeanJob leanJobOf(const TwoShot& job) {
  const SlicedReduction& slices = job.slices;
  const auto bytes = static_cast<uint32_t>(slices.bytes);
  const auto slice = static_cast<uint32_t>(slices.sliceBytes);
  const bool resultsTravel = slices.receivers != SlicedReduction::Owners;
  LeanJob lean =
      LeanJob::of({slices.input, slice, bytes},
                  {slices.output, resultsTravel ? slice : 0, resultsTravel ? bytes : slice}, slice, job.rule);
  lean.resultsTravel = resultsTravel;
  if (lean.kind == SliceKind::Odd && fillsOneBatch(job.rule.ranks)) lean.widen();
  return lean;
}

/// Not for a message so short that more slices than the last are cut short, or one that a slot could not hold widened.
bool isLean(const Workspace& workspace, const TwoShot& job, const CollectiveCall& call) {
  const auto slice = static_cast<uint32_t>(job.slices.sliceBytes);
  if (slice % 8 != 0 && LeanJob::widened(slice) > workspace.team().layout.tilesPerSlot * WideTileBytes) return false;
  return job.slices.bytes >= (job.rule.ranks - 1) * job.slices.sliceBytes && hasLeanReduction(call, job.rule.ranks);
}

int shotsOf(Collective collective) { return collective == Collective::ReduceScatter ? 1 : 2; }

class TwoShotReduction : public BuiltInAlgorithm {
 public:
  explicit TwoShotReduction(Collective collective)
      : BuiltInAlgorithm(collective, shotsOf(collective) == 1 ? "low_latency" : "two_shot") {}

  [[nodiscard]] PacketMethod packetMethod() const override { return PacketMethod::TwoShot; }

  void loadKernels() const override {
    forEachReducer([]<typename Reducer>(ReducerTag<Reducer>) { loadKernel(twoShotReduction<Reducer>); });
  }

 private:
  [[nodiscard]] size_t capacity(const Workspace& workspace, const CollectiveCall& call) const override {
    const size_t tiles = workspace.team().layout.tilesPerSlot / shotsOf(call.collective);
    return tiles * tileBytesFor(sizeOf(call.type)) * workspace.ranks();
  }

  [[nodiscard]] Effort effort(const Workspace& workspace, const CollectiveCall& call) const override {
    const double ranks = workspace.ranks();
    const double shots = shotsOf(call.collective);
    const auto bytes = static_cast<double>(messageBytes(call, workspace.ranks()));
    const double sent = shots * (ranks - 1) / ranks * bytes * RowBytes / tileBytesFor(sizeOf(call.type));
    const auto job = TwoShot::of(call, workspace.ranks());
    return {.packetHops = isLean(workspace, job, call) ? shots * (1 + leanHopsForTurns(workspace, job.tiles))
                                                       : shots + hopsForTurns(workspace, job.tiles),
            .linkBytes = sent,
            .packetBytes = shots * bytes + 2 * sent,
            .linkHops = shots,
            .packetPasses = shots};
  }

  void enqueue(const Workspace& workspace, const CollectiveCall& call) const override {
    const auto job = TwoShot::of(call, workspace.ranks());
    if (isLean(workspace, job, call)) {
      const LeanJob lean = leanJobOf(job);
      launchKernel(leanReductionFor(lean), workspace, call, leanShapeFor(workspace, call, lean.tiles), lean);
      return;
    }
    const LaunchShape shape = shapeFor(workspace, call, job.needs(workspace.ranks()).warps);
    withReducer(call.type, call.op, [&]<typename Reducer>(ReducerTag<Reducer>) {
      launchKernel(twoShotReduction<Reducer>, workspace, call, shape, job);
    });
  }
};

}  // namespace

std::shared_ptr<BuiltInAlgorithm> makeTwoShotReduction(Collective collective) {
  return std::make_shared<TwoShotReduction>(collective);
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
