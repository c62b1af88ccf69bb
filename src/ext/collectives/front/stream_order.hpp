// SPDX-License-Identifier: MIT
// Makes a communicator's launches take effect in the order of issue, whatever their streams and graphs.
#pragma once

#include <atomic>

#include "ext/collectives/front/captured_graph.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace front {

/// One event stands for the latest launch. An eager launch records it, and first waits for it if the stream has changed
/// or a replay may have come between. A graph waits for it before its first call and records it after its last.
/// With mixing off graphs do neither, and their kernels' CallScope reports an overlap.
class StreamOrder {
 public:
  /// Where a launch goes.
  struct Turn {
    cudaStream_t stream = nullptr;
    std::shared_ptr<CapturedGraph> graph;  ///< Null for an eager launch.
  };

  /// `device` is the current one, here and in enter() and leave(). Every graph keeps `resources` alive.
  StreamOrder(int device, bool graphMixing, std::shared_ptr<void> resources);
  ~StreamOrder() { inFlight_->close(); }
  StreamOrder(const StreamOrder&) = delete;
  StreamOrder& operator=(const StreamOrder&) = delete;

  /// Orders what comes next on `stream` after the earlier launches.
  Turn enter(cudaStream_t stream);

  /// Ends the turn, and takes the `objects` that its work needs.
  void leave(const Turn& turn, Objects& objects);

  /// From any thread.
  [[nodiscard]] bool hasCaptured() const { return hasCaptured_; }

  /// It follows all eager launches so far and, with mixing on, all replays.
  [[nodiscard]] const Event& lastLaunch() const { return *lastLaunch_; }

  [[nodiscard]] InFlight& inFlight() const { return *inFlight_; }

 private:
  std::shared_ptr<CapturedGraph> graphOf(CaptureId capture, cudaStream_t stream);

  bool graphMixing_;
  std::shared_ptr<void> resources_;
  std::shared_ptr<Event> lastLaunch_;
  std::shared_ptr<InFlight> inFlight_;
  builtin::DriverCall<cudaStream_t, CUstreamCaptureStatus*> isCapturing_{"cuStreamIsCapturing"};
  builtin::DriverCall<cudaStream_t, unsigned long long*> idOf_{"cuStreamGetId"};
  std::optional<unsigned long long> lastStream_;
  std::atomic<bool> hasCaptured_ = false;
  std::vector<std::pair<CaptureId, std::weak_ptr<CapturedGraph>>> graphs_;  // Several captures may be open at once.
};

}  // namespace front
MSCCLPP_NAMESPACE_END
