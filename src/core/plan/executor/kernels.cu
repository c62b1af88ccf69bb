// SPDX-License-Identifier: MIT
#include "core/plan/executor/kernels.hpp"

#include <algorithm>
#include <climits>
#include <mscclpp/arch/prefetch.hpp>
#include <mscclpp/gpu_utils.hpp>

#include "core/plan/executor/interpreter.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace execution {
namespace {

constexpr uint32_t StagingThreads = OnEmulator ? 32 : 256;
constexpr uint64_t MostStagingBlocks = OnEmulator ? 1 : 256;
constexpr uint64_t BytesPerStagingBlock = 16 << 10;

template <typename Reducer>
__global__ void __launch_bounds__(MaxThreads, 1) interpretPlan(const __grid_constant__ PlanLaunch launch) {
  __shared__ BlockMemory memory;
  // The program, the launch's number and the call's come from memory side by side.
  if (threadIdx.x < launch.firstPageCells)
    arch::prefetch(launch.program + blockIdx.x * launch.firstPageCells + threadIdx.x);
  const uint64_t number = launch.header->launches.read();
  const CallScope call(launch.ticket);
  Interpreter<Reducer>(launch, call, number, memory).run();
  call.finish();
  launch.header->launches.advance();
}

/// A failed rank leaves both buffers alone: what it has is garbage, and a slow peer may still be using its arena.
__global__ void __launch_bounds__(StagingThreads, 4) stageBuffer(const __grid_constant__ Staging job) {
  if (hasFailed(Watch::of(job.faults))) return;
  const uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  const uint32_t threads = gridDim.x * blockDim.x;
  if (job.op == ReduceOp::NoOp) {
    copy(job.target, job.source, job.bytes, thread, threads);
    return;
  }
  const builtin::ReduceRule rule{job.type, job.op, job.ranks, job.scalar};
  const builtin::AnyReducer reducer(rule);
  MSCCLPP_NO_UNROLL
  for (uint64_t at = thread * sizeof(uint2); at < job.bytes; at += threads * sizeof(uint2)) {
    uint4 part[] = {reducer.prepare(asVector(detail::loadPayload<LL16Packet>(job.source + at, job.bytes - at)))};
    if (job.op == ReduceOp::Average) {
      auto partial = builtin::AnyReducer::start();
      reducer.fold(partial, part, 1);
      part[0] = reducer.finish(partial);
    }
    detail::storePayload<LL16Packet>(job.target + at, job.bytes - at, uint2{part[0].x, part[0].y});
  }
}

template <typename Visit>
void forEachInterpreter(Visit visit) {
  builtin::forEachReducer([&]<typename Reducer>(builtin::ReducerTag<Reducer>) {
    visit(reinterpret_cast<const void*>(interpretPlan<Reducer>));
  });
}

}  // namespace

void loadKernels() {
  const auto load = [](const void* kernel) {
    cudaFuncAttributes attributes{};
    MSCCLPP_CUDATHROW(cudaFuncGetAttributes(&attributes, kernel));
  };
  forEachInterpreter(load);
  load(reinterpret_cast<const void*>(stageBuffer));
}

int blocksPerMultiprocessor(int threads) {
  int fewest = INT_MAX;
  forEachInterpreter([&](const void* kernel) {
    int blocks = 0;
    MSCCLPP_CUDATHROW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, 0));
    fewest = std::min(fewest, blocks);
  });
  return fewest;
}

void launchPlan(const PlanLaunch& arguments, LaunchShape shape, cudaStream_t stream) {
  builtin::withReducer(arguments.type, arguments.op, [&]<typename Reducer>(builtin::ReducerTag<Reducer>) {
    launch(interpretPlan<Reducer>, {dim3(shape.blocks), dim3(shape.threads), 0, stream}, arguments);
  });
}

void launchStaging(const Staging& staging, cudaStream_t stream) {
  const auto blocks = static_cast<unsigned>(std::min(staging.bytes / BytesPerStagingBlock + 1, MostStagingBlocks));
  launch(stageBuffer, {dim3(blocks), dim3(StagingThreads), 0, stream}, staging);
}

}  // namespace execution
MSCCLPP_NAMESPACE_END
