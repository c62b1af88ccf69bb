// SPDX-License-Identifier: MIT
// Remembers which algorithm recent kinds of call got, since choosing takes longer than the rest of a call.
#pragma once

#include <algorithm>
#include <array>
#include <mscclpp/algorithm_collection.hpp>

#include "ext/collectives/algorithms/built_in.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace front {

/// Built-in algorithms and tuning tables see no more of a call than a Kind holds, which has no address. A
/// selector, a plan or a user's algorithm may look at anything, so where one of those has a say nothing is remembered.
class RecentChoices {
 public:
  struct Choice {
    std::shared_ptr<Algorithm> algorithm;
    const builtin::BuiltInAlgorithm* builtIn = nullptr;  ///< What `algorithm` runs, if that is known to take the call.
    LaunchShape shape = {};                              ///< The call's own, or else the tuning table's.
  };

  /// The choice for a call whose arguments are sound. Where there is none yet, `choose()` makes it. Null if it cannot
  /// be remembered. It lasts until the next call.
  template <typename Choose>
  const Choice* find(const AlgorithmCollection& algorithms, const std::shared_ptr<Communicator>& comm,
                     const builtin::Workspace& workspace, const CollectiveCall& call, Choose choose) {
    const Kind kind = Kind::of(workspace, call);
    Slot& slot = slots_[kind.hash() % Slots];
    const bool stillWins = slot.beatAll && algorithms.edition() == edition_ && takesAnySize(*slot.choice.builtIn);
    if (stillWins && slot.kind == kind) return &slot.choice;

    if (!isCurrent(algorithms, call.collective)) startAfresh(algorithms);
    const auto& candidates = candidates_[static_cast<size_t>(call.collective)];
    if (candidates.empty()) return nullptr;
    if (!slot.choice.algorithm || slot.kind != kind) {
      slot = {kind, checked(choose(), comm, call)};
      slot.beatAll = slot.choice.builtIn != nullptr &&
                     std::ranges::all_of(candidates, [](const Candidate& one) { return takesAnySize(*one.algorithm); });
    }
    return &slot.choice;
  }

 private:
  static constexpr size_t Slots = 251;

  struct Kind {
    static Kind of(const builtin::Workspace& workspace, const CollectiveCall& call);
    [[nodiscard]] size_t hash() const;
    bool operator==(const Kind&) const = default;

    size_t count;
    Collective collective;
    DataType type;
    ReduceOp op;
    int root;
    int blocks;
    int threads;
    bool inPlace;
    bool inputInWindow;
    bool outputInWindow;
  };

  struct Slot {
    Kind kind = {};
    Choice choice = {};
    bool beatAll = false;  ///< No range kept a rival out, so none but its own can change the choice.
  };

  /// Its range is all of an algorithm that can change without its collection.
  struct Candidate {
    const Algorithm* algorithm;
    std::pair<size_t, size_t> messageRange;
  };

  static bool takesAnySize(const Algorithm& algorithm) {
    return algorithm.messageRange() == std::pair<size_t, size_t>(0, SIZE_MAX);
  }

  [[nodiscard]] bool isCurrent(const AlgorithmCollection& algorithms, Collective collective) const;
  void startAfresh(const AlgorithmCollection& algorithms);

  static Choice checked(std::shared_ptr<Algorithm> algorithm, const std::shared_ptr<Communicator>& comm,
                        const CollectiveCall& call);

  std::shared_ptr<const void> edition_;
  /// By Collective. Empty where nothing is remembered.
  std::array<std::vector<Candidate>, static_cast<size_t>(Collective::Custom) + 1> candidates_;
  std::array<Slot, Slots> slots_;
};

}  // namespace front
MSCCLPP_NAMESPACE_END
