// SPDX-License-Identifier: MIT
// Runs a direct program: one whose blocks each reduce once between two meetings, as a two-shot allreduce or a
// reduce-scatter does. It does what the Interpreter would, in a straight line. Instructions are fetched cold, so the
// Interpreter's jumps would cost a short call microseconds.
#pragma once

#include <mscclpp/builtin/herald.hpp>
#include <mscclpp/builtin/rehearsal.hpp>

#include "core/plan/executor/block_run.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace execution {

/// See Program::isDirect.
template <typename Reducer>
class DirectRun : public BlockRun {
 public:
  using BlockRun::BlockRun;

  static constexpr bool SpillsToSharedMemory = true;

  MSCCLPP_DEVICE_INLINE static detail::Admission admission(const PlanLaunch& /*launch*/) {
    return detail::Admission::Later;
  }

  /// The first block's Announce.
  MSCCLPP_DEVICE_INLINE void begin() const {
    builtin::herald(
        launch_.ticket, launch_.header->launches, [&] { return cells()[0].operands; },
        [&](uint32_t index, uint64_t number) { announce(cells()[1 + index], Round::flagOf(number)); });
  }

  /// Its first barrier is in enter(), since the rehearsal would otherwise have to wait for the herald.
  MSCCLPP_DEVICE_INLINE void run(const CallScope& call, uint64_t number, const detail::Overlap& overlap) {
    start(call, number);
    if (blockIdx.x == 0) advance();
    const Cell* entering = advance() - 1;
    const Cell* reduction = cells() + next_;
    const auto meet = [&] {
      return enter(*entering, entering + 1, [&] { overlap.admitLater(call.ranks()); }) && aligned_;
    };
    if (!builtin::withRehearsal(true, meet, [&](bool counts) { reduce(*reduction, reduction + 1, counts); })) {
      if (!sawAllEnter()) return;
      reduceAnyBytes(round_.watch, reduction);
    }
    advance();
    __syncthreads();
    bool met = true;
    forEachEntry(threadIdx.x, [&](const Cell& entry) { met = met && sendSignal(round_, entry); });
    // Other threads wait meanwhile, since a release takes long.
    forEachEntry(blockDim.x - 1 - threadIdx.x, [&](const Cell& entry) { met = met && awaitSignal(round_, entry); });
    if (__syncthreads_and(static_cast<int>(met)) != 0) end<Reducer>();
  }

 private:
  /// Moves past the next instruction, and returns its operands.
  MSCCLPP_DEVICE_INLINE const Cell* advance() {
    const Cell* operands = cells() + next_ + 1;
    next_ += 1 + cells()[next_].operands;
    return operands;
  }

  /// Moves past the next instruction, and visits every `blockDim.x`th of its operands from the `first`.
  template <typename Visit>
  MSCCLPP_DEVICE_INLINE void forEachEntry(uint32_t first, Visit visit) {
    const uint32_t count = cells()[next_].operands;
    const Cell* entries = advance();
    MSCCLPP_NO_UNROLL
    for (uint32_t entry = first; entry < count; entry += blockDim.x) visit(entries[entry]);
  }

  /// See withRehearsal() for `counts`.
  MSCCLPP_DEVICE_INLINE static void reduce(const Cell& step, const Cell* operands, bool counts) {
    const builtin::ReduceRule rule{.op = ReduceOp::Sum};
    const Cell* targets = operands + step.sources;
    const int targetCount = counts ? step.operands - step.sources : 0;
    builtin::reduceOneBatch<true>(
        Reducer(rule), counts ? step.sources : 0, counts ? static_cast<uint32_t>(step.value) : builtin::RehearsedBytes,
        [&](int source) { return addressIn(operands[source]); },
        [&](uint32_t at, uint4 value) {
          builtin::storeToBatch(targetCount, [&](int index) { return addressIn(targets[index]); }, at, value);
        });
  }

  /// It has no packets, and so no wait to fail.
  static MSCCLPP_DEVICE_NOINLINE void reduceAnyBytes(const Watch& watch, const Cell* step) {
    const builtin::ReduceRule rule{.op = ReduceOp::Sum};
    reduceRagged(Round{watch, 0}, Reducer(rule), *step, step + 1);
  }
};

}  // namespace execution
MSCCLPP_NAMESPACE_END
