// SPDX-License-Identifier: MIT
// Fetches a block's instructions while it waits for its peers.
#pragma once

#include <mscclpp/arch/arithmetic.hpp>
#include <mscclpp/builtin/warps.hpp>

#if defined(MSCCLPP_DEVICE_COMPILE)
MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// The warp that rehearses, and the start of a block's work that gives it one row.
inline constexpr uint32_t RehearsingWarp = 2;
inline constexpr uint32_t RehearsedBytes = (RehearsingWarp + 1) * RowBytes;

/// All threads of a block call this. Once `begin()` has returned true, it calls `work(true)`.
///
/// Instructions are fetched cold, at some 5 ns each. So while `begin` waits for the peers, a warp that has nothing to
/// do for it rehearses `work(false)`, which must touch no global memory. It is a loop so that both run the same code.
template <typename Begin, typename Work>
MSCCLPP_DEVICE_INLINE bool withRehearsal(bool rehearses, Begin begin, Work work) {
  const bool isIdle = warpInBlock() == RehearsingWarp && warpsInBlock() > RehearsingWarp + 1;
  MSCCLPP_NO_UNROLL
  for (uint32_t counts = rehearses && isIdle ? 0 : 1;; counts = 1) {
    if (arch::opaque(counts) != 0 && !begin()) return false;
    work(arch::opaque(counts) != 0);
    if (arch::opaque(counts) != 0) return true;
  }
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
#endif
