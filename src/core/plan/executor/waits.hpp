// SPDX-License-Identifier: MIT
// The executor's waits, for packets and for counters, and the flags that packets carry.
#pragma once

#include <mscclpp/packet_device.hpp>

#include "core/plan/executor/program.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace execution {

/// Flags repeat after two periods, and each half of the packets is scrubbed once in a period.
inline constexpr uint64_t ScrubPeriod = uint64_t{1} << 30U;

/// One launch, as every instruction sees it.
struct Round {
  const Watch& watch;  ///< In shared memory, where it takes no registers.
  uint32_t flag;       ///< From 1 to 2^31.

  MSCCLPP_DEVICE_INLINE static uint32_t flagOf(uint64_t launch) { return launch % (2 * ScrubPeriod) + 1; }
  MSCCLPP_DEVICE_INLINE static bool scrubs(uint32_t flag) { return (flag - 1) % ScrubPeriod >= ScrubPeriod - 2; }

  /// Which half of the scratch, the packets and the Offers is a launch's.
  MSCCLPP_DEVICE_INLINE static uint32_t halfOf(uint32_t flag) { return (flag - 1) % 2; }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t half() const { return halfOf(flag); }
};

template <typename T = char>
MSCCLPP_DEVICE_INLINE T* addressIn(const Cell& operand) {
  return reinterpret_cast<T*>(operand.value);
}

MSCCLPP_DEVICE_INLINE int seatIn(const Cell& operand) { return operand.detail == NoPeer ? -1 : operand.detail; }

/// The grid clears the packets of earlier launches. This launch's may be arriving, so it swaps rather than stores.
MSCCLPP_DEVICE_NOINLINE void scrubPackets(char* half, uint64_t bytes, uint32_t flag) {
  auto* words = reinterpret_cast<uint64_t*>(half);
  MSCCLPP_NO_UNROLL
  for (uint64_t index = blockIdx.x * blockDim.x + threadIdx.x; index < bytes / sizeof(uint64_t);
       index += gridDim.x * blockDim.x) {
    const uint64_t word = atomicLoad(words + index, memoryOrderRelaxed);
    if (word != 0 && detail::highWord(word) != flag) atomicCompareAndSwap(words + index, word, 0);
  }
}

/// `seat` if that rank has made another call, and else -1.
MSCCLPP_DEVICE_NOINLINE int ifInAnotherCall(const Watch& watch, int seat) {
  return detail::peerMadeAnotherCall(watch, seat) ? seat : -1;
}

/// A plan does not say whose packet a thread waits for, so a long wait looks at each rank's digest in turn.
template <typename Poll, typename SeenFlag>
MSCCLPP_DEVICE_INLINE bool pollPackets(const Round& round, Poll poll, SeenFlag seenFlag) {
  int seat = 0;
  const auto observe = [&] {
    seat = seat + 1 < round.watch.ranks ? seat + 1 : 0;
    return Observation{WaitKind::Packet, ifInAnotherCall(round.watch, seat), round.flag, seenFlag()};
  };
  return waitFor(round.watch, poll, observe) == WaitStatus::Ok;
}

/// Waits for the first `count` of the packets at `slotOf(index)`, with all their loads in flight together.
template <int Batch, typename SlotOf>
MSCCLPP_DEVICE_INLINE bool awaitPackets(const Round& round, uint32_t count, SlotOf slotOf, uint2 (&payloads)[Batch]) {
  const auto allHaveCome = [&] {
    const uint64_t absent = detail::joinWords(0, round.flag);
    arch::WordPair seen[Batch];
    MSCCLPP_UNROLL
    for (uint32_t index = 0; index < Batch; ++index) {
      seen[index] = {absent, absent};
      if (index < count) seen[index] = arch::loadWordsRelaxed(reinterpret_cast<const arch::WordPair*>(slotOf(index)));
    }
    uint32_t differences = 0;
    MSCCLPP_UNROLL
    for (uint32_t index = 0; index < Batch; ++index) {
      const auto [first, second] = seen[index];
      payloads[index] = {detail::lowWord(first), detail::lowWord(second)};
      differences |= (detail::highWord(first) ^ round.flag) | (detail::highWord(second) ^ round.flag);
    }
    return differences == 0;
  };
  return pollPackets(round, allHaveCome, [&] {
    uint32_t flag = round.flag;
    MSCCLPP_NO_UNROLL
    for (uint32_t index = 0; index < count && index < Batch && flag == round.flag; ++index) {
      flag = reinterpret_cast<const LL16Packet*>(slotOf(index))->currentFlag();
    }
    return flag;
  });
}

MSCCLPP_DEVICE_INLINE bool awaitPacket(const Round& round, const LL8Packet& slot, uint32_t& payload) {
  return pollPackets(round, [&] { return !slot.readOnce(round.flag, payload); }, [&] { return slot.currentFlag(); });
}

/// A peer that has failed may have reused its buffers while this block read them, so nothing is signalled after that.
MSCCLPP_DEVICE_INLINE bool sendSignal(const Round& round, const Cell& operand) {
  if (!detail::beginReleaseUnlessFailed(round.watch.state)) return false;
  arch::endReleaseByAdding(&addressIn<Counter>(operand)->inbound, 1);
  return true;
}

/// Consumes one signal. Blocks may share a counter, so each wait draws its number first.
MSCCLPP_DEVICE_INLINE bool awaitSignal(const Round& round, const Cell& operand) {
  auto* counter = addressIn<Counter>(operand);
  const int seat = seatIn(operand);
  const uint64_t number = arch::fetchAddGlobal(&counter->consumed, 1) + 1;
  uint64_t seen = 0;
  const auto hasCome = [&] {
    seen = atomicLoad(&counter->inbound, memoryOrderAcquire);
    return static_cast<int64_t>(seen - number) >= 0;
  };
  const auto observe = [&] {
    return Observation{seat < 0 ? WaitKind::DeviceSemaphore : WaitKind::Semaphore, seat, number, seen};
  };
  return waitFor(round.watch, hasCome, observe) == WaitStatus::Ok;
}

}  // namespace execution
MSCCLPP_NAMESPACE_END
