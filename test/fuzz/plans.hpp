// SPDX-License-Identifier: MIT
// Feeds arbitrary text to the loader, and what it accepts to the verifier and the picture.
#pragma once

#include <mscclpp/errors.hpp>
#include <mscclpp/plan_verifier.hpp>
#include <optional>
#include <stdexcept>

namespace mscclpp::test {

enum class PlanVerdict { Refused, Faulty, Good };

/// An exception is a defect.
inline PlanVerdict judgePlan(std::string_view text, Verification (*verify)(const ExecutionPlan&)) {
  std::optional<ExecutionPlan> plan;
  try {
    plan = ExecutionPlan::fromString(text, 0, "file");
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (message.starts_with("file: $") && message.find('\n') == std::string_view::npos) return PlanVerdict::Refused;
    throw std::logic_error("a refusal is one line with the file and the path");
  }
  (void)plan->layout(plan->sizes().smallest, 0);
  (void)plan->layout(plan->sizes().largest, plan->ranks() - 1);
  const Verification verification = verify(*plan);
  if (!drawPlan(*plan, verification.findings).ends_with("</svg>\n")) throw std::logic_error("a picture is whole");
  return verification.hasErrors() ? PlanVerdict::Faulty : PlanVerdict::Good;
}

}  // namespace mscclpp::test
