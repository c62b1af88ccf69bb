// SPDX-License-Identifier: MIT
#include "ext/collectives/front/dispatcher.hpp"

#include <mscclpp/env.hpp>
#include <random>

MSCCLPP_NAMESPACE_BEGIN
namespace front {
namespace {

uint64_t agreeOnId(Bootstrap& bootstrap) {
  std::random_device random;
  std::vector<uint64_t> proposals(static_cast<size_t>(bootstrap.getNranks()), uint64_t{random()} << 32U | random());
  bootstrap.allGather(proposals.data(), sizeof(uint64_t));
  return proposals.front();
}

}  // namespace

std::shared_ptr<Dispatcher> Dispatcher::of(Communicator& comm, const CollectivesOptions& options) {
  return comm.attachment<Dispatcher>([&] {
    const auto workspace = builtin::Workspace::of(comm, options);
    const uint64_t id = agreeOnId(*comm.bootstrap());
    workspace->board().recorder().setId(id);
    std::shared_ptr<Dispatcher> dispatcher;
    comm.bootstrap()->together([&] {
      const CudaDeviceGuard onDevice(workspace->device());
      const bool graphMixing = options.graphMixing.value_or(readEnv().graphMixing.value_or(true));
      dispatcher = std::make_shared<Dispatcher>(std::make_shared<Resources>(comm, workspace), graphMixing, id);
    });
    dispatcher->farewell_.emplace(comm, dispatcher->resources_, dispatcher->order_.lastLaunch());
    return dispatcher;
  });
}

Dispatcher::Dispatcher(std::shared_ptr<Resources> resources, bool graphMixing, uint64_t id)
    : resources_(std::move(resources)), order_(device(), graphMixing, resources_), id_(id) {}

void Dispatcher::requireUsable() const {
  if (revoked_) throw Error("the communicator was revoked: shrink, split or destroy it", ErrorCode::InvalidUsage);
  checkError();
}

void Dispatcher::check(const Batch& batch) const {
  requireUsable();
  if (batch.transfers.empty()) return;
  checkSelfTransfers(batch.transfers, resources_->rank());
  // A send may end without waiting, so the watchdog would not see it.
  for (const builtin::Transfer& transfer : batch.transfers) {
    if (transfer.isSend) watchdog().require(transfer.peer);
  }
}

Dispatcher::Turn Dispatcher::enter(cudaStream_t stream) {
  Turn turn = order_.enter(stream);
  if (turn.graph && aborted_) resources_->close();  // The abort may have come too early to see this graph.
  return turn;
}

void Dispatcher::enqueue(const std::shared_ptr<Communicator>& comm, const Batch& batch, const Turn& turn) {
  const builtin::Workspace& workspace = resources_->workspace();
  if (turn.graph) {
    for (const ChosenCall& chosen : batch.collectives) workspace.keepAlive(chosen.algorithm);
  }
  beginRecord(turn, batch.collectives.size(), batch.transfers.size());
  enqueueBatch(comm, *resources_, batch, turn.stream);
  count(batch.collectives.size(), batch.transfers.size(),
        batch.collectives.empty() ? nullptr : batch.collectives.back().algorithm);
}

void Dispatcher::leave(const Turn& turn) { order_.leave(turn, resources_->workspace().pendingObjects()); }

template <typename Enqueue>
void Dispatcher::inTurn(cudaStream_t stream, Enqueue enqueue) {
  const CudaDeviceGuard onDevice(device());
  const Turn turn = enter(stream);
  try {
    enqueue(turn);
  } catch (...) {
    quietlyOn(device(), [&] { leave(turn); });
    throw;
  }
  leave(turn);
}

void Dispatcher::launch(const std::shared_ptr<Communicator>& comm, const Batch& batch, cudaStream_t stream) {
  check(batch);
  inTurn(stream, [&](const Turn& turn) { enqueue(comm, batch, turn); });
}

void Dispatcher::launch(const RecentChoices::Choice& choice, CollectiveCall call) {
  requireUsable();
  call.shape = choice.shape;
  inTurn(call.stream, [&](const Turn& turn) {
    const builtin::Workspace& workspace = resources_->workspace();
    if (turn.graph) workspace.keepAlive(choice.algorithm);
    beginRecord(turn, 1, 0);
    detail::FlightRecorder::Launch recorded(workspace.board().recorder());
    recorded.addCollective(call, choice.builtIn->name());
    choice.builtIn->runUnchecked(workspace, call);
    count(1, 0, choice.algorithm);
  });
}

void Dispatcher::beginRecord(const Turn& turn, size_t collectives, size_t transfers) const {
  resources_->workspace().board().recorder().beginGroup({numbers_.collectiveSeqId + (collectives == 0 ? 0 : 1),
                                                         numbers_.p2pSeqId + (transfers == 0 ? 0 : 1), numbers_.opId,
                                                         turn.stream, turn.graph != nullptr});
}

void Dispatcher::count(size_t collectives, size_t transfers, const std::shared_ptr<Algorithm>& last) {
  const std::lock_guard lock(historyMutex_);
  ++numbers_.launchId;
  numbers_.opId += collectives + transfers;
  if (transfers != 0) ++numbers_.p2pSeqId;
  if (collectives != 0) {
    ++numbers_.collectiveSeqId;
    lastAlgorithm_ = last;
  }
}

void Dispatcher::drain(std::shared_ptr<void> needed) noexcept {
  const Event& last = order_.lastLaunch();
  if (!aborted_) last.wait();
  quietlyOn(device(), [&] {
    if (aborted_ && !endsPromptly([&] { return last.isDone(); })) {
      resources_->close();
      Objects objects{resources_, std::move(needed)};
      order_.inFlight().addUntilIdle(objects);
    }
    releaseFinished();
  });
  // An algorithm may own the Communicator, which owns this.
  std::shared_ptr<const Algorithm> dropped;
  const std::lock_guard lock(historyMutex_);
  dropped.swap(lastAlgorithm_);
}

void Dispatcher::close() noexcept {
  if (order_.hasCaptured()) resources_->close();
}

void Dispatcher::end() noexcept {
  close();
  if (!farewell_) return;
  farewell_->say(aborted_);
  farewell_->hangUp();
}

void Dispatcher::abort() noexcept {
  stopKernels();
  watchdog().noteAbort();
}

void Dispatcher::revoke() noexcept {
  revoked_ = true;
  stopKernels();
  watchdog().noteRevoke();
}

void Dispatcher::stopKernels() noexcept {
  // The flag ends every wait and the host refuses later calls, so only graphs need the alarm, which takes CUDA calls.
  resources_->context().abort();
  aborted_ = true;
  order_.inFlight().abandon();
  close();
}

SequenceNumbers Dispatcher::sequenceNumbers() const {
  const std::lock_guard lock(historyMutex_);
  return numbers_;
}

std::string Dispatcher::lastAlgorithm() const {
  const std::lock_guard lock(historyMutex_);
  return lastAlgorithm_ ? lastAlgorithm_->name() : std::string();
}

}  // namespace front
MSCCLPP_NAMESPACE_END
