// SPDX-License-Identifier: MIT
// The packet algorithms for up to 8 ranks and elements of 2 or 4 bytes, in a third of the general ones' instructions,
// which are most of a small call's time. A warp takes the same tile of every rank's slice, and has all its packets in
// flight at once. They lie elsewhere in the slots than the general ones', so all ranks of a call take the same way.
#pragma once

#include <mscclpp/arch/spills.hpp>

#include "ext/collectives/device/packet_round.hpp"
#include "ext/collectives/device/slice_access.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// How a call's slices lie. Among many ranks each has a kernel of its own, which spares the usual one its jumps.
enum class SliceKind : uint8_t {
  Any,           ///< What the kernels for few ranks take.
  Whole,         ///< All have the same length, and are aligned words.
  Cut,           ///< All but the last are.
  Skewed,        ///< They lie at any address.
  Odd,           ///< All have the same length, which is no whole number of words. An exchange then sends StridedParts.
  WidenedWords,  ///< See LeanJob::widen().
  WidenedHalves,
  Lined,  ///< See LeanJob::cutAtLines().
};

struct LeanJob {
  Slices<const char> input;
  Slices<char> output;
  uint32_t sliceBytes;
  uint32_t tiles;
  uint32_t wholeTiles;  ///< The first tiles, which are aligned words in every slice.
  SliceKind kind;
  bool resultsTravel;
  ReduceRule rule;

  static constexpr bool suits(int ranks) { return ranks >= 2 && ranks <= FullBatch; }

  /// The tiles that a warp takes at a time.
  static constexpr int rowsFor(int ranks) { return ranks <= 2 ? 4 : ranks <= 4 ? 2 : 1; }

  static LeanJob of(Slices<const char> input, Slices<char> output, uint32_t sliceBytes, const ReduceRule& rule) {
    const uint32_t tiles = divideUp(sliceBytes, WideTileBytes);
    const uint32_t lastSlice = bytesWithin(input.bytes, (rule.ranks - 1) * input.stride, sliceBytes);
    const uintptr_t starts = reinterpret_cast<uintptr_t>(input.data) | reinterpret_cast<uintptr_t>(output.data) |
                             input.stride | output.stride;
    const uint32_t whole = lastSlice == sliceBytes && sliceBytes % 8 == 0 ? ~0U : lastSlice / WideTileBytes;
    const SliceKind kind = sliceBytes % 8 != 0 ? SliceKind::Odd
                           : starts % 8 != 0   ? SliceKind::Skewed
                           : whole >= tiles    ? SliceKind::Whole
                                               : SliceKind::Cut;
    return {input, output, sliceBytes, tiles, starts % 8 == 0 ? whole : 0, kind, false, rule};
  }

  /// Enough for a slice of 16-bit elements and what lies before it in its first word.
  static constexpr uint32_t widened(uint32_t sliceBytes) { return roundUp(sliceBytes + 6, 8); }

  /// For an Odd reduce-scatter among many ranks: cuts each slice from the word of the message that it starts in, so
  /// that an aligned input is loaded as words. Not in place, where a result would be written into a word being read.
  void widen() {
    sliceBytes = widened(sliceBytes);
    tiles = divideUp(sliceBytes, WideTileBytes);
    const auto start = reinterpret_cast<uintptr_t>(input.data);
    const bool isInPlace = reinterpret_cast<uintptr_t>(output.data) - start < input.bytes;
    const bool hasWords = start % 8 == 0 && !isInPlace && sliceBytes <= 2 * input.stride;
    kind = hasWords ? SliceKind::WidenedWords : SliceKind::WidenedHalves;
  }

  /// Enough for a slice of 16-bit elements and what lies before it in its first cache line.
  static constexpr uint32_t lined(uint32_t sliceBytes) { return sliceBytes + CacheLine - 2; }

  /// For an Odd allgather among many ranks: cuts each slice from the cache line of the output that it starts in, so
  /// that an aligned output is stored as words. The whole tiles then lack the first.
  void cutAtLines() {
    wholeTiles = reinterpret_cast<uintptr_t>(output.data) % 8 == 0 ? sliceBytes / WideTileBytes : 0;
    sliceBytes = lined(sliceBytes);
    tiles = divideUp(sliceBytes, WideTileBytes);
    kind = SliceKind::Lined;
  }

