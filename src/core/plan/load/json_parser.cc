// SPDX-License-Identifier: MIT
// Builds a JsonDocument from nlohmann's parser events, which lets a limit stop the parse where it is passed.
#include <fmt/core.h>
#include <iconv.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/plan/limits.hpp"
#include "core/plan/load/json.hpp"
#include "core/plan/printable.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {
namespace {

/// What Windows' shells and editors save as "Unicode".
std::optional<std::string> fromUtf16(std::string bytes) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  std::string text(bytes.size() * 2, '\0');
  char* from = bytes.data();
  char* to = text.data();
  size_t left = bytes.size();
  size_t room = text.size();
  iconv(converter, &from, &left, &to, &room);
  iconv_close(converter);
  text.resize(text.size() - room);
  return left == 0 ? std::optional(std::move(text)) : std::nullopt;
}

/// The parser's message, without its own error number and without the input that it quotes, which may be any bytes.
std::string causeOf(const std::exception& error) {
  std::string cause = error.what();
  if (const size_t tag = cause.find("] "); tag != std::string::npos) cause.erase(0, tag + 2);
  return printable(cause.substr(0, cause.find("; last read")));
}

}  // namespace

// NOLINTBEGIN(readability-convert-member-functions-to-static): nlohmann calls them on an object.
class JsonDocument::Builder {
 public:
  explicit Builder(JsonDocument& document) : document_(document), nodes_(document.nodes_) {}

  bool null() { return add(Kind::Null); }
  bool boolean(bool value) { return add(Kind::Boolean, value ? 1 : 0); }
  bool number_unsigned(uint64_t value) { return add(Kind::Whole, value); }
  bool number_integer(int64_t value) {
    return value >= 0 ? add(Kind::Whole, value) : add(Kind::OtherNumber, 0, keep(std::to_string(value)));
  }
  bool number_float(double value, const std::string& written) {
    constexpr double TwoTo64 = 0x1p64;
    if (value < 0 || value > TwoTo64 || std::floor(value) != value) return add(Kind::OtherNumber, 0, keep(written));
    return add(Kind::Whole, value == TwoTo64 ? UINT64_MAX : static_cast<uint64_t>(value));
  }
  bool string(const std::string& value) { return add(Kind::String, 0, keep(value)); }
  bool binary(const nlohmann::json::binary_t&) { return false; }
  bool key(const std::string& name) {
    key_ = keep(name);
    return true;
  }
  bool start_object(size_t) { return open(Kind::Object); }
  bool start_array(size_t) { return open(Kind::Array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  bool parse_error(size_t, const std::string&, const std::exception& error) {
    refuseHere("not valid JSON: " + causeOf(error));
  }

 private:
  Text keep(const std::string& text) {
    const auto start = static_cast<uint32_t>(document_.strings_.size());
    document_.strings_ += text;
    return {start, static_cast<uint32_t>(text.size())};
  }

  bool add(Kind kind, uint64_t number = 0, Text text = {0, 0}) {
    if (nodes_.size() == limits::JsonValues) {
      refuseHere(fmt::format("more than the limit of {} JSON values", limits::JsonValues));
    }
    const uint32_t parent = open_.empty() ? 0 : open_.back();
    if (!open_.empty()) ++nodes_[parent].number;
    nodes_.push_back({number, key_, text, parent, static_cast<uint32_t>(nodes_.size() + 1), kind});
    return true;
  }

  bool open(Kind kind) {
    if (open_.size() == limits::Nesting) {
      refuseHere(fmt::format("nested more deeply than the limit of {} levels", limits::Nesting));
    }
    add(kind);
    open_.push_back(static_cast<uint32_t>(nodes_.size() - 1));
    return true;
  }

  bool close() {
    nodes_[open_.back()].end = static_cast<uint32_t>(nodes_.size());
    open_.pop_back();
    return true;
  }

  [[noreturn]] void refuseHere(const std::string& cause) const {
    document_.refuse(document_.pathOf(open_.empty() ? 0 : open_.back()), cause);
  }

  JsonDocument& document_;
  std::vector<Node>& nodes_;
  std::vector<uint32_t> open_;
  Text key_;
};
// NOLINTEND(readability-convert-member-functions-to-static)

JsonDocument::JsonDocument(std::string_view text, std::string origin) : origin_(std::move(origin)) {
  if (text.size() > limits::FileBytes) {
    refuse("$", fmt::format("larger than the limit of {} MiB", limits::FileBytes >> 20));
  }
  std::optional<std::string> converted;
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    converted = fromUtf16(std::string(text));
    if (!converted) refuse("$", "starts like UTF-16, but cannot be read as that; save it as UTF-8");
    text = *converted;
  }
  // The parser would take a NUL for the end of the file.
  if (const size_t nul = text.find('\0'); nul != std::string_view::npos) {
    refuse("$", fmt::format("not valid JSON: byte {} is NUL", nul));
  }
  Builder builder(*this);
  nlohmann::json::sax_parse(text.begin(), text.end(), &builder);
}

}  // namespace plan
MSCCLPP_NAMESPACE_END
