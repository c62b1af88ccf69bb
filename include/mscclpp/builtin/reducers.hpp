// SPDX-License-Identifier: MIT
// Reducers: the numerical contract, for 16-byte vectors.
//
// A kernel hands a reducer the ranks' vectors in rank order, a batch at a time:
//
//   auto partial = reducer.start();
//   reducer.fold(partial, vectors, count);   // the first min(count, Batch) of `vectors`; count is at least 1
//   uint4 result = reducer.finish(partial);
//
// where `count` is the number of ranks still to come. For a pre-multiplied sum, either each rank passes its own vectors
// through prepare() before it sends them, or the reducer is built with all the ranks' scalars and fold() applies them.
#pragma once

#include <mscclpp/arch/memory.hpp>
#include <mscclpp/builtin/formats.hpp>
#include <mscclpp/builtin/warps.hpp>
#include <mscclpp/collective_call.hpp>

#if defined(MSCCLPP_DEVICE_COMPILE)
MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// The run-time half of any reducer.
struct ReduceRule {
  DataType type;
  ReduceOp op;
  int ranks;
  Scalar scalar;

  static ReduceRule of(const CollectiveCall& call, int ranks) { return {call.type, call.op, ranks, call.scalar}; }

  /// This rank's scalar, repeated to fill 64 bits. Zero unless the op is PreMulSum.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint64_t loadScalar() const {
    if (op != ReduceOp::PreMulSum) return 0;
    const auto bytes = static_cast<uint32_t>(sizeOf(type));
    uint64_t repeated = 0;
    MSCCLPP_NO_UNROLL
    for (uint32_t byte = 0; byte < sizeof(repeated); ++byte) {
      const uint32_t index = byte & (bytes - 1);
      const uint64_t value = scalar.onDevice != nullptr ? static_cast<const uint8_t*>(scalar.onDevice)[index]
                                                        : scalar.bits >> (8 * index) & 0xffU;
      repeated |= value << (8 * byte);
    }
    return repeated;
  }
};

/// Sum and average of one float type: the common case, which has kernels of its own.
template <typename Format>
class FloatSum {
 public:
  /// Whether its code is small enough to be repeated for several vectors.
  static constexpr bool Unrolls = true;

  struct Partial {
    float lanes[Format::Lanes];
  };

  MSCCLPP_DEVICE_INLINE explicit FloatSum(const ReduceRule& rule, const uint64_t* /*scalars*/ = nullptr)
      : rule_(rule) {}

  MSCCLPP_DEVICE_INLINE static uint4 prepare(uint4 own) { return own; }

  /// Adding anything to -0 gives exactly that thing, so this starts from rank 0's value.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE Partial start() const {
    Partial partial;
    MSCCLPP_UNROLL
    for (float& lane : partial.lanes) lane = -0.0F;
    return partial;
  }

  /// The vector that changes no sum.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE static uint4 neutral() {
    constexpr uint32_t Signs = Format::Lanes == 4 ? 0x80000000U : 0x80008000U;
    static_assert(Format::Lanes == 4 || Format::Lanes == 8);
    return {Signs, Signs, Signs, Signs};
  }

  template <int Batch>
  MSCCLPP_DEVICE_INLINE void fold(Partial& partial, const uint4 (&vectors)[Batch], int count) const {
    MSCCLPP_UNROLL
    for (int index = 0; index < Batch; ++index) {
      if (index >= count) break;
      float lanes[Format::Lanes];
      Format::unpack(vectors[index], lanes);
      MSCCLPP_UNROLL
      for (int lane = 0; lane < Format::Lanes; ++lane)
        partial.lanes[lane] = arch::add(partial.lanes[lane], lanes[lane]);
    }
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint4 finish(Partial partial) const {
    if (rule_.op == ReduceOp::Average) [[unlikely]]
      return average(partial, rule_.ranks);
    return Format::pack(partial.lanes);
  }

 private:
  /// Not inlined, since the divisions are more code than all the rest of a sum.
  static MSCCLPP_DEVICE_NOINLINE uint4 average(Partial partial, int ranks) {
    MSCCLPP_UNROLL
    for (float& lane : partial.lanes) lane = arch::divide(lane, static_cast<float>(ranks));
    return Format::pack(partial.lanes);
  }

  const ReduceRule& rule_;
};

/// One rank's vector, bit for bit: a broadcast is a reduction over the root alone.
class Identity {
 public:
  static constexpr bool Unrolls = true;
  using Partial = uint4;

  MSCCLPP_DEVICE_INLINE Identity(const ReduceRule& /*rule*/, const uint64_t* /*scalars*/) {}
  MSCCLPP_DEVICE_INLINE static Partial start() { return {}; }
  template <int Batch>
  MSCCLPP_DEVICE_INLINE static void fold(Partial& partial, const uint4 (&vectors)[Batch], int /*count*/) {
    partial = vectors[0];
  }
  MSCCLPP_DEVICE_INLINE static uint4 finish(const Partial& partial) { return partial; }
};

}  // namespace builtin
MSCCLPP_NAMESPACE_END
#endif
