// SPDX-License-Identifier: MIT
// The sizes that a plan can run: its stated bounds, narrowed to what its scratch holds.
#include <fmt/core.h>

#include <algorithm>

#include "core/plan/addresses.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {
namespace {

uint64_t fixedHalfBytes(const Plan& plan) { return FixedScratchBytes / (plan.doubleScratch ? 2 : 1); }

/// Whether every scratch operand wraps around in its window, so that a chunk may be larger than that. Packets ignore
/// the pass, and a group's slices start at offsets that grow with the chunk.
bool scratchWraps(const Plan& plan) {
  const uint64_t windows = windowOf(plan) * plan.scratchChunks;
  bool wraps = true;
  forEachOperation(plan, [&](const Operation& operation, const Operation* pipeline) {
    const auto inScratch = [](const Operand& operand) { return operand.buffer == BufferKind::Scratch; };
    if (std::ranges::none_of(operation.sources, inScratch) && std::ranges::none_of(operation.destinations, inScratch)) {
      return;
    }
    wraps = wraps && pipeline != nullptr && !usesPackets(operation.code) && operation.slice.size == 1 &&
            windows + pipeline->unitBytes <= fixedHalfBytes(plan);
  });
  return wraps;
}

uint64_t largestChunkThatFits(const Plan& plan) {
  uint64_t chunks = std::max({plan.inputChunks, plan.outputChunks, 1U});
  if (windowOf(plan) == 0) chunks = std::max<uint64_t>(chunks, plan.scratchChunks);
  uint64_t largest = MaxBufferBytes / chunks;
  if (windowOf(plan) != 0 && !scratchWraps(plan)) {
    // Windows are rounded up, so a full set of them may be a little more than a half holds.
    const uint64_t share = fixedHalfBytes(plan) / plan.scratchChunks / (plan.lowLatency ? 2 : 1);
    largest = std::min({largest, windowOf(plan), share});
  }
  return largest / plan.alignment * plan.alignment;
}

std::string whyUneven(const Plan& plan, const char* buffer, uint64_t bytes, uint64_t chunks) {
  if (chunks == 0 || bytes % (chunks * plan.alignment) == 0) return {};
  return fmt::format("the {}'s {} bytes are not a multiple of {}: the plan cuts it into {} chunks aligned to {} bytes",
                     buffer, bytes, chunks * plan.alignment, chunks, plan.alignment);
}

}  // namespace

std::string settleChunkSizes(Plan& plan) {
  const uint64_t fits = largestChunkThatFits(plan);
  if (fits == 0) return fmt::format("not even chunks of {} bytes fit in the plan's buffers", plan.alignment);
  const uint64_t step = messageChunks(plan) * plan.alignment;
  if (step == 0) {
    plan.smallestChunk = plan.largestChunk = plan.alignment;
    return {};
  }
  const uint64_t fewest = plan.minMessageSize / step + (plan.minMessageSize % step == 0 ? 0 : 1);
  const uint64_t most = plan.maxMessageSize / step;
  if (fewest > most) {
    return fmt::format("no size from min_message_size {} to max_message_size {} is a multiple of {}",
                       plan.minMessageSize, plan.maxMessageSize, step);
  }
  if (fewest > fits / plan.alignment) {
    return fmt::format("min_message_size is {}, but the plan's buffers hold messages of at most {} bytes",
                       plan.minMessageSize, fits * messageChunks(plan));
  }
  plan.smallestChunk = fewest * plan.alignment;
  plan.largestChunk = std::min(most, fits / plan.alignment) * plan.alignment;
  return {};
}

ChunkSize chunkSizeOf(const Plan& plan, uint64_t inputBytes, uint64_t outputBytes) {
  if (messageChunks(plan) == 0) return {plan.alignment, {}};
  if (auto why = whyUneven(plan, "input", inputBytes, plan.inputChunks); !why.empty()) return {0, std::move(why)};
  if (auto why = whyUneven(plan, "output", outputBytes, plan.outputChunks); !why.empty()) return {0, std::move(why)};
  const uint64_t chunk = plan.inputChunks != 0 ? inputBytes / plan.inputChunks : outputBytes / plan.outputChunks;
  if (plan.outputChunks != 0 && outputBytes / plan.outputChunks != chunk) {
    return {0, fmt::format("an input of {} bytes and an output of {} bytes are not in the plan's ratio of {} to {}",
                           inputBytes, outputBytes, plan.inputChunks, plan.outputChunks)};
  }
  return chunkSizeOf(plan, chunk * messageChunks(plan));
}

ChunkSize chunkSizeOf(const Plan& plan, uint64_t messageBytes) {
  const uint64_t chunks = messageChunks(plan);
  if (chunks == 0) return {plan.alignment, {}};
  if (auto why = whyUneven(plan, "message", messageBytes, chunks); !why.empty()) return {0, std::move(why)};
  if (messageBytes < plan.minMessageSize || messageBytes > plan.maxMessageSize) {
    return {0, fmt::format("a message of {} bytes is outside the plan's range of {} to {} bytes", messageBytes,
                           plan.minMessageSize, plan.maxMessageSize)};
  }
  if (messageBytes > plan.largestChunk * chunks) {
    return {0, fmt::format("a message of {} bytes is more than the {} that the plan's {} can hold", messageBytes,
                           plan.largestChunk * chunks, plan.fixedScratch ? "fixed scratch" : "buffers")};
  }
  return {messageBytes / chunks, {}};
}

}  // namespace plan
MSCCLPP_NAMESPACE_END
