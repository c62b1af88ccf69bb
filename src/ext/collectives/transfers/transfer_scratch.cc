// SPDX-License-Identifier: MIT
#include "ext/collectives/transfers/transfer_scratch.hpp"

#include <algorithm>
#include <mscclpp/call_board.hpp>
#include <mscclpp/gpu_utils.hpp>

#include "ext/collectives/device/lane.hpp"
#include "ext/collectives/transfers/kernels.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {
namespace {

/// What a full block moves with all its loads in flight at once, as packets and as raw data.
constexpr size_t MostMailboxTiles = 64;
constexpr size_t LargestLaneSlot = size_t{MaxThreads / WarpThreads} * PieceBytes;

/// The mailbox gets one part in this many of a pair's memory.
constexpr size_t MailboxShare = 8;

constexpr size_t ScratchBytesPerTableMessage = 2048;
constexpr size_t LeastTableMessages = 1024;
constexpr size_t MostTableMessages = 16384;
static_assert(LeastTableMessages >= MaxQueues && MostTableMessages <= UINT16_MAX);

/// Starts the turns at `first`, and the rings as far from their own wrap as that is from 2^48.
void startCounters(const TransferTeam& team, uint64_t first) {
  const auto signExtended = static_cast<uint64_t>(static_cast<int64_t>(first << 16U) >> 16);
  std::vector<uint64_t> header(team.layout.tableOffset / sizeof(uint64_t), signExtended);
  for (const size_t offset : {offsetof(TransferTurns, finished), offsetof(TransferTurns, started)}) {
    header[offset / sizeof(uint64_t)] = detail::LaunchCounter::startingAt(first).shares;
  }
  std::fill(header.begin() + offsetof(TransferTurns, lastEnd) / sizeof(uint64_t),
            header.begin() + sizeof(TransferTurns) / sizeof(uint64_t), 0);
  gpuMemcpy(reinterpret_cast<uint64_t*>(team.own), header.data(), header.size(), cudaMemcpyHostToDevice);
}

}  // namespace

TransferLayout layOutTransfers(const Settings& settings, int ranks) {
  constexpr size_t MailboxSlots = TransferLayout::MailboxSlots;
  const auto lanes = static_cast<size_t>(settings.transferBlocks);
  const auto senders = static_cast<size_t>(ranks - 1);
  const size_t perSender = settings.scratchBytes / 2 / std::max<size_t>(senders, 1);

  TransferLayout layout{.lanes = static_cast<uint32_t>(lanes)};
  layout.mailboxTiles = std::clamp<size_t>(perSender / MailboxShare / MailboxSlots / RowBytes, 1, MostMailboxTiles);
  const size_t mailboxBytes = MailboxSlots * layout.mailboxSlotBytes();
  const size_t perLane = (perSender - std::min(perSender, mailboxBytes)) / lanes;
  layout.laneSlots = perLane >= 4 * LargestLaneSlot ? 4 : 2;
  const size_t slotBytes = std::clamp<size_t>(perLane / layout.laneSlots, CacheLine, LargestLaneSlot);
  // Whole pieces keep all warps equally busy.
  const size_t granule = slotBytes >= PieceBytes ? PieceBytes : CacheLine;
  layout.laneSlotBytes = slotBytes / granule * granule;
  layout.tableMessages =
      std::clamp(settings.scratchBytes / ScratchBytesPerTableMessage, LeastTableMessages, MostTableMessages);

  const size_t endsBytes = (senders + 1) * 2 * (lanes + 1) * sizeof(RingEnd);
  const size_t tableBytes = TransferLayout::TableQueueBytes + layout.tableMessages * sizeof(Message);
  layout.tableOffset = roundUp(TransferLayout::EndsOffset + endsBytes, CacheLine);
  layout.mailboxesOffset = roundUp(layout.tableOffset + tableBytes, CacheLine);
  layout.stagingOffset = layout.mailboxesOffset + senders * mailboxBytes;
  layout.bytes = layout.stagingOffset + senders * lanes * layout.laneSlots * layout.laneSlotBytes;
  return layout;
}

TransferScratch::TransferScratch(Communicator& comm, const Settings& settings, uint64_t firstMessage)
    : team_{.layout = layOutTransfers(settings, static_cast<int>(Topology::of(comm)->localRanks().size()))},
      memory_(comm, team_.layout.bytes + comm.bootstrap()->getNranks() * sizeof(uint64_t)),
      context_(comm.context()) {
  const CallTicket blank = CallBoard::of(comm)->ticket({});
  const std::vector<int>& local = Topology::of(comm)->localRanks();
  for (size_t seat = 0; seat < local.size(); ++seat) team_.scratch[seat] = memory_.at(local[seat]);
  team_.rank = blank.rank;
  team_.jobRank = local[blank.rank];
  team_.seats = blank.seats;
  team_.own = team_.scratch[blank.rank];
  team_.lastWaits = reinterpret_cast<uint64_t*>(team_.own + team_.layout.bytes);
  comm.bootstrap()->together([&] {
    team_.faults = context_->watch().state;
    lookout_ = std::make_unique<FaultLookout>();
    startCounters(team_, firstMessage);
    const auto owner = std::make_shared<RegisteredMemory>(memory_.memory(team_.jobRank));
    detail::FlightRecorder::of(comm)->addLog({owner, reinterpret_cast<const detail::LaunchLog*>(team_.own)});
    loadTransferKernels();
    loadShortScheduleKernel();
  });
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
