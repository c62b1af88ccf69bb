// SPDX-License-Identifier: MIT
// The typed form of a plan, shared by the verifier and the executor. The loader has checked every id and index in it,
// and has resolved block-level ids to rank-level ones.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <mscclpp/config.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

MSCCLPP_NAMESPACE_BEGIN
namespace plan {

/// What the outputs must hold. `test` and `custom` have no contract.
enum class Contract : uint8_t { AllReduce, AllGather, ReduceScatter, AllToAll, SendRecv, None };

enum class BufferKind : uint8_t { Input, Output, Scratch };
enum class ChannelKind : uint8_t { Memory, Port, Switch, None };
enum class Reduction : uint8_t { Sum, Min, Max };

inline constexpr std::array<std::string_view, 3> BufferNames = {"i", "o", "s"};
inline constexpr std::array<std::string_view, 3> ChannelNames = {"memory", "port", "switch"};
inline constexpr std::array<std::string_view, 3> ReductionNames = {"sum", "min", "max"};

constexpr std::string_view nameOf(BufferKind kind) { return BufferNames[static_cast<size_t>(kind)]; }
constexpr std::string_view nameOf(ChannelKind kind) { return ChannelNames.at(static_cast<size_t>(kind)); }
constexpr std::string_view nameOf(Reduction kind) { return ReductionNames[static_cast<size_t>(kind)]; }

constexpr std::string_view longNameOf(BufferKind kind) {
  return kind == BufferKind::Input ? "input" : kind == BufferKind::Output ? "output" : "scratch";
}

/// The 31 operations, in the order of OpNames.
enum class OpCode : uint8_t {
  Nop,
  Barrier,
  Signal,
  Wait,
  RelaxedSignal,
  RelaxedWait,
  Flush,
  SemaphoreRelease,
  SemaphoreAcquire,
  Pipeline,
  Copy,
  Put,
  PutWithSignal,
  PutWithSignalAndFlush,
  Get,
  Reduce,
  ReduceSend,
  ReadReduce,
  ReadReduceSend,
  CopyPacket,
  UnpackPacket,
  PutPacket,
  ReadPutPacket,
  ReducePacket,
  ReduceSendPacket,
  ReduceCopyPacket,
  ReduceCopySendPacket,
  GroupLoadReduceStore,
  GroupStore,
  GroupStorePacket,
  GroupLoadReduce,
};

inline constexpr std::array<std::string_view, 31> OpNames = {
    "nop",         "barrier",  "signal",  "wait",  "rlxsignal", "rlxwait",   "flush", "sem_release",
    "sem_acquire", "pipeline", "copy",    "put",   "pws",       "pwsf",      "get",   "re",
    "res",         "rre",      "rres",    "cpkt",  "upkt",      "ppkt",      "rppkt", "repkt",
    "respkt",      "recpkt",   "recspkt", "glres", "gstore",    "gstorepkt", "glre"};

constexpr std::string_view nameOf(OpCode code) { return OpNames[static_cast<size_t>(code)]; }

constexpr bool movesData(OpCode code) { return code >= OpCode::Copy; }

/// Whether some operand is stored as packets. Such an operation repeats whole in every pass of a pipeline.
constexpr bool usesPackets(OpCode code) {
  return (code >= OpCode::CopyPacket && code <= OpCode::ReduceCopySendPacket) || code == OpCode::GroupStorePacket;
}

constexpr bool reduces(OpCode code) {
  return (code >= OpCode::Reduce && code <= OpCode::ReadReduceSend) ||
         (code >= OpCode::ReducePacket && code <= OpCode::GroupLoadReduceStore) || code == OpCode::GroupLoadReduce;
}

/// Whether source j goes to destination j, and the pairs may differ in size. In any other data operation all operands
/// have one size, and one result goes to every destination.
constexpr bool movesPairs(OpCode code) {
  return (code >= OpCode::Put && code <= OpCode::Get) || code == OpCode::PutPacket;
}

enum class Reach : uint8_t { Local, Peer, Switch };

struct Operand {
  Reach reach = Reach::Local;
  BufferKind buffer = BufferKind::Input;
  bool packets = false;    ///< Stored as packets, in scratch.
  int rank = 0;            ///< The buffer's owner. For Reach::Switch, the rank that runs the operation.
  int remoteBuffer = -1;   ///< For Reach::Peer, a position in Rank::remoteBuffers.
  int switchChannel = -1;  ///< For Reach::Switch, a position in Rank::switchChannels.
  uint32_t index = 0;      ///< In chunks.
  uint32_t size = 0;       ///< In chunks.
};

/// `tbg_info`: the operation handles slice `member` of `size`.
struct Slice {
  uint32_t member = 0;
  uint32_t size = 1;
};

struct Operation {
  OpCode code = OpCode::Nop;
  ChannelKind channelKind = ChannelKind::None;  ///< None unless it has channels, or a peer or switch operand.
  Reduction reduction = Reduction::Sum;
  Slice slice;

