// SPDX-License-Identifier: MIT
// Which ranks on other hosts a rank talks to in a collective.
#pragma once

#include <mscclpp/topology.hpp>
#include <vector>

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

inline int agentOn(const Topology& topology, int host, int rank) {
  const std::vector<int>& there = topology.ranksOn(host);
  return there[topology.indexOf(rank) % there.size()];
}

inline bool isAgentOf(const Topology& topology, int agent, int client) {
  return agentOn(topology, topology.hostOf(agent), client) == agent;
}

/// In rank order.
inline std::vector<int> partnersOf(const Topology& topology, int rank) {
  std::vector<int> partners;
  for (int other = 0; other < topology.ranks(); ++other) {
    if (other != rank && (isAgentOf(topology, rank, other) || isAgentOf(topology, other, rank))) {
      partners.push_back(other);
    }
  }
  return partners;
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
