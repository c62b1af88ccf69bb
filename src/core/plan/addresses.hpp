// SPDX-License-Identifier: MIT
// Where a plan's operands lie, in bytes. The verifier and the executor both compute addresses here and nowhere else.
#pragma once

#include <cstdint>
#include <string>

#include "core/plan/plan.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {

inline constexpr uint64_t FixedScratchBytes = uint64_t{128} << 20;

/// No buffer is larger, so no address overflows.
inline constexpr uint64_t MaxBufferBytes = uint64_t{1} << 40;

struct ByteRange {
  uint64_t offset = 0;
  uint64_t length = 0;
};

/// What addresses depend on in one call. Kernels can take it by value.
struct Geometry {
  uint64_t chunk = 0;
  uint64_t alignment = 16;
  uint64_t window = 0;         ///< A chunk's room in fixed scratch, or 0 where scratch is not fixed.
  uint64_t scratchStride = 0;  ///< Between the starts of scratch chunks, before packets double it.
  uint64_t scratchBytes = 0;   ///< Both halves, if there are two.
  uint64_t secondHalf = 0;     ///< Where the second half starts, or 0 without double scratch.
};

/// Where a slice starts in an operand of `length` bytes.
MSCCLPP_HOST_DEVICE_INLINE uint64_t cut(uint64_t length, uint64_t alignment, uint64_t member, uint64_t members) {
  const uint64_t granules = length / alignment;
  const uint64_t spare = granules % members;
  return alignment * (member * (granules / members) + (member < spare ? member : spare));
}

/// An operand's slice, from the start of its buffer or scratch half. Packets are doubled here, and nothing is in a
/// pass.
MSCCLPP_HOST_DEVICE_INLINE ByteRange rangeOf(const Geometry& geometry, const Operand& operand, Slice slice) {
  const uint64_t stride = operand.buffer == BufferKind::Scratch ? geometry.scratchStride : geometry.chunk;
  const uint64_t length = operand.size * geometry.chunk;
  const uint64_t begin = slice.size == 1 ? 0 : cut(length, geometry.alignment, slice.member, slice.size);
  const uint64_t end = slice.size == 1 ? length : cut(length, geometry.alignment, slice.member + 1, slice.size);
  const uint64_t factor = operand.packets ? 2 : 1;
  return {(operand.index * stride + begin) * factor, (end - begin) * factor};
}

MSCCLPP_HOST_DEVICE_INLINE uint64_t passesOf(uint64_t chunk, uint64_t pipelineChunks, uint64_t unit) {
  return (pipelineChunks * chunk + unit - 1) / unit;
}

/// The part of `whole` that an operation without packets handles in one pass; it may be empty. `window` is
/// Geometry::window for a scratch operand, and otherwise 0.
MSCCLPP_HOST_DEVICE_INLINE ByteRange rangeInPass(ByteRange whole, uint64_t pass, uint64_t unit, uint64_t window) {
  const uint64_t done = pass * unit;
  if (done >= whole.length) return {whole.offset, 0};
  const uint64_t left = whole.length - done;
  return {whole.offset + (window == 0 ? done : done % window), left < unit ? left : unit};
}

/// Where the scratch half of a launch starts. Flags count launches from 1.
MSCCLPP_HOST_DEVICE_INLINE uint64_t halfOffset(const Geometry& geometry, uint32_t flag) {
  return flag % 2 == 1 ? 0 : geometry.secondHalf;
}

/// Geometry::window.
inline uint64_t windowOf(const Plan& plan) {
  if (!plan.fixedScratch || plan.scratchChunks == 0) return 0;
  const uint64_t room = FixedScratchBytes / (plan.doubleScratch ? 4 : 2);
  const uint64_t share = (room + plan.scratchChunks - 1) / plan.scratchChunks;
  return (share + plan.alignment - 1) / plan.alignment * plan.alignment;
}

/// Every operand lies inside its buffer for a `chunk` between the plan's smallestChunk and largestChunk.
inline Geometry geometryOf(const Plan& plan, uint64_t chunk) {
  Geometry geometry{.chunk = chunk, .alignment = plan.alignment, .window = windowOf(plan), .scratchStride = chunk};
  const uint64_t halves = plan.doubleScratch ? 2 : 1;
  uint64_t half = plan.scratchChunks * chunk * (plan.lowLatency ? 2 : 1);
  if (geometry.window != 0) {
    half = FixedScratchBytes / halves;
    if (chunk > geometry.window) geometry.scratchStride = geometry.window;
  }
  geometry.scratchBytes = half * halves;
  geometry.secondHalf = plan.doubleScratch ? half : 0;
  return geometry;
}

/// Where a rank's input or output starts in the one range that holds both in place. 0 for a plan that is not in place.
inline uint64_t offsetInPlace(const Plan& plan, BufferKind buffer, int rank, uint64_t chunk) {
  if (!plan.inPlace) return 0;
  const auto part = static_cast<uint64_t>(rank) * chunk;
  if (plan.contract == Contract::AllGather && buffer == BufferKind::Input) return part * plan.inputChunks;
  if (plan.contract == Contract::ReduceScatter && buffer == BufferKind::Output) return part * plan.outputChunks;
  return 0;
}

/// The chunks of the buffer whose size is the message size; 0 if the plan uses neither input nor output.
inline uint32_t messageChunks(const Plan& plan) {
  const bool byOutput = plan.contract == Contract::AllGather || plan.inputChunks == 0;
  return byOutput ? plan.outputChunks : plan.inputChunks;
}

/// A call's chunk size, or why the plan cannot run the call.
struct ChunkSize {
  uint64_t bytes = 0;
  std::string refusal;  ///< Empty if it can.
};

/// Takes constant time, and allocates only to refuse. It ignores the size of a buffer that the plan does not use. A
/// plan that uses neither has chunks of one granule.
ChunkSize chunkSizeOf(const Plan& plan, uint64_t inputBytes, uint64_t outputBytes);

ChunkSize chunkSizeOf(const Plan& plan, uint64_t messageBytes);

/// Sets smallestChunk and largestChunk. Returns why the plan can run no size at all, or nothing.
std::string settleChunkSizes(Plan& plan);

}  // namespace plan
MSCCLPP_NAMESPACE_END
