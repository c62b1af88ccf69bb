// SPDX-License-Identifier: MIT
// A PacketRound in which a warp sends a segment through both shots of an allreduce and ends with its sums in registers.
//
// Who writes: the packets of a turn's segments are numbered through. Packet p goes to tile p / ranks of the rank
// p % ranks, which returns its sum in the same tile of everybody's second shot. Behind the shots is a tile for each
// row, in the slot that a rank has with itself, where the row's ith segment leaves its sum of squares in the ith
// packet. What orders it: nothing has to, as in any PacketRound. When a slot is free: a sum shows that its terms have
// been read, and a term that its sender has read the sum before it and has left its last call. So a large call counts
// each shot as a round, and all its turns and all such calls use the same few tiles of each half, which stay in L2. It
// leaves the two rounds that scrub to others: near them it is one round, with tiles for each shot. Why no warp waits
// for ever: warps take rows in rising order, and each segment of a row has a warp of its own. So all of the first
// unfinished row is in hand on every rank.
#pragma once

#include "ext/collectives/device/packet_round.hpp"
#include "ext/collectives/norm/values.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// In place of a number of ranks that is known when compiling.
inline constexpr int AnyRanks = 0;

struct SegmentLayout {
  Divisor ranks;
  uint32_t shotBytes;  ///< Of one turn, for all senders.
  uint32_t shots;      ///< Two for each turn.
};

/// All threads of a warp call its steps, and get the same answer. False means failure.
template <typename Format, int Vectors, int Ranks>
class SegmentRound : public PacketRound {
 public:
  using Values = ColumnValues<Format, Vectors>;

