// SPDX-License-Identifier: MIT
// What caused a hang or a failure.
#pragma once

#include "cli/diagnose/scene.hpp"

namespace mscclpp::cli::diagnose {

/// From the most telling to the least.
enum class Cause : uint8_t { Mismatch, Dead, Network, Proxy, Order, Unmatched, Channel, Late, Silent, Error };

struct Verdict {
  Cause cause;
  const Team* team;
  std::set<int> ranks;  ///< Those to look at.
  std::string text;
};

/// Empty if nothing has failed and nobody waits.
std::vector<Verdict> findVerdicts(const Scene& scene);

/// The verdicts that the errors of a communicator settle, without a look at who waits for whom.
std::vector<Verdict> judgeFailures(const Team& team);

/// The first error of a communicator, for when nothing else explains it.
std::optional<Verdict> quoteFailure(const Team& team);

}  // namespace mscclpp::cli::diagnose
