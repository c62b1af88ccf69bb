// SPDX-License-Identifier: MIT
// How a kernel records that it has failed, and how the news reaches its host and its peers.
//
// Each Context has one FaultState on each of its devices. The first thread to fail claims it, fills in the record,
// copies that to the host, and raises the alarm here and at every connected Context. Whoever finds an alarm that it
// did not raise copies the record from the peer that has one, and passes the alarm on. A state never recovers.
//
// Any thread may call hasFailed() by itself. It orders no data, and threads of one block may get different answers.
#pragma once

#include <cstdint>
#include <mscclpp/arch/atomic.hpp>
#include <mscclpp/arch/spin.hpp>
#include <mscclpp/call_digest.hpp>
#include <mscclpp/detail/flight_device.hpp>

MSCCLPP_NAMESPACE_BEGIN

/// How a wait ended. After anything but Ok the Context has failed, and `checkError()` throws the cause.
enum class WaitStatus : uint32_t {  // NOLINT(performance-enum-size): it is swapped atomically.
  Ok,
  TimedOut,
  Aborted,
  Mismatched,  ///< Two ranks made different calls.
  Misused,     ///< A kernel was used in a way that cannot work; see WaitKind.
  PeerFailed,
};

/// What a thread was waiting for, or what it misused.
enum class WaitKind : uint8_t {
  Condition,
  Semaphore,
  Signal,
  Packet,
  GridBarrier,
  DeviceSemaphore,
  Closed,      ///< Nothing: the host had raised the alarm, on aborting or destroying the communicator.
  Arrival,     ///< A peer's entry into a collective call.
  SignalSlot,  ///< Misused: the slot `seen` does not exist; there are `expected`.
  Overlap,     ///< Misused: two calls on one communicator ran at the same time.
  /// The peer's side of a transfer, whose TransferLabel is `expected`, and whose number in its direction is `seen`.
  /// If a Receive was Mismatched, `seen` is the label of the send, and the record's `call` is the number.
  Send,
  Receive,
  FifoRoom,  ///< Room in a Fifo for the request at position `expected`; `seen` have been popped.
  FifoPop,   ///< The host to pop `expected` requests of a Fifo; it has popped `seen`.
  Mail,      ///< A collective's next message from a rank on another host.
  Flush,     ///< The proxy to finish a port channel's requests up to position `expected`.
  Host,      ///< Nothing: host code, such as a proxy or a transport, had failed the Context.
  Window,    ///< Misused: an access reached byte `seen` of the peer's part of a window, which has `expected`.
};

/// What a wait was waiting for, and what it last saw.
struct Observation {
  WaitKind kind = WaitKind::Condition;
  int peer = -1;  ///< -1 if it is no rank, or not known.
  uint64_t expected = 0;
  uint64_t seen = 0;
};

namespace detail {

/// The size and type of a send or receive, in one word.
struct TransferLabel {
  static constexpr uint32_t SizeBits = 56;

  uint64_t word;

  static constexpr TransferLabel of(uint64_t bytes, DataType type) {
    return {bytes | static_cast<uint64_t>(type) << SizeBits};
  }
  [[nodiscard]] MSCCLPP_HOST_DEVICE_INLINE constexpr uint64_t bytes() const {
    return word & ((uint64_t{1} << SizeBits) - 1);
  }
  [[nodiscard]] constexpr DataType type() const { return static_cast<DataType>(word >> SizeBits); }
};

inline constexpr uint64_t NoCall = ~uint64_t{0};

struct FaultRecord {
  WaitStatus status;  ///< As it was on the rank where the fault began.
  int rank;           ///< The rank where it began, or -1.
  bool relayed;       ///< It began in another Context.
  Observation observation;
  uint64_t call;        ///< The number of the collective call, or NoCall.
  CallDigest ownCall;   ///< That rank's call, where `call` is known.
  CallDigest peerCall;  ///< The peer's, if they were Mismatched.
};

/// The error of host code that has failed a Context, cut short if need be and padded with zeros.
struct alignas(4) HostCause {
  char text[768];
};

/// Lives in mapped host memory, so that the host can read and write it while kernels are stuck.
struct HostFaultBlock {
  static constexpr uint32_t AbortNow = 1;
  /// Host code has failed, and is about to raise the alarm with its cause, unless CUDA holds that up.
  static constexpr uint32_t AbortSoon = 2;

  uint32_t abort;     ///< Set by the host.
  uint32_t recorded;  ///< Set by the device, with release, once `record` is whole.
  FaultRecord record;
  HostCause cause;  ///< If the record is of WaitKind::Host.
  uint32_t census;  ///< A new number from the host asks the pending waits for their notes. 0 asks for none.
  WaitNote notes[WaitNote::Slots];
};

/// Lives in device memory that peers can reach. The host zeroes it and fills in the last five fields.
struct FaultState {
  static constexpr uint32_t MaxPeers = 1024;
  /// The alarm that a host raises to keep its own kernels from running is this plus its rank. A kernel's is 1.
  static constexpr uint32_t ClosedAlarm = 2;
  /// The alarm that host code raises, here and at its peers, when it fails is this plus its rank, which may be -1.
  static constexpr uint32_t HostAlarm = 1U << 30;

