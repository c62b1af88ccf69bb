// SPDX-License-Identifier: MIT
// Every rank sends its whole input to every receiver as packets, and each receiver reduces all of it: one hop.
#pragma once

#include "ext/collectives/device/jobs.hpp"
#include "ext/collectives/device/packet_round.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

struct OneShot {
  const char* input;
  char* output;
  uint32_t bytes;
  uint32_t tileBytes;
  uint32_t tiles;
  int receivers;
  ReduceRule rule;

  static OneShot of(const CollectiveCall& call, int ranks) {
    const auto bytes = static_cast<uint32_t>(messageBytes(call, ranks));
    const uint32_t tileBytes = tileBytesFor(sizeOf(call.type));
    return {.input = static_cast<const char*>(call.input),
            .output = static_cast<char*>(call.output),
            .bytes = bytes,
            .tileBytes = tileBytes,
            .tiles = divideUp(bytes, tileBytes),
            .receivers = call.collective == Collective::Reduce ? call.root : Everyone,
            .rule = ReduceRule::of(call, ranks)};
  }

  [[nodiscard]] PacketNeeds needs(int /*ranks*/) const { return {tileBytes, tiles, tiles}; }
};

/// `InHalves` spares ragged buffers of 16- or 32-bit elements the long way round, and costs others a little.
template <typename Reducer, bool InHalves = false>
MSCCLPP_DEVICE_INLINE bool reduceInOneShot(const OneShot& job, const PacketRound& round) {
  const auto load = [&](const TilePart& part) { return InHalves ? part.loadHalves(job.input) : part.load(job.input); };
  const Reducer reducer(job.rule);
  MSCCLPP_NO_UNROLL
  for (uint32_t tile = round.warp(); tile < job.tiles; tile += PacketRound::warps()) {
    const TilePart part = round.part(tile, job.bytes);
    const uint4 own = load(part);
    if (!round.mayPublish()) return false;
    if (part.exists()) round.sendTo(job.receivers, tile, reducer.prepare(own));
  }
  if (!includes(job.receivers, round.rank())) return true;
  MSCCLPP_NO_UNROLL
  for (uint32_t tile = round.warp(); tile < job.tiles; tile += PacketRound::warps()) {
    const TilePart part = round.part(tile, job.bytes);
    if (!part.exists()) break;
    uint4 result;
    if (!round.reduce(reducer, tile, reducer.prepare(load(part)), result)) return false;
    InHalves ? part.storeHalves(job.output, result) : part.store(job.output, result);
  }
  return true;
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
