// SPDX-License-Identifier: MIT
#include "cli/stress/tally.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

namespace mscclpp::cli {

void Tally::add(const Script& script) {
  const int64_t before = calls_;
  calls_ += std::ssize(script.calls);
  if (!shows_) return;
  for (const Step& step : script.steps) {
    const auto calls = static_cast<int64_t>(step.end - step.begin);
    grouped_ += step.grouped ? calls : 0;
    replayed_ += step.captured ? calls : 0;
    delays_ += step.lateRank >= 0 ? 1 : 0;
  }
  for (const ScriptedCall& scripted : script.calls) {
    inPlace_ += scripted.inPlace ? 1 : 0;
    inWindow_ += scripted.inWindow ? 1 : 0;
    algorithms_.insert(scripted.algorithm);
  }
  const bool onTerminal = isatty(STDERR_FILENO) != 0;
  if (onTerminal ? Clock::now() - drawn_ > std::chrono::milliseconds(100) : 10 * calls_ / goal_ > 10 * before / goal_) {
    drawn_ = Clock::now();
    drawBar(onTerminal);
  }
}

void Tally::drawBar(bool onTerminal) const {
  constexpr int64_t Width = 40;
  const double seconds = std::chrono::duration<double>(Clock::now() - start_).count();
  fmt::print(stderr, "[{:.<{}}] {:3}%  {} calls, {:.1f} s{}", std::string(Width * calls_ / goal_, '#'), Width,
             100 * calls_ / goal_, calls_, seconds, onTerminal ? '\r' : '\n');
}

void Tally::finish() const {
  if (!shows_) return;
  if (isatty(STDERR_FILENO) != 0) {
    drawBar(true);
    std::fputc('\n', stderr);
  }
  std::string wraps;
  for (const unsigned bits : wraps_) wraps += fmt::format("{}2^{}", wraps.empty() ? "" : ", ", bits);
  fmt::print("Calls:    {} by {} algorithms; {} in groups, {} in graphs, {} in place, {} in windows\n", calls_,
             algorithms_.size(), grouped_, replayed_, inPlace_, inWindow_);
  fmt::print("Upsets:   {} delays, {} poisonings of scratch, counters started just below {}\n", delays_, poisonings_,
             wraps);
}

}  // namespace mscclpp::cli
