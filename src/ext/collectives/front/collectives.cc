// SPDX-License-Identifier: MIT
#include <fmt/core.h>

#include <mscclpp/ext/collectives/collectives.hpp>

#include "ext/collectives/front/group_queue.hpp"
#include "ext/collectives/norm/norm.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace {

using builtin::Transfer;
using front::ChosenCall;
using front::GroupQueue;
using front::Member;

/// A rank that cannot even make its Communicator still owes its peers the cause.
std::shared_ptr<Communicator> makeCommunicator(const std::shared_ptr<Bootstrap>& bootstrap) {
  if (!bootstrap) throw Error("Collectives was given a null bootstrap", ErrorCode::InvalidArgument);
  std::shared_ptr<Communicator> communicator;
  bootstrap->together([&] { communicator = std::make_shared<Communicator>(bootstrap); });
  return communicator;
}

/// Makes a call whose error also fails the group that it is in.
template <typename Call>
void failingTheGroup(Call call) {
  try {
    call();
  } catch (...) {
    failGroup(std::current_exception());
    throw;
  }
}

[[noreturn]] void refuse(std::string_view call, std::string_view cause) {
  throw Error(fmt::format("{}: {}", call, cause), ErrorCode::InvalidArgument);
}

void checkTransfer(std::string_view call, const Transfer& transfer, int ranks) {
  const auto& [isSend, buffer, count, type, peer] = transfer;
  if (sizeOf(type) == 0) refuse(call, fmt::format("{} is not an element type", toString(type)));
  if (peer < 0 || peer >= ranks) refuse(call, fmt::format("peer {} is out of range for {} ranks", peer, ranks));
  if (count > detail::CallDigest::PayloadMask)
    refuse(call, fmt::format("the count {} is above the limit of 2^48 - 1", count));
  if (count == 0) return;
  if (buffer == nullptr) refuse(call, fmt::format("the buffer is null, but the count is {}", count));
  if (reinterpret_cast<uintptr_t>(buffer) % sizeOf(type) != 0) {
    refuse(call, fmt::format("the buffer {} is not aligned for {}", buffer, toString(type)));
  }
}

void issue(const std::shared_ptr<Member>& member, ChosenCall chosen) {
  if (GroupQueue* queue = GroupQueue::current()) {
    member->dispatcher().requireUsable();
    chosen.algorithm->require(member->communicator(), chosen.call);
    queue->add(member, std::move(chosen));
  } else {
    member->dispatcher().launch(member->communicator(), {.collectives = {&chosen, 1}}, chosen.call.stream);
  }
}

void issue(const std::shared_ptr<Member>& member, const Transfer& transfer, cudaStream_t stream) {
  checkTransfer(transfer.isSend ? "send" : "recv", transfer, member->ranks());
  if (GroupQueue* queue = GroupQueue::current()) {
    member->dispatcher().requireUsable();
    queue->add(member, transfer, stream);
  } else {
    member->dispatcher().launch(member->communicator(), {.transfers = {&transfer, 1}}, stream);
  }
}

/// Adds one side of an uneven all-to-all. Empty parts stay, so that a peer which expects more is told.
void addParts(std::vector<Transfer>& parts, Transfer whole, const size_t* counts, const size_t* offsets, int ranks) {
  constexpr std::string_view Call = "allToAllV";
  if (counts == nullptr || offsets == nullptr) refuse(Call, "an array of counts or offsets is null");
  for (int peer = 0; peer < ranks; ++peer) {
    Transfer part{whole.isSend, whole.buffer, counts[peer], whole.type, peer};
    checkTransfer(Call, part, ranks);
    if (part.count > 0) {
      if (offsets[peer] > detail::CallDigest::PayloadMask) {
        refuse(Call, fmt::format("the offset {} is above the limit of 2^48 - 1", offsets[peer]));
      }
      part.buffer = static_cast<char*>(part.buffer) + offsets[peer] * sizeOf(part.type);
    }
    parts.push_back(part);
  }
}

}  // namespace

Collectives::Collectives(const std::shared_ptr<Bootstrap>& bootstrap, const CollectivesOptions& options)
    : Collectives(makeCommunicator(bootstrap), options) {
  impl_->member->takeOwnership();
}

Collectives::Collectives(std::shared_ptr<Communicator> communicator, const CollectivesOptions& options)
    : impl_(std::make_unique<Impl>(Impl{std::make_shared<Member>(std::move(communicator), options)})) {}

