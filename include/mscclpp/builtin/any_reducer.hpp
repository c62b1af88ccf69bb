// SPDX-License-Identifier: MIT
// The reducer for every type and op, and the choice between it and the faster ones.
#pragma once

#include <mscclpp/builtin/reducers.hpp>

#if defined(MSCCLPP_DEVICE_COMPILE)
MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

namespace element {

/// Integers wrap, so they are added and multiplied without sign, and at least as wide as int.
template <typename T>
using Wrapping = std::conditional_t<sizeof(T) == sizeof(uint64_t), uint64_t, uint32_t>;

template <typename T>
MSCCLPP_DEVICE_INLINE T sum(T left, T right) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<Wrapping<T>>(left) + static_cast<Wrapping<T>>(right));
  } else {
    return arch::add(left, right);
  }
}

template <typename T>
MSCCLPP_DEVICE_INLINE T product(T left, T right) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<Wrapping<T>>(left) * static_cast<Wrapping<T>>(right));
  } else {
    return arch::multiply(left, right);
  }
}

template <typename T>
MSCCLPP_DEVICE_INLINE T quotient(T dividend, int divisor) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(dividend / static_cast<std::common_type_t<T, int>>(divisor));
  } else {
    return arch::divide(dividend, static_cast<T>(divisor));
  }
}

/// The greater or the lesser of two values. A NaN loses to any number, and -0 is below +0.
template <typename T>
MSCCLPP_DEVICE_INLINE T extreme(T left, T right, bool greater) {
  bool leftIsLess = left < right;
  if constexpr (!std::is_integral_v<T>) {
    // NOLINTBEGIN(misc-redundant-expression): only a NaN differs from itself.
    if (left != left) return right;
    if (right != right) return left;
    // NOLINTEND(misc-redundant-expression)
    if (left == right) leftIsLess = __float_as_uint(static_cast<float>(left)) >> 31U != 0;
  }
  return leftIsLess == greater ? right : left;
}

}  // namespace element

/// Every type and op. It picks them at run time, once for a batch, so that one kernel serves them all.
class AnyReducer {
 public:
  static constexpr bool Unrolls = false;

  struct Partial {
    uint4 lanes[4];  ///< Room for the 16 fp32 lanes of an 8-bit float.
    bool started;
  };

  /// `scalars`, if given, holds each rank's ReduceRule::loadScalar().
  MSCCLPP_DEVICE_INLINE explicit AnyReducer(const ReduceRule& rule, const uint64_t* scalars = nullptr)
      : rule_(rule), scalars_(scalars) {}

  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint4 prepare(uint4 own) const {
    return rule_.op == ReduceOp::PreMulSum ? scale(rule_.type, own, rule_.loadScalar()) : own;
  }

  MSCCLPP_DEVICE_INLINE static Partial start() {
    Partial partial;
    partial.started = false;
    return partial;
  }

