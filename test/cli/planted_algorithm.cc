// SPDX-License-Identifier: MIT
// A library for `stress --load`: an allreduce that passes each call on, and adds the fault that PLANTED_FAULT names.
#include <cstdlib>
#include <mscclpp/ext/collectives/algorithm_collection_builder.hpp>
#include <mscclpp/gpu_utils.hpp>

namespace {

using mscclpp::collective::AlgorithmCollectionBuilder;

class PlantedAllReduce : public mscclpp::Algorithm {
 public:
  PlantedAllReduce()
      : Algorithm({.name = "allreduce_planted", .collective = "allreduce", .numerics = mscclpp::Numerics::Exact}),
        sound_(AlgorithmCollectionBuilder::getInstance()->buildDefaultAlgorithms().find(kind(), "allreduce_staged")) {}

  /// The library's own choice, so that a short run reaches it.
  [[nodiscard]] double estimate(const std::shared_ptr<mscclpp::Communicator>&,
                                const mscclpp::CollectiveCall&) const override {
    return 0;
  }

 private:
  void launch(const std::shared_ptr<mscclpp::Communicator>& comm, const mscclpp::CollectiveCall& call) override {
    sound_->run(comm, call);
    if (comm->bootstrap()->getRank() != 1 || call.count == 0) return;
    const size_t bytes = call.count * sizeOf(call.type);
    const auto clear = [&](const void* buffer, size_t offset) {
      MSCCLPP_CUDATHROW(cudaMemsetAsync(static_cast<char*>(const_cast<void*>(buffer)) + offset, 0, 1, call.stream));
    };
    const mscclpp::AvoidCudaGraphCaptureGuard guard;
    if (fault_ == "tail" && call.count % 4 == 3) clear(call.output, bytes - 1);
    if (fault_ == "overrun") clear(call.output, bytes);
    if (fault_ == "input" && call.input != call.output) clear(call.input, 0);
    if (fault_ == "gpu-leak") onGpu_.emplace_back(size_t{4} << 20U);
    if (fault_ == "heap-leak") onHeap_.emplace_back().reserve(size_t{4} << 20U);
    if (fault_ == "slow-leak") onHeap_.emplace_back().reserve(size_t{56} << 10U);
    if (fault_ == "cache" && ++launches_ == 70) onHeap_.emplace_back().reserve(size_t{4} << 20U);
  }

  const char* variable_ = std::getenv("PLANTED_FAULT");
  std::string fault_ = variable_ == nullptr ? "" : variable_;
  int launches_ = 0;
  std::shared_ptr<Algorithm> sound_;
  std::vector<mscclpp::GpuBuffer<char>> onGpu_;
  std::vector<std::vector<char>> onHeap_;
};

struct PlantedBuilder : mscclpp::AlgorithmBuilder {
  std::shared_ptr<mscclpp::Algorithm> build() override { return std::make_shared<PlantedAllReduce>(); }
};

__attribute__((constructor)) void plant() {
  AlgorithmCollectionBuilder::getInstance()->addAlgorithmBuilder(std::make_shared<PlantedBuilder>());
}

}  // namespace
