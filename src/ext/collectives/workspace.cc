// SPDX-License-Identifier: MIT
#include "ext/collectives/workspace.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <mscclpp/detail/window_registry.hpp>
#include <mscclpp/ext/collectives/explain.hpp>
#include <mscclpp/log.hpp>

#include "ext/collectives/algorithms/catalog.hpp"
#include "ext/collectives/algorithms/lean.hpp"
#include "ext/collectives/algorithms/shared_launch.hpp"
#include "ext/collectives/norm/norm.hpp"
#include "ext/collectives/switch/switch_scratch.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

ScratchLayout layOutScratch(const Settings& settings, const Topology& topology) {
  const auto lanes = static_cast<size_t>(settings.maxBlocks);
  const auto senders = static_cast<size_t>(topology.mostRanksOnAHost());
  const size_t signalsPerLane = roundUp(senders, CacheLine / sizeof(uint64_t));
  const size_t header = roundUp(ScratchLayout::SignalsOffset + lanes * signalsPerLane * sizeof(uint64_t), RowBytes);

  // On one host each protocol gets half. At the least, a packet slot takes a tile of each shot, and a staging slot
  // takes a line from each rank and one for the result. Across hosts all is staged, with a line for each cell.
  const bool hasPackets = topology.hosts() == 1;
  const size_t least =
      header + (hasPackets ? 2 * std::max(2 * senders * 2 * RowBytes, 2 * lanes * (senders + 1) * CacheLine)
                           : 2 * lanes * (Crowding::of(topology).cells + LargestWidening) * CacheLine);
  if (settings.scratchBytes < least) {
    throw Error(fmt::format("{} of scratch (MSCCLPP_SCRATCH_BYTES) is too little for {} ranks of {} blocks, which "
                            "need {}",
                            formatSize(settings.scratchBytes), topology.ranks(), lanes, formatSize(least)),
                ErrorCode::InvalidArgument);
  }
  const size_t share = (settings.scratchBytes - header) / (hasPackets ? 2 : 1);
  const size_t packetSlotBytes = hasPackets ? share / (2 * senders) / RowBytes * RowBytes : 0;
  const size_t stagingSlotBytes = share / (2 * lanes) / CacheLine * CacheLine;
  const size_t stagingOffset = header + 2 * senders * packetSlotBytes;
  return {.signalsPerLane = static_cast<uint32_t>(signalsPerLane),
          .packetsOffset = static_cast<uint32_t>(header),
          .tilesPerSlot = static_cast<uint32_t>(packetSlotBytes / RowBytes),
          .stagingOffset = static_cast<uint32_t>(stagingOffset),
          .stagingSlotBytes = static_cast<uint32_t>(stagingSlotBytes),
          .bytes = static_cast<uint32_t>(stagingOffset + 2 * lanes * stagingSlotBytes)};
}

namespace {

/// Starts the rounds at `firstCall`, and the lanes as far from their own wrap as that is from 2^48.
void startCounters(const Team& team, uint64_t firstCall) {
  const auto signExtended = static_cast<uint64_t>(static_cast<int64_t>(firstCall << 16U) >> 16);
  const auto start = detail::LaunchCounter::startingAt(firstCall);
  const auto blocks = static_cast<uint32_t>(start.shares);
  const ScratchHeader header{.packetRounds = start, .directRounds = start, .blocks = {blocks, blocks}};
  gpuMemcpy(reinterpret_cast<ScratchHeader*>(team.own), &header, 1, cudaMemcpyHostToDevice);
  const std::vector signals((team.layout.packetsOffset - ScratchLayout::SignalsOffset) / sizeof(uint64_t),
                            signExtended);
  gpuMemcpy(reinterpret_cast<uint64_t*>(team.own + ScratchLayout::SignalsOffset), signals.data(), signals.size(),
            cudaMemcpyHostToDevice);
}

}  // namespace

Workspace::Workspace(Communicator& comm, const CollectivesOptions& options)
    : topology_(Topology::of(comm, options.pretendedHost)),
      settings_(agreeOnSettings(*comm.bootstrap(), *topology_, options)),
      team_{.layout = layOutScratch(settings_, *topology_),
            .peers = Divisor::of(std::max(1, ranks() - 1)),
            .hasPeerAtomics = settings_.link != GpuLink::Pcie},
      board_(CallBoard::of(comm, options.firstCall)),
      windows_(detail::WindowRegistry::of(comm)),
      scratch_(std::in_place, comm, team_.layout.bytes + normSpareBytes(settings_, *topology_)),
      transfers_(std::in_place, comm, settings_, options.firstCall),
      needs_(detail::LaunchNeeds::of(comm)) {
  for (const int peer : topology_->localRanks()) team_.scratch[topology_->indexOf(peer)] = scratch_->at(peer);
  team_.own = scratch_->at(rank());
  if (topology_->hosts() > 1) network_ = std::make_unique<Network>(comm, settings_, transfers_->team().lastWaits);

  // No rank launches before all have loaded their kernels: a load can wait for a kernel that spins on the same GPU.
  comm.bootstrap()->together([&] {
    MSCCLPP_CUDATHROW(cudaGetDevice(&device_));
    if (device_ != board_->device()) {
      throw Error(fmt::format("GPU {} is current, but this communicator's windows or plans are on GPU {}", device_,
                              board_->device()),
                  ErrorCode::InvalidUsage);
    }
    startCounters(team_, options.firstCall);
    for (const auto& algorithm : makeBuiltInAlgorithms()) {
      comm.context()->algorithmId(algorithm->name());
      algorithm->loadKernels();
    }
    comm.context()->algorithmId(std::string(SharedLaunchName));
    prepareNorm(*comm.context(), ranks());
    loadSharedLaunchKernel();
    loadLeanKernels(ranks());
    loadAlignedReductions(ranks());
    if (builtInKernelsCanOverlap()) launcher_.allowOverlap();
  });
  if (!spansHosts() && SwitchScratch::isWanted(settings_)) SwitchScratch::of(comm, settings_, device_);
  if (rank() != 0) return;
  if (spansHosts()) {
    log(LogLevel::Info, "collectives",
        fmt::format("{} hosts, over {}", topology_->hosts(), usesRdma() ? "RDMA" : "TCP"));
  }
  log(OnEmulator ? LogLevel::Warn : LogLevel::Info, "collectives",
      fmt::format("{} ranks on {}, up to {} on a device; at most {} blocks and {} of scratch each", ranks(),
                  OnEmulator ? "the emulator" : "CUDA", settings_.ranksPerGpu, settings_.maxBlocks,
                  formatSize(team_.layout.bytes)));
}

Workspace::Workspace(std::shared_ptr<const Topology> topology, Settings settings, const DescribedJob& job)
    : topology_(std::move(topology)),
      settings_(std::move(settings)),
      team_{.layout = layOutScratch(settings_, *topology_)},
      outline_(std::make_unique<Outline>(Outline{job.windows, job.network == NetworkLink::Rdma})) {
  if (spansHosts()) outline_->hierarchy.emplace(*topology_, settings_);
}

Platform Workspace::platform() const {
  return {.gpu = settings_.gpu,
          .ranks = ranks(),
          .hosts = topology_->hosts(),
          .ranksPerHost = topology_->mostRanksOnAHost(),
          .ranksPerGpu = settings_.ranksPerGpu,
          .link = settings_.link,
          .network = !spansHosts() ? NetworkLink::None
                     : usesRdma()  ? NetworkLink::Rdma
                                   : NetworkLink::Tcp,
          .maxBlocks = settings_.maxBlocks,
          .scratchBytes = settings_.scratchBytes};
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
