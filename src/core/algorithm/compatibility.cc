// SPDX-License-Identifier: MIT
// MSCCL++'s forms of an algorithm, as adapters over CollectiveCall: the positional execute() and NativeAlgorithm.
#include <fmt/core.h>

#include <map>
#include <mscclpp/gpu_utils.hpp>
#include <mscclpp/log.hpp>
#include <mscclpp/native_algorithm.hpp>
#include <mutex>

#include "core/algorithm/call_terms.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace {

/// Whether the numerical contract accumulates `element` in `accumulator`. Asking for the element type asks for no more.
bool accumulatesIn(DataType element, DataType accumulator) {
  const bool isNarrowFloat = sizeOf(element) <= 2 && element != DataType::Int8 && element != DataType::UInt8;
  const bool isWiderFloat =
      accumulator == DataType::Float32 || (accumulator == DataType::Float16 && sizeOf(element) == 1);
  return accumulator == DataType::Auto || accumulator == element || (isNarrowFloat && isWiderFloat);
}

ErrorCode toErrorCode(CommResult result) {
  switch (result) {
    case CommResult::CommSystemError:
      return ErrorCode::SystemError;
    case CommResult::CommInvalidArgument:
      return ErrorCode::InvalidArgument;
    case CommResult::CommInvalidUsage:
      return ErrorCode::InvalidUsage;
    case CommResult::CommRemoteError:
      return ErrorCode::RemoteError;
    default:
      return ErrorCode::InternalError;
  }
}

}  // namespace

void requireExecutable(DataType type, ReduceOp op, DataType accumulator) {
  if (op == ReduceOp::PreMulSum) {
    throw Error("a pre-multiplied sum needs the scalar of a CollectiveCall; use run()", ErrorCode::InvalidArgument);
  }
  if (accumulatesIn(type, accumulator)) return;
  throw Error(fmt::format("cannot accumulate {} in {}", toString(type), toString(accumulator)),
              ErrorCode::InvalidArgument);
}

CommResult resultOf(const Algorithm& algorithm, const std::function<void()>& body) {
  try {
    body();
    return CommResult::CommSuccess;
  } catch (const Error& error) {
    if (error.getErrorCode() != ErrorCode::InvalidArgument && error.getErrorCode() != ErrorCode::InvalidUsage) throw;
    log(LogLevel::Warn, "algorithm", fmt::format("{} was not run: {}", algorithm.name(), error.what()));
    return toCommResult(error);
  }
}

// NOLINTBEGIN(performance-unnecessary-value-param): the signature is MSCCL++'s.
CommResult Algorithm::execute(std::shared_ptr<Communicator> comm, const void* input, void* output, size_t inputSize,
                              size_t outputSize, DataType dtype, ReduceOp op, cudaStream_t stream,
                              std::shared_ptr<Executor> /*executor*/, int nBlocks, int nThreadsPerBlock,
                              bool /*symmetricMemory*/, const CallExtras& extras, DataType accumDtype) {
  // NOLINTEND(performance-unnecessary-value-param)
  const auto refuse = [&](const std::string& cause) { throw Error(cause, ErrorCode::InvalidArgument); };
  return resultOf(*this, [&] {
    if (!comm) refuse("the communicator is null");
    const int ranks = comm->bootstrap()->getNranks();
    const auto root = extras.find("root");
    CollectiveCall call{.collective = kind_,
                        .input = input,
                        .output = output,
                        .type = dtype,
                        .op = op,
                        .root = root != extras.end() ? static_cast<int>(root->second) : 0,
                        .stream = stream,
                        .shape = {nBlocks, nThreadsPerBlock},
                        .extras = &extras};
    call.count = countOfMessage(call, inputSize, ranks);
    if (messageBytes(call, ranks) != inputSize ||
        bufferSizes(call, comm->bootstrap()->getRank(), ranks).output > outputSize) {
      refuse(fmt::format("{} bytes in and {} out do not make a {} of {} on {} ranks", inputSize, outputSize,
                         collective(), toString(dtype), ranks));
    }
    requireExecutable(dtype, op, accumDtype);
    run(comm, call);
  });
}

struct NativeAlgorithm::Impl {
  using Contexts = std::unordered_map<AlgorithmCtxKey, std::shared_ptr<void>>;

  InitFunc init;
  KernelFunc kernel;
  ContextInitFunc contextInit;
  ContextKeyGenFunc contextKey;

  /// Not held during callbacks, which wait for other ranks, and those may be threads that share this object.
  std::mutex mutex;
  std::map<std::weak_ptr<Communicator>, Contexts, std::owner_less<>> contexts;

