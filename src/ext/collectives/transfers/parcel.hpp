// SPDX-License-Identifier: MIT
// The packets of one small message, and how a block sends and receives them. See flow.hpp for the protocol.
#pragma once

#include "ext/collectives/device/tiles.hpp"
#include "ext/collectives/transfers/turns.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// Its tiles are dealt out to the block's warps, of which each has `InFlight` at a time. The dealing goes on behind the
/// `dealt` tiles of earlier parcels.
struct Parcel {
  const Message* message;
  WidePacket* packets;
  uint32_t flag;
  uint32_t bytes;
  uint32_t packetCount;  ///< To be written at the least, whether or not they carry data.
  int peer;
  uint64_t number;

  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t tiles() const {
    return packetCount != 0 ? packetCount / WarpThreads : divideUp(bytes, WideTileBytes);
  }

  template <int InFlight>
  MSCCLPP_DEVICE_INLINE void send(uint32_t dealt) const {
    MSCCLPP_NO_UNROLL
    for (uint32_t tile = firstTile(dealt); tile < tiles(); tile += InFlight * warpsInBlock()) {
      const char* source = message->source;
      uint4 payloads[InFlight];
      MSCCLPP_UNROLL
      for (int index = 0; index < InFlight; ++index) payloads[index] = partOf(tile, index).load(source);
      MSCCLPP_UNROLL
      for (int index = 0; index < InFlight; ++index) {
        const uint32_t packet = packetOf(tile, index);
        if (partOf(tile, index).exists() || packet < packetCount) packets[packet].write(payloads[index], flag);
      }
    }
  }

  template <int InFlight>
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool receive(const TransferTeam& team, uint32_t dealt) const {
    MSCCLPP_NO_UNROLL
    for (uint32_t tile = firstTile(dealt); tile < tiles(); tile += InFlight * warpsInBlock()) {
      uint4 payloads[InFlight] = {};
      const auto observe = [&] {
        noteWaitFor(team, peer);
        return Observation{WaitKind::Receive, peer, message->label.word, number};
      };
      if (waitFor(team.watch(peer), [&] { return look(tile, payloads); }, observe) != WaitStatus::Ok) return false;
      char* target = message->target;
      MSCCLPP_UNROLL
      for (int index = 0; index < InFlight; ++index) partOf(tile, index).store(target, payloads[index]);
    }
    return true;
  }

 private:
  MSCCLPP_DEVICE_INLINE static uint32_t firstTile(uint32_t dealt) {
    return (warpInBlock() - dealt) & (warpsInBlock() - 1);
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE TilePart partOf(uint32_t tile, int index) const {
    return {WideTileBytes, tile + index * warpsInBlock(), bytes};
  }

  MSCCLPP_DEVICE_INLINE static uint32_t packetOf(uint32_t tile, int index) {
    return (tile + index * warpsInBlock()) * WarpThreads + laneInWarp();
  }

  /// Whether all have come.
  template <int InFlight>
  MSCCLPP_DEVICE_INLINE bool look(uint32_t tile, uint4 (&payloads)[InFlight]) const {
    MSCCLPP_UNROLL
    for (int index = 0; index < InFlight; ++index) {
      if (partOf(tile, index).exists()) payloads[index] = packets[packetOf(tile, index)].look();
    }
    bool arrived = true;
    MSCCLPP_UNROLL
    for (int index = 0; index < InFlight; ++index) {
      if (partOf(tile, index).exists() && !WidePacket::carries(payloads[index], flag)) arrived = false;
    }
    return arrived;
  }
};

}  // namespace builtin
MSCCLPP_NAMESPACE_END
