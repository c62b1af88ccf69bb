// SPDX-License-Identifier: MIT
#include "ext/collectives/front/batch.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ext/collectives/algorithms/shared_launch.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace front {
namespace {

/// Enqueues consecutive collectives of one communicator. Only the last may have `parts`, which are the caller's to
/// send.
void enqueueCollectives(const std::shared_ptr<Communicator>& comm, const builtin::Workspace& workspace,
                        std::span<const ChosenCall> calls, cudaStream_t stream) {
  builtin::SharedLaunch shared(comm, workspace, stream);
  if (calls.size() == 1) {
    shared.runAlone(*calls[0].algorithm, calls[0].call);
    return;
  }
  for (const ChosenCall& chosen : calls) shared.add(*chosen.algorithm, chosen.call);
  shared.flush();
}

void record(detail::FlightRecorder::Launch& launch, std::span<const builtin::Transfer> transfers, bool areParts) {
  for (const builtin::Transfer& one : transfers)
    launch.addTransfer(one.isSend, one.count, one.type, one.peer, areParts);
}

/// Those within the host and those between hosts have a kernel each, and the two must run side by side.
void enqueueTransfers(Communicator& comm, Resources& resources, std::span<const builtin::Transfer> transfers,
                      bool areParts, cudaStream_t stream) {
  const builtin::Workspace& workspace = resources.workspace();
  detail::FlightRecorder& recorder = workspace.board().recorder();
  std::vector<builtin::Transfer> local;
  std::vector<builtin::Transfer> remote;
  for (const builtin::Transfer& one : transfers)
    (workspace.topology().isLocal(one.peer) ? local : remote).push_back(one);

  cudaStream_t side = stream;
  if (!remote.empty()) {
    detail::FlightRecorder::Launch launch(recorder);
    record(launch, remote, areParts);
    try {
      workspace.remoteTransfers().connect(comm, remote);
    } catch (const std::exception& error) {
      recorder.report(error);
      throw;
    }
    if (!local.empty()) {
      side = resources.sideStream(captureOf(stream), stream);
      resources.link(stream, side);
    }
    workspace.remoteTransfers().launch(std::move(remote), recorder.currentLaunch(), side);
  }
  if (local.empty()) return;
  detail::FlightRecorder::Launch launch(recorder);
  record(launch, local, areParts);
  builtin::launchTransfers(workspace, std::move(local), stream);
  if (side != stream) resources.link(side, stream);
}

}  // namespace

void checkSelfTransfers(std::span<const builtin::Transfer> transfers, int rank) {
  const auto next = [&](auto from, bool isSend) {
    return std::find_if(from, transfers.end(),
                        [&](const auto& one) { return one.peer == rank && one.isSend == isSend; });
  };
  auto send = next(transfers.begin(), true);
  auto recv = next(transfers.begin(), false);
  for (; send != transfers.end() && recv != transfers.end();
       send = next(send + 1, true), recv = next(recv + 1, false)) {
    const size_t sent = send->count * sizeOf(send->type);
    const size_t expected = recv->count * sizeOf(recv->type);
    if (sent == expected) continue;
    throw Error(fmt::format("rank {} sends {} bytes to itself, but receives {}", rank, sent, expected),
                ErrorCode::InvalidUsage);
  }
  if (send == transfers.end() && recv == transfers.end()) return;
  throw Error(fmt::format("rank {} {} in the same group", rank,
                          send != transfers.end() ? "sends to itself without a matching receive"
                                                  : "receives from itself without a matching send"),
              ErrorCode::InvalidUsage);
}

void enqueueBatch(const std::shared_ptr<Communicator>& comm, Resources& resources, const Batch& batch,
                  cudaStream_t stream) {
  const builtin::Workspace& workspace = resources.workspace();
  size_t first = 0;
  for (size_t end = 1; end <= batch.collectives.size(); ++end) {
    const auto& parts = batch.collectives[end - 1].parts;
    if (parts.empty() && end < batch.collectives.size()) continue;
    enqueueCollectives(comm, workspace, batch.collectives.subspan(first, end - first), stream);
    if (!parts.empty()) enqueueTransfers(*comm, resources, parts, true, stream);
    first = end;
  }
  if (!batch.transfers.empty()) enqueueTransfers(*comm, resources, batch.transfers, false, stream);
}

}  // namespace front
MSCCLPP_NAMESPACE_END
