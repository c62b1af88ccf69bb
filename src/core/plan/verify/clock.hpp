// SPDX-License-Identifier: MIT
// Vector clocks: what an agent knows to have finished. An agent is a block, a rank's caller, or a thread's requests on
// a port channel. A block's time is the number of its synchronisations so far.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "core/plan/verify/budget.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {

enum class Order : uint8_t {
  None,
  Relaxed,  ///< Later in time, but earlier writes need not be visible.
  Strong,   ///< Through releases and acquires all the way.
};

/// Copies share the others' times until one of them learns something, and a tick changes only the agent's own.
class Clock {
 public:
  Clock() = default;
  Clock(size_t agents, Budget& budget) : times_(std::make_shared<Times>(2 * agents, budget)) {}

  [[nodiscard]] int agent() const { return agent_; }
  [[nodiscard]] uint32_t time() const { return time_; }
  void tick() { ++time_; }

  [[nodiscard]] uint32_t seen(int agent, Order order = Order::Relaxed) const {
    return agent == agent_ ? time_ : times_->values[slot(agent, order)];
  }

  /// The same knowledge, for another agent to go on from.
  [[nodiscard]] Clock handedTo(int agent) const {
    Clock copy = *this;
    copy.agent_ = agent;
    copy.time_ = times_->values[slot(agent, Order::Strong)];
    if (agent_ >= 0) copy.learn(agent_, time_, Order::Strong);
    return copy;
  }

  /// Lets the clocks that handedTo() makes share their times with this one.
  void publishOwnTime() {
    for (const Order order : {Order::Relaxed, Order::Strong}) own()[slot(agent_, order)] = time_;
  }

  /// All that an agent and its threads knew comes with its next tick, so an older clock has nothing to add.
  void join(const Clock& other, Order order) {
    if (other.agent_ >= 0 && seen(other.agent_, order) > other.time_) return;
    if (times_ != other.times_) {
      std::vector<uint32_t>& mine = own();
      const std::vector<uint32_t>& theirs = other.times_->values;
      const size_t count = order == Order::Strong ? mine.size() : mine.size() / 2;
      times_->holding.budget().spend(1 + count / TimesPerUnitOfWork);
      std::transform(mine.data(), mine.data() + count, theirs.data(), mine.data(),
                     [](uint32_t a, uint32_t b) { return std::max(a, b); });
    }
    if (other.agent_ >= 0) learn(other.agent_, other.time_, order);
  }

  /// What both know, as a clock of no agent.
  [[nodiscard]] Clock meet(const Clock& other) const {
    Clock common = *this;
    common.agent_ = -1;
    std::vector<uint32_t>& mine = common.own();
    std::transform(mine.begin(), mine.end(), other.times_->values.begin(), mine.begin(),
                   [](uint32_t a, uint32_t b) { return std::min(a, b); });
    for (const int agent : {agent_, other.agent_}) {
      for (const Order order : {Order::Relaxed, Order::Strong}) {
        if (agent >= 0) mine[slot(agent, order)] = std::min(seen(agent, order), other.seen(agent, order));
      }
    }
    return common;
  }

  void learn(int agent, uint32_t time, Order order) {
    if (seen(agent, order) >= time) return;
    for (const size_t at : {slot(agent, Order::Relaxed), slot(agent, order)}) own()[at] = std::max(own()[at], time);
  }

  /// Equal for clocks that differ at most in their own agents' times.
  [[nodiscard]] const void* shared() const { return times_.get(); }

  bool operator==(const Clock& other) const {
    return agent_ == other.agent_ && time_ == other.time_ && times_->values == other.times_->values;
  }

 private:
  static constexpr size_t TimesPerUnitOfWork = 24;

  struct Times {
    Times(size_t count, Budget& budget) : holding(budget) {
      holding.add(sizeof(Times) + count * sizeof(uint32_t));
      budget.spend(4 + count / TimesPerUnitOfWork);
      values.resize(count);
    }

    Holding holding;
    std::vector<uint32_t> values;  ///< Relaxed for all agents, then strong.
  };

  [[nodiscard]] size_t slot(int agent, Order order) const {
    return agent + (order == Order::Strong ? times_->values.size() / 2 : 0);
  }

  std::vector<uint32_t>& own() {
    if (times_.use_count() > 1) {
      auto copy = std::make_shared<Times>(times_->values.size(), times_->holding.budget());
      copy->values = times_->values;
      times_ = std::move(copy);
    }
    return times_->values;
  }

  std::shared_ptr<Times> times_;
  int agent_ = -1;
  uint32_t time_ = 0;
};

}  // namespace plan
MSCCLPP_NAMESPACE_END