  template <int Batch>
  MSCCLPP_DEVICE_INLINE void fold(Partial& partial, const uint4 (&vectors)[Batch], int count) const {
    const int present = count < Batch ? count : Batch;
    uint4 batch[Batch];  // In memory, unlike the caller's, so that it can be indexed at run time.
    MSCCLPP_UNROLL
    for (int index = 0; index < Batch; ++index) batch[index] = vectors[index];
    if (scalars_ != nullptr && rule_.op == ReduceOp::PreMulSum) {
      MSCCLPP_NO_UNROLL
      for (int index = 0; index < present; ++index) {
        batch[index] = scale(rule_.type, batch[index], scalars_[rule_.ranks - count + index]);
      }
    }
    foldAny(rule_.type, rule_.op, partial, batch, present);
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint4 finish(const Partial& partial) const {
    return finishAny(rule_.type, rule_.op == ReduceOp::Average ? rule_.ranks : 1, partial);
  }

 private:
  template <typename Visit>
  MSCCLPP_DEVICE_INLINE static auto withFormat(DataType type, Visit visit) {
    switch (type) {
      case DataType::Int8:
        return visit(PlainFormat<int8_t>{});
      case DataType::UInt8:
        return visit(PlainFormat<uint8_t>{});
      case DataType::Int32:
        return visit(PlainFormat<int32_t>{});
      case DataType::UInt32:
        return visit(PlainFormat<uint32_t>{});
      case DataType::Int64:
        return visit(PlainFormat<int64_t>{});
      case DataType::UInt64:
        return visit(PlainFormat<uint64_t>{});
      case DataType::Float16:
        return visit(Float16Format{});
      case DataType::BFloat16:
        return visit(BFloat16Format{});
      case DataType::Float64:
        return visit(PlainFormat<double>{});
      case DataType::Float8E4M3:
        return visit(NarrowFloatFormat<arch::Float8E4M3>{});
      case DataType::Float8E5M2:
        return visit(NarrowFloatFormat<arch::Float8E5M2>{});
      default:
        return visit(Float32Format{});
    }
  }

  template <typename Wide, int Lanes, typename Combine>
  MSCCLPP_DEVICE_INLINE static void combineLanes(Wide (&into)[Lanes], const Wide (&from)[Lanes], Combine combine) {
    MSCCLPP_UNROLL
    for (int lane = 0; lane < Lanes; ++lane) into[lane] = combine(into[lane], from[lane]);
  }

  template <typename Format>
  MSCCLPP_DEVICE_INLINE static void foldAs(ReduceOp op, Partial& partial, const uint4* vectors, int count) {
    using Wide = typename Format::Wide;
    Wide result[Format::Lanes];
    if (partial.started) {
      memcpy(result, partial.lanes, sizeof(result));
    } else {
      Format::unpack(vectors[0], result);
    }
    MSCCLPP_NO_UNROLL
    for (int index = partial.started ? 0 : 1; index < count; ++index) {
      Wide next[Format::Lanes];
      Format::unpack(vectors[index], next);
      if (op == ReduceOp::Product) {
        combineLanes(result, next, [](Wide left, Wide right) { return element::product(left, right); });
      } else if (op == ReduceOp::Min || op == ReduceOp::Max) {
        combineLanes(result, next, [op](Wide left, Wide right) { return element::extreme(left, right, op == Max); });
      } else {
        combineLanes(result, next, [](Wide left, Wide right) { return element::sum(left, right); });
      }
    }
    memcpy(partial.lanes, result, sizeof(result));
    partial.started = true;
  }

  template <typename Format>
  MSCCLPP_DEVICE_INLINE static uint4 finishAs(int divisor, const Partial& partial) {
    typename Format::Wide result[Format::Lanes];
    memcpy(result, partial.lanes, sizeof(result));
    if (divisor != 1) {
      MSCCLPP_UNROLL
      for (auto& lane : result) lane = element::quotient(lane, divisor);
    }
    return Format::pack(result);
  }

  static MSCCLPP_DEVICE_NOINLINE void foldAny(DataType type, ReduceOp op, Partial& partial, const uint4* vectors,
                                              int count) {
    withFormat(type, [&](auto format) { foldAs<decltype(format)>(op, partial, vectors, count); });
  }

  static MSCCLPP_DEVICE_NOINLINE uint4 finishAny(DataType type, int divisor, const Partial& partial) {
    return withFormat(type, [&](auto format) { return finishAs<decltype(format)>(divisor, partial); });
  }

  /// The products, each rounded to the element type.
  MSCCLPP_DEVICE_INLINE static uint4 scale(DataType type, uint4 vector, uint64_t scalar) {
    const auto low = static_cast<uint32_t>(scalar);
    const auto high = static_cast<uint32_t>(scalar >> 32U);
    const uint4 factors[] = {vector, {low, high, low, high}};
    Partial product = start();
    foldAny(type, ReduceOp::Product, product, factors, 2);
    return finishAny(type, 1, product);
  }

  const ReduceRule& rule_;
  const uint64_t* scalars_;
};

template <typename Reducer>
struct ReducerTag {};

/// The one dispatch on type and op: calls `visit` with the ReducerTag of the reducer for them.
template <typename Visit>
auto withReducer(DataType type, ReduceOp op, Visit visit) {
  if (op == ReduceOp::Sum || op == ReduceOp::Average) {
    if (type == DataType::BFloat16) return visit(ReducerTag<FloatSum<BFloat16Format>>{});
    if (type == DataType::Float16) return visit(ReducerTag<FloatSum<Float16Format>>{});
    if (type == DataType::Float32) return visit(ReducerTag<FloatSum<Float32Format>>{});
  }
  return visit(ReducerTag<AnyReducer>{});
}

/// Visits every reducer that withReducer can pick.
template <typename Visit>
void forEachReducer(Visit visit) {
  for (const DataType type : {DataType::BFloat16, DataType::Float16, DataType::Float32, DataType::Int32}) {
    withReducer(type, ReduceOp::Sum, visit);
  }
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
#endif
