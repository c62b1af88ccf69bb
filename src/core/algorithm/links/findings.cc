// SPDX-License-Identifier: MIT
#include "core/algorithm/links/findings.hpp"

#include <fmt/core.h>

#include <map>

#include "core/bootstrap/arguments.hpp"
#include "core/bootstrap/bytes.hpp"
#include "core/diagnostics/text.hpp"

MSCCLPP_NAMESPACE_BEGIN

std::string describeBadLinks(const std::vector<BadLink>& links) {
  constexpr size_t MostNamed = 4;
  std::vector<std::string> parts;
  for (const BadLink& link : std::span(links).first(std::min(links.size(), MostNamed))) {
    parts.push_back(fmt::format("rank {} to rank {}: {}", link.from, link.to, link.cause));
  }
  if (links.size() > MostNamed) parts.push_back(fmt::format("and {} more", links.size() - MostNamed));
  return text::join(parts, "; ");
}

namespace links {

std::vector<int> othersAmong(const Bootstrap& bootstrap, std::vector<int> peers) {
  for (const int peer : peers) bootstrap::checkRank("a check of links", peer, bootstrap.getNranks());
  std::erase(peers, bootstrap.getRank());
  std::ranges::sort(peers);
  peers.erase(std::unique(peers.begin(), peers.end()), peers.end());
  return peers;
}

std::vector<BadLink> shareFindings(Bootstrap& bootstrap, const std::vector<BadLink>& mine) {
  ByteWriter writer;
  for (const BadLink& link : mine) writer.write(link.from).write(link.to).writeString(link.cause);
  const std::vector<Bytes> all = bootstrap.allGatherBytes(writer.take());

  std::map<std::pair<int, int>, std::string> causes;
  for (int rank = 0; rank < bootstrap.getNranks(); ++rank) {
    for (ByteReader reader(all[rank]); reader.remaining() != 0;) {
      const std::pair ends{reader.read<int>(), reader.read<int>()};
      const std::string cause = reader.readString();
      if (rank == ends.first || !causes.contains(ends)) causes[ends] = cause;
    }
  }
  std::vector<BadLink> links;
  links.reserve(causes.size());
  for (const auto& [ends, cause] : causes) links.push_back({ends.first, ends.second, cause});
  return links;
}

}  // namespace links
MSCCLPP_NAMESPACE_END
