// SPDX-License-Identifier: MIT
// Turns JSON into a Plan.
#pragma once

#include "core/plan/load/json.hpp"
#include "core/plan/plan.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {

/// Throws Error(InvalidArgument) with the origin, the JSON path and the cause.
Plan loadPlan(std::string_view json, const std::string& origin);

/// Reads one block of `rank`. All ranks' sizes and channels are in `plan` already. Adds the block's barriers to its
/// rank, and its operations to the count in `operations`.
Block loadBlock(const JsonValue& json, Plan& plan, int rank, uint64_t& operations);

uint64_t fingerprintOf(const Plan& plan);

inline BufferKind bufferKindOf(const JsonValue& json) {
  return static_cast<BufferKind>(json.oneOf(BufferNames, "buffer type"));
}

inline ChannelKind channelKindOf(const JsonValue& json) {
  return static_cast<ChannelKind>(json.oneOf(ChannelNames, "channel type"));
}

/// How a peer's buffer is reached.
inline ChannelKind accessKindOf(const JsonValue& json) {
  return static_cast<ChannelKind>(json.oneOf(std::span(ChannelNames).first(2), "access channel type"));
}

}  // namespace plan
MSCCLPP_NAMESPACE_END
