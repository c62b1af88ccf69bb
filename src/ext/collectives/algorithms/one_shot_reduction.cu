// SPDX-License-Identifier: MIT
// The kernel and algorithm of a reduction in one shot.
#include <mscclpp/builtin/any_reducer.hpp>
#include "ext/collectives/algorithms/catalog.hpp"
#include "ext/collectives/algorithms/lean.hpp"
#include "ext/collectives/device/lean_round.hpp"
#include "ext/collectives/device/one_shot.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {
namespace {

template <typename Reducer, bool InHalves>
__global__ void __launch_bounds__(MaxThreads, BlocksPerMultiprocessor)
    oneShotReduction(const __grid_constant__ KernelArguments<OneShot> arguments) {
  const OneShot& job = arguments.job;
  const PacketRound round(arguments.ticket, arguments.team, job.tileBytes,
                          [&] { TilePart(job.tileBytes, PacketRound::warpInGrid(), job.bytes).prefetch(job.input); });
  reduceInOneShot<Reducer, InHalves>(job, round);
  round.finish();
}

template <typename Reducer>
auto oneShotKernel(bool isRagged) {
  return isRagged ? oneShotReduction<Reducer, Reducer::Unrolls> : oneShotReduction<Reducer, false>;
}

/// The general kernel is the shorter one, but takes one tile at a time. Only two ranks send enough in one shot to mind.
bool isLean(const Workspace& workspace, const CollectiveCall& call, const OneShot& job) {
  const bool isLong = job.tiles > mostWarps(workspace) / 4 * 3;
  return workspace.ranks() == 2 && isLong && hasLeanReduction(call, workspace.ranks());
}

class OneShotReduction : public BuiltInAlgorithm {
 public:
  explicit OneShotReduction(Collective collective) : BuiltInAlgorithm(collective, "one_shot") {}

  [[nodiscard]] PacketMethod packetMethod() const override { return PacketMethod::OneShot; }

  void loadKernels() const override {
    forEachReducer([]<typename Reducer>(ReducerTag<Reducer>) {
      for (const bool isRagged : {false, true}) loadKernel(oneShotKernel<Reducer>(isRagged));
    });
  }

 private:
  [[nodiscard]] size_t capacity(const Workspace& workspace, const CollectiveCall& call) const override {
    return size_t{workspace.team().layout.tilesPerSlot} * tileBytesFor(sizeOf(call.type));
  }

  [[nodiscard]] Effort effort(const Workspace& workspace, const CollectiveCall& call) const override {
    const auto bytes = static_cast<double>(messageBytes(call, workspace.ranks()));
    const double received = (workspace.ranks() - 1) * bytes * RowBytes / tileBytesFor(sizeOf(call.type));
    const double sent = call.collective == Collective::Reduce ? 0 : received;
    const auto job = OneShot::of(call, workspace.ranks());
    return {.packetHops = 1 + (isLean(workspace, call, job) ? 2 * leanHopsForTurns(workspace, job.tiles)
                                                            : hopsForTurns(workspace, job.tiles)),
            .linkBytes = received,
            .packetBytes = 2 * bytes + sent + received,
            .linkHops = 1};
  }

  void enqueue(const Workspace& workspace, const CollectiveCall& call) const override {
    const auto job = OneShot::of(call, workspace.ranks());
    const LaunchShape shape = shapeFor(workspace, call, job.needs(workspace.ranks()).warps);
    if (isLean(workspace, call, job)) {
      const auto lean = LeanJob::of({job.input, 0, job.bytes}, {job.output, 0, job.bytes}, job.bytes, job.rule);
      launchKernel(leanReductionFor(lean), workspace, call, shape, lean);
      return;
    }
    const uintptr_t bits = reinterpret_cast<uintptr_t>(job.input) | reinterpret_cast<uintptr_t>(job.output) | job.bytes;
    withReducer(call.type, call.op, [&]<typename Reducer>(ReducerTag<Reducer>) {
      launchKernel(oneShotKernel<Reducer>(bits % 8 != 0), workspace, call, shape, job);
    });
  }
};

}  // namespace

std::shared_ptr<BuiltInAlgorithm> makeOneShotReduction(Collective collective) {
  return std::make_shared<OneShotReduction>(collective);
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
