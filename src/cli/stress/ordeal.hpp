// SPDX-License-Identifier: MIT
// A whole stress run on one rank.
#pragma once

#include <cstdint>
#include <memory>
#include <mscclpp/bootstrap.hpp>

#include "cli/outcome.hpp"

namespace mscclpp::cli {

/// With the number of ranks, these decide every call.
struct OrdealSettings {
  uint64_t seed;
  int64_t calls;
  int hosts;
  size_t maxBytes;
  bool capturesGraphs;
};

/// Collective. Rank 0 reports.
ExitStatus runOrdeal(const OrdealSettings& settings, const std::shared_ptr<Bootstrap>& bootstrap);

}  // namespace mscclpp::cli
