// SPDX-License-Identifier: MIT
#include <algorithm>

#include "ext/collectives/fixture/member.hpp"
#include "ext/collectives/fixture/samples.hpp"

namespace mscclpp::test {
namespace {

using enum DataType;

Bits reduced(DataType type, ReduceOp op, const std::vector<Bits>& elements, const std::vector<Bits>& scalars = {}) {
  return reduceElement(type, op, elements, scalars);
}

TEST(Reference, GivesTheResultsWorkedOutByHand) {
  EXPECT_EQ(reduced(Float16, Sum, {0x3c00, 0x1000}), 0x3c00U);          // 1 + 2^-11 is a tie, and goes down to even,
  EXPECT_EQ(reduced(Float16, Sum, {0x3c01, 0x1000}), 0x3c02U);          // or up to even.
  EXPECT_EQ(reduced(Float16, Sum, {0x3c00, 0x1000, 0x1000}), 0x3c01U);  // There is one rounding.
  EXPECT_EQ(reduced(Float16, Sum, {0x7bff, 0x4c00}), 0x7c00U);          // 65504 + 16 overflows.
  EXPECT_EQ(reduced(Float16, Sum, {0x03ff, 0x0001}), 0x0400U);
  EXPECT_EQ(reduced(Float16, Average, {0x7bff, 0x7bff}), 0x7bffU);
  EXPECT_EQ(reduced(Float16, Average, {0x0003, 0x0000}), 0x0002U);
  EXPECT_EQ(reduced(BFloat16, Sum, {0x8000, 0x8000}), 0x8000U);
  EXPECT_EQ(reduced(BFloat16, Sum, {0x7180, 0x3f80, 0xf180}), 0x0000U);  // 2^100 + 1 - 2^100 in rank order.
  EXPECT_EQ(reduced(BFloat16, Sum, {0x7180, 0xf180, 0x3f80}), 0x3f80U);
  EXPECT_EQ(reduced(BFloat16, Min, {0x0000, 0x7fc0, 0x8000}), 0x8000U);
  EXPECT_EQ(reduced(BFloat16, Max, {0x7fc0, 0x8000, 0x0000}), 0x0000U);
  EXPECT_TRUE(isNan(BFloat16, reduced(BFloat16, Sum, {0x7f80, 0xff80})));
  EXPECT_EQ(reduced(Float8E4M3, Sum, {0x7e, 0x7e}), 0x7eU);
  EXPECT_EQ(reduced(Float8E4M3, Product, {0x40, 0x44}), 0x4cU);  // 2 * 3
  EXPECT_EQ(reduced(Float8E5M2, Sum, {0xfc, 0x3c}), 0xfbU);
  EXPECT_EQ(reduced(Int8, Average, {100, 101}), 0xe5U);  // 201 wraps to -55, and half of that is -27.
  EXPECT_EQ(reduced(Int8, Min, {0x80, 0x01}), 0x80U);
  EXPECT_EQ(reduced(UInt8, Min, {0x80, 0x01}), 0x01U);
  EXPECT_EQ(reduced(UInt8, PreMulSum, {100, 3}, {3, 5}), 59U);
  // (1 + 2^-10)^2 loses its last term before 1 + 2^-9 is taken away.
  EXPECT_EQ(reduced(Float16, PreMulSum, {0x3c01, 0xbc02}, {0x3c01, 0x3c00}), 0x0000U);
}

TEST(Reference, KeepsEveryFiniteNumberOfASingleRank) {
  for (const DataType type : {Float16, BFloat16, Float8E4M3, Float8E5M2}) {
    const FloatFormat format = floatFormat(type).value_or(FloatFormat{});
    for (Bits bits = 0; bits <= format.largest(); ++bits) {
      ASSERT_EQ(reduced(type, Sum, {bits}), bits);
      ASSERT_EQ(reduced(type, Sum, {bits | format.sign()}), bits | format.sign());
    }
  }
}

TEST(Samples, ShowTheOrderOfASum) {
  // E4M3 is missing: its sums are exact in fp32.
  for (const DataType type : {Float16, BFloat16, Float32, Float64, Float8E5M2}) {
    int differing = 0;
    for (size_t index = 0; index < CallCase{}.period; ++index) {
      std::vector<Bits> elements(4);
      for (int rank = 0; rank < 4; ++rank) elements[rank] = sampleElement(type, 1, index, rank, 4);
      const Bits inOrder = reduced(type, Sum, elements);
      std::ranges::rotate(elements, elements.begin() + 1);
      if (!isNan(type, inOrder) && reduced(type, Sum, elements) != inOrder) ++differing;
    }
    EXPECT_GE(differing, 5) << toString(type);
  }
}

/// Sends `element` at all 65,536 indices through the algorithm, in as many calls as that takes.
void addAllPatterns(CallChecker& checker, CallCase what, const std::function<Bits(int, size_t)>& element) {
  constexpr size_t Patterns = 1 << 16;
  what = withCount(checker, what, Patterns);
  what.period = Patterns;
  for (size_t first = 0; first < Patterns; first += what.count) {
    what.element = [=](int rank, size_t index) { return element(rank, (first + index) % Patterns); };
    checker.add(what);
  }
}

TEST(Numerics, EveryPatternOfTheNarrowFloatsIsReducedAndMoved) {
  runRanks(2, [](Rank& rank) {
    Member member(rank, rank.bootstrap(), {});
    const auto allHalves = [](int owner, size_t index) { return (index * (owner * 40502 + 1) + owner) % 65536; };
    const auto allPairs = [](int owner, size_t index) { return index >> (8 * owner) & 0xffU; };
    const auto flagLikeWords = [](int owner, size_t index) {
      return ((Bits{0x80000000} << (index / 64 % 2)) + (index + owner) % 64 - 2) & 0xffffffffU;
    };
    for (CallCase what : member.algorithmsWithWindow()) {
      if (what.collective != Collective::AllReduce && what.collective != Collective::AllGather) continue;
      for (const ReduceOp op : ReduceOps) {
        what.op = op;
        for (const DataType type : {Float16, BFloat16, Float8E4M3, Float8E5M2}) {
          what.type = type;
          addAllPatterns(member.checker, what, sizeOf(type) == 2 ? +allHalves : +allPairs);
        }
        if (!reduces(what.collective)) break;
      }
      what.type = Float32;
      what.op = Sum;
      what.element = flagLikeWords;
      member.checker.add(withCount(member.checker, what, 1000));
      checkThatItRan(member.checker, what);
    }
  });
}

// The emulator has a switch, whose sums have an order of their own.
TEST(Numerics, ASumRepeatsItsBitsHoweverOftenItRunsAndCommunicatorsAreMade) {
  runRanks(8, [](Rank& rank) {
    CallCase sum{.count = 1000, .type = BFloat16};
    sum.element = [](int owner, size_t index) { return sampleElement(BFloat16, 7, index, owner, 8); };
    Member first(rank, rank.bootstrap(), {});
    const auto repeat = [&](Member& member, int times) {
      for (int time = 0; time < times; ++time) member.checker.add(sum);
      member.checker.check();
    };
    repeat(first, 200);
    Member second(rank, rank.bootstrap(), {});
    repeat(second, 10);
    repeat(first, 10);
  });
}

TEST(Numerics, ARowHasTheSameBitsAtAnySizePositionAndAlgorithm) {
  runRanks(4, [](Rank& rank) {
    Member member(rank);
    for (const DataType type : {BFloat16, Float32}) {
      // Each batch repeats one row, so every copy is compared with the same bits.
      CallCase batch{.type = type, .period = 83};
      batch.element = [=](int owner, size_t index) { return sampleElement(type, 7, index, owner, 4); };
      for (const CallCase& algorithm : member.algorithmsWithWindow()) {
        if (!reduces(algorithm.collective)) continue;
        batch.collective = algorithm.collective;
        batch.algorithm = algorithm.algorithm;
        for (const size_t rows : {1, 2, 5, 16, 300}) {
          member.checker.add(withCount(member.checker, batch, rows * batch.period));
        }
      }
    }
    member.checker.check();

    // The two halves of an allreduce, chained on the device through the named methods.
    for (const size_t part : {5, 20'001}) {
      const CallCase whole{.count = part * rank.size(), .type = BFloat16, .seed = part};
      ByteVector data(whole.count * 2);
      writeInput(whole, rank.rank(), rank.size(), data);
      uint8_t* input = member.arena.get();
      uint8_t* slice = input + MiB / 2;
      uint8_t* gathered = input + MiB;
      upload(input, data);
      rank.barrier();
      member.collectives.reduceScatter(input, slice, part, BFloat16, Sum, rank.stream());
      member.collectives.allGather(slice, gathered, part, BFloat16, rank.stream());
      member.collectives.allReduce(input, input, whole.count, BFloat16, Sum, rank.stream());
      member.collectives.synchronize(rank.stream());
      writeExpected(whole, rank.rank(), rank.size(), data);
      EXPECT_EQ(firstDifference(whole, download(gathered, data.size()), data), "");
      EXPECT_EQ(firstDifference(whole, download(input, data.size()), data), "");
    }
  });
}

}  // namespace
}  // namespace mscclpp::test
