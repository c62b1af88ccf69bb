// SPDX-License-Identifier: MIT
// A block's tables and operations.
#include <fmt/core.h>

#include <algorithm>

#include "core/plan/addresses.hpp"
#include "core/plan/limits.hpp"
#include "core/plan/load/loader.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {
namespace {

/// The operands on one side of an operation, a letter each: local, peer or switch, and in capitals if they are packets.
/// A letter before `*` repeats any number of times.
struct Shape {
  std::string_view sources;
  std::string_view destinations;
  bool onMemory = true;
  bool onPort = false;
};

/// From OpCode::Copy on. On a port, the sources of `ppkt` are packets too.
constexpr std::array<Shape, 20> Shapes = {{
    {"l", "l"},                   // copy
    {"ll*", "pp*", true, true},   // put
    {"ll*", "pp*", false, true},  // pws
    {"ll*", "pp*", false, true},  // pwsf
    {"pp*", "ll*"},               // get
    {"ll*", "l"},                 // re
    {"ll*", "lp*"},               // res
    {"lp*", "l"},                 // rre
    {"lp*", "lp*"},               // rres
    {"l", "L"},                   // cpkt
    {"L", "l"},                   // upkt
    {"ll*", "PP*", true, true},   // ppkt
    {"L", "PP*", true, true},     // rppkt
    {"lL*", "l"},                 // repkt
    {"lL*", "lP*"},               // respkt
    {"lL*", "lL"},                // recpkt
    {"lL*", "lLP*"},              // recspkt
    {"s", "s", false},            // glres
    {"l", "s", false},            // gstore
    {"L", "S", false},            // gstorepkt
}};

Reach reachOf(char letter) {
  if (letter == 'l' || letter == 'L') return Reach::Local;
  return letter == 'p' || letter == 'P' ? Reach::Peer : Reach::Switch;
}

class BlockReader {
 public:
  BlockReader(const JsonValue& json, Plan& plan, int rank, uint64_t& operations)
      : plan_(plan), own_(plan.ranks[rank]), rank_(rank), operations_(operations) {
    for (const JsonValue& entry : json["channels"].items()) {
      const ChannelKind kind = channelKindOf(entry["channel_type"]);
      const size_t count = kind == ChannelKind::Switch ? own_.switchChannels.size() : own_.channels(kind).size();
      const std::string what = fmt::format("the rank's {} channels", nameOf(kind));
      for (const JsonValue& id : entry["channel_ids"].items()) {
        channels_[static_cast<size_t>(kind)].push_back(id.position(count, what));
      }
    }
    if (const auto references = json.find("remote_buffer_refs")) {
      for (const JsonValue& entry : references->items()) readBufferTable(entry);
    }
  }

  std::vector<Operation> readOperations(const JsonValue& list, bool inPipeline) {
    const std::vector<JsonValue> items = list.items();
    operations_ += items.size();
    if (operations_ > limits::Operations) {
      list.refuse(fmt::format("the plan has more than the limit of {} operations", limits::Operations));
    }
    std::vector<Operation> result;
    result.reserve(items.size());
    for (const JsonValue& json : items) {
      Operation& operation = result.emplace_back();
      operation.code = static_cast<OpCode>(json["name"].oneOf(OpNames, "operation"));
      if (const auto source = json.find("source"); source && source->isString()) operation.source = source->string();
      if (operation.code == OpCode::Pipeline && inPipeline) json["name"].refuse("pipelines cannot be nested");
      if (movesData(operation.code)) {
        readData(json, operation);
      } else {
        readControl(json, operation);
      }
    }
    return result;
  }

 private:
  void readBufferTable(const JsonValue& entry) {
    const ChannelKind kind = accessKindOf(entry["access_channel_type"]);
    for (const JsonValue& id : entry["remote_buffer_ids"].items()) {
      const int position = id.position(own_.remoteBuffers.size(), "the rank's remote buffers");
      const RemoteBuffer& buffer = own_.remoteBuffers[position];
      if (!(kind == ChannelKind::Port ? buffer.byPort : buffer.byMemory)) {
        id.refuse(fmt::format("remote buffer {} does not list {} in its access_channel_types", position, nameOf(kind)));
      }
      buffers_[static_cast<size_t>(kind)].push_back(position);
    }
  }

