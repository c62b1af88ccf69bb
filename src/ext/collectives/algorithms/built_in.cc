// SPDX-License-Identifier: MIT
#include "ext/collectives/algorithms/built_in.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "ext/collectives/device/lane.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {
namespace {

/// A thread costs the emulator a fiber.
constexpr uint64_t DefaultWarpsPerBlock = (OnEmulator ? 64 : MaxThreads) / WarpThreads;

/// With fewer, a block's start costs more than its multiprocessor adds.
constexpr uint64_t LeastWarpsPerBlock = OnEmulator ? 2 : 4;

constexpr uint64_t LeastWarpsOnSharedGpu = 16 * LeastWarpsPerBlock;

/// What all blocks on a GPU stage in one step. Larger steps need fewer meetings, but two must stay in L2 beside the
/// buffers that stream past.
constexpr uint32_t StagedBytesPerGpu = 16 << 20;

constexpr uint64_t LeastStagedBytesPerBlock = OnEmulator ? 1024 : 8192;

}  // namespace

BuiltInAlgorithm::BuiltInAlgorithm(Collective collective, std::string_view method, Numerics numerics)
    : Algorithm({.name = fmt::format("{}_{}", toString(collective), method),
                 .collective = toString(collective),
                 .numerics = numerics}),
      id_(detail::hashAlgorithmName(name())) {}

std::string BuiltInAlgorithm::whyNot(const std::shared_ptr<Communicator>& comm, const CollectiveCall& call) const {
  if (std::string reason = Algorithm::whyNot(comm, call); !reason.empty()) return reason;
  const auto workspace = Workspace::of(*comm);
  const auto [blocks, threads] = call.shape;
  if (blocks > workspace->settings().maxBlocks) {
    return fmt::format("{} blocks are more than the {} that each rank may have (MSCCLPP_MAX_BLOCKS)", blocks,
                       workspace->settings().maxBlocks);
  }
  if (threads > MaxThreads || threads % WarpThreads != 0) {
    return fmt::format("a block's threads must be a multiple of {} up to {}, not {}", WarpThreads, MaxThreads, threads);
  }
  if (isForSeveralHosts() != workspace->spansHosts()) {
    return workspace->spansHosts() ? "it works within one host" : "it is for jobs on several hosts";
  }
  if (const char* objection = objectionToBuffers(*workspace, call)) return objection;
  const size_t bytes = messageBytes(call, workspace->ranks());
  if (const size_t most = capacity(*workspace, call); bytes > most) {
    return fmt::format("its scratch (MSCCLPP_SCRATCH_BYTES) has room for {} bytes, not {}", most, bytes);
  }
  return {};
}

double BuiltInAlgorithm::estimate(const std::shared_ptr<Communicator>& comm, const CollectiveCall& call) const {
  const auto workspace = Workspace::of(*comm);
  if (isForSeveralHosts() != workspace->spansHosts()) return NoEstimate;
  if (messageBytes(call, workspace->ranks()) > capacity(*workspace, call)) return NoEstimate;
  if (objectionToBuffers(*workspace, call) != nullptr) return NoEstimate;
  Effort work = effort(*workspace, call);
  // Even with nothing to move, a kernel waits for the digests. Packet kernels are the lightest way to do just that.
  if (work.packetHops == 0) work.meetings = std::max(work.meetings, 1.0);
  return estimateMicroseconds(work, workspace->settings(), workspace->usesRdma());
}

std::vector<LaunchShape> BuiltInAlgorithm::launchShapes(const std::shared_ptr<Communicator>& comm,
                                                        const CollectiveCall& /*call*/) const {
  std::vector<LaunchShape> shapes{LaunchShape{}};
  for (int blocks = Workspace::of(*comm)->settings().maxBlocks; blocks > 0; blocks /= 2) {
    for (int threads = MaxThreads; threads >= MaxThreads / 4; threads /= 2) shapes.push_back({blocks, threads});
  }
  return shapes;
}

const char* BuiltInAlgorithm::objectionToBuffers(const Workspace& /*workspace*/, const CollectiveCall& /*call*/) const {
  return nullptr;
}

size_t BuiltInAlgorithm::capacity(const Workspace& /*workspace*/, const CollectiveCall& /*call*/) const {
  return std::numeric_limits<size_t>::max();
}

uint32_t mostWarps(const Workspace& workspace) {
  return workspace.settings().maxBlocks * (workspace.isDescribed() ? MaxThreads / WarpThreads : DefaultWarpsPerBlock);
}

LaunchShape shapeFor(const Workspace& workspace, const CollectiveCall& call, uint64_t warps) {
  ++warps;  // One more has only the digests to see to.
  // Measured where ranks share a GPU: the shortest calls end sooner if their few warps lie in a grid that is mostly
  // idle.
  if (!OnEmulator && workspace.settings().ranksPerGpu > 1) warps = std::max(warps, LeastWarpsOnSharedGpu);
  LaunchShape shape = call.shape;
  if (shape.blocks == 0) {
    shape.blocks = static_cast<int>(smaller(divideUp(warps, LeastWarpsPerBlock), workspace.settings().maxBlocks));
  }
  if (shape.threads == 0) {
    shape.threads = static_cast<int>(smaller(divideUp(warps, shape.blocks), DefaultWarpsPerBlock) * WarpThreads);
  }
  return shape;
}

double BuiltInAlgorithm::hopsForTurns(const Workspace& workspace, uint64_t tiles) {
  constexpr double HopsPerTurn = 0.4;
  const uint64_t turns = divideUp(tiles, mostWarps(workspace));
  return turns > 1 ? HopsPerTurn * static_cast<double>(turns - 1) : 0;
}

LaunchShape BuiltInAlgorithm::stagedShapeFor(const Workspace& workspace, const CollectiveCall& call, uint64_t bytes) {
  LaunchShape shape = call.shape;
  if (shape.blocks == 0) {
    shape.blocks = static_cast<int>(smaller(bytes / LeastStagedBytesPerBlock + 1, workspace.settings().maxBlocks));
  }
  if (shape.threads == 0) shape.threads = DefaultWarpsPerBlock * WarpThreads;
  return shape;
}

uint32_t largestChunk(const Workspace& workspace, int chunksPerSlot, int chunksPerStep) {
  const Settings& settings = workspace.settings();
  const uint32_t stepBytes =
      std::max<uint32_t>(StagedBytesPerGpu / (settings.ranksPerGpu * settings.maxBlocks), chunksPerStep * CacheLine);
  const uint32_t chunk = smaller(workspace.team().layout.stagingSlotBytes / chunksPerSlot, stepBytes / chunksPerStep);
  // A power of two keeps all warps equally busy.
  return std::bit_floor(chunk);
}

void BuiltInAlgorithm::launch(const std::shared_ptr<Communicator>& comm, const CollectiveCall& call) {
  const auto workspace = Workspace::of(*comm);
  const CudaDeviceGuard guard(workspace->device());
  enqueue(*workspace, call);
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
