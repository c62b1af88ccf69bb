// SPDX-License-Identifier: MIT
#include "core/plan/load/json.hpp"

#include <fmt/core.h>

#include <mscclpp/errors.hpp>

#include "core/plan/printable.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {
namespace {

constexpr size_t QuotedBytes = 60;

}  // namespace

JsonValue JsonDocument::root() const { return {this, 0}; }

std::string JsonDocument::pathOf(uint32_t node) const {
  if (node == 0) return "$";
  const uint32_t parent = nodes_[node].parent;
  if (nodes_[parent].kind == Kind::Object) return pathOf(parent) + "." + printable(view(nodes_[node].key), QuotedBytes);
  size_t position = 0;
  for (uint32_t sibling = parent + 1; sibling != node; sibling = nodes_[sibling].end) ++position;
  return fmt::format("{}[{}]", pathOf(parent), position);
}

void JsonDocument::refuse(const std::string& path, const std::string& cause) const {
  throw Error(fmt::format("{}: {}: {}", origin_, path, cause), ErrorCode::InvalidArgument);
}

void JsonValue::refuse(const std::string& cause) const { document_->refuse(document_->pathOf(index_), cause); }

std::string JsonValue::description() const {
  using Kind = JsonDocument::Kind;
  switch (node().kind) {
    case Kind::Null:
      return "null";
    case Kind::Boolean:
      return node().number != 0 ? "true" : "false";
    case Kind::Whole:
      return std::to_string(node().number);
    case Kind::OtherNumber:
      return printable(document_->view(node().text), QuotedBytes);
    case Kind::String:
      return fmt::format("the string \"{}\"", printable(document_->view(node().text), QuotedBytes));
    case Kind::Array:
      return "an array";
    default:
      return "an object";
  }
}

void JsonValue::expect(JsonDocument::Kind kind, std::string_view expected) const {
  if (node().kind != kind) refuse(fmt::format("expected {}, but found {}", expected, description()));
}

std::optional<JsonValue> JsonValue::find(std::string_view key) const {
  expect(JsonDocument::Kind::Object, "an object");
  std::optional<JsonValue> found;
  for (uint32_t child = index_ + 1; child != node().end; child = document_->nodes_[child].end) {
    if (document_->view(document_->nodes_[child].key) != key) continue;
    if (found) found->refuse("the key appears twice");
    found = JsonValue(document_, child);
  }
  return found;
}

JsonValue JsonValue::operator[](std::string_view key) const {
  const std::optional<JsonValue> found = find(key);
  if (!found) refuse(fmt::format("the key \"{}\" is missing", key));
  return *found;
}

std::vector<JsonValue> JsonValue::items(uint64_t limit, std::string_view what) const {
  expect(JsonDocument::Kind::Array, "an array");
  if (node().number > limit) refuse(fmt::format("{} {} are more than the limit of {}", node().number, what, limit));
  std::vector<JsonValue> result;
  result.reserve(node().number);
  for (uint32_t child = index_ + 1; child != node().end; child = document_->nodes_[child].end) {
    result.push_back(JsonValue(document_, child));
  }
  return result;
}

bool JsonValue::boolean() const {
  expect(JsonDocument::Kind::Boolean, "true or false");
  return node().number != 0;
}

std::string_view JsonValue::string() const {
  expect(JsonDocument::Kind::String, "a string");
  return document_->view(node().text);
}

uint64_t JsonValue::whole(uint64_t lowest, uint64_t highest) const {
  if (node().kind != JsonDocument::Kind::Whole || node().number < lowest || node().number > highest) {
    const std::string end = highest == UINT64_MAX ? "" : fmt::format(" to {}", highest);
    refuse(fmt::format("expected a whole number from {}{}, but found {}", lowest, end, description()));
  }
  return node().number;
}

int JsonValue::position(size_t count, std::string_view what) const {
  const uint64_t value = whole();
  if (value >= count) refuse(fmt::format("{} is out of range for {}, of which there are {}", value, what, count));
  return static_cast<int>(value);
}

size_t JsonValue::oneOf(std::span<const std::string_view> names, std::string_view what) const {
  const std::string_view value = string();
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] == value) return i;
  }
  std::string known;
  for (const std::string_view name : names) known += fmt::format("{}{}", known.empty() ? "" : ", ", name);
  refuse(fmt::format("unknown {} \"{}\"; known are {}", what, printable(value, QuotedBytes), known));
}

}  // namespace plan
MSCCLPP_NAMESPACE_END
