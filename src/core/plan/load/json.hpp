// SPDX-License-Identifier: MIT
// A parsed JSON document whose values know their paths, so that every refusal can say where.
#pragma once

#include <cstdint>
#include <mscclpp/config.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

MSCCLPP_NAMESPACE_BEGIN
namespace plan {

class JsonValue;

class JsonDocument {
 public:
  /// Throws Error(InvalidArgument) if `text` is not JSON or exceeds a limit.
  JsonDocument(std::string_view text, std::string origin);

  [[nodiscard]] JsonValue root() const;

 private:
  friend class JsonValue;
  class Builder;

  enum class Kind : uint8_t { Null, Boolean, Whole, OtherNumber, String, Array, Object };

  /// A piece of `strings_`.
  struct Text {
    uint32_t start = 0;
    uint32_t length = 0;
  };

  /// Nodes lie in document order, so a node's descendants are those up to its `end`.
  struct Node {
    uint64_t number = 0;  ///< A boolean, a whole number from 0, or the number of children.
    Text key;
    Text text;  ///< A string, or a number that is not plain, as written.
    uint32_t parent = 0;
    uint32_t end = 0;
    Kind kind = Kind::Null;
  };

  [[nodiscard]] std::string_view view(Text text) const {
    return std::string_view(strings_).substr(text.start, text.length);
  }
  [[nodiscard]] std::string pathOf(uint32_t node) const;
  [[noreturn]] void refuse(const std::string& path, const std::string& cause) const;

  std::string origin_;
  std::string strings_;
  std::vector<Node> nodes_;
};

/// Each accessor throws Error(InvalidArgument), with the origin and the path, if the value is not what it asks for.
class JsonValue {
 public:
  [[nodiscard]] JsonValue operator[](std::string_view key) const;
  [[nodiscard]] std::optional<JsonValue> find(std::string_view key) const;

  /// `what` names the items in the refusal of more than `limit`.
  [[nodiscard]] std::vector<JsonValue> items(uint64_t limit = UINT64_MAX, std::string_view what = {}) const;

  [[nodiscard]] bool boolean() const;
  [[nodiscard]] bool isString() const { return node().kind == JsonDocument::Kind::String; }
  [[nodiscard]] std::string_view string() const;

  /// `4.0` and `4e0` count as 4. 2^64 counts as 2^64 - 1, which is what it was before a tool rounded it.
  [[nodiscard]] uint64_t whole(uint64_t lowest = 0, uint64_t highest = UINT64_MAX) const;

  /// A position among `count` things, which `what` names, as in "the plan's ranks".
  [[nodiscard]] int position(size_t count, std::string_view what) const;

  /// The string's position among `names`.
  [[nodiscard]] size_t oneOf(std::span<const std::string_view> names, std::string_view what) const;

  [[noreturn]] void refuse(const std::string& cause) const;

 private:
  friend class JsonDocument;

  JsonValue(const JsonDocument* document, uint32_t index) : document_(document), index_(index) {}

  [[nodiscard]] const JsonDocument::Node& node() const { return document_->nodes_[index_]; }
  [[nodiscard]] std::string description() const;
  void expect(JsonDocument::Kind kind, std::string_view expected) const;

  const JsonDocument* document_;
  uint32_t index_;
};

}  // namespace plan
MSCCLPP_NAMESPACE_END
