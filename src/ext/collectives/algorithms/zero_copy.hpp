// SPDX-License-Identifier: MIT
// What the algorithms on windows share on the host.
#pragma once

#include "ext/collectives/algorithms/built_in.hpp"
#include "ext/collectives/device/direct_round.hpp"
#include "ext/collectives/device/lane.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// Takes calls whose input and output both lie in windows. A rank whose buffers do not picks another algorithm, and
/// the digests then report the mismatch.
class ZeroCopyAlgorithm : public BuiltInAlgorithm {
 protected:
  /// Nothing is staged, so chunks only spread the blocks evenly over memory.
  static constexpr uint32_t LargestChunk = OnEmulator ? 4096 : 128 << 10;

  /// What the offers and the closing meeting cost, in meetings of a Lane.
  static constexpr double Meetings = 1.5;

  struct Located {
    Placement placement;
    uint64_t windowIds;  ///< For the digest.
  };

  explicit ZeroCopyAlgorithm(Collective collective) : BuiltInAlgorithm(collective, "zero_copy") {}

  [[nodiscard]] const char* objectionToBuffers(const Workspace& workspace, const CollectiveCall& call) const override;

  /// Finds the call's windows, and keeps them for as long as the launch needs them.
  static Located locate(const Workspace& workspace, const CollectiveCall& call);
};

}  // namespace builtin
MSCCLPP_NAMESPACE_END
