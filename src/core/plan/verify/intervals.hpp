// SPDX-License-Identifier: MIT
// Sets of bytes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <mscclpp/config.hpp>
#include <span>
#include <vector>

MSCCLPP_NAMESPACE_BEGIN
namespace plan {

struct Interval {
  int64_t begin = 0;
  int64_t end = 0;

  [[nodiscard]] bool empty() const { return begin >= end; }
  [[nodiscard]] Interval shifted(int64_t by) const { return {begin + by, end + by}; }
  [[nodiscard]] Interval operator&(Interval other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
};

class IntervalSet {
 public:
  /// The members that overlap or touch `range`.
  [[nodiscard]] std::span<const Interval> near(Interval range) const {
    const auto first =
        std::partition_point(parts_.begin(), parts_.end(), [&](Interval x) { return x.end < range.begin; });
    return {first, std::partition_point(first, parts_.end(), [&](Interval x) { return x.begin <= range.end; })};
  }

  /// The first part of `range` that is not in the set. It is empty if there is none.
  [[nodiscard]] Interval firstGap(Interval range) const {
    for (const Interval part : near(range)) {
      if (part.begin > range.begin) return {range.begin, part.begin};
      range.begin = part.end;
    }
    return range;
  }

  [[nodiscard]] bool contains(Interval range) const { return firstGap(range).empty(); }

  void add(Interval range) {
    if (range.empty()) return;
    const std::span<const Interval> touched = near(range);
    const auto first = parts_.begin() + (touched.data() - parts_.data());
    if (touched.empty()) {
      parts_.insert(first, range);
      return;
    }
    *first = {std::min(range.begin, touched.front().begin), std::max(range.end, touched.back().end)};
    parts_.erase(first + 1, first + std::ssize(touched));
  }

 private:
  std::vector<Interval> parts_;  ///< Ascending, and none touches the next.
};

}  // namespace plan
MSCCLPP_NAMESPACE_END
