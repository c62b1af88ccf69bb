// SPDX-License-Identifier: MIT
// The staged protocol: one block's pipeline with the block of the same index on every other rank.
//
// A lane's life is cut into intervals by meetings, and the intervals are numbered across calls and algorithms.
// Who writes: in interval t, blocks write only slot t % 2 of the lane, on any rank, each in a part of its own; they
// read only slot (t - 1) % 2.
// What orders it: a meeting is a block barrier, a system-scope release to every peer, an acquire from every peer, and
// another block barrier. So all that any of the blocks did in interval t happens before all they do in t + 1.
// When a slot is free: its readers finished in the interval before it is written again. A call's last interval only
// reads, and the next call goes on in that same interval, so no meeting is needed between calls.
#pragma once

#include <mscclpp/arch/overlap.hpp>
#include <mscclpp/arch/spills.hpp>

#include "ext/collectives/device/moves.hpp"
#include "ext/collectives/device/team.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// How a run of bytes is cut up for a grid: in step s, block b has chunk s * blocks + b.
struct Chunking {
  uint32_t chunkBytes;  ///< A multiple of VectorBytes.
  uint64_t steps;

  /// The fewest steps of chunks up to `largestChunk`, with the bytes spread evenly over them.
  static constexpr Chunking of(uint64_t bytes, int blocks, uint32_t largestChunk) {
    if (bytes == 0) return {VectorBytes, 0};
    const uint64_t perBlock = divideUp(bytes, static_cast<uint64_t>(blocks));
    const uint64_t steps = divideUp(perBlock, largestChunk);
    // A part of a piece takes a warp as long as a whole one.
    const uint64_t chunk = roundUp(divideUp(perBlock, steps), steps > 1 ? PieceBytes : CacheLine);
    return {static_cast<uint32_t>(smaller(chunk, largestChunk)), steps};
  }

  /// Whether the call is over in some ten microseconds; see Overlap.
  [[nodiscard]] MSCCLPP_HOST_DEVICE_INLINE bool isShort() const { return steps <= 1 && chunkBytes <= 4 * PieceBytes; }

#if defined(MSCCLPP_DEVICE_COMPILE)
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint64_t offset(uint64_t step) const {
    return (step * gridDim.x + blockIdx.x) * chunkBytes;
  }
#endif
};

#if defined(MSCCLPP_DEVICE_COMPILE)
/// Every thread of the grid makes one at the start of the kernel, and calls finish() at its end.
class Lane {
 public:
  /// It waits for the stream's earlier kernels, so nothing before it may touch memory.
  MSCCLPP_DEVICE_INLINE Lane(const CallTicket& ticket, const Team& team)
      : Lane((arch::waitForPriorGrids(), ticket), team, [] {}, [] {}) {}

  /// For a kernel that has waited for them. See CallScope for `load` and `posted`.
  template <typename Load, typename Posted>
  MSCCLPP_DEVICE_INLINE Lane(const CallTicket& ticket, const Team& team, Load load, Posted posted)
      : team_(team),
        call_(
            ticket,
            [&] {
              interval_ = arch::load<uint64_t>(signalsOf(team.own) + ticket.rank);
              load();
            },
            posted) {}

  [[nodiscard]] MSCCLPP_DEVICE_INLINE int rank() const { return call_.rank(); }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE int ranks() const { return call_.ranks(); }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE const CallScope& scope() const { return call_; }

  /// A rank that has failed is out of step, so it must leave the slots alone: a slow peer may still be reading them.
  /// All threads of a warp call this, and get the same answer, since they copy together.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool mayPublish() const { return onAllLanes(call_.mayPublish()); }

  /// Has the first meetSoundly() insist on the `overlap`, since it has to wait anyway.
  MSCCLPP_DEVICE_INLINE void insistOn(const detail::Overlap& overlap) { insists_ = overlap.decides(); }

