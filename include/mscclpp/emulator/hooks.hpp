// SPDX-License-Identifier: MIT
// What the emulator twins of the PTX wrappers call. Apart from dynamicSharedMemory, host threads may call these too.
#pragma once

#include <mscclpp/config.hpp>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace mscclpp::emulator {

namespace detail {

/// Non-zero while seeded delays or traffic counting need to see every access.
extern MSCCLPP_API unsigned observers;
/// Whether this block, or host thread, has written something that a sleeping one may be waiting for.
extern MSCCLPP_API __thread bool published;

MSCCLPP_API void observeLoad(const void* address, size_t bytes);
MSCCLPP_API void observeStore(const void* address, size_t bytes);

}  // namespace detail

/// One failed poll of a spin-wait. Lets the block's other threads run; if all are waiting, sleeps for up to 1 ms.
MSCCLPP_API void pause();

/// Ends the sleep of every pause() in this process. For a host thread that has just written what a kernel polls.
MSCCLPP_API void wake();

/// A monotonic clock that all processes of a host share.
MSCCLPP_API uint64_t nanoseconds();

/// A device memory fence.
MSCCLPP_API void fence();

/// The halves of a release in a kernel. The launch fails if a thread ends one that it has not begun since its last
/// block barrier.
MSCCLPP_API void beginRelease();
MSCCLPP_API void requireBegunRelease();

/// Call after an acquire load. ThreadSanitizer ignores fences, so this is what pairs the load with an earlier fence().
MSCCLPP_API void noteAcquire();

/// Call after a load from memory that another rank may own or write.
__attribute__((no_sanitize("thread"))) inline void noteLoad(const void* address, size_t bytes) {
  if (__builtin_expect(__atomic_load_n(&detail::observers, __ATOMIC_RELAXED), 0)) detail::observeLoad(address, bytes);
}

/// Call before a store to memory that another rank may own or read.
__attribute__((no_sanitize("thread"))) inline void noteStore(const void* address, size_t bytes) {
  if (__builtin_expect(__atomic_load_n(&detail::observers, __ATOMIC_RELAXED), 0)) detail::observeStore(address, bytes);
  detail::published = true;
}

/// The running block's dynamic shared memory, which CUDA spells `extern __shared__`. Aligned to 1 KiB.
MSCCLPP_API void* dynamicSharedMemory();

/// The device of the running kernel. Host threads may not call it.
MSCCLPP_API int kernelDevice();

/// The copies that an address in a mapped multicast object stands for, in the order of their devices.
/// Empty for any other address.
MSCCLPP_API std::vector<void*> multicastTargets(const void* address);

}  // namespace mscclpp::emulator
