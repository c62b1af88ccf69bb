// SPDX-License-Identifier: MIT
#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>
#include <array>

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#endif

#include "core/memory/device_scope.hpp"
#include "core/transport/context_impl.hpp"
#include "core/transport/recorder/dump_service.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace {

#if defined(NVTX_VERSION)
nvtxDomainHandle_t profilerDomain() {
  static auto* const domain = nvtxDomainCreateA("mscclpp");
  return domain;
}

void pushProfilerRange(const char* name) {
  nvtxEventAttributes_t range{};
  range.version = NVTX_VERSION;
  range.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  range.messageType = NVTX_MESSAGE_TYPE_ASCII;
  range.message.ascii = name;
  nvtxDomainRangePushEx(profilerDomain(), &range);
}

void popProfilerRange() { nvtxDomainRangePop(profilerDomain()); }
#else
void pushProfilerRange(const char* /*name*/) {}
void popProfilerRange() {}
#endif

using RangeNames = std::array<std::string, static_cast<size_t>(Collective::Custom) + 1>;

/// Never freed: the destructor of a static object may make a call.
[[gnu::noinline]] const RangeNames* makeRangeNames() {
  auto* all = new RangeNames();
  for (size_t index = 0; index < all->size(); ++index) (*all)[index] = toString(static_cast<Collective>(index));
  return all;
}

/// It is made once, since it is needed for every call.
const char* rangeNameOf(Collective collective) {
  static const RangeNames* const names = makeRangeNames();
  return names->at(static_cast<size_t>(collective)).c_str();
}

}  // namespace

detail::FlightRecorder::Impl::Impl(const detail::FlightRecorder& recorder, std::shared_ptr<Context> watched,
                                   int ownRank, int rankCount)
    : owner(recorder), rank(ownRank), ranks(rankCount), thread(::pthread_self()), context(std::move(watched)) {}

void detail::FlightRecorder::Impl::addBoard(int device, DeviceSources::Board board) {
  // The transfers of the Context's other communicators write there too.
  if (board.waitTimes) Access::impl(*context).keep(board.waitTimes);
  DumpService::instance().change(*this, [&] {
    sources.device = device;
    sources.board = std::move(board);
  });
}

[[gnu::noinline]] std::string_view detail::FlightRecorder::Impl::keepName(std::string_view algorithm) {
  const auto known = std::ranges::find(algorithms, algorithm);
  return known != algorithms.end() ? *known : algorithms.emplace_back(algorithm);
}

void detail::FlightRecorder::Impl::add(RecordedCall call, bool isPart) {
  if (!isPart) ++group.opId;
  call.group = group;
  call.launch = owner.currentLaunch();
  call.createdAt = unixNanoseconds();
  call.thread = ::pthread_self();
  const std::lock_guard lock(mutex);
  if (!call.algorithm.empty()) {
    if (call.algorithm != latestAlgorithm) latestAlgorithm = keepName(call.algorithm);
    call.algorithm = latestAlgorithm;
  }
  call.recordId = records++;
  thread = call.thread;
  (group.isCaptured ? captured : eager).add(call);
}

void detail::FlightRecorder::Impl::close() noexcept { DumpService::instance().remove(*this); }

detail::FlightRecorder::FlightRecorder(std::shared_ptr<Context> context, int rank, int ranks)
    : impl_(std::make_unique<Impl>(*this, std::move(context), rank, ranks)) {
  DumpService::instance().add(*impl_);
}

detail::FlightRecorder::~FlightRecorder() { impl_->close(); }

std::string detail::FlightRecorder::dump(const std::string& directory) const {
  const std::string& chosen = directory.empty() ? impl_->settings.dumpDir : directory;
  if (chosen.empty()) {
    throw Error("a dump needs a directory: name one, or set MSCCLPP_DUMP_DIR before the communicator is made",
                ErrorCode::InvalidArgument);
  }
  return DumpService::instance().dumpOne(*impl_, chosen);
}

void detail::FlightRecorder::checkError() const {
  try {
    impl_->context->checkError();
  } catch (const Error&) {
    if (!impl_->isReported) DumpService::instance().reportFailures();
    throw;
  }
}

void detail::FlightRecorder::setId(uint64_t id) const {
  DumpService::instance().change(*impl_, [&] { impl_->name = fmt::format("{:016x}", id); });
}

void detail::FlightRecorder::addLog(std::shared_ptr<const detail::LaunchLog> log) const {
  const int device = currentDevice();
  DumpService::instance().change(*impl_, [&] {
    impl_->sources.device = device;
    impl_->sources.logs.push_back(std::move(log));
  });
}

void detail::FlightRecorder::report(const std::exception& error) const noexcept {
  try {
    const auto* typed = dynamic_cast<const Error*>(&error);
    const ErrorCode code = typed != nullptr ? typed->getErrorCode() : ErrorCode::SystemError;
    DumpService::instance().change(*impl_, [&] { impl_->hostError.emplace(error.what(), code); });
    DumpService::instance().reportFailures();
  } catch (const std::exception& another) {
    log(LogLevel::Warn, "dump", another.what());
  }
}

void detail::FlightRecorder::beginGroup(const Group& group) const { impl_->group = group; }

detail::FlightRecorder::Launch::Launch(detail::FlightRecorder& recorder)
    : recorder_(recorder), exceptions_(std::uncaught_exceptions()) {
  Impl& impl = *recorder.impl_;
  recorder.currentLaunch_.store(2 * ++impl.launches + (impl.group.isCaptured ? 0 : 1), std::memory_order_relaxed);
}

detail::FlightRecorder::Launch::~Launch() {
  if (calls_ != 0) popProfilerRange();
  if (std::uncaught_exceptions() > exceptions_) {
    Impl& impl = *recorder_.impl_;
    const std::lock_guard lock(impl.mutex);
    (impl.group.isCaptured ? impl.captured : impl.eager).withdraw(recorder_.currentLaunch());
  }
  recorder_.currentLaunch_.store(0, std::memory_order_relaxed);
}

[[gnu::flatten]] void detail::FlightRecorder::Launch::addCollective(const CollectiveCall& call,
                                                                    std::string_view algorithm) {
  recorder_.impl_->add({.collective = call.collective,
                        .type = call.type,
                        .op = reduces(call.collective) ? call.op : ReduceOp::NoOp,
                        .partner = isRooted(call.collective) ? call.root : -1,
                        .count = call.count,
                        .algorithm = algorithm},
                       false);
  count(rangeNameOf(call.collective));
}

void detail::FlightRecorder::Launch::addTransfer(bool isSend, size_t count, DataType type, int peer, bool isPart) {
  using enum RecordedCall::Kind;
  recorder_.impl_->add({.kind = isSend ? Send : Receive, .type = type, .partner = peer, .count = count}, isPart);
  this->count(isSend ? "send" : "recv");
}

void detail::FlightRecorder::Launch::count(const char* name) {
  if (calls_++ == 0) pushProfilerRange(name);
}

MSCCLPP_NAMESPACE_END
