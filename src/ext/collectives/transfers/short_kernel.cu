// SPDX-License-Identifier: MIT
// The kernel for a few short messages, each with a queue and a block to itself. It needs none of the general kernel's
// passes, and a third of its arguments. Either end of a message may be in either kernel.
#include <algorithm>
#include <mscclpp/detail/prepare_kernel.hpp>

#include "ext/collectives/transfers/flow.hpp"
#include "ext/collectives/transfers/kernels.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {
namespace {

struct ShortSchedule {
  static constexpr uint32_t MostMessages = 4;

  uint64_t launch;  ///< See LaunchMark.
  Queue queues[MostMessages];
  Message messages[MostMessages];
  TransferTeam team;
};

/// All threads get the same answer.
MSCCLPP_DEVICE_INLINE bool takeSlot(Flow& flow, const ShortSchedule& schedule) {
  const TransferTeam& team = schedule.team;
  const auto take = [&] { return flow.tryTake(team, schedule.messages); };
  const auto observe = [&] { return flow.observe(team, schedule.messages); };
  const bool failed =
      threadIdx.x == 0 && waitFor(team.watch(schedule.queues[blockIdx.x].peer), take, observe) != WaitStatus::Ok;
  return __syncthreads_or(static_cast<int>(failed)) == 0;
}

__global__ void __launch_bounds__(MaxThreads, BlocksPerMultiprocessor)
    runShortSchedule(const __grid_constant__ ShortSchedule schedule) {
  __shared__ Flow flow;
  const TransferTeam& team = schedule.team;
  const Queue queue = schedule.queues[blockIdx.x];
  const Message& message = schedule.messages[blockIdx.x];
  arch::waitForPriorGrids();
  if (queue.role == Role::Send) {
    TilePart(WideTileBytes, warpInBlock(), static_cast<uint32_t>(message.label.bytes())).prefetch(message.source);
  }
  if (threadIdx.x == 0) flow.start(team, schedule.messages, queue, team.layout.lanes);
  if (mayStart(team.own, team.watch(), schedule.launch, true) && takeSlot(flow, schedule)) {
    // The next kernel cannot hold this one up any more: a sender whose envelope has come is running.
    arch::admitNextGrid();
    const Parcel parcel = flow.parcel(team, schedule.messages);
    if (queue.role == Role::Send) parcel.send<1>(0);
    const bool failed = queue.role != Role::Send && !parcel.receive<1>(team, 0);
    if (__syncthreads_or(static_cast<int>(failed)) == 0 && threadIdx.x == 0) flow.complete(team, schedule.messages);
  }
  endTurn(team.own);
}

}  // namespace

bool isShortSchedule(std::span<const Queue> queues, std::span<const Message> messages, const LaunchConfig& config) {
  const uint64_t mostBytes = uint64_t{config.block.x} / WarpThreads * WideTileBytes;
  const auto isShort = [&](const Message& message) { return message.lanes == 0 && message.label.bytes() <= mostBytes; };
  return messages.size() <= ShortSchedule::MostMessages && queues.size() == messages.size() &&
         config.grid.x == queues.size() && std::ranges::all_of(messages, isShort);
}

void launchShortSchedule(const TransferTeam& team, std::span<const Queue> queues, std::span<const Message> messages,
                         uint64_t launchNumber, const LaunchConfig& config, const Launcher& launcher) {
  ShortSchedule schedule{.launch = launchNumber, .team = team};
  std::copy(queues.begin(), queues.end(), schedule.queues);
  std::copy(messages.begin(), messages.end(), schedule.messages);
  launcher(runShortSchedule, config, schedule);
}

void loadShortScheduleKernel() { detail::prepareKernel(reinterpret_cast<const void*>(runShortSchedule)); }

}  // namespace builtin
MSCCLPP_NAMESPACE_END
