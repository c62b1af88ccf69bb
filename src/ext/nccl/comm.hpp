// SPDX-License-Identifier: MIT
// What an ncclComm_t stands for: a Collectives, from before it has started until after it has ended.
#pragma once

#include <mscclpp/window.hpp>
#include <thread>

#include "ext/nccl/boundary.hpp"
#include "ext/nccl/config.hpp"
#include "ext/nccl/hand_over.hpp"
#include "ext/nccl/handle_table.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace nccl {

/// What the ncclRedOp_t of a pre-multiplied sum stands for.
struct Scaling {
  DataType type;
  Scalar scalar = {};
};

/// A rank's place in its communicator.
struct Place {
  int rank;
  int ranks;
  int device;
};

/// abort(), revoke(), isStarting() and checkError() may come from any thread at any time.
class Comm {
 public:
  Comm(const Config& config, const Place& place);

  /// Collective: meets the other ranks. A failure is thrown, and kept for checkError().
  void start(const UniqueId& id);

  /// start() on a thread of its own, which the destructor waits for.
  void startInBackground(const UniqueId& id);

  /// Collective, in place of start(): takes over a child of a split or a shrink.
  void adopt(Collectives collectives);

  /// In place of start(): keeps the reason why it will not happen.
  void fail(const std::exception_ptr& cause) noexcept;

  /// Waits for the enqueued calls, and refuses later ones.
  void finalize();

  /// Releases running kernels and a blocked start(), split, shrink or finalize().
  void abort() noexcept;

  /// Releases running kernels, and refuses later calls other than a split, a shrink and the end.
  void revoke();

  [[nodiscard]] bool isStarting() const { return state_ == State::Starting; }
  void requireStarted() const;

  /// Throws what has gone wrong since the calls returned.
  void checkError() const;

  /// Leaves the unmapping of a deregistered window, which may wait for kernels, to another thread.
  void retire(Window window);

  /// Throws unless the communicator takes calls.
  Collectives& collectives();

  /// Null unless collectives are handed to a real NCCL. It is set once collectives() returns.
  [[nodiscard]] const std::shared_ptr<HandOver>& handOver() const { return handOver_; }

  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] const Place& place() const { return place_; }
  [[nodiscard]] bool tracesCalls() const { return tracesCalls_; }

  HandleTable<ncclRedOp_t, Scaling> scalings;
  HandleTable<ncclWindow_t, Window> windows;

 private:
  enum class State { Starting, Running, Ended };

  /// Lets abort() reach a bootstrap that is about to block.
  void watch(const std::shared_ptr<Bootstrap>& bootstrap);

  /// Hands the retired windows to a running communicator. The caller holds `inUse_`.
  void passOnRetired() const;

  Config config_;
  Place place_;
  bool tracesCalls_;
  std::atomic<State> state_ = State::Starting;
  std::atomic<bool> revoked_ = false;

  mutable std::mutex
      inUse_;  ///< Keeps `collectives_` alive for other threads, whose CUDA calls must not hold up abort().
  mutable std::mutex mutex_;  ///< For changes of the members below. It is never held while waiting for a peer.
  bool aborted_ = false;
  std::exception_ptr failure_;
  std::shared_ptr<Bootstrap> bootstrap_;
  std::shared_ptr<Context> context_;
  std::shared_ptr<HandOver> handOver_;
  mutable std::vector<std::shared_ptr<void>> retired_;
  std::optional<Collectives> collectives_;
  std::jthread starter_;
};

/// The live communicators of this process.
HandleTable<ncclComm_t, Comm>& comms();

/// Throws Error(InvalidArgument) unless the handle is alive.
std::shared_ptr<Comm> findComm(ncclComm_t handle);

}  // namespace nccl
MSCCLPP_NAMESPACE_END
