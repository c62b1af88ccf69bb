// SPDX-License-Identifier: MIT
// The ranks' scratch memory as the built-in kernels see it.
#pragma once

#include <mscclpp/builtin/warps.hpp>
#include <mscclpp/call_board_device.hpp>
#include <mscclpp/concurrency_device.hpp>
#include <mscclpp/detail/overlap_device.hpp>
#include <mscclpp/memory_channel_device.hpp>

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// The largest block. Two fit on a multiprocessor, which leaves room for a second communicator.
inline constexpr int MaxThreads = 512;
inline constexpr int BlocksPerMultiprocessor = 2;

/// See DirectRound.
struct Offer {
  arch::WordPair offsets;
  arch::WordPair scalar;
};

struct ScratchHeader {
  detail::LaunchCounter packetRounds;
  detail::LaunchCounter directRounds;
  detail::BlockCounts blocks;
  alignas(128) DeviceSyncer grid;
  alignas(128) Offer offers[MaxRanksPerHost];
};

/// Every rank's scratch holds these regions, which never share a byte:
///
///   a ScratchHeader
///   signals           [lane][rank]      what each rank's block has told this rank's block; see Lane
///   packets           [2][tile][sender] see PacketRound
///   staging           [lane][2]         slots; see Lane
///
/// A lane is the share of one block index, whatever the grid.
struct ScratchLayout {
  static constexpr uint32_t SignalsOffset = sizeof(ScratchHeader);

  uint32_t signalsPerLane;
  uint32_t packetsOffset;
  uint32_t tilesPerSlot;
  uint32_t stagingOffset;
  uint32_t stagingSlotBytes;
  uint32_t bytes;
};

/// A small divisor with its reciprocal, since a GPU takes some twenty instructions to divide.
struct Divisor {
  uint32_t value;
  uint32_t reciprocal;

  static constexpr Divisor of(uint32_t value) { return {value, divideUp(1U << 31U, value)}; }

  /// Exact while `dividend * value` is under 2^31.
  [[nodiscard]] MSCCLPP_HOST_DEVICE_INLINE constexpr uint32_t quotient(uint32_t dividend) const {
    return static_cast<uint32_t>(uint64_t{dividend} * reciprocal >> 31U);
  }
};

struct Team {
  ScratchLayout layout;
  Divisor peers;  ///< The other ranks, or 1 if there are none.
  /// Whether several ranks can add to one word at once, as an Overlap has them do. Over PCIe additions would be lost.
  bool hasPeerAtomics;
  char* own;
  char* scratch[MaxRanksPerHost];
};

/// What every built-in kernel is given.
template <typename Job>
struct KernelArguments {
  CallTicket ticket;
  Job job;
  Team team;
};

/// In a Job's field that may name one rank: all of them.
inline constexpr int Everyone = -1;

MSCCLPP_HOST_DEVICE_INLINE constexpr bool includes(int who, int rank) { return who == Everyone || who == rank; }

#if defined(MSCCLPP_DEVICE_COMPILE)
MSCCLPP_DEVICE_INLINE ScratchHeader& headerOf(void* scratch) { return *static_cast<ScratchHeader*>(scratch); }

MSCCLPP_DEVICE_INLINE detail::Overlap overlapOf(const CallTicket& ticket, const Team& team, bool isShort,
                                                detail::Admission when = detail::Admission::AtStart) {
  return {ticket.ranks, isShort && team.hasPeerAtomics, when, headerOf(team.own).blocks,
          [&](uint32_t rank) -> detail::BlockCounts& { return headerOf(team.scratch[rank]).blocks; }};
}

/// The other ranks, counted from the next one so that they do not all start with the same peer. The last is `rank`.
MSCCLPP_DEVICE_INLINE int nthPeer(int rank, int ranks, int nth) {
  const int peer = rank + 1 + nth;
  return peer < ranks ? peer : peer - ranks;
}
#endif

}  // namespace builtin
MSCCLPP_NAMESPACE_END
