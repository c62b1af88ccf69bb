// SPDX-License-Identifier: MIT
#include "ext/collectives/front/member.hpp"

#include <fmt/core.h>

#include <mscclpp/executor.hpp>
#include <mscclpp/ext/collectives/algorithm_collection_builder.hpp>

#include "ext/collectives/tuning/loading.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace front {
namespace {

constexpr const char* AbortCause = "the communicator was aborted";

}  // namespace

Member::Member(std::shared_ptr<Communicator> communicator, const CollectivesOptions& options)
    : communicator_(std::move(communicator)), options_(options) {
  if (!communicator_) throw Error("Collectives was given a null communicator", ErrorCode::InvalidArgument);
  const AvoidCudaGraphCaptureGuard guard;
  dispatcher_ = Dispatcher::of(*communicator_, options);
  communicator_->bootstrap()->together([&] {
    const CudaDeviceGuard onDevice(dispatcher_->device());
    if (options.timeoutSeconds != 0) communicator_->context()->setTimeout(options.timeoutSeconds);
    const auto builder = collective::AlgorithmCollectionBuilder::getInstance();
    algorithms_ = std::make_shared<AlgorithmCollection>(builder->buildDefaultAlgorithms());
    algorithms_->extend(builder->build());
  });
  detail::addPlansFromEnvironment(*communicator_, *algorithms_, options.maxBlocks);
  builtin::loadTuningFromEnvironment(*communicator_, *algorithms_);
  communicator_->bootstrap()->together([&] {
    for (const std::string& name : dispatcher_->resources().workspace().settings().forcedAlgorithms) force(name);
  });
}

Member::~Member() {
  dispatcher_->drain(algorithms_);
  if (ownsCommunicator_) dispatcher_->end();
}

void Member::force(const std::string& name) {
  const auto all = algorithms_->getAllAlgorithms();
  const auto found = std::ranges::find_if(all, [&](const auto& algorithm) { return algorithm->name() == name; });
  if (found == all.end()) {
    std::string known;
    for (const auto& algorithm : all) known += (known.empty() ? "" : ", ") + algorithm->name();
    throw Error(fmt::format("MSCCLPP_ALGORITHM names the unknown algorithm '{}'; there are: {}", name, known),
                ErrorCode::InvalidArgument);
  }
  auto& slot = forced_.at(static_cast<size_t>((*found)->kind()));
  if (!slot) slot = *found;
}

std::shared_ptr<Algorithm> Member::choose(const CollectiveCall& call, std::string_view name) const {
  checkArguments(call, rank(), ranks());
  if (!name.empty()) return algorithms_->find(call.collective, name);
  if (const auto& algorithm = forced_.at(static_cast<size_t>(call.collective))) return algorithm;
  return algorithms_->select(communicator_, call, dispatcher_->resources().workspace().settings().numerics);
}

const RecentChoices::Choice* Member::recall(const CollectiveCall& call) {
  return recent_.find(*algorithms_, communicator_, dispatcher_->resources().workspace(), call, [&] {
    const CudaDeviceGuard onDevice(dispatcher_->device());
    return choose(call, {});
  });
}

void Member::abort() noexcept {
  dispatcher_->abort();
  const std::lock_guard lock(abortMutex_);
  aborted_ = true;
  communicator_->bootstrap()->abort(AbortCause);
  if (child_) child_->abort(AbortCause);
}

void Member::shareAbortWith(std::shared_ptr<Bootstrap> child) {
  const std::lock_guard lock(abortMutex_);
  child_ = std::move(child);
  if (child_ && aborted_) child_->abort(AbortCause);
}

}  // namespace front
MSCCLPP_NAMESPACE_END
