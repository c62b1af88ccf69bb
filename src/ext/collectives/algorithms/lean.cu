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
  constexpr bool MayGather = Kind != SliceKind::WidenedWords && Kind != SliceKind::WidenedHalves;
  runLean<Width, Kind>(arguments, [&](const auto& lean) {
    if (!lean.template scatter<false>() || !lean.template reduce<Reducer>()) return;
    if (MayGather && arguments.job.resultsTravel) lean.gather(arguments.job.tiles);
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
  using enum SliceKind;
  if constexpr (Reducer::Unrolls) {
    if (ranks <= 2) return leanReduction<2, Any, Reducer>;
    if (ranks <= 4) return kind == Odd ? leanReduction<4, Skewed, Reducer> : leanReduction<4, Any, Reducer>;
    if (kind == Whole) return leanReduction<8, Whole, Reducer>;
    if (kind == Cut) return leanReduction<8, Cut, Reducer>;
    if (kind == WidenedWords) return leanReduction<8, WidenedWords, Reducer>;
    return kind == WidenedHalves ? leanReduction<8, WidenedHalves, Reducer> : leanReduction<8, Skewed, Reducer>;
  } else {
    return nullptr;
  }
}

LeanKernel exchangeOn(int ranks, SliceKind kind) {
  using enum SliceKind;
  if (ranks <= 4) return ranks <= 2 ? leanExchange<2, Any> : leanExchange<4, Any>;
  if (kind == Whole) return leanExchange<8, Whole>;
  if (kind == Lined) return leanExchange<8, Lined>;
  return kind == Odd ? leanExchange<8, Odd> : leanExchange<8, Skewed>;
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
  return withReducer(job.rule.type, job.rule.op, [&](auto tag) { return reductionOn(job.rule.ranks, job.kind, tag); });
}

LeanKernel leanExchangeFor(const LeanJob& job) { return exchangeOn(job.rule.ranks, job.kind); }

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
  // With so many packets for one cache, polls that come too early fetch lines from memory which are about to be
  // written. So about half the warps share the tiles out, in even turns.
  const uint32_t allWarps = static_cast<uint32_t>(shape.blocks) * MaxThreads / WarpThreads;
  if (workspace.settings().ranksPerGpu > 5 && call.shape.threads == 0 && shape.threads == MaxThreads &&
      tiles > allWarps) {
    const uint32_t turns = (2 * tiles + allWarps / 2) / allWarps;
    shape.threads = static_cast<int>(divideUp(tiles, turns * shape.blocks) * WarpThreads);
  }
  return shape;
}

void loadLeanKernels(int ranks) {
  if (!LeanJob::suits(ranks)) return;
  using enum SliceKind;
  for (const SliceKind kind : {Whole, Cut, Skewed, Odd, WidenedWords, WidenedHalves, Lined}) {
    loadKernel(exchangeOn(ranks, kind));
    forEachReducer([&](auto tag) {
      if (const LeanKernel kernel = reductionOn(ranks, kind, tag)) loadKernel(kernel);
    });
  }
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
