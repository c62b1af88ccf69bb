// SPDX-License-Identifier: MIT
// Finds an order in which all operations of one launch can run, or where the blocks stall.
//
// A block takes its operations whole and one after another, as if it synchronised after each; the format allows that,
// and it can only add stalls. Signals and packets are never taken back, so unless waits compete for a counter, every
// order ends in the same state. With matched counters that is the state of the start, and one launch stands for all.
#pragma once

#include <map>
#include <optional>

#include "core/plan/verify/trial.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {

/// For each wait on a counter that waits compete for, by step and entry: its turn on the counter if all its rivals come
/// first.
using LatestTurns = std::map<std::pair<Step, int>, int64_t>;

/// What a block waits for.
struct Stall {
  Step step;
  int entry = -1;                   ///< An entry of the id list,
  const Operand* source = nullptr;  ///< or packets. With neither, a barrier.
  Interval missing;                 ///< The first packets that have not come.
};

struct Schedule {
  std::vector<Step> steps;
  std::vector<std::optional<Stall>> stalls;  ///< By block.
  bool finished = true;
  std::vector<int64_t> raised;       ///< By counter.
  std::vector<int64_t> taken;        ///< By counter.
  std::vector<IntervalSet> packets;  ///< By rank.
};

struct ScheduleRules {
  const LatestTurns* latestTurns = nullptr;  ///< These waits need enough signals for their latest turn.
  std::optional<Step> heldBack;              ///< Runs only once nothing else can.
  int lateEntry = -1;  ///< Unless -1, only this entry of `heldBack` is late, and entries take their turns one by one.
};

Schedule findSchedule(const Trial& trial, const ScheduleRules& rules = {});

/// Reports the cycles and dead ends of a schedule that did not finish.
void reportStalls(const Trial& trial, const Schedule& schedule);

/// For one that did: reports unmatched counters, and packets that are forwarded but never written. Returns whether
/// another launch can follow.
bool checkLeftovers(const Trial& trial, const Schedule& schedule);

/// Proves that competing waits end whichever comes first, or looks for an order in which they do not.
void checkCompetingWaits(const Trial& trial, const LatestTurns& latestTurns);

}  // namespace plan
MSCCLPP_NAMESPACE_END
