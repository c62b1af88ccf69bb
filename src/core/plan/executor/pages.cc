// SPDX-License-Identifier: MIT
#include "core/plan/executor/pages.hpp"

#include <algorithm>
#include <array>
#include <mscclpp/builtin/warps.hpp>
#include <span>
#include <utility>

MSCCLPP_NAMESPACE_BEGIN
namespace execution {
namespace {

/// The longest instruction that can end a page.
constexpr size_t TurnCells = 4;
static_assert(1 + MostReducedOperands + TurnCells <= PageCells && 1 + 3 * MostEntries + TurnCells <= PageCells);
static_assert(2 + 2 * MaxRanksPerHost + TurnCells <= PageCells);

CellSource referenceTo(size_t page) { return {{.value = page, .opcode = Opcode::Page}}; }

bool isDirectReduction(std::span<const CellSource> instruction) {
  const Cell& step = instruction.front().cell;
  const auto targets = instruction.subspan(1 + step.sources);
  return builtin::fillsOneBatch(step.sources) && targets.size() <= builtin::FullBatch &&
         std::ranges::all_of(targets, [](const CellSource& target) { return target.cell.place < Place::Scratch; });
}

bool isDirectBlock(std::span<const CellSource> page, bool isFirst) {
  constexpr std::array Steps{Opcode::Announce, Opcode::Enter, Opcode::Reduce,
                             Opcode::Signal,   Opcode::Wait,  Opcode::End};
  for (const Opcode opcode : std::span(Steps).subspan(isFirst ? 0 : 1)) {
    const Cell& step = page.front().cell;
    if (step.opcode != opcode) return false;
    if (opcode == Opcode::Reduce && !isDirectReduction(page.first(1 + step.operands))) return false;
    page = page.subspan(1 + step.operands);
  }
  return true;
}

}  // namespace

void Pages::beginBlock() {
  firstPages_.push_back(pages_.size());
  pages_.emplace_back();
}

void Pages::append(CellSource instruction, const Cells& operands) {
  instruction.cell.operands = static_cast<uint16_t>(operands.size());
  pages_.back().push_back(instruction);
  pages_.back().insert(pages_.back().end(), operands.begin(), operands.end());
}

void Pages::add(CellSource instruction, const Cells& operands) {
  if (pages_.back().size() + 1 + operands.size() + TurnCells > PageCells) {
    append({{.opcode = Opcode::Jump}}, {referenceTo(pages_.size())});
    pages_.emplace_back();
  }
  append(instruction, operands);
}

void Pages::appendLoop(Opcode opcode) {
  append({.cell = {.opcode = opcode, .place = Place::Length}, .size = loopChunks_},
         {{{.value = loopUnit_}}, referenceTo(loopBody_), referenceTo(pages_.size())});
  pages_.emplace_back();
}

void Pages::beginLoop(uint32_t chunks, uint64_t unit) {
  loopChunks_ = chunks;
  loopUnit_ = unit;
  loopBody_ = pages_.size();
  appendLoop(Opcode::Loop);
}

void Pages::endLoop() {
  pages_[loopBody_ - 1].back() = referenceTo(pages_.size());
  appendLoop(Opcode::Repeat);
}

void Pages::fork(const Cells& peers) {
  Cells operands(1);
  operands.insert(operands.end(), peers.begin(), peers.end());
  add({{.opcode = Opcode::Fork}}, operands);
  forkPage_ = pages_.size() - 1;
  forkTarget_ = pages_.back().size() - operands.size();
}

void Pages::beginBranch() {
  pages_[forkPage_][forkTarget_] = referenceTo(pages_.size());
  pages_.emplace_back();
}

Program Pages::finish() {
  Program program{.blocks = static_cast<int>(firstPages_.size()), .isDirect = true};
  for (const size_t page : firstPages_) {
    program.firstPageCells = std::max(program.firstPageCells, static_cast<uint32_t>(pages_[page].size()));
    program.isDirect &= isDirectBlock(pages_[page], page == 0);
  }
  std::vector<uint64_t> starts;
  uint64_t end = uint64_t{program.firstPageCells} * firstPages_.size();
  for (size_t page = 0, block = 0; page < pages_.size(); ++page) {
    const bool isFirst = block < firstPages_.size() && firstPages_[block] == page;
    starts.push_back(isFirst ? block++ * program.firstPageCells : std::exchange(end, end + pages_[page].size()));
  }
  program.cells.resize(end);
  for (size_t page = 0; page < pages_.size(); ++page) {
    for (CellSource& source : pages_[page]) {
      Cell& cell = source.cell;
      if (cell.opcode == Opcode::Page) cell.value = starts[cell.value] << 32U | pages_[cell.value].size();
      if (cell.opcode == Opcode::Enter) cell.value = pages_[page].size();
    }
    std::ranges::copy(pages_[page], &program.cells[starts[page]]);
  }
  return program;
}

}  // namespace execution
MSCCLPP_NAMESPACE_END
