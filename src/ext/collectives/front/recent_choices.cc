// SPDX-License-Identifier: MIT
#include "ext/collectives/front/recent_choices.hpp"

#include <algorithm>
#include <mscclpp/detail/shaped_algorithm.hpp>
#include <mscclpp/tuning_table.hpp>

#include "ext/collectives/algorithms/catalog.hpp"
#include "ext/collectives/switch/switch_algorithm.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace front {
namespace {

bool isInTable(const TuningEntry* table, const Algorithm& algorithm) {
  return table != nullptr && std::ranges::any_of(table->rows, [&](const TuningRow& row) {
           return std::ranges::count(row.choices, algorithm.name(), &TunedChoice::algorithm) != 0;
         });
}

/// A switch algorithm that looks at addresses has no estimate, and no alias has one, so only a table brings those in.
bool mayLookAtAddresses(const Algorithm& algorithm, const TuningEntry* table) {
  if (dynamic_cast<const builtin::BuiltInAlgorithm*>(&algorithm) != nullptr) return false;
  const bool isOurs =
      dynamic_cast<const builtin::SwitchAlgorithm*>(&algorithm) != nullptr || builtin::isCompatibleName(algorithm);
  return !isOurs || isInTable(table, algorithm);
}

}  // namespace

bool RecentChoices::isCurrent(const AlgorithmCollection& algorithms, Collective collective) const {
  return algorithms.edition() == edition_ &&
         std::ranges::all_of(candidates_[static_cast<size_t>(collective)], [](const Candidate& candidate) {
           return candidate.algorithm->messageRange() == candidate.messageRange;
         });
}

void RecentChoices::startAfresh(const AlgorithmCollection& algorithms) {
  slots_ = {};
  candidates_ = {};
  edition_ = algorithms.edition();
  if (algorithms.hasSelector()) return;
  for (size_t index = 0; index < static_cast<size_t>(Collective::Custom); ++index) {
    for (const auto& [name, algorithm] :
         algorithms.getAlgorithmsByCollective(toString(static_cast<Collective>(index)))) {
      if (mayLookAtAddresses(*algorithm, algorithms.tuning().get())) {
        candidates_[index].clear();
        break;
      }
      if (!builtin::isCompatibleName(*algorithm))
        candidates_[index].push_back({algorithm.get(), algorithm->messageRange()});
    }
  }
}

RecentChoices::Choice RecentChoices::checked(std::shared_ptr<Algorithm> algorithm,
                                             const std::shared_ptr<Communicator>& comm, const CollectiveCall& call) {
  const auto* builtIn = dynamic_cast<const builtin::BuiltInAlgorithm*>(&detail::ShapedAlgorithm::unwrap(*algorithm));
  if (builtIn == nullptr || !algorithm->whyNot(comm, call).empty()) return {std::move(algorithm)};
  const auto* shaped = dynamic_cast<const detail::ShapedAlgorithm*>(algorithm.get());
  const LaunchShape shape = shaped != nullptr ? shaped->shaped(call).shape : call.shape;
  return {std::move(algorithm), builtIn, shape};
}

}  // namespace front
MSCCLPP_NAMESPACE_END