  /// The slot on `owner` that this interval writes, and the one that it reads.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE char* outgoing(int owner) const { return slot(owner, interval_); }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE char* incoming(int owner) const { return slot(owner, interval_ - 1); }

  /// Does `count` copies of up to `chunkBytes` from users' buffers into slots, given by `moveOf(index)`.
  template <typename MoveOf>
  MSCCLPP_DEVICE_INLINE static void stage(int count, uint32_t chunkBytes, MoveOf moveOf) {
    copyAll<arch::loadStreaming, arch::storeForPeer>(count, chunkBytes, moveOf);
  }

  /// The same from slots into users' buffers.
  template <typename MoveOf>
  MSCCLPP_DEVICE_INLINE static void unstage(int count, uint32_t chunkBytes, MoveOf moveOf) {
    copyAll<arch::loadOnce, arch::storeStreaming<uint4>>(count, chunkBytes, moveOf);
  }

  /// Copies up to `chunkBytes` of aligned vectors for each peer, as `moveOf(peer)` says.
  template <auto Load, auto Store, typename MoveOf>
  MSCCLPP_DEVICE_INLINE void copyForPeers(uint32_t chunkBytes, MoveOf moveOf) const {
    MSCCLPP_NO_UNROLL
    for (uint32_t piece = warpInBlock();; piece += warpsInBlock()) {
      const uint32_t turn = team_.peers.quotient(piece);
      const uint32_t start = turn * PieceBytes;
      if (start >= chunkBytes) return;
      const Move move = moveOf(nthPeer(rank(), ranks(), static_cast<int>(piece - turn * team_.peers.value)));
      if (start >= move.bytes) continue;
      copyPiece<Load, Store>(move.target + start, move.source + start, smaller(move.bytes - start, PieceBytes));
    }
  }

