// SPDX-License-Identifier: MIT
// The zero-copy protocol: a kernel works on the ranks' own buffers, which lie in windows.
//
// Who writes: each byte of an output has one writer, and where it is also an input, that thread is its only reader.
// What orders it: an offer from each rank to every other, and a meeting of each Lane. The offer carries the rank's
// offsets, and is released at system scope after whatever its stream did to the buffers. Every block acquires all
// offers, and sees in the digests that the ranks are in the same call on the same windows. A block's meeting follows
// all its accesses.
// When a buffer is free: a kernel ends only after all its blocks have met, and so after all of every peer's have come.
// A kernel that fails cannot wait for that, so peers may use its buffers until their own kernels end. It has raised
// their alarms by then, and each block looks at its alarm after its work, so what they read there is never a result.
// When an offer's slot is free: the next offer comes after those meetings, and so after every block has read it.
#pragma once

#include <mscclpp/builtin/herald.hpp>
#include <mscclpp/builtin/rehearsal.hpp>
#include <mscclpp/builtin/rows.hpp>
#include <mscclpp/window_device.hpp>

#include "ext/collectives/device/lane.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// Where one rank's buffers lie in the call's windows.
struct Placement {
  const detail::WindowPart* inputWindow;
  const detail::WindowPart* outputWindow;
  uint64_t inputOffset;
  uint64_t outputOffset;
};

#if defined(MSCCLPP_DEVICE_COMPILE)
/// Every rank's buffers, for one block. It belongs in shared memory.
struct alignas(VectorBytes) PeerBuffers {
  const char* inputs[MaxRanksPerHost];
  char* outputs[MaxRanksPerHost];  ///< By nthPeer(), so that ranks start with different peers and no link is crowded.
  uint64_t scalars[MaxRanksPerHost];

  /// Stores a vector at `offset` of the first `count` outputs, which are at most a batch.
  MSCCLPP_DEVICE_INLINE void storeToFewPeers(int count, uint64_t offset, uint4 value, int first = 0) const {
    storeToBatch(count, [&](int index) { return outputs[first + index]; }, offset, value);
  }

  /// The same for any number, from the batch at `from` on.
  MSCCLPP_DEVICE_INLINE void storeToPeers(int count, uint64_t offset, uint4 value, int from = 0) const {
    MSCCLPP_NO_UNROLL
    for (int first = from; first < count; first += FullBatch) storeToFewPeers(count - first, offset, value, first);
  }
};

/// Every thread of the grid makes one at the start of the kernel, and calls run() and finish().
class DirectRound {
 public:
  /// Makes this rank's offer, with `scalar()` in it. A window's table never changes, so it is read while the kernels
  /// before this one still run.
  template <typename Job, typename ScalarOf>
  MSCCLPP_DEVICE_INLINE DirectRound(const KernelArguments<Job>& arguments, PeerBuffers& buffers, ScalarOf scalar)
      : team_(arguments.team),
        buffers_(withWindows(arguments.ticket, arguments.job.placement, buffers)),
        overlap_(overlapOf(arguments.ticket, team_, arguments.job.chunking.steps <= 1, detail::Admission::Later)),
        lane_((offer(arguments.ticket, team_, arguments.job.placement, scalar), arguments.ticket), team_,
              [&] { round_ = headerOf(team_.own).directRounds.read(); }, [] {}) {}

  [[nodiscard]] MSCCLPP_DEVICE_INLINE int rank() const { return lane_.rank(); }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE int ranks() const { return lane_.ranks(); }

  /// Fills in the buffers, does the block's work, and meets the peers. The work is `usual(true)` if the call `isUsual`
  /// and all the buffers start at a whole vector, and otherwise `other(whether they do)`. See withRehearsal() for
  /// `usual(false)`. A failure is in the Context's record, and nothing follows that could use it.
  template <typename Usual, typename Other>
  MSCCLPP_DEVICE_INLINE void run(bool isUsual, Usual usual, Other other) {
    bool isAligned = false;
    if (!withRehearsal(isUsual, [&] { return (isAligned = takeOffers()) && isUsual; }, usual)) {
      if (!isAligned && __syncthreads_and(static_cast<int>(isSound_)) == 0) {
        isSound_ = false;
        return;
      }
      other(isAligned);
    }
    lane_.part();
  }

  MSCCLPP_DEVICE_INLINE void finish() const {
    lane_.finish(isSound_);
    headerOf(team_.own).directRounds.advance();
  }

 private:
  /// On threads other than the first, which look at the digests meanwhile, and the last, which may be posting them.
  template <typename Visit>
  MSCCLPP_DEVICE_INLINE static void forEachRank(int ranks, Visit visit) {
    const uint32_t skipped = blockDim.x > WarpThreads ? WarpThreads : 0;
    MSCCLPP_NO_UNROLL
    for (uint32_t peer = threadIdx.x - skipped; peer < static_cast<uint32_t>(ranks); peer += blockDim.x - skipped) {
      visit(static_cast<int>(peer));
    }
  }

