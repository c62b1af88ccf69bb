// SPDX-License-Identifier: MIT
#include "ext/nccl/comm.hpp"

#include <fmt/core.h>

#include <mscclpp/env.hpp>
#include <mscclpp/gpu_utils.hpp>
#include <mscclpp/log.hpp>

MSCCLPP_NAMESPACE_BEGIN
namespace nccl {
namespace {

constexpr const char* AbortCause = "ncclCommAbort was called";

}  // namespace

Comm::Comm(const Config& config, const Place& place)
    : config_(config), place_(place), tracesCalls_(logEnabled(LogLevel::Debug, "nccl")) {}

void Comm::start(const UniqueId& id) {
  try {
    const auto bootstrap = std::make_shared<TcpBootstrap>(place_.rank, place_.ranks);
    watch(bootstrap);
    bootstrap->setTimeout(readEnv().timeoutSeconds);
    bootstrap->initialize(id);
    const CudaDeviceGuard onDevice(place_.device);
    adopt(Collectives(bootstrap, config_.options));
  } catch (...) {
    fail(std::current_exception());
    throw;
  }
}

void Comm::startInBackground(const UniqueId& id) {
  starter_ = std::jthread([this, id] { guarded("background start", [&] { start(id); }); });
}

void Comm::adopt(Collectives collectives) {
  const auto bootstrap = collectives.communicator()->bootstrap();
  watch(bootstrap);
  auto handOver = HandOver::fromEnvironment(*bootstrap);
  log(LogLevel::Info, "nccl",
      fmt::format("mscclpp stands in for NCCL: rank {} of {} on {} {}", place_.rank, place_.ranks,
                  OnEmulator ? "emulated device" : "GPU", place_.device));

  const std::lock_guard lock(mutex_);
  if (aborted_) throw Error(AbortCause, ErrorCode::Aborted);
  context_ = collectives.communicator()->context();
  handOver_ = std::move(handOver);
  collectives_ = std::move(collectives);
  state_ = State::Running;
}

void Comm::watch(const std::shared_ptr<Bootstrap>& bootstrap) {
  const std::lock_guard lock(mutex_);
  bootstrap_ = bootstrap;
  if (aborted_) bootstrap->abort(AbortCause);
}

void Comm::fail(const std::exception_ptr& cause) noexcept {
  const std::lock_guard lock(mutex_);
  failure_ = cause;
  state_ = State::Ended;
}

void Comm::finalize() {
  (void)collectives();
  std::optional<Collectives> ending;
  {
    const std::scoped_lock lock(inUse_, mutex_);
    state_ = State::Ended;
    ending.swap(collectives_);
  }
  ending.reset();
  if (handOver_ && !revoked_) handOver_->finalize();
  try {
    context_->checkError();
  } catch (const Error& error) {
    // The end of a Collectives stops the replays of its graphs in the way that an abort does.
    if (error.getErrorCode() == ErrorCode::Aborted) return;
    fail(std::current_exception());
    throw;
  }
}

void Comm::abort() noexcept {
  std::unique_lock lock(mutex_);
  aborted_ = true;
  if (bootstrap_) bootstrap_->abort(AbortCause);
  if (collectives_) collectives_->abort();
  if (context_) context_->abort();
  const auto handOver = handOver_;
  lock.unlock();
  if (handOver) handOver->abort();
}

void Comm::revoke() {
  (void)collectives();
  std::unique_lock lock(mutex_);
  revoked_ = true;
  if (collectives_) collectives_->revoke();
  lock.unlock();
  if (handOver_) handOver_->abort();
}

void Comm::requireStarted() const {
  if (isStarting()) refuseArgument("the communicator is still starting: end the group, or poll ncclCommGetAsyncError");
}

void Comm::checkError() const {
  const std::lock_guard inUse(inUse_);
  {
    const std::lock_guard lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
    if (state_ != State::Running) return;
  }
  passOnRetired();
  try {
    collectives_->checkError();
  } catch (const Error& error) {
    // Clients poll to see that their revoke has succeeded.
    if (!revoked_ || error.getErrorCode() != ErrorCode::Aborted) throw;
  }
  if (handOver_ && !revoked_) handOver_->checkError();
}

void Comm::retire(Window window) {
  {
    const std::lock_guard lock(mutex_);
    retired_.push_back(std::exchange(window, {}).resources());
  }
  // Whoever holds it may be stuck in CUDA. The window then waits for the next query, or for the communicator's end.
  const std::unique_lock inUse(inUse_, std::try_to_lock);
  if (inUse && state_ == State::Running) passOnRetired();
}

void Comm::passOnRetired() const {
  std::unique_lock lock(mutex_);
  auto retired = std::exchange(retired_, {});
  lock.unlock();
  for (std::shared_ptr<void>& resources : retired) collectives_->releaseWhenIdle(std::move(resources));
}

Collectives& Comm::collectives() {
  if (state_ == State::Running) return *collectives_;
  requireStarted();
  checkError();
  if (state_ == State::Running) return *collectives_;
  refuseUsage("the communicator was finalized");
}

HandleTable<ncclComm_t, Comm>& comms() {
  // Never destroyed: a process that exits without cleaning up must not wait for kernels.
  static auto* table = new HandleTable<ncclComm_t, Comm>;
  return *table;
}

std::shared_ptr<Comm> findComm(ncclComm_t handle) {
  if (auto comm = comms().find(handle)) return comm;
  refuseArgument(handle == nullptr ? "the communicator is null" : "the communicator was destroyed, or never made");
}

}  // namespace nccl
MSCCLPP_NAMESPACE_END
