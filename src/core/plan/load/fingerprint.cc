// SPDX-License-Identifier: MIT
#include "core/diagnostics/text.hpp"
#include "core/plan/load/loader.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {
namespace {

class Fingerprint {
 public:
  explicit Fingerprint(const Plan& plan) : state_(text::hash(plan.name, text::hash(plan.collective))) {
    mix(plan.lowLatency, plan.inPlace, plan.doubleScratch, plan.fixedScratch, plan.threadsPerBlock, plan.alignment,
        plan.minMessageSize, plan.maxMessageSize, plan.inputChunks, plan.outputChunks, plan.switchGroups, plan.ranks);
  }

  [[nodiscard]] uint64_t value() const { return state_; }

 private:
  template <typename... Parts>
  void mix(const Parts&... parts) {
    (add(parts), ...);
  }

  template <typename Number>
  void add(const Number& number) {
    const auto word = static_cast<uint64_t>(number);
    state_ = text::hash({reinterpret_cast<const char*>(&word), sizeof(word)}, state_);
  }

  template <typename Item>
  void add(const std::vector<Item>& items) {
    add(items.size());
    for (const Item& item : items) add(item);
  }

  void add(const SwitchGroup& group) { mix(group.buffer, group.ranks); }
  void add(const Channel& channel) { add(channel.peer); }
  void add(const RemoteBuffer& buffer) { mix(buffer.rank, buffer.buffer, buffer.byMemory, buffer.byPort); }
  void add(const Barrier& barrier) { mix(barrier.id, barrier.blocks); }
  void add(const Block& block) { add(block.operations); }

  void add(const Operand& operand) {
    mix(operand.buffer, operand.remoteBuffer, operand.switchChannel, operand.index, operand.size);
  }

  void add(const Operation& operation) {
    mix(operation.code, operation.channelKind, operation.reduction, operation.slice.member, operation.slice.size,
        operation.sources, operation.destinations, operation.channels, operation.semaphores, operation.barrier,
        operation.unitBytes, operation.pipelineChunks, operation.body);
  }

  void add(const Rank& rank) {
    mix(rank.scratchChunks, rank.memoryChannels, rank.portChannels, rank.switchChannels, rank.remoteBuffers,
        rank.semaphores, rank.barriers, rank.blocks);
  }

  uint64_t state_;
};

}  // namespace

uint64_t fingerprintOf(const Plan& plan) { return Fingerprint(plan).value(); }

}  // namespace plan
MSCCLPP_NAMESPACE_END
