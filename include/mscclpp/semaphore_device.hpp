// SPDX-License-Identifier: MIT
// The device side of a semaphore between two GPUs: a counter, and signals that carry a value.
//
// Each end owns the words that it waits on; only the peer writes them. A signal is a system-scope release and a wait
// an acquire, so a wait that returns Ok sees all that the signalling thread had written or synchronised with.
// A failed Context sends no signal.
//
// One thread makes each call. Several may call at once, and each signal is consumed by one of them.
#pragma once

#include <mscclpp/wait_device.hpp>

MSCCLPP_NAMESPACE_BEGIN

enum class SignalOp : uint8_t { Set, Add };

/// Compares the slot, on the left, with the operand. Both are unsigned.
enum class Compare : uint8_t { Eq, Ne, Gt, Ge, Lt, Le };

namespace detail {

MSCCLPP_HOST_DEVICE_INLINE constexpr bool holds(uint64_t left, Compare compare, uint64_t right) {
  switch (compare) {
    case Compare::Eq:
      return left == right;
    case Compare::Ne:
      return left != right;
    case Compare::Gt:
      return left > right;
    case Compare::Ge:
      return left >= right;
    case Compare::Lt:
      return left < right;
    case Compare::Le:
      return left <= right;
  }
  return false;
}

/// One end's words, in memory that the peer can reach. They start at zero.
struct alignas(128) SemaphoreWords {
  static constexpr uint32_t SignalSlots = 16;

  uint64_t inbound;
  uint64_t consumed;
  alignas(128) uint64_t signals[SignalSlots];
};

}  // namespace detail

struct MemoryDevice2DeviceSemaphoreDeviceHandle {
  uint64_t* inboundToken;                    ///< How often the peer has signalled.
  uint64_t* remoteInboundToken;              ///< The same word at the peer.
  uint64_t* expectedInboundToken;            ///< How many signals have been consumed here.
  MSCCLPP_UNSTABLE uint64_t* signals;        ///< The slots that the peer's signalOp writes.
  MSCCLPP_UNSTABLE uint64_t* remoteSignals;  ///< The same slots at the peer.
  MSCCLPP_UNSTABLE uint32_t signalSlots;
  Watch watch;

  MSCCLPP_HOST_DEVICE_INLINE static MemoryDevice2DeviceSemaphoreDeviceHandle between(detail::SemaphoreWords* local,
                                                                                     detail::SemaphoreWords* remote,
                                                                                     const Watch& watch) {
    return {&local->inbound,
            &remote->inbound,
            &local->consumed,
            local->signals,
            remote->signals,
            detail::SemaphoreWords::SignalSlots,
            watch};
  }

#if defined(MSCCLPP_DEVICE_COMPILE)
  /// Adds one at the peer.
  MSCCLPP_DEVICE_INLINE void signal() const { increment(memoryOrderRelease); }

  /// Consumes one signal, waiting for it if need be. The deadline governs, not `maxSpinCount`.
  MSCCLPP_DEVICE_INLINE WaitStatus wait(int64_t /*maxSpinCount*/ = -1) const { return consume(memoryOrderAcquire); }

  /// As signal() and wait(), but they order no data.
  MSCCLPP_DEVICE_INLINE void relaxedSignal() const { increment(memoryOrderRelaxed); }
  MSCCLPP_DEVICE_INLINE WaitStatus relaxedWait(int64_t /*maxSpinCount*/ = -1) const {
    return consume(memoryOrderRelaxed);
  }

  /// Consumes one signal if there is one. A loop around it has no deadline unless it is a waitFor.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool poll() const {
    const auto consumed = atomicLoad<uint64_t, scopeDevice>(expectedInboundToken, memoryOrderRelaxed);
    if (hasReached(atomicLoad(inboundToken, memoryOrderAcquire), consumed + 1)) {
      return atomicCompareAndSwap<uint64_t, scopeDevice>(expectedInboundToken, consumed, consumed + 1) == consumed;
    }
    arch::pause();
    return false;
  }

  /// Sets, or adds to, one of the peer's slots. The slots have nothing to do with the counter of signal().
  MSCCLPP_DEVICE_INLINE void signalOp(SignalOp op, uint64_t value, uint32_t slot = 0) const {
    if (checkSlot(slot) != WaitStatus::Ok || hasFailed(watch)) return;
    if (op == SignalOp::Set) {
      atomicStore(remoteSignals + slot, value, memoryOrderRelease);
    } else {
      atomicFetchAdd(remoteSignals + slot, value, memoryOrderRelease);
    }
  }

  /// Waits until one of this end's slots compares with `value` as asked. It changes nothing, so any number of threads
  /// may wait. `seen`, if given, receives the value that ended the wait.
  MSCCLPP_DEVICE_INLINE WaitStatus waitUntil(Compare compare, uint64_t value, uint32_t slot = 0,
                                             uint64_t* seen = nullptr) const {
    WaitStatus status = checkSlot(slot);
    if (status != WaitStatus::Ok) return status;
    uint64_t latest = 0;
    status = waitFor(
        watch, [&] { return detail::holds(latest = atomicLoad(signals + slot, memoryOrderAcquire), compare, value); },
        [&] { return Observation{WaitKind::Signal, watch.peer, value, latest}; });
    if (seen != nullptr) *seen = latest;
    return status;
  }

 private:
  /// Right across the counter's wrap.
  MSCCLPP_DEVICE_INLINE static bool hasReached(uint64_t count, uint64_t target) {
    return static_cast<int64_t>(count - target) >= 0;
  }

  MSCCLPP_DEVICE_INLINE void increment(MemoryOrder order) const {
    if (!hasFailed(watch)) atomicFetchAdd(remoteInboundToken, 1, order);
  }

  MSCCLPP_DEVICE_INLINE WaitStatus consume(MemoryOrder order) const {
    const uint64_t target = atomicFetchAdd<uint64_t, scopeDevice>(expectedInboundToken, 1, memoryOrderRelaxed) + 1;
    uint64_t latest = 0;
    return waitFor(
        watch, [&] { return hasReached(latest = atomicLoad(inboundToken, order), target); },
        [&] { return Observation{WaitKind::Semaphore, watch.peer, target, latest}; });
  }

  MSCCLPP_DEVICE_INLINE WaitStatus checkSlot(uint32_t slot) const {
    if (slot < signalSlots) return WaitStatus::Ok;
    // A copy, so that the handle need not live in memory for the sake of this call.
    return detail::recordFault(Watch(watch), WaitStatus::Misused,
                               {WaitKind::SignalSlot, watch.peer, signalSlots, slot});
  }
#endif
};

/// The waiting half of the above, for a semaphore that the peer's host signals.
struct Host2DeviceSemaphoreDeviceHandle {
  MSCCLPP_UNSTABLE MemoryDevice2DeviceSemaphoreDeviceHandle localEnd;  ///< Its remote words are null.

#if defined(MSCCLPP_DEVICE_COMPILE)
  MSCCLPP_DEVICE_INLINE WaitStatus wait(int64_t /*maxSpinCount*/ = -1) const { return localEnd.wait(); }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool poll() const { return localEnd.poll(); }
  MSCCLPP_DEVICE_INLINE WaitStatus waitUntil(Compare compare, uint64_t value, uint32_t slot = 0,
                                             uint64_t* seen = nullptr) const {
    return localEnd.waitUntil(compare, value, slot, seen);
  }
#endif
};

MSCCLPP_NAMESPACE_END
