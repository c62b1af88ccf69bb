// SPDX-License-Identifier: MIT
// The verifier, for code that sets its own budget.
#pragma once

#include <mscclpp/plan_verifier.hpp>

#include "core/plan/plan.hpp"
#include "core/plan/verify/budget.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {

/// verifyPlan(), with a budget of the caller's.
Verification verify(const Plan& plan, Budget budget);

}  // namespace plan
MSCCLPP_NAMESPACE_END
