// SPDX-License-Identifier: MIT
// A pipeline for any size. In each interval of its Lane a sender copies one chunk of each of its parts into its own
// slot, and the receivers pull the chunks of the interval before. A part that all receivers get is staged once.
#include "ext/collectives/algorithms/catalog.hpp"
#include "ext/collectives/device/jobs.hpp"
#include "ext/collectives/device/lane.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {
namespace {

struct StagedParts {
  Exchange exchange;
  Chunking chunking;

  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t bytesAt(uint64_t offset) const {
    return static_cast<uint32_t>(bytesWithin(exchange.partBytes, offset, chunking.chunkBytes));
  }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t placeFor(int receiver) const {
    return exchange.inputStride != 0 ? receiver * chunking.chunkBytes : 0;
  }
};

MSCCLPP_DEVICE_INLINE void offer(const StagedParts& job, const Lane& lane, uint64_t offset) {
  const Exchange& exchange = job.exchange;
  const int rank = lane.rank();
  if (!includes(exchange.senders, rank) || exchange.receivers == rank || !lane.mayPublish()) return;
  const int parts = smaller(lane.ranks() - 1, exchange.inputStride != 0 ? MaxRanksPerHost : 1);
  Lane::stage(parts, job.chunking.chunkBytes, [&](int nth) {
    const int receiver = nthPeer(rank, lane.ranks(), nth);
    return Move{lane.outgoing(rank) + job.placeFor(receiver), exchange.inputFor(receiver) + offset,
                job.bytesAt(offset)};
  });
}

MSCCLPP_DEVICE_INLINE void collect(const StagedParts& job, const Lane& lane, uint64_t offset) {
  const Exchange& exchange = job.exchange;
  const int rank = lane.rank();
  if (!includes(exchange.receivers, rank)) return;
  const bool fromAll = exchange.senders == Everyone;
  const int skipped = exchange.connects(rank, rank) && !exchange.copiesOwnPart(rank) ? 1 : 0;
  Lane::unstage((fromAll ? lane.ranks() : 1) - skipped, job.chunking.chunkBytes, [&](int nth) {
    const int sender = fromAll ? nthPeer(rank, lane.ranks(), nth) : exchange.senders;
    const char* source = sender == rank ? exchange.inputFor(rank) + offset : lane.incoming(sender) + job.placeFor(rank);
    return Move{exchange.outputFrom(sender) + offset, source, job.bytesAt(offset)};
  });
}

__global__ void __launch_bounds__(MaxThreads, BlocksPerMultiprocessor)
    stagedExchange(const __grid_constant__ KernelArguments<StagedParts> arguments) {
  const StagedParts& job = arguments.job;
  runInLane(arguments, [&](Lane& lane) {
    MSCCLPP_NO_UNROLL
    for (uint64_t step = 0;; ++step) {
      if (step < job.chunking.steps) offer(job, lane, job.chunking.offset(step));
      if (step > 0) collect(job, lane, job.chunking.offset(step - 1));
      if (step == job.chunking.steps || !lane.meetSoundly()) break;
    }
  });
}

class StagedExchange : public BuiltInAlgorithm {
 public:
  explicit StagedExchange(Collective collective) : BuiltInAlgorithm(collective, "staged") {}

  void loadKernels() const override { loadKernel(stagedExchange); }

 private:
  static LaunchShape shapeOf(const Workspace& workspace, const CollectiveCall& call) {
    const int parts = call.collective == Collective::Broadcast ? 1 : workspace.ranks();
    return stagedShapeFor(workspace, call, Exchange::of(call).partBytes * parts);
  }

  static StagedParts jobOf(const Workspace& workspace, const CollectiveCall& call) {
    const Exchange exchange = Exchange::of(call);
    const int chunksPerSlot = exchange.inputStride != 0 ? workspace.ranks() : 1;
    const uint32_t chunk = largestChunk(workspace, chunksPerSlot, chunksPerSlot);
    return {exchange, Chunking::of(exchange.partBytes, shapeOf(workspace, call).blocks, chunk)};
  }

  [[nodiscard]] Effort effort(const Workspace& workspace, const CollectiveCall& call) const override {
    const Exchange exchange = Exchange::of(call);
    const double ranks = workspace.ranks();
    const double offered = exchange.inputStride != 0 ? ranks - 1 : 1;
    const double collected = exchange.senders == Everyone ? ranks : 1;
    const auto part = static_cast<double>(exchange.partBytes);
    const auto steps = static_cast<double>(jobOf(workspace, call).chunking.steps);
    return {.meetings = steps,
            .linkBytes = (ranks - 1) * part,
            .stagedBytes = 2 * (offered + collected) * part,
            .linkHops = hopsOfPulls(steps, exchange.receivers != Everyone)};
  }

  void enqueue(const Workspace& workspace, const CollectiveCall& call) const override {
    launchKernel(stagedExchange, workspace, call, shapeOf(workspace, call), jobOf(workspace, call));
  }
};

}  // namespace

std::shared_ptr<BuiltInAlgorithm> makeStagedExchange(Collective collective) {
  return std::make_shared<StagedExchange>(collective);
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