  /// Whether the tiles of a warp, which lie `warps` apart, are all whole.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool isWholeFor(uint32_t warp, uint32_t warps) const {
    if (wholeTiles >= tiles) [[likely]]
      return true;
    uint32_t tile = warp;
    MSCCLPP_NO_UNROLL
    while (tile < wholeTiles) tile += warps;
    return tile >= tiles;
  }
};

/// For more than `Width` / 2 ranks, up to `Width`. `LastAccess` is for the last slice, and `Access` for the others.
template <int Width, typename Access, typename LastAccess = Access>
class LeanRound {
  using Part = typename Access::Part;

 public:
  MSCCLPP_DEVICE_INLINE LeanRound(const LeanJob& job, const PacketRound& round) : job_(job), round_(round) {}

  /// Sends each peer its slice of the input. If `MayShare`, a slice that all peers get is loaded only once.
  template <bool MayShare>
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool scatter() const {
    const bool sent = forEachBatch([&](uint32_t tile) {
      uint4 payloads[Rows * Peers];
      if (IsLined || (MayShare && job_.input.stride == 0)) {
        const int own = IsLined ? round_.rank() : 0;
        forEachRow(tile, [&](int row, const Part& part) { payloads[row] = Access::load(job_.input, own, part); });
        return sendAll(tile, 0, [&](int index) { return payloads[index / Peers]; });
      }
      // A rank that there is not takes the first one's slice, where a test would cost more.
      constexpr bool LoadsWords = std::is_same_v<Access, WordAccess> || std::is_same_v<Access, WidenedWordAccess>;
      forEachPacket<!LoadsWords && SendsToSelf>(tile, [&](int index, int peer, const Part& part) {
        payloads[index] =
            isLast(index) ? LastAccess::load(job_.input, peer, part) : Access::load(job_.input, peer, part);
      });
      return sendAll(tile, 0, [&](int index) { return payloads[index]; });
    });
    if (SendsToSelf && job_.tiles >= PacketRound::warps()) round_.insistOnOverlap();
    return sent;
  }

  /// Reduces this rank's slice into the output, or sends it on if results travel.
  template <typename Reducer>
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool reduce() const {
    return forEachBatch([&](uint32_t tile) {
      uint4 own[Rows] = {};
      if (!SendsToSelf) loadOwn(tile, own);
      uint4 payloads[Rows * Peers];
      if (!receive(tile, 0, Reducer::neutral(), payloads)) return false;
      forEachRow(tile,
                 [&](int row, const Part& /*part*/) { own[row] = sum<Reducer>(own[row], payloads + row * Peers); });
      if (job_.resultsTravel) sendAll(tile, job_.tiles, [&](int index) { return own[index / Peers]; });
      if (!job_.resultsTravel || !SendsToSelf) storeOwn(tile, own);
      return true;
    });
  }

  /// Sees to it that the output gets this rank's slice of the input.
  MSCCLPP_DEVICE_INLINE void keep() const {
    if (SendsToSelf) return;
    forEachBatch([&](uint32_t tile) {
      uint4 own[Rows];
      loadOwn(tile, own);
      storeOwn(tile, own);
      return true;
    });
  }

  /// Receives each peer's slice of the output, from `firstTile` of the slots on. A thread gets the same bytes as in
  /// scatter(), so a buffer may be overwritten in place.
  MSCCLPP_DEVICE_INLINE void gather(uint32_t firstTile) const {
    forEachBatch([&](uint32_t tile) {
      uint4 payloads[Rows * Peers];
      if (!receive(tile, firstTile, {}, payloads)) return false;
      if constexpr (IsLined) {
        if (tile != 0 && tile < job_.wholeTiles) [[likely]] {
          forEachPacket(tile, [&](int index, int peer, const Part& part) {
            Access::storeWhole(job_.output, peer, part, payloads[index]);
          });
          return true;
        }
      }
      forEachPacket(tile, [&](int index, int peer, const Part& part) {
        isLast(index) ? LastAccess::store(job_.output, peer, part, payloads[index])
                      : Access::store(job_.output, peer, part, payloads[index]);
      });
      return true;
    });
  }

