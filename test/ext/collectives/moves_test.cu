// SPDX-License-Identifier: MIT
// A warp's copies and stores at every alignment, which must write their bytes and no others.
#include "ext/collectives/device/moves.hpp"

#include "support/device_data.hpp"
#include "support/ranks.hpp"

namespace mscclpp::test {
namespace {

using builtin::PieceBytes;
using builtin::VectorBytes;

/// Each of the 16 alignments of the target has a place of this size.
constexpr uint32_t PlaceBytes = PieceBytes + 3 * VectorBytes;
constexpr uint8_t Untouched = 0xee;

__host__ __device__ uint32_t startOfPlace(uint32_t lead) { return lead * PlaceBytes + VectorBytes + lead; }

__global__ void copyToEveryAlignment(char* places, const char* source, uint32_t bytes) {
  builtin::copyAll<arch::loadOnce, arch::storeForPeer>(
      VectorBytes, bytes, [&](int lead) { return builtin::Move{places + startOfPlace(lead), source, bytes}; });
}

template <typename Unit>
__global__ void storeAtEveryAlignment(char* places, const char* source, uint32_t begin, uint32_t end) {
  for (uint32_t lead = 0; lead < VectorBytes; lead += sizeof(Unit)) {
    for (uint32_t at = threadIdx.x * VectorBytes; at < end; at += blockDim.x * VectorBytes) {
      builtin::storeSkewed<Unit>(places + startOfPlace(lead), begin, end, at, arch::load<uint4>(source + at));
    }
  }
}

class Places {
 public:
  explicit Places(Rank& rank) : config_{dim3(1), dim3(2 * WarpThreads), 0, rank.stream()} {
    upload(source_.data(), data_);
  }

  /// Expects `kernel` to put the bytes from `begin` to `end` of the source at `skew` into every `step`th place.
  template <typename Kernel, typename... Arguments>
  void expect(uint32_t skew, uint32_t begin, uint32_t end, uint32_t step, Kernel kernel, Arguments... arguments) {
    ByteVector expected(places_.bytes(), Untouched);
    upload(places_.data(), expected);
    for (uint32_t lead = 0; lead < VectorBytes; lead += step) {
      std::copy_n(&data_[skew + begin], end - begin, &expected[startOfPlace(lead) + begin]);
    }
    launch(kernel, config_, places_.data(), source_.data() + skew, arguments...);
    MSCCLPP_CUDATHROW(cudaStreamSynchronize(config_.stream));
    EXPECT_TRUE(download(places_.data(), expected.size()) == expected) << begin << " to " << end << " at " << skew;
  }

 private:
  LaunchConfig config_;
  ByteVector data_ = pattern(1, PlaceBytes);
  GpuBuffer<char> source_{PlaceBytes};
  GpuBuffer<char> places_{size_t{VectorBytes} * PlaceBytes};
};

TEST(Moves, APieceIsCopiedBetweenAnyAlignments) {
  runRanks(1, [](Rank& rank) {
    Places places(rank);
    for (uint32_t skew = 0; skew < VectorBytes; ++skew) {
      for (const uint32_t bytes : {1U, 16U, 31U, 33U, 49U, 513U, PieceBytes - 1, PieceBytes, PieceBytes + 1}) {
        places.expect(skew, 0, bytes, 1, copyToEveryAlignment, bytes);
      }
    }
  });
}

TEST(Moves, VectorsAreStoredAtAnyAlignmentAndWithinTheirBounds) {
  runRanks(1, [](Rank& rank) {
    Places places(rank);
    for (const uint32_t begin : {0U, 2U, 14U}) {
      for (const uint32_t end : {16U, 18U, 46U, 510U, 512U, 514U, 1570U}) {
        places.expect(0, begin, end, 2, storeAtEveryAlignment<uint16_t>, begin, end);
        places.expect(0, begin + 1, end + 1, 1, storeAtEveryAlignment<uint8_t>, begin + 1, end + 1);
      }
    }
  });
}

}  // namespace
}  // namespace mscclpp::test
