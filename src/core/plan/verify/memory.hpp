// SPDX-License-Identifier: MIT
// All ranks' buffers at their real addresses: what each stretch holds, and who last wrote and read it. Every access is
// checked against those before it.
#pragma once

#include <map>
#include <optional>

#include "core/plan/verify/history.hpp"
#include "core/plan/verify/values.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {

class Memory {
 public:
  Memory(const Trial& trial, History& history);

  /// The operand's contents on `owner`, by element. Links the event to the writers of packets that it waits for.
  std::vector<Piece> read(int event, const Operand& operand, int owner);

  void write(int event, const Operand& operand, int owner, std::span<const Piece> pieces);

  /// The caller of `event`, between launches, checks its output and then overwrites both buffers.
  void handOver(int event);

  /// Reports the wrong results that handOver() saw, unless a race may be their cause.
  void reportWrongResults() const;

 private:
  /// It lasts until the next cell's address.
  struct Cell {
    Value value;
    std::vector<Access> writes;         ///< The last, and then any that stored the same packets again.
    std::vector<Access> reads;          ///< Those since.
    std::optional<Access> plainBefore;  ///< Plain data that this launch's packets replaced.
  };
  using Cells = std::map<int64_t, Cell>;

  struct Visit {
    Access access;
    int owner;
    Interval addresses;  ///< Of the current cell.
  };

  struct WrongResult {
    int key;
    std::string summary;
    PlanPlace place;
  };

  Cells& cellsOf(BufferKind buffer, int owner);
  [[nodiscard]] int64_t startOf(BufferKind buffer, int owner, int launch) const;
  Interval addressesOf(int event, const Operand& operand, int owner);

  /// Calls action(cell, addresses) on cells that cover exactly these addresses.
  template <typename Action>
  void forCells(Cells& cells, Interval addresses, Action action);

  bool holdsPackets(const Cell& cell, int launch);
  Value readCell(Cell& cell, const Visit& visit);
  void writeCell(Cell& cell, const Visit& visit, const Value& value);
  void remember(std::vector<Access>& accesses, size_t fixed, const Access& access);
  Order check(const Access& earlier, const Visit& visit);
  void checkResult(int rank, int launch);

  void report(FindingKind kind, const Access& earlier, const Visit& visit, const char* summary = nullptr);
  PlanPlace placeOf(const Access& access, int owner, bool isEarlier);

  const Trial& trial_;
  History& history_;
  Holding holding_;
  std::vector<std::array<Cells, 3>>
      cells_;                            ///< By rank and BufferKind. In place, the input's serve for the output too.
  std::array<Operand, 2> wholeBuffers_;  ///< What a caller accesses.
  Reduction reduction_ = Reduction::Sum;
  bool valuesInDoubt_ = false;
  std::vector<WrongResult> wrongResults_;
};

}  // namespace plan
MSCCLPP_NAMESPACE_END