  /// Entry j of an id list belongs to thread j.
  [[nodiscard]] std::vector<JsonValue> idList(const JsonValue& json) const {
    return json.items(plan_.threadsPerBlock, "ids, one for each of the block's threads,");
  }

  [[nodiscard]] int channelAt(const JsonValue& id, ChannelKind kind) const {
    const std::vector<int>& table = channels_[static_cast<size_t>(kind)];
    return table[id.position(table.size(), fmt::format("the block's {} channels", nameOf(kind)))];
  }

  static void readChannelKind(const JsonValue& json, Operation& operation, bool onMemory, bool onPort) {
    const ChannelKind kind = channelKindOf(json["channel_type"]);
    const bool fits = kind == ChannelKind::Memory ? onMemory
                      : kind == ChannelKind::Port ? onPort
                                                  : !onMemory && !onPort;
    if (!fits)
      json["channel_type"].refuse(fmt::format("{} has no form for {} channels", nameOf(operation.code), nameOf(kind)));
    operation.channelKind = kind;
  }

  void readControl(const JsonValue& json, Operation& operation) {
    const OpCode code = operation.code;
    if (code == OpCode::Barrier) {
      readBarrier(json, operation);
    } else if (code == OpCode::SemaphoreAcquire || code == OpCode::SemaphoreRelease) {
      for (const JsonValue& id : idList(json["semaphore_ids"])) {
        operation.semaphores.push_back(id.position(own_.semaphores.size(), "the rank's semaphores"));
      }
    } else if (code == OpCode::Pipeline) {
      const JsonValue unit = json["iter_context"]["unit_size"];
      operation.unitBytes = unit.whole(1, MaxBufferBytes);
      if (operation.unitBytes % plan_.alignment != 0) {
        unit.refuse(fmt::format("{} is not a multiple of buffer_alignment, {}", operation.unitBytes, plan_.alignment));
      }
      operation.pipelineChunks = static_cast<uint32_t>(json["iter_context"]["num_chunks"].whole(1, limits::Chunks));
      operation.body = readOperations(json["ops"], true);
    } else if (code != OpCode::Nop) {
      readChannelKind(json, operation, code != OpCode::Flush,
                      code != OpCode::RelaxedSignal && code != OpCode::RelaxedWait);
      for (const JsonValue& id : idList(json["channel_ids"])) {
        operation.channels.push_back(channelAt(id, operation.channelKind));
      }
    }
  }

  void readBarrier(const JsonValue& json, Operation& operation) {
    const Barrier barrier{static_cast<int>(json["barrier_id"].whole(0, INT32_MAX)),
                          static_cast<int>(json["num_threadblocks"].whole(1, limits::BlocksOfARank))};
    const auto known = std::ranges::find(own_.barriers, barrier.id, &Barrier::id);
    operation.barrier = static_cast<int>(known - own_.barriers.begin());
    if (known == own_.barriers.end()) {
      if (own_.barriers.size() == limits::BarriersOfARank) {
        json["barrier_id"].refuse(
            fmt::format("the rank has more than the limit of {} barriers", limits::BarriersOfARank));
      }
      own_.barriers.push_back(barrier);
    } else if (known->blocks != barrier.blocks) {
      json["num_threadblocks"].refuse(
          fmt::format("is {}, but {} at an earlier use of barrier {}", barrier.blocks, known->blocks, barrier.id));
    }
  }

  void readData(const JsonValue& json, Operation& operation) {
    if (const auto reduction = json.find("reduce_op"); reduction && reduces(operation.code)) {
      operation.reduction = static_cast<Reduction>(reduction->oneOf(ReductionNames, "reduce_op"));
    }
    if (const auto group = json.find("tbg_info")) {
      operation.slice.size = static_cast<uint32_t>((*group)["tbg_size"].whole(1, limits::BlocksOfARank));
      operation.slice.member = (*group)["tb_id"].position(operation.slice.size, "the group's slices");
    }
    if (operation.code == OpCode::GroupLoadReduce) {
      readGroupLoadReduce(json, operation);
      return;
    }
    const Shape& shape = Shapes[static_cast<size_t>(operation.code) - static_cast<size_t>(OpCode::Copy)];
    operation.sources = readOperands(json, "src_buff", shape.sources, shape, operation);
    operation.destinations = readOperands(json, "dst_buff", shape.destinations, shape, operation);
    checkSizes(json, operation);
    if (operation.channelKind == ChannelKind::Port) readPorts(json, operation);
  }

