// SPDX-License-Identifier: MIT
// The kernel and algorithm of an exchange of packets.
#include "ext/collectives/algorithms/catalog.hpp"
#include "ext/collectives/algorithms/lean.hpp"
#include "ext/collectives/device/lean_round.hpp"
#include "ext/collectives/device/packet_exchange.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {
namespace {

__global__ void __launch_bounds__(MaxThreads, BlocksPerMultiprocessor)
    lowLatencyExchange(const __grid_constant__ KernelArguments<LowLatency> arguments) {
  const PacketRound round(arguments.ticket, arguments.team, WideTileBytes, [&] {
    PacketRound::prefetch(arguments.ticket, arguments.team, WideTileBytes,
                          [&](int peer) { return arguments.job.runFor(arguments.ticket.rank, peer); });
  });
  exchangePackets(arguments.job, round);
  round.finish();
}

/// With fewer, the longer code of the first and the last decides the time.
constexpr uint32_t LeastLinedTiles = 16;

LeanJob leanJobOf(const Workspace& workspace, const Exchange& exchange) {
  const int ranks = workspace.ranks();
  const auto part = static_cast<uint32_t>(exchange.partBytes);
  const auto stride = static_cast<uint32_t>(exchange.inputStride);
  LeanJob lean = LeanJob::of({exchange.input, stride, stride * (ranks - 1) + part},
                             {exchange.output, part, part * ranks}, part, {.ranks = ranks});
  const bool suitsLines = stride == 0 && fillsOneBatch(ranks) && lean.tiles >= LeastLinedTiles &&
                          LeanJob::lined(part) <= workspace.team().layout.tilesPerSlot * WideTileBytes;
  if (lean.kind == SliceKind::Odd && suitsLines) lean.cutAtLines();
  return lean;
}

class LowLatencyExchange : public BuiltInAlgorithm {
 public:
  explicit LowLatencyExchange(Collective collective) : BuiltInAlgorithm(collective, "low_latency") {}

  [[nodiscard]] PacketMethod packetMethod() const override { return PacketMethod::LowLatency; }

  void loadKernels() const override { loadKernel(lowLatencyExchange); }

 private:
  [[nodiscard]] size_t capacity(const Workspace& workspace, const CollectiveCall& call) const override {
    const size_t part = size_t{workspace.team().layout.tilesPerSlot} * WideTileBytes;
    return Exchange::of(call).inputStride != 0 ? part * workspace.ranks() : part;
  }

  [[nodiscard]] Effort effort(const Workspace& workspace, const CollectiveCall& call) const override {
    const Exchange exchange = Exchange::of(call);
    const double bytes = (workspace.ranks() - 1) * static_cast<double>(exchange.partBytes);
    const double packets = bytes * RowBytes / WideTileBytes;
    const uint32_t tiles = LowLatency::of(call, workspace.ranks()).tiles;
    if (hasLeanExchange(call, workspace.ranks())) {
      const double loaded = exchange.inputStride != 0 ? bytes : static_cast<double>(exchange.partBytes);
      return {.packetHops = 1 + leanHopsForTurns(workspace, tiles),
              .linkBytes = packets,
              .packetBytes = loaded + bytes + 2 * packets,
              .linkHops = 1};
    }
    const double directions = exchange.senders == exchange.receivers ? 2 : 1;
    const uint32_t batches = divideUp(tiles * (workspace.ranks() - 1), PacketRound::InFlight);
    return {.packetHops = 1 + hopsForTurns(workspace, batches) + hopsForTurns(workspace, tiles),
            .linkBytes = packets,
            .packetBytes = directions * (bytes + packets) + 2 * static_cast<double>(exchange.partBytes),
            .linkHops = 1};
  }

  void enqueue(const Workspace& workspace, const CollectiveCall& call) const override {
    const auto job = LowLatency::of(call, workspace.ranks());
    if (hasLeanExchange(call, workspace.ranks())) {
      const LeanJob lean = leanJobOf(workspace, job.exchange);
      launchKernel(leanExchangeFor(lean), workspace, call, leanShapeFor(workspace, call, lean.tiles), lean);
      return;
    }
    launchKernel(lowLatencyExchange, workspace, call, shapeFor(workspace, call, job.needs(workspace.ranks()).warps),
                 job);
  }
};

}  // namespace

std::shared_ptr<BuiltInAlgorithm> makeLowLatencyExchange(Collective collective) {
  return std::make_shared<LowLatencyExchange>(collective);
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
