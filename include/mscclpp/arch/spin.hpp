// SPDX-License-Identifier: MIT
// What a spinning thread needs of the machine, each beside its emulator twin.
#pragma once

#include <cstdint>
#include <mscclpp/gpu.hpp>

#if defined(MSCCLPP_DEVICE_COMPILE)
MSCCLPP_NAMESPACE_BEGIN
namespace arch {

/// How many failed polls pass between two looks at the deadline: some 20 microseconds on a GPU, so that a wait for a
/// punctual peer never looks. A failed poll on the emulator already sleeps.
inline constexpr uint32_t PollsPerCheck = OnEmulator ? 8 : 64;

/// Called after each failed poll.
MSCCLPP_DEVICE_INLINE void pause() {
#if !defined(__CUDACC__)
  emulator::pause();
#endif
}

/// A clock that all threads of a device share.
MSCCLPP_DEVICE_INLINE uint64_t nanoseconds() {
#if defined(__CUDACC__)
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
#else
  return emulator::nanoseconds();
#endif
}

/// A relaxed store of that clock to global memory, for the host to read.
MSCCLPP_DEVICE_INLINE void storeClock(uint64_t* address) {  // NOLINT(readability-non-const-parameter)
#if defined(__CUDACC__)
  asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(__cvta_generic_to_global(address)), "l"(nanoseconds()));
#else
  __atomic_store_n(address, nanoseconds(), __ATOMIC_RELAXED);
#endif
}

}  // namespace arch
MSCCLPP_NAMESPACE_END
#endif
