// SPDX-License-Identifier: MIT
// Bounds the verifier's time and memory. It counts work and never reads a clock, so a verdict is the same on any
// machine.
#pragma once

#include <cstdint>
#include <mscclpp/config.hpp>
#include <stdexcept>

MSCCLPP_NAMESPACE_BEGIN
namespace plan {

struct OverBudget : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Budget {
 public:
  /// Operations in one launch, with pipelines unrolled.
  static constexpr uint64_t MaxSteps = 1 << 21;

  static constexpr const char* WorkLimit = "the verifier's limit on work";

  /// A unit of work takes about as long as a look-up in a small map.
  explicit Budget(uint64_t work = uint64_t{1} << 31) : work_(work) {}

  void spend(uint64_t work) {
    if (work > work_) {
      work_ = 0;
      throw OverBudget(WorkLimit);
    }
    work_ -= work;
  }

  [[nodiscard]] uint64_t workLeft() const { return work_; }

  void hold(uint64_t bytes) {
    if (bytes > bytes_) throw OverBudget("the verifier's limit of 1 GiB of memory");
    bytes_ -= bytes;
  }

  void release(uint64_t bytes) { bytes_ += bytes; }

 private:
  uint64_t work_;
  uint64_t bytes_ = uint64_t{1} << 30;
};

/// Memory that counts against a budget until its owner ends.
class Holding {
 public:
  explicit Holding(Budget& budget) : budget_(budget) {}
  Holding(const Holding&) = delete;
  Holding& operator=(const Holding&) = delete;
  ~Holding() { budget_.release(bytes_); }

  void add(uint64_t bytes) {
    budget_.hold(bytes);
    bytes_ += bytes;
  }

  [[nodiscard]] Budget& budget() const { return budget_; }

 private:
  Budget& budget_;
  uint64_t bytes_ = 0;
};

}  // namespace plan
MSCCLPP_NAMESPACE_END
