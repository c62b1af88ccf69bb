// SPDX-License-Identifier: MIT
// Links that accept writes and deliver none, as MSCCLPP_EMULATOR_LOST_WRITES lists them. See docs/emulator.md.
#pragma once

#include <mscclpp/config.hpp>

#include <string>
#include <string_view>

namespace mscclpp::emulator {

/// `path` is "memory", between two devices, or "tcp" or "rdma", between two ranks.
MSCCLPP_API bool losesWrites(std::string_view path, int from, int to);

/// Why the variable is unreadable, or an empty string.
MSCCLPP_API std::string objectionToLostWrites();

}  // namespace mscclpp::emulator