  std::vector<Operand> readOperands(const JsonValue& json, const char* key, std::string_view letters,
                                    const Shape& shape, Operation& operation) const {
    const std::vector<JsonValue> items = json[key].items();
    const bool repeats = letters.ends_with('*');
    const size_t fewest = letters.size() - (repeats ? 2 : 0);
    if (items.size() < fewest || (!repeats && items.size() > fewest)) {
      json[key].refuse(fmt::format("{} takes {} {} here, but has {}", nameOf(operation.code),
                                   repeats ? "at least" : "exactly", fewest, items.size()));
    }
    std::vector<Operand> operands;
    for (const JsonValue& item : items) {
      const char letter = letters[std::min(operands.size(), fewest)];
      if (reachOf(letter) != Reach::Local && operation.channelKind == ChannelKind::None) {
        readChannelKind(json, operation, shape.onMemory, shape.onPort);
      }
      operands.push_back(readOperand(item, letter, operation));
    }
    return operands;
  }

  [[nodiscard]] Operand readOperand(const JsonValue& json, char letter, const Operation& operation) const {
    constexpr std::array<std::string_view, 3> Keys = {"type", "buffer_id", "switch_channel_id"};
    constexpr std::array<std::string_view, 3> Meanings = {"local", "a peer's", "on a switch"};
    Operand operand{.reach = reachOf(letter), .packets = letter < 'a', .rank = rank_};
    const auto reach = static_cast<size_t>(operand.reach);
    for (size_t other = 0; other < Keys.size(); ++other) {
      if (other == reach || !json.find(Keys[other])) continue;
      json.refuse(fmt::format(R"(this operand of {} is {}, so it takes "{}" and not "{}")", nameOf(operation.code),
                              Meanings[reach], Keys[reach], Keys[other]));
    }
    const JsonValue where = json[Keys[reach]];
    if (operand.reach == Reach::Local) {
      operand.buffer = bufferKindOf(where);
      if (const auto rank = json.find("rank"); rank && rank->whole() != static_cast<uint64_t>(rank_)) {
        rank->refuse(fmt::format("is {}, but a local operand belongs to its own rank, {}", rank->whole(), rank_));
      }
    } else if (operand.reach == Reach::Peer) {
      const std::vector<int>& table = buffers_[static_cast<size_t>(operation.channelKind)];
      const std::string what = fmt::format("the block's remote buffers on {} channels", nameOf(operation.channelKind));
      operand.remoteBuffer = table[where.position(table.size(), what)];
      operand.rank = own_.remoteBuffers[operand.remoteBuffer].rank;
      operand.buffer = own_.remoteBuffers[operand.remoteBuffer].buffer;
    } else {
      operand.switchChannel = channelAt(where, ChannelKind::Switch);
      operand.buffer = groupOf(plan_, operand).buffer;
    }
    readRange(json, "index", operand);
    return operand;
  }

  void readRange(const JsonValue& json, const char* indexKey, Operand& operand) const {
    operand.index = static_cast<uint32_t>(json[indexKey].whole(0, limits::Chunks));
    operand.size = static_cast<uint32_t>(json["size"].whole(1, limits::Chunks));
    checkBounds(json, operand);
  }

