// SPDX-License-Identifier: MIT
// How a transfer kernel makes sure that no other schedule is running on its rings.
#pragma once

#include "ext/collectives/transfers/schedule.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

MSCCLPP_DEVICE_INLINE TransferTurns& turnsOf(void* scratch) { return *static_cast<TransferTurns*>(scratch); }

/// Called by one thread of a schedule's first kernel. Its last kernel calls endTurn().
MSCCLPP_DEVICE_INLINE bool takeTurn(char* scratch, const Watch& watch, uint64_t launch) {
  TransferTurns& turns = turnsOf(scratch);
  const uint64_t finished = turns.finished.read();
  const auto lastEnd = atomicLoad<uint64_t, scopeDevice>(&turns.lastEnd, memoryOrderRelaxed);
  const uint32_t alarm = atomicLoad(&watch.state->alarm, memoryOrderRelaxed);
  const uint64_t started = arch::fetchAddGlobal(&turns.started.shares, detail::LaunchCounter::Launch);
  if (alarm == 0) {
    const auto turn = static_cast<uint32_t>(finished);
    atomicStore<uint64_t, scopeDevice>(&turns.marks[(turn - 1) % detail::MarksKept].finishedAt, lastEnd,
                                       memoryOrderRelaxed);
    turns.marks[turn % detail::MarksKept].start(finished, launch, &turns.latestEager);
  }
  if (started / detail::LaunchCounter::Launch == finished) return true;
  detail::recordFault(watch, WaitStatus::Misused, {WaitKind::Overlap});
  return false;
}

/// Keeps the time of a long wait for `rank`, from which the watchdog learns that a rank which has gone is needed. The
/// measure of waits gets the launch in `turn`, one of FaultState::transferTurns.
MSCCLPP_DEVICE_INLINE void noteWaitFor(uint64_t* lastWaits, int rank, char* scratch, uint64_t* turn) {
  atomicStore(lastWaits + rank, arch::nanoseconds(), memoryOrderRelaxed);
  atomicStore<uint64_t, scopeDevice>(turn, turnsOf(scratch).finished.read(), memoryOrderRelaxed);
}

/// The same for a seat of this host.
MSCCLPP_DEVICE_INLINE void noteWaitFor(const TransferTeam& team, int peer) {
  noteWaitFor(team.lastWaits, team.seats[peer], team.own, &team.faults->transferTurns[1]);
}

/// A block barrier. False on all threads if the Context has failed, or if another schedule is running.
MSCCLPP_DEVICE_INLINE bool mayStart(char* scratch, const Watch& watch, uint64_t launch, bool isFirstKernel) {
  bool may = true;
  if (threadIdx.x == blockDim.x - 1) may = !hasFailed(watch);
  if (threadIdx.x == blockDim.x - 1 - WarpThreads && blockIdx.x == 0 && isFirstKernel)
    may = takeTurn(scratch, watch, launch);
  return __syncthreads_and(static_cast<int>(may)) != 0;
}

/// Called by all threads at the end of a schedule's last kernel.
MSCCLPP_DEVICE_INLINE void endTurn(char* scratch) {
  TransferTurns& turns = turnsOf(scratch);
  turns.finished.advance();
  if (threadIdx.x == 0) arch::storeClock(&turns.lastEnd);
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
