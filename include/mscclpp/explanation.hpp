// SPDX-License-Identifier: MIT
// Which algorithm a call gets, and why. See docs/explain.md.
//
// Plain values, for any thread.
#pragma once

#include <mscclpp/algorithm_collection.hpp>
#include <mscclpp/tuning_table.hpp>
#include <optional>

MSCCLPP_NAMESPACE_BEGIN

/// What a call asks of the busiest rank's links. See docs/link_model.md.
struct LinkLoad {
  double bytes = 0;  ///< To or from the other ranks of its host, whichever is more.
  double hops = 0;   ///< One-way trips between them that follow one another.
  double networkBytes = 0;
  double networkHops = 0;
};

/// What became of one algorithm.
struct Verdict {
  std::string algorithm;
  std::string reason;
  double predicted = NoEstimate;      ///< Microseconds, by the cost model or the algorithm's own estimate().
  double measured = NoEstimate;       ///< The same in the tuning table, at the nearest size.
  std::optional<LinkLoad> load = {};  ///< Of a built-in algorithm that takes the call.
};

struct MSCCLPP_API Explanation {
  Platform platform;
  TuningKey call;
  bool windows = false;
  /// Predictions rest on published figures for links, and not on anything that this library has measured.
  bool isProjection = false;
  ChosenBy by = ChosenBy::Cost;
  LaunchShape shape = {};
  Verdict chosen = {};
  std::vector<Verdict> others = {};  ///< The nearest rival first.

  [[nodiscard]] std::string toText() const;
  [[nodiscard]] std::string toJson() const;
};

/// A line for each, with its algorithm and predicted time, under a heading for each platform.
MSCCLPP_UNSTABLE MSCCLPP_API std::string toSummary(const std::vector<Explanation>& explanations);

/// An array of them.
MSCCLPP_API std::string toJson(const std::vector<Explanation>& explanations);

MSCCLPP_NAMESPACE_END
