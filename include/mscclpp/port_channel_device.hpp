// SPDX-License-Identifier: MIT
// The device side of a channel whose copies and signals a proxy thread carries out.
//
// Each call pushes one request, which releases what the calling thread had written or synchronised with. The proxy
// passes a connection's requests to its link in the order of their positions, and a link's operations land in order, so
// a wait that returns Ok sees the puts that came before the signal. The proxy raises `flushed` past a request, with a
// release, once the link has completed it; until then the request's source must not change. A failed Context pushes
// nothing, and its proxy drops what it has not yet passed on.
#pragma once

#include <cstdint>
#include <mscclpp/fifo_device.hpp>
#include <mscclpp/semaphore_device.hpp>

MSCCLPP_NAMESPACE_BEGIN

/// A ProxyService numbers its semaphores and its memories from 0, and never uses a number twice.
using SemaphoreId = uint32_t;
using MemoryId = uint32_t;

/// One thread makes each call, and any number of threads may call at once. Offsets and sizes are bytes; the forms with
/// one offset use it on both sides. The deadline governs, not `maxSpinCount`.
struct BasePortChannelDeviceHandle {
  // NOLINTBEGIN(readability-identifier-naming): they follow MSCCL++'s names.
  SemaphoreId semaphoreId_;
  Host2DeviceSemaphoreDeviceHandle semaphore_;
  FifoDeviceHandle fifo_;
  MSCCLPP_UNSTABLE const uint64_t*
      flushed_;  ///< In host memory. This channel's requests below this position are complete.
  // NOLINTEND(readability-identifier-naming)

#if defined(MSCCLPP_DEVICE_COMPILE)
  /// Starts to copy from the local memory `srcId` to the peer's `dstId`.
  MSCCLPP_DEVICE_INLINE void put(MemoryId dstId, uint64_t dstOffset, MemoryId srcId, uint64_t srcOffset,
                                 uint64_t size) const {
    fifo_.push({TriggerData, dstId, dstOffset, srcId, srcOffset, size, semaphoreId_});
  }
  MSCCLPP_DEVICE_INLINE void put(MemoryId dstId, MemoryId srcId, uint64_t offset, uint64_t size) const {
    put(dstId, offset, srcId, offset, size);
  }

  MSCCLPP_DEVICE_INLINE void putWithSignal(MemoryId dstId, uint64_t dstOffset, MemoryId srcId, uint64_t srcOffset,
                                           uint64_t size) const {
    fifo_.push({TriggerData | TriggerFlag, dstId, dstOffset, srcId, srcOffset, size, semaphoreId_});
  }
  MSCCLPP_DEVICE_INLINE void putWithSignal(MemoryId dstId, MemoryId srcId, uint64_t offset, uint64_t size) const {
    putWithSignal(dstId, offset, srcId, offset, size);
  }

  MSCCLPP_DEVICE_INLINE WaitStatus putWithSignalAndFlush(MemoryId dstId, uint64_t dstOffset, MemoryId srcId,
                                                         uint64_t srcOffset, uint64_t size,
                                                         int64_t /*maxSpinCount*/ = -1) const {
    return finish({TriggerData | TriggerFlag | TriggerSync, dstId, dstOffset, srcId, srcOffset, size, semaphoreId_});
  }
  MSCCLPP_DEVICE_INLINE WaitStatus putWithSignalAndFlush(MemoryId dstId, MemoryId srcId, uint64_t offset,
                                                         uint64_t size) const {
    return putWithSignalAndFlush(dstId, offset, srcId, offset, size);
  }

  /// A put, after which `value` is stored at once in the aligned 8 bytes at `valueOffset` of the peer's `dstId`. Where
  /// both memories are pinned host memory, a network moves all this without a CUDA call.
  MSCCLPP_DEVICE_INLINE void putWithValue(MemoryId dstId, uint64_t dstOffset, MemoryId srcId, uint64_t srcOffset,
                                          uint64_t size, uint64_t valueOffset, uint64_t value) const {
    ProxyTrigger trigger{TriggerData | TriggerStore, dstId, dstOffset, srcId, srcOffset, size, semaphoreId_};
    trigger.fields.value = value;
    trigger.fields.slot = valueOffset;
    fifo_.push(trigger);
  }

  /// Adds one at the peer, once the earlier puts have landed.
  MSCCLPP_DEVICE_INLINE void signal() const { fifo_.push(request(TriggerFlag)); }

