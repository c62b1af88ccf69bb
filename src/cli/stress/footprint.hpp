// SPDX-License-Identifier: MIT
// How much memory a rank holds, and whether that has grown.
#pragma once

#include <cstdint>
#include <string>

namespace mscclpp::cli {

struct Footprint {
  int64_t gpuBytes = 0;  ///< In use on the current device, by any process.
  int64_t heapBytes = 0;
  int64_t residentBytes = 0;
  int64_t descriptors = 0;

  /// Waits for a reading that stays the same, since a background thread frees what destroyed graphs held.
  static Footprint measure();

  /// The growth from `baseline` to now. If it is too much, that thread gets two more seconds.
  static Footprint growthSince(const Footprint& baseline);

  /// Takes the greater of each figure.
  void include(const Footprint& other);

  /// For a growth: whether it is more than the caches of CUDA and of the allocator account for.
  [[nodiscard]] bool isLeak() const;

  /// For a growth: "GPU +0 KiB, heap +12 KiB, resident +200 KiB, descriptors +0".
  [[nodiscard]] std::string describe() const;
};

}  // namespace mscclpp::cli
