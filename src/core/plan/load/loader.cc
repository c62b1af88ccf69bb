// SPDX-License-Identifier: MIT
// The top level of a plan, and what each rank declares.
#include "core/plan/load/loader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/plan/addresses.hpp"
#include "core/plan/limits.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {
namespace {

constexpr uint64_t FormatVersion = 1;

void readSettings(const JsonValue& top, Plan& plan) {
  if (const auto version = top.find("format_version"); version && version->whole(1) > FormatVersion) {
    version->refuse(fmt::format("the plan has format version {}, and this library reads versions up to {}",
                                version->whole(), FormatVersion));
  }
  constexpr std::array<std::string_view, 7> Collectives = {"allreduce", "allgather", "reducescatter", "alltoall",
                                                           "sendrecv",  "test",      "custom"};
  constexpr std::array<std::string_view, 2> Protocols = {"Simple", "LL"};
  plan.name = top["name"].string();
  const size_t collective = top["collective"].oneOf(Collectives, "collective");
  plan.collective = Collectives[collective];
  plan.contract = static_cast<Contract>(std::min(collective, static_cast<size_t>(Contract::None)));
  plan.lowLatency = top["protocol"].oneOf(Protocols, "protocol") == 1;
  plan.inPlace = top["inplace"].boolean();
  if (const auto value = top.find("num_threads_per_block")) {
    plan.threadsPerBlock = static_cast<int>(value->whole(1, limits::ThreadsPerBlock));
  }
  if (const auto value = top.find("buffer_alignment")) plan.alignment = value->whole(1, limits::Alignment);
  if (const auto value = top.find("use_double_scratch_buffer")) plan.doubleScratch = value->boolean();
  if (const auto value = top.find("reuse_resources")) plan.fixedScratch = value->boolean();
  if (const auto value = top.find("min_message_size")) plan.minMessageSize = value->whole();
  if (const auto value = top.find("max_message_size")) plan.maxMessageSize = value->whole();
}

void checkOwnId(const JsonValue& entry, size_t position) {
  const JsonValue id = entry["id"];
  if (id.whole() != position) id.refuse(fmt::format("must equal its position, {}, but is {}", position, id.whole()));
}

void readChunkCounts(const JsonValue& gpu, size_t rank, Plan& plan) {
  for (const auto& [key, count] :
       {std::pair("input_chunks", &plan.inputChunks), {"output_chunks", &plan.outputChunks}}) {
    const auto value = static_cast<uint32_t>(gpu[key].whole(0, limits::Chunks));
    if (rank != 0 && value != *count) {
      gpu[key].refuse(fmt::format("is {}, but {} on rank 0: all ranks need one chunk size", value, *count));
    }
    *count = value;
  }
  plan.ranks[rank].scratchChunks = static_cast<uint32_t>(gpu["scratch_chunks"].whole(0, limits::Chunks));
  plan.scratchChunks = std::max(plan.scratchChunks, plan.ranks[rank].scratchChunks);
}

void checkRatio(const JsonValue& gpu, const Plan& plan) {
  if (plan.contract == Contract::None || plan.inputChunks == 0 || plan.outputChunks == 0) return;
  const uint64_t input = plan.contract == Contract::ReduceScatter ? plan.ranks.size() : 1;
  const uint64_t output = plan.contract == Contract::AllGather ? plan.ranks.size() : 1;
  if (plan.inputChunks * output == plan.outputChunks * input) return;
  gpu["output_chunks"].refuse(
      fmt::format("{} input chunks and {} output chunks are not in the ratio {} to {} of {} on {} ranks",
                  plan.inputChunks, plan.outputChunks, input, output, plan.collective, plan.ranks.size()));
}

/// Reads the ranks' channels, and joins the ends of links and the members of groups.
class Wiring {
 public:
  explicit Wiring(Plan& plan) : plan_(plan) {}

  void read(const JsonValue& gpu, int rank) {
    for (const JsonValue& entry : gpu["channels"].items()) {
      const ChannelKind kind = channelKindOf(entry["channel_type"]);
      if (kind == ChannelKind::Switch) {
        const auto older = entry.find("buff");
        const BufferKind buffer = bufferKindOf(older && !entry.find("buffer_type") ? *older : entry["buffer_type"]);
        for (const JsonValue& group : entry["rank_groups"].items()) addGroup(group, buffer, rank);
      } else {
        for (const JsonValue& peer : entry["connected_to"].items()) addChannel(kind, rank, peerOf(peer, rank));
      }
    }
    for (const JsonValue& entry : gpu["remote_buffers"].items()) {
      RemoteBuffer buffer{.rank = peerOf(entry["rank"], rank), .buffer = bufferKindOf(entry["type"])};
      for (const JsonValue& access : entry["access_channel_types"].items()) {
        (accessKindOf(access) == ChannelKind::Port ? buffer.byPort : buffer.byMemory) = true;
      }
      plan_.ranks[rank].remoteBuffers.push_back(buffer);
    }
  }

