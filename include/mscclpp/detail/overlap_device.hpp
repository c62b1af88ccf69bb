// SPDX-License-Identifier: MIT
// Lets a short kernel's launch overlap with the kernel before it, and the next kernel's with this one.
//
// A kernel that starts early holds its multiprocessors while it waits, and a user's may take them all. If a block of
// this call were still waiting for room on some rank, because it shares the GPU or another communicator is in the same
// state there, the job would be stuck. So the next kernel is admitted only when all blocks of all ranks are running.
// Who writes: as it starts, before it waits for the kernel before it, each block adds its share to every rank's count.
// What orders it: nothing, since no data depends on it.
// Why a later call cannot make up for a missing block: it starts only when its rank has seen this call's count
// complete, or has left this call, which takes the digest that every peer's last block posts.
#pragma once

#include <mscclpp/arch/overlap.hpp>
#include <mscclpp/call_board_device.hpp>

MSCCLPP_NAMESPACE_BEGIN
namespace detail {

/// One rank's counts, in memory that its peers can reach. They start equal, and serve kernels that never run side by
/// side.
struct alignas(128) BlockCounts {
  uint32_t started;
  uint32_t expected;  ///< By the end of the last call.
};

/// When a short kernel admits the next one. The next one's blocks go where there is room at that moment, and two on one
/// multiprocessor take twice as long to move their data.
enum class Admission : uint8_t {
  AtStart,  ///< The soonest, for a kernel that is over in a few microseconds.
  Later,    ///< Where it calls admitLater(). Best as all ranks have entered, and so their last kernels have left.
};

#if defined(MSCCLPP_DEVICE_COMPILE)
/// For a kernel under a CallScope, in a job on one host; see launchOverlapped(). Every thread of the grid makes one
/// before it touches any memory that earlier kernels use, and so waits for them.
class Overlap {
 public:
  /// `countsOf(rank)` gives each rank's BlockCounts, `own` among them. All ranks must agree on `isShort`. A kernel that
  /// is not short admits nothing: it has little to gain, and the next one's blocks would hold their places for long.
  template <typename CountsOf>
  MSCCLPP_DEVICE_INLINE Overlap(int ranks, bool isShort, Admission when, BlockCounts& own, CountsOf countsOf)
      : counts_(own), isShort_(isShort), when_(when) {
    MSCCLPP_NO_UNROLL
    for (uint32_t rank = threadIdx.x; rank < static_cast<uint32_t>(isShort ? ranks : 0); rank += blockDim.x) {
      arch::addToHint(&countsOf(rank).started, blockIdx.x == 0 ? Grid + 1 - gridDim.x : 1);
    }
    arch::waitForPriorGrids();
    if (when == Admission::Later) return;
    if (isShort && blockIdx.x != gridDim.x - 1) arch::admitNextGrid();
    if (!decides()) return;
    expected_ = arch::load<uint32_t>(&counts_.expected);
    seen_ = look();
  }

  /// For Admission::AtStart. Called by the grid's last warp at least, once its first loads are on their way.
  MSCCLPP_DEVICE_INLINE void admitIfAllRun(int ranks) const {
    if (when_ == Admission::AtStart && decides()) decide(expected_ + ranks * Grid, seen_, MostLooks);
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool decides() const {
    return isShort_ && blockIdx.x == gridDim.x - 1 && threadIdx.x == blockDim.x - 1;
  }

  /// After admitIfAllRun(), where the thread that decides() has to wait for the peers anyway: looks again, for far
  /// longer. A call that admits nothing has the next one's blocks placed while its own are leaving, and so unevenly,
  /// and each call hands that on to the next.
  MSCCLPP_DEVICE_INLINE static void insist(const BlockCounts& own) {
    admitAt(own, arch::load<uint32_t>(&own.expected), arch::loadHint(&own.started), MostPatientLooks);
  }

  /// For Admission::Later. Called once, by the first warp of each block at least.
  MSCCLPP_DEVICE_INLINE void admitLater(int ranks) const {
    if (when_ != Admission::Later || !isShort_ || threadIdx.x >= WarpThreads) return;
    __syncwarp();
    if (blockIdx.x != gridDim.x - 1) {
      arch::admitNextGrid();
    } else if (threadIdx.x == 0) {
      decide(arch::load<uint32_t>(&counts_.expected) + ranks * Grid, look(), MostPatientLooks);
    }
  }

 private:
  static constexpr auto Grid = static_cast<uint32_t>(LaunchCounter::Launch);
  /// A look takes a third of a microsecond.
  static constexpr int MostLooks = OnEmulator ? 1 : 8;
  static constexpr int MostPatientLooks = OnEmulator ? 1 : 512;

  MSCCLPP_DEVICE_INLINE void decide(uint32_t target, uint32_t seen, int looks) const {
    arch::store(&counts_.expected, target);
    admitAt(counts_, target, seen, looks);
  }

  MSCCLPP_DEVICE_INLINE static void admitAt(const BlockCounts& own, uint32_t target, uint32_t seen, int looks) {
    MSCCLPP_NO_UNROLL
    for (; static_cast<int32_t>(seen - target) < 0; seen = arch::loadHint(&own.started)) {
      if (--looks <= 0) return;
    }
    arch::admitNextGrid();
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t look() const { return arch::loadHint(&counts_.started); }

  BlockCounts& counts_;
  bool isShort_;
  Admission when_;
  uint32_t expected_ = 0;
  uint32_t seen_ = 0;
};

#endif

}  // namespace detail
MSCCLPP_NAMESPACE_END
