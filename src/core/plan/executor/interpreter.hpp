// SPDX-License-Identifier: MIT
// Runs any program, an instruction at a time. BlockRun says what orders them.
#pragma once

#include "core/plan/executor/block_run.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace execution {

/// The type whose sums a switch makes in the kernel of this reducer, or Auto.
template <typename Reducer>
inline constexpr DataType SwitchType = DataType::Auto;
template <>
inline constexpr DataType SwitchType<builtin::FloatSum<builtin::BFloat16Format>> = DataType::BFloat16;
template <>
inline constexpr DataType SwitchType<builtin::FloatSum<builtin::Float16Format>> = DataType::Float16;
template <>
inline constexpr DataType SwitchType<builtin::FloatSum<builtin::Float32Format>> = DataType::Float32;

template <typename Reducer>
class Interpreter : public BlockRun {
 public:
  using BlockRun::BlockRun;

  static constexpr bool SpillsToSharedMemory = false;

  /// A longer plan may have no moment at which all ranks have entered, so it admits at its end.
  MSCCLPP_DEVICE_INLINE static detail::Admission admission(const PlanLaunch& launch) {
    return launch.isVeryShort ? detail::Admission::AtStart : detail::Admission::Later;
  }

  MSCCLPP_DEVICE_INLINE static void begin() {}

  /// `number` is how many launches the arena has had.
  MSCCLPP_DEVICE_INLINE void run(const CallScope& call, uint64_t number, const detail::Overlap& overlap) {
    start(call, number);
    interpret(call);
    overlap.admitLater(call.ranks());
  }

 private:
  MSCCLPP_DEVICE_INLINE void interpret(const CallScope& call) {
    for (bool succeeded = call.mayPublish(); endStep(launch_, succeeded);) {
      const Cell step = cells()[next_];
      if (step.opcode == Opcode::End) return end<Reducer>();
      const Cell* operands = cells() + next_ + 1;
      next_ += 1 + step.operands;
      succeeded = step.opcode <= Opcode::ReduceKeepPackets ? moveData(step, operands) : control(step, operands);
    }
  }

  MSCCLPP_DEVICE_INLINE void turnPage(const Cell& step, const Cell* operands) {
    uint64_t pass = memory_.pass;
    uint64_t unit = memory_.unit;
    uint64_t page = operands[0].value;
    if (step.opcode > Opcode::Jump) {
      pass = step.opcode == Opcode::Loop ? 0 : pass + 1;
      unit = operands[0].value;
      page = operands[pass * unit < step.value ? 1 : 2].value;
    }
    __syncthreads();
    openPage(detail::highWord(page), detail::lowWord(page), pass, unit);
  }

