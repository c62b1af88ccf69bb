// SPDX-License-Identifier: MIT
// Makes text from a plan fit for a message.
#pragma once

#include <fmt/core.h>

#include <mscclpp/config.hpp>
#include <string>
#include <string_view>

MSCCLPP_NAMESPACE_BEGIN
namespace plan {

/// One line of at most about `limit` bytes, with no character that a terminal or XML would obey or reject. `text` is
/// UTF-8, as all that the JSON parser lets through is.
inline std::string printable(std::string_view text, size_t limit = 200) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if (i >= limit && (byte & 0xc0) != 0x80) return result + "...";
    const std::string_view rest = text.substr(i);
    if (byte < 0x20 || byte == 0x7f) {
      result += fmt::format("\\u{:04x}", byte);
    } else if (byte == 0xc2 && rest.size() > 1 && static_cast<unsigned char>(rest[1]) < 0xa0) {
      result += fmt::format("\\u{:04x}", static_cast<unsigned char>(text[++i]));
    } else if (rest.starts_with("\xef\xbf\xbe") || rest.starts_with("\xef\xbf\xbf")) {
      result += rest[2] == '\xbe' ? "\\ufffe" : "\\uffff";
      i += 2;
    } else {
      result += text[i];
    }
  }
  return result;
}

}  // namespace plan
MSCCLPP_NAMESPACE_END
