// SPDX-License-Identifier: MIT
// One rank's run through a script: fills the buffers, issues the calls, and checks every byte in and around them.
#pragma once

#include <span>

#include "cli/bench/timing.hpp"
#include "cli/stress/marks.hpp"
#include "cli/stress/script.hpp"

namespace mscclpp::cli {

class Performance {
 public:
  /// Captures and instantiates the script's graphs. The ranks must meet before the first pass and after the last.
  Performance(const Script& script, const Stage& stage, std::span<const CudaStreamWithFlags> streams, Marker& marker);
  Performance(const Performance&) = delete;
  Performance& operator=(const Performance&) = delete;

  /// `shift` picks the data, and is the same on all ranks. The ranks must meet before the next of these.
  void prepare(size_t shift);

  /// Issues the calls, waits for this rank's streams alone, and checks.
  std::optional<WrongMark> perform();

 private:
  void markCall(int index, size_t position);
  void markGuards(int index, const void* buffer, size_t bytes);
  void markOutput(int index, size_t position);

  void issue(const Step& step) const;
  void issue(const ScriptedCall& scripted, Collectives& collectives) const;

  const Script& script_;
  const Stage& stage_;
  std::span<const CudaStreamWithFlags> streams_;
  Marker& marker_;
  int rank_;
  int ranks_;
  std::vector<Batch> batches_;  ///< One for each step.
  std::vector<Mark> before_;
  std::vector<Mark> after_;
};

}  // namespace mscclpp::cli
