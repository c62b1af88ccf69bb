// SPDX-License-Identifier: MIT
// Collects findings, each once however many sizes, launches and passes show it.
#pragma once

#include <array>
#include <mscclpp/plan_verifier.hpp>
#include <set>

MSCCLPP_NAMESPACE_BEGIN
namespace plan {

class Findings {
 public:
  /// True the first time that it is asked about this kind at these one or two places, unless the kind is full. The
  /// places are any numbers that tell them apart.
  bool isNew(FindingKind kind, int place, int otherPlace = -1);

  void add(FindingKind kind, size_t messageSize, std::string summary, std::vector<PlanPlace> places);

  std::vector<Finding> take();

 private:
  static constexpr size_t Kinds = static_cast<size_t>(FindingKind::Incomplete) + 1;
  static constexpr size_t MostOfAKind = 100;

  std::array<std::set<std::pair<int, int>>, Kinds> seen_;
  std::array<std::vector<Finding>, Kinds> found_;
};

}  // namespace plan
MSCCLPP_NAMESPACE_END
