// SPDX-License-Identifier: MIT
// Writes inputs and checks results on the device, from small periodic tables that the host worked out.
#pragma once

#include <map>
#include <mscclpp/gpu_utils.hpp>
#include <optional>
#include <utility>
#include <vector>

#include "cli/bench/reference.hpp"

namespace mscclpp::cli {

/// A run of elements in device memory, and what it holds or should hold.
struct Stretch {
  char* data;
  size_t count;
  std::optional<int> rank;  ///< Whose input; nothing for the reduction over all ranks.
  size_t position;          ///< The place of the first element in that endless sequence.
};

struct WrongElements {
  uint64_t count = 0;
  const char* first = nullptr;
};

/// Whether the inputs show the order of a reduction, as the numerical contract fixes it, or suit any.
enum class Samples { ShowOrder, AnyOrder };

class Patterns {
 public:
  /// A prime, so that data that lands a power of two away from its place is wrong there.
  static constexpr uint32_t Period = 4093;

  /// `op` is NoOp where data is only moved. `hosts` is as for reduceElements().
  Patterns(DataType type, ReduceOp op, std::vector<int> hosts, cudaStream_t stream,
           Samples samples = Samples::ShowOrder);

  /// Makes "the reduction" mean what reduceRepeatedly() gives. At first it is a single one. The stream must be idle.
  void expectReductions(int calls, std::optional<int> keeper);

  /// These three queue work on the stream. Poison differs from the right value in every bit.
  void write(const Stretch& stretch) const;
  void poison(const Stretch& stretch) const;
  void check(const Stretch& stretch) const;

  /// Waits for the stream, and returns what the checks since the last call have found.
  [[nodiscard]] WrongElements takeWrongElements() const;

 private:
  enum class Action { Write, Poison, Check };

  void apply(Action action, const Stretch& stretch) const;
  [[nodiscard]] Bits sample(int rank, uint32_t position) const;

  DataType type_;
  ReduceOp op_;
  Samples samples_;
  std::vector<int> hosts_;
  int ranks_;
  cudaStream_t stream_;
  GpuBuffer<Bits> tables_;                  ///< One period for each rank, and then one for the reduction.
  GpuBuffer<unsigned long long> findings_;  ///< The number of wrong elements, and the complement of the lowest address.
  std::map<std::pair<int, std::optional<int>>, std::vector<Bits>> reductions_;  ///< By calls and keeper.
};

}  // namespace mscclpp::cli
