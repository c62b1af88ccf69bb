// SPDX-License-Identifier: MIT
// The host side of a Context's faults: its deadline, its abort flag, and the records that its kernels leave.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <mscclpp/fault_device.hpp>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/diagnostics/device_record.hpp"
#include "core/diagnostics/fault_text.hpp"

MSCCLPP_NAMESPACE_BEGIN

/// A Context's FaultState on one device, and the host block that mirrors it. Its owner serializes the changes.
class DeviceFaults {
 public:
  /// `memory` is a zeroed FaultState.
  DeviceFaults(int device, std::shared_ptr<void> memory, double timeoutSeconds);

  /// The state, for a handle that a kernel of any loaded module may use.
  [[nodiscard]] detail::FaultState* stateForKernels() const;

  /// Has a fault raise `peer`'s alarm too. False if the list is full.
  bool addPeer(detail::FaultState* peer);
  void setTimeout(double seconds);

  // These make no CUDA call, and may be called at any time.
  void abort(uint32_t when = detail::HostFaultBlock::AbortNow) const noexcept;
  [[nodiscard]] const detail::FaultRecord* fault() const noexcept;
  /// The error of a peer's host code, if a kernel has found one.
  [[nodiscard]] std::string_view hostCause() const noexcept;
  /// Its own, and that of the device's record.
  [[nodiscard]] std::array<std::shared_ptr<detail::HostFaultBlock>, 2> hostBlocks() const {
    return {host_, member_.hostBlock()};
  }

 private:
  std::shared_ptr<detail::FaultState> state_;
  std::shared_ptr<detail::HostFaultBlock> host_;
  DeviceRecordMember member_;
  uint32_t peerCount_ = 0;
};

/// What a dump needs of a FaultMonitor.
struct FaultView {
  std::optional<detail::FaultRecord> record;
  std::vector<std::shared_ptr<detail::HostFaultBlock>> blocks;
  AlgorithmNames names;
};

/// The rank in the key of a WaitNote, or -1.
inline int peerInNote(uint64_t key) { return static_cast<int>(static_cast<uint32_t>(key) >> 8U) - 1; }

/// Thread-safe. No CUDA call is made under its lock, so it answers while the GPU is stuck.
class FaultMonitor {
 public:
  void add(std::shared_ptr<const DeviceFaults> device);

  void check() const;
  [[nodiscard]] bool failed() const noexcept;
  void abort() noexcept;
  uint32_t algorithmId(const std::string& name);
  [[nodiscard]] FaultView view() const;

  /// These numbers rise across the process, because Contexts share their device's record.
  static uint32_t newCensus();

  /// Asks all pending waits for notes under this number, and lets no other replace them until it is called with 0.
  void holdCensus(uint32_t census);

  /// The ranks that kernels have waited long for since the previous call, whatever the kind of kernel.
  std::vector<int> pollAwaitedRanks();

  /// Aborts, and has check() throw `cause`. Does nothing, and returns false, after an earlier failure.
  bool fail(const Error& cause);

  /// check() appends what `explain` returns, unless that is empty, to a timeout. It runs under the monitor's lock.
  void explainTimeoutsWith(std::function<std::string()> explain);

 private:
  void throwCause() const;
  [[nodiscard]] const detail::FaultRecord* findFault() const noexcept;
  [[nodiscard]] std::string_view findHostCause() const noexcept;

  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<const DeviceFaults>> devices_;
  AlgorithmNames names_;
  bool holdsCensus_ = false;
  uint32_t polledCensus_ = 0;
  bool aborted_ = false;
  bool abortedFirst_ = false;  ///< Whether abort() came before any fault.
  std::optional<Error> hostError_;
  std::vector<std::function<std::string()>> explainers_;
};

MSCCLPP_NAMESPACE_END
