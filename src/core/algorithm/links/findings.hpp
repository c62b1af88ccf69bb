// SPDX-License-Identifier: MIT
// What the checks of links have in common.
#pragma once

#include <mscclpp/link_check.hpp>

MSCCLPP_NAMESPACE_BEGIN
namespace links {

/// What `from` writes to `to`. It is never zero, and fresh memory is.
constexpr uint64_t markOf(int from, int to) {
  return (static_cast<uint64_t>(from + 1) << 32U | static_cast<uint32_t>(to)) * 0x9E3779B97F4A7C15U;
}

constexpr const char* causeOfWrongData(bool untouched) {
  return untouched ? "the write never arrived" : "the data arrived damaged";
}

/// `peers` without this rank. Throws Error(InvalidArgument) for one that is out of range.
std::vector<int> othersAmong(const Bootstrap& bootstrap, std::vector<int> peers);

/// Collective: all ranks' findings, in order and one for each link. The writer's explains more than the reader's.
std::vector<BadLink> shareFindings(Bootstrap& bootstrap, const std::vector<BadLink>& mine);

}  // namespace links
MSCCLPP_NAMESPACE_END
