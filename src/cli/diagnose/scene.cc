// SPDX-License-Identifier: MIT
#include "cli/diagnose/scene.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace mscclpp::cli::diagnose {
namespace {

constexpr double LeastLastingSeconds = 0.005;

/// Numbers of calls wrap at 2^48, and -1 comes before all.
bool precedes(int64_t left, int64_t right) {
  if (left < 0 || right < 0) return left < right;
  return static_cast<int64_t>(static_cast<uint64_t>(left - right) << 16U) < 0;
}

}  // namespace

void Team::add(const Dump& dump) {
  const Dump*& latest = dumps_[dump.rank];
  if (latest == nullptr || latest->takenAt <= dump.takenAt) latest = &dump;
  for (const auto& [rank, call] : dump.lastEntered) {
    const int64_t number = call ? static_cast<int64_t>(*call) : -1;
    int64_t& known = lastEntered_.try_emplace(rank, number).first->second;
    if (precedes(known, number)) known = number;
  }
  for (const Wait& wait : dump.waits) {
    if (wait.kind == "arrival" && wait.call) missed_.emplace(wait.peer, *wait.call);
  }
}

const Dump* Team::dumpOf(int rank) const {
  const auto found = dumps_.find(rank);
  return found == dumps_.end() ? nullptr : found->second;
}

std::optional<int64_t> Team::lastEntered(int rank) const {
  const auto found = lastEntered_.find(rank);
  return found == lastEntered_.end() ? std::nullopt : std::optional(found->second);
}

Attendance Team::attendance(int rank, uint64_t call) const {
  const Dump* dump = dumpOf(rank);
  if (dump != nullptr && std::ranges::any_of(dump->waits, [&](const Wait& wait) { return wait.call == call; })) {
    return Attendance::Entered;
  }
  if (const auto last = lastEntered(rank)) {
    return precedes(*last, static_cast<int64_t>(call)) ? Attendance::Absent : Attendance::Entered;
  }
  return missed_.contains({rank, call}) ? Attendance::Absent : Attendance::Unknown;
}

std::string Team::describe(uint64_t call) const {
  for (const auto& [rank, dump] : dumps_) {
    if (const Entry* entry = entryOf(*dump, call)) return describeCall(entry->call, call);
  }
  return fmt::format("call {}", call);
}

Scene::Scene(std::vector<Dump> dumps) : dumps_(std::move(dumps)) {
  std::vector<const Dump*> inOrder;
  inOrder.reserve(dumps_.size());
  for (const Dump& dump : dumps_) inOrder.push_back(&dump);
  std::ranges::stable_sort(inOrder, {}, &Dump::takenAt);
  for (const Dump* dump : inOrder) {
    const auto [place, isNew] = teamIndices_.try_emplace({dump->communicator, dump->ranks}, teams_.size());
    if (isNew) teams_.emplace_back(*dump);
    teams_[place->second].add(*dump);
  }
  findActors();
}

const Team& Scene::teamOf(const Dump& dump) const { return teams_[teamIndices_.at({dump.communicator, dump.ranks})]; }

void Scene::findActors() {
  const auto processOf = [](const Dump& dump) { return fmt::format("{} {}", dump.host, dump.pid); };
  const auto gpuOf = [&](const Dump& dump) { return fmt::format("{} {}", processOf(dump), dump.device); };
  std::set<std::string> withSeveralRanks;
  std::set<std::string> needingThreads;
  for (const Team& team : teams_) {
    std::set<std::string> seen;
    for (const auto& [rank, dump] : team.dumps()) {
      if (!seen.insert(processOf(*dump)).second) withSeveralRanks.insert(processOf(*dump));
      if (!seen.insert(gpuOf(*dump)).second) needingThreads.insert(processOf(*dump));
    }
  }
  std::map<std::string, size_t> indices;
  for (const Team& team : teams_) {
    for (const auto& [rank, dump] : team.dumps()) {
      std::string key = processOf(*dump);
      if (withSeveralRanks.contains(key))
        key = needingThreads.contains(key) ? fmt::format("{} {}", key, dump->thread) : gpuOf(*dump);
      const auto [place, isNew] = indices.try_emplace(key, actors_.size());
      if (isNew) actors_.emplace_back();
      actors_[place->second].push_back(dump);
      actorIndices_[dump] = place->second;
    }
  }
}

const Entry* entryOf(const Dump& dump, uint64_t call) {
  // Calls that share a launch share its number, and the first stands for them.
  const auto found = std::find_if(dump.entries.rbegin(), dump.entries.rend(),
                                  [&](const Entry& entry) { return entry.number == call; });
  return found == dump.entries.rend() ? nullptr : &*found;
}

const Entry* lastCompleted(const Dump& dump) {
  const auto found = std::ranges::find_if(
      dump.entries, [](const Entry& entry) { return entry.number && entry.state == Entry::State::Completed; });
  return found == dump.entries.end() ? nullptr : &*found;
}

std::vector<const Wait*> lastingWaits(const Dump& dump) {
  std::vector<const Wait*> waits;
  for (const Wait& wait : dump.waits) {
    if (wait.seconds >= LeastLastingSeconds) waits.push_back(&wait);
  }
  std::ranges::stable_sort(waits, std::greater(), &Wait::seconds);
  // A wait for nobody, such as a grid barrier, is behind the others if there are any.
  const auto isForNobody = [](const Wait* wait) { return wait->peer < 0 && !wait->isForOwnProxy(); };
  if (!std::ranges::all_of(waits, isForNobody)) std::erase_if(waits, isForNobody);
  return waits;
}

std::string describeCall(const Call& call, std::optional<uint64_t> number, bool inFull) {
  std::string text = call.collective;
  if (number) text += fmt::format(" {}", *number);
  if (call.peer >= 0) text += fmt::format(" {} rank {}", call.collective == "send" ? "to" : "from", call.peer);
  if (call.collective == "barrier") return text;
  text += fmt::format(" ({} × {}", call.type, call.count);
  if (inFull && !call.op.empty()) text += ", " + call.op;
  if (inFull && call.root >= 0) text += fmt::format(", root {}", call.root);
  return text + ")";
}

std::string nameRanks(const std::set<int>& ranks) {
  std::string text;
  for (auto first = ranks.begin(); first != ranks.end();) {
    const auto gap = std::adjacent_find(first, ranks.end(), [](int left, int right) { return right != left + 1; });
    const auto last = gap == ranks.end() ? std::prev(gap) : gap;
    text += fmt::format("{}{}", text.empty() ? "" : ", ", *first);
    if (last != first) text += fmt::format("{}{}", *last == *first + 1 ? ", " : "-", *last);
    first = std::next(last);
  }
  return (ranks.size() == 1 ? "rank " : "ranks ") + text;
}

}  // namespace mscclpp::cli::diagnose
