// SPDX-License-Identifier: MIT
// Turns what a schedule shows into findings: deadlocks and unmatched signals.
#include <fmt/core.h>

#include "core/plan/verify/schedule.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {
namespace {

std::string whatIsAwaited(const Trial& trial, const Stall& stall) {
  const Site& site = trial.siteOf(stall.step);
  if (stall.source != nullptr) return "waits for packets in " + describe(*stall.source, site.rank);
  if (stall.entry >= 0) return "waits on " + trial.program.counterNameAt(site, stall.entry);
  const Barrier& barrier = trial.plan().ranks[site.rank].barriers[site.operation->barrier];
  return fmt::format("waits at barrier {}, which takes {} blocks", barrier.id, barrier.blocks);
}

/// Whether running `site` would bring the stalled block nearer to going on.
bool wouldHelp(const Trial& trial, int site, const Stall& stall) {
  const Site& helper = trial.program.sites[site];
  const Site& stalled = trial.siteOf(stall.step);
  const Operation& operation = *helper.operation;
  trial.budget.spend(1 + entriesOf(operation) + operation.destinations.size());
  if (stall.source != nullptr) {
    return std::ranges::any_of(operation.destinations, [&](const Operand& destination) {
      return destination.packets && std::ranges::binary_search(ownersOf(trial.plan(), destination), stalled.rank) &&
             !(trial.bytesOf({site, 0}, destination) & stall.missing).empty();
    });
  }
  if (stall.entry < 0) {
    return operation.code == OpCode::Barrier && helper.rank == stalled.rank &&
           operation.barrier == stalled.operation->barrier;
  }
  for (int entry = 0; raisesCounters(operation.code) && entry < entriesOf(operation); ++entry) {
    if (trial.program.counterAt(helper, entry) == trial.program.counterAt(stalled, stall.entry)) return true;
  }
  return false;
}

/// A site that a stalled block has yet to run and that `stall` waits for, or -1.
int findHelper(const Trial& trial, const Schedule& schedule, const Stall& stall) {
  for (const auto& other : schedule.stalls) {
    if (!other) continue;
    const Site& at = trial.siteOf(other->step);
    if (at.operation->code == OpCode::Barrier && wouldHelp(trial, other->step.site, stall))
      continue;  // It has arrived.
    const bool repeats = at.pipeline != nullptr && other->step.pass + 1 < trial.passesOf(*at.pipeline);
    for (int site = other->step.site - (repeats ? at.inner : 0); site != trial.program.blocks[at.block].end; ++site) {
      if (wouldHelp(trial, site, stall)) return site;
    }
  }
  return -1;
}

PlanPlace placeOfStall(const Trial& trial, const Stall& stall, int helper) {
  PlanPlace place = trial.placeOf(stall.step, whatIsAwaited(trial, stall));
  if (helper >= 0) {
    const PlanPlace next = trial.program.placeOf(helper, {});
    place.detail += fmt::format("; it needs the {} of rank {}, block {}, operation {}{}", next.name, next.rank,
                                next.block, next.operation, next.inner < 0 ? "" : fmt::format(".{}", next.inner));
  }
  return place;
}

bool checkCounters(const Trial& trial, const Schedule& schedule) {
  bool lasts = true;
  std::vector<bool> reported(schedule.raised.size());
  for (size_t i = schedule.steps.size(); i-- > 0;) {
    const Step step = schedule.steps[i];
    const Site& site = trial.siteOf(step);
    const bool raises = raisesCounters(site.operation->code);
    for (int entry = 0; (raises || awaitsCounters(site.operation->code)) && entry < entriesOf(*site.operation);
         ++entry) {
      const int counter = trial.program.counterAt(site, entry);
      const int64_t surplus = schedule.raised[counter] - schedule.taken[counter];
      if (surplus == 0 || (surplus > 0) != raises || reported[counter]) continue;
      reported[counter] = true;
      lasts = lasts && raises;
      const FindingKind kind = raises ? FindingKind::UnmatchedSignal : FindingKind::Deadlock;
      if (!trial.findings.isNew(kind, step.site)) continue;
      const std::string outcome =
          raises ? "so later launches' waits return early"
                 : fmt::format("so launch {} waits for ever", trial.program.initialCounts[counter] / -surplus + 1);
      trial.report(
          kind,
          fmt::format("each launch adds {} to a counter and takes {}, {}", schedule.raised[counter],
                      schedule.taken[counter], schedule.taken[counter] == 0 ? "as nothing waits on it" : outcome),
          {trial.placeOf(step, (raises ? "signals " : "waits on ") + trial.program.counterNameAt(site, entry))});
    }
  }
  return lasts;
}

}  // namespace

