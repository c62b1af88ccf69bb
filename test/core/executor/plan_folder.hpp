// SPDX-License-Identifier: MIT
// A temporary folder that MSCCLPP_PLAN_DIR names, with the log of plans in it.
#pragma once

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "support/checks.hpp"

namespace mscclpp::test {

/// Make it before runRanks.
class PlanFolder {
 public:
  PlanFolder() { std::filesystem::create_directories(path_); }
  ~PlanFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  PlanFolder(const PlanFolder&) = delete;
  PlanFolder& operator=(const PlanFolder&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }
  void add(const std::string& file, const std::string& text) const { std::ofstream(path_ + "/" + file) << text; }
  [[nodiscard]] std::string log() const {
    return (std::ostringstream() << std::ifstream(path_ + "/log").rdbuf()).str();
  }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / ("mscclpp-plans-" + std::to_string(getpid()));
  ScopedEnv folder_{"MSCCLPP_PLAN_DIR", path_};
  ScopedEnv level_{"MSCCLPP_LOG_LEVEL", "INFO"};
  ScopedEnv subsystem_{"MSCCLPP_LOG_SUBSYS", "plan"};
  ScopedEnv file_{"MSCCLPP_LOG_FILE", path_ + "/log"};
};

}  // namespace mscclpp::test
