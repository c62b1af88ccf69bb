// SPDX-License-Identifier: MIT
// The one way by which calls reach the GPU, grouped or not: it orders them, counts them and keeps alive what they use.
#pragma once

#include "ext/collectives/front/batch.hpp"
#include "ext/collectives/front/farewell.hpp"
#include "ext/collectives/front/recent_choices.hpp"
#include "ext/collectives/front/resources.hpp"
#include "ext/collectives/front/stream_order.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace front {

/// A Communicator has one, so that several Collectives on it keep one order. Its device is current during launches.
class Dispatcher {
 public:
  using Turn = StreamOrder::Turn;

  /// The first call is collective, and its options hold.
  static std::shared_ptr<Dispatcher> of(Communicator& comm, const CollectivesOptions& options);

  Dispatcher(std::shared_ptr<Resources> resources, bool graphMixing, uint64_t id);
  ~Dispatcher() { end(); }
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;

  /// The same on all ranks of the communicator, and random.
  [[nodiscard]] uint64_t id() const { return id_; }
  [[nodiscard]] int device() const { return resources_->workspace().device(); }
  [[nodiscard]] Resources& resources() const { return *resources_; }
  [[nodiscard]] Watchdog& watchdog() const { return farewell_->watchdog(); }

  /// Throws if the communicator was revoked or has failed.
  void requireUsable() const;

  /// Throws what can be known against the batch before any of it is launched.
  void check(const Batch& batch) const;

  /// A launch has three steps, which a group takes for all its communicators in turn. Only enqueue() may come from
  /// another thread. leave() is due even if enqueue() throws, since some of the work may be on its way.
  Turn enter(cudaStream_t stream);
  void enqueue(const std::shared_ptr<Communicator>& comm, const Batch& batch, const Turn& turn);
  void leave(const Turn& turn);

  /// All of the above.
  void launch(const std::shared_ptr<Communicator>& comm, const Batch& batch, cudaStream_t stream);

  /// The same for one call that its built-in algorithm is known to take. Not in a group, whose windows may end first.
  void launch(const RecentChoices::Choice& choice, CollectiveCall call);

  void releaseFinished() const { order_.inFlight().releaseFinished(); }

  void releaseWhenIdle(std::shared_ptr<void> object) const {
    Objects objects{std::move(object)};
    order_.inFlight().addUntilIdle(objects);
  }

  /// Waits for the launches so far. After abort() it does not wait for those that are stuck behind other work, and
  /// keeps `needed` until they have finished.
  void drain(std::shared_ptr<void> needed) noexcept;

  /// Makes later replays fail.
  void close() noexcept;

  /// After drain(): close(), and then leaves the other ranks in good order, which a graph that lives on would put off.
  void end() noexcept;

  // These may come from any thread.
  void abort() noexcept;
  void revoke() noexcept;
  void checkError() const { resources_->workspace().board().recorder().checkError(); }
  [[nodiscard]] SequenceNumbers sequenceNumbers() const;
  [[nodiscard]] std::string lastAlgorithm() const;

 private:
  void stopKernels() noexcept;
  template <typename Enqueue>
  void inTurn(cudaStream_t stream, Enqueue enqueue);
  void beginRecord(const Turn& turn, size_t collectives, size_t transfers) const;
  /// `last` is the algorithm of the last collective.
  void count(size_t collectives, size_t transfers, const std::shared_ptr<Algorithm>& last);

  std::shared_ptr<Resources> resources_;
  StreamOrder order_;
  uint64_t id_;
  std::atomic<bool> aborted_ = false;
  std::atomic<bool> revoked_ = false;
  std::optional<Farewell> farewell_;  // Empty only if set-up failed.

  mutable std::mutex historyMutex_;
  SequenceNumbers numbers_;
  std::shared_ptr<const Algorithm> lastAlgorithm_;
};

}  // namespace front
MSCCLPP_NAMESPACE_END
