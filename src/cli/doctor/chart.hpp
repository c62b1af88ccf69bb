// SPDX-License-Identifier: MIT
// What the doctor has found, and what it advises.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace mscclpp::cli {

struct Chart {
  /// A row of the table. The label is left out where the row above has the same.
  void note(std::string_view label, std::string_view text);

  /// The same advice is kept once.
  void advise(const std::string& text);

  /// Advice about something that is broken.
  void prescribe(const std::string& text) {
    advise(text);
    faulty = true;
  }

  std::string rows;
  std::string lastLabel;
  std::vector<std::string> advice;
  bool faulty = false;
};

}  // namespace mscclpp::cli
