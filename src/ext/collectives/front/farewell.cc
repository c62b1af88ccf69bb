// SPDX-License-Identifier: MIT
#include "ext/collectives/front/farewell.hpp"

#include <pthread.h>

#include <cstdlib>
#include <set>

MSCCLPP_NAMESPACE_BEGIN
namespace front {
namespace {

/// The communicators that the process would leave by exiting now.
class FarewellsDue {
 public:
  /// It is never destroyed. A forked child belongs to none of its parent's communicators, and starts afresh.
  static FarewellsDue*& instance() {
    static FarewellsDue* due = [] {
      ::pthread_atfork(nullptr, nullptr, [] {
        [[maybe_unused]] static FarewellsDue* volatile inherited = nullptr;  // For leak checkers.
        inherited = std::exchange(instance(), new FarewellsDue);
      });
      // Exit handlers run last to first, so this one precedes CUDA's.
      if (std::atexit([] { instance()->sayAll(); }) != 0)
        log(LogLevel::Warn, "collectives", "cannot watch for the exit");
      return new FarewellsDue;
    }();
    return due;
  }

  void add(Farewell* farewell) {
    const std::lock_guard lock(mutex_);
    farewells_.insert(farewell);
  }
  void remove(Farewell* farewell) {
    const std::lock_guard lock(mutex_);
    farewells_.erase(farewell);
  }

 private:
  /// A peer that waits for this rank on one communicator receives nothing on another, so all are told first.
  void sayAll() {
    const std::lock_guard lock(mutex_);
    for (Farewell* farewell : farewells_) farewell->say(false);
    for (Farewell* farewell : farewells_) farewell->hangUp();
  }

  std::mutex mutex_;
  std::set<Farewell*> farewells_;
};

}  // namespace

Farewell::Farewell(Communicator& comm, std::shared_ptr<Resources> resources, const Event& lastLaunch)
    : resources_(std::move(resources)), lastLaunch_(lastLaunch) {
  comm.bootstrap()->together(
      [this] { activity_.emplace(std::shared_ptr<const builtin::Workspace>(resources_, &resources_->workspace())); });
  watchdog_ = std::make_unique<Watchdog>(comm, [this] { return activity_->look(); });
  FarewellsDue::instance()->add(this);
}

Farewell::~Farewell() { FarewellsDue::instance()->remove(this); }

void Farewell::say(bool cutShort) noexcept {
  const std::lock_guard lock(mutex_);
  if (std::exchange(said_, true)) return;
  const builtin::Workspace& workspace = resources_->workspace();
  // Otherwise a kernel may still be stuck, and the proxy has yet to tell the peers.
  const bool isIdle = !cutShort && lastLaunch_.isDone();
  mayHangUp_ = isIdle && workspace.spansHosts();
  if (mayHangUp_) workspace.remoteTransfers().flush();
  const bool succeeded = isIdle && workspace.ranks() > 1 && !resources_->context().failed();
  watchdog_->leave(succeeded ? activity_->nextCall() : std::nullopt);
}

void Farewell::hangUp() noexcept {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(mayHangUp_, false)) return;
  resources_->workspace().remoteTransfers().close([this](int rank) { return watchdog_->hasGone(rank); });
}

}  // namespace front
MSCCLPP_NAMESPACE_END
