// SPDX-License-Identifier: MIT
#include "cli/doctor/chart.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace mscclpp::cli {

void Chart::note(std::string_view label, std::string_view text) {
  rows += fmt::format("  {:<20}{}\n", label == lastLabel ? "" : label, text);
  lastLabel = label;
}

void Chart::advise(const std::string& text) {
  if (std::ranges::count(advice, text) == 0) advice.push_back(text);
}

}  // namespace mscclpp::cli
