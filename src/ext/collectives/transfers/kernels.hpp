// SPDX-License-Identifier: MIT
// The launches of the send/recv kernels. All are on the current device.
#pragma once

#include <span>

#include "ext/collectives/launcher.hpp"
#include "ext/collectives/transfers/schedule.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

inline constexpr uint32_t LeastTransferThreads = 2 * WarpThreads;
/// A thread costs the emulator a fiber.
inline constexpr uint32_t MostTransferThreads = OnEmulator ? LeastTransferThreads : MaxThreads;

/// Where a schedule goes that is too long for a kernel's arguments. The scratch starts with TransferTurns.
struct TablePlace {
  char* scratch;
  uint32_t offset;
  detail::FaultState* faults;
  int rank;
  uint64_t launch;  ///< See LaunchMark.
};

void loadTransferKernels();

/// Takes the turn for a schedule, and writes it with kernels, so that a captured graph holds all of it.
void launchTableWrites(const TablePlace& place, std::span<const uint64_t> words, cudaStream_t stream);

/// Runs a schedule that fits the table, with `config.block` a power of two from LeastTransferThreads.
void launchSchedule(const TransferTeam& team, std::span<const Queue> queues, std::span<const Message> messages,
                    uint64_t launchNumber, const LaunchConfig& config, const Launcher& launcher);

/// Whether the schedule has a few messages, each a block's only one, and of at most a tile for each warp.
bool isShortSchedule(std::span<const Queue> queues, std::span<const Message> messages, const LaunchConfig& config);

/// As launchSchedule(), for such a one.
void launchShortSchedule(const TransferTeam& team, std::span<const Queue> queues, std::span<const Message> messages,
                         uint64_t launchNumber, const LaunchConfig& config, const Launcher& launcher);

void loadShortScheduleKernel();

/// Reports to the host a fault that a peer has raised since this rank's last kernel.
void launchFaultCheck(detail::FaultState* faults, cudaStream_t stream);

}  // namespace builtin
MSCCLPP_NAMESPACE_END