Collectives::~Collectives() = default;
Collectives::Collectives(Collectives&&) noexcept = default;
Collectives& Collectives::operator=(Collectives&&) noexcept = default;

void Collectives::run(const CollectiveCall& call, std::string_view algorithm) {
  failingTheGroup([&] {
    const auto* known = algorithm.empty() ? impl_->member->recall(call) : nullptr;
    if (known != nullptr && known->builtIn != nullptr && GroupQueue::current() == nullptr) {
      impl_->member->dispatcher().launch(*known, call);
      return;
    }
    const CudaDeviceGuard onDevice(device());
    issue(impl_->member, {call, known != nullptr ? known->algorithm : impl_->member->choose(call, algorithm)});
  });
}

void Collectives::allToAllV(const void* input, const size_t* sendCounts, const size_t* sendOffsets, void* output,
                            const size_t* recvCounts, const size_t* recvOffsets, DataType type, cudaStream_t stream) {
  failingTheGroup([&] {
    const CudaDeviceGuard onDevice(device());
    ChosenCall chosen{.call = {.collective = Collective::AllToAll, .type = type, .stream = stream}};
    addParts(chosen.parts, {true, const_cast<void*>(input), 0, type, 0}, sendCounts, sendOffsets, size());
    addParts(chosen.parts, {false, output, 0, type, 0}, recvCounts, recvOffsets, size());
    front::checkSelfTransfers(chosen.parts, rank());
    chosen.algorithm = impl_->member->choose(chosen.call, {});
    issue(impl_->member, std::move(chosen));
  });
}

void Collectives::allReduceRmsNorm(const RmsNormCall& call) {
  failingTheGroup([&] {
    const builtin::Workspace& workspace = impl_->member->dispatcher().resources().workspace();
    builtin::checkNormArguments(call, workspace.settings());
    issue(impl_->member, {builtin::allReduceOf(call), builtin::bindNorm(workspace, call)});
  });
}

void Collectives::send(const void* buffer, size_t count, DataType type, int peer, cudaStream_t stream) {
  failingTheGroup([&] { issue(impl_->member, {true, const_cast<void*>(buffer), count, type, peer}, stream); });
}

void Collectives::recv(void* buffer, size_t count, DataType type, int peer, cudaStream_t stream) {
  failingTheGroup([&] { issue(impl_->member, {false, buffer, count, type, peer}, stream); });
}

std::shared_ptr<Algorithm> Collectives::select(const CollectiveCall& call, std::string_view algorithm) const {
  auto chosen = impl_->member->choose(call, algorithm);
  chosen->require(communicator(), call);
  return chosen;
}

void Collectives::synchronize(cudaStream_t stream) const {
  const CudaDeviceGuard onDevice(device());
  MSCCLPP_CUDATHROW(cudaStreamSynchronize(stream));
  impl_->member->dispatcher().releaseFinished();
  checkError();
  // From here on the process may end in any way.
  const builtin::Workspace& workspace = impl_->member->dispatcher().resources().workspace();
  if (workspace.spansHosts()) workspace.remoteTransfers().awaitLanding();
}

void Collectives::checkError() const {
  const front::Dispatcher& dispatcher = impl_->member->dispatcher();
  dispatcher.checkError();
  dispatcher.resources().workspace().transfers().lookout().look();
}

void Collectives::releaseWhenIdle(std::shared_ptr<void> object) const {
  impl_->member->dispatcher().releaseWhenIdle(std::move(object));
}

void Collectives::abort() noexcept { impl_->member->abort(); }

void Collectives::revoke() noexcept { impl_->member->dispatcher().revoke(); }

RollCall Collectives::rollCall() const { return impl_->member->dispatcher().watchdog().rollCall(); }

SequenceNumbers Collectives::sequenceNumbers() const { return impl_->member->dispatcher().sequenceNumbers(); }

std::string Collectives::dump(const std::string& directory) const { return communicator()->dump(directory); }

std::string Collectives::lastAlgorithm() const { return impl_->member->dispatcher().lastAlgorithm(); }

const CollectivesOptions& Collectives::options() const { return impl_->member->options(); }

int Collectives::rank() const { return impl_->member->rank(); }

int Collectives::size() const { return impl_->member->ranks(); }

int Collectives::device() const { return impl_->member->dispatcher().device(); }

const std::shared_ptr<Communicator>& Collectives::communicator() const { return impl_->member->communicator(); }

AlgorithmCollection& Collectives::algorithms() { return impl_->member->algorithms(); }

MSCCLPP_NAMESPACE_END
