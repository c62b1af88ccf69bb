// SPDX-License-Identifier: MIT
// Remembers which algorithm recent kinds of call got, since choosing takes longer than the rest of a call.
#pragma once

#include <algorithm>
#include <array>
#include <mscclpp/algorithm_collection.hpp>
#include <mscclpp/detail/checked_call.hpp>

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

  /// Checks the call's arguments, and returns its choice. Where there is none yet, `choose()` makes it. Null if it
  /// cannot be remembered. It lasts until the next call.
  template <typename Choose>
  const Choice* find(const AlgorithmCollection& algorithms, const std::shared_ptr<Communicator>& comm,
                     const builtin::Workspace& workspace, const CollectiveCall& call, Choose choose) {
    const Kind kind = Kind::of(workspace, call);
    Slot& slot = slots_[kind.slot()];
    const bool stillWins = slot.beatAll && algorithms.edition() == edition_ && takesAnySize(*slot.choice.builtIn);
    return stillWins && slot.kind == kind ? &slot.choice : review(slot, kind, algorithms, comm, call, choose);
  }

 private:
  static constexpr unsigned SlotBits = 8;

  /// Packed into few words, since every call makes and compares one.
  struct Kind {
    static Kind of(const builtin::Workspace& workspace, const CollectiveCall& call) {
      const auto [sizes, inPlace] = detail::checkCall(call, workspace.rank(), workspace.ranks());
      const uint64_t buffers = (inPlace ? 1U : 0U) | (workspace.windows().holds(call.input, sizes.input) ? 2U : 0U) |
                               (workspace.windows().holds(call.output, sizes.output) ? 4U : 0U);
      const auto byte = [](auto value) { return uint64_t{static_cast<uint8_t>(value)}; };
      const auto word = [](int value) { return uint64_t{static_cast<uint32_t>(value)}; };
      return {call.count,
              buffers | byte(call.collective) << 8U | byte(call.type) << 16U | byte(call.op) << 24U |
                  word(call.root) << 32U,
              word(call.shape.blocks) | word(call.shape.threads) << 32U};
    }

    [[nodiscard]] size_t slot() const {
      constexpr uint64_t GoldenRatio = 0x9e3779b97f4a7c15;
      return (count * GoldenRatio + terms) * GoldenRatio >> (64U - SlotBits);
    }

    bool operator==(const Kind&) const = default;

    uint64_t count;
    uint64_t terms;
    uint64_t shape;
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

  template <typename Choose>
  [[gnu::noinline]] const Choice* review(Slot& slot, Kind kind, const AlgorithmCollection& algorithms,
                                         const std::shared_ptr<Communicator>& comm, const CollectiveCall& call,
                                         Choose choose) {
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
  std::array<Slot, size_t{1} << SlotBits> slots_;
};

}  // namespace front
MSCCLPP_NAMESPACE_END
