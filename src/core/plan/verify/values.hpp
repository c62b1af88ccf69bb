// SPDX-License-Identifier: MIT
// What bytes hold, as a reduction of the ranks' inputs.
#pragma once

#include <memory>

#include "core/plan/verify/trial.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {

struct Term {
  int rank = 0;
  int launch = 0;
  int64_t offset = 0;  ///< At position p, the term is byte p + offset of that input.
  uint32_t count = 1;

  auto operator<=>(const Term&) const = default;
};

/// The contents of a stretch of positions: bytes of a buffer, the data bytes of packets, or an event's elements.
class Value {
 public:
  /// Not a reduction of inputs at all. `why` completes "holds ...", and is a literal.
  explicit Value(const char* why = "data that this launch did not write") : flaw_(why) {}

  static Value inputOf(int rank, int launch);
  static Value reduce(std::span<const Value> values, Reduction reduction, Budget& budget);

  /// The same contents, with every position `by` further on.
  [[nodiscard]] Value moved(int64_t by) const {
    Value copy = *this;
    copy.shift_ -= by;
    return copy;
  }

  [[nodiscard]] const char* flaw() const { return flaw_; }
  [[nodiscard]] std::vector<Term> terms() const;

  /// Whether any reduction in it is this one.
  [[nodiscard]] bool fits(Reduction reduction) const { return !reduced_ || reduction_ == reduction; }

  bool operator==(const Value& other) const;

 private:
  const char* flaw_;
  std::shared_ptr<const std::vector<Term>> terms_;  ///< Ascending.
  int64_t shift_ = 0;                               ///< Adds to every offset.
  bool reduced_ = false;
  Reduction reduction_ = Reduction::Sum;
};

struct Piece {
  Interval positions;
  Value value;
};

/// Reduces lists of pieces that each cover the same positions in order.
std::vector<Piece> reducePieces(std::span<const std::vector<Piece>> lists, Reduction reduction, Budget& budget);

/// Compares the pieces of one rank's output after one launch with what the collective defines.
class ResultCheck {
 public:
  ResultCheck(const Trial& trial, Reduction reduction, int rank, int launch)
      : trial_(trial), reduction_(reduction), rank_(rank), launch_(launch) {}

  /// What is wrong with a piece, or nothing.
  std::string faultOf(const Piece& piece);

 private:
  [[nodiscard]] std::vector<Term> expectedIn(int64_t part, int64_t partBytes) const;
  [[nodiscard]] std::string list(const std::vector<Term>& terms, int64_t position) const;

  const Trial& trial_;
  Reduction reduction_;
  int rank_;
  int launch_;
  int sender_ = -1;  ///< For sendrecv, where the first piece came from.
};

}  // namespace plan
MSCCLPP_NAMESPACE_END
