// SPDX-License-Identifier: MIT
// Which signals a wait is sure to come after, in every order of execution.
//
// A wait that follows n - 1 others on its counter needs n signals. With one sender that means the n-th. With several, a
// signal is certain only if the wait could not gather n without it, from those that do not follow it or the wait. That
// asks about signals that a replay has not reached, so they are taken from the replay before, until two agree. Then all
// is sound: the first wait of a real execution to claim too much would have had too few signals to return.
#pragma once

#include "core/plan/verify/clock.hpp"
#include "core/plan/verify/schedule.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {

/// A thread of a block, between two of the block's synchronisations.
struct Actor {
  int block = 0;
  int thread = 0;
  uint32_t time = 0;

  [[nodiscard]] bool isThreadOf(const Actor& other) const { return block == other.block && thread == other.thread; }
  [[nodiscard]] bool isKnownTo(const Clock& clock) const { return clock.seen(block) > time; }
  bool operator==(const Actor&) const = default;
};

struct Signal {
  Actor sender;
  Clock clock;
  Order order = Order::Strong;

  bool operator==(const Signal&) const = default;
};

/// The signals on one counter: a list for each thread that sends any.
using Senders = std::vector<std::vector<Signal>>;

/// Those of the counters with several senders, by launch and counter.
using SharedSignals = std::map<std::pair<int, int>, Senders>;

class Counters {
 public:
  Counters(const Trial& trial, const SharedSignals& foreseen);

  void raise(int counter, Signal signal);

  /// Adds the signals that the waiting thread can count on to `forThread`, and those that the block can count on once
  /// it has synchronised to `forBlock`.
  void await(Step step, int entry, Order order, const Clock& block, std::vector<Signal>& forThread,
             std::vector<Signal>& forBlock);

  void endLaunch();

  SharedSignals sharedSignals;
  LatestTurns latestTurns;

 private:
  struct Wait {
    Actor waiter;
    Step step;
    int64_t latestTurn;
  };

  struct Counter {
    bool severalSenders = false;
    bool severalWaiters = false;
    bool contested = false;  ///< Two of its waits are unordered.
    int64_t stock = 0;       ///< Its value when the launch began.
    int64_t taken = 0;
    Senders senders;
    std::vector<Wait> waits;  ///< Only with several waiters.
  };

  void collectCertain(int counter, const Actor& waiter, int64_t turn, Order order, std::vector<Signal>& certain);

  const Trial& trial_;
  const SharedSignals& foreseen_;
  std::vector<Counter> counters_;
  int launch_ = 1;
};

}  // namespace plan
MSCCLPP_NAMESPACE_END
