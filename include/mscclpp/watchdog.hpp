// SPDX-License-Identifier: MIT
// Notices ranks that die or leave, and lets the others meet again. See docs/recovery.md.
#pragma once

#include <functional>
#include <memory>
#include <mscclpp/communicator.hpp>
#include <optional>
#include <vector>

MSCCLPP_NAMESPACE_BEGIN

/// The ranks of a communicator that are missing, each list in ascending order.
struct RollCall {
  std::vector<int> dead;    ///< Their processes ended without a word.
  std::vector<int> left;    ///< They aborted or destroyed the communicator, or their processes exited.
  std::vector<int> silent;  ///< They did not answer within a second: frozen, or cut off.
};

/// Fails a Communicator's Context once its kernels need a rank that has gone. A Collectives has one. Thread-safe.
class MSCCLPP_API Watchdog {
 public:
  /// What this rank's kernels are doing.
  struct MSCCLPP_UNSTABLE Activity {
    /// Stands for a call when the GPU does not tell.
    static constexpr uint64_t UnknownCall = detail::NoCall - 1;

    uint64_t call = detail::NoCall;  ///< The collective that is running.
    std::vector<int> awaited;        ///< The ranks that a send or a receive has waited for since the last look.
  };

  /// Collective. Once a rank has gone, the watchdog's thread calls `look` ten times a second. Without one, as for a
  /// Communicator that has no Collectives, it ends only the waits for a rank that has died.
  explicit Watchdog(Communicator& comm, std::function<Activity()> look = {});
  /// Calls leave().
  ~Watchdog();
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

  /// Tells the other ranks that this one has gone, and ends the watch. A rank that has finished all its collectives
  /// gives the number that the next would have had. Later calls do nothing.
  void leave(std::optional<uint64_t> nextCall = {}) noexcept;

  /// These two tell the other ranks in the background. After the second, this rank may still meet() them.
  MSCCLPP_UNSTABLE void noteAbort() noexcept;
  MSCCLPP_UNSTABLE void noteRevoke() noexcept;

  /// Whether `rank` is known to make no more calls.
  [[nodiscard]] MSCCLPP_UNSTABLE bool hasGone(int rank) const;

  /// If hasGone(rank), fails the Context and throws.
  MSCCLPP_UNSTABLE void require(int rank) const;

  /// Asks every other rank whether it is there.
  [[nodiscard]] RollCall rollCall() const;

  /// Collective over `survivors`, which are sorted: initializes `bootstrap`, in which each has its index as its rank.
  /// It needs no other rank, and throws Error(RemoteError) if one of them has gone too.
  MSCCLPP_UNSTABLE void meet(TcpBootstrap& bootstrap, const std::vector<int>& survivors) const;

 private:
  class MSCCLPP_HIDDEN Impl;
  std::unique_ptr<Impl> impl_;
};

MSCCLPP_NAMESPACE_END
