// SPDX-License-Identifier: MIT
#include "core/diagnostics/fault_monitor.hpp"

#include <atomic>
#include <utility>

#include "core/diagnostics/fault_state.hpp"

MSCCLPP_NAMESPACE_BEGIN

DeviceFaults::DeviceFaults(int device, std::shared_ptr<void> memory, double timeoutSeconds)
    : state_(std::static_pointer_cast<detail::FaultState>(std::move(memory))),
      host_(allocateHostFaultBlock()),
      member_(device, state_.get(), timeoutSeconds) {
  storeOnDevice(&state_->host, host_.get());
  storeTimeout(state_.get(), timeoutSeconds);
  addPeer(member_.recordState());
  member_.bindModules();
}

detail::FaultState* DeviceFaults::stateForKernels() const {
  member_.bindModules();
  return state_.get();
}

bool DeviceFaults::addPeer(detail::FaultState* peer) {
  if (peerCount_ == detail::FaultState::MaxPeers) return false;
  storeOnDevice(&state_->peers[peerCount_], peer);
  storeOnDevice(&state_->peerCount, peerCount_ + 1);
  ++peerCount_;
  return true;
}

void DeviceFaults::setTimeout(double seconds) {
  storeTimeout(state_.get(), seconds);
  member_.setTimeout(seconds);
}

void DeviceFaults::abort(uint32_t when) const noexcept { __atomic_store_n(&host_->abort, when, __ATOMIC_RELEASE); }

const detail::FaultRecord* DeviceFaults::fault() const noexcept {
  const detail::FaultRecord* own = recordIn(*host_);
  if (own != nullptr && own->status != WaitStatus::PeerFailed) return own;
  // No kernel of this Context has looked since the device's record failed, or it found the record cleared.
  const detail::FaultRecord* ofDevice = member_.fault();
  return ofDevice != nullptr ? ofDevice : own;
}

std::string_view DeviceFaults::hostCause() const noexcept {
  return recordIn(*host_) != nullptr ? host_->cause.text : "";
}

void FaultMonitor::add(std::shared_ptr<const DeviceFaults> device) {
  const std::lock_guard lock(mutex_);
  if (aborted_) device->abort();
  devices_.push_back(std::move(device));
}

[[gnu::flatten]] void FaultMonitor::check() const {
  const std::lock_guard lock(mutex_);
  if (aborted_ || findFault() != nullptr) throwCause();
}

[[gnu::cold, gnu::noinline]] void FaultMonitor::throwCause() const {
  constexpr const char* Aborted = "the communicator was aborted on this rank";
  if (hostError_) throw Error(*hostError_);
  // A peer that fails after an abort here only echoes it.
  const detail::FaultRecord* record = findFault();
  if (record != nullptr && (!abortedFirst_ || record->status != WaitStatus::PeerFailed)) {
    const Error error = toError(*record, names_, findHostCause());
    std::string text = error.what();
    for (const auto& explain : explainers_) {
      const std::string cause = record->status == WaitStatus::TimedOut ? explain() : "";
      if (!cause.empty()) text += "; " + cause;
    }
    if (abortedFirst_ && record->relayed) throw Error(Aborted + ("; then " + text), ErrorCode::Aborted);
    throw Error(text, error.getErrorCode());
  }
  if (aborted_) throw Error(Aborted, ErrorCode::Aborted);
}

bool FaultMonitor::failed() const noexcept {
  const std::lock_guard lock(mutex_);
  return aborted_ || findFault() != nullptr;
}

void FaultMonitor::abort() noexcept {
  const std::lock_guard lock(mutex_);
  abortedFirst_ |= findFault() == nullptr;
  aborted_ = true;
  for (const auto& device : devices_) device->abort();
}

bool FaultMonitor::fail(const Error& cause) {
  const std::lock_guard lock(mutex_);
  if (aborted_ || findFault() != nullptr) return false;
  hostError_ = cause;
  aborted_ = true;
  for (const auto& device : devices_) device->abort(detail::HostFaultBlock::AbortSoon);
  return true;
}

void FaultMonitor::explainTimeoutsWith(std::function<std::string()> explain) {
  const std::lock_guard lock(mutex_);
  explainers_.push_back(std::move(explain));
}

uint32_t FaultMonitor::algorithmId(const std::string& name) {
  const uint32_t id = detail::hashAlgorithmName(name);
  const std::lock_guard lock(mutex_);
  names_.try_emplace(id, name);
  return id;
}

FaultView FaultMonitor::view() const {
  const std::lock_guard lock(mutex_);
  FaultView view{.names = names_};
  if (const detail::FaultRecord* record = findFault()) view.record = *record;
  for (const auto& device : devices_) {
    for (const auto& block : device->hostBlocks()) view.blocks.push_back(block);
  }
  return view;
}

uint32_t FaultMonitor::newCensus() {
  static constinit std::atomic<uint32_t> censuses = 0;
  return ++censuses;
}

void FaultMonitor::holdCensus(uint32_t census) {
  const std::lock_guard lock(mutex_);
  holdsCensus_ = census != 0;
  for (const auto& device : devices_) {
    for (const auto& block : device->hostBlocks()) __atomic_store_n(&block->census, census, __ATOMIC_RELAXED);
  }
}

/// The waits in the device's record name no rank.
std::vector<int> FaultMonitor::pollAwaitedRanks() {
  const std::lock_guard lock(mutex_);
  const uint32_t asked = std::exchange(polledCensus_, holdsCensus_ ? 0 : newCensus());
  std::vector<int> ranks;
  for (const auto& device : devices_) {
    const std::shared_ptr<detail::HostFaultBlock> block = device->hostBlocks().front();
    for (const detail::WaitNote& note : block->notes) {
      const uint64_t key = __atomic_load_n(&note.key, __ATOMIC_RELAXED);
      if (asked != 0 && key >> 32U >= asked && key >> 32U != detail::WaitNote::Ended) ranks.push_back(peerInNote(key));
    }
    if (!holdsCensus_) __atomic_store_n(&block->census, polledCensus_, __ATOMIC_RELAXED);
  }
  return ranks;
}

const detail::FaultRecord* FaultMonitor::findFault() const noexcept {
  for (const auto& device : devices_) {
    if (const detail::FaultRecord* record = device->fault()) return record;
  }
  return nullptr;
}

std::string_view FaultMonitor::findHostCause() const noexcept {
  for (const auto& device : devices_) {
    if (device->fault() != nullptr) return device->hostCause();
  }
  return {};
}

MSCCLPP_NAMESPACE_END
