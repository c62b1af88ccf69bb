// SPDX-License-Identifier: MIT
// Where the picture of a plan puts things. Time runs to the right, and a pipeline is shown for one pass.
#pragma once

#include "core/plan/program.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {

struct Box {
  int64_t left = 0;
  int64_t width = 0;
  bool runs = false;  ///< False from a deadlock on.

  [[nodiscard]] int64_t right() const { return left + width; }
};

enum class ArrowKind : uint8_t { Signal, RelaxedSignal, Packets, Barrier, Write, Read };

struct Arrow {
  ArrowKind kind;
  int site;
  int other;  ///< The site that it leads to. For Write and Read, the rank whose buffers `site` accesses.
};

struct Layout {
  std::vector<Box> boxes;  ///< By site. A pipeline's encloses those of its body.
  std::vector<Arrow> arrows;
  int64_t width = 0;
};

/// Throws OverBudget if the plan is too large.
Layout layOut(const Program& program);

}  // namespace plan
MSCCLPP_NAMESPACE_END
