// SPDX-License-Identifier: MIT
// The prologue and epilogue of a collective kernel: they number the call, and check that all ranks made the same one.
//
// Who writes: in call k, the last warp of each rank's grid posts the rank's digest into its own slot of half k % 2 of
// every rank's board. Each word carries k, so it needs no fence.
// What orders it: the kernel does not end before that warp has seen every rank's digest for k. So a rank that is in
// call k + 1 knows that all ranks have started call k, and hence that their kernels of call k - 1 have ended.
// When a slot is free: by the same argument, whatever the ranks used in call k - 1 may be written in call k + 1. That
// holds for the digests and for any other memory that kernels under a CallScope alternate.
#pragma once

#include <mscclpp/arch/memory.hpp>
#include <mscclpp/wait_device.hpp>

MSCCLPP_NAMESPACE_BEGIN

/// The most ranks that one host can hold.
inline constexpr int MaxRanksPerHost = 72;

inline constexpr uint32_t WarpThreads = 32;

namespace detail {

/// Counts the launches of kernels that run one after the other, in device memory, so that graph replays count too.
/// The blocks' shares add up to one Launch, so the count cannot move before the last block has read it.
struct alignas(128) LaunchCounter {
  static constexpr uint64_t Launch = uint64_t{1} << 16U;  ///< And so the most blocks in a grid.

  uint64_t shares;

  /// The count wraps at 2^48.
  static constexpr LaunchCounter startingAt(uint64_t count) { return {count * Launch}; }

#if defined(MSCCLPP_DEVICE_COMPILE)
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint64_t read() const {
    return atomicLoad<uint64_t, scopeDevice>(&shares, memoryOrderRelaxed) / Launch;
  }

  /// Called by all threads of a one-dimensional grid, after a block barrier that follows their read().
  MSCCLPP_DEVICE_INLINE void advance() {
    if (threadIdx.x != 0) return;
    arch::addAndForget(&shares, blockIdx.x == 0 ? Launch + 1 - gridDim.x : 1);
  }
#endif
};

/// One rank's board, in memory that its peers can reach.
struct CallBoardMemory {
  LaunchCounter finished;
  LaunchCounter started;  ///< Runs ahead of `finished` by more than one only if two calls overlap.
  CallBoardMemory* boards[MaxRanksPerHost];
  alignas(128) CallDigest digests[2][MaxRanksPerHost];
  uint64_t latestEager;       ///< See LaunchMark::start.
  CallMark marks[MarksKept];  ///< This rank's latest calls. Only the host reads them.
};

}  // namespace detail

/// One call on a communicator, passed to its kernel by value. See CallBoard::ticket.
///
/// A board joins the ranks of one host, so here and in a CallScope they are counted by their seats: 0 to `ranks` - 1 in
/// rank order. On a single host those are the ranks themselves. Seat `ranks` + r stands for rank r, wherever it is.
struct CallTicket {
  detail::CallDigest digest;
  detail::CallBoardMemory* board;
  detail::FaultState* faults;
  MSCCLPP_UNSTABLE const int* seats;  ///< The rank in each seat.
  int rank;
  int ranks;
  MSCCLPP_UNSTABLE uint64_t launch;  ///< See LaunchMark.
};

#if defined(MSCCLPP_DEVICE_COMPILE)
/// Every thread of a one-dimensional grid makes one at the start of the kernel, and calls finish() at its end.
class CallScope {
 public:
  /// Posts the digest without waiting for anybody's.
  MSCCLPP_DEVICE_INLINE explicit CallScope(const CallTicket& ticket) : CallScope(ticket, [] {}, [] {}) {}

