// SPDX-License-Identifier: MIT
// The kernel that adds the residual and normalises after a plain allreduce. It takes a block for each row, and as it
// waits for nobody, its blocks need not all be resident.
#include <mscclpp/detail/prepare_kernel.hpp>

#include "ext/collectives/norm/column.hpp"
#include "ext/collectives/norm/kernels.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {
namespace {

template <typename Format, bool IsWhole>
using LongColumn = Column<Format, MostVectors, IsWhole>;

/// Returns the column of the new residual.
template <typename Format, bool IsWhole>
MSCCLPP_DEVICE_INLINE auto addResidual(const NormJob& job, const LongColumn<Format, IsWhole>& column) {
  auto values = column.load(job.input);
  if (job.residual != nullptr) {
    values.add(column.load(job.residual));
    column.store(job.residualOutput, values);
  }
  return values;
}

template <typename Format, bool IsWhole>
MSCCLPP_DEVICE_INLINE void normaliseRow(const NormJob& job, uint64_t token) {
  __shared__ float posted[WarpThreads];
  const uint64_t segments = job.segments(MostVectors);
  float squares = 0;
  MSCCLPP_NO_UNROLL
  for (uint64_t first = 0; first < segments; first += WarpThreads) {
    const auto inStretch = static_cast<uint32_t>(smaller(segments - first, WarpThreads));
    MSCCLPP_NO_UNROLL
    for (uint32_t index = warpInBlock(); index < inStretch; index += warpsInBlock()) {
      const float ofSegment = addResidual(job, LongColumn<Format, IsWhole>(job, token, first + index)).sumOfSquares();
      if (laneInWarp() == 0) posted[index] = ofSegment;
    }
    __syncthreads();
    squares = arch::add(squares, sumOverLanes(laneInWarp() < inStretch ? posted[laneInWarp()] : 0.0F));
    __syncthreads();
  }
  const float factor = normFactor(job, squares);
  MSCCLPP_NO_UNROLL
  for (uint64_t segment = warpInBlock(); segment < segments; segment += warpsInBlock()) {
    const LongColumn<Format, IsWhole> column(job, token, segment);
    auto values = column.load(job.residualOutput);
    values.normalise(factor, column.loadWeights());
    column.storeOutput(values, column.loadScale());
  }
}

/// With no output, it only adds the residual to a single row, which all blocks share.
template <typename Format, bool IsWhole>
__global__ void __launch_bounds__(MaxThreads, IsWhole ? BlocksPerMultiprocessor : 1)
    localNorm(const __grid_constant__ NormJob job, const detail::FaultState* faults) {
  // After a failure there is no sum.
  if (__syncthreads_or(static_cast<int>(atomicLoad(&faults->alarm, memoryOrderRelaxed) != 0)) != 0) return;
  if (job.output != nullptr) {
    MSCCLPP_NO_UNROLL
    for (uint64_t token = blockIdx.x; token < job.tokens; token += gridDim.x) normaliseRow<Format, IsWhole>(job, token);
    return;
  }
  MSCCLPP_NO_UNROLL
  for (uint64_t segment = blockIdx.x * warpsInBlock() + warpInBlock(); segment < job.segments(MostVectors);
       segment += uint64_t{gridDim.x} * warpsInBlock()) {
    addResidual(job, LongColumn<Format, IsWhole>(job, 0, segment));
  }
}

/// On the emulator a block is an OS thread and a thread is a fiber.
constexpr uint64_t MostLocalBlocks = OnEmulator ? 2 : 4096;
constexpr uint64_t MostLocalWarps = OnEmulator ? 2 : MaxThreads / WarpThreads;

void launchLocal(const Workspace& workspace, const RmsNormCall& call, const NormJob& job, uint64_t blocks) {
  const uint64_t warps = smaller(job.segments(MostVectors), MostLocalWarps);
  const LaunchConfig config{dim3(smaller(blocks, MostLocalBlocks)), dim3(warps * WarpThreads), 0, call.stream};
  withNormFormat(call.type, [&]<typename Format>(Format) {
    launch(job.hasWholeVectors() ? localNorm<Format, IsCommonFormat<Format>> : localNorm<Format, false>, config, job,
           workspace.board().ticket({}).faults);
  });
}

}  // namespace

void launchLocalNorm(const Workspace& workspace, const RmsNormCall& call) {
  launchLocal(workspace, call, NormJob::of(call), call.tokens);
}

void launchResidualAdd(const Workspace& workspace, const RmsNormCall& call) {
  auto job = NormJob::of(call);
  job.output = nullptr;
  launchLocal(workspace, call, job, divideUp(job.segments(MostVectors), MostLocalWarps));
}

void loadLocalNormKernels() {
  forEachNormFormat([]<typename Format>(Format) {
    for (const auto kernel : {localNorm<Format, false>, localNorm<Format, IsCommonFormat<Format>>}) {
      detail::prepareKernel(reinterpret_cast<const void*>(kernel));
    }
  });
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
