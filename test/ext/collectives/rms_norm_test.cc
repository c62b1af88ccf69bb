// SPDX-License-Identifier: MIT
#include <fmt/core.h>

#include <cmath>
#include <set>

#include "ext/collectives/fixture/member.hpp"
#include "ext/collectives/fixture/norm_case.hpp"
#include "ext/collectives/fixture/samples.hpp"

namespace mscclpp::test {
namespace {

constexpr const char* OneKernel = "allreduce_rms_norm";
constexpr const char* AfterAllReduce = "allreduce_then_rms_norm";

/// Within one host or across several.
class NormRank {
 public:
  NormRank(Rank& rank, const std::shared_ptr<Bootstrap>& bootstrap, const CollectivesOptions& options = {},
           std::vector<int> hosts = {})
      : member_(rank, bootstrap, options, OnEmulator ? 18 * MiB : 64 * MiB),
        stream_(rank.stream()),
        hosts_(std::move(hosts)) {}

  Collectives& collectives() { return member_.collectives; }

  /// `part` is the half of the arena.
  NormTrial trial(const NormCase& what, size_t part = 0) {
    const size_t half = member_.arenaSize / 2;
    return {what, collectives(), {member_.arena.get() + part * half, half}, hosts_};
  }

  /// Returns the route that the call took.
  std::string check(const NormCase& what) {
    SCOPED_TRACE(fmt::format("{} x {} of {} to {}, place {}, shifted {}, on {} x {}", what.tokens, what.hidden,
                             toString(what.type), toString(what.outputType), static_cast<int>(what.place), what.shifted,
                             what.shape.blocks, what.shape.threads));
    const NormTrial one = trial(what);
    collectives().allReduceRmsNorm(one.callOn(stream_));
    collectives().synchronize(stream_);
    one.verify();
    return collectives().lastAlgorithm();
  }

  /// Every type and output with each of the sizes. Places and alignments take turns, and differ between the ranks.
  std::set<std::string> sweep(std::initializer_list<std::pair<size_t, size_t>> sizes) {
    using enum DataType;
    std::set<std::string> routes;
    for (const DataType type : {BFloat16, Float16, Float32}) {
      for (const auto& [tokens, hidden] : sizes) {
        for (const bool isScaled : {false, true}) {
          const uint64_t shared = scramble(0, ++turn_);
          const uint64_t own = scramble(shared, collectives().rank());
          const DataType float8 = shared % 2 == 0 ? Float8E4M3 : Float8E5M2;
          routes.insert(check({tokens, hidden, type, isScaled ? float8 : Auto, shared % 3 == 0 ? 0 : 1e-5F,
                               static_cast<NormPlace>(own % 3),
                               own / 3 % 2 == 0 ? 0 : static_cast<unsigned>(own >> 32U) & EveryNormBuffer}));
        }
      }
    }
    return routes;
  }

