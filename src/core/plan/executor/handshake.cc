// SPDX-License-Identifier: MIT
#include "core/plan/executor/handshake.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

MSCCLPP_NAMESPACE_BEGIN
namespace execution {
namespace {

using plan::OpCode;

bool isMemorySignalOrWait(const plan::Operation& operation) {
  return operation.channelKind == plan::ChannelKind::Memory && !plan::movesData(operation.code);
}

bool waits(const plan::Operation& operation) {
  return operation.code == OpCode::Wait || operation.code == OpCode::RelaxedWait;
}

/// One end of one direction of a link.
struct EndUse {
  std::set<const plan::Block*> blocks;
  size_t inHandshakes = 0;
};

struct LinkUse {
  EndUse signals;
  EndUse waits;
};

}  // namespace

size_t handshakeLength(const plan::Block& block) {
  const auto end = std::ranges::find_if_not(block.operations, [](const plan::Operation& operation) {
    return operation.code == OpCode::Nop || isMemorySignalOrWait(operation);
  });
  return end - block.operations.begin();
}

bool handshakesPairUp(const plan::Plan& plan) {
  std::map<std::pair<int, int>, LinkUse> links;  // By the receiver and its channel.
  for (int rank = 0; std::cmp_less(rank, plan.ranks.size()); ++rank) {
    for (const plan::Block& block : plan.ranks[rank].blocks) {
      size_t left = handshakeLength(block);
      plan::forEachOperation(block, [&](const plan::Operation& operation, const auto* /*pipeline*/) {
        const size_t inHandshake = std::min<size_t>(left, 1);
        left -= inHandshake;
        if (!isMemorySignalOrWait(operation)) return;
        for (const int id : operation.channels) {
          const plan::Channel& channel = plan.ranks[rank].memoryChannels[id];
          EndUse& end = waits(operation) ? links[{rank, id}].waits : links[{channel.peer, channel.farEnd}].signals;
          end.blocks.insert(&block);
          end.inHandshakes += inHandshake;
        }
      });
    }
  }
  return std::ranges::all_of(links, [](const auto& link) {
    const auto& [sent, taken] = link.second;
    const bool isShared = sent.blocks.size() > 1 || taken.blocks.size() > 1;
    return sent.inHandshakes == taken.inHandshakes && (sent.inHandshakes == 0 || !isShared);
  });
}

}  // namespace execution
MSCCLPP_NAMESPACE_END
