// SPDX-License-Identifier: MIT
// How a rank leaves a communicator: when it destroys it, or when its process exits without having done so.
#pragma once

#include "ext/collectives/front/activity.hpp"
#include "ext/collectives/front/resources.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace front {

/// Owns the communicator's watchdog. Thread-safe.
class Farewell {
 public:
  /// Collective. `lastLaunch` follows the communicator's launches, and outlives this.
  Farewell(Communicator& comm, std::shared_ptr<Resources> resources, const Event& lastLaunch);
  ~Farewell();
  Farewell(const Farewell&) = delete;
  Farewell& operator=(const Farewell&) = delete;

  [[nodiscard]] Watchdog& watchdog() const { return *watchdog_; }

  /// Tells the other ranks. Unless kernels were `cutShort` or are running, what they sent goes first.
  void say(bool cutShort) noexcept;

  /// After say(): waits until the other hosts have received this rank's sends, and closes its connections to them.
  void hangUp() noexcept;

 private:
  std::shared_ptr<Resources> resources_;
  const Event& lastLaunch_;
  std::optional<ActivityReader> activity_;
  std::unique_ptr<Watchdog> watchdog_;

  std::mutex mutex_;
  bool said_ = false;
  bool mayHangUp_ = false;
};

}  // namespace front
MSCCLPP_NAMESPACE_END