  /// The same. `load` may start the kernel's own first loads, which then travel beside the scope's. `posted` runs on
  /// the grid's last warp once the digest is on its way, ahead of the flight recorder's marks, and must not wait for
  /// long.
  template <typename Load, typename Posted>
  MSCCLPP_UNSTABLE MSCCLPP_DEVICE_INLINE CallScope(const CallTicket& ticket, Load load, Posted posted)
      : ticket_(ticket) {
    // Everything that a clerk needs is asked for before any of it is used, so that it waits for memory only once.
    const bool isClerk = CallScope::isClerk();
    uint64_t started = 0;
    detail::CallBoardMemory* first = nullptr;
    if (isClerk && clerkIndex() == 0)
      started = arch::fetchAddGlobal(&ticket.board->started.shares, detail::LaunchCounter::Launch);
    if (isClerk && clerkIndex() < static_cast<uint32_t>(ranks())) first = ticket.board->boards[clerkIndex()];
    load();
    number_ = ticket.board->finished.read();
    alarm_ = atomicLoad(&ticket.faults->alarm, memoryOrderRelaxed);
    if (!isClerk) return;
    post(first);
    posted();
    if (clerkIndex() == 0) markStart(started);
  }

  [[nodiscard]] MSCCLPP_UNSTABLE MSCCLPP_DEVICE_INLINE const CallTicket& ticket() const { return ticket_; }

  /// How many calls came before this one. It wraps at 2^48.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint64_t number() const { return number_; }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE int rank() const { return ticket_.rank; }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE int ranks() const { return ticket_.ranks; }

  /// False if the Context had failed when this thread started. Its input may then be garbage: it must publish nothing.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool mayPublish() const { return alarm_ == 0; }

  /// A wait under this Watch also ends when its peer turns out to have made another call.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE Watch watch(int peer = -1) const { return watchOf(ticket_, number_, peer); }

  /// The same for a function that is not inlined, to which a ticket and a number are cheaper to pass than a Watch.
  MSCCLPP_UNSTABLE MSCCLPP_DEVICE_INLINE static Watch watchOf(const CallTicket& ticket, uint64_t number, int peer) {
    return {ticket.faults, ticket.rank, peer, ticket.board->digests[number % 2], number, ticket.ranks, ticket.seats};
  }

