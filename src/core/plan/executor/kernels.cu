// SPDX-License-Identifier: MIT
#include "core/plan/executor/kernels.hpp"

#include <algorithm>
#include <climits>
#include <mscclpp/arch/spills.hpp>
#include <mscclpp/detail/prepare_kernel.hpp>
#include <mscclpp/gpu_utils.hpp>
#include <mscclpp/overlap.hpp>

#include "core/plan/executor/direct_run.hpp"
#include "core/plan/executor/interpreter.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace execution {
namespace {

constexpr uint32_t StagingThreads = OnEmulator ? 32 : 256;
constexpr uint64_t MostStagingBlocks = OnEmulator ? 1 : 256;
constexpr uint64_t BytesPerStagingBlock = 16 << 10;

template <typename Run>
__global__ void __launch_bounds__(MaxThreads, 1) runPlan(const __grid_constant__ PlanLaunch launch) {
  if constexpr (Run::SpillsToSharedMemory) arch::spillToSharedMemory();
  __shared__ BlockMemory memory;
  Run block(launch, memory);
  const detail::Overlap overlap(launch.ticket.ranks, launch.isShort, Run::admission(launch), launch.header->blocks,
                                [&](uint32_t rank) -> detail::BlockCounts& {
                                  return reinterpret_cast<ArenaHeader*>(launch.arenas[rank].data)->blocks;
                                });
  block.begin();
  uint64_t number = 0;
  const CallScope call(
      launch.ticket, [&] { number = launch.header->launches.read(); },
      [&] { overlap.admitIfAllRun(launch.ticket.ranks); });
  block.run(call, number, overlap);
  call.finish(block.sawAllEnter());
  launch.header->launches.advance();
}

/// A failed rank leaves its arena alone, since a slow peer may still be using it.
__global__ void __launch_bounds__(StagingThreads, 4) stageBuffer(const __grid_constant__ Staging job) {
  if (hasFailed(Watch::of(job.faults))) return;
  if (job.op != ReduceOp::PreMulSum) {
    copyWithGrid(job.copy);
    return;
  }
  const builtin::ReduceRule rule{job.type, job.op, 1, job.scalar};
  const builtin::AnyReducer reducer(rule);
  copyChanged(job.copy, [&](uint4 part) { return reducer.prepare(part); });
}

template <typename Reducer>
auto kernelFor(bool isDirect) {
  if constexpr (Reducer::Unrolls) {
    if (isDirect) return runPlan<DirectRun<Reducer>>;
  }
  return runPlan<Interpreter<Reducer>>;
}

template <typename Visit>
void forEachPlanKernel(Visit visit) {
  builtin::forEachReducer([&]<typename Reducer>(builtin::ReducerTag<Reducer>) {
    for (const bool isDirect : {false, true}) visit(reinterpret_cast<const void*>(kernelFor<Reducer>(isDirect)));
  });
}

}  // namespace

void loadKernels() {
  forEachPlanKernel(detail::prepareKernel);
  detail::prepareKernel(reinterpret_cast<const void*>(stageBuffer));
}

int blocksPerMultiprocessor(int threads) {
  int fewest = INT_MAX;
  forEachPlanKernel([&](const void* kernel) {
    int blocks = 0;
    MSCCLPP_CUDATHROW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, 0));
    fewest = std::min(fewest, blocks);
  });
  return fewest;
}

bool interpreterCanOverlap() { return canOverlap(kernelFor<builtin::AnyReducer>(false)); }

void launchPlan(const PlanLaunch& arguments, LaunchShape shape, cudaStream_t stream, bool overlaps) {
  const LaunchConfig config{dim3(shape.blocks), dim3(shape.threads), 0, stream};
  builtin::withReducer(arguments.type, arguments.op, [&]<typename Reducer>(builtin::ReducerTag<Reducer>) {
    if (overlaps) {
      launchOverlapped(kernelFor<Reducer>(arguments.isDirect), config, arguments);
    } else {
      launch(kernelFor<Reducer>(arguments.isDirect), config, arguments);
    }
  });
}

void launchStaging(const Staging& staging, cudaStream_t stream) {
  const auto blocks = static_cast<unsigned>(std::min(staging.copy.bytes / BytesPerStagingBlock + 1, MostStagingBlocks));
  launch(stageBuffer, {dim3(blocks), dim3(StagingThreads), 0, stream}, staging);
}

}  // namespace execution
MSCCLPP_NAMESPACE_END
