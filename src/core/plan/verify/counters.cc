// SPDX-License-Identifier: MIT
#include "core/plan/verify/counters.hpp"

#include <utility>

MSCCLPP_NAMESPACE_BEGIN
namespace plan {
namespace {

/// How many of 0 to `count` - 1 pass a test that, once failed, fails for all that follow.
template <typename Test>
size_t leadingRun(size_t count, Test test) {
  size_t passed = 0;
  while (passed < count) {
    const size_t middle = passed + (count - passed) / 2;
    if (test(middle)) {
      passed = middle + 1;
    } else {
      count = middle;
    }
  }
  return passed;
}

/// One thread's signals that may reach a wait: those sent so far, then foreseen ones.
struct Candidates {
  std::span<const Signal> sent;
  std::span<const Signal> foreseen;

  [[nodiscard]] size_t size() const { return sent.size() + foreseen.size(); }
  const Signal& operator[](size_t i) const { return i < sent.size() ? sent[i] : foreseen[i - sent.size()]; }

  [[nodiscard]] size_t countNotAfter(const Actor& actor) const {
    return leadingRun(size(), [&](size_t i) { return !actor.isKnownTo((*this)[i].clock); });
  }
};

}  // namespace

Counters::Counters(const Trial& trial, const SharedSignals& foreseen)
    : trial_(trial), foreseen_(foreseen), counters_(trial.program.initialCounts.size()) {
  std::vector<std::array<std::optional<Actor>, 2>> firstUsers(counters_.size());
  for (const Site& site : trial.program.sites) {
    const bool awaits = awaitsCounters(site.operation->code);
    for (int entry = 0; (awaits || raisesCounters(site.operation->code)) && entry < entriesOf(*site.operation);
         ++entry) {
      const int counter = trial.program.counterAt(site, entry);
      const Actor user{site.block, entry};
      std::optional<Actor>& first = firstUsers[counter][awaits ? 1 : 0];
      if (!first) first = user;
      if (*first != user) (awaits ? counters_[counter].severalWaiters : counters_[counter].severalSenders) = true;
    }
  }
  for (size_t counter = 0; counter < counters_.size(); ++counter) {
    counters_[counter].stock = trial.program.initialCounts[counter];
  }
}

void Counters::raise(int counter, Signal signal) {
  Senders& senders = counters_[counter].senders;
  trial_.budget.spend(4 + senders.size());
  auto own = std::ranges::find_if(senders, [&](const auto& sent) { return sent[0].sender.isThreadOf(signal.sender); });
  if (own == senders.end()) own = senders.emplace(own);
  own->push_back(std::move(signal));
}

void Counters::await(Step step, int entry, Order order, const Clock& block, std::vector<Signal>& forThread,
                     std::vector<Signal>& forBlock) {
  const int number = trial_.program.counterAt(trial_.siteOf(step), entry);
  Counter& counter = counters_[number];
  const Actor waiter{trial_.siteOf(step).block, entry, block.time()};
  ++counter.taken;
  if (!counter.severalWaiters) {
    collectCertain(number, waiter, counter.taken, order, forThread);
    return;
  }
  int64_t threadsTurn = 1;
  int64_t blocksTurn = 1;
  trial_.budget.spend(counter.waits.size() / 2);
  for (Wait& earlier : counter.waits) {
    const bool precedes = earlier.waiter.isKnownTo(block) || earlier.waiter.isThreadOf(waiter);
    if (precedes) ++threadsTurn;
    if (precedes || earlier.waiter.block == waiter.block) ++blocksTurn;
    if (!precedes) ++earlier.latestTurn;
    counter.contested = counter.contested || !precedes;
  }
  counter.waits.push_back({waiter, step, counter.taken});
  collectCertain(number, waiter, threadsTurn, order, forThread);
  if (blocksTurn > threadsTurn) collectCertain(number, {waiter.block, -1, waiter.time}, blocksTurn, order, forBlock);
}

void Counters::collectCertain(int counter, const Actor& waiter, int64_t turn, Order order,
                              std::vector<Signal>& certain) {
  Counter& state = counters_[counter];
  if (turn <= state.stock) return;
  const auto needed = static_cast<size_t>(turn - state.stock);
  const auto add = [&](const Signal& signal) {
    certain.push_back({signal.sender, signal.clock, std::min(signal.order, order)});
  };
  if (!state.severalSenders) {
    Signal& signal = state.senders[0][needed - 1];
    add(signal);
    if (!state.severalWaiters) signal.clock = {};  // Nobody else will ask for it.
    return;
  }

  // Replays follow one schedule, so their senders appear in the same order.
  const auto known = foreseen_.find({launch_, counter});
  std::vector<Candidates> all(known != foreseen_.end() ? known->second.size() : state.senders.size());
  for (size_t i = 0; i < all.size(); ++i) {
    if (i < state.senders.size()) all[i].sent = state.senders[i];
    if (known == foreseen_.end() || known->second[i][0].sender.isThreadOf(waiter)) continue;
    const auto later = std::span(known->second[i]).subspan(all[i].sent.size());
    all[i].foreseen = later.first(Candidates{later}.countNotAfter(waiter));
  }
  size_t found = 0;
  std::vector<const Signal*> next;
  for (const Candidates& own : all) {
    const size_t count = leadingRun(own.sent.size(), [&](size_t position) {
      trial_.budget.spend(all.size());
      size_t others = position;
      for (const Candidates& other : all) others += &other == &own ? 0 : other.countNotAfter(own.sent[position].sender);
      return others < needed;
    });
    if (count > 0) add(own.sent[count - 1]);
    if (count < own.size()) next.push_back(&own[count]);
    found += count;
  }
  if (found >= needed) return;
  // At least one more has arrived, so what all of those have in common is certain too.
  Signal common = *next[0];
  for (const Signal* signal : std::span(next).subspan(1)) {
    common = {{}, common.clock.meet(signal->clock), std::min(common.order, signal->order)};
  }
  add(common);
}

void Counters::endLaunch() {
  for (size_t number = 0; number < counters_.size(); ++number) {
    Counter& counter = counters_[number];
    if (launch_ == 1 && counter.contested) {
      for (const Wait& wait : counter.waits) latestTurns[{wait.step, wait.waiter.thread}] = wait.latestTurn;
    }
    for (const auto& sent : counter.senders) counter.stock += std::ssize(sent);
    counter.stock -= std::exchange(counter.taken, 0);
    if (counter.severalSenders) sharedSignals[{launch_, static_cast<int>(number)}] = std::move(counter.senders);
    counter.senders.clear();
    counter.waits.clear();
  }
  ++launch_;
}

}  // namespace plan
MSCCLPP_NAMESPACE_END
