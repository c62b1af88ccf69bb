// SPDX-License-Identifier: MIT
// A directory for a job's dumps, and what tests ask of it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "ext/front/helpers.hpp"

namespace mscclpp::test {

std::string readFile(const std::filesystem::path& path);
void writeFile(const std::filesystem::path& path, const std::string& text);

/// The lines of `text` that contain `part`. A dump has one for each entry and each wait.
std::vector<std::string> linesWith(const std::string& text, const std::string& part);

/// Sets MSCCLPP_DUMP_DIR, so make it before runRanks.
class Stage {
 public:
  Stage();
  ~Stage();
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;

  [[nodiscard]] std::filesystem::path dumps() const { return root_ / "dumps"; }
  [[nodiscard]] std::filesystem::path scratch(const std::string& name) const { return root_ / name; }

  /// The paths of the dumps so far, in the order of their names.
  [[nodiscard]] std::vector<std::filesystem::path> files() const;
  void awaitDumps(size_t count) const;

  /// Cues between ranks, which unlike a barrier work while some are dead or stopped.
  void post(const std::string& cue) const;
  void await(const std::string& cue) const;

  /// Returns once a kernel of `comm` is stuck, and posts that for awaitStuck(). The dumps that show it go to
  /// scratch("live").
  void getStuck(const Collectives& comm) const;
  void awaitStuck(std::initializer_list<int> ranks) const;

  /// Expects `mscclpp diagnose` to give one verdict, which contains all of `parts`.
  static void expectVerdict(const std::filesystem::path& path, const std::vector<std::string>& parts);

 private:
  std::filesystem::path root_;
  ScopedEnv variable_;
};

}  // namespace mscclpp::test
