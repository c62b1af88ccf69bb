// SPDX-License-Identifier: MIT
// Counts what a stress run has done, and shows its progress.
#pragma once

#include <chrono>
#include <set>

#include "cli/stress/script.hpp"

namespace mscclpp::cli {

class Tally {
 public:
  /// Only a tally that `shows` prints.
  Tally(int64_t goal, bool shows) : goal_(goal), shows_(shows) {}

  [[nodiscard]] int64_t calls() const { return calls_; }

  /// Counts one pass. The bar is redrawn ten times a second on a terminal, and elsewhere is a line for each tenth.
  void add(const Script& script);
  void addPoisoning() { ++poisonings_; }
  void addWrap(unsigned bits) { wraps_.insert(bits); }

  /// Ends the bar, and prints the counts.
  void finish() const;

 private:
  using Clock = std::chrono::steady_clock;

  void drawBar(bool onTerminal) const;

  int64_t goal_;
  bool shows_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point drawn_ = start_;
  int64_t calls_ = 0;
  int64_t grouped_ = 0;
  int64_t replayed_ = 0;
  int64_t inPlace_ = 0;
  int64_t inWindow_ = 0;
  int64_t delays_ = 0;
  int64_t poisonings_ = 0;
  std::set<std::string> algorithms_;
  std::set<unsigned> wraps_;
};

}  // namespace mscclpp::cli
