// SPDX-License-Identifier: MIT
// The two routes of an allreduce with RMSNorm: one kernel, or a plain allreduce and a local kernel. Which one a call
// takes, and how it is cut, depends only on what all ranks have in common.
#include <bit>

#include "ext/collectives/algorithms/catalog.hpp"
#include "ext/collectives/norm/kernels.hpp"
#include "ext/collectives/norm/norm.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {
namespace {

constexpr std::string_view FusedNormName = "allreduce_rms_norm";
constexpr std::string_view SplitNormName = "allreduce_then_rms_norm";

/// What the ranks must agree on beyond the allreduce.
uint64_t detailsOf(const RmsNormCall& call) {
  const DataType outputType = call.scale != nullptr ? call.outputType : call.type;
  uint64_t hash = 0;
  for (const uint64_t word : {uint64_t{call.hidden}, uint64_t{std::bit_cast<uint32_t>(call.epsilon + 0.0F)},
                              static_cast<uint64_t>(outputType)}) {
    hash = (hash + word + 1) * 0x9E3779B97F4A7C15ULL;
    hash ^= hash >> 32U;
  }
  return hash & detail::CallDigest::PayloadMask;
}

class BoundNorm : public Algorithm {
 protected:
  BoundNorm(std::string_view name, const Workspace& workspace, const RmsNormCall& call)
      : Algorithm(
            {.name = std::string(name), .collective = toString(Collective::AllReduce), .numerics = Numerics::Exact}),
        workspace_(workspace),
        call_(call) {}

  [[nodiscard]] const Workspace& workspace() const { return workspace_; }

  /// A group may have moved the call to another stream.
  [[nodiscard]] RmsNormCall callOn(cudaStream_t stream) const {
    RmsNormCall call = call_;
    call.stream = stream;
    return call;
  }

 private:
  const Workspace& workspace_;
  RmsNormCall call_;
};

class FusedNormRoute : public BoundNorm {
 public:
  FusedNormRoute(const Workspace& workspace, const RmsNormCall& call, const FusedPlan& plan)
      : BoundNorm(FusedNormName, workspace, call), plan_(plan) {}

 private:
  void launch(const std::shared_ptr<Communicator>& /*comm*/, const CollectiveCall& sum) override {
    constexpr uint32_t Id = detail::hashAlgorithmName(FusedNormName);
    const RmsNormCall call = callOn(sum.stream);
    const auto launchKernel = plan_.vectors == 0 ? launchStagedNorm : launchFusedNorm;
    launchKernel(workspace().board().ticket(sum, Id, plan_.shape.blocks, detailsOf(call) ^ plan_.cut()), workspace(),
                 plan_, call);
  }

  FusedPlan plan_;
};

/// The built-in algorithms alone: a plan or a user's choice might change the bits.
struct PlainSums {
  PlainSums() {
    for (const auto& algorithm : makeBuiltInAlgorithms()) algorithms.add(algorithm);
  }

  AlgorithmCollection algorithms;
};

class SplitNormRoute : public BoundNorm {
 public:
  SplitNormRoute(const Workspace& workspace, const RmsNormCall& call) : BoundNorm(SplitNormName, workspace, call) {}

 private:
  void launch(const std::shared_ptr<Communicator>& comm, const CollectiveCall& whole) override {
    const RmsNormCall call = callOn(whole.stream);
    const auto plain = comm->attachment<PlainSums>([] { return std::make_shared<PlainSums>(); });
    const CallExtras extras{{CallBoard::DetailsExtra, detailsOf(call) ^ whole.count}};
    const size_t size = sizeOf(call.type);
    const auto sumInto = [&](char* room, size_t first, size_t count) {
      CollectiveCall sum = whole;
      sum.input = static_cast<const char*>(call.input) + first * size;
      sum.output = room;
      sum.count = count;
      sum.extras = &extras;
      plain->algorithms.select(comm, sum, Numerics::Exact)->run(comm, sum);
    };

    const auto [room, capacity] = roomForSums(call);
    RmsNormCall local = call;
    local.input = room;
    if (whole.count <= capacity) {
      sumInto(room, 0, whole.count);
    } else {
      for (size_t first = 0; first < whole.count; first += capacity) {
        RmsNormCall piece = local;
        piece.residual = static_cast<const char*>(call.residual) + first * size;
        piece.residualOutput = static_cast<char*>(call.residualOutput) + first * size;
        piece.hidden = std::min(capacity, whole.count - first);
        sumInto(room, first, piece.hidden);
        launchResidualAdd(workspace(), piece);
      }
      local.input = call.residualOutput;
      local.residual = nullptr;
    }
    if (whole.count > 0) launchLocalNorm(workspace(), local);
  }

  /// Where sums wait for their residual, and how many. The residual's output may be the residual itself, so that leaves
  /// the output. One of FP8 is too small for them all, and may not be aligned.
  [[nodiscard]] std::pair<char*, size_t> roomForSums(const RmsNormCall& call) const {
    auto* output = static_cast<char*>(call.output);
    const size_t count = call.tokens * call.hidden;
    if (call.scale == nullptr) return {output, count};
    const size_t spare = normSpareBytes(workspace().settings(), workspace().topology());
    if (count <= spare + CacheLine)
      return {workspace().team().own + workspace().team().layout.bytes, spare / sizeOf(call.type)};
    const auto start = reinterpret_cast<uintptr_t>(output);
    return {output + (roundUp(start, CacheLine) - start), (count / CacheLine - 1) * CacheLine / sizeOf(call.type)};
  }
};

}  // namespace

size_t normSpareBytes(const Settings& settings, const Topology& topology) {
  // Across hosts even the smallest call takes this route, and each piece costs it the network's latency.
  return topology.hosts() > 1 ? roundUp(settings.scratchBytes / 32, CacheLine) : CacheLine;
}

void prepareNorm(Context& context, int ranks) {
  context.algorithmId(std::string(FusedNormName));
  loadFusedNormKernels(ranks);
  loadStagedNormKernels();
  loadLocalNormKernels();
}

CollectiveCall allReduceOf(const RmsNormCall& call) {
  return {
      Collective::AllReduce, call.input, call.residualOutput, call.tokens * call.hidden, call.type, ReduceOp::Sum, 0,
      call.stream,           call.shape};
}

std::shared_ptr<Algorithm> bindNorm(const Workspace& workspace, const RmsNormCall& call) {
  if (const auto plan = planFusedNorm(workspace, call)) return std::make_shared<FusedNormRoute>(workspace, call, *plan);
  return std::make_shared<SplitNormRoute>(workspace, call);
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
