// SPDX-License-Identifier: MIT
// The subcommand `stress`, which makes seeded random calls and checks every bit. See docs/stress.md.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/job/job.hpp"

namespace mscclpp::cli {

/// The arguments as they were typed.
struct StressArguments {
  JobOptions job;
  std::string seed;  ///< Empty for a random one.
  int64_t calls = OnEmulator ? 1000 : 10'000;
  int hosts = 1;  ///< To pretend.
  std::string maxBytes = OnEmulator ? "256K" : "8M";
  bool avoidsGraphs = false;
  std::vector<std::string> libraries;
};

ExitStatus runStress(const StressArguments& arguments);

}  // namespace mscclpp::cli
