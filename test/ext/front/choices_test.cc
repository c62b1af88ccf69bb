// SPDX-License-Identifier: MIT
// run() remembers its choices, and select() does not. Whatever changes between calls, the two must agree.
#include <mscclpp/tuning_table.hpp>
#include <mscclpp/window.hpp>

#include "ext/front/helpers.hpp"

namespace mscclpp::test {
namespace {

/// Runs the call twice, and returns the name of its algorithm.
std::string ranBy(Collectives& comm, const CollectiveCall& call) {
  for (int time = 0; time < 2; ++time) {
    comm.run(call);
    EXPECT_EQ(comm.lastAlgorithm(), comm.select(call)->name()) << toString(call.collective) << " of " << call.count;
  }
  comm.synchronize(call.stream);
  return comm.lastAlgorithm();
}

CollectiveCall sumOf(const Ints& input, const Ints& output, cudaStream_t stream) {
  return {Collective::AllReduce, input.data(), output.data(), input.size(), Int, ReduceOp::Sum, 0, stream};
}

void preferInTable(Collectives& comm, const CollectiveCall& call, const TunedChoice& choice) {
  const auto entry = std::make_shared<TuningEntry>();
  entry->platform.ranks = comm.size();
  entry->put({TuningKey::of(call, comm.size()), {choice}});
  comm.algorithms().setTuning(entry);
}

TEST(Choices, FollowChangesOfTheCollection) {
  runRanks(2, [](Rank& rank) {
    Collectives comm(rank.bootstrap(), Small);
    const Ints input(64, 1);
    const Ints output(64);
    const CollectiveCall call = sumOf(input, output, rank.stream());
    AlgorithmCollection& algorithms = comm.algorithms();
    const AlgorithmCollection untouched = algorithms;
    rank.barrier();
    const std::string usual = ranBy(comm, call);

    preferInTable(comm, call, {.algorithm = "allreduce_staged"});
    EXPECT_EQ(ranBy(comm, call), "allreduce_staged");
    algorithms = untouched;
    EXPECT_EQ(ranBy(comm, call), usual);

    algorithms.find(Collective::AllReduce, usual)->setMessageSizeRange(0, 1);
    EXPECT_NE(ranBy(comm, call), usual);
    algorithms.find(Collective::AllReduce, usual)->setMessageSizeRange(0, SIZE_MAX);
    EXPECT_EQ(ranBy(comm, call), usual);

    // An alias passes its calls on, and is passed over as soon as it does not take them.
    preferInTable(comm, call, {.algorithm = "default_allreduce_rsag"});
    EXPECT_EQ(ranBy(comm, call), "default_allreduce_rsag");
    algorithms.find(Collective::AllReduce, "default_allreduce_rsag")->setMessageSizeRange(0, 1);
    EXPECT_EQ(ranBy(comm, call), usual);

    int asked = 0;
    algorithms.setSelectors(
        [&](const AlgorithmsByCollective& all, const CollectiveRequest&) {
          ++asked;
          return all.at("allreduce").at("allreduce_staged");
        },
        nullptr);
    EXPECT_EQ(ranBy(comm, call), "allreduce_staged");
    EXPECT_EQ(asked, 4);
    algorithms.setSelectors(nullptr, nullptr);
    EXPECT_EQ(ranBy(comm, call), usual);

    algorithms.find(Collective::AllReduce, usual)->setMessageSizeRange(0, 1);
    EXPECT_NE(ranBy(comm, call), usual);
    EXPECT_TRUE(output.all(2));
    rank.barrier();
  });
}

TEST(Choices, FollowWindowsAtTheSameAddress) {
  runRanks(2, [](Rank& rank) {
    Collectives comm(rank.bootstrap(), Small);
    const Ints input(64, 1);
    const Ints output(64);
    const CollectiveCall call = sumOf(input, output, rank.stream());
    preferInTable(comm, call, {.algorithm = "allreduce_zero_copy", .windows = true});
    const auto isZeroCopy = [&] {
      rank.barrier();
      const bool result = ranBy(comm, call) == "allreduce_zero_copy";
      rank.barrier();
      return result;
    };
    EXPECT_FALSE(isZeroCopy());
    const Window ofInput(*comm.communicator(), input.data(), input.size() * sizeof(int));
    EXPECT_FALSE(isZeroCopy());
    Window ofOutput(*comm.communicator(), output.data(), output.size() * sizeof(int));
    EXPECT_TRUE(isZeroCopy());
    ofOutput = {};
    EXPECT_FALSE(isZeroCopy());
  });
}

// The shape shows in the digest, so ranks agree only if the table's counts as the call's own does.
TEST(Choices, KeepTheShapeOfTheTable) {
  runRanks(2, [](Rank& rank) {
    Collectives comm(rank.bootstrap(), Small);
    const Ints data(4, 1);
    CollectiveCall call = sumOf(data, data, rank.stream());
    preferInTable(comm, call, {.algorithm = "allreduce_staged", .shape = {2, 32}});
    if (rank.rank() == 0) call.shape = {2, 32};
    rank.barrier();
    EXPECT_EQ(ranBy(comm, call), "allreduce_staged");
    EXPECT_TRUE(data.all(4));
    rank.barrier();
  });
}

TEST(Choices, TellKindsOfCallApartAndStillRefuseBadOnes) {
  runRanks(2, [](Rank& rank) {
    Collectives comm(rank.bootstrap(), Small);
    const Ints input(size_t{251} << 9U);
    const Ints output(input.size());
    CollectiveCall call = sumOf(input, output, rank.stream());
    rank.barrier();
    // These counts compete for one place in the table.
    const std::string ofLarge = ranBy(comm, call);
    call.count = 251;
    EXPECT_NE(ranBy(comm, call), ofLarge);

    call.shape.blocks = Small.maxBlocks + 1;
    EXPECT_THROW(comm.run(call), Error);
    call.shape.blocks = 0;
    call.output = input.data() + 1;
    EXPECT_THROW(comm.run(call), Error);
    rank.barrier();
  });
}

}  // namespace
}  // namespace mscclpp::test
