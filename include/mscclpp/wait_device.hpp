// SPDX-License-Identifier: MIT
// The one function that every wait goes through.
//
// Any thread calls it by itself: it has no barrier. It orders only what the loads of `poll` order.
#pragma once

#include <mscclpp/arch/spin.hpp>
#include <mscclpp/fault_device.hpp>

MSCCLPP_NAMESPACE_BEGIN

// Waits that have no handle (a DeviceSyncer, a raw packet) use the device record: one FaultState for each device of
// the process, made when a Context first uses the device and never freed. Its deadline is a little later than the
// Context's, so that the wait for a peer is reported rather than the grid barrier that waits behind it. When it fails,
// so does every Context that is alive on the device; the next new Context there finds it cleared.
namespace detail {

#if defined(MSCCLPP_EMULATOR)
/// The record of the calling kernel's device, or null if no Context has used that device.
MSCCLPP_API FaultState* deviceRecord();
#else
/// Copies `*record` into one module's pointer on the current device. It runs in that module's own CUDA runtime.
using ModuleBinder = cudaError_t (*)(FaultState* const* record, cudaStream_t stream);

/// Lists a module while it is loaded. Constructing one makes no CUDA call. Modules that are not yet bound on a device
/// are bound when a Context first uses it, and whenever a device handle is made.
class MSCCLPP_API ModuleRegistration {
 public:
  explicit ModuleRegistration(ModuleBinder binder) noexcept;
  ~ModuleRegistration();
  ModuleRegistration(const ModuleRegistration&) = delete;
  ModuleRegistration& operator=(const ModuleRegistration&) = delete;

 private:
  ModuleBinder binder_;
};
#endif

#if defined(__CUDACC__)
static __device__ FaultState* moduleDeviceRecord;

static cudaError_t bindThisModule(FaultState* const* record, cudaStream_t stream) {
  const cudaError_t status =
      cudaMemcpyToSymbolAsync(moduleDeviceRecord, record, sizeof(*record), 0, cudaMemcpyHostToDevice, stream);
  if (status != cudaSuccess) cudaGetLastError();
  return status;
}

static const ModuleRegistration thisModule(bindThisModule);

static MSCCLPP_DEVICE_INLINE FaultState* deviceRecord() { return moduleDeviceRecord; }
#endif

}  // namespace detail