  /// Ends the interval. If it returns false, as it then does on all the block's threads, they go straight to finish().
  /// A failed rank sends no signal, so nobody reads what it has staged.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool meet() {
    __syncthreads();
    return meetIf([&] { return !hasFailed(call_.watch()); });
  }

  /// The same for a block that has read only its own rank's buffers and slots since its last meeting. What it has
  /// staged is right whoever has failed meanwhile, which spares each meeting a look at the alarm.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool meetSoundly() {
    const bool isSound = __syncthreads_and(static_cast<int>(call_.mayPublish())) != 0;
    if (insists_) detail::Overlap::insist(headerOf(team_.own).blocks);
    insists_ = false;
    return meetIf([&] { return isSound; });
  }

  /// Ends the interval like meet(), and then calls `take(peer, value)` on some thread with what each rank, this one
  /// included, gave as `mine`. When it returns true, all ranks are known to be in the same call, and the whole block
  /// sees what `take` has written.
  template <typename Value, typename Take>
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool share(const Value& mine, Take take) {
    static_assert(sizeof(Value) <= CacheLine, "A slot has room for one line from each rank");
    if (call_.mayPublish()) forEachPeer([&](int peer) { arch::store(outgoing(peer) + rank() * sizeof(Value), mine); });
    // A peer in another call comes to the meeting as well, and what it wrote must not be used.
    if (!meet() || !call_.allEntered()) return false;
    forEachPeer([&](int peer) { take(peer, arch::load<Value>(incoming(rank()) + peer * sizeof(Value))); });
    if (threadIdx.x == 0) take(rank(), mine);
    __syncthreads();
    return true;
  }

  /// As meet(), where only finish() follows. The last warp waits, and so fetches its instructions while the first
  /// releases.
  MSCCLPP_DEVICE_INLINE void part() {
    __syncthreads();
    forEachPeer([&](int peer) {
      if (!detail::beginReleaseUnlessFailed(call_.ticket().faults)) return;
      arch::endRelease(signalsOf(team_.scratch[peer]) + rank(), interval_ + 1);
    });
    forEachPeer(
        [&](int peer) {
          uint64_t* word = signalsOf(team_.own) + peer;
          detail::spinBriefly([&] { return atomicLoad(word, memoryOrderAcquire) != interval_; },
                              [&] { return awaitLate(call_.ticket(), call_.number(), peer, word, interval_); });
        },
        blockDim.x - 1 - threadIdx.x);
    if (ranks() > static_cast<int>(WarpThreads)) __syncthreads();  // The last warp marks the call's end.
    ++interval_;
  }

  /// See CallScope::finish().
  MSCCLPP_DEVICE_INLINE void finish(bool sawAllEnter = false) const {
    call_.finish(sawAllEnter);
    if (threadIdx.x == 0) arch::store(signalsOf(team_.own) + rank(), interval_);
  }

 private:
  /// The lane's words on one rank, by the rank that writes them. A rank's own word keeps its interval between calls.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint64_t* signalsOf(char* scratch) const {
    return reinterpret_cast<uint64_t*>(scratch + ScratchLayout::SignalsOffset) +
           size_t{blockIdx.x} * team_.layout.signalsPerLane;
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE char* slot(int owner, uint64_t interval) const {
    const uint32_t index = 2 * blockIdx.x + static_cast<uint32_t>(interval % 2);
    const uint32_t offset = team_.layout.stagingOffset + index * team_.layout.stagingSlotBytes;
    return team_.scratch[owner] + offset;
  }

  template <typename IsSound>
  MSCCLPP_DEVICE_INLINE bool meetIf(IsSound isSound) {
    forEachPeer([&](int peer) {
      if (isSound()) atomicStore(signalsOf(team_.scratch[peer]) + rank(), interval_ + 1, memoryOrderRelease);
    });
    // A peer's word holds the number of its interval, and no peer is behind this one or two ahead.
    bool met = call_.mayPublish();
    forEachPeer([&](int peer) { met = met && awaitSignal(signalsOf(team_.own) + peer, call_.watch(peer), interval_); });
    ++interval_;
    return __syncthreads_and(static_cast<int>(met)) != 0;
  }

  /// The `word` is the receiving end of the lane's channel to a peer: one slot for a signal with a value, and no
  /// counter.
  MSCCLPP_DEVICE_INLINE static bool awaitSignal(uint64_t* word, const Watch& watch, uint64_t interval) {
    const BaseMemoryChannelDeviceHandle channel{{.signals = word, .signalSlots = 1, .watch = watch}};
    return channel.waitUntil(Compare::Ne, interval) == WaitStatus::Ok;
  }

  static MSCCLPP_DEVICE_NOINLINE bool awaitLate(const CallTicket& ticket, uint64_t call, int peer, uint64_t* word,
                                                uint64_t interval) {
    return awaitSignal(word, CallScope::watchOf(ticket, call, peer), interval);
  }

  template <typename Visit>
  MSCCLPP_DEVICE_INLINE void forEachPeer(Visit visit, uint32_t first = threadIdx.x) const {
    MSCCLPP_NO_UNROLL
    for (auto peer = static_cast<int>(first); peer < ranks(); peer += static_cast<int>(blockDim.x)) {
      if (peer != rank()) visit(peer);
    }
  }

  const Team& team_;
  bool insists_ = false;
  uint64_t interval_ = 0;
  CallScope call_;
};

/// A staged kernel's body, which calls `work` with the block's Lane.
template <typename Job, typename Work>
MSCCLPP_DEVICE_INLINE void runInLane(const KernelArguments<Job>& arguments, Work work) {
  arch::spillToSharedMemory();
  const detail::Overlap overlap = overlapOf(arguments.ticket, arguments.team, arguments.job.chunking.isShort());
  Lane lane(arguments.ticket, arguments.team);
  overlap.admitIfAllRun(lane.ranks());
  lane.insistOn(overlap);
  work(lane);
  lane.finish();
}
#endif

}  // namespace builtin
MSCCLPP_NAMESPACE_END
