// SPDX-License-Identifier: MIT
// The low-latency protocol: one kernel's use of the packet slots.
//
// Who writes: in round r, a sender writes only its own slot of half r % 2 on each rank, as packets flagged with r.
// What orders it: nothing has to. A packet's data and flag are one atomic access, which the receiver polls.
// When a slot is free: every round runs under a CallScope, so all ranks have left round r before any enters r + 2.
// Why no old packet passes for new: flags repeat after 2^31 rounds, and every 2^30 rounds each sender clears its slots
// in the half that is resting, once its CallScope has shown that the readers of that half are done.
#pragma once

#include <mscclpp/builtin/reducers.hpp>
#include "ext/collectives/device/tiles.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// What one call takes of a round.
struct PacketNeeds {
  uint32_t tileBytes;
  uint32_t tiles;  ///< Of each slot.
  uint32_t warps;  ///< The most that it can keep busy.
};

/// A part of a user's buffer. It is empty for a peer that is left out.
template <typename Byte>
struct Run {
  Byte* data;
  uint32_t bytes;
};

/// Every thread of the grid makes one at the start of the kernel, and calls finish() at its end. Work is dealt out to
/// warps, a tile at a time. Steps that return false have failed: the thread must go straight to finish().
class PacketRound {
 public:
  static constexpr uint64_t RoundsPerScrub = uint64_t{1} << 30U;

  /// How many packets a thread of scatter() or gather() takes at a time.
  static constexpr int InFlight = 4;

  /// Where a packet comes from.
  struct Origin {
    int sender;
    uint32_t tile;
  };

  /// It waits for the stream's earlier kernels, so nothing before it may touch memory. `prefetch` may start the first
  /// loads, which then travel beside those of the round's counters rather than behind them.
  template <typename Prefetch>
  MSCCLPP_DEVICE_INLINE PacketRound(const CallTicket& ticket, const Team& team, uint32_t tileBytes, Prefetch prefetch)
      : ticket_(ticket),
        team_(team),
        tileBytes_(tileBytes),
        overlap_(overlapOf(ticket, team, true)),
        call_(
            ticket,
            [&] {
              round_ = static_cast<uint32_t>(header().packetRounds.read());
              prefetch();
            },
            [&] { overlap_.admitIfAllRun(ticket.ranks); }) {}

  MSCCLPP_DEVICE_INLINE PacketRound(const CallTicket& ticket, const Team& team, uint32_t tileBytes)
      : PacketRound(ticket, team, tileBytes, [] {}) {}

  [[nodiscard]] MSCCLPP_DEVICE_INLINE int rank() const { return call_.rank(); }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE int ranks() const { return call_.ranks(); }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool mayPublish() const { return call_.mayPublish(); }

  /// Between a long call's sends and its first wait. See Overlap::insist().
  MSCCLPP_DEVICE_INLINE void insistOnOverlap() const {
    if (overlap_.decides()) detail::Overlap::insist(header().blocks);
  }

  /// For a round that carries several calls: the next one's tiles start at `firstTile` of each slot, and its work at
  /// the warp `firstWarp`, which is under warps().
  MSCCLPP_DEVICE_INLINE void moveTo(uint32_t tileBytes, uint32_t firstTile, uint32_t firstWarp) {
    tileBytes_ = tileBytes;
    firstTile_ = firstTile;
    firstWarp_ = firstWarp;
  }