  /// `glre` too has one of each.
  std::vector<Operand> sources;
  std::vector<Operand> destinations;

  /// Rank-level ids of `channelKind`: those of a control operation, or on a port one for each destination.
  std::vector<int> channels;
  std::vector<int> semaphores;

  int barrier = 0;  ///< A position in Rank::barriers.

  /// A pipeline's `unit_size`, `num_chunks` and operations.
  uint64_t unitBytes = 0;
  uint32_t pipelineChunks = 0;
  std::vector<Operation> body;

  std::string source;  ///< The DSL's "file.py:LINE", or empty.
};

struct Block {
  std::vector<Operation> operations;
};

/// One end of a memory or port link.
struct Channel {
  int peer = 0;
  int ordinal = 0;  ///< It is this rank's k-th channel of its kind to `peer`.
  int farEnd = -1;  ///< The peer's rank-level id for the same link, or -1 for a surplus channel.
};

/// A multicast over one buffer of all its members, each of which has one channel in Rank::switchChannels for it.
struct SwitchGroup {
  BufferKind buffer = BufferKind::Input;
  std::vector<int> ranks;  ///< Ascending.
};

struct RemoteBuffer {
  int rank = 0;
  BufferKind buffer = BufferKind::Input;
  bool byMemory = false;
  bool byPort = false;
};

struct Barrier {
  int id = 0;      ///< The file's `barrier_id`.
  int blocks = 0;  ///< How many arrivals open it.
};

struct Rank {
  uint32_t scratchChunks = 0;
  std::vector<Channel> memoryChannels;
  std::vector<Channel> portChannels;
  std::vector<int> switchChannels;  ///< Positions in Plan::switchGroups.
  std::vector<RemoteBuffer> remoteBuffers;
  std::vector<int64_t> semaphores;  ///< Initial values.
  std::vector<Barrier> barriers;
  std::vector<Block> blocks;

  [[nodiscard]] const std::vector<Channel>& channels(ChannelKind kind) const {
    return kind == ChannelKind::Port ? portChannels : memoryChannels;
  }
};

struct Plan {
  std::string origin;  ///< The file, for messages.
  std::string name;
  std::string collective;
  Contract contract = Contract::None;
  bool lowLatency = false;  ///< Protocol LL.
  bool inPlace = false;
  bool doubleScratch = false;
  bool fixedScratch = false;  ///< `reuse_resources`.
  int threadsPerBlock = 1024;
  uint64_t alignment = 16;
  uint64_t minMessageSize = 0;
  uint64_t maxMessageSize = UINT64_MAX;

  /// The same on all ranks; 0 marks an unused buffer.
  uint32_t inputChunks = 0;
  uint32_t outputChunks = 0;
  uint32_t scratchChunks = 0;  ///< The most of any rank. Scratch is laid out by it on all ranks.

  /// The chunk sizes that the plan can run are the multiples of `alignment` between these. See chunk_sizes.cc.
  uint64_t smallestChunk = 0;
  uint64_t largestChunk = 0;

  /// Equal for two plans that mean the same, in any process, whatever their layout, origin and DSL lines.
  uint64_t fingerprint = 0;

  std::vector<SwitchGroup> switchGroups;
  std::vector<Rank> ranks;
};

/// The group behind a switch operand.
inline const SwitchGroup& groupOf(const Plan& plan, const Operand& operand) {
  return plan.switchGroups[plan.ranks[operand.rank].switchChannels[operand.switchChannel]];
}

/// The ranks whose memory an operand means. The span lives as long as both arguments.
inline std::span<const int> ownersOf(const Plan& plan, const Operand& operand) {
  if (operand.reach == Reach::Switch) return groupOf(plan, operand).ranks;
  return {&operand.rank, 1};
}

/// Calls visit(operation, pipeline) for each operation of a block. A pipeline comes before its body, and `pipeline` is
/// null outside one.
template <typename Visit>
void forEachOperation(const Block& block, Visit&& visit) {
  for (const Operation& operation : block.operations) {
    visit(operation, static_cast<const Operation*>(nullptr));
    for (const Operation& inner : operation.body) visit(inner, &operation);
  }
}

template <typename Visit>
void forEachOperation(const Plan& plan, Visit&& visit) {
  for (const Rank& rank : plan.ranks) {
    for (const Block& block : rank.blocks) forEachOperation(block, visit);
  }
}

}  // namespace plan
MSCCLPP_NAMESPACE_END
