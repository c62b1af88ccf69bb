// SPDX-License-Identifier: MIT
// Tells the peers that the stream's earlier work on this rank is done, before the kernel does anything else.
#pragma once

#include <mscclpp/builtin/warps.hpp>

#if defined(MSCCLPP_DEVICE_COMPILE)
MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// All threads call this as soon as the earlier kernels have ended. Unless the Context has failed, one warp of the grid
/// calls `tell(index, round)` for each index under `count()`, which ends a release; see arch::beginRelease(). A release
/// takes longer than the rest of a kernel's start, so in a large block it is a warp that has no other part in that.
template <typename Count, typename Tell>
MSCCLPP_DEVICE_INLINE void herald(const CallTicket& ticket, const detail::LaunchCounter& rounds, Count count,
                                  Tell tell) {
  constexpr uint32_t First = 3 * WarpThreads;
  const uint32_t lane = threadIdx.x - (blockDim.x > First + WarpThreads ? First : 0);
  if (blockIdx.x != 0 || lane >= WarpThreads) return;
  const uint64_t round = rounds.read();
  const uint32_t alarm = atomicLoad(&ticket.faults->alarm, memoryOrderRelaxed);
  arch::beginRelease();
  MSCCLPP_NO_UNROLL
  for (uint32_t index = lane; index < count() && alarm == 0; index += smaller(blockDim.x, WarpThreads)) {
    tell(index, round);
  }
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
#endif
