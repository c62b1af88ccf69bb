// SPDX-License-Identifier: MIT
// Tests every kind of link between the ranks of a job.
#pragma once

#include <mscclpp/bootstrap.hpp>
#include <vector>

#include "cli/doctor/chart.hpp"

namespace mscclpp::cli {

/// Collective; all ranks get the same chart. `neighbours` are the ranks of this host.
Chart examineLinks(const std::shared_ptr<Bootstrap>& bootstrap, const std::vector<int>& neighbours);

}  // namespace mscclpp::cli
