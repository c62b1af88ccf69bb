// SPDX-License-Identifier: MIT
#include "core/plan/verify/schedule.hpp"

#include <deque>
#include <set>
#include <utility>

MSCCLPP_NAMESPACE_BEGIN
namespace plan {
namespace {

class Scheduler {
 public:
  Scheduler(const Trial& trial, const ScheduleRules& rules)
      : trial_(trial), program_(trial.program), rules_(rules), awake_(trial.plan().ranks.size()) {
    result_.stalls.resize(program_.blocks.size());
    result_.raised.resize(program_.initialCounts.size());
    result_.taken.resize(program_.initialCounts.size());
    result_.packets.resize(awake_.size());
    atBarrier_.resize(program_.blocks.size());
    held_.resize(program_.blocks.size());
    for (const BlockSites& block : program_.blocks) next_.push_back(firstStepFrom(block.begin, block.end));
  }

  Schedule run() {
    checkLength();
    for (size_t rank = 0; rank < awake_.size(); ++rank) wake(static_cast<int>(rank));
    runAwakeRanks();
    if (const auto held = std::exchange(rules_.heldBack, std::nullopt)) {
      wake(trial_.siteOf(*held).rank);
      runAwakeRanks();
    }
    for (const auto& stall : result_.stalls) result_.finished = result_.finished && !stall;
    return std::move(result_);
  }

 private:
  void checkLength() const {
    uint64_t steps = 0;
    for (const Site& site : program_.sites) {
      steps += site.pipeline != nullptr ? trial_.passesOf(*site.pipeline) : 1;
      if (steps > Budget::MaxSteps) throw OverBudget("the verifier's limit of 2097152 operations in one launch");
    }
    trial_.budget.spend(steps + program_.blocks.size() + program_.initialCounts.size());
  }

  /// Enters a pipeline, or passes over one that does nothing.
  [[nodiscard]] Step firstStepFrom(int site, int end) const {
    while (site != end && program_.sites[site].operation->code == OpCode::Pipeline) {
      const Operation& pipeline = *program_.sites[site].operation;
      site += 1 + (trial_.passesOf(pipeline) == 0 ? static_cast<int>(pipeline.body.size()) : 0);
    }
    return {site, 0};
  }

  void advance(int block) {
    Step& step = next_[block];
    const Site& site = trial_.siteOf(step);
    if (site.pipeline != nullptr && site.operation != &site.pipeline->body.back()) {
      ++step.site;
    } else if (site.pipeline != nullptr && step.pass + 1 < trial_.passesOf(*site.pipeline)) {
      step = {step.site - site.inner, step.pass + 1};
    } else {
      step = firstStepFrom(step.site + 1, program_.blocks[block].end);
    }
    result_.stalls[block].reset();
  }

  void wake(int rank) {
    if (!awake_[rank]) queue_.push_back(rank);
    awake_[rank] = true;
  }

  void runAwakeRanks() {
    while (!queue_.empty()) {
      const int rank = queue_.front();
      queue_.pop_front();
      awake_[rank] = false;
      for (int block = program_.firstBlock[rank]; block != program_.firstBlock[rank + 1]; ++block) runBlock(block);
    }
  }

  void runBlock(int block) {
    trial_.budget.spend(1);
    while (!atBarrier_[block] && next_[block].site != program_.blocks[block].end &&
           (next_[block] != rules_.heldBack || rules_.lateEntry >= 0)) {
      const Step step = next_[block];
      const Operation& operation = trial_.operationOf(step);
      trial_.budget.spend(2 + entriesOf(operation) + operation.sources.size() + operation.destinations.size());
      result_.stalls[block] = awaitsCounters(operation.code) ? takeCounters(step) : missingPackets(step);
      if (result_.stalls[block]) return;
      result_.steps.push_back(step);
      if (operation.code == OpCode::Barrier) {
        arrive(step);
      } else {
        deliver(step);
        advance(block);
      }
    }
  }

