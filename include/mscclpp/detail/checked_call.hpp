// SPDX-License-Identifier: MIT
// What the check of a call's arguments finds out on the way, for a front end that would otherwise ask again.
#pragma once

#include <mscclpp/collective_call.hpp>

MSCCLPP_NAMESPACE_BEGIN
namespace detail {

struct CheckedBuffers {
  BufferSizes sizes;
  bool inPlace;
};

/// checkArguments(), bufferSizes() and isInPlace() at once.
MSCCLPP_API CheckedBuffers checkCall(const CollectiveCall& call, int rank, int ranks);

}  // namespace detail
MSCCLPP_NAMESPACE_END