  uint32_t alarm;         ///< Nonzero once this Context or a connected one has failed. The only word that peers write.
  uint32_t status;        ///< The WaitStatus of this Context; changed from Ok by the thread that writes the record.
  uint32_t recorded;      ///< Set with release once `record` is whole.
  uint64_t nextHostLook;  ///< When some waiting thread should next read the abort flag.
  uint64_t abortSoonSince;  ///< When one first found it at AbortSoon.
  FaultRecord record;
  uint32_t hasCause;  ///< Set by the host once it has written `cause`, and before it raises any alarm.
  HostCause cause;
  uint32_t census;                     ///< As last read from the host.
  uint64_t noteKeys[WaitNote::Slots];  ///< Who has claimed each of the host's notes.

  uint64_t transferTurns[2];  ///< The launch of a send or receive that waits long: between hosts, and within this one.
  /// If waits are measured: [2][MarksKept][timedRanks], for the calls whose Watch has `timedSeats`, and for the
  /// launches of sends and receives. Else null.
  WaitTime* waitTimes;
  const int* timedSeats;
  uint32_t timedRanks;

  uint64_t timeoutNanoseconds;
  HostFaultBlock* host;
  uint32_t isDeviceRecord;  ///< Nonzero in the per-device record of waits that have no handle.
  uint32_t peerCount;       ///< Raised only after the new entry of `peers` has been written.
  /// The connected Contexts and this device's record; in that record, the device's Contexts. Null entries are skipped.
  FaultState* peers[MaxPeers];
};

}  // namespace detail

/// What a wait needs in order to end in time and to say who it waited for. Get one from Context::watch(), a channel's
/// handle or a CallScope. `Watch{}` stands for the device's record. It has no constructor, so that handles which hold
/// one can sit in `__constant__` memory.
struct Watch {
  detail::FaultState* state;
  int rank;  ///< This rank, or -1.
  int peer;  ///< The rank at the other end of a channel, or -1.

  const detail::CallDigest*
      digests;  ///< Inside a collective call, what each of the `ranks` has posted for it; else null.
  MSCCLPP_UNSTABLE uint64_t call;
  MSCCLPP_UNSTABLE int ranks;
  /// Unless null, `rank` and every peer are indices into this table of ranks. See CallTicket.
  MSCCLPP_UNSTABLE const int* seats;

  MSCCLPP_HOST_DEVICE_INLINE static constexpr Watch of(detail::FaultState* state, int rank = -1, int peer = -1,
                                                       const int* seats = nullptr) {
    return {state, rank, peer, nullptr, detail::NoCall, 0, seats};
  }
};