  /// Each thread takes from its counter when it can, and keeps what it has while the others wait.
  std::optional<Stall> takeCountersOneByOne(Step step) {
    const Site& site = trial_.siteOf(step);
    std::set<int>& held = held_[site.block];
    std::optional<Stall> stall;
    for (int entry = 0; entry < entriesOf(*site.operation); ++entry) {
      if (held.contains(entry)) continue;
      const int counter = program_.counterAt(site, entry);
      const bool isLate = step == rules_.heldBack && entry == rules_.lateEntry;
      if (isLate || result_.taken[counter] >= program_.initialCounts[counter] + result_.raised[counter]) {
        stall = Stall{.step = step, .entry = entry};
      } else {
        ++result_.taken[counter];
        held.insert(entry);
      }
    }
    if (!stall) held.clear();
    return stall;
  }

  /// Takes from all of the step's counters, or from none.
  std::optional<Stall> takeCounters(Step step) {
    if (rules_.lateEntry >= 0) return takeCountersOneByOne(step);
    const Site& site = trial_.siteOf(step);
    for (int entry = 0; entry < entriesOf(*site.operation); ++entry) {
      const int counter = program_.counterAt(site, entry);
      int64_t turn = result_.taken[counter] + 1;
      if (rules_.latestTurns != nullptr) {
        const auto latest = rules_.latestTurns->find({step, entry});
        if (latest != rules_.latestTurns->end()) turn = std::max(turn, latest->second);
      }
      if (turn > program_.initialCounts[counter] + result_.raised[counter]) {
        for (int earlier = 0; earlier < entry; ++earlier) --result_.taken[program_.counterAt(site, earlier)];
        return Stall{.step = step, .entry = entry};
      }
      ++result_.taken[counter];
    }
    return std::nullopt;
  }

  [[nodiscard]] std::optional<Stall> missingPackets(Step step) const {
    const Operation& operation = trial_.operationOf(step);
    for (const Operand& source : operation.sources) {
      if (!awaitsPackets(operation, source)) continue;
      const Interval missing = result_.packets[source.rank].firstGap(trial_.bytesOf(step, source));
      if (!missing.empty()) return Stall{.step = step, .source = &source, .missing = missing};
    }
    return std::nullopt;
  }

  void arrive(Step step) {
    const Site& site = trial_.siteOf(step);
    std::vector<int>& arrived = arrivals_[{site.rank, site.operation->barrier}];
    arrived.push_back(site.block);
    atBarrier_[site.block] = true;
    result_.stalls[site.block] = Stall{.step = step};
    if (std::ssize(arrived) < trial_.plan().ranks[site.rank].barriers[site.operation->barrier].blocks) return;
    for (const int block : arrived) {
      atBarrier_[block] = false;
      advance(block);
    }
    arrived.clear();
    wake(site.rank);
  }

  void deliver(Step step) {
    const Site& site = trial_.siteOf(step);
    const Operation& operation = *site.operation;
    for (int entry = 0; raisesCounters(operation.code) && entry < entriesOf(operation); ++entry) {
      ++result_.raised[program_.counterAt(site, entry)];
      wake(operation.channels.empty()
               ? site.rank
               : trial_.plan().ranks[site.rank].channels(operation.channelKind)[operation.channels[entry]].peer);
    }
    for (const Operand& destination : operation.destinations) {
      if (!destination.packets) continue;
      for (const int owner : ownersOf(trial_.plan(), destination)) {
        trial_.budget.spend(2);
        result_.packets[owner].add(trial_.bytesOf(step, destination));
        wake(owner);
      }
    }
  }

  const Trial& trial_;
  const Program& program_;
  ScheduleRules rules_;
  Schedule result_;
  std::vector<Step> next_;           ///< By block.
  std::vector<bool> atBarrier_;      ///< By block.
  std::vector<std::set<int>> held_;  ///< By block: the entries of its next step that have had their turn.
  std::vector<bool> awake_;          ///< By rank: it is in the queue.
  std::deque<int> queue_;
  std::map<std::pair<int, int>, std::vector<int>> arrivals_;  ///< By rank and barrier.
};

}  // namespace

Schedule findSchedule(const Trial& trial, const ScheduleRules& rules) { return Scheduler(trial, rules).run(); }

}  // namespace plan
MSCCLPP_NAMESPACE_END
