// SPDX-License-Identifier: MIT
#include <fmt/core.h>

#include <mscclpp/algorithm_interface.hpp>
#include <mscclpp/topology.hpp>
#include <new>

#include "core/algorithm/call_terms.hpp"

MSCCLPP_NAMESPACE_BEGIN

CommResult toCommResult(const std::exception& error) noexcept {
  if (dynamic_cast<const CudaError*>(&error) != nullptr || dynamic_cast<const CuError*>(&error) != nullptr) {
    return CommResult::CommUnhandledCudaError;
  }
  if (dynamic_cast<const SysError*>(&error) != nullptr || dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
    return CommResult::CommSystemError;
  }
  const auto* own = dynamic_cast<const Error*>(&error);
  switch (own != nullptr ? own->getErrorCode() : ErrorCode::InternalError) {
    case ErrorCode::SystemError:
      return CommResult::CommSystemError;
    case ErrorCode::RemoteError:
    case ErrorCode::Timeout:
      return CommResult::CommRemoteError;
    case ErrorCode::InvalidUsage:
    case ErrorCode::Aborted:
      return CommResult::CommInvalidUsage;
    case ErrorCode::InvalidArgument:
      return CommResult::CommInvalidArgument;
    default:
      return CommResult::CommInternalError;
  }
}

Algorithm::Algorithm(Properties properties)
    : properties_(std::move(properties)), kind_(collectiveNamed(properties_.collective)) {}

std::string whyNotJob(const Algorithm& algorithm, const Communicator& comm, size_t bytes) {
  const int ranks = comm.bootstrap()->getNranks();
  const auto [worldSize, ranksPerNode] = algorithm.constraint();
  if (worldSize != 0 && worldSize != ranks) return fmt::format("it is for {} ranks, not {}", worldSize, ranks);
  if (ranksPerNode != 0 && ranksPerNode != Topology::ranksOnOwnHost(comm)) {
    return fmt::format("it is for {} ranks on a host, not {}", ranksPerNode, Topology::ranksOnOwnHost(comm));
  }
  const auto [least, most] = algorithm.messageRange();
  if (bytes < least || bytes > most) return fmt::format("it takes {} to {} bytes, not {}", least, most, bytes);
  return {};
}

std::string Algorithm::whyNot(const std::shared_ptr<Communicator>& comm, const CollectiveCall& call) const {
  if (call.collective != kind_) return fmt::format("it does {}, not {}", collective(), toString(call.collective));

  const auto bootstrap = comm->bootstrap();
  if (std::string why = whyNotJob(*this, *comm, messageBytes(call, bootstrap->getNranks())); !why.empty()) return why;

  if (bufferMode() != CollectiveBufferMode::Any) {
    const bool wantsInPlace = bufferMode() == CollectiveBufferMode::InPlace;
    if (wantsInPlace != isInPlace(call, bootstrap->getRank())) {
      return wantsInPlace ? "it works only in place" : "it does not work in place";
    }
  }
  return {};
}

double Algorithm::estimate(const std::shared_ptr<Communicator>& /*comm*/, const CollectiveCall& /*call*/) const {
  return NoEstimate;
}

std::vector<LaunchShape> Algorithm::launchShapes(const std::shared_ptr<Communicator>& /*comm*/,
                                                 const CollectiveCall& /*call*/) const {
  return {LaunchShape{}};
}

void Algorithm::require(const std::shared_ptr<Communicator>& comm, const CollectiveCall& call) const {
  if (!comm) throw Error(fmt::format("{} was given a null communicator", name()), ErrorCode::InvalidArgument);
  const auto bootstrap = comm->bootstrap();
  checkArguments(call, bootstrap->getRank(), bootstrap->getNranks());
  if (const std::string reason = whyNot(comm, call); !reason.empty()) {
    throw Error(fmt::format("{} cannot take this call: {}", name(), reason), ErrorCode::InvalidUsage);
  }
}

void Algorithm::run(const std::shared_ptr<Communicator>& comm, const CollectiveCall& call) {
  require(comm, call);
  launch(comm, call);
}

MSCCLPP_NAMESPACE_END