#if defined(MSCCLPP_DEVICE_COMPILE)
namespace detail {

MSCCLPP_DEVICE_INLINE WaitStatus statusOf(const FaultState* state) {
  return static_cast<WaitStatus>(atomicLoad<uint32_t, scopeDevice>(&state->status, memoryOrderRelaxed));
}

/// True for the one thread that is to write the record and then call publishFault.
MSCCLPP_DEVICE_INLINE bool claimFault(FaultState* state, WaitStatus status) {
  return atomicCompareAndSwap<uint32_t, scopeDevice>(&state->status, 0, static_cast<uint32_t>(status)) == 0;
}

/// Every failing thread calls this before it goes on, so that it publishes nothing afterwards.
MSCCLPP_DEVICE_INLINE WaitStatus raiseOwnAlarm(FaultState* state) {
  atomicStore(&state->alarm, 1, memoryOrderRelease);
  return statusOf(state);
}

template <typename Visit>
MSCCLPP_DEVICE_INLINE void forEachFaultPeer(FaultState* state, Visit visit) {
  const uint32_t count = atomicLoad(&state->peerCount, memoryOrderAcquire);
  MSCCLPP_NO_UNROLL
  for (uint32_t index = 0; index < count; ++index) {
    if (FaultState* peer = atomicLoad(&state->peers[index], memoryOrderRelaxed)) visit(peer);
  }
}

// The functions below run only when something has gone wrong, but every register that they use is one that the kernels
// which wait cannot. Hence the loops that go word by word, and the arguments that stay in memory.

template <typename Record>
MSCCLPP_DEVICE_INLINE void copyRecord(Record& target, const Record& source) {
  MSCCLPP_NO_UNROLL
  for (size_t word = 0; word < sizeof(Record) / sizeof(uint32_t); ++word) {
    reinterpret_cast<uint32_t*>(&target)[word] = reinterpret_cast<const uint32_t*>(&source)[word];
  }
}

MSCCLPP_DEVICE_INLINE uint64_t loadWord(const CallDigest& slot, int word) {
  return atomicLoad(&slot.words[word], memoryOrderRelaxed);
}

MSCCLPP_DEVICE_INLINE void copyDigest(CallDigest& target, const CallDigest& slot) {
  MSCCLPP_NO_UNROLL
  for (int word = 0; word < CallDigest::Words; ++word) target.words[word] = loadWord(slot, word);
}

MSCCLPP_DEVICE_INLINE void publishFault(FaultState* state) {
  atomicStore(&state->recorded, 1, memoryOrderRelease);
  copyRecord(state->host->record, state->record);
  atomicStore(&state->host->recorded, 1, memoryOrderRelease);
  forEachFaultPeer(state, [](FaultState* peer) {
    // The device record serves other Contexts too, so it fails only by its own waits.
    if (peer->isDeviceRecord == 0) atomicStore(&peer->alarm, 1, memoryOrderRelease);
  });
}

/// Fails the Context for a cause that was found here. Returns its status, which is an earlier fault's if it had one.
/// A mismatch with a rank on another host comes with that rank's `peerCall`.
MSCCLPP_DEVICE_NOINLINE WaitStatus recordFault(const Watch& watch, WaitStatus status, const Observation& observation,
                                               const CallDigest* peerCall = nullptr) {
  FaultState* state = watch.state;
  if (claimFault(state, status)) {
    FaultRecord& record = state->record;
    record.status = status;
    record.rank = watch.rank;
    record.observation = observation;
    record.call = watch.call;
    if (watch.seats != nullptr) {
      record.rank = watch.seats[watch.rank];
      if (observation.peer >= 0) record.observation.peer = watch.seats[observation.peer];
    }
    if (watch.digests != nullptr) {
      copyDigest(record.ownCall, watch.digests[watch.rank]);
      if (status == WaitStatus::Mismatched) {
        copyDigest(record.peerCall, peerCall != nullptr ? *peerCall : watch.digests[observation.peer]);
      }
    }
    publishFault(state);
  } else if (state->isDeviceRecord != 0) {
    // Until the claimant has alarmed the Contexts, which it does first, this thread would find its own free to publish.
    while (atomicLoad(&state->alarm, memoryOrderAcquire) == 0 && statusOf(state) != WaitStatus::Ok) arch::pause();
  }
  return raiseOwnAlarm(state);
}

/// Fails the Context because its alarm is raised, with the cause that a peer has recorded.
MSCCLPP_DEVICE_NOINLINE WaitStatus adoptFault(FaultState* state) {
  if (atomicLoad(&state->alarm, memoryOrderAcquire) != 0 && statusOf(state) == WaitStatus::Ok &&
      claimFault(state, WaitStatus::PeerFailed)) {
    FaultRecord& record = state->record;
    record.status = WaitStatus::PeerFailed;
    record.rank = -1;
    record.relayed = true;
    record.call = NoCall;
    if (const uint32_t alarm = atomicLoad(&state->alarm, memoryOrderRelaxed); alarm >= FaultState::ClosedAlarm) {
      const bool hostFailed = alarm >= FaultState::HostAlarm - 1;
      record.status = WaitStatus::Aborted;
      record.rank = static_cast<int>(alarm - (hostFailed ? FaultState::HostAlarm : FaultState::ClosedAlarm));
      record.relayed = hostFailed;
      record.observation.kind = hostFailed ? WaitKind::Host : WaitKind::Closed;
    }
    forEachFaultPeer(state, [state](FaultState* peer) {
      if (state->host->cause.text[0] == 0 && atomicLoad(&peer->hasCause, memoryOrderAcquire) != 0) {
        copyRecord(state->host->cause, peer->cause);
      }
    });
    forEachFaultPeer(state, [&record](FaultState* peer) {
      if (record.status != WaitStatus::PeerFailed || atomicLoad(&peer->recorded, memoryOrderAcquire) == 0) return;
      copyRecord(record, peer->record);
      record.relayed = peer->isDeviceRecord == 0;
    });
    publishFault(state);
  }
  return statusOf(state);
}

}  // namespace detail

/// Whether the Context has failed or has been told of a peer's failure. A kernel must then publish nothing.
MSCCLPP_DEVICE_INLINE bool hasFailed(const Watch& watch) {
  if (watch.state == nullptr || atomicLoad(&watch.state->alarm, memoryOrderRelaxed) == 0) return false;
  detail::adoptFault(watch.state);
  return true;
}

namespace detail {

/// As arch::beginRelease(), with a look at the alarm that travels beside it. After false the release must not be ended.
MSCCLPP_DEVICE_INLINE bool beginReleaseUnlessFailed(FaultState* state) {
  const uint32_t alarm = atomicLoad(&state->alarm, memoryOrderRelaxed);
  arch::beginRelease();
  if (alarm == 0) return true;
  adoptFault(state);
  return false;
}

}  // namespace detail
#endif

MSCCLPP_NAMESPACE_END
