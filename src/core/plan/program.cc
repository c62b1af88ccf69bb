// SPDX-License-Identifier: MIT
#include "core/plan/program.hpp"

#include <fmt/core.h>

MSCCLPP_NAMESPACE_BEGIN
namespace plan {

Program::Program(const Plan& typed) : plan(typed) {
  for (const Rank& own : plan.ranks) {
    const auto rank = static_cast<int>(firstBlock.size());
    firstBlock.push_back(static_cast<int>(blocks.size()));
    firstCounter_.push_back(static_cast<int>(initialCounts.size()));
    initialCounts.resize(initialCounts.size() + 2 * (own.memoryChannels.size() + own.portChannels.size()));
    initialCounts.insert(initialCounts.end(), own.semaphores.begin(), own.semaphores.end());
    for (const Block& block : own.blocks) {
      const auto number = static_cast<int>(blocks.size());
      const auto begin = static_cast<int>(sites.size());
      forEachOperation(block, [&](const Operation& operation, const Operation* pipeline) {
        const auto position = static_cast<int>((pipeline != nullptr ? pipeline : &operation) - block.operations.data());
        const int inner = pipeline != nullptr ? static_cast<int>(&operation - pipeline->body.data()) : -1;
        sites.push_back({&operation, pipeline, rank, number, position, inner});
      });
      blocks.push_back({rank, number - firstBlock.back(), begin, static_cast<int>(sites.size())});
    }
  }
  firstBlock.push_back(static_cast<int>(blocks.size()));
}

int Program::nearEnd(int rank, ChannelKind kind, int channel) const {
  const auto before = static_cast<int>(kind == ChannelKind::Port ? plan.ranks[rank].memoryChannels.size() : 0);
  return firstCounter_[rank] + 2 * (before + channel);
}

int Program::counterAt(const Site& site, int entry) const {
  const Operation& operation = *site.operation;
  const Rank& own = plan.ranks[site.rank];
  if (!operation.semaphores.empty()) {
    return nearEnd(site.rank, ChannelKind::Port, static_cast<int>(own.portChannels.size())) +
           operation.semaphores[entry];
  }
  const int id = operation.channels[entry];
  const Channel& channel = own.channels(operation.channelKind)[id];
  if (awaitsCounters(operation.code)) return nearEnd(site.rank, operation.channelKind, id);
  if (channel.farEnd < 0) return nearEnd(site.rank, operation.channelKind, id) + 1;
  return nearEnd(channel.peer, operation.channelKind, channel.farEnd);
}

std::string Program::counterNameAt(const Site& site, int entry) const {
  const Operation& operation = *site.operation;
  if (!operation.semaphores.empty()) return fmt::format("semaphore {}", operation.semaphores[entry]);
  const int id = operation.channels[entry];
  const Channel& channel = plan.ranks[site.rank].channels(operation.channelKind)[id];
  return fmt::format("{} channel {} (link {} with rank {}{})", nameOf(operation.channelKind), id, channel.ordinal,
                     channel.peer, channel.farEnd < 0 ? ", which has no such channel" : "");
}

PlanPlace Program::placeOf(int site, std::string detail) const {
  const Site& at = sites[site];
  return {at.rank,
          blocks[at.block].id,
          at.position,
          at.inner,
          std::string(nameOf(at.operation->code)),
          at.operation->source,
          std::move(detail)};
}

std::string describe(const Operand& operand, int owner) {
  const std::string chunks = operand.size == 1
                                 ? fmt::format("chunk {}", operand.index)
                                 : fmt::format("chunks {} to {}", operand.index, operand.index + operand.size - 1);
  return fmt::format("rank {}'s {} {}", owner, longNameOf(operand.buffer), chunks);
}

}  // namespace plan
MSCCLPP_NAMESPACE_END
