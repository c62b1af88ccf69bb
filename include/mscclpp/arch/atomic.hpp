// SPDX-License-Identifier: MIT
// Scoped atomics and fences, each beside its emulator twin.
#pragma once

#include <cstdint>
#include <mscclpp/gpu.hpp>
#include <type_traits>

#if defined(__CUDACC__)
#include <cuda/atomic>
#endif

#if defined(MSCCLPP_DEVICE_COMPILE)
MSCCLPP_NAMESPACE_BEGIN

#if defined(__CUDACC__)
using MemoryOrder = cuda::memory_order;
using MemoryScope = cuda::thread_scope;
// NOLINTBEGIN(readability-identifier-naming): these spellings are part of the MSCCL++ API.
constexpr MemoryOrder memoryOrderRelaxed = cuda::memory_order_relaxed;
constexpr MemoryOrder memoryOrderAcquire = cuda::memory_order_acquire;
constexpr MemoryOrder memoryOrderRelease = cuda::memory_order_release;
constexpr MemoryOrder memoryOrderAcqRel = cuda::memory_order_acq_rel;
constexpr MemoryOrder memoryOrderSeqCst = cuda::memory_order_seq_cst;
constexpr MemoryScope scopeSystem = cuda::thread_scope_system;
constexpr MemoryScope scopeDevice = cuda::thread_scope_device;
#else
using MemoryOrder = int;
using MemoryScope = int;
constexpr MemoryOrder memoryOrderRelaxed = __ATOMIC_RELAXED;
constexpr MemoryOrder memoryOrderAcquire = __ATOMIC_ACQUIRE;
constexpr MemoryOrder memoryOrderRelease = __ATOMIC_RELEASE;
constexpr MemoryOrder memoryOrderAcqRel = __ATOMIC_ACQ_REL;
constexpr MemoryOrder memoryOrderSeqCst = __ATOMIC_SEQ_CST;
constexpr MemoryScope scopeSystem = 0;
constexpr MemoryScope scopeDevice = 1;
#endif
// NOLINTEND(readability-identifier-naming)

template <typename V, MemoryScope Scope = scopeSystem>
MSCCLPP_DEVICE_INLINE V atomicLoad(const V* address, MemoryOrder order) {
#if defined(__CUDACC__)
  return cuda::atomic_ref<V, Scope>(*const_cast<V*>(address)).load(order);
#else
  V value;
  __atomic_load(address, &value, order);
  emulator::noteLoad(address, sizeof(V));  // NOLINT(bugprone-sizeof-expression): V may be a pointer.
  if (order != memoryOrderRelaxed) emulator::noteAcquire();
  return value;
#endif
}

template <typename V, MemoryScope Scope = scopeSystem>
MSCCLPP_DEVICE_INLINE void atomicStore(V* address, std::common_type_t<V> value, MemoryOrder order) {
#if defined(__CUDACC__)
  cuda::atomic_ref<V, Scope>(*address).store(value, order);
#else
  emulator::noteStore(address, sizeof(V));
  __atomic_store(address, &value, order);
#endif
}

/// Writes `desired` if the word holds `expected`. Returns what the word held before. Acquires and releases.
template <typename V, MemoryScope Scope = scopeSystem>
MSCCLPP_DEVICE_INLINE V atomicCompareAndSwap(V* address, std::common_type_t<V> expected,
                                             std::common_type_t<V> desired) {
#if defined(__CUDACC__)
  cuda::atomic_ref<V, Scope>(*address).compare_exchange_strong(expected, desired, memoryOrderAcqRel);
#else
  emulator::noteStore(address, sizeof(V));
  __atomic_compare_exchange(address, &expected, &desired, false, memoryOrderAcqRel, memoryOrderAcquire);
#endif
  return expected;
}

/// Adds `value` and returns what the word held before.
template <typename V, MemoryScope Scope = scopeSystem>
MSCCLPP_DEVICE_INLINE V atomicFetchAdd(V* address, std::common_type_t<V> value, MemoryOrder order) {
#if defined(__CUDACC__)
  return cuda::atomic_ref<V, Scope>(*address).fetch_add(value, order);
#else
  emulator::noteStore(address, sizeof(V));
  if constexpr (std::is_integral_v<V>) {
    return __atomic_fetch_add(address, value, order);
  } else {
    V seen = atomicLoad(address, memoryOrderRelaxed);
    V sum = seen + value;
    while (!__atomic_compare_exchange(address, &seen, &sum, true, order, memoryOrderRelaxed)) sum = seen + value;
    return seen;
  }
#endif
}

namespace arch {

/// A relaxed, device-scope add to global memory that does not wait for the old value.
MSCCLPP_DEVICE_INLINE void addAndForget(uint64_t* address, uint64_t value) {
#if defined(__CUDACC__)
  asm volatile("red.relaxed.gpu.global.add.u64 [%0], %1;" ::"l"(__cvta_generic_to_global(address)), "l"(value)
               : "memory");
#else
  atomicFetchAdd(address, value, memoryOrderRelaxed);
#endif
}

/// The same in a one-dimensional block, returning the old value. Unlike atomicFetchAdd, it does not wait until that
/// value is used.
MSCCLPP_DEVICE_INLINE uint64_t fetchAddGlobal(uint64_t* address, uint64_t value) {
#if defined(__CUDACC__)
  uint64_t old;
  // Given one address for the whole warp, the assembler would gather the threads' adds and wait to share out the
  // result.
  asm volatile("atom.relaxed.gpu.global.add.u64 %0, [%1], %2;"
               : "=l"(old)
               : "l"(__cvta_generic_to_global(address + threadIdx.y)), "l"(value)
               : "memory");
  return old;
#else
  return atomicFetchAdd(address, value, memoryOrderRelaxed);
#endif
}

/// The first half of a system-scope release. Loads that were started before it travel meanwhile, and may decide whether
/// and how the same thread ends it. Only accesses before this half are released.
MSCCLPP_DEVICE_INLINE void beginRelease() {
#if defined(__CUDACC__)
  asm volatile("fence.acq_rel.sys;" ::: "memory");
#else
  emulator::beginRelease();
#endif
}

/// The second half, which may come several times: a store, or an add that does not wait for the old value.
MSCCLPP_DEVICE_INLINE void endRelease(uint64_t* address, uint64_t value) {
#if defined(__CUDACC__)
  atomicStore(address, value, memoryOrderRelaxed);
#else
  emulator::requireBegunRelease();
  atomicStore(address, value, memoryOrderRelease);
#endif
}

MSCCLPP_DEVICE_INLINE void endReleaseByAdding(uint64_t* address, uint64_t value) {
#if defined(__CUDACC__)
  asm volatile("red.relaxed.sys.global.add.u64 [%0], %1;" ::"l"(__cvta_generic_to_global(address)), "l"(value)
               : "memory");
#else
  emulator::requireBegunRelease();
  atomicFetchAdd(address, value, memoryOrderRelease);
#endif
}

/// Orders this thread's earlier accesses before its later ones, for every observer in the system.
MSCCLPP_DEVICE_INLINE void fenceSystem() {
#if defined(__CUDACC__)
  asm volatile("fence.acq_rel.sys;" ::: "memory");
#else
  emulator::fence();
#endif
}

/// Returns once this thread's earlier stores have been performed for every observer in the system.
MSCCLPP_DEVICE_INLINE void drainSystem() {
#if defined(__CUDACC__)
  asm volatile("fence.sc.sys;" ::: "memory");
#else
  emulator::fence();
#endif
}

}  // namespace arch

MSCCLPP_NAMESPACE_END
#endif
