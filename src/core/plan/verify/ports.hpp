// SPDX-License-Identifier: MIT
// The queues of port channels. A request comes after those on its channel whose issue is known to its own thread, so
// each thread's requests on a channel form a lane with a clock of its own.
#pragma once

#include "core/plan/verify/counters.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {

class Ports {
 public:
  /// Lanes become the agents from `firstAgent` on.
  Ports(const Trial& trial, int firstAgent) : budget_(trial.budget), endAgent_(firstAgent) {
    for (const Site& site : trial.program.sites) {
      const Operation& operation = *site.operation;
      if (operation.channelKind != ChannelKind::Port || operation.code == OpCode::Wait) continue;
      for (int entry = 0; entry < entriesOf(operation); ++entry) {
        Queue& queue = queues_[{site.rank, operation.channels[entry]}];
        if (queue.try_emplace({site.block, entry}, Lane{endAgent_}).second) ++endAgent_;
      }
    }
  }

  [[nodiscard]] int endAgent() const { return endAgent_; }

  /// The clock of a new request from a thread that knows `known`. Tick it once the request is carried out.
  Clock& enqueue(const Site& site, int entry, const Clock& known) {
    Queue& queue = queues_[{site.rank, site.operation->channels[entry]}];
    Lane& own = queue[{site.block, entry}];
    Clock clock = own.requests.empty() ? known.handedTo(own.agent) : own.requests.back().clock;
    clock.join(known, Order::Strong);
    budget_.spend(4 * queue.size());
    for (const auto& [thread, lane] : queue) {
      const auto end = std::ranges::partition_point(
          lane.requests, [&](const Request& request) { return request.issuer.isKnownTo(known); });
      if (&lane != &own && end != lane.requests.begin()) clock.join(std::prev(end)->clock, Order::Strong);
    }
    // Other lanes can tell only between which synchronisations a request was issued.
    const Actor issuer{site.block, entry, known.time()};
    if (!own.requests.empty() && (queue.size() == 1 || own.requests.back().issuer == issuer)) own.requests.pop_back();
    return own.requests.emplace_back(Request{issuer, std::move(clock)}).clock;
  }

 private:
  struct Request {
    Actor issuer;
    Clock clock;
  };

  struct Lane {
    int agent = 0;
    std::vector<Request> requests;
  };

  using Queue = std::map<std::pair<int, int>, Lane>;  ///< By block and thread.

  Budget& budget_;
  int endAgent_;
  std::map<std::pair<int, int>, Queue> queues_;  ///< By rank and channel.
};

}  // namespace plan
MSCCLPP_NAMESPACE_END
