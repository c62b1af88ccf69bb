// SPDX-License-Identifier: MIT
// `plan verify` and `plan show`, which need no GPU.
#pragma once

#include <cstdio>
#include <mscclpp/plan_verifier.hpp>
#include <string>

#include "cli/outcome.hpp"

namespace mscclpp::cli {

struct PlanVerifyArguments {
  std::string file;
  bool json = false;
  bool all = false;
};

struct PlanShowArguments {
  std::string file;
  std::string output;  ///< Empty for the standard output.
};

ExitStatus runPlanVerify(const PlanVerifyArguments& arguments);
ExitStatus runPlanShow(const PlanShowArguments& arguments);

/// Prints the first few findings of each kind, or all of them.
void printFindings(FILE* stream, const std::vector<Finding>& findings, bool all = false);

}  // namespace mscclpp::cli