  void checkBounds(const JsonValue& json, const Operand& operand) const {
    if (operand.packets && operand.buffer != BufferKind::Scratch) {
      json.refuse(fmt::format("packets lie in scratch, but this operand is in the {}", longNameOf(operand.buffer)));
    }
    const bool doubled = operand.packets && !plan_.lowLatency;
    const uint64_t end = (uint64_t{operand.index} + operand.size) * (doubled ? 2 : 1);
    for (const int owner : ownersOf(plan_, operand)) {
      const uint32_t chunks = operand.buffer == BufferKind::Input    ? plan_.inputChunks
                              : operand.buffer == BufferKind::Output ? plan_.outputChunks
                                                                     : plan_.ranks[owner].scratchChunks;
      if (end <= chunks) continue;
      json.refuse(fmt::format("index {} and size {} are out of range for rank {}'s {}, which has {} chunks{}",
                              operand.index, operand.size, owner, longNameOf(operand.buffer), chunks,
                              doubled ? " (packets take twice the room, which only the protocol LL provides)" : ""));
    }
  }

  static void checkSizes(const JsonValue& json, const Operation& operation) {
    const bool pairs = movesPairs(operation.code);
    if (pairs && operation.sources.size() != operation.destinations.size()) {
      json["dst_buff"].refuse(fmt::format("{} moves pairs, but has {} sources and {} destinations",
                                          nameOf(operation.code), operation.sources.size(),
                                          operation.destinations.size()));
    }
    for (const auto& [key, operands] :
         {std::pair("src_buff", &operation.sources), {"dst_buff", &operation.destinations}}) {
      for (size_t j = 0; j < operands->size(); ++j) {
        const uint32_t expected = operation.sources[pairs ? j : 0].size;
        if ((*operands)[j].size == expected) continue;
        json[key].items()[j]["size"].refuse(
            fmt::format("is {}, but the source that it goes with has size {}", (*operands)[j].size, expected));
      }
    }
  }

  void readPorts(const JsonValue& json, Operation& operation) const {
    const std::vector<JsonValue> ids = idList(json["channel_ids"]);
    if (ids.size() != operation.destinations.size()) {
      json["channel_ids"].refuse(
          fmt::format("each destination needs a channel, but there are {} destinations and {} channels",
                      operation.destinations.size(), ids.size()));
    }
    for (size_t j = 0; j < ids.size(); ++j) {
      operation.channels.push_back(channelAt(ids[j], ChannelKind::Port));
      const int peer = own_.portChannels[operation.channels.back()].peer;
      if (peer != operation.destinations[j].rank) {
        ids[j].refuse(fmt::format("the channel leads to rank {}, but its destination is on rank {}", peer,
                                  operation.destinations[j].rank));
      }
      if (operation.code == OpCode::PutPacket) {
        operation.sources[j].packets = true;
        checkBounds(json["src_buff"].items()[j], operation.sources[j]);
      }
    }
  }

  void readGroupLoadReduce(const JsonValue& json, Operation& operation) const {
    readChannelKind(json, operation, false, false);
    const std::vector<JsonValue> ids = json["channel_ids"].items();
    if (ids.size() != 1) json["channel_ids"].refuse(fmt::format("glre takes exactly 1 here, but has {}", ids.size()));
    Operand source{.reach = Reach::Switch, .rank = rank_, .switchChannel = channelAt(ids[0], ChannelKind::Switch)};
    source.buffer = groupOf(plan_, source).buffer;
    if (bufferKindOf(json["buffer_type"]) != source.buffer) {
      json["buffer_type"].refuse(fmt::format("the switch channel is over the {}", longNameOf(source.buffer)));
    }
    readRange(json, "buffer_offset", source);
    operation.sources = {source};
    operation.destinations = {readOperand(json["dst_chunk"], 'l', operation)};
    if (operation.destinations[0].size != source.size) {
      json["dst_chunk"]["size"].refuse(
          fmt::format("is {}, but the operation has size {}", operation.destinations[0].size, source.size));
    }
  }

  const Plan& plan_;
  Rank& own_;
  int rank_;
  uint64_t& operations_;
  std::array<std::vector<int>, 3> channels_;  ///< By ChannelKind.
  std::array<std::vector<int>, 2> buffers_;
};

}  // namespace

Block loadBlock(const JsonValue& json, Plan& plan, int rank, uint64_t& operations) {
  return {BlockReader(json, plan, rank, operations).readOperations(json["ops"], false)};
}

}  // namespace plan
MSCCLPP_NAMESPACE_END