  void checkGroups() const {
    for (size_t group = 0; group < listings_.size(); ++group) {
      for (const int member : plan_.switchGroups[group].ranks) {
        if (std::ranges::binary_search(listings_[group].ranks, member)) continue;
        listings_[group].first.refuse(fmt::format("rank {} is a member, but does not list this group", member));
      }
    }
  }

 private:
  struct Listing {
    JsonValue first;
    std::vector<int> ranks;  ///< Those that list the group.
  };

  [[nodiscard]] int peerOf(const JsonValue& json, int rank) const {
    const int peer = json.position(plan_.ranks.size(), "the plan's ranks");
    if (peer == rank) json.refuse(fmt::format("rank {} cannot be its own peer", rank));
    return peer;
  }

  std::vector<Channel>& channelsOf(int rank, ChannelKind kind) {
    return kind == ChannelKind::Port ? plan_.ranks[rank].portChannels : plan_.ranks[rank].memoryChannels;
  }

  void addChannel(ChannelKind kind, int rank, int peer) {
    std::vector<Channel>& channels = channelsOf(rank, kind);
    std::vector<int>& mine = ends_[{kind, rank, peer}];
    const std::vector<int>& theirs = ends_[{kind, peer, rank}];
    Channel channel{.peer = peer, .ordinal = static_cast<int>(mine.size())};
    if (mine.size() < theirs.size()) {
      channel.farEnd = theirs[mine.size()];
      channelsOf(peer, kind)[channel.farEnd].farEnd = static_cast<int>(channels.size());
    }
    mine.push_back(static_cast<int>(channels.size()));
    channels.push_back(channel);
  }

  void addGroup(const JsonValue& json, BufferKind buffer, int rank) {
    std::vector<int> members;
    for (const JsonValue& member : json["ranks"].items()) {
      members.push_back(member.position(plan_.ranks.size(), "the plan's ranks"));
    }
    if (json["size"].whole() != members.size()) {
      json["size"].refuse(fmt::format("is {}, but the group has {} ranks", json["size"].whole(), members.size()));
    }
    std::ranges::sort(members);
    if (const auto twice = std::ranges::adjacent_find(members); twice != members.end()) {
      json["ranks"].refuse(fmt::format("rank {} appears twice", *twice));
    }
    if (!std::ranges::binary_search(members, rank)) {
      json["ranks"].refuse(fmt::format("rank {} lists a group of which it is not a member", rank));
    }
    // A rank's k-th group with this buffer and these members is every member's k-th.
    Alike& alike = groups_[{buffer, members}];
    if (alike.rank != rank) alike.used = 0;
    alike.rank = rank;
    if (alike.used == alike.groups.size()) {
      alike.groups.push_back(static_cast<int>(plan_.switchGroups.size()));
      plan_.switchGroups.push_back({buffer, members});
      listings_.push_back({json, {}});
    }
    const int group = alike.groups[alike.used++];
    listings_[group].ranks.push_back(rank);
    plan_.ranks[rank].switchChannels.push_back(group);
  }

  struct Alike {
    std::vector<int> groups;
    int rank = -1;    ///< The last to list one of them,
    size_t used = 0;  ///< and how many it has listed.
  };

  Plan& plan_;
  std::map<std::tuple<ChannelKind, int, int>, std::vector<int>> ends_;
  std::map<std::pair<BufferKind, std::vector<int>>, Alike> groups_;
  std::vector<Listing> listings_;
};

}  // namespace

Plan loadPlan(std::string_view json, const std::string& origin) {
  const JsonDocument document(json, origin);
  const JsonValue top = document.root();
  Plan plan{.origin = origin};
  readSettings(top, plan);

  const std::vector<JsonValue> gpus = top["gpus"].items(limits::Ranks, "ranks");
  if (gpus.empty()) top["gpus"].refuse("a plan needs at least one rank");
  plan.ranks.resize(gpus.size());
  Wiring wiring(plan);
  for (size_t rank = 0; rank < gpus.size(); ++rank) {
    checkOwnId(gpus[rank], rank);
    readChunkCounts(gpus[rank], rank, plan);
    wiring.read(gpus[rank], static_cast<int>(rank));
    if (const auto semaphores = gpus[rank].find("semaphores")) {
      for (const JsonValue& entry : semaphores->items()) {
        plan.ranks[rank].semaphores.push_back(static_cast<int64_t>(entry["init_value"].whole(0, INT32_MAX)));
      }
    }
  }
  checkRatio(gpus[0], plan);
  wiring.checkGroups();

  uint64_t operations = 0;
  for (size_t rank = 0; rank < gpus.size(); ++rank) {
    for (const JsonValue& block : gpus[rank]["threadblocks"].items(limits::BlocksOfARank, "blocks")) {
      checkOwnId(block, plan.ranks[rank].blocks.size());
      plan.ranks[rank].blocks.push_back(loadBlock(block, plan, static_cast<int>(rank), operations));
    }
  }
  if (const std::string why = settleChunkSizes(plan); !why.empty()) {
    top.find("min_message_size").value_or(top).refuse(why);
  }
  plan.fingerprint = fingerprintOf(plan);
  return plan;
}

}  // namespace plan
MSCCLPP_NAMESPACE_END
