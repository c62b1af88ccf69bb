// SPDX-License-Identifier: MIT
// What start-up does about links that fail their check.
#pragma once

#include <mscclpp/topology.hpp>
#include <optional>

MSCCLPP_NAMESPACE_BEGIN
namespace links {

/// Collective: checks peer memory within each of `hosts`. If some is bad, it divides those hosts into islands whose
/// ranks all reach each other, and returns the lowest rank on this rank's island, or throws if that is not allowed.
std::optional<int> findIsland(Communicator& comm, const Topology& hosts);

}  // namespace links
MSCCLPP_NAMESPACE_END