void reportStalls(const Trial& trial, const Schedule& schedule) {
  // Each stalled block leads to one that it waits for, and so into a cycle or to a dead end.
  std::vector<int> walkOf(schedule.stalls.size(), -1);
  std::vector<int> helperOf(schedule.stalls.size(), -1);
  const auto nextOf = [&](int block) { return helperOf[block] < 0 ? -1 : trial.program.sites[helperOf[block]].block; };
  for (int start = 0; start < std::ssize(schedule.stalls); ++start) {
    if (!schedule.stalls[start] || walkOf[start] >= 0) continue;
    int last = start;
    int block = start;
    for (; block >= 0 && walkOf[block] < 0; block = nextOf(block)) {
      walkOf[block] = start;
      helperOf[block] = findHelper(trial, schedule, *schedule.stalls[block]);
      last = block;
    }
    if (block >= 0 && walkOf[block] != start) continue;
    if (!trial.findings.isNew(FindingKind::Deadlock, schedule.stalls[last]->step.site)) continue;
    std::vector<PlanPlace> places;
    for (; block >= 0 && block != last; block = nextOf(block)) {
      places.push_back(placeOfStall(trial, *schedule.stalls[block], helperOf[block]));
    }
    places.push_back(placeOfStall(trial, *schedule.stalls[last], helperOf[last]));
    const std::string summary = block < 0 ? "a block waits for what no operation will provide"
                                : places.size() == 1
                                    ? "a block waits for what only it would provide, later"
                                    : fmt::format("{} blocks wait for each other in a cycle", places.size());
    trial.report(FindingKind::Deadlock, summary, std::move(places));
  }
}

bool checkLeftovers(const Trial& trial, const Schedule& schedule) {
  for (const Step step : schedule.steps) {
    const Operation& operation = trial.operationOf(step);
    for (const Operand& source : operation.sources) {
      if (!source.packets || schedule.packets[source.rank].contains(trial.bytesOf(step, source))) continue;
      if (!trial.findings.isNew(FindingKind::Deadlock, step.site)) continue;
      trial.report(FindingKind::Deadlock, "packets that nothing writes are forwarded, so their reader waits for ever",
                   {trial.placeOf(step, "forwards " + describe(source, source.rank))});
    }
  }
  return checkCounters(trial, schedule);
}

void checkCompetingWaits(const Trial& trial, const LatestTurns& latestTurns) {
  const Schedule cautious = findSchedule(trial, {.latestTurns = &latestTurns});
  if (cautious.finished) return;
  constexpr size_t MostAttempts = 16;
  std::vector<Stall> doubts;
  for (const auto& stall : cautious.stalls) {
    if (!stall || !latestTurns.contains({stall->step, stall->entry}) || doubts.size() == MostAttempts) continue;
    doubts.push_back(*stall);
    for (const int lateEntry : {-1, stall->entry}) {
      const Schedule starved = findSchedule(trial, {.heldBack = stall->step, .lateEntry = lateEntry});
      if (starved.finished) continue;
      reportStalls(trial, starved);
      return;
    }
  }
  for (const Stall& stall : doubts) {
    if (!trial.findings.isNew(FindingKind::Incomplete, stall.step.site)) continue;
    trial.report(FindingKind::Incomplete, "waits compete for a counter, and may not end in every order",
                 {placeOfStall(trial, stall, -1)});
  }
}

}  // namespace plan
MSCCLPP_NAMESPACE_END
