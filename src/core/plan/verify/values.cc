// SPDX-License-Identifier: MIT
#include "core/plan/verify/values.hpp"

#include <fmt/core.h>

#include "core/plan/limits.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {
namespace {

/// Counts stop growing here, so a sum of sums cannot wrap around to look right.
constexpr uint32_t ManyTimes = 1'000'000;

std::vector<Term> without(const std::vector<Term>& terms, const std::vector<Term>& others) {
  std::vector<Term> rest;
  for (const Term& term : terms) {
    if (!std::binary_search(others.begin(), others.end(), term)) rest.push_back(term);
  }
  return rest;
}

}  // namespace

Value Value::inputOf(int rank, int launch) {
  Value value(nullptr);
  value.terms_ = std::make_shared<const std::vector<Term>>(1, Term{rank, launch});
  return value;
}

std::vector<Term> Value::terms() const {
  std::vector<Term> result = terms_ ? *terms_ : std::vector<Term>();
  for (Term& term : result) term.offset += shift_;
  return result;
}

bool Value::operator==(const Value& other) const {
  return flaw_ == other.flaw_ && fits(other.reduction_) && other.fits(reduction_) && terms() == other.terms();
}

Value Value::reduce(std::span<const Value> values, Reduction reduction, Budget& budget) {
  std::vector<Term> all;
  for (const Value& value : values) {
    if (value.flaw_ != nullptr) return value;
    if (!value.fits(reduction)) return Value("a mixture of different reductions");
    budget.spend(4 + 4 * value.terms_->size());
    for (const Term& term : *value.terms_)
      all.push_back({term.rank, term.launch, term.offset + value.shift_, term.count});
  }
  std::sort(all.begin(), all.end());
  std::vector<Term> merged;
  for (const Term& term : all) {
    Term* last = merged.empty() ? nullptr : &merged.back();
    if (last == nullptr || last->rank != term.rank || last->launch != term.launch || last->offset != term.offset) {
      merged.push_back(term);
    } else if (reduction == Reduction::Sum) {
      last->count = std::min(last->count + term.count, ManyTimes);
    }
  }
  // No collective has more terms than ranks, and a sum never loses one.
  if (merged.size() > 2 * limits::Ranks) return Value("a reduction of thousands of chunks");
  Value result(nullptr);
  result.reduced_ = merged.size() > 1 || merged[0].count > 1;
  result.reduction_ = reduction;
  result.terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
  return result;
}

std::vector<Piece> reducePieces(std::span<const std::vector<Piece>> lists, Reduction reduction, Budget& budget) {
  if (lists.size() == 1) return lists[0];
  std::vector<Piece> result;
  std::vector<size_t> next(lists.size());
  std::vector<Value> values(lists.size());
  while (next[0] < lists[0].size()) {
    Interval common = lists[0][next[0]].positions;
    for (size_t i = 0; i < lists.size(); ++i) {
      common = common & lists[i][next[i]].positions;
      values[i] = lists[i][next[i]].value;
    }
    result.push_back({common, Value::reduce(values, reduction, budget)});
    for (size_t i = 0; i < lists.size(); ++i) next[i] += lists[i][next[i]].positions.end == common.end ? 1 : 0;
  }
  return result;
}

std::vector<Term> ResultCheck::expectedIn(int64_t part, int64_t partBytes) const {
  const Plan& plan = trial_.plan();
  if (plan.contract == Contract::SendRecv) return {{sender_, launch_, 0}};
  if (plan.contract == Contract::AllGather) return {{static_cast<int>(part), launch_, -part * partBytes}};
  if (plan.contract == Contract::AllToAll) return {{static_cast<int>(part), launch_, (rank_ - part) * partBytes}};
  std::vector<Term> terms;
  terms.reserve(plan.ranks.size());
  for (int rank = 0; rank < std::ssize(plan.ranks); ++rank) {
    terms.push_back({rank, launch_, plan.contract == Contract::ReduceScatter ? rank_ * partBytes : 0});
  }
  return terms;
}

std::string ResultCheck::list(const std::vector<Term>& terms, int64_t position) const {
  constexpr size_t Shown = 3;
  const auto chunk = static_cast<int64_t>(trial_.geometry.chunk);
  std::string text;
  for (const Term& term : std::span(terms).first(std::min(terms.size(), Shown))) {
    const int64_t byte = position + term.offset;
    text += fmt::format("{}rank {}'s input chunk {}", text.empty() ? "" : " and ", term.rank, byte / chunk);
    if (byte % chunk != position % chunk) text += fmt::format(" from its byte {}", byte % chunk);
    if (term.launch != launch_) text += " of an earlier launch";
    if (term.count > 1) text += fmt::format(" {} times", term.count);
  }
  return terms.size() > Shown ? fmt::format("{} and {} more", text, terms.size() - Shown) : text;
}

std::string ResultCheck::faultOf(const Piece& piece) {
  const Plan& plan = trial_.plan();
  const auto chunk = static_cast<int64_t>(trial_.geometry.chunk);
  const auto where = [&](int64_t position) {
    return fmt::format("rank {}'s output chunk {}", rank_, position / chunk);
  };
  if (piece.value.flaw() != nullptr)
    return fmt::format("{} holds {}", where(piece.positions.begin), piece.value.flaw());
  if (!piece.value.fits(reduction_)) {
    return fmt::format("{} is not reduced by {}, as others are", where(piece.positions.begin), nameOf(reduction_));
  }
  const std::vector<Term> found = piece.value.terms();
  trial_.budget.spend(8 + found.size());
  if (sender_ < 0) sender_ = found[0].rank;
  if (plan.contract == Contract::SendRecv && sender_ == rank_ && plan.ranks.size() > 1) {
    return fmt::format("{} holds the rank's own input, not a peer's", where(piece.positions.begin));
  }
  const bool inParts = plan.contract == Contract::AllGather || plan.contract == Contract::AllToAll;
  const int64_t partBytes = std::max<int64_t>(plan.outputChunks * chunk / (inParts ? std::ssize(plan.ranks) : 1), 1);
  for (int64_t position = piece.positions.begin; position < piece.positions.end;
       position += partBytes - position % partBytes) {
    const std::vector<Term> expected = expectedIn(position / partBytes, partBytes);
    if (found == expected) continue;
    const std::string lacking = list(without(expected, found), position);
    const std::string extra = list(without(found, expected), position);
    if (extra.empty()) return fmt::format("{} lacks {}", where(position), lacking);
    if (lacking.empty()) return fmt::format("{} also has {}", where(position), extra);
    return fmt::format("{} has {} in place of {}", where(position), extra, lacking);
  }
  return {};
}

}  // namespace plan
MSCCLPP_NAMESPACE_END