  void initOnce(const std::shared_ptr<Communicator>& comm) {
    {
      const std::lock_guard lock(mutex);
      if (contexts.contains(comm)) return;
      std::erase_if(contexts, [](const auto& entry) { return entry.first.expired(); });
    }
    const AvoidCudaGraphCaptureGuard guard;
    if (init) init(comm);
    const std::lock_guard lock(mutex);
    contexts.try_emplace(comm);
  }

  template <typename Make>
  std::shared_ptr<void> contextFor(const std::shared_ptr<Communicator>& comm, const AlgorithmCtxKey& key, Make make) {
    {
      const std::lock_guard lock(mutex);
      const Contexts& known = contexts[comm];
      if (const auto found = known.find(key); found != known.end()) return found->second;
    }
    const AvoidCudaGraphCaptureGuard guard;
    std::shared_ptr<void> context = make();
    const std::lock_guard lock(mutex);
    return contexts[comm][key] = std::move(context);
  }
};

NativeAlgorithm::NativeAlgorithm(std::string name, std::string collective, InitFunc init, KernelFunc kernel,
                                 ContextInitFunc contextInit, ContextKeyGenFunc contextKey, size_t minMessageSize,
                                 size_t maxMessageSize, CollectiveBufferMode bufferMode, Tags tags,
                                 Constraint constraint)
    : Algorithm({.name = std::move(name),
                 .collective = std::move(collective),
                 .messageRange = {minMessageSize, maxMessageSize},
                 .bufferMode = bufferMode,
                 .tags = std::move(tags),
                 .constraint = constraint}),
      impl_(std::make_unique<Impl>()) {
  if (!kernel) throw Error(fmt::format("{} has no kernel callback", this->name()), ErrorCode::InvalidArgument);
  impl_->init = std::move(init);
  impl_->kernel = std::move(kernel);
  impl_->contextInit = std::move(contextInit);
  impl_->contextKey = std::move(contextKey);
}

NativeAlgorithm::~NativeAlgorithm() = default;

CommResult NativeAlgorithm::execute(std::shared_ptr<Communicator> comm, const void* input, void* output,
                                    size_t inputSize, size_t outputSize, DataType dtype, ReduceOp op,
                                    cudaStream_t stream, std::shared_ptr<Executor> /*executor*/, int nBlocks,
                                    int nThreadsPerBlock, bool symmetricMemory, const CallExtras& extras,
                                    DataType accumDtype) {
  impl_->initOnce(comm);
  const AlgorithmCtxKey key = impl_->contextKey
                                  ? impl_->contextKey(input, output, inputSize, outputSize, dtype, symmetricMemory)
                                  : AlgorithmCtxKey{};
  const std::shared_ptr<void> context = impl_->contextFor(comm, key, [&] {
    return impl_->contextInit ? impl_->contextInit(comm, input, output, inputSize, outputSize, dtype) : nullptr;
  });
  return impl_->kernel(context, input, output, inputSize, outputSize, dtype, op, stream, nBlocks, nThreadsPerBlock,
                       extras, accumDtype == DataType::Auto ? dtype : accumDtype);
}

std::string NativeAlgorithm::whyNot(const std::shared_ptr<Communicator>& comm, const CollectiveCall& call) const {
  if (reduces(call.collective) && call.op == ReduceOp::PreMulSum) return "its callbacks cannot be given a scalar";
  return Algorithm::whyNot(comm, call);
}

void NativeAlgorithm::reset() {
  const std::lock_guard lock(impl_->mutex);
  for (auto& [_, known] : impl_->contexts) known.clear();
}

void NativeAlgorithm::launch(const std::shared_ptr<Communicator>& comm, const CollectiveCall& call) {
  // The sizes are the root's, so that every rank's callbacks see the same.
  const BufferSizes sizes = bufferSizes(call, call.root, comm->bootstrap()->getNranks());
  CallExtras extras = call.extras != nullptr ? *call.extras : CallExtras{};
  if (isRooted(call.collective)) extras["root"] = static_cast<uintptr_t>(call.root);
  const CommResult result = execute(comm, call.input, call.output, sizes.input, sizes.output, call.type,
                                    reduces(call.collective) ? call.op : ReduceOp::NoOp, call.stream, nullptr,
                                    call.shape.blocks, call.shape.threads, false, extras, DataType::Auto);
  if (result != CommResult::CommSuccess) {
    throw Error(fmt::format("{} failed with result {}", name(), static_cast<int>(result)), toErrorCode(result));
  }
}

std::pair<std::shared_ptr<void>, size_t> getFlagBuffer() {
  constexpr size_t Bytes = 4096;
  return {detail::gpuCallocShared<char>(Bytes), Bytes};
}

MSCCLPP_NAMESPACE_END
