// SPDX-License-Identifier: MIT
// The kernel of the check of peer memory.
#pragma once

#include <cstdint>
#include <mscclpp/gpu.hpp>

MSCCLPP_NAMESPACE_BEGIN
namespace links {

/// Queues `*to = *from ^ mark`, with the accesses that the protocols use.
void launchPeerWrite(const uint64_t* from, uint64_t* to, uint64_t mark, cudaStream_t stream);

}  // namespace links
MSCCLPP_NAMESPACE_END
