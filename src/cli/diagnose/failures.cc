// SPDX-License-Identifier: MIT
// The faults that announce themselves: a mismatch, a misuse, a dead rank, a cut connection.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "cli/diagnose/verdict.hpp"

namespace mscclpp::cli::diagnose {
namespace {

/// The ranks that a text names, in order.
std::vector<int> ranksIn(std::string_view text, const Team& team) {
  constexpr std::string_view Word = "rank ";
  std::vector<int> ranks;
  for (size_t place = text.find(Word); place != std::string_view::npos; place = text.find(Word, place + 1)) {
    int rank = -1;
    std::from_chars(text.data() + place + Word.size(), text.data() + text.size(), rank);
    if (rank >= 0 && rank < team.ranks()) ranks.push_back(rank);
  }
  return ranks;
}

struct Loss {
  int witness;
  int lost;
};

/// An error passes between hosts as text, so that is where the name of a lost rank is.
std::optional<Loss> lossIn(const Dump& dump, const Team& team) {
  if (!dump.failure) return std::nullopt;
  const std::string_view message = dump.failure->message;
  const size_t end = message.find("died");
  if (end == std::string_view::npos) return std::nullopt;
  const std::vector<int> ranks = ranksIn(message.substr(0, end), team);
  if (ranks.empty()) return std::nullopt;
  return Loss{ranks.front() != ranks.back() ? ranks.front() : dump.rank, ranks.back()};
}

Verdict judgeDeath(const Team& team, int rank) {
  std::string text = fmt::format("rank {} died", rank);
  for (const auto& [survivor, dump] : team.dumps()) {
    const auto call = std::ranges::find_if(dump->waits, [](const Wait& wait) { return wait.call.has_value(); });
    if (call == dump->waits.end()) continue;
    const uint64_t number = call->call.value_or(0);
    const Attendance attendance = team.attendance(rank, number);
    const char* relation = attendance == Attendance::Absent    ? " and never entered "
                           : attendance == Attendance::Entered ? " in "
                                                               : "; the others waited in ";
    return {Cause::Dead, &team, {rank}, text + relation + team.describe(number)};
  }
  if (const auto last = team.lastEntered(rank); last && *last >= 0) text += "; it last entered " + team.describe(*last);
  return {Cause::Dead, &team, {rank}, text};
}

std::vector<Verdict> judgeLosses(const Team& team) {
  std::set<int> dead;
  std::vector<Verdict> verdicts;
  for (const auto& [rank, dump] : team.dumps()) {
    const auto loss = lossIn(*dump, team);
    if (!loss) continue;
    const Dump* own = team.dumpOf(loss->lost);
    if (own == nullptr || (!own->failure && own->takenAt < dump->takenAt)) {
      dead.insert(loss->lost);
    } else if (verdicts.empty() && (!own->failure || lossIn(*own, team))) {
      const auto [low, high] = std::minmax(loss->witness, loss->lost);
      verdicts.push_back({Cause::Network,
                          &team,
                          {low, high},
                          fmt::format("the connection between rank {} and rank {} was cut; both lived on", low, high)});
    }
  }
  // Survivors that then end look to each other as if their connections were cut.
  if (!dead.empty()) verdicts.clear();
  for (const int rank : dead) verdicts.push_back(judgeDeath(team, rank));
  return verdicts;
}

/// Blames those outside the largest group of ranks that agree, or all if there is no largest.
Verdict judgeMismatch(const Team& team, const Failure& failure, uint64_t number) {
  std::map<int, Call> calls{{failure.rank, failure.ownCall}, {failure.peer, failure.peerCall}};
  for (const auto& [rank, dump] : team.dumps()) {
    if (const Entry* entry = entryOf(*dump, number)) calls[rank] = entry->call;
  }
  calls.erase(-1);
  const auto wordsFor = [](const Call& call) { return describeCall(call, std::nullopt, true); };
  const bool onlyAlgorithmsDiffer = wordsFor(failure.ownCall) == wordsFor(failure.peerCall);
  std::map<std::string, std::set<int>> byCall;
  for (const auto& [rank, call] : calls) {
    byCall[wordsFor(call) + (onlyAlgorithmsDiffer ? " by " + call.algorithm : "")].insert(rank);
  }
  if (byCall.size() < 2) {
    return {Cause::Mismatch, &team, {failure.rank, failure.peer}, failure.message};
  }
  std::vector<std::pair<std::string, std::set<int>>> groups(byCall.begin(), byCall.end());
  std::ranges::stable_sort(groups, {}, [](const auto& group) { return group.second.size(); });
  const bool hasMajority = groups.back().second.size() > groups[groups.size() - 2].second.size();

  Verdict verdict{Cause::Mismatch, &team, {}, fmt::format("the ranks disagree on call {}: ", number)};
  for (const auto& group : groups) {
    const bool isLast = &group == &groups.back();
    const char* joint = &group == &groups.front() ? "" : isLast ? ", but " : ", ";
    verdict.text += fmt::format("{}{} called {}", joint, nameRanks(group.second), group.first);
    if (!isLast || !hasMajority) verdict.ranks.insert(group.second.begin(), group.second.end());
  }
  return verdict;
}

}  // namespace

std::vector<Verdict> judgeFailures(const Team& team) {
  bool hasTimedOut = false;
  for (const auto& [rank, dump] : team.dumps()) {
    if (!dump->failure) continue;
    const Failure& failure = *dump->failure;
    if (failure.status == "mismatch" && failure.call) return {judgeMismatch(team, failure, *failure.call)};
    if (failure.status == "mismatch") return {{Cause::Mismatch, &team, {failure.rank, failure.peer}, failure.message}};
    if (failure.status == "misuse") return {{Cause::Error, &team, {failure.rank}, failure.message}};
    hasTimedOut = hasTimedOut || failure.code == "Timeout";
  }
  // After a timeout ranks end, and others notice that.
  return hasTimedOut ? std::vector<Verdict>() : judgeLosses(team);
}

std::optional<Verdict> quoteFailure(const Team& team) {
  const Dump* first = nullptr;
  const auto orderOf = [](const Dump& dump, const Failure& failure) {
    return std::pair(failure.code == "RemoteError", dump.takenAt);
  };
  const Failure* failure = nullptr;
  for (const auto& [rank, dump] : team.dumps()) {
    // An abort that cut nothing short is a way to end.
    if (!dump->failure || (dump->failure->code == "Aborted" && dump->waits.empty())) continue;
    if (first != nullptr && orderOf(*first, *failure) <= orderOf(*dump, *dump->failure)) continue;
    first = dump;
    failure = &*dump->failure;
  }
  if (first == nullptr) return std::nullopt;
  const std::vector<int> named = ranksIn(failure->message, team);
  const int rank = failure->code == "RemoteError" && !named.empty() ? named.front() : first->rank;
  return Verdict{Cause::Error, &team, {rank}, fmt::format("rank {} reports: {}", first->rank, failure->message)};
}

}  // namespace mscclpp::cli::diagnose
