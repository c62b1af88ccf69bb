// SPDX-License-Identifier: MIT
// What the loader refuses as too large. docs/plan_format.md states the same figures.
#pragma once

#include <cstdint>
#include <mscclpp/config.hpp>

MSCCLPP_NAMESPACE_BEGIN
namespace plan::limits {

inline constexpr uint64_t FileBytes = uint64_t{64} << 20;
inline constexpr uint64_t Nesting = 64;
inline constexpr uint64_t JsonValues = 1 << 23;
inline constexpr uint64_t Ranks = 1024;
inline constexpr uint64_t BlocksOfARank = 4096;
inline constexpr uint64_t BarriersOfARank = 4096;
inline constexpr uint64_t Operations = 1 << 19;
inline constexpr uint64_t Chunks = 1 << 20;
inline constexpr uint64_t Alignment = 1 << 20;
inline constexpr uint64_t ThreadsPerBlock = 1024;

}  // namespace plan::limits
MSCCLPP_NAMESPACE_END
