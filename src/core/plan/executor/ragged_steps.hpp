// SPDX-License-Identifier: MIT
// The instructions that move and reduce data, for a page with an address or a length that is not a whole vector. A
// thread takes 8 bytes at a time, so no element is split, and packets go as two of 4 bytes, which is the same layout.
#pragma once

#include <mscclpp/copy_device.hpp>

#include "core/plan/executor/data_steps.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace execution {

/// Reads the part at `at` of an operand of `bytes`.
MSCCLPP_DEVICE_INLINE bool readPart(const Round& round, const Cell& operand, uint64_t at, uint64_t bytes, uint2& part) {
  if (operand.place != Place::Packets) {
    part = detail::loadPayload<LL16Packet>(addressIn(operand) + at, bytes - at);
    return true;
  }
  uint64_t bits = 0;
  MSCCLPP_NO_UNROLL
  for (uint32_t byte = 0; byte < sizeof(part) && at + byte < bytes; byte += sizeof(uint32_t)) {
    uint32_t word = 0;
    if (!awaitPacket(round, addressIn<LL8Packet>(operand)[(at + byte) / sizeof(word)], word)) return false;
    bits |= uint64_t{word} << (8 * byte);
  }
  part = {detail::lowWord(bits), detail::highWord(bits)};
  return true;
}

MSCCLPP_DEVICE_INLINE void writePart(const Round& round, const Cell& operand, uint64_t at, uint64_t bytes, uint2 part) {
  if (operand.place == Place::Packets) {
    LL8Packet* slots = addressIn<LL8Packet>(operand) + at / sizeof(uint32_t);
    slots[0].write(part.x, round.flag);
    if (at + sizeof(uint32_t) < bytes) slots[1].write(part.y, round.flag);
  } else if (operand.place != Place::Fixed) {
    detail::storePayload<LL16Packet>(addressIn(operand) + at, bytes - at, part);
  }
}

MSCCLPP_DEVICE_NOINLINE void copyRagged(char* target, const char* source, uint64_t bytes, uint32_t thread,
                                        uint32_t threads) {
  copy(target, source, bytes, thread, threads);
}

MSCCLPP_DEVICE_INLINE bool transferRagged(const Round& round, const Cell& step, const Cell* operands) {
  MSCCLPP_NO_UNROLL
  for (uint32_t pair = 0; pair < step.sources; ++pair) {
    const Cell& target = operands[step.sources + pair];
    if (step.opcode == Opcode::Move) {
      copyRagged(addressIn(target), addressIn(operands[pair]), step.value, threadIdx.x, blockDim.x);
      continue;
    }
    MSCCLPP_NO_UNROLL
    for (uint64_t at = threadIdx.x * sizeof(uint2); at < step.value; at += blockDim.x * sizeof(uint2)) {
      uint2 part{};
      if (!readPart(round, operands[pair], at, step.value, part)) return false;
      writePart(round, target, at, step.value, part);
    }
  }
  return true;
}

/// The grid copies, and passes each part through `change` on the way.
template <typename Change>
MSCCLPP_DEVICE_INLINE void copyChanged(const Copy& job, Change change) {
  MSCCLPP_NO_UNROLL
  for (uint64_t at = (blockIdx.x * blockDim.x + threadIdx.x) * sizeof(uint2); at < job.bytes;
       at += gridDim.x * blockDim.x * sizeof(uint2)) {
    const uint4 part = change(asVector(detail::loadPayload<LL16Packet>(job.source + at, job.bytes - at)));
    detail::storePayload<LL16Packet>(job.target + at, job.bytes - at, uint2{part.x, part.y});
  }
}

MSCCLPP_DEVICE_INLINE void copyWithGrid(const Copy& job) {
  copyRagged(job.target, job.source, job.bytes, blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x);
}

template <typename Reducer>
MSCCLPP_DEVICE_INLINE bool reduceRagged(const Round& round, const Reducer& reducer, const Cell& step,
                                        const Cell* operands) {
  MSCCLPP_NO_UNROLL
  for (uint64_t at = threadIdx.x * sizeof(uint2); at < step.value; at += blockDim.x * sizeof(uint2)) {
    auto partial = reducer.start();
    MSCCLPP_NO_UNROLL
    for (uint32_t source = 0; source < step.sources; ++source) {
      uint2 part{};
      if (!readPart(round, operands[source], at, step.value, part)) return false;
      const uint4 vectors[] = {asVector(part)};
      reducer.fold(partial, vectors, 1);
    }
    const uint4 result = reducer.finish(partial);
    MSCCLPP_NO_UNROLL
    for (uint32_t target = step.sources; target < step.operands; ++target) {
      writePart(round, operands[target], at, step.value, {result.x, result.y});
      if (step.opcode == Opcode::ReduceKeepPackets && target == step.sources) __threadfence();
    }
  }
  return true;
}

}  // namespace execution
MSCCLPP_NAMESPACE_END
