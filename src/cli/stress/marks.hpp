// SPDX-License-Identifier: MIT
// Writes or checks all the buffers of many calls in one launch, since launches would otherwise take most of the time.
#pragma once

#include <map>
#include <mscclpp/gpu_utils.hpp>
#include <optional>
#include <vector>

#include "cli/bench/reference.hpp"

namespace mscclpp::cli {

enum class MarkRole : uint8_t { Input, Output, BeforeBuffer, AfterBuffer };

/// A run of elements in device memory, and what it holds or should hold.
struct Mark {
  char* data;
  size_t count;
  const Bits* table;  ///< From Marker::table().
  size_t position;    ///< The place of the first element in the table's endless repetition.
  uint8_t width;
  bool inverted;  ///< Every bit is the opposite of the table's.
  MarkRole role;
  int call;      ///< Its index in the round.
  size_t first;  ///< The index of the first element in its buffer.
};

struct WrongMark {
  uint64_t elements;  ///< In all marks.
  Mark mark;          ///< The first that has one.
  size_t index;       ///< In the buffer.
  Bits seen;
  Bits expected;
};

class Marker {
 public:
  /// A prime, so that data that lands a power of two away from its place is wrong there.
  static constexpr uint32_t Period = 509;

  /// `hosts` is as for reduceElements().
  Marker(std::vector<int> hosts, cudaStream_t stream);

  /// A rank's inputs, or without one, their reduction. See sampleForAnyOrder(). The first use of a type and op copies
  /// to the device.
  const Bits* table(DataType type, ReduceOp op, bool anyOrder, std::optional<int> rank);

  /// The marks must not overlap. These two wait for the stream.
  void write(const std::vector<Mark>& marks);
  std::optional<WrongMark> check(const std::vector<Mark>& marks);

 private:
  std::optional<WrongMark> apply(const std::vector<Mark>& marks, bool checking);
  std::optional<WrongMark> applyPieces(size_t count, bool checking);

  std::vector<int> hosts_;
  cudaStream_t stream_;
  GpuBuffer<Bits> tables_;  ///< For each type and op, a period for each rank and then one for the reduction.
  std::map<std::tuple<DataType, ReduceOp, bool>, Bits*> filled_;
  std::shared_ptr<Mark> pieces_;            ///< Pinned.
  GpuBuffer<unsigned long long> findings_;  ///< The number of wrong elements, and the complement of the first's place.
};

/// Queues a kernel that does nothing for that long.
void delayStream(cudaStream_t stream, int microseconds);

}  // namespace mscclpp::cli