 private:
  Member member_;
  cudaStream_t stream_;
  std::vector<int> hosts_;
  uint64_t turn_ = 0;
};

using Routes = std::set<std::string>;

TEST(RmsNorm, OneKernelHasTheBitsOfThePlainLoop) {
  runRanks(9, [](Rank& rank) {
    forEachWorld(rank, {1, 2, 3, 4, 8, 9}, [&](const auto& bootstrap) {
      NormRank own(rank, bootstrap);
      EXPECT_EQ(own.sweep({{7, 40}, {2, 1600}, {1, 391}}), Routes{OneKernel});
      if (bootstrap->getNranks() == 3) {
        EXPECT_EQ(own.sweep({{6, 1}, {3, 7}, {2, 1537}}), Routes{OneKernel});
      }
    });
  });
}

TEST(RmsNorm, EachBufferMayBeTheOneThatIsNotAligned) {
  runRanks(2, [](Rank& rank) {
    NormRank own(rank, rank.bootstrap());
    for (unsigned shifted = 1; shifted < EveryNormBuffer; shifted *= 2) {
      for (const DataType output : {DataType::Auto, DataType::Float8E4M3})
        own.check({.outputType = output, .shifted = shifted});
    }
  });
}

/// The grids make columns of 1, 2 and 4 vectors, with a row in one block or in several, in one turn or more.
TEST(RmsNorm, NoLaunchShapeChangesABit) {
  runRanks(8, [](Rank& rank) {
    forEachWorld(rank, {3, 8}, [&](const auto& bootstrap) {
      NormRank own(rank, bootstrap, {.maxBlocks = 3});
      const auto routeOf = [&](size_t tokens, LaunchShape shape) {
        return own.check({.tokens = tokens,
                          .hidden = 2040,
                          .place = NormPlace::InPlace,
                          .shifted = rank.rank() == 1 ? 1U : 0U,
                          .shape = shape});
      };
      for (const int threads : {32, 64, 128}) {
        EXPECT_EQ(routeOf(5, {3, 4 * threads}), OneKernel);
        EXPECT_EQ(routeOf(5, {3, threads}), OneKernel);
        EXPECT_EQ(routeOf(1, {2, threads}), OneKernel);
      }
      EXPECT_EQ(routeOf(1, {3, 96}), OneKernel);
      EXPECT_EQ(routeOf(5, {1, 32}), AfterAllReduce);  // Too few warps for a row.
    });
  });
}

TEST(RmsNorm, TheRowsOfLargeModelsAndLongerOnes) {
  runRanks(OnEmulator ? 2 : 8, [](Rank& rank) {
    NormRank own(rank, rank.bootstrap(), {.scratchBytes = 32 * MiB});
    EXPECT_EQ(own.check({.tokens = OnEmulator ? 2 : 64, .hidden = 7168, .place = NormPlace::InPlace}), OneKernel);
    EXPECT_EQ(own.check({.tokens = 40, .hidden = 16384, .place = NormPlace::InPlace}), OneKernel);
    EXPECT_EQ(own.check({.tokens = 64, .hidden = 16384, .place = NormPlace::InPlace}), OneKernel);
    EXPECT_EQ(own.check({.tokens = 41, .hidden = 16392, .place = NormPlace::InPlace}), AfterAllReduce);
    EXPECT_EQ(own.check({.tokens = 1, .hidden = 32768}), OneKernel);
    EXPECT_EQ(own.check({.tokens = 1, .hidden = 32776}), AfterAllReduce);
    EXPECT_EQ(own.check({.tokens = 2, .hidden = 60001, .type = DataType::Float32}), AfterAllReduce);
    if (!OnEmulator) {
      EXPECT_EQ(own.check({600, 4096, DataType::BFloat16, DataType::Float8E4M3}), OneKernel);
    }
  });
}

TEST(RmsNorm, MessagesBeyondThePacketsAreStagedInOneKernel) {
  runRanks(9, [](Rank& rank) {
    forEachWorld(rank, {1, 2, 5, 8, 9}, [&](const auto& bootstrap) {
      NormRank own(rank, bootstrap, tinyScratch(bootstrap->getNranks()));
      EXPECT_EQ(own.sweep({{23, 248 * bootstrap->getNranks()}, {41, 8}}), Routes{OneKernel});
    });
  });
}

/// Warps share a row or have one each, or stay idle, and the slots are reused within the call and after it.
TEST(SanitizedRmsNorm, StagedRowsTakeAnyLaunchShape) {
  runRanks(3, [](Rank& rank) {
    NormRank own(rank, rank.bootstrap(), tinyScratch(rank.size()));
    for (const LaunchShape shape : {LaunchShape{1, 64}, LaunchShape{2, 160}}) {
      for (const size_t hidden : {200, 1160}) {
        const unsigned shifted = rank.rank() == 1 ? EveryNormBuffer : 0;
        EXPECT_EQ(
            own.check(
                {.tokens = 19, .hidden = hidden, .place = NormPlace::InPlace, .shifted = shifted, .shape = shape}),
            OneKernel);
      }
    }
  });
}

TEST(RmsNorm, RowsThatCannotBeStagedHaveTheSameBits) {
  runRanks(3, [](Rank& rank) {
    NormRank own(rank, rank.bootstrap(), tinyScratch(rank.size()));
    EXPECT_EQ(own.sweep({{4, 3200}, {9, 391}, {20, 1}, {50, 3}, {0, 64}, {4, 0}}), Routes{AfterAllReduce});
    Routes routes;
    for (size_t tokens = 3; tokens < 7; ++tokens) routes.insert(own.check({.tokens = tokens, .hidden = 127}));
    EXPECT_EQ(routes, (Routes{OneKernel, AfterAllReduce}));
  });
}

CollectivesOptions onTwoHosts(int rank) {
  return {.maxBlocks = 2, .scratchBytes = 64 * KiB, .pretendedHost = 1 + rank % 2};
}

TEST(RmsNorm, AcrossHostsItsSumIsThatOfAnAllReduce) {
  runRanks(3, [](Rank& rank) {
    NormRank own(rank, rank.bootstrap(), onTwoHosts(rank.rank()), {0, 1, 0});
    EXPECT_EQ(own.sweep({{1, 5}, {7, 520}}), Routes{AfterAllReduce});
    rank.barrier();
  });
}

TEST(SanitizedRmsNorm, KeepsItsOrderInGroupsAndGraphsAndAcrossTheWrap) {
  runRanks(2, [](Rank& rank) {
    NormRank own(rank, rank.bootstrap(), {.scratchBytes = 256 * KiB, .firstCall = (uint64_t{1} << 48U) - 4});
    const CudaStreamWithFlags other(cudaStreamNonBlocking);
    const NormTrial fused =
        own.trial({.tokens = 3, .hidden = 1600, .place = NormPlace::InPlace, .shifted = rank.rank() == 0 ? 1U : 0U});
    const NormTrial split =
        own.trial({.tokens = 30, .hidden = 7, .outputType = DataType::Float8E4M3, .place = NormPlace::InPlace}, 1);
    const auto enqueue = [&](cudaStream_t second) {
      own.collectives().allReduceRmsNorm(fused.callOn(rank.stream()));
      own.collectives().barrier(rank.stream());
      own.collectives().allReduceRmsNorm(split.callOn(second));
    };
    const auto verify = [&](cudaStream_t last) {
      own.collectives().synchronize(last);
      for (const NormTrial* one : {&fused, &split}) {
        one->verify();
        one->load();
      }
    };
    enqueue(other);
    verify(other);
    EXPECT_EQ(own.collectives().lastAlgorithm(), AfterAllReduce);
    groupStart();
    enqueue(other);
    groupEnd();
    verify(other);

    cudaGraph_t graph = nullptr;
    cudaGraphExec_t replay = nullptr;
    MSCCLPP_CUDATHROW(cudaStreamBeginCapture(rank.stream(), cudaStreamCaptureModeRelaxed));
    enqueue(rank.stream());
    MSCCLPP_CUDATHROW(cudaStreamEndCapture(rank.stream(), &graph));
    MSCCLPP_CUDATHROW(cudaGraphInstantiate(&replay, graph, 0));
    rank.barrier();
    for (int round = 0; round < 2; ++round) {
      MSCCLPP_CUDATHROW(cudaGraphLaunch(replay, rank.stream()));
      verify(rank.stream());
    }
    rank.barrier();
    MSCCLPP_CUDATHROW(cudaGraphExecDestroy(replay));
    MSCCLPP_CUDATHROW(cudaGraphDestroy(graph));
  });
}

/// A call of several turns takes several rounds of packets, except near the two that scrub the slots.
TEST(SanitizedRmsNorm, TurnsReuseTheirSlotsAroundTheScrub) {
  runRanks(2, [](Rank& rank) {
    for (const uint64_t roundsBefore : {7, 8, 9}) {
      NormRank own(rank, rank.bootstrap(),
                   {.scratchBytes = 512 * KiB, .firstCall = (uint64_t{1} << 32U) - roundsBefore});
      const NormTrial trial = own.trial({.tokens = 3, .hidden = 1024, .shape = {2, 32}});
      const NormTrial other = own.trial({.tokens = 5, .hidden = 520, .shape = {2, 32}}, 1);
      for (int repeat = 0; repeat < 3; ++repeat) {
        own.collectives().allReduceRmsNorm(trial.callOn(rank.stream()));
        own.collectives().allReduceRmsNorm(other.callOn(rank.stream()));
        EXPECT_EQ(own.collectives().lastAlgorithm(), OneKernel);
        if (repeat == 1) own.collectives().barrier(rank.stream());
        own.collectives().synchronize(rank.stream());
        for (const NormTrial* one : {&trial, &other}) {
          one->verify();
          one->load();
        }
      }
      rank.barrier();
    }
  });
}

TEST(RmsNorm, BadArgumentsLaunchNothing) {
  runRanks(1, [](Rank& rank) {
    NormRank own(rank, rank.bootstrap());
    const NormTrial trial = own.trial({.outputType = DataType::Float8E4M3});
    const auto refused = [&](const std::string& cause, const std::function<void(RmsNormCall&)>& spoil) {
      RmsNormCall call = trial.callOn(rank.stream());
      spoil(call);
      expectError([&] { own.collectives().allReduceRmsNorm(call); }, ErrorCode::InvalidArgument, {"RMSNorm", cause});
    };
    const auto after = [](const void* buffer, size_t bytes) {
      return static_cast<char*>(const_cast<void*>(buffer)) + bytes;
    };
    refused("the residual is null", [](auto& call) { call.residual = nullptr; });
    refused("the weight is null", [](auto& call) { call.weight = nullptr; });
    refused("the output is null", [](auto& call) { call.output = nullptr; });
    refused("not aligned", [&](auto& call) { call.weight = after(call.weight, 1); });
    refused("not int32", [](auto& call) { call.type = DataType::Int32; });
    refused("not fp32", [](auto& call) { call.outputType = DataType::Float32; });
    refused("needs a scale", [](auto& call) { call.scale = nullptr; });
    refused("only an FP8 output", [](auto& call) { call.outputType = DataType::Auto; });
    for (const float epsilon : {-1.0F, NAN, INFINITY}) refused("epsilon", [=](auto& call) { call.epsilon = epsilon; });
    refused("limit", [](auto& call) { call.tokens = SIZE_MAX / call.hidden + 1; });
    refused("MSCCLPP_MAX_BLOCKS", [](auto& call) { call.shape.blocks = 1000; });
    refused("threads", [](auto& call) { call.shape.threads = 33; });
    refused("and the input", [&](auto& call) { call.output = after(call.input, 0); });
    refused("and the residual (", [&](auto& call) { call.output = after(call.residual, 0); });
    refused("and the residual output", [](auto& call) { call.output = call.residualOutput; });
    refused("exactly in place", [&](auto& call) { call.residualOutput = after(call.residual, 2); });
    refused("and the weight", [](auto& call) { call.weight = call.residualOutput; });
    EXPECT_EQ(own.collectives().sequenceNumbers().opId, 0U);
    own.check({});
  });
}

/// Rank 1 makes the call `odd`, or without one a plain allreduce of the same elements.
void expectNormMismatch(Rank& rank, CollectivesOptions options, const NormCase& usual, std::optional<NormCase> odd) {
  options.timeoutSeconds = 60;
  forEachWorld(rank, {2}, [&](const auto& bootstrap) {
    NormRank own(rank, bootstrap, options);
    const RmsNormCall call = own.trial(rank.rank() == 1 ? odd.value_or(usual) : usual).callOn(rank.stream());
    try {
      if (rank.rank() == 1 && !odd) {
        own.collectives().allReduce(call.input, call.output, call.tokens * call.hidden, call.type, Sum, call.stream);
      } else {
        own.collectives().allReduceRmsNorm(call);
      }
      own.collectives().synchronize(rank.stream());
      ADD_FAILURE() << "the mismatch passed";
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find("disagree"), std::string::npos) << error.what();
    }
    rank.barrier();
  });
}

TEST(RmsNorm, MismatchedCallsAreErrorsOnEveryRoute) {
  runRanks(2, [](Rank& rank) {
    const NormCase usual{.tokens = 8, .hidden = 64};
    for (const auto& options : {CollectivesOptions{.scratchBytes = MiB}, tinyScratch(2), onTwoHosts(rank.rank())}) {
      expectNormMismatch(rank, options, usual, NormCase{.tokens = 4, .hidden = 128});
      expectNormMismatch(rank, options, usual, NormCase{.tokens = 8, .hidden = 64, .epsilon = 1e-6F});
      expectNormMismatch(rank, options, usual, NormCase{.tokens = 8, .hidden = 64, .outputType = DataType::Float8E5M2});
      expectNormMismatch(rank, options, usual, std::nullopt);
    }
    expectNormMismatch(rank, tinyScratch(2), {.tokens = 8, .hidden = 63}, NormCase{.tokens = 9, .hidden = 56});
    expectNormMismatch(rank, {}, usual, NormCase{.tokens = 5, .hidden = 64});
    expectNormMismatch(rank, {}, usual, NormCase{.tokens = 0, .hidden = 64});
  });
}

TEST(RmsNorm, AnAbsentRankIsNamedAndTheResidualIsKept) {
  runRanks(2, [](Rank& rank) {
    for (const auto& [tokens, hidden] : {std::pair<size_t, size_t>{1, 4096}, {200, 4096}, {1, 50000}}) {
      NormRank own(rank, rank.bootstrap(), {.timeoutSeconds = 0.3});
      const RmsNormCall call =
          own.trial({.tokens = tokens, .hidden = hidden, .place = NormPlace::InPlace}).callOn(rank.stream());
      const ByteVector residual = download(call.residual, 2 * hidden);
      rank.barrier();
      if (rank.rank() == 0) {
        own.collectives().allReduceRmsNorm(call);
        expectError([&] { own.collectives().synchronize(rank.stream()); }, ErrorCode::Timeout, {"rank 1"});
        EXPECT_TRUE(download(call.residual, 2 * hidden) == residual);
      }
      rank.barrier();
    }
  });
}

}  // namespace
}  // namespace mscclpp::test