  /// Waits until every rank is known to have entered the same call. For kernels that must know before they start, such
  /// as those that touch peers' own buffers. All threads of a block call it, and get the same answer.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool allEntered() const {
    return __syncthreads_and(static_cast<int>(someEntered())) != 0;
  }

  /// This thread's share of allEntered(), for a block that has a barrier of its own.
  [[nodiscard]] MSCCLPP_UNSTABLE MSCCLPP_DEVICE_INLINE bool someEntered() const {
    return mayPublish() && forEachPeer(threadIdx.x, blockDim.x, [&](int peer) {
             return detail::spinBriefly([&] { return isInCall(ticket_, number_, peer); },
                                        [&] { return awaitLateDigest(ticket_, number_, peer); });
           });
  }

  /// A block barrier. After it the grid's last block has seen that all ranks have entered the call, or has failed.
  /// `sawAllEnter` spares it that look, if allEntered() was true in this block.
  MSCCLPP_DEVICE_INLINE void finish(bool sawAllEnter = false) const {
    if (!mayPublish()) {
      detail::adoptFault(ticket_.faults);
    } else if (isClerk()) {
      if (!sawAllEnter)
        forEachPeer(clerkIndex(), clerks(), [&](int peer) { return awaitDigest(ticket_, number_, peer); });
      arch::storeClock(&mark().launch.finishedAt);
    }
    __syncthreads();
    ticket_.board->finished.advance();
  }

 private:
  // The clerks are the grid's last threads, which a short message leaves without other work.
  MSCCLPP_DEVICE_INLINE static uint32_t clerks() { return blockDim.x < WarpThreads ? blockDim.x : WarpThreads; }
  MSCCLPP_DEVICE_INLINE static uint32_t clerkIndex() { return blockDim.x - 1 - threadIdx.x; }
  MSCCLPP_DEVICE_INLINE static bool isClerk() { return blockIdx.x == gridDim.x - 1 && clerkIndex() < WarpThreads; }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE arch::WordPair taggedHalf(int half) const {
    return taggedHalf(ticket_, number_, half);
  }

  MSCCLPP_DEVICE_INLINE static arch::WordPair taggedHalf(const CallTicket& ticket, uint64_t number, int half) {
    const uint64_t tag = detail::CallDigest::tag(number);
    return {ticket.digest.words[2 * half] | tag, ticket.digest.words[2 * half + 1] | tag};
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE detail::CallMark& mark() const {
    return ticket_.board->marks[static_cast<uint32_t>(number_) % detail::MarksKept];
  }

  /// `board` is that of this clerk's first peer.
  MSCCLPP_DEVICE_INLINE void post(detail::CallBoardMemory* board) const {
    detail::CallBoardMemory* own = ticket_.board;
    MSCCLPP_NO_UNROLL
    for (auto peer = static_cast<int>(clerkIndex()); peer < ranks() && mayPublish();) {
      auto* slot = reinterpret_cast<arch::WordPair*>(&board->digests[number_ % 2][rank()]);
      arch::storeWordsRelaxed(slot, taggedHalf(0));
      arch::storeWordsRelaxed(slot + 1, taggedHalf(1));
      peer += static_cast<int>(clerks());
      if (peer < ranks()) board = own->boards[peer];
    }
  }

  MSCCLPP_DEVICE_INLINE void markStart(uint64_t started) const {
    if (mayPublish()) {
      arch::storeWordsRelaxed(reinterpret_cast<arch::WordPair*>(&mark().digest), taggedHalf(0));
      arch::storeWordsRelaxed(reinterpret_cast<arch::WordPair*>(&mark().digest) + 1, taggedHalf(1));
      mark().launch.start(number_, ticket_.launch, &ticket_.board->latestEager);
    }
    if (started / detail::LaunchCounter::Launch != number_) reportOverlap(ticket_, number_);
  }

  static MSCCLPP_DEVICE_NOINLINE void reportOverlap(const CallTicket& ticket, uint64_t number) {
    detail::recordFault(watchOf(ticket, number, -1), WaitStatus::Misused, {WaitKind::Overlap});
  }

  /// Visits every `step`th rank from `first`, until `visit` returns false.
  template <typename Visit>
  MSCCLPP_DEVICE_INLINE bool forEachPeer(uint32_t first, uint32_t step, Visit visit) const {
    MSCCLPP_NO_UNROLL
    for (auto peer = static_cast<int>(first); peer < ranks(); peer += static_cast<int>(step)) {
      if (!visit(peer)) return false;
    }
    return true;
  }

  MSCCLPP_DEVICE_INLINE static bool isInCall(const CallTicket& ticket, uint64_t number, int peer) {
    const auto* slot = reinterpret_cast<const arch::WordPair*>(&ticket.board->digests[number % 2][peer]);
    const auto differences = [&](arch::WordPair seen, int half) {
      const arch::WordPair own = taggedHalf(ticket, number, half);
      return (seen.first ^ own.first) | (seen.second ^ own.second);
    };
    const arch::WordPair low = arch::loadWordsRelaxed(slot);
    const arch::WordPair high = arch::loadWordsRelaxed(slot + 1);
    return (differences(low, 0) | differences(high, 1)) == 0;
  }

  /// The digest of another call keeps the wait going, until its next check reports the mismatch.
  MSCCLPP_DEVICE_INLINE static bool awaitDigest(const CallTicket& ticket, uint64_t number, int peer) {
    const auto isSameCall = [&] { return isInCall(ticket, number, peer); };
    const auto observe = [&] { return Observation{WaitKind::Arrival, peer}; };
    return waitFor(watchOf(ticket, number, peer), isSameCall, observe) == WaitStatus::Ok;
  }

  static MSCCLPP_DEVICE_NOINLINE bool awaitLateDigest(const CallTicket& ticket, uint64_t number, int peer) {
    return awaitDigest(ticket, number, peer);
  }

  const CallTicket& ticket_;
  uint64_t number_;
  uint32_t alarm_;
};
#endif

MSCCLPP_NAMESPACE_END
