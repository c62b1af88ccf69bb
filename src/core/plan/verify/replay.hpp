// SPDX-License-Identifier: MIT
// Follows a schedule with clocks and symbolic data, to find races, weak orderings and wrong results.
#pragma once

#include "core/plan/verify/schedule.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {

/// Runs `launches` consecutive launches of a finished schedule. Returns the waits that compete for a counter.
LatestTurns replay(const Trial& trial, const Schedule& schedule, int launches);

}  // namespace plan
MSCCLPP_NAMESPACE_END