#if defined(MSCCLPP_DEVICE_COMPILE)
namespace detail {

inline constexpr uint64_t DefaultTimeoutNanoseconds = 600'000'000'000;
inline constexpr uint64_t HostLookNanoseconds = 1'000'000;
inline constexpr uint64_t AlarmPatienceNanoseconds = 1'000'000'000;

MSCCLPP_DEVICE_INLINE bool hasTagOf(uint64_t word, uint64_t call) {
  return (word & ~CallDigest::PayloadMask) == CallDigest::tag(call);
}

/// True only once both digests are whole, so that the record can show them.
MSCCLPP_DEVICE_INLINE bool peerMadeAnotherCall(const Watch& watch, int peer) {
  if (watch.digests == nullptr || peer < 0 || peer >= watch.ranks) return false;
  bool differs = false;
  MSCCLPP_NO_UNROLL
  for (int word = 0; word < CallDigest::Words; ++word) {
    const uint64_t own = loadWord(watch.digests[watch.rank], word);
    const uint64_t other = loadWord(watch.digests[peer], word);
    if (!hasTagOf(own, watch.call) || !hasTagOf(other, watch.call)) return false;
    differs = differs || own != other;
  }
  return differs;
}

/// A rank that never entered the call is the cause of a timeout, whichever rank the thread was waiting for.
MSCCLPP_DEVICE_INLINE void blameAbsentRank(const Watch& watch, Observation& observation) {
  MSCCLPP_NO_UNROLL
  for (int peer = 0; peer < watch.ranks; ++peer) {
    if (peer != watch.rank && !hasTagOf(loadWord(watch.digests[peer], 0), watch.call)) {
      observation = {WaitKind::Arrival, peer, 0, 0};
      return;
    }
  }
}

/// The abort flag and the census are across the PCIe bus, so one thread of the device reads them, once a millisecond.
MSCCLPP_DEVICE_INLINE bool hostHasAborted(FaultState* state, uint64_t now) {
  const auto due = atomicLoad<uint64_t, scopeDevice>(&state->nextHostLook, memoryOrderRelaxed);
  if (now < due) return false;
  if (!OnEmulator &&  // There the swap would order unrelated threads in ThreadSanitizer's eyes.
      atomicCompareAndSwap<uint64_t, scopeDevice>(&state->nextHostLook, due, now + HostLookNanoseconds) != due) {
    return false;
  }
  if (const uint32_t census = atomicLoad(&state->host->census, memoryOrderRelaxed);
      census != atomicLoad<uint32_t, scopeDevice>(&state->census, memoryOrderRelaxed)) {
    atomicStore<uint32_t, scopeDevice>(&state->census, census, memoryOrderRelaxed);
  }
  const uint32_t abort = atomicLoad(&state->host->abort, memoryOrderRelaxed);
  if (abort != HostFaultBlock::AbortSoon) return abort != 0;
  // The alarm says more, so it gets its time.
  const auto since = atomicCompareAndSwap<uint64_t, scopeDevice>(&state->abortSoonSince, 0, now);
  return since != 0 && now > since + AlarmPatienceNanoseconds;
}

/// A wait that has gone on for a while.
struct LongWait {
  Watch watch;
  Observation observation;
  uint64_t started;
};

/// The rank that is waited for, or -1.
MSCCLPP_DEVICE_INLINE int awaitedRank(const LongWait& wait) {
  const int peer = wait.observation.peer;
  return peer >= 0 && wait.watch.seats != nullptr ? wait.watch.seats[peer] : peer;
}

/// Tells the host of the wait, unless another thread has answered this census with the same kind and peer.
MSCCLPP_DEVICE_INLINE void noteWait(const LongWait& wait, uint32_t census) {
  FaultState* state = wait.watch.state;
  const uint32_t subject =
      static_cast<uint32_t>(awaitedRank(wait) + 1) << 8U | static_cast<uint32_t>(wait.observation.kind);
  const uint64_t key = uint64_t{census} << 32U | subject;
  MSCCLPP_NO_UNROLL
  for (uint32_t slot = 0; slot < WaitNote::Slots;) {
    const auto held = atomicLoad<uint64_t, scopeDevice>(&state->noteKeys[slot], memoryOrderRelaxed);
    if (held == key) return;
    if (held >> 32U >= census) {
      ++slot;
    } else if (atomicCompareAndSwap<uint64_t, scopeDevice>(&state->noteKeys[slot], held, key) == held) {
      WaitNote& note = state->host->notes[slot];
      atomicStore(&note.expected, wait.observation.expected, memoryOrderRelaxed);
      atomicStore(&note.seen, wait.observation.seen, memoryOrderRelaxed);
      atomicStore(&note.call, wait.watch.call, memoryOrderRelaxed);
      atomicStore(&note.startedAt, wait.started, memoryOrderRelaxed);
      atomicStore(&note.notedAt, arch::nanoseconds(), memoryOrderRelaxed);
      atomicStore(&note.key, key, memoryOrderRelease);
      return;
    }
  }
}

/// Adds the part of the wait so far that no other thread of the launch has counted for this peer.
MSCCLPP_DEVICE_INLINE void measureWait(const LongWait& wait) {
  const FaultState* state = wait.watch.state;
  if (state->waitTimes == nullptr || static_cast<uint32_t>(awaitedRank(wait)) >= state->timedRanks) return;
  uint64_t launch = wait.watch.call;
  WaitTime* times = state->waitTimes + awaitedRank(wait);
  if (wait.observation.kind == WaitKind::Send || wait.observation.kind == WaitKind::Receive) {
    const uint64_t* turn = &state->transferTurns[wait.watch.seats != nullptr ? 1 : 0];
    launch = atomicLoad<uint64_t, scopeDevice>(turn, memoryOrderRelaxed);
    times += size_t{MarksKept} * state->timedRanks;
  } else if (wait.watch.digests == nullptr || state->timedSeats != wait.watch.seats) {
    return;
  }
  WaitTime& time = times[launch % MarksKept * state->timedRanks];
  const auto until = atomicLoad<uint64_t, scopeDevice>(&time.countedUntil, memoryOrderRelaxed);
  const uint64_t now = arch::nanoseconds();
  if (now <= until || atomicCompareAndSwap<uint64_t, scopeDevice>(&time.countedUntil, until, now) != until) return;
  if (atomicLoad<uint64_t, scopeDevice>(&time.call, memoryOrderRelaxed) != launch) {
    atomicStore<uint64_t, scopeDevice>(&time.nanoseconds, 0, memoryOrderRelaxed);
    atomicStore<uint64_t, scopeDevice>(&time.call, launch, memoryOrderRelaxed);
  }
  arch::addAndForget(&time.nanoseconds, now - (until > wait.started ? until : wait.started));
}

/// Why the wait must end, or Ok.
MSCCLPP_DEVICE_INLINE WaitStatus judgeWait(LongWait& wait) {
  FaultState* state = wait.watch.state;
  if (state != nullptr && peerMadeAnotherCall(wait.watch, wait.observation.peer)) return WaitStatus::Mismatched;
  if (state != nullptr && atomicLoad(&state->alarm, memoryOrderRelaxed) != 0) return WaitStatus::PeerFailed;
  const uint64_t now = arch::nanoseconds();
  if (state != nullptr && hostHasAborted(state, now)) return WaitStatus::Aborted;
  const uint64_t timeout =
      state != nullptr ? atomicLoad(&state->timeoutNanoseconds, memoryOrderRelaxed) : DefaultTimeoutNanoseconds;
  if (now <= wait.started || now - wait.started <= timeout) return WaitStatus::Ok;
  blameAbsentRank(wait.watch, wait.observation);
  return WaitStatus::TimedOut;
}

/// Decides whether the wait may go on, and fails the Context if not.
MSCCLPP_DEVICE_NOINLINE WaitStatus checkWait(LongWait& wait) {
  if (wait.watch.state == nullptr) {
    wait.watch = Watch::of(deviceRecord());
    wait.observation.peer = -1;
  }
  if (wait.watch.state != nullptr) measureWait(wait);
  const WaitStatus status = judgeWait(wait);
  if (wait.watch.state == nullptr) return status;
  const uint32_t census = status != WaitStatus::Ok
                              ? WaitNote::Ended
                              : atomicLoad<uint32_t, scopeDevice>(&wait.watch.state->census, memoryOrderRelaxed);
  if (census != 0) noteWait(wait, census);
  if (status == WaitStatus::Ok) return status;
  return status == WaitStatus::PeerFailed ? adoptFault(wait.watch.state)
                                          : recordFault(wait.watch, status, wait.observation);
}

/// How often a wait polls before it turns to waitFor.
inline constexpr int ShortSpins = OnEmulator ? 1 : 32;

/// A wait in few instructions. If `poll()` stays false for ShortSpins, `awaitLate()` waits for the same with waitFor,
/// in a function that is not inlined. Returns whether the poll has succeeded.
template <typename Poll, typename AwaitLate>
MSCCLPP_DEVICE_INLINE bool spinBriefly(Poll poll, AwaitLate awaitLate) {
  MSCCLPP_NO_UNROLL
  for (int spins = 1;; ++spins) {
    if (poll()) return true;
    if (spins >= ShortSpins && !awaitLate()) return false;
  }
}

}  // namespace detail