  MSCCLPP_DEVICE_INLINE bool moveData(const Cell& step, const Cell* operands) const {
    if (step.opcode >= Opcode::Reduce) {
      const builtin::ReduceRule rule{launch_.type, opOf(step), step.sources, {}};
      const Reducer reducer(rule);
      if (!aligned_) return reduceRagged(round_, reducer, step, operands);
      if (step.opcode != Opcode::Reduce) return reducePackets(round_, reducer, step, operands);
      reduceVectors(reducer, step, operands);
      return true;
    }
    if (step.opcode >= Opcode::SwitchStore) return moveThroughSwitch(step, operands);
    if (!aligned_) return transferRagged(round_, step, operands);
    if (step.opcode == Opcode::Pack) return transfer<Payloads, Packets>(round_, step, operands);
    if (step.opcode == Opcode::Unpack) return transfer<Packets, Payloads>(round_, step, operands);
    if (step.opcode == Opcode::Forward) return transfer<Packets, Packets>(round_, step, operands);
    return transfer<Vectors, Vectors>(round_, step, operands);
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE ReduceOp opOf(const Cell& step) const {
    if constexpr (Reducer::Unrolls) return ReduceOp::Sum;
    return launch_.op == ReduceOp::NoOp ? static_cast<ReduceOp>(step.detail) : launch_.op;
  }

  /// The host picks a program with these instructions only for aligned vectors, and for sums that a switch can make.
  MSCCLPP_DEVICE_INLINE bool moveThroughSwitch(const Cell& step, const Cell* operands) const {
    if constexpr (SwitchType<Reducer> != DataType::Auto) {
      using Sums = PromptEnd<uint4, loadSwitchSum<SwitchType<Reducer>>>;
      if (step.opcode == Opcode::SwitchSum) return transfer<Sums, Vectors>(round_, step, operands);
      if (step.opcode == Opcode::SwitchSumStore) return transfer<Sums, SwitchVectors>(round_, step, operands);
    }
    if (step.opcode == Opcode::SwitchStore) return transfer<Vectors, SwitchVectors>(round_, step, operands);
    return transfer<Packets, SwitchPackets>(round_, step, operands);
  }

  MSCCLPP_DEVICE_INLINE bool control(const Cell& step, const Cell* operands) {
    if (step.opcode >= Opcode::Fork) {
      if (step.opcode != Opcode::Fork || !offsetsAgree(launch_, round_.half(), operands + 1, step.operands - 1)) {
        turnPage(step, operands);
      }
      return true;
    }
    if (step.opcode == Opcode::Enter) return enter(step, operands, [] {});
    if (step.opcode == Opcode::Barrier) {
      const auto blocks = static_cast<int>(step.value);
      return addressIn<DeviceSyncer>(operands[0])->sync(blocks, round_.watch) == WaitStatus::Ok;
    }
    MSCCLPP_NO_UNROLL
    for (uint32_t entry = threadIdx.x; entry < step.sources; entry += blockDim.x) {
      if (!handleEntry(step, operands + entry)) return false;
    }
    return true;
  }

  MSCCLPP_DEVICE_INLINE bool handleEntry(const Cell& step, const Cell* entry) const {
    uint64_t* signals = &addressIn<Counter>(*entry)->inbound;
    if (step.opcode == Opcode::Wait) return awaitSignal(round_, *entry);
    if (step.opcode == Opcode::Signal) return sendSignal(round_, *entry);
    if (step.opcode == Opcode::RelaxedSignal) {
      atomicFetchAdd(signals, 1, memoryOrderRelaxed);
    } else if (step.opcode == Opcode::Release) {
      atomicFetchAdd<uint64_t, scopeDevice>(signals, 1, memoryOrderRelease);
    } else if (step.opcode == Opcode::Announce) {
      arch::beginRelease();
      announce(*entry, round_.flag);
    } else if (step.opcode == Opcode::WriteDigest) {
      writeDigest(launch_, round_.flag, addressIn<LL16Packet>(*entry));
    } else if (step.opcode == Opcode::CheckDigests) {
      return matchesDigest(round_.watch, *entry, round_.flag, launch_.ticket.digest);
    } else {
      return request(launch_, round_.flag, step.opcode, step.value, entry, step.sources);
    }
    return true;
  }

  static MSCCLPP_DEVICE_NOINLINE bool request(const PlanLaunch& launch, uint32_t flag, Opcode opcode, uint64_t bytes,
                                              const Cell* entry, uint32_t entries) {
    const PortLink& link = *addressIn<PortLink>(*entry);
    if (opcode == Opcode::PortFlush) return link.channel.flush() == WaitStatus::Ok;
    ProxyTrigger trigger{opcode == Opcode::PortPut ? 0 : TriggerFlag,
                         link.arenas + link.peer,
                         0,
                         link.arenas + link.source,
                         0,
                         bytes,
                         link.channel.semaphoreId_};
    if (ProxyTrigger::Fields& put = trigger.fields; bytes != 0) {
      const Cell& source = entry[entries];
      const Cell& target = entry[2 * entries];
      put.type |= TriggerData;
      put.srcOffset = source.value;
      put.dstOffset = target.value;
      if (const int region = regionForPort(source); region >= 0) {
        put.srcMemoryId = launch.buffers[region].ports + link.source;
        put.srcOffset += launch.buffers[region].offset;
      }
      if (const int region = regionForPort(target); region >= 0) {
        put.dstMemoryId = launch.buffers[region].ports + link.peer;
        put.dstOffset += offeredOffset(launch, flag, link, region);
      }
    }
    return trigger.fields.type == 0 || link.channel.fifo_.push(trigger) != FifoDeviceHandle::NoPosition;
  }

  /// -1 for an operand in the arena.
  [[nodiscard]] static MSCCLPP_DEVICE_INLINE int regionForPort(const Cell& operand) {
    if (operand.place == Place::PortInput) return 0;
    return operand.place == Place::PortOutput ? 1 : -1;
  }
};

}  // namespace execution
MSCCLPP_NAMESPACE_END