  /// Only the first `vectors` of a column travel.
  template <typename FirstLoads>
  MSCCLPP_DEVICE_INLINE SegmentRound(const CallTicket& ticket, const Team& team, const SegmentLayout& layout,
                                     uint32_t vectors, FirstLoads firstLoads)
      : PacketRound(ticket, team, WideTileBytes, firstLoads), layout_(layout), vectors_(vectors) {
    if (isLong() && threadIdx.x == 0) roundsAtStart() = header().packetRounds.read();
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t turn() const { return Vectors < MostVectors ? 0 : turn_; }
  MSCCLPP_DEVICE_INLINE void nextTurn() { ++turn_; }

  /// Sends a column of the turn's `segment`th segment to its owners, and everybody the sums of the packets that this
  /// rank owns. `kept` is for awaitSums().
  MSCCLPP_DEVICE_INLINE bool contribute(uint32_t segment, const Values& values, uint4& kept) const {
    if (!onAllLanes(mayPublish())) return false;
    const Shot shot = shotOf(0);
    const uint32_t first = segment * packets();
    const auto self = static_cast<uint32_t>(rank());
    MSCCLPP_UNROLL
    for (uint32_t index = 0; index < Values::Packets; ++index) {
      const uint32_t owner = ownerOf(first + index);
      const uint4 payload = isFolded(index) ? fold(values.payload(index).x) : values.payload(index);
      if (isKept(index, owner)) {
        kept = payload;
      } else if (index < packets() && sendsOn(index)) {
        at(team_.scratch[owner], shot, first + index - owner + self).write(payload, shot.flag);
      }
    }
    MSCCLPP_NO_UNROLL
    for (uint32_t index = ownerOf(self + all() - ownerOf(first)); index < packets(); index += all()) {
      if (!sumAndShare(first + index, index, kept)) return false;
      if (Ranks >= Values::Packets) break;
    }
    return true;
  }

  /// See collect() for `reload`.
  template <typename Reload>
  MSCCLPP_DEVICE_INLINE bool awaitSums(uint32_t segment, uint4 kept, Values& values, Reload reload) const {
    const Shot shot = shotOf(1);
    const uint32_t first = segment * packets();
    const WidePacket* sums = &at(team_.own, shot, first);
    if constexpr (Vectors == 2) {  // Most of these warps own no packet, and their polls would get in the owners' way.
      MSCCLPP_NO_UNROLL
      for (uint32_t polls = 0; polls < BriefPolls / 2; ++polls) {
        if ((sums - laneInWarp())->currentFlag() == shot.flag) break;
      }
    }
    const auto sourceOf = [&](uint32_t index) {
      const uint32_t owner = ownerOf(first + index);
      return Source{index < packets() && !isKept(index, owner), owner, sums + index * WarpThreads + shiftOf(index)};
    };
    uint4 payloads[Values::Packets];
    if (!collect(shot.flag, sourceOf, kept, payloads, reload)) return false;
    MSCCLPP_UNROLL
    for (uint32_t index = 0; index < Values::Packets; ++index) {
      values.setPayload(index, isFolded(index) ? uint4{unfold(payloads[index]), 0, 0, 0} : payloads[index]);
    }
    return true;
  }

  MSCCLPP_DEVICE_INLINE void postSquares(uint32_t token, uint32_t segmentInRow, float squares) const {
    if (laneInWarp() == segmentInRow) squaresOf(token).write({__float_as_uint(squares), 0, 0, 0}, flag());
  }

  /// Thread i gets what the row's ith segment has posted, or zero.
  template <typename Reload>
  MSCCLPP_DEVICE_INLINE bool awaitSquares(uint32_t token, uint32_t segments, float& squares, Reload reload) const {
    const Source source{laneInWarp() < segments, static_cast<uint32_t>(rank()), &squaresOf(token)};
    uint4 payloads[1];
    if (!collect(flag(), [&](uint32_t /*index*/) { return source; }, {}, payloads, reload)) return false;
    // As in ColumnValues, no word may go unused.
    squares = __uint_as_float(payloads[0].x | payloads[0].y | (arch::HasAtomic128 ? payloads[0].z : 0));
    return true;
  }

  /// All threads of the grid call it. Only the last block to get here finds the count moved on.
  MSCCLPP_DEVICE_INLINE void finishRounds() const {
    finish();
    if (threadIdx.x != 0 || !countsShots()) return;
    const auto after = [&](uint32_t rounds) { return (roundsAtStart() + rounds) * detail::LaunchCounter::Launch; };
    atomicCAS(reinterpret_cast<unsigned long long*>(&header().packetRounds.shares), after(1), after(layout_.shots));
  }

 private:
  static constexpr uint32_t BriefPolls = OnEmulator ? 1 : 32;
  static constexpr uint32_t FoldedLanes = divideUp(WarpThreads, 3);
  /// Whether the packet that a warp owns stays in registers. In a small call the tests cost more than sending it does.
  static constexpr bool KeepsOwn = Vectors == MostVectors && Ranks >= Values::Packets;

  struct Shot {
    uint32_t offset;
    uint32_t flag;
  };

  struct Source {
    bool isWanted;
    uint32_t sender;
    const WidePacket* packet;
  };

  /// All 48 bits.
  MSCCLPP_DEVICE_INLINE static uint64_t& roundsAtStart() {
    __shared__ uint64_t rounds;
    return rounds;
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool isLong() const { return Vectors == MostVectors && vectors_ == MostVectors; }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t packets() const { return packetsFor(vectors_); }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t all() const { return Ranks == AnyRanks ? layout_.ranks.value : Ranks; }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t ownerOf(uint32_t packet) const {
    return packet - (Ranks == AnyRanks ? layout_.ranks.quotient(packet) : packet / all()) * all();
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool countsShots() const {
    constexpr auto Period = static_cast<uint32_t>(RoundsPerScrub);
    return isLong() && round_ % Period + layout_.shots <= Period - 2;
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE Shot shotOf(uint32_t which) const {
    const uint32_t number = 2 * turn() + which;
    const uint32_t rounds = countsShots() ? number : 0;
    return {offsetIn(round_ + rounds, 0, 0) + (number - rounds) * layout_.shotBytes, flag() + rounds};
  }

  /// The senders' tiles are interleaved, so tile t of the sender s is the `t * ranks + s`th.
  MSCCLPP_DEVICE_INLINE static WidePacket& at(char* scratch, Shot shot, uint32_t interleaved) {
    return packetAt(scratch, shot.offset + interleaved * RowBytes);
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE WidePacket& squaresOf(uint32_t token) const {
    return packetAt(team_.own, offsetOf(rank(), token) + layout_.shots * layout_.shotBytes);
  }

  // The last packet of a long column would carry a single word, so a third of the threads send those of all.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool isFolded(uint32_t index) const {
    return arch::HasAtomic128 && isLong() && index == Values::Packets - 1;
  }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool sendsOn(uint32_t index) const {
    return !isFolded(index) || laneInWarp() < FoldedLanes;
  }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE int shiftOf(uint32_t index) const {
    return isFolded(index) ? -static_cast<int>(laneInWarp() / FoldedLanes * FoldedLanes) : 0;
  }
  MSCCLPP_DEVICE_INLINE static uint4 fold(uint32_t word) {
    return {word, __shfl_down_sync(~0U, word, FoldedLanes), __shfl_down_sync(~0U, word, 2 * FoldedLanes), 0};
  }
  MSCCLPP_DEVICE_INLINE static uint32_t unfold(uint4 payload) {
    if (laneInWarp() < FoldedLanes) return payload.x;
    return laneInWarp() < 2 * FoldedLanes ? payload.y : payload.z;
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool isKept(uint32_t index, uint32_t rankAtOtherEnd) const {
    return KeepsOwn && !isFolded(index) && rankAtOtherEnd == static_cast<uint32_t>(rank());
  }

  /// Receives the packet of each `sourceOf(index)` that is wanted; the other payloads become `otherwise`. A few polls
  /// catch those of punctual peers. A real wait needs most of the registers, so after one the caller gets back what it
  /// held by `reload`.
  template <int Count, typename SourceOf, typename Reload>
  MSCCLPP_DEVICE_INLINE bool collect(uint32_t expected, SourceOf sourceOf, uint4 otherwise, uint4 (&payloads)[Count],
                                     Reload reload) const {
    MSCCLPP_NO_UNROLL
    for (;;) {
      MSCCLPP_UNROLL
      for (uint32_t index = 0; index < Count; ++index) {
        payloads[index] = {otherwise.x, otherwise.y, arch::HasAtomic128 ? otherwise.z : expected, expected};
        if (sourceOf(index).isWanted) payloads[index] = sourceOf(index).packet->look();
      }
      MSCCLPP_NO_UNROLL
      for (uint32_t polls = 0; polls < BriefPolls; ++polls) {
        bool complete = true;
        MSCCLPP_UNROLL
        for (const uint4& payload : payloads) complete &= WidePacket::carries(payload, expected);
        if (onAllLanes(complete)) return true;
        MSCCLPP_UNROLL
        for (uint32_t index = 0; index < Count; ++index) {
          if (!WidePacket::carries(payloads[index], expected)) payloads[index] = sourceOf(index).packet->look();
        }
      }
      bool arrived = true;
      MSCCLPP_NO_UNROLL
      for (uint32_t index = 0; index < Count && arrived; ++index) {
        const Source source = sourceOf(index);
        const Watch watch = call_.watch(static_cast<int>(source.sender));
        uint4 unused;
        arrived = !source.isWanted || waitForPacket(*source.packet, expected, unused, watch) == WaitStatus::Ok;
      }
      if (!onAllLanes(arrived)) return false;
      reload();
    }
  }

  /// For the turn's `packet`th packet, which is the `index`th of its column.
  MSCCLPP_DEVICE_INLINE bool sumAndShare(uint32_t packet, uint32_t index, uint4& kept) const {
    const ReduceRule rule{.op = ReduceOp::Sum};
    const FloatSum<Format> reducer(rule);
    auto partial = reducer.start();
    const Shot inbound = shotOf(0);
    MSCCLPP_NO_UNROLL
    for (uint32_t first = 0; first < all(); first += FullBatch) {
      const WidePacket* terms = &at(team_.own, inbound, packet - rank() + first) + shiftOf(index);
      const auto sourceOf = [&](uint32_t nth) {
        return Source{first + nth < all() && !isKept(index, nth), first + nth, terms + nth * WarpThreads};
      };
      uint4 payloads[FullBatch];
      if (!collect(inbound.flag, sourceOf, kept, payloads, [] {})) return false;
      reducer.fold(partial, payloads, static_cast<int>(all() - first));
    }
    const uint4 sum = reducer.finish(partial);
    if (KeepsOwn) kept = sum;
    const Shot outbound = shotOf(1);
    MSCCLPP_NO_UNROLL
    for (uint32_t first = 0; first < all() && sendsOn(index); first += FullBatch) {
      MSCCLPP_UNROLL
      for (uint32_t nth = 0; nth < FullBatch; ++nth) {
        if (first + nth < all() && !isKept(index, nth))
          at(team_.scratch[first + nth], outbound, packet).write(sum, outbound.flag);
      }
    }
    return true;
  }

  const SegmentLayout& layout_;
  uint32_t vectors_;
  uint32_t turn_ = 0;
};

}  // namespace builtin
MSCCLPP_NAMESPACE_END
