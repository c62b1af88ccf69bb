// SPDX-License-Identifier: MIT
// The host side of the queue through which kernels send requests to a host thread.
#pragma once

#include <cstdint>
#include <memory>
#include <mscclpp/config.hpp>
#include <mscclpp/fifo_device.hpp>

MSCCLPP_NAMESPACE_BEGIN

inline constexpr int DEFAULT_FIFO_SIZE = 512;  // NOLINT(readability-identifier-naming): MSCCL++'s name.

/// Kernels of the device that was current at construction push, and one host thread at a time pops. The const methods
/// may be called from any thread. Only the constructor and the destructor call CUDA, and neither waits for a kernel.
class MSCCLPP_API Fifo {
 public:
  using DeviceHandle = FifoDeviceHandle;

  /// Throws Error unless `size` is a power of two.
  explicit Fifo(int size = DEFAULT_FIFO_SIZE);

  /// Copies the oldest request, and leaves it in the queue. False if there is none.
  bool poll(ProxyTrigger& trigger) const { return peek(tail(), trigger); }

  /// The same for the request at any position that has been pushed and not popped.
  MSCCLPP_UNSTABLE bool peek(uint64_t position, ProxyTrigger& trigger) const;

  /// Removes the oldest request. Throws Error if there is none.
  void pop();

  /// How many requests have been popped.
  [[nodiscard]] uint64_t tail() const;

  /// One more than the highest position that has been pushed.
  [[nodiscard]] uint64_t head() const;

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] int device() const { return device_; }

  /// Valid while this Fifo lives. Its waits report to `watch`; see Context::watch().
  [[nodiscard]] DeviceHandle deviceHandle(const Watch& watch = {}) const;

 private:
  [[nodiscard]] MSCCLPP_HIDDEN detail::FifoSlot& slotOf(uint64_t position) const;

  int size_;
  int device_;
  std::shared_ptr<detail::FifoSlot> slots_;
  std::shared_ptr<uint64_t> tail_;
  std::shared_ptr<detail::FifoCounters> counters_;
};

MSCCLPP_NAMESPACE_END
