// SPDX-License-Identifier: MIT
// Collectives::split and shrink. The child meets through a bootstrap of its own, and so shares nothing with its parent.
#include <fmt/core.h>

#include <numeric>

#include "ext/collectives/front/member.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace {

struct Wish {
  int color;
  int key;
};

/// Collective: the parent ranks of this rank's child, in the child's order. Empty for NoColor.
std::vector<int> findSiblings(Bootstrap& parent, Wish own) {
  std::vector<Wish> wishes(static_cast<size_t>(parent.getNranks()), own);
  parent.allGather(wishes.data(), sizeof(Wish));
  std::vector<int> siblings;
  for (int rank = 0; rank < parent.getNranks(); ++rank) {
    const int color = wishes[rank].color;
    if (color < Collectives::NoColor) {
      throw Error(fmt::format("split: rank {} gave the color {}, which is neither NoColor nor at least 0", rank, color),
                  rank == parent.getRank() || own.color < Collectives::NoColor ? ErrorCode::InvalidArgument
                                                                               : ErrorCode::RemoteError);
    }
    if (color == own.color && color != Collectives::NoColor) siblings.push_back(rank);
  }
  std::ranges::sort(siblings, {}, [&](int rank) { return std::pair(wishes[rank].key, rank); });
  return siblings;
}

/// Collective: by parent rank, the id of the meeting point that each child's first rank has opened.
std::vector<UniqueId> exchangeIds(Bootstrap& parent, bool isFirst) {
  std::vector<UniqueId> ids(static_cast<size_t>(parent.getNranks()));
  parent.together([&] {
    if (isFirst) ids[parent.getRank()] = TcpBootstrap::createUniqueId();
  });
  parent.allGather(ids.data(), sizeof(UniqueId));
  return ids;
}

/// The ranks that `excluded` leaves, in order.
std::vector<int> findSurvivors(const std::vector<int>& excluded, int own, int ranks) {
  std::vector<int> survivors(ranks);
  std::iota(survivors.begin(), survivors.end(), 0);
  for (const int rank : excluded) {
    if (rank < 0 || rank >= ranks) {
      throw Error(fmt::format("shrink: the excluded rank {} is out of range for {} ranks", rank, ranks),
                  ErrorCode::InvalidArgument);
    }
    if (rank == own) {
      throw Error(fmt::format("shrink: rank {} excludes itself, but only the ranks that stay call it", rank),
                  ErrorCode::InvalidArgument);
    }
    survivors[rank] = -1;
  }
  std::erase(survivors, -1);
  return survivors;
}

/// Collective over `ranks`, whose bootstrap `initialize` starts. An abort of the parent ends it.
template <typename Initialize>
Collectives makeChild(front::Member& parent, const std::vector<int>& ranks, const CollectivesOptions& options,
                      Initialize initialize) try {
  const auto childRank = static_cast<int>(std::ranges::find(ranks, parent.rank()) - ranks.begin());
  const auto bootstrap = std::make_shared<TcpBootstrap>(childRank, static_cast<int>(ranks.size()));
  parent.shareAbortWith(bootstrap);
  initialize(*bootstrap);
  const CudaDeviceGuard onDevice(parent.dispatcher().device());
  Collectives child(bootstrap, options);
  parent.shareAbortWith(nullptr);
  return child;
} catch (...) {
  parent.shareAbortWith(nullptr);
  throw;
}

}  // namespace

std::optional<Collectives> Collectives::split(int color, int key) { return split(color, key, options()); }

std::optional<Collectives> Collectives::split(int color, int key, const CollectivesOptions& options) try {
  const auto parent = communicator()->bootstrap();
  const std::vector<int> siblings = findSiblings(*parent, {color, key});
  const std::vector<UniqueId> ids = exchangeIds(*parent, !siblings.empty() && siblings.front() == rank());
  if (siblings.empty()) return std::nullopt;
  return makeChild(*impl_->member, siblings, options,
                   [&](TcpBootstrap& child) { child.initialize(ids[siblings.front()]); });
} catch (...) {
  failGroup(std::current_exception());
  throw;
}

Collectives Collectives::shrink(const std::vector<int>& excluded) { return shrink(excluded, options()); }

Collectives Collectives::shrink(const std::vector<int>& excluded, const CollectivesOptions& options) try {
  const std::vector<int> survivors = findSurvivors(excluded, rank(), size());
  const Watchdog& watchdog = impl_->member->dispatcher().watchdog();
  return makeChild(*impl_->member, survivors, options, [&](TcpBootstrap& child) { watchdog.meet(child, survivors); });
} catch (...) {
  failGroup(std::current_exception());
  throw;
}

MSCCLPP_NAMESPACE_END
