// SPDX-License-Identifier: MIT
// The two shapes that all built-in collectives come down to: a reduction by slices, and an exchange of parts.
#pragma once

#include <mscclpp/collective_call.hpp>

#include "ext/collectives/device/team.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// The contributors' inputs are cut into one slice for each of `ranks` owners. The owner reduces the slice, and the
/// receivers get it.
struct SlicedReduction {
  /// As `receivers`: each slice stays with the rank that reduced it, at the start of its output.
  static constexpr int Owners = -2;

  const char* input;
  char* output;
  uint64_t bytes;       ///< Of a whole input.
  uint64_t sliceBytes;  ///< The last slices may be shorter, or empty.
  int contributors;
  int receivers;

  /// For an allreduce, reduce-scatter, reduce or broadcast. Where the cut is free, it is at whole cache lines.
  static SlicedReduction of(const CollectiveCall& call, int ranks) {
    const uint64_t bytes = messageBytes(call, ranks);
    SlicedReduction job{static_cast<const char*>(call.input),
                        static_cast<char*>(call.output),
                        bytes,
                        roundUp(divideUp(bytes, static_cast<uint64_t>(ranks)), CacheLine),
                        call.collective == Collective::Broadcast ? call.root : Everyone,
                        call.collective == Collective::Reduce ? call.root : Everyone};
    if (call.collective == Collective::ReduceScatter) {
      job.sliceBytes = bytes / static_cast<uint64_t>(ranks);
      job.receivers = Owners;
    }
    return job;
  }

  [[nodiscard]] MSCCLPP_HOST_DEVICE_INLINE uint64_t bytesOf(int owner) const {
    return bytesWithin(bytes, owner * sliceBytes, sliceBytes);
  }
  [[nodiscard]] MSCCLPP_HOST_DEVICE_INLINE const char* inputOf(int owner) const { return input + owner * sliceBytes; }
  [[nodiscard]] MSCCLPP_HOST_DEVICE_INLINE char* outputOf(int owner) const {
    return receivers == Owners ? output : output + owner * sliceBytes;
  }
  [[nodiscard]] MSCCLPP_HOST_DEVICE_INLINE bool keepsOwnSlice(int rank) const {
    return receivers == Owners || includes(receivers, rank);
  }
};

/// Every sender gives every receiver one part.
struct Exchange {
  const char* input;
  char* output;
  uint64_t partBytes;
  uint64_t inputStride;   ///< Between the parts for neighbouring receivers; 0 if they all get the same.
  uint64_t outputStride;  ///< Between the parts from neighbouring senders; 0 if there is one sender.
  int senders;
  int receivers;

  /// For an allgather, all-to-all, broadcast, gather, scatter or barrier.
  static Exchange of(const CollectiveCall& call) {
    const Collective kind = call.collective;
    const uint64_t part = kind == Collective::Barrier ? 0 : call.count * sizeOf(call.type);
    const bool rootSends = kind == Collective::Broadcast || kind == Collective::Scatter;
    return {static_cast<const char*>(call.input),
            static_cast<char*>(call.output),
            part,
            kind == Collective::AllToAll || kind == Collective::Scatter ? part : 0,
            rootSends ? 0 : part,
            rootSends ? call.root : Everyone,
            kind == Collective::Gather ? call.root : Everyone};
  }

  [[nodiscard]] MSCCLPP_HOST_DEVICE_INLINE bool connects(int sender, int receiver) const {
    return includes(senders, sender) && includes(receivers, receiver);
  }
  [[nodiscard]] MSCCLPP_HOST_DEVICE_INLINE const char* inputFor(int receiver) const {
    return input + receiver * inputStride;
  }
  [[nodiscard]] MSCCLPP_HOST_DEVICE_INLINE char* outputFrom(int sender) const { return output + sender * outputStride; }

  /// Whether a rank has a part for itself that is not already in place.
  [[nodiscard]] MSCCLPP_HOST_DEVICE_INLINE bool copiesOwnPart(int rank) const {
    return connects(rank, rank) && inputFor(rank) != outputFrom(rank);
  }
};

}  // namespace builtin
MSCCLPP_NAMESPACE_END