  /// The inverse of nthPeer().
  MSCCLPP_DEVICE_INLINE static int placeOf(int peer, int rank, int ranks) {
    return peer - rank - 1 + (peer > rank ? 0 : ranks);
  }

  MSCCLPP_DEVICE_INLINE static PeerBuffers& withWindows(const CallTicket& ticket, const Placement& own,
                                                        PeerBuffers& buffers) {
    forEachRank(ticket.ranks, [&](int peer) {
      buffers.inputs[peer] = own.inputWindow[peer].data;
      buffers.outputs[placeOf(peer, ticket.rank, ticket.ranks)] = own.outputWindow[peer].data;
    });
    return buffers;
  }

  /// A block barrier. True if all has come and is aligned.
  MSCCLPP_DEVICE_INLINE bool takeOffers() {
    // A peer in another call may have made an offer too.
    isSound_ = lane_.scope().someEntered();
    overlap_.admitLater(ranks());
    uintptr_t addresses = 0;
    forEachRank(ranks(), [&](int peer) { isSound_ = isSound_ && take(peer, addresses); });
    return __syncthreads_and(static_cast<int>(isSound_ && addresses % VectorBytes == 0)) != 0;
  }

  /// Each word carries the round, as a digest's do the call.
  template <typename ScalarOf>
  MSCCLPP_DEVICE_INLINE static void offer(const CallTicket& ticket, const Team& team, const Placement& own,
                                          ScalarOf scalarOf) {
    const auto ranks = [&] { return static_cast<uint32_t>(ticket.ranks); };
    herald(ticket, headerOf(team.own).directRounds, ranks, [&](uint32_t peer, uint64_t round) {
      const uint64_t tag = detail::CallDigest::tag(round);
      const uint64_t scalar = scalarOf();
      Offer& slot = headerOf(team.scratch[peer]).offers[ticket.rank];
      arch::endRelease(&slot.offsets.first, own.inputOffset | tag);
      atomicStore(&slot.offsets.second, own.outputOffset | tag, memoryOrderRelaxed);
      arch::storeWordsRelaxed(&slot.scalar, {detail::lowWord(scalar) | tag, detail::highWord(scalar) | tag});
    });
  }

  MSCCLPP_DEVICE_INLINE static bool hasCome(const Offer& slot, uint64_t tag, Offer& seen) {
    seen.scalar = arch::loadWordsRelaxed(&slot.scalar);
    seen.offsets.second = atomicLoad(&slot.offsets.second, memoryOrderRelaxed);
    seen.offsets.first = atomicLoad(&slot.offsets.first, memoryOrderAcquire);
    return ((seen.offsets.first ^ tag) | (seen.offsets.second ^ tag) | (seen.scalar.first ^ tag) |
            (seen.scalar.second ^ tag)) <= detail::CallDigest::PayloadMask;
  }

  static MSCCLPP_DEVICE_NOINLINE bool awaitLate(const CallTicket& ticket, uint64_t call, int peer, const Offer& slot,
                                                uint64_t tag) {
    Offer seen{};
    const auto poll = [&] { return hasCome(slot, tag, seen); };
    const auto observe = [&] { return Observation{WaitKind::Arrival, peer}; };
    return waitFor(CallScope::watchOf(ticket, call, peer), poll, observe) == WaitStatus::Ok;
  }

  /// Adds the bits of the peer's addresses to `addresses`.
  MSCCLPP_DEVICE_INLINE bool take(int peer, uintptr_t& addresses) const {
    const uint64_t tag = detail::CallDigest::tag(round_);
    const Offer& slot = headerOf(team_.own).offers[peer];
    const CallScope& call = lane_.scope();
    Offer seen{};
    if (!detail::spinBriefly([&] { return hasCome(slot, tag, seen); },
                             [&] { return awaitLate(call.ticket(), call.number(), peer, slot, tag); })) {
      return false;
    }
    addresses |= detail::addressOf(buffers_.inputs[peer] += seen.offsets.first ^ tag);
    addresses |= detail::addressOf(buffers_.outputs[placeOf(peer, rank(), ranks())] += seen.offsets.second ^ tag);
    buffers_.scalars[peer] = detail::joinWords(detail::lowWord(seen.scalar.first), detail::lowWord(seen.scalar.second));
    return true;
  }

  const Team& team_;
  PeerBuffers& buffers_;
  detail::Overlap overlap_;
  uint64_t round_ = 0;
  Lane lane_;
  bool isSound_ = false;  ///< Whether this thread, and after run() the block, has seen the others enter this call.
};
#endif

}  // namespace builtin
MSCCLPP_NAMESPACE_END
