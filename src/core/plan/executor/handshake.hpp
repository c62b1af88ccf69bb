// SPDX-License-Identifier: MIT
// Many plans open with signals and waits that only say that a peer's kernel has started. Entering the call says the
// same of every rank on the host, so the executor can leave them out.
#pragma once

#include "core/plan/plan.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace execution {

/// How many of a block's first operations only signal, wait or synchronise on memory channels.
size_t handshakeLength(const plan::Block& block);

/// Whether those are the first signals and waits of their links, and as many of each. Without them, every later wait
/// then still pairs with the same signal.
bool handshakesPairUp(const plan::Plan& plan);

}  // namespace execution
MSCCLPP_NAMESPACE_END
