// SPDX-License-Identifier: MIT
// All that one rank keeps for one plan on one communicator, and the launch of a call.
#pragma once

#include <mscclpp/call_board.hpp>
#include <mscclpp/detail/launch_needs.hpp>
#include <mscclpp/detail/window_registry.hpp>
#include <mscclpp/window.hpp>

#include "core/plan/executor/compiler.hpp"
#include "core/plan/executor/switch_windows.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace execution {

/// Nothing in it depends on a user's address, and nothing is dropped before it ends, so graphs stay valid.
class LoadedPlan {
 public:
  /// `hasPeerAtomics`: all ranks can add to one word of GPU memory at once, as an Overlap has them do.
  LoadedPlan(std::shared_ptr<const plan::Plan> plan, bool hasPeerAtomics)
      : plan_(std::move(plan)), needs_(*plan_), hasPeerAtomics_(hasPeerAtomics) {}

  [[nodiscard]] const Needs& needs() const { return needs_; }

  /// Enqueues a call that has passed all checks, on the current device. The first of a SizeClass is collective.
  void launch(Communicator& comm, const PlanCall& call, int threads);

 private:
  struct LoadedProgram {
    std::shared_ptr<CellSource> cells;
    uint32_t firstPageCells = 0;
    int blocks = 0;
    bool isDirect = false;
  };

  struct Instance {
    Arena arena;
    LoadedProgram plain;
    LoadedProgram throughSwitch;  ///< Empty if the plan has no use for one.
  };

  class Launch;

  const Instance& instanceFor(Communicator& comm, SizeClass size);
  void requireSameSetUp(Bootstrap& bootstrap, SizeClass size) const;

  std::shared_ptr<const plan::Plan> plan_;
  Needs needs_;
  bool hasPeerAtomics_;
  uint32_t algorithmId_ = 0;
  bool overlaps_ = false;
  std::shared_ptr<Context> context_;
  std::shared_ptr<CallBoard> board_;
  std::shared_ptr<detail::WindowRegistry> windows_;
  std::shared_ptr<SwitchWindows> switchWindows_;
  std::map<SizeClass, Instance> instances_;
  std::unique_ptr<Ports> ports_;  // Last, so that its requests end first.
};

}  // namespace execution
MSCCLPP_NAMESPACE_END