 private:
  static constexpr int Rows = LeanJob::rowsFor(Width);
  /// Among many ranks, a packet to itself costs a rank less than the instructions that would leave it out.
  static constexpr bool SendsToSelf = Width == FullBatch;
  static constexpr int Peers = SendsToSelf ? Width : Width - 1;
  static constexpr bool IsLined = std::is_same_v<Access, LinedAccess>;

  MSCCLPP_DEVICE_INLINE static uint32_t tileAt(uint32_t tile, int row) { return tile + row * PacketRound::warps(); }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE Part partAt(uint32_t tile, int row) const {
    return {WideTileBytes, tileAt(tile, row), job_.sliceBytes};
  }

  /// Among many ranks the last has the last place, however many there are, so the compiler knows its slice.
  MSCCLPP_DEVICE_INLINE static constexpr bool isLast(int nth) { return SendsToSelf && nth == Width - 1; }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE int peerAt(int nth) const {
    if (isLast(nth)) return round_.ranks() - 1;
    return SendsToSelf || nth < round_.rank() ? nth : nth + 1;
  }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool hasPeer(int nth) const {
    return nth < Width / 2 || isLast(nth) || nth + 1 < round_.ranks();
  }

  /// Calls `visit` with the first tile of each batch in which this thread has a part, until it returns false.
  template <typename Visit>
  MSCCLPP_DEVICE_INLINE bool forEachBatch(Visit visit) const {
    MSCCLPP_NO_UNROLL
    for (uint32_t tile = PacketRound::warpInGrid(); partAt(tile, 0).exists(); tile = tileAt(tile, Rows)) {
      if (!visit(tile)) return false;
    }
    return true;
  }

  template <typename Visit>
  MSCCLPP_DEVICE_INLINE void forEachRow(uint32_t tile, Visit visit) const {
    MSCCLPP_UNROLL
    for (int row = 0; row < Rows; ++row) {
      if (row == 0 || partAt(tile, row).exists()) visit(row, partAt(tile, row));
    }
  }

  template <bool FillsGaps = false, typename Visit>
  MSCCLPP_DEVICE_INLINE void forEachPacket(uint32_t tile, Visit visit) const {
    forEachRow(tile, [&](int row, const Part& part) {
      MSCCLPP_UNROLL
      for (int nth = 0; nth < Peers; ++nth) {
        if (FillsGaps || hasPeer(nth)) visit(row * Peers + nth, hasPeer(nth) ? peerAt(nth) : 0, part);
      }
    });
  }

  MSCCLPP_DEVICE_INLINE void loadOwn(uint32_t tile, uint4 (&own)[Rows]) const {
    forEachRow(tile, [&](int row, const Part& part) { own[row] = Access::load(job_.input, round_.rank(), part); });
  }

  MSCCLPP_DEVICE_INLINE void storeOwn(uint32_t tile, const uint4 (&own)[Rows]) const {
    forEachRow(tile, [&](int row, const Part& part) { Access::store(job_.output, round_.rank(), part, own[row]); });
  }

  template <typename PayloadOf>
  MSCCLPP_DEVICE_INLINE bool sendAll(uint32_t tile, uint32_t firstTile, PayloadOf payloadOf) const {
    if (!round_.mayPublish()) return false;
    forEachPacket(tile, [&](int index, int peer, const Part& /*part*/) {
      round_.send(peer, firstTile + tileAt(tile, index / Peers), payloadOf(index));
    });
    return true;
  }

  MSCCLPP_DEVICE_INLINE bool receive(uint32_t tile, uint32_t firstTile, uint4 otherwise,
                                     uint4 (&payloads)[Rows * Peers]) const {
    uint32_t wanted = 0;
    forEachPacket(tile, [&](int index, int /*peer*/, const Part& /*part*/) { wanted |= 1U << index; });
    return round_.receive(wanted, otherwise, payloads, [&](int index) {
      return PacketRound::Origin{peerAt(index % Peers), firstTile + tileAt(tile, index / Peers)};
    });
  }

