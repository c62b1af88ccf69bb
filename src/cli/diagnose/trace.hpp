// SPDX-License-Identifier: MIT
// The dumps as a timeline, in the JSON trace format that Perfetto and chrome://tracing open.
#pragma once

#include "cli/diagnose/scene.hpp"

namespace mscclpp::cli::diagnose {

std::string drawTrace(const Scene& scene);

}  // namespace mscclpp::cli::diagnose
