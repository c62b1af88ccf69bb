// SPDX-License-Identifier: MIT
#include "ext/collectives/algorithms/lean.hpp"

#include <mscclpp/builtin/any_reducer.hpp>

#include "ext/collectives/device/lean_round.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {
namespace {

template <int Width, SliceKind Kind, typename Reducer>
__global__ void __launch_bounds__(MaxThreads, BlocksPerMultiprocessor)
    leanReduction(const __grid_constant__ KernelArguments<LeanJob> arguments) {
  const LeanJob& job = arguments.job;
  runLean<Width, Kind>(arguments, [&](const auto& lean) {
    if (lean.template scatter<false>() && lean.template reduce<Reducer>() && job.resultsTravel) lean.gather(job.tiles);
  });
}

template <int Width, SliceKind Kind>
__global__ void __launch_bounds__(MaxThreads, BlocksPerMultiprocessor)
    leanExchange(const __grid_constant__ KernelArguments<LeanJob> arguments) {
  runLean<Width, Kind>(arguments, [](const auto& lean) {
    if (!lean.template scatter<(Width > 2)>()) return;
    lean.keep();
    lean.gather(0);
  });
}

template <typename Reducer>
LeanKernel reductionOn(int ranks, SliceKind kind, ReducerTag<Reducer> /*tag*/) {
  if constexpr (Reducer::Unrolls) {
    if (ranks <= 4)
      return ranks <= 2 ? leanReduction<2, SliceKind::Any, Reducer> : leanReduction<4, SliceKind::Any, Reducer>;
    if (kind == SliceKind::Whole) return leanReduction<8, SliceKind::Whole, Reducer>;
    return kind == SliceKind::Cut ? leanReduction<8, SliceKind::Cut, Reducer>
                                  : leanReduction<8, SliceKind::Skewed, Reducer>;
  } else {
    return nullptr;
  }
}

LeanKernel exchangeOn(int ranks, SliceKind kind) {
  if (ranks <= 4) return ranks <= 2 ? leanExchange<2, SliceKind::Any> : leanExchange<4, SliceKind::Any>;
  if (kind == SliceKind::Whole) return leanExchange<8, SliceKind::Whole>;
  return kind == SliceKind::Odd ? leanExchange<8, SliceKind::Odd> : leanExchange<8, SliceKind::Skewed>;
}

}  // namespace

bool hasLeanReduction(const CollectiveCall& call, int ranks) {
  return call.collective != Collective::Reduce && LeanJob::suits(ranks) &&
         withReducer(call.type, call.op, []<typename Reducer>(ReducerTag<Reducer>) { return Reducer::Unrolls; });
}

bool hasLeanExchange(const CollectiveCall& call, int ranks) {
  const bool isAllToAll = call.collective == Collective::AllGather || call.collective == Collective::AllToAll;
  return isAllToAll && sizeOf(call.type) > 1 && LeanJob::suits(ranks);
}

LeanKernel leanReductionFor(const LeanJob& job) {
  return withReducer(job.rule.type, job.rule.op,
                     [&](auto tag) { return reductionOn(job.rule.ranks, job.sliceKind(), tag); });
}

LeanKernel leanExchangeFor(const LeanJob& job) { return exchangeOn(job.rule.ranks, job.sliceKind()); }

bool builtInKernelsCanOverlap() { return canOverlap(leanExchange<2, SliceKind::Any>); }

double leanHopsForTurns(const Workspace& workspace, uint32_t tiles) {
  constexpr double HopsPerTurn = 0.65;
  const uint32_t perTurn = mostWarps(workspace) * LeanJob::rowsFor(workspace.ranks());
  return tiles > perTurn ? HopsPerTurn * (divideUp(tiles, perTurn) - 1) : 0;
}

LaunchShape leanShapeFor(const Workspace& workspace, const CollectiveCall& call, uint32_t tiles) {
  LaunchShape shape = shapeFor(workspace, call, tiles);
  // Measured on 8 ranks that share a GPU: the shortest calls end sooner in half as many blocks of twice the size.
  const bool isCrowded = !OnEmulator && workspace.settings().ranksPerGpu > FullBatch / 2;
  if (isCrowded && call.shape.blocks == 0) {
    const LaunchShape unasked = call.shape.threads == 0 ? shape : shapeFor(workspace, {}, tiles);
    if (unasked.threads < MaxThreads / 2) {
      shape.blocks = divideUp(unasked.blocks * unasked.threads, MaxThreads / 2);
      if (call.shape.threads == 0) shape.threads = MaxThreads / 2;
    }
  }
  // A reduce-scatter whose slices are not whole words needs all its warps to hide their loads.
  const bool hidesLoads = call.collective == Collective::ReduceScatter && call.count * sizeOf(call.type) % 8 != 0;
  // With so many packets for one cache, polls that come too early fetch lines from memory which are about to be
  // written.
  const bool crowdsCache = workspace.settings().ranksPerGpu > 5 && !hidesLoads && shape.threads == MaxThreads &&
                           tiles > static_cast<uint32_t>(shape.blocks) * MaxThreads / WarpThreads;
  if (crowdsCache && call.shape.threads == 0) shape.threads /= 2;
  return shape;
}

void loadLeanKernels(int ranks) {
  if (!LeanJob::suits(ranks)) return;
  for (const SliceKind kind : {SliceKind::Whole, SliceKind::Cut, SliceKind::Skewed, SliceKind::Odd}) {
    loadKernel(exchangeOn(ranks, kind));
    forEachReducer([&](auto tag) {
      if (const LeanKernel kernel = reductionOn(ranks, kind, tag)) loadKernel(kernel);
    });
  }
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
