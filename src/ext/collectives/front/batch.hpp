// SPDX-License-Identifier: MIT
// One communicator's calls in one group, and the kernels that they become.
#pragma once

#include <mscclpp/algorithm_interface.hpp>
#include <span>

#include "ext/collectives/algorithms/built_in.hpp"
#include "ext/collectives/front/resources.hpp"
#include "ext/collectives/transfers/transfers.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace front {

/// A collective whose arguments have been checked and whose algorithm has been chosen.
struct ChosenCall {
  CollectiveCall call;
  std::shared_ptr<Algorithm> algorithm;
  std::vector<builtin::Transfer> parts = {};      ///< Of an uneven all-to-all, whose `call` only posts the digest.
  std::shared_ptr<const CallExtras> extras = {};  ///< Owns `call.extras` while the call is queued.
};

/// A call outside a group is a batch of one.
struct Batch {
  std::span<const ChosenCall> collectives = {};
  std::span<const builtin::Transfer> transfers = {};
};

/// Throws Error(InvalidUsage) unless the sends of `rank` to itself pair up with its receives.
void checkSelfTransfers(std::span<const builtin::Transfer> transfers, int rank);

/// Enqueues the collectives in order, and then all sends and receives together, on `stream` whatever the calls name.
void enqueueBatch(const std::shared_ptr<Communicator>& comm, Resources& resources, const Batch& batch,
                  cudaStream_t stream);

}  // namespace front
MSCCLPP_NAMESPACE_END