  /// Orders all that the grid has done before all that it does next. All its threads call this, failed or not.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool syncGrid() const {
    header().grid.sync(static_cast<int>(gridDim.x), call_.watch());
    return !hasFailed(call_.watch());
  }

  /// For the constructor: starts the load with which scatter() begins.
  template <typename RunFor>
  MSCCLPP_DEVICE_INLINE static void prefetch(const CallTicket& ticket, const Team& team, uint32_t tileBytes,
                                             RunFor runFor) {
    const Item item = itemAt(ticket.rank, ticket.ranks, team, warpInGrid());
    const Run<const char> run = runFor(item.peer);
    TilePart(tileBytes, item.tile, run.bytes).prefetch(run.data);
  }

  /// Neighbouring warps are in different blocks, so that a few tiles spread over all multiprocessors.
  MSCCLPP_DEVICE_INLINE static uint32_t warpInGrid() { return warpInBlock() * gridDim.x + blockIdx.x; }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t warp() const {
    const uint32_t index = warpInGrid();
    return index >= firstWarp_ ? index - firstWarp_ : index + warps() - firstWarp_;
  }
  MSCCLPP_DEVICE_INLINE static uint32_t warps() { return warpsInBlock() * gridDim.x; }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE TilePart part(uint32_t tile, uint32_t bytes) const {
    return {tileBytes_, tile, bytes};
  }

  /// Sends this thread's packet of the slot's `tile`th tile to the ranks in `who` other than this one.
  MSCCLPP_DEVICE_INLINE void sendTo(int who, uint32_t tile, uint4 payload) const {
    const uint32_t offset = offsetOf(rank(), tile);
    if (who != Everyone) {
      if (who != rank()) packetAt(team_.scratch[who], offset).write(payload, flag());
      return;
    }
    MSCCLPP_NO_UNROLL
    for (int first = 0; first < ranks(); first += FullBatch) {
      const uint32_t peers = peersFrom(first);
      MSCCLPP_UNROLL
      for (int index = 0; index < FullBatch; ++index) {
        if ((peers >> index & 1U) != 0) packetAt(team_.scratch[first + index], offset).write(payload, flag());
      }
    }
  }

  /// Reduces the `tile`th tile of every rank's slot, with `own` in this rank's place. Polls a batch of peers together.
  template <typename Reducer>
  MSCCLPP_DEVICE_INLINE bool reduce(const Reducer& reducer, uint32_t tile, uint4 own, uint4& result) const {
    if (ranks() <= FullBatch) [[likely]] {  // Apart from the loop, so that no partial result is kept across a wait.
      auto partial = reducer.start();
      if (!foldBatch(reducer, partial, 0, tile, own)) return false;
      result = reducer.finish(partial);
      return true;
    }
    auto partial = reducer.start();
    MSCCLPP_NO_UNROLL
    for (int first = 0; first < ranks(); first += FullBatch) {
      if (!foldBatch(reducer, partial, first, tile, own)) return false;
    }
    result = reducer.finish(partial);
    return true;
  }

  /// Sends `runFor(peer)`, of up to `tiles` tiles, to each peer, after passing each payload through `prepare`.
  template <typename RunFor, typename Prepare>
  MSCCLPP_DEVICE_INLINE bool scatter(uint32_t tiles, RunFor runFor, Prepare prepare) const {
    const uint32_t items = tiles * (ranks() - 1);
    MSCCLPP_NO_UNROLL
    for (uint32_t first = warp(); first < items; first += InFlight * warps()) {
      uint4 payloads[InFlight];
      WidePacket* targets[InFlight] = {};
      forEachItem(first, items, [&](int index, Item item) {
        const Run<const char> run = runFor(item.peer);
        const TilePart mine = part(item.tile, run.bytes);
        payloads[index] = mine.load(run.data);
        if (mine.exists()) targets[index] = &packetAt(team_.scratch[item.peer], offsetOf(rank(), item.tile));
      });
      if (!mayPublish()) break;
      MSCCLPP_UNROLL
      for (int index = 0; index < InFlight; ++index) {
        if (targets[index] != nullptr) targets[index]->write(prepare(payloads[index]), flag());
      }
    }
    return mayPublish();
  }

  /// Receives `runFor(peer)` likewise, from `firstTile` of the peers' slots on. A thread gets the same bytes of the
  /// same peer as in scatter(), so a run may be overwritten in place.
  template <typename RunFor>
  MSCCLPP_DEVICE_INLINE bool gather(uint32_t tiles, uint32_t firstTile, RunFor runFor) const {
    const uint32_t items = tiles * (ranks() - 1);
    MSCCLPP_NO_UNROLL
    for (uint32_t first = warp(); first < items; first += InFlight * warps()) {
      uint32_t wanted = 0;
      forEachItem(first, items, [&](int index, Item item) {
        if (part(item.tile, runFor(item.peer).bytes).exists()) wanted |= 1U << index;
      });
      const auto expectedAt = [&](int index) {
        const Item item = itemAt(first + index * warps());
        return Expected{item.peer, &packetAt(team_.own, offsetOf(item.peer, firstTile + item.tile))};
      };
      uint4 payloads[InFlight];
      if (!await(wanted, {}, payloads, expectedAt)) return false;
      forEachItem(first, items, [&](int index, Item item) {
        const Run<char> run = runFor(item.peer);
        part(item.tile, run.bytes).store(run.data, payloads[index]);
      });
    }
    return true;
  }

  /// Sends this thread's packet of the slot's `tile`th tile to another rank.
  MSCCLPP_DEVICE_INLINE void send(int peer, uint32_t tile, uint4 payload) const {
    packetAt(team_.scratch[peer], offsetOf(rank(), tile)).write(payload, flag());
  }

  /// Waits for this thread's packet from each `originOf(index)` whose bit is set in `wanted`. The other payloads become
  /// `otherwise`.
  template <int Count, typename OriginOf>
  MSCCLPP_DEVICE_INLINE bool receive(uint32_t wanted, uint4 otherwise, uint4 (&payloads)[Count],
                                     OriginOf originOf) const {
    return await(wanted, otherwise, payloads, [&](int index) {
      const Origin origin = originOf(index);
      return Expected{origin.sender, &packetAt(team_.own, offsetOf(0, origin.tile)) + origin.sender * WarpThreads};
    });
  }

  MSCCLPP_DEVICE_INLINE void finish() const {
    call_.finish();
    header().packetRounds.advance();
    if (round_ % RoundsPerScrub >= RoundsPerScrub - 2 && blockIdx.x == gridDim.x - 1) scrubRestingHalf();
  }

 protected:
  struct Item {
    int peer;
    uint32_t tile;
  };

  struct Expected {
    int peer;
    const WidePacket* packet;
  };

  [[nodiscard]] MSCCLPP_DEVICE_INLINE ScratchHeader& header() const { return headerOf(team_.own); }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t flag() const { return round_ | 1U << 31U; }

  /// The senders' tiles are interleaved, so that one address and constant offsets reach a whole batch of them.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t offsetIn(uint32_t round, int sender, uint32_t tile) const {
    const uint32_t row = (round % 2 * team_.layout.tilesPerSlot + tile) * ranks() + sender;
    return team_.layout.packetsOffset + row * RowBytes + laneInWarp() * VectorBytes;
  }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t offsetOf(int sender, uint32_t tile) const {
    return offsetIn(round_, sender, firstTile_ + tile);
  }
  MSCCLPP_DEVICE_INLINE static WidePacket& packetAt(void* scratch, uint32_t offset) {
    return *reinterpret_cast<WidePacket*>(static_cast<char*>(scratch) + offset);
  }

  /// A bit for each rank of the batch that starts at `first`, but none for this one.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t peersFrom(int first) const {
    const uint32_t batch = (1U << smaller(ranks() - first, FullBatch)) - 1;
    const auto self = static_cast<uint32_t>(rank() - first);
    return self < FullBatch ? batch ^ 1U << self : batch;
  }

  template <typename Reducer>
  MSCCLPP_DEVICE_INLINE bool foldBatch(const Reducer& reducer, typename Reducer::Partial& partial, int first,
                                       uint32_t tile, uint4 own) const {
    const WidePacket* packets = &packetAt(team_.own, offsetOf(first, tile));
    const auto expectedAt = [&](int index) { return Expected{first + index, packets + index * WarpThreads}; };
    uint4 payloads[FullBatch];
    if (!await(peersFrom(first), own, payloads, expectedAt)) return false;
    reducer.fold(partial, payloads, ranks() - first);
    return true;
  }

  /// The pairs of peer and tile are numbered with the peer running fastest.
  MSCCLPP_DEVICE_INLINE static Item itemAt(int rank, int ranks, const Team& team, uint32_t item) {
    const uint32_t tile = team.peers.quotient(item);
    return {nthPeer(rank, ranks, static_cast<int>(item - tile * team.peers.value)), tile};
  }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE Item itemAt(uint32_t item) const { return itemAt(rank(), ranks(), team_, item); }

  /// Visits this warp's next InFlight pairs of peer and tile.
  template <typename Visit>
  MSCCLPP_DEVICE_INLINE void forEachItem(uint32_t first, uint32_t items, Visit visit) const {
    MSCCLPP_UNROLL
    for (int index = 0; index < InFlight; ++index) {
      const uint32_t item = first + index * warps();
      if (item >= items) break;
      visit(index, itemAt(item));
    }
  }

  /// Waits for the packets whose bits are set in `wanted`; the other payloads become `otherwise`. A punctual peer's are
  /// caught by a short spin. After a longer wait all are loaded anew, so that none has to stay in a register during it.
  template <int Count, typename ExpectedAt>
  MSCCLPP_DEVICE_INLINE bool await(uint32_t wanted, uint4 otherwise, uint4 (&payloads)[Count],
                                   ExpectedAt expectedAt) const {
    MSCCLPP_NO_UNROLL
    for (;;) {
      MSCCLPP_UNROLL
      for (int index = 0; index < Count; ++index) {
        payloads[index] = {otherwise.x, otherwise.y, arch::HasAtomic128 ? otherwise.z : flag(), flag()};
        if ((wanted >> index & 1U) != 0) payloads[index].w = 0;
      }
      if (spin(payloads, expectedAt)) [[likely]]
        return true;
      int missing = 0;
      MSCCLPP_UNROLL
      for (int index = Count - 1; index >= 0; --index) {
        if (!WidePacket::carries(payloads[index], flag())) missing = index;
      }
      if (!awaitLate(ticket_, call_.number(), expectedAt(missing), flag())) return false;
    }
  }

  /// Loads the packets that have not come, a few times at most. Returns whether all have.
  template <int Count, typename ExpectedAt>
  MSCCLPP_DEVICE_INLINE bool spin(uint4 (&payloads)[Count], ExpectedAt expectedAt) const {
    MSCCLPP_NO_UNROLL
    for (int spins = 0; spins < detail::ShortSpins; ++spins) {
      MSCCLPP_UNROLL
      for (int index = 0; index < Count; ++index) {
        if (!WidePacket::carries(payloads[index], flag())) payloads[index] = expectedAt(index).packet->look();
      }
      bool complete = true;
      MSCCLPP_UNROLL
      for (int index = 0; index < Count; ++index) complete &= WidePacket::carries(payloads[index], flag());
      if (complete) return true;
    }
    return false;
  }

  static MSCCLPP_DEVICE_NOINLINE bool awaitLate(const CallTicket& ticket, uint64_t call, Expected late, uint32_t flag) {
    uint4 payload;
    return waitForPacket(*late.packet, flag, payload, CallScope::watchOf(ticket, call, late.peer)) == WaitStatus::Ok;
  }

  MSCCLPP_DEVICE_INLINE void scrubRestingHalf() const {
    MSCCLPP_NO_UNROLL
    for (int peer = 0; peer < ranks(); ++peer) {
      MSCCLPP_NO_UNROLL
      for (uint32_t tile = warpInBlock(); tile < team_.layout.tilesPerSlot; tile += warpsInBlock()) {
        packetAt(team_.scratch[peer], offsetIn(round_ + 1, rank(), tile)).clear();
      }
    }
  }

  const CallTicket& ticket_;
  const Team& team_;
  uint32_t tileBytes_;
  uint32_t firstTile_ = 0;
  uint32_t firstWarp_ = 0;
  detail::Overlap overlap_;
  uint32_t round_ = 0;
  CallScope call_;
};

}  // namespace builtin
MSCCLPP_NAMESPACE_END