  /// Sets, or adds to, one of the peer's slots, once the earlier puts have landed.
  MSCCLPP_DEVICE_INLINE void signalOp(SignalOp op, uint64_t value, uint32_t slot = 0) const {
    ProxyTrigger trigger = request(op == SignalOp::Set ? TriggerSet : TriggerAdd);
    trigger.fields.value = value;
    trigger.fields.slot = slot;
    fifo_.push(trigger);
  }

  /// Waits until the earlier puts and signals are complete, after which their sources may change.
  MSCCLPP_DEVICE_INLINE WaitStatus flush(int64_t /*maxSpinCount*/ = -1) const { return finish(request(TriggerSync)); }

  // See Host2DeviceSemaphoreDeviceHandle.
  MSCCLPP_DEVICE_INLINE WaitStatus wait(int64_t /*maxSpinCount*/ = -1) const { return semaphore_.wait(); }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool poll() const { return semaphore_.poll(); }
  MSCCLPP_DEVICE_INLINE WaitStatus waitUntil(Compare compare, uint64_t value, uint32_t slot = 0,
                                             uint64_t* seen = nullptr) const {
    return semaphore_.waitUntil(compare, value, slot, seen);
  }

  /// For kernels that are written for any kind of channel. Requests are in order already, and quiet() flushes.
  MSCCLPP_DEVICE_INLINE void fence() const {}
  MSCCLPP_DEVICE_INLINE void quiet() const { flush(); }

  /// For waits of one's own that concern this channel's peer.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE const Watch& watch() const { return fifo_.watch; }

 private:
  [[nodiscard]] MSCCLPP_DEVICE_INLINE ProxyTrigger request(TriggerType type) const {
    return {type, 0, 0, 0, 0, 0, semaphoreId_};
  }

  /// No count exceeds NoPosition, so after a refused push the wait ends with the Context's status.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE WaitStatus finish(const ProxyTrigger& trigger) const {
    const uint64_t position = fifo_.push(trigger);
    uint64_t flushed = 0;
    return waitFor(
        watch(), [&] { return (flushed = atomicLoad(flushed_, memoryOrderAcquire)) > position; },
        [&] { return Observation{WaitKind::Flush, watch().peer, position, flushed}; });
  }
#endif
};

/// The same calls, between two fixed memories.
struct PortChannelDeviceHandle : BasePortChannelDeviceHandle {
  // NOLINTBEGIN(readability-identifier-naming): these are MSCCL++'s names.
  MemoryId dst_;
  MemoryId src_;
  // NOLINTEND(readability-identifier-naming)

#if defined(MSCCLPP_DEVICE_COMPILE)
  MSCCLPP_DEVICE_INLINE void put(uint64_t dstOffset, uint64_t srcOffset, uint64_t size) const {
    BasePortChannelDeviceHandle::put(dst_, dstOffset, src_, srcOffset, size);
  }
  MSCCLPP_DEVICE_INLINE void put(uint64_t offset, uint64_t size) const { put(offset, offset, size); }

  MSCCLPP_DEVICE_INLINE void putWithSignal(uint64_t dstOffset, uint64_t srcOffset, uint64_t size) const {
    BasePortChannelDeviceHandle::putWithSignal(dst_, dstOffset, src_, srcOffset, size);
  }
  MSCCLPP_DEVICE_INLINE void putWithSignal(uint64_t offset, uint64_t size) const {
    putWithSignal(offset, offset, size);
  }

  MSCCLPP_DEVICE_INLINE void putWithValue(uint64_t dstOffset, uint64_t srcOffset, uint64_t size, uint64_t valueOffset,
                                          uint64_t value) const {
    BasePortChannelDeviceHandle::putWithValue(dst_, dstOffset, src_, srcOffset, size, valueOffset, value);
  }

  MSCCLPP_DEVICE_INLINE WaitStatus putWithSignalAndFlush(uint64_t dstOffset, uint64_t srcOffset, uint64_t size,
                                                         int64_t /*maxSpinCount*/ = -1) const {
    return BasePortChannelDeviceHandle::putWithSignalAndFlush(dst_, dstOffset, src_, srcOffset, size);
  }
  MSCCLPP_DEVICE_INLINE WaitStatus putWithSignalAndFlush(uint64_t offset, uint64_t size) const {
    return putWithSignalAndFlush(offset, offset, size);
  }
#endif
};

MSCCLPP_NAMESPACE_END
