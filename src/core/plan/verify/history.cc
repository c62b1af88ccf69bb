// SPDX-License-Identifier: MIT
#include "core/plan/verify/history.hpp"

#include <map>
#include <unordered_set>

MSCCLPP_NAMESPACE_BEGIN
namespace plan {
namespace {

/// Some elements of an event, on the way back along links.
struct Trail {
  int event;
  Interval elements;
  int64_t shift;  ///< From those to the elements that the search is about.
};

void followLinks(const Event& event, const Trail& trail, int earliest, std::vector<Trail>& trails) {
  for (const Link& link : event.links) {
    const Interval common = link.elements & trail.elements;
    if (link.event >= earliest && !common.empty()) {
      trails.push_back({link.event, common.shifted(link.shift), trail.shift - link.shift});
    }
  }
}

}  // namespace

int History::add(Event event) {
  trial_.budget.spend(20);
  holding_.add(sizeof(Event));
  event.agent = event.clock.agent();
  event.done = event.clock.time() + 1;
  events_.push_back(std::move(event));
  return static_cast<int>(events_.size()) - 1;
}

void History::link(int event, Link link) {
  holding_.add(sizeof(Link));
  events_[event].links.push_back(link);
}

Order History::orderOf(const Access& earlier, const Access& later, Interval addresses) {
  const Event& first = events_[earlier.event];
  const Event& second = events_[later.event];
  trial_.budget.spend(2);
  if (second.clock.seen(first.agent, Order::Strong) >= first.done) return Order::Strong;
  const bool sameThreads = first.agent == second.agent && first.onPackets == second.onPackets &&
                           earlier.base == later.base && earlier.operand->packets == later.operand->packets;
  if (sameThreads || (first.byCaller() && earlier.event == later.event)) return Order::Strong;
  if (!reaches(earlier, later, addresses, {first.agent, first.done, true})) return Order::None;
  if (!earlier.writes || first.byCaller()) return Order::Strong;

  // A write is visible once its kernel has ended. A packet is visible once it has been seen, and so on its own rank is
  // the plain result that `recpkt` and `recspkt` store with it.
  const OpCode code = trial_.operationOf(first.step).code;
  const bool withPacket =
      first.rank == second.rank && (code == OpCode::ReduceCopyPacket || code == OpCode::ReduceCopySendPacket);
  const uint32_t ended = first.byProxy ? UINT32_MAX : 2 * first.launch + 1;
  const Goal visible{callerOf(first.rank), ended, earlier.operand->packets || withPacket};
  return reaches(earlier, later, addresses, visible) ? Order::Strong : Order::Relaxed;
}

bool History::reaches(const Access& earlier, const Access& later, Interval addresses, Goal goal) {
  if (events_[later.event].clock.seen(goal.agent) >= goal.time) return true;
  const Interval wanted = earlier.elementsAt(addresses);
  const bool alike = earlier.bytesPerElement() == later.bytesPerElement();
  const int64_t shift = alike ? (later.base - earlier.base) / later.bytesPerElement() : 0;
  std::vector<Trail> trails = {{later.event, wanted.shifted(-shift), shift}};
  std::map<std::pair<int, int64_t>, IntervalSet> visited;
  IntervalSet reached;
  while (!trails.empty() && !reached.contains(wanted)) {
    const Trail trail = trails.back();
    trails.pop_back();
    const Event& event = events_[trail.event];
    const Interval elements = trail.elements.shifted(trail.shift);
    IntervalSet& before = visited[{trail.event, trail.shift}];
    trial_.budget.spend(12 + event.links.size() + events_[earlier.event].witnesses.size() / 2);
    if (reached.contains(elements) || before.contains(elements)) continue;
    before.add(elements);
    const bool sameElements = trail.event == earlier.event && trail.event != later.event && trail.shift == 0;
    if (event.clock.seen(goal.agent) >= goal.time || (goal.byElements && sameElements)) {
      reached.add(elements);
      continue;
    }
    for (const Witness& witness : events_[earlier.event].witnesses) {
      if (!goal.byElements || event.clock.seen(witness.agent) < witness.time) continue;
      for (const Interval known : witness.elements.near(elements)) reached.add(known & elements);
    }
    if (alike) followLinks(event, trail, earlier.event, trails);
  }
  return reached.contains(wanted);
}

void History::pool(std::span<const int> events, Clock& clock) {
  std::vector<Trail> trails;
  for (const int event : events) followLinks(events_[event], {event, {0, INT64_MAX}, 0}, 0, trails);
  std::unordered_set<const void*> joined;
  while (!trails.empty()) {
    const Trail trail = trails.back();
    trails.pop_back();
    Event& event = events_[trail.event];
    trial_.budget.spend(6 + event.links.size() / 2);
    // A witness matters even for an event that is known to be done, unless its writes are also known to be visible.
    if (clock.seen(event.agent, Order::Strong) >= event.done) continue;
    if (event.witnesses.empty() || event.witnesses.back().agent != clock.agent() ||
        event.witnesses.back().time != clock.time()) {
      holding_.add(sizeof(Witness) + 2 * sizeof(Interval));
      event.witnesses.push_back({clock.agent(), clock.time(), {}});
      if (clock.seen(event.agent) < event.done && joined.insert(event.clock.shared()).second) {
        clock.join(event.clock, Order::Relaxed);
      }
      clock.learn(event.agent, event.clock.time(), Order::Relaxed);
    }
    IntervalSet& known = event.witnesses.back().elements;
    if (known.contains(trail.elements)) continue;
    known.add(trail.elements);
    followLinks(event, trail, 0, trails);
  }
}

}  // namespace plan
MSCCLPP_NAMESPACE_END
