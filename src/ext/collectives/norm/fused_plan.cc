// SPDX-License-Identifier: MIT
// How the fused kernel cuts a call. A warp's instructions are most of a small call's time, so columns are as short as
// the grid allows.
#include "ext/collectives/algorithms/built_in.hpp"
#include "ext/collectives/norm/kernels.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {
namespace {

/// Each row's warps are in any blocks. Only the longest columns may take several turns.
std::optional<FusedPlan> spreadOverGrid(const Workspace& workspace, const RmsNormCall& call, uint32_t vectors) {
  const uint64_t segments = NormJob::of(call).segments(vectors);
  LaunchShape shape = shapeFor(workspace, {.shape = call.shape}, call.tokens * segments);
  if (call.shape.threads == 0) {  // The emulator's blocks are small by default.
    const uint64_t least = smaller(divideUp(segments, shape.blocks) * WarpThreads, MaxThreads);
    shape.threads = std::max(shape.threads, static_cast<int>(least));
  }
  const uint64_t rows = shape.blocks * (shape.threads / WarpThreads) / segments;
  if (segments > WarpThreads || rows == 0 || (rows < call.tokens && vectors < MostVectors)) return std::nullopt;
  const uint64_t turns = divideUp(call.tokens, rows);
  return FusedPlan{shape, vectors, false, divideUp(call.tokens, turns), turns};
}

/// Each row's warps are in one block, and there is one turn.
std::optional<FusedPlan> keepInBlocks(const Workspace& workspace, const RmsNormCall& call, uint32_t vectors) {
  LaunchShape shape = call.shape;
  if (shape.blocks == 0) shape.blocks = workspace.settings().maxBlocks;
  const uint64_t rows = divideUp(call.tokens, shape.blocks);
  const uint64_t busy = rows * NormJob::of(call).segments(vectors) * WarpThreads;
  // The digests are best left to a block of their own, or else to a warp.
  if (call.shape.blocks == 0) shape.blocks = static_cast<int>(smaller(divideUp(call.tokens, rows) + 1, shape.blocks));
  if (shape.threads == 0) shape.threads = static_cast<int>(smaller(busy + WarpThreads, MaxThreads));
  if (busy > static_cast<uint64_t>(shape.threads)) return std::nullopt;
  return FusedPlan{shape, vectors, true, rows, 1};
}

/// Each block stages runs of whole rows, in as few turns as its slots allow.
std::optional<FusedPlan> stageInBlocks(const Workspace& workspace, const RmsNormCall& call) {
  const auto rows = NormJob::of(call);
  const uint64_t leastThreads = rows.segments(MostVectors) * WarpThreads;
  const int ranks = workspace.ranks();
  const uint64_t mostRows = largestChunk(workspace, ranks + 1, ranks) / RowBytes * RowBytes * ranks / rows.rowBytes;
  LaunchShape shape = call.shape;
  if (shape.blocks == 0) shape.blocks = workspace.settings().maxBlocks;
  if (shape.threads == 0) {
    const uint64_t usual = mostWarps(workspace) / workspace.settings().maxBlocks * WarpThreads;
    shape.threads = static_cast<int>(std::clamp<uint64_t>(leastThreads, usual, MaxThreads));
  }
  if (rows.rowBytes % VectorBytes != 0 || mostRows == 0 || leastThreads > static_cast<uint64_t>(shape.threads))
    return std::nullopt;
  const uint64_t perBlock = divideUp(rows.tokens, shape.blocks);
  const uint64_t turns = divideUp(perBlock, mostRows);
  return FusedPlan{shape, 0, true, divideUp(perBlock, turns), turns};
}

/// Up to here a multiprocessor moves a row in less time than swapping squares between blocks takes.
constexpr uint64_t ShortRowBytes = 8192;

/// Whether whole rows would leave a quarter of the blocks idle.
bool leavesBlocksIdle(const Workspace& workspace, uint64_t tokens) {
  const auto blocks = static_cast<uint64_t>(workspace.settings().maxBlocks);
  return tokens > blocks && 4 * tokens <= 3 * roundUp(tokens, blocks);
}

std::optional<FusedPlan> sendAsPackets(const Workspace& workspace, const RmsNormCall& call) {
  const auto rows = NormJob::of(call);
  std::optional<FusedPlan> plan;
  const auto consider = [&](auto make, uint32_t vectors) {
    if (plan) return;
    plan = make(workspace, call, vectors);
    if (!plan) return;
    const uint64_t tokens = divideUp(rows.tokens, plan->turns);
    plan->tilesOfAShot = divideUp(tokens * rows.segments(vectors) * packetsFor(vectors), workspace.ranks());
    if (2 * plan->turns * plan->tilesOfAShot + rows.tokens > workspace.team().layout.tilesPerSlot) plan.reset();
  };
  // The order is that of the times of 8 ranks with 16 blocks each on one H200.
  const auto halfGrid = static_cast<uint64_t>(workspace.settings().maxBlocks / 2);
  if (rows.tokens >= halfGrid || rows.rowBytes <= ShortRowBytes) consider(keepInBlocks, 2);
  if (leavesBlocksIdle(workspace, rows.tokens) && rows.rowBytes > ShortRowBytes) consider(spreadOverGrid, MostVectors);
  if (rows.tokens > halfGrid) consider(keepInBlocks, MostVectors);
  for (uint32_t vectors = 1; vectors <= MostVectors; vectors *= 2) consider(spreadOverGrid, vectors);
  return plan;
}

/// Beyond the first, staged rows are faster than packets if they keep the blocks busy, and beyond the second anyway.
constexpr uint64_t LeastStagedBytes = 704 << 10;
constexpr uint64_t MostPacketBytes = 1280 << 10;

}  // namespace

std::optional<FusedPlan> planFusedNorm(const Workspace& workspace, const RmsNormCall& call) {
  const auto rows = NormJob::of(call);
  const uint64_t bytes = rows.tokens * rows.rowBytes;
  if (workspace.spansHosts() || bytes == 0) return std::nullopt;
  if (bytes > MostPacketBytes) return stageInBlocks(workspace, call);
  const bool prefersStaging = bytes > LeastStagedBytes && !leavesBlocksIdle(workspace, rows.tokens);
  if (auto plan = prefersStaging ? stageInBlocks(workspace, call) : sendAsPackets(workspace, call)) return plan;
  return prefersStaging ? sendAsPackets(workspace, call) : stageInBlocks(workspace, call);
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
