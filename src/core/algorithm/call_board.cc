// SPDX-License-Identifier: MIT
#include <fmt/core.h>

#include <mscclpp/call_board.hpp>
#include <mscclpp/env.hpp>
#include <mscclpp/gpu_utils.hpp>

#include "core/diagnostics/fault_state.hpp"
#include "core/transport/recorder/recorder_impl.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace {

[[gnu::noinline]] uint64_t detailsIn(const CallExtras& extras) {
  const auto found = extras.find(CallBoard::DetailsExtra);
  return found != extras.end() ? found->second : 0;
}

}  // namespace

std::shared_ptr<CallBoard> CallBoard::of(Communicator& comm, uint64_t firstCall) {
  return comm.attachment<CallBoard>([&] {
    const auto topology = Topology::of(comm);
    if (topology->mostRanksOnAHost() > MaxRanksPerHost) {
      throw Error(fmt::format("collectives take at most {} ranks on a host, not {}", MaxRanksPerHost,
                              topology->mostRanksOnAHost()),
                  ErrorCode::InvalidUsage);
    }
    std::shared_ptr<CallBoard> board(new CallBoard(comm, *topology, firstCall));
    Access::impl(board->recorder())
        .addBoard(board->device_, {{board, board->blank_.board}, board->waitTimes_, firstCall, topology->localRanks()});
    return board;
  });
}

CallBoard::CallBoard(Communicator& comm, const Topology& topology, uint64_t firstCall)
    : connections_(comm.connectAll(Transport::CudaIpc, topology.localRanks())),
      memory_(comm, sizeof(detail::CallBoardMemory) + sizeof(int) * (topology.localRanks().size() + topology.ranks())),
      recorder_(detail::FlightRecorder::of(comm)),
      device_(connections_[topology.rank()].localDevice().id),
      firstCall_(firstCall) {
  const std::vector<int>& local = topology.localRanks();
  std::vector<int> seats = local;
  for (int rank = 0; rank < topology.ranks(); ++rank) seats.push_back(rank);

  blank_.rank = topology.indexOf(topology.rank());
  blank_.ranks = static_cast<int>(local.size());
  blank_.board = reinterpret_cast<detail::CallBoardMemory*>(memory_.at(topology.rank()));
  auto* table = reinterpret_cast<int*>(blank_.board + 1);
  blank_.seats = table;
  comm.bootstrap()->together([&] {
    blank_.faults = comm.context()->watch().state;
    detail::CallBoardMemory start{detail::LaunchCounter::startingAt(firstCall),
                                  detail::LaunchCounter::startingAt(firstCall)};
    for (int seat = 0; seat < blank_.ranks; ++seat) {
      start.boards[seat] = reinterpret_cast<detail::CallBoardMemory*>(memory_.at(local[seat]));
    }
    gpuMemcpy(blank_.board, &start, 1, cudaMemcpyHostToDevice);
    gpuMemcpy(table, seats.data(), seats.size(), cudaMemcpyHostToDevice);
    if (!readEnv().measureWaits) return;
    waitTimes_ = GpuBuffer<detail::WaitTime>(size_t{2} * detail::MarksKept * topology.ranks()).memory();
    storeOnDevice(&blank_.faults->timedSeats, table);
    storeOnDevice(&blank_.faults->timedRanks, topology.ranks());
    storeOnDevice(&blank_.faults->waitTimes, waitTimes_.get());
  });
}

CallTicket CallBoard::ticket(const CallSummary& summary) const {
  CallTicket ticket = blank_;
  ticket.digest = detail::CallDigest::of(summary);
  ticket.launch = recorder_->currentLaunch();
  return ticket;
}

[[gnu::flatten]] CallTicket CallBoard::ticket(const CollectiveCall& call, uint32_t algorithm, int blocks,
                                              uint64_t extra) const {
  if (call.extras != nullptr) extra ^= detailsIn(*call.extras);
  return ticket({.collective = call.collective,
                 .count = call.count,
                 .type = call.type,
                 .op = reduces(call.collective) ? call.op : ReduceOp::NoOp,
                 .root = isRooted(call.collective) ? call.root : 0,
                 .algorithm = algorithm,
                 .blocks = blocks,
                 .extra = extra});
}

MSCCLPP_NAMESPACE_END
