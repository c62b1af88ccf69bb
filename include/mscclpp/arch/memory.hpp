// SPDX-License-Identifier: MIT
// Loads and stores, each beside its emulator twin. The twins are also where the emulator counts traffic.
#pragma once

#include <cstdint>
#include <mscclpp/arch/atomic.hpp>

MSCCLPP_NAMESPACE_BEGIN
namespace arch {

/// Whether 16 bytes can be moved in one single-copy-atomic access at system scope, which takes CUDA 12.4.
#if defined(MSCCLPP_EMULATOR) || CUDART_VERSION >= 12040
inline constexpr bool HasAtomic128 = true;
#else
inline constexpr bool HasAtomic128 = false;
#endif

/// Two 64-bit words that are moved by one instruction.
struct alignas(16) WordPair {
  uint64_t first;
  uint64_t second;
};

#if defined(MSCCLPP_DEVICE_COMPILE)

/// An ordinary load, from any address space.
template <typename V>
MSCCLPP_DEVICE_INLINE V load(const void* address) {
  V value = *static_cast<const V*>(address);
#if !defined(__CUDACC__)
  emulator::noteLoad(address, sizeof(V));
#endif
  return value;
}

/// An ordinary store, to any address space.
template <typename V>
MSCCLPP_DEVICE_INLINE void store(void* address, const V& value) {
#if !defined(__CUDACC__)
  emulator::noteStore(address, sizeof(V));
#endif
  *static_cast<V*>(address) = value;
}

/// An ordinary load of 16 bits of global memory if it `isWanted`, and else 0. It never becomes a branch, which would
/// keep it from being in flight with others.
MSCCLPP_DEVICE_INLINE uint32_t loadHalfIf(bool isWanted, const void* address) {
#if defined(__CUDACC__)
  uint32_t half = 0;
  asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %2, 0; @wanted ld.global.u16 %0, [%1]; }"
               : "+r"(half)
               : "l"(__cvta_generic_to_global(address)), "r"(static_cast<uint32_t>(isWanted))
               : "memory");
  return half;
#else
  return isWanted ? load<uint16_t>(address) : 0;
#endif
}

/// An ordinary load of global memory that another block or GPU wrote and that is read once: it skips L1.
MSCCLPP_DEVICE_INLINE uint4 loadOnce(const void* address) {
#if defined(__CUDACC__)
  return __ldcg(static_cast<const uint4*>(address));
#else
  return load<uint4>(address);
#endif
}

/// An ordinary store to global memory that another block or GPU will read soon.
MSCCLPP_DEVICE_INLINE void storeForPeer(void* address, uint4 value) {
#if defined(__CUDACC__)
  __stcg(static_cast<uint4*>(address), value);
#else
  store(address, value);
#endif
}

/// An ordinary load of global memory that streams past: the first to leave the cache.
MSCCLPP_DEVICE_INLINE uint4 loadStreaming(const void* address) {
#if defined(__CUDACC__)
  return __ldcs(static_cast<const uint4*>(address));
#else
  return load<uint4>(address);
#endif
}

/// An ordinary store to global memory that streams past: the first to leave the cache.
template <typename V>
MSCCLPP_DEVICE_INLINE void storeStreaming(void* address, V value) {
#if defined(__CUDACC__)
  __stcs(static_cast<V*>(address), value);
#else
  store(address, value);
#endif
}

/// Two relaxed system-scope loads. Each word is atomic; the pair is not.
MSCCLPP_DEVICE_INLINE WordPair loadWordsRelaxed(const WordPair* address) {
  WordPair value{};
#if defined(__CUDACC__)
  asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
               : "=l"(value.first), "=l"(value.second)
               : "l"(__cvta_generic_to_global(address))
               : "memory");
#else
  value.first = atomicLoad(&address->first, memoryOrderRelaxed);
  value.second = atomicLoad(&address->second, memoryOrderRelaxed);
#endif
  return value;
}

/// Two relaxed system-scope stores. Each word is atomic; the pair is not.
MSCCLPP_DEVICE_INLINE void storeWordsRelaxed(WordPair* address, WordPair value) {
#if defined(__CUDACC__)
  asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};" ::"l"(__cvta_generic_to_global(address)),
               "l"(value.first), "l"(value.second)
               : "memory");
#else
  atomicStore(&address->first, value.first, memoryOrderRelaxed);
  atomicStore(&address->second, value.second, memoryOrderRelaxed);
#endif
}

// The twins of the 128-bit accesses write `second` last and read it first. So whoever sees a new `second` sees its
// `first`, which is all that a reader can tell while the writer waits for it. The ordering is kept out of
// ThreadSanitizer's sight, since on a GPU these accesses order nothing else.
#if !defined(__CUDACC__)
inline void orderHalves() {
#if defined(__x86_64__)
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
#else
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}
#endif

/// One relaxed system-scope load of 16 bytes. Without HasAtomic128 only each word is atomic.
MSCCLPP_DEVICE_INLINE WordPair loadPairRelaxed(const WordPair* address) {
  WordPair value{};
#if !defined(__CUDACC__)
  value.second = atomicLoad(&address->second, memoryOrderRelaxed);
  orderHalves();
  value.first = atomicLoad(&address->first, memoryOrderRelaxed);
#elif CUDART_VERSION >= 12040
  asm volatile("{ .reg .b128 pair; ld.relaxed.sys.global.b128 pair, [%2]; mov.b128 {%0, %1}, pair; }"
               : "=l"(value.first), "=l"(value.second)
               : "l"(__cvta_generic_to_global(address))
               : "memory");
#else
  value = loadWordsRelaxed(address);
#endif
  return value;
}

/// One relaxed system-scope store of 16 bytes. Without HasAtomic128 only each word is atomic.
MSCCLPP_DEVICE_INLINE void storePairRelaxed(WordPair* address, WordPair value) {
#if !defined(__CUDACC__)
  atomicStore(&address->first, value.first, memoryOrderRelaxed);
  orderHalves();
  atomicStore(&address->second, value.second, memoryOrderRelaxed);
#elif CUDART_VERSION >= 12040
  asm volatile("{ .reg .b128 pair; mov.b128 pair, {%1, %2}; st.relaxed.sys.global.b128 [%0], pair; }" ::"l"(
                   __cvta_generic_to_global(address)),
               "l"(value.first), "l"(value.second)
               : "memory");
#else
  storeWordsRelaxed(address, value);
#endif
}

#endif

}  // namespace arch
MSCCLPP_NAMESPACE_END
