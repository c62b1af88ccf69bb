// SPDX-License-Identifier: MIT
// The scrubbing of old packets, which a plan meets only once in 2^30 launches.
#include <mscclpp/gpu_utils.hpp>

#include "core/plan/executor/waits.hpp"
#include "support/ranks.hpp"

namespace mscclpp::test {
namespace {

__global__ void scrubIfDue(uint64_t* words, uint64_t count, uint64_t launch) {
  const uint32_t flag = execution::Round::flagOf(launch);
  if (execution::Round::scrubs(flag)) {
    execution::scrubPackets(reinterpret_cast<char*>(words), count * sizeof(uint64_t), flag);
  }
}

TEST(ExecutorScrub, ClearsOldPacketsInBothHalvesBeforeTheirFlagsReturn) {
  runRanks(1, [](Rank& rank) {
    constexpr uint64_t Period = execution::ScrubPeriod;
    for (const uint64_t number : {uint64_t{0}, Period - 3, Period - 2, Period - 1, Period, 2 * Period - 1}) {
      const uint64_t old = uint64_t{7} << 32U | 5U;
      const uint64_t fresh = (number + 1) << 32U | 5U;
      std::vector<uint64_t> words(200, old);
      words[77] = fresh;
      const GpuBuffer<uint64_t> buffer(words.size());
      gpuMemcpy(buffer.data(), words.data(), words.size());
      launch(scrubIfDue, {dim3(2), dim3(32), 0, rank.stream()}, buffer.data(), words.size(), number);
      MSCCLPP_CUDATHROW(cudaStreamSynchronize(rank.stream()));
      gpuMemcpy(words.data(), buffer.data(), words.size());
      std::vector<uint64_t> expected(words.size(), number % Period >= Period - 2 ? 0 : old);
      expected[77] = fresh;
      EXPECT_EQ(words, expected) << "in launch " << number;
    }
  });
}

}  // namespace
}  // namespace mscclpp::test
