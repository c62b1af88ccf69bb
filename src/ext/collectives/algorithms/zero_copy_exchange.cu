// SPDX-License-Identifier: MIT
// On windows: each rank copies its parts straight from its own input into the receivers' outputs.
#include "ext/collectives/algorithms/catalog.hpp"
#include "ext/collectives/algorithms/zero_copy.hpp"
#include "ext/collectives/device/jobs.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {
namespace {

struct DirectExchange {
  Placement placement;
  Exchange exchange;
  Chunking chunking;
};

/// Loads each vector of an allgather's part once, for all receivers. See withRehearsal() for `counts`.
MSCCLPP_DEVICE_INLINE void spread(const DirectExchange& job, const PeerBuffers& buffers, int rank, int ranks,
                                  bool counts) {
  constexpr uint32_t InFlight = 4;
  const Exchange& exchange = job.exchange;
  const int receivers = !counts ? 0 : exchange.copiesOwnPart(rank) ? ranks : ranks - 1;
  const uint64_t end =
      counts ? exchange.partBytes : smaller(exchange.partBytes, job.chunking.offset(0) + RehearsedBytes);
  const uint32_t stride = blockDim.x * VectorBytes;
  MSCCLPP_NO_UNROLL
  for (uint64_t offset = job.chunking.offset(0); offset < end;
       offset += uint64_t{gridDim.x} * job.chunking.chunkBytes) {
    const auto bytes = static_cast<uint32_t>(smaller(end - offset, job.chunking.chunkBytes));
    const uint64_t place = rank * exchange.outputStride + offset;
    MSCCLPP_NO_UNROLL
    for (uint32_t first = threadIdx.x * VectorBytes; first < bytes; first += InFlight * stride) {
      uint4 vectors[InFlight] = {};
      MSCCLPP_UNROLL
      for (uint32_t index = 0; index < InFlight; ++index) {
        const uint32_t at = first + index * stride;
        if (counts && at < bytes) vectors[index] = arch::loadOnce(exchange.input + offset + at);
      }
      MSCCLPP_NO_UNROLL
      for (uint32_t at = first; at < smaller(bytes, first + InFlight * stride); at += stride) {
        buffers.storeToFewPeers(receivers, place + at, vectors[0]);
        if (ranks > FullBatch) buffers.storeToPeers(receivers, place + at, vectors[0], FullBatch);
        MSCCLPP_UNROLL
        for (uint32_t index = 1; index < InFlight; ++index) vectors[index - 1] = vectors[index];
      }
    }
  }
}

MSCCLPP_DEVICE_INLINE void pushParts(const DirectExchange& job, const PeerBuffers& buffers, int rank, int ranks) {
  const Exchange& exchange = job.exchange;
  MSCCLPP_NO_UNROLL
  for (uint64_t step = 0; step < job.chunking.steps; ++step) {
    const uint64_t offset = job.chunking.offset(step);
    const auto bytes = static_cast<uint32_t>(bytesWithin(exchange.partBytes, offset, job.chunking.chunkBytes));
    Lane::unstage(exchange.copiesOwnPart(rank) ? ranks : ranks - 1, job.chunking.chunkBytes, [&](int nth) {
      return Move{buffers.outputs[nth] + rank * exchange.outputStride + offset,
                  exchange.inputFor(nthPeer(rank, ranks, nth)) + offset, bytes};
    });
  }
}

__global__ void __launch_bounds__(MaxThreads, BlocksPerMultiprocessor)
    zeroCopyExchange(const __grid_constant__ KernelArguments<DirectExchange> arguments) {
  arch::spillToSharedMemory();
  __shared__ PeerBuffers buffers;
  DirectRound round(arguments, buffers, [] { return uint64_t{0}; });
  const DirectExchange& job = arguments.job;
  round.run(
      job.exchange.inputStride == 0 && job.exchange.partBytes % VectorBytes == 0,
      [&](bool counts) { spread(job, buffers, round.rank(), round.ranks(), counts); },
      [&](bool /*aligned*/) { pushParts(job, buffers, round.rank(), round.ranks()); });
  round.finish();
}

class ZeroCopyExchange : public ZeroCopyAlgorithm {
 public:
  explicit ZeroCopyExchange(Collective collective) : ZeroCopyAlgorithm(collective) {}

  void loadKernels() const override { loadKernel(zeroCopyExchange); }

 private:
  [[nodiscard]] Effort effort(const Workspace& workspace, const CollectiveCall& call) const override {
    const double ranks = workspace.ranks();
    const auto part = static_cast<double>(Exchange::of(call).partBytes);
    const double loads = call.collective == Collective::AllGather ? 1 : ranks;
    return {
        .meetings = Meetings, .linkBytes = (ranks - 1) * part, .stagedBytes = (loads + ranks) * part, .linkHops = 2};
  }

  void enqueue(const Workspace& workspace, const CollectiveCall& call) const override {
    const Exchange exchange = Exchange::of(call);
    const LaunchShape shape = stagedShapeFor(workspace, call, exchange.partBytes * workspace.ranks());
    const Located located = locate(workspace, call);
    const DirectExchange job{located.placement, exchange, Chunking::of(exchange.partBytes, shape.blocks, LargestChunk)};
    launchKernel(zeroCopyExchange, workspace, call, shape, job, located.windowIds);
  }
};

}  // namespace

std::shared_ptr<BuiltInAlgorithm> makeZeroCopyExchange(Collective collective) {
  return std::make_shared<ZeroCopyExchange>(collective);
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
