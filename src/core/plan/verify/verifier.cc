// SPDX-License-Identifier: MIT
#include "core/plan/verify/verifier.hpp"

#include <fmt/core.h>

#include "core/plan/verify/replay.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {
namespace {

constexpr size_t FewSizes = 12;

void examine(const Trial& trial) {
  const Schedule schedule = findSchedule(trial);
  if (!schedule.finished) {
    reportStalls(trial, schedule);
    return;
  }
  // Up to the first launch that uses the same scratch again. Later ones follow it on their own rank.
  const int launches = !checkLeftovers(trial, schedule) ? 1 : trial.plan().doubleScratch ? 3 : 2;
  const LatestTurns latestTurns = replay(trial, schedule, launches);
  if (!latestTurns.empty()) checkCompetingWaits(trial, latestTurns);
}

/// Plans that state no real bound are left alone: the bound then follows from their scratch.
void checkStatedRange(const Plan& plan, Findings& findings) {
  const uint64_t chunks = messageChunks(plan);
  const uint64_t largest = plan.largestChunk * chunks;
  if (!plan.fixedScratch || chunks == 0 || plan.maxMessageSize >= MaxBufferBytes / 2) return;
  if (plan.maxMessageSize < largest + plan.alignment * chunks) return;
  findings.add(
      FindingKind::Bounds, 0,
      fmt::format("max_message_size is {}, but the fixed scratch holds messages of at most {} bytes, and larger "
                  "calls are refused",
                  plan.maxMessageSize, largest),
      {});
}

}  // namespace

Verification verify(const Plan& plan, Budget budget) {
  const Program program(plan);
  TrialSizes chosen = chooseSizes(program);
  Findings findings;
  checkStatedRange(plan, findings);
  std::set<size_t> examined;
  std::string limit = chosen.complete ? "" : "the verifier's limit on the ways in which groups are cut";
  const uint64_t allWork = budget.workLeft();
  for (size_t i = 0; i < chosen.sizes.size(); ++i) {
    // Where the first size shows that the budget cannot last, a few more are examined, and not as many as it would
    // take.
    if (i == 1 && chosen.sizes.size() > FewSizes && allWork - budget.workLeft() > 2 * allWork / chosen.sizes.size()) {
      chosen.sizes.resize(FewSizes);
      limit = Budget::WorkLimit;
    }
    const TrialSize size = chosen.sizes[i];
    try {
      examine({program, geometryOf(plan, size.chunk), size.passesAtOnce, budget, findings});
      examined.insert(size.chunk * messageChunks(plan));
    } catch (const OverBudget& over) {
      limit = over.what();
      if (examined.empty()) break;
    }
  }
  Verification result{findings.take(), {examined.begin(), examined.end()}};
  if (!limit.empty()) {
    result.findings.push_back({FindingKind::Incomplete, examined.empty() ? Severity::Error : Severity::Warning,
                               fmt::format("the plan exceeds {}, so {} examined", limit,
                                           examined.empty() ? "no size was" : "not all sizes were")});
  }
  return result;
}

}  // namespace plan

Verification verifyPlan(const ExecutionPlan& plan) { return plan::verify(*plan.typed(), plan::Budget()); }

MSCCLPP_NAMESPACE_END
