// SPDX-License-Identifier: MIT
// `mscclpp diagnose`: from a job's dumps to the rank that caused its hang.
#pragma once

#include <string>
#include <vector>

#include "cli/outcome.hpp"

namespace mscclpp::cli {

struct DiagnoseArguments {
  std::vector<std::string> paths;
  std::string trace;  ///< Where to write the timeline, if anywhere.
};

ExitStatus runDiagnose(const DiagnoseArguments& arguments);

}  // namespace mscclpp::cli
