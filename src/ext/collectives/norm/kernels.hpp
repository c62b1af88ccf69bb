// SPDX-License-Identifier: MIT
// The kernels of an allreduce with RMSNorm, as the host sees them.
#pragma once

#include <optional>

#include "ext/collectives/norm/job.hpp"
#include "ext/collectives/workspace.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// How the kernel that does it all shares out a call.
struct FusedPlan {
  LaunchShape shape;
  uint32_t vectors;  ///< Of a column that travels as packets. 0 if the rows are staged.
  bool keepsRowsInBlocks;
  uint64_t rowsAtOnce;  ///< In each block if it keeps them, and otherwise in the grid.
  uint64_t turns;
  uint64_t tilesOfAShot = 0;  ///< In each slot and turn.

  /// What decides the packets, and so must be the same on all ranks. The turns decide their rows.
  [[nodiscard]] uint64_t cut() const { return turns * (MostVectors + 1) + vectors; }
};

/// Nothing if that kernel cannot take the call. All ranks get the same answer.
std::optional<FusedPlan> planFusedNorm(const Workspace& workspace, const RmsNormCall& call);

void launchFusedNorm(const CallTicket& ticket, const Workspace& workspace, const FusedPlan& plan,
                     const RmsNormCall& call);

/// The same for a plan that stages its rows.
void launchStagedNorm(const CallTicket& ticket, const Workspace& workspace, const FusedPlan& plan,
                      const RmsNormCall& call);

/// What follows a plain allreduce, whose sum is `call.input`. With no residual, that has been added already.
void launchLocalNorm(const Workspace& workspace, const RmsNormCall& call);

/// Only the first step of that, for the first row.
void launchResidualAdd(const Workspace& workspace, const RmsNormCall& call);

void loadFusedNormKernels(int ranks);
void loadStagedNormKernels();
void loadLocalNormKernels();

}  // namespace builtin
MSCCLPP_NAMESPACE_END
