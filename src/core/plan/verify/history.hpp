// SPDX-License-Identifier: MIT
// The data operations that have run, and whether one access happens before another.
//
// Clocks order whole operations. Packets order single elements: a thread that has seen a packet comes after the thread
// that stored it, and says nothing of the others. So an event on packets has links to the elements that its own follow.
// A block that synchronises pools what its threads have seen, and notes that on the events concerned.
#pragma once

#include <deque>

#include "core/plan/verify/clock.hpp"
#include "core/plan/verify/trial.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {

/// An element is a byte of data, counted from the start of an event's operands.
struct Link {
  Interval elements;
  int event;  ///< Each of those follows its element `shift` further on in this event.
  int64_t shift;
};

/// From `time` on, `agent` knows that these elements of an event are done.
struct Witness {
  int agent;
  uint32_t time;
  IntervalSet elements;
};

/// A data operation, one pair of one, or a caller's use of its buffers between launches.
struct Event {
  Step step;  ///< Its site is -1 for a caller.
  int rank = 0;
  int launch = 0;  ///< For a caller, the launch that has just ended.
  bool onPackets = false;
  bool byProxy = false;
  int agent = 0;
  uint32_t done = 0;  ///< The agent's time once it is complete.
  Clock clock;        ///< What all its threads know. Afterwards it is kept only where a link may lead.
  std::vector<Link> links;
  std::vector<Witness> witnesses;

  [[nodiscard]] bool byCaller() const { return step.site < 0; }
};

struct Access {
  int event = 0;
  bool writes = false;
  int64_t base = 0;  ///< The address of element 0.
  const Operand* operand = nullptr;

  [[nodiscard]] int64_t bytesPerElement() const { return operand->packets ? 2 : 1; }
  [[nodiscard]] Interval elementsAt(Interval addresses) const {
    const int64_t bytes = bytesPerElement();
    return {(addresses.begin - base) / bytes, (addresses.end - base + bytes - 1) / bytes};
  }
};

class History {
 public:
  explicit History(const Trial& trial) : trial_(trial), holding_(trial.budget) {}

  /// Callers are the first agents after the blocks. One ticks when a launch ends, and again after it has used its
  /// buffers.
  [[nodiscard]] int callerOf(int rank) const { return static_cast<int>(trial_.program.blocks.size()) + rank; }

  int add(Event event);
  void link(int event, Link link);
  Event& operator[](int event) { return events_[event]; }

  /// How `earlier` is ordered before `later` on these addresses. It is Relaxed only if it writes.
  Order orderOf(const Access& earlier, const Access& later, Interval addresses);

  /// Teaches `clock`, which has just ticked, all that the threads of these events have seen.
  void pool(std::span<const int> events, Clock& clock);

 private:
  struct Goal {
    int agent;        ///< It is reached where a clock has seen this agent
    uint32_t time;    ///< at this time,
    bool byElements;  ///< or, if this is set, where the same elements are known to be done.
  };

  bool reaches(const Access& earlier, const Access& later, Interval addresses, Goal goal);

  const Trial& trial_;
  Holding holding_;
  std::deque<Event> events_;
};

}  // namespace plan
MSCCLPP_NAMESPACE_END
