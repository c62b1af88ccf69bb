// SPDX-License-Identifier: MIT
// The kernels that the packet algorithms take for the usual call; see device/lean_round.hpp.
#pragma once

#include "ext/collectives/algorithms/built_in.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

struct LeanJob;
using LeanKernel = void (*)(KernelArguments<LeanJob>);

/// Whether there is one for an allreduce or reduce-scatter. It depends only on what all ranks have in common.
bool hasLeanReduction(const CollectiveCall& call, int ranks);

/// The same for an allgather or all-to-all.
bool hasLeanExchange(const CollectiveCall& call, int ranks);

/// The one that suits this rank's buffers. All send the same packets.
LeanKernel leanReductionFor(const LeanJob& job);
LeanKernel leanExchangeFor(const LeanJob& job);

/// What each of their loops over `tiles` adds to a call's flights, beyond its first turn.
double leanHopsForTurns(const Workspace& workspace, uint32_t tiles);

LaunchShape leanShapeFor(const Workspace& workspace, const CollectiveCall& call, uint32_t tiles);

void loadLeanKernels(int ranks);

/// See canOverlap(). All built-in kernels are compiled alike.
bool builtInKernelsCanOverlap();

}  // namespace builtin
MSCCLPP_NAMESPACE_END
