// SPDX-License-Identifier: MIT
// Lays the blocks' instructions out in pages that fit in shared memory. A pipeline's body has pages of its own, which
// are resolved again for each pass.
#pragma once

#include <vector>

#include "core/plan/executor/program.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace execution {

using Cells = std::vector<CellSource>;

struct Program {
  Cells cells;
  uint32_t firstPageCells = 0;
  int blocks = 0;
  /// Whether every block is Enter, Reduce, Signal and Wait, with an Announce before the first block's. Each Reduce has
  /// one batch of sources and at most one of targets, which lie in the users' buffers.
  bool isDirect = false;
};

class Pages {
 public:
  void beginBlock();

  /// Fills in the instruction's count of operands.
  void add(CellSource instruction, const Cells& operands);

  /// What is added between these two runs once for each `unit` bytes of `chunks`.
  void beginLoop(uint32_t chunks, uint64_t unit);
  void endLoop();

  /// Adds a Fork on `peers`. If it jumps, it runs what is added after beginBranch().
  void fork(const Cells& peers);
  void beginBranch();

  Program finish();

 private:
  void append(CellSource instruction, const Cells& operands);
  void appendLoop(Opcode opcode);

  std::vector<Cells> pages_;
  std::vector<size_t> firstPages_;
  uint32_t loopChunks_ = 0;
  uint64_t loopUnit_ = 0;
  size_t loopBody_ = 0;
  size_t forkPage_ = 0;
  size_t forkTarget_ = 0;  // A cell of that page.
};

}  // namespace execution
MSCCLPP_NAMESPACE_END
