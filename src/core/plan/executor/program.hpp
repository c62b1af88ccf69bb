// SPDX-License-Identifier: MIT
// One rank's part of a plan as the kernel reads it. A program holds no size and no user's address, so one copy in
// device memory serves every call and every graph. A block resolves a page of it at a time into shared memory.
#pragma once

#include <mscclpp/call_board_device.hpp>
#include <mscclpp/concurrency_device.hpp>
#include <mscclpp/detail/overlap_device.hpp>
#include <mscclpp/port_channel_device.hpp>
#include <mscclpp/window_device.hpp>

#include "core/plan/addresses.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace execution {

/// An instruction is one cell, followed by a cell for each operand. A block barrier ends every instruction.
enum class Opcode : uint8_t {
  End,

  // Source j goes to target j. The value is the bytes of each, before packets double them.
  Move,
  Pack,
  Unpack,
  Forward,  ///< Packets to packets. To a target that is Place::Fixed it only waits.
  SwitchStore,
  SwitchForward,
  SwitchSum,       ///< From a multicast address to an ordinary one.
  SwitchSumStore,  ///< From one multicast address to another.

  // All sources are combined, and the result goes to every target.
  Reduce,
  ReducePackets,  ///< The last source and the first target are plain.
  /// The same with a fence after the plain target, which a block of this rank may overwrite once it has the packet.
  ReduceKeepPackets,

  // Thread j handles operand j.
  Signal,
  RelaxedSignal,
  Release,  ///< A signal within the rank.
  Wait,
  PortSignal,
  PortFlush,
  PortPut,  ///< PortLinks, then source offsets, then target offsets.
  PortPutWithSignal,

  Barrier,  ///< Among `value` blocks, at a DeviceSyncer.

  Announce,      ///< Writes this rank's Offer at each operand.
  Enter,         ///< Waits for the host's digests, and for the Offers of the ranks in its operands.
  WriteDigest,   ///< And the Offer behind it, as packets.
  CheckDigests,  ///< Those that other hosts have sent.

  /// A Jump if one of the peers in its further operands, whose values are regions, has offered another offset than this
  /// rank.
  Fork,
  Jump,    ///< To the page in its operand.
  Loop,    ///< Over `value` bytes. Its operands are the unit, the body's first page and the page after the body.
  Repeat,  ///< The same at the end of the body.
  Page,    ///< No instruction: it marks an operand whose value is a page's first cell, times 2^32, plus its cells.
};

/// What resolving adds to a cell's value.
enum class Place : uint8_t {
  Fixed,         ///< Nothing.
  Length,        ///< The length of its range.
  PacketLength,  ///< Twice that.
  PortInput,     ///< The offset of its range. So do all below, and all but the next also add the start of
  PortOutput,
  Multicast,  ///< the call's view on a switch that the value counts,
  Input,      ///< this rank's buffer in this call,
  Output,
  PeerInput,  ///< a peer's,
  PeerOutput,
  Scratch,  ///< or this launch's half.
  Packets,
};

struct alignas(16) Cell {
  uint64_t value = 0;
  uint16_t operands = 0;
  uint16_t sources = 0;
  /// In an operand, its peer's seat, or NoPeer. In a reduction, the plan's own ReduceOp. In an instruction of pairs,
  /// PairScale divided by their number, rounded up.
  uint16_t detail = 0;
  Opcode opcode = Opcode::End;
  Place place = Place::Fixed;
};

inline constexpr uint16_t NoPeer = 0xffff;
inline constexpr uint32_t PairScale = 1U << 15U;

/// A longer list of pairs or channels becomes several instructions.
inline constexpr size_t MostEntries = 64;
inline constexpr size_t PageCells = 512;
inline constexpr size_t MostReducedOperands = 500;
inline constexpr size_t MostSwitchViews = 4;

/// A cell, and the range of chunks that it stands for.
struct alignas(16) CellSource {
  Cell cell;
  uint32_t index = 0;
  uint32_t size = 0;
  uint16_t member = 0;
  uint16_t members = 1;
  uint8_t grain = 1;      ///< Whole vectors can be moved only if the resolved value is a multiple of this.
  bool inPasses = false;  ///< It advances with a pipeline.
};

/// One direction of a link, or a semaphore. It is laid out as SemaphoreWords starts, so Wait serves ports too.
struct alignas(128) Counter {
  uint64_t inbound;
  uint64_t consumed;
};
static_assert(offsetof(Counter, inbound) == offsetof(detail::SemaphoreWords, inbound) &&
              offsetof(Counter, consumed) == offsetof(detail::SemaphoreWords, consumed));

/// Where a rank's buffers lie in the call's windows. Each word carries the CallDigest::tag of the launch.
struct alignas(16) Offer {
  uint64_t offsets[2];
};

/// A port channel to a peer. The arenas, and each window, have a run of ids in the proxy; see PortMemory.
struct PortLink {
  BasePortChannelDeviceHandle channel;
  MemoryId arenas;  ///< The first of their run.
  uint32_t source;  ///< The position in a run of this rank's part, for this channel's transport.
  uint32_t peer;    ///< Its rank, and so the position of its part.
  int seat;         ///< -1 on another host.
};

/// What a rank sends to other hosts as it enters a call: its digest and its Offer, a word to a packet.
inline constexpr uint64_t DigestPacketBytes = 2 * (sizeof(detail::CallDigest) + sizeof(Offer));

/// The start of each rank's arena.
struct ArenaHeader {
  detail::LaunchCounter launches;
  detail::BlockCounts blocks;
  alignas(128) DeviceSyncer grid;
  alignas(128) Offer offers[MaxRanksPerHost][2];  ///< By seat, and by the parity of the launch.
};

/// The input or the output of a call. In place, the first holds both.
struct Binding {
  char* data;
  const detail::WindowPart* window;  ///< By rank. Null unless peers reach the buffer.
  uint64_t offset;                   ///< Of `data` in this rank's part.
  MemoryId ports;                    ///< The first of the window's run of ids, if a port reaches the buffer.
};

/// A copy between a user's buffer and where the plan works on it. Without bytes there is none.
struct Copy {
  char* target;
  const char* source;
  uint64_t bytes;
};

struct PlanLaunch {
  CallTicket ticket;
  plan::Geometry geometry;
  const CellSource* program;  ///< It starts with each block's first page.
  uint32_t firstPageCells;
  bool usesSwitch;
  bool isShort;      ///< See Overlap.
  bool isVeryShort;  ///< See Admission::AtStart.
  bool isDirect;     ///< See Program::isDirect.
  DataType type;
  ReduceOp op;  ///< NoOp for each instruction's own.
  ArenaHeader* header;
  const detail::WindowPart* arenas;  ///< By rank.
  char* packets;
  uint64_t packetHalfBytes;
  uint64_t secondScratchHalf;  ///< 0 without double scratch.
  Binding buffers[2];
  Copy results[2];                   ///< The output, and the input of a plan without a contract.
  int divisor;                       ///< Of the output's elements. Unless it is 1, that copy may be in place.
  char* multicast[MostSwitchViews];  ///< Where this rank's buffer starts in each of its Needs::switchViews.
};

}  // namespace execution
MSCCLPP_NAMESPACE_END
