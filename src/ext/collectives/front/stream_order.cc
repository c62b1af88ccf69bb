// SPDX-License-Identifier: MIT
#include "ext/collectives/front/stream_order.hpp"

#include "ext/collectives/front/background.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace front {

StreamOrder::StreamOrder(int device, bool graphMixing, std::shared_ptr<void> resources)
    : graphMixing_(graphMixing),
      resources_(std::move(resources)),
      lastLaunch_(std::make_shared<Event>(device)),
      inFlight_(std::make_shared<InFlight>(device, lastLaunch_)) {
  prepareBackground();
}

StreamOrder::Turn StreamOrder::enter(cudaStream_t stream) {
  CUstreamCaptureStatus status{};
  const bool isEager = isCapturing_(stream, &status) && status == CUstreamCaptureStatus{};
  if (const auto capture = isEager ? std::nullopt : captureOf(stream)) {
    Turn turn{stream, graphOf(*capture, stream)};
    turn.graph->enter(stream);
    return turn;
  }
  // A handle does not name a stream: a new one may reuse it, and cudaStreamPerThread is many.
  unsigned long long id = 0;
  if (!idOf_(stream, &id)) MSCCLPP_CUDATHROW(cudaStreamGetId(stream, &id));
  if ((lastStream_ && *lastStream_ != id) || (graphMixing_ && hasCaptured_)) lastLaunch_->precede(stream);
  lastStream_ = id;
  return {stream, nullptr};
}

void StreamOrder::leave(const Turn& turn, Objects& objects) {
  if (turn.graph) {
    turn.graph->leave(turn.stream, objects);
  } else {
    lastLaunch_->record(turn.stream);
    inFlight_->add(objects, turn.stream);
  }
}

std::shared_ptr<CapturedGraph> StreamOrder::graphOf(CaptureId capture, cudaStream_t stream) {
  for (size_t index = graphs_.size(); index-- > 0;) {
    if (graphs_[index].first != capture) continue;
    if (auto graph = graphs_[index].second.lock()) return graph;
  }
  std::erase_if(graphs_, [](const auto& entry) { return entry.second.expired(); });
  auto graph = CapturedGraph::attach(stream, graphMixing_ ? lastLaunch_->get() : nullptr, {resources_, lastLaunch_});
  graphs_.emplace_back(capture, graph);
  hasCaptured_ = true;
  return graph;
}

}  // namespace front
MSCCLPP_NAMESPACE_END