  /// The ranks that there are not are neutral terms.
  template <typename Reducer>
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint4 sum(uint4 own, const uint4* others) const {
    uint4 terms[Width];
    MSCCLPP_UNROLL
    for (int rank = 0; rank < Width; ++rank) {
      terms[rank] = own;
      if (rank < Peers && (SendsToSelf || rank < round_.rank())) terms[rank] = others[rank < Peers ? rank : 0];
      if (rank > 0 && !SendsToSelf && rank > round_.rank()) terms[rank] = others[rank > 0 ? rank - 1 : 0];
    }
    const Reducer reducer(job_.rule);
    const auto sumOf = [&](const uint4(&vectors)[Width]) {
      auto partial = reducer.start();
      reducer.fold(partial, vectors, Width);
      return reducer.finish(partial);
    };
    if constexpr (Width < FullBatch) {
      return sumOf(terms);
    } else {
      // Instructions are cheaper to run again than to fetch, so the words take turns in one loop.
      uint4 result{};
      MSCCLPP_NO_UNROLL
      for (int word = 0; word < 3; ++word) {
        uint4 firsts[Width];
        MSCCLPP_UNROLL
        for (int rank = 0; rank < Width; ++rank) {
          firsts[rank] = {terms[rank].x, 0, 0, 0};
          terms[rank] = {terms[rank].y, terms[rank].z, 0, 0};
        }
        result = {result.y, result.z, sumOf(firsts).x, 0};
      }
      return result;
    }
  }

  const LeanJob& job_;
  const PacketRound& round_;
};

/// A lean kernel's body, which calls `work` with the LeanRound that suits this warp.
template <int Width, SliceKind Kind, typename Work>
MSCCLPP_DEVICE_INLINE void runLean(const KernelArguments<LeanJob>& arguments, Work work) {
  if constexpr (Width < FullBatch) arch::spillToSharedMemory();
  const LeanJob& job = arguments.job;
  const PacketRound round(arguments.ticket, arguments.team, WideTileBytes, [&] {
    // A cache line from each thread covers this warp's first tiles.
    constexpr uint32_t Lines = WarpThreads / FullBatch;
    const uint32_t index = laneInWarp() / Lines;
    const uint32_t at = (PacketRound::warpInGrid() + index / Width * PacketRound::warps()) * WideTileBytes +
                        smaller(laneInWarp() % Lines * CacheLine, WideTileBytes - 1);
    const uint32_t offset = index % Width * job.input.stride + at;
    if (at < job.sliceBytes && offset < job.input.bytes) arch::prefetch(job.input.data + offset);
  });
  if constexpr (Kind == SliceKind::Cut) {
    work(LeanRound<Width, WordAccess, RaggedAccess>(job, round));
  } else if constexpr (Kind == SliceKind::Skewed) {
    work(LeanRound<Width, HalfAccess<>, RaggedAccess>(job, round));
  } else if constexpr (Kind == SliceKind::Odd) {
    work(LeanRound<Width, HalfAccess<StridedPart>>(job, round));
  } else if constexpr (Kind == SliceKind::WidenedWords) {
    work(LeanRound<Width, WidenedWordAccess, WidenedHalfAccess>(job, round));
  } else if constexpr (Kind == SliceKind::WidenedHalves) {
    work(LeanRound<Width, WidenedHalfAccess>(job, round));
  } else if constexpr (Kind == SliceKind::Lined) {
    work(LeanRound<Width, LinedAccess>(job, round));
  } else if (Kind == SliceKind::Whole || job.isWholeFor(PacketRound::warpInGrid(), PacketRound::warps())) [[likely]] {
    work(LeanRound<Width, WordAccess>(job, round));
  } else if constexpr (Kind == SliceKind::Any) {
    work(LeanRound<Width, RaggedAccess>(job, round));
  }
  round.finish();
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
