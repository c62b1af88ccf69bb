// SPDX-License-Identifier: MIT
// Random choices that a seed repeats on any machine.
#pragma once

#include <bit>
#include <cstdint>
#include <iterator>

#include "cli/bench/reference.hpp"

namespace mscclpp::cli {

/// SplitMix64. The standard library's distributions differ between its implementations.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(scramble(seed)) {}

  uint64_t roll() { return scramble(state_ += 0x9e3779b97f4a7c15U); }

  /// From `least` to `most`, both included.
  int between(int least, int most) { return least + static_cast<int>(roll() % (most - least + 1)); }
  int below(int limit) { return between(0, limit - 1); }
  bool percent(int chance) { return below(100) < chance; }

  /// Up to `most`, with each power of two as likely as the next.
  size_t size(size_t least, size_t most) {
    const int bits = between(static_cast<int>(std::bit_width(least)), static_cast<int>(std::bit_width(most)));
    const size_t floor = size_t{1} << (bits - 1);
    const size_t drawn = floor + (percent(25) ? 0 : roll() % floor);
    return drawn < most ? drawn : most;
  }

  template <typename Range>
  auto oneOf(const Range& range) {
    return range[roll() % std::size(range)];
  }

 private:
  uint64_t state_;
};

}  // namespace mscclpp::cli