/// Spins until `poll()` returns true, or until the deadline passes, the Context is aborted, a peer fails or a peer
/// turns out to have made another call. In those cases it records `observe()`, an Observation of what is missing, and
/// returns why; later waits then give up within microseconds. It never traps: carry on to the end of the kernel,
/// through its barriers, but use nothing that was waited for.
template <typename Poll, typename Observe>
MSCCLPP_DEVICE_INLINE WaitStatus waitFor(const Watch& watch, Poll poll, Observe observe) {
  uint64_t started = 0;
  MSCCLPP_NO_UNROLL
  for (uint32_t polls = 1; !poll(); ++polls) {
    arch::pause();
    if (polls % arch::PollsPerCheck != 0) continue;
    if (started == 0) started = arch::nanoseconds();
    detail::LongWait wait{watch, observe(), started};
    const WaitStatus status = detail::checkWait(wait);
    if (status != WaitStatus::Ok) return status;
  }
  return WaitStatus::Ok;
}

/// Waits for a condition of the caller's own.
template <typename Poll>
MSCCLPP_DEVICE_INLINE WaitStatus waitFor(const Watch& watch, Poll poll) {
  return waitFor(watch, poll, [&] { return Observation{WaitKind::Condition, watch.peer, 0, 0}; });
}
#endif

MSCCLPP_NAMESPACE_END
