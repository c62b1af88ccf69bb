// SPDX-License-Identifier: MIT
// Reads from device memory what a communicator's kernels are doing, so that replays count like eager calls.
#pragma once

#include <mscclpp/watchdog.hpp>
#include <mutex>

#include "ext/collectives/workspace.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace front {

/// Thread-safe. No method waits for the GPU for more than a second.
class ActivityReader {
 public:
  explicit ActivityReader(std::shared_ptr<const builtin::Workspace> workspace);
  ~ActivityReader();
  ActivityReader(const ActivityReader&) = delete;
  ActivityReader& operator=(const ActivityReader&) = delete;

  Watchdog::Activity look();

  /// The number of the next collective, unless one is running or the GPU does not tell.
  std::optional<uint64_t> nextCall();

 private:
  struct Counts {
    uint64_t finished;
    uint64_t started;
  };

  /// Copies the two counters of the call board, and after them the transfers' last waits.
  std::optional<Counts> read();

  std::shared_ptr<const builtin::Workspace> workspace_;
  std::mutex mutex_;
  std::shared_ptr<uint64_t> copy_;  // Pinned.
  bool copyIsStuck_ = false;
  std::vector<uint64_t> lastWaits_;
};

}  // namespace front
MSCCLPP_NAMESPACE_END
