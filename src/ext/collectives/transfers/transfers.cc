// SPDX-License-Identifier: MIT
// Turns a group's sends and receives within a host into schedules for the kernel.
#include "ext/collectives/transfers/transfers.hpp"

#include <bit>
#include <mscclpp/gpu_utils.hpp>

#include "ext/collectives/device/lane.hpp"
#include "ext/collectives/device/tiles.hpp"
#include "ext/collectives/transfers/backlog.hpp"
#include "ext/collectives/transfers/kernels.hpp"
#include "ext/collectives/workspace.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {
namespace {

/// With fewer, a block's start costs more than its multiprocessor adds.
constexpr uint64_t LeastBytesPerLane = OnEmulator ? 1024 : 8192;

/// Both ends must come to the same cut, so it depends on nothing but the size and the layout.
Message cut(const TransferLayout& layout, Message message, Role role) {
  const uint64_t bytes = message.label.bytes();
  if (role != Role::Copy && bytes <= uint64_t{layout.mailboxTiles} * WideTileBytes) return message;
  const uint64_t lanes = smaller(divideUp(bytes, smaller(LeastBytesPerLane, layout.laneSlotBytes)), layout.lanes);
  message.chunkBytes = Chunking::of(bytes, static_cast<int>(lanes), layout.laneSlotBytes).chunkBytes;
  message.lanes = static_cast<uint32_t>(smaller(lanes, divideUp(bytes, message.chunkBytes)));
  return message;
}

void launchBacklogs(const Workspace& workspace, std::span<const Backlog> backlogs, uint64_t launchNumber,
                    cudaStream_t stream) {
  const TransferTeam& team = workspace.transfers().team();
  std::vector<Queue> queues;
  std::vector<Message> messages;
  uint32_t blocks = 0;
  uint64_t warps = 0;
  for (const Backlog& backlog : backlogs) {
    const auto begin = static_cast<uint16_t>(messages.size());
    uint32_t lanes = 0;
    for (const Message& message : backlog.messages) {
      lanes = std::max(lanes, messages.emplace_back(cut(team.layout, message, backlog.role)).lanes);
      warps = std::max(warps, divideUp(message.label.bytes(), WideTileBytes));
    }
    queues.push_back({.begin = begin,
                      .end = static_cast<uint16_t>(messages.size()),
                      .lanes = static_cast<uint16_t>(lanes),
                      .firstBlock = static_cast<uint16_t>(blocks % team.layout.lanes),
                      .peer = static_cast<uint8_t>(backlog.peer),
                      .role = backlog.role});
    blocks += std::max(lanes, 1U);
  }
  const uint32_t grid = std::min(blocks, team.layout.lanes);
  const uint64_t wanted = std::max<uint64_t>(warps * divideUp(blocks, grid) * WarpThreads, 2 * queues.size());
  const uint64_t threads = std::bit_ceil(std::clamp<uint64_t>(wanted, LeastTransferThreads, MostTransferThreads));
  const LaunchConfig config{dim3(grid), dim3(static_cast<uint32_t>(threads)), 0, stream};
  const auto launchIt = isShortSchedule(queues, messages, config) ? launchShortSchedule : launchSchedule;
  launchIt(team, queues, messages, launchNumber, config, workspace.launcher());
}

}  // namespace

void launchTransfers(const Workspace& workspace, std::vector<Transfer> transfers, cudaStream_t stream) {
  const TransferTeam& team = workspace.transfers().team();
  const Topology& topology = workspace.topology();
  for (Transfer& transfer : transfers) transfer.peer = topology.indexOf(transfer.peer);
  const SortedGroup group(team.rank, static_cast<int>(topology.localRanks().size()), std::move(transfers));
  const CudaDeviceGuard guard(workspace.device());
  if (std::ranges::any_of(group.backlogs(), [](const Backlog& backlog) { return backlog.role == Role::Send; })) {
    workspace.transfers().lookout().arm(team.faults);
  }
  const uint64_t launchNumber = workspace.board().recorder().currentLaunch();
  group.forEachSchedule(team.layout.tableMessages, [&](std::span<const Backlog> backlogs) {
    launchBacklogs(workspace, backlogs, launchNumber, stream);
  });
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
