// SPDX-License-Identifier: MIT
// Every message arrives whole, in order and without deadlock, however it is sized, aligned and grouped.
#include <cstdlib>
#include <random>

#include "traffic.hpp"

namespace mscclpp::test {
namespace {

/// More than a pair's rings hold with TinyScratch.
constexpr size_t Blocking = 100'000;

/// Long enough for a loaded machine, yet a deadlock ends the test.
constexpr double Patience = 120;

CollectivesOptions tiny(int maxBlocks = 2) {
  return {.maxBlocks = maxBlocks, .scratchBytes = TinyScratch, .timeoutSeconds = Patience};
}

/// Sizes that take both paths in turn.
size_t mixedSize(size_t index) { return index % 7 == 3 ? 3000 + index : index % 50; }

TEST(Transfers, AnySizeAndAlignment) {
  runRanks(2, [](Rank& rank) {
    for (const CollectivesOptions& options : {tiny(1), tiny(3), CollectivesOptions{}}) {
      Collectives collectives(rank.bootstrap(), options);
      Plan plan;
      // Mailboxes hold a whole number of tiles of 384 bytes, and lanes and chunks go by powers of two.
      for (const size_t edge : {1, 8, 12, 256, 384, 768, 1024, 4096, 8192, 24576, 65536}) {
        for (const size_t bytes : {edge - 1, edge, edge + 1}) plan.push_back({0, 1, bytes});
      }
      plan.push_back({1, 0, options.scratchBytes == 0 ? (size_t{20} << 20U) + 3 : 300'003});
      deliver(rank, collectives, plan);
      deliver(rank, collectives, plan, true);
    }
  });
}

TEST(Transfers, AllPairsWithMorePeersThanBlocks) {
  const auto run = [](int ranks, int maxBlocks, size_t scratchBytes, size_t step) {
    runRanks(ranks, [=](Rank& rank) {
      Collectives collectives(rank.bootstrap(),
                              {.maxBlocks = maxBlocks, .scratchBytes = scratchBytes, .timeoutSeconds = Patience});
      const auto bytesOf = [=](int from, int to) { return static_cast<size_t>((from * 5 + to * 3) % 7) * step; };
      deliver(rank, collectives, allPairs(ranks, bytesOf), true);
    });
  };
  run(1, 1, TinyScratch, 100);
  run(8, 2, TinyScratch, 3001);
  if (OnEmulator && !Rank::inProcesses()) run(72, 1, 5 * TinyScratch, 301);
}

TEST(Transfers, UngroupedCallsMatchInOrder) {
  runRanks(2, [](Rank& rank) {
    Collectives collectives(rank.bootstrap(), tiny());
    Plan plan;
    for (size_t index = 0; index < 60; ++index) plan.push_back({0, 1, mixedSize(index)});
    Traffic traffic(rank, collectives, plan);
    traffic.sendAll();
    traffic.recvAll();
    traffic.check();
  });
}

TEST(Transfers, SenderFinishesFirstAndOtherRanksTakeNoPart) {
  runRanks(3, [](Rank& rank) {
    Collectives collectives(rank.bootstrap(), tiny());
    Traffic traffic(rank, collectives, {{2, 0, 100}, {2, 0, 0}, {2, 0, 2000}});
    traffic.sendAll();
    collectives.synchronize(rank.stream());
    rank.barrier();
    traffic.recvAll();
    traffic.check();
  });
}

// Rank 1 receives nothing from rank 0 until rank 2 has had all of its messages, the last of rank 0's group.
TEST(Transfers, StuckPeerHoldsUpNoOtherMessage) {
  runRanks(3, [](Rank& rank) {
    Collectives collectives(rank.bootstrap(), tiny(1));
    for (const size_t messages : {2, 400}) {
      Plan plan{{0, 1, Blocking}, {2, 1, 10}};
      for (size_t index = 0; index < messages; ++index) plan.push_back({0, 2, mixedSize(index)});
      Traffic traffic(rank, collectives, plan);
      if (rank.rank() == 0) traffic.exchange();
      if (rank.rank() == 1) {
        traffic.recv(1);
        traffic.recv(0);
      }
      if (rank.rank() == 2) {
        group([&] { traffic.recvAll(); });
        traffic.send(1);
      }
      traffic.check();
    }
  });
}

// Rank 1 takes all of rank 0's messages, in groups of its own, before it answers the first receive of rank 0's group.
TEST(Transfers, SidesMayGroupDifferently) {
  runRanks(2, [](Rank& rank) {
    constexpr size_t Messages = 300;
    constexpr size_t PerGroup = 50;
    Collectives collectives(rank.bootstrap(), tiny());
    Plan plan;
    for (size_t index = 0; index < Messages; ++index) plan.push_back({0, 1, mixedSize(index)});
    plan.push_back({1, 0, Blocking});
    Traffic traffic(rank, collectives, plan, true);
    if (rank.rank() == 0) {
      group([&] {
        traffic.recvAll();
        traffic.sendAll();
      });
    } else {
      for (size_t first = 0; first < Messages; first += PerGroup) {
        group([&] {
          for (size_t index = first; index < first + PerGroup; ++index) traffic.recv(index);
        });
      }
      traffic.sendAll();
    }
    traffic.check();
  });
}

// TinyScratch has a table of 1,024 messages, and the three ranks fill theirs at different rounds.
TEST(Transfers, GroupLargerThanTheTable) {
  runRanks(3, [](Rank& rank) {
    Collectives collectives(rank.bootstrap(), tiny());
    Plan plan;
    for (size_t index = 0; index < 700; ++index) {
      plan.insert(plan.end(), {{0, 1, mixedSize(index)}, {1, 0, index % 9}});
      if (index < 400) plan.insert(plan.end(), {{1, 2, index % 11}, {2, 2, index % 5}});
    }
    deliver(rank, collectives, plan);
  });
}

TEST(Transfers, RandomPlansBetweenCollectives) {
  runRanks(4, [](Rank& rank) {
    Collectives collectives(rank.bootstrap(), tiny(3));
    for (unsigned seed = 1; seed <= 12; ++seed) {
      SCOPED_TRACE(seed);
      std::mt19937 random(seed);
      Plan plan(random() % 80);
      for (Letter& letter : plan) {
        letter = {static_cast<int>(random() % 4), static_cast<int>(random() % 4), random() % 16384};
        letter.bytes >>= random() % 12;
      }
      Traffic traffic(rank, collectives, plan, seed % 2 == 0);
      traffic.exchange();
      collectives.barrier(rank.stream());
      traffic.check();
    }
  });
}

TEST(Transfers, GraphsReplayAcrossTheWrapOfEveryCounter) {
  runRanks(2, [](Rank& rank) {
    for (const uint64_t wrap : {uint64_t{1} << 31U, uint64_t{1} << 48U}) {
      CollectivesOptions options = tiny();
      options.firstCall = wrap - 3;
      Collectives collectives(rank.bootstrap(), options);
      Plan many;
      for (size_t index = 0; index < 40; ++index) many.push_back({1, 0, mixedSize(index)});
      for (const Plan& plan : {Plan{{0, 1, 300}, {0, 1, Blocking}, {1, 0, 5}, {1, 1, 70}}, many}) {
        Traffic traffic(rank, collectives, plan);
        const Replay replay(rank, [&] { traffic.exchange(); });
        for (int turn = 0; turn < 5; ++turn) {
          traffic.refill();
          // An eager call pairs with a replay as well as a replay does.
          if (turn % 3 == rank.rank()) {
            traffic.exchange();
          } else {
            replay.launch(rank.stream());
          }
          traffic.check();
        }
      }
    }
  });
}

TEST(Transfers, TypesMayDifferWhereSizesAgree) {
  runRanks(2, [](Rank& rank) {
    Collectives collectives(rank.bootstrap(), tiny());
    Traffic traffic(rank, collectives, {{0, 1, 4000}});
    traffic.sendAll();
    if (rank.rank() == 1) collectives.recv(traffic.target(0), 1000, DataType::Float32, 0, rank.stream());
    traffic.check();
  });
}

TEST(Transfers, AllToAllWithUnevenCounts) {
  runRanks(4, [](Rank& rank) {
    Collectives collectives(rank.bootstrap(), tiny());
    constexpr size_t Width = sizeof(uint16_t);
    const auto countOf = [](int from, int to) { return static_cast<size_t>((from + 2 * to) % 5) * 1501; };
    std::vector<size_t> sendCounts;
    std::vector<size_t> sendOffsets;
    std::vector<size_t> recvCounts;
    std::vector<size_t> recvOffsets;
    ByteVector input;
    ByteVector expected;
    for (int peer = 0; peer < rank.size(); ++peer) {
      sendCounts.push_back(countOf(rank.rank(), peer));
      sendOffsets.push_back(input.size() / Width);
      std::ranges::copy(pattern(rank.rank() * 4 + peer, sendCounts.back() * Width), std::back_inserter(input));
      recvCounts.push_back(countOf(peer, rank.rank()));
      recvOffsets.push_back(expected.size() / Width);
      std::ranges::copy(pattern(peer * 4 + rank.rank(), recvCounts.back() * Width), std::back_inserter(expected));
      expected.resize(expected.size() + Width);  // A gap, which stays zero.
    }
    const GpuBuffer<uint8_t> source(input.size());
    const GpuBuffer<uint8_t> target(expected.size());
    upload(source.data(), input);
    rank.barrier();
    collectives.allToAllV(source.data(), sendCounts.data(), sendOffsets.data(), target.data(), recvCounts.data(),
                          recvOffsets.data(), DataType::BFloat16, rank.stream());
    collectives.synchronize(rank.stream());
    rank.barrier();
    EXPECT_TRUE(download(target.data(), expected.size()) == expected);
  });
}

TEST(Transfers, PastFourGibibytes) {
  if (OnEmulator && std::getenv("MSCCLPP_TEST_HUGE") == nullptr) GTEST_SKIP() << "set MSCCLPP_TEST_HUGE to use 8 GiB";
  runRanks(2, [](Rank& rank) {
    constexpr size_t Edge = size_t{1} << 32U;
    constexpr size_t Sample = 200'000;
    constexpr size_t Bytes = Edge + 3 * Sample + 1;
    const std::vector<size_t> offsets{0, Edge / 2 - Sample / 2, Edge - Sample / 2, Bytes - Sample};
    Collectives collectives(rank.bootstrap());
    const GpuBuffer<uint8_t> buffer(Bytes + 1);
    if (rank.rank() == 0) {
      for (const size_t offset : offsets)
        upload(buffer.data() + offset, pattern(static_cast<int>(offset % 97), Sample));
      upload(buffer.data() + Bytes, {1});
    }
    rank.barrier();
    if (rank.rank() == 0) collectives.send(buffer.data(), Bytes, DataType::UInt8, 1, rank.stream());
    if (rank.rank() == 1) collectives.recv(buffer.data(), Bytes, DataType::UInt8, 0, rank.stream());
    collectives.synchronize(rank.stream());
    rank.barrier();
    for (const size_t offset : offsets) {
      EXPECT_TRUE(download(buffer.data() + offset, Sample) == pattern(static_cast<int>(offset % 97), Sample)) << offset;
    }
    EXPECT_EQ(download(buffer.data() + Bytes, 1)[0], rank.rank() == 0 ? 1 : 0);
  });
}

// A lone short message has a kernel of its own, and its other end may be in the general one. The mailbox goes round.
TEST(TransfersSanitized, ShortMessagesMeetEitherKernel) {
  runRanks(2, [](Rank& rank) {
    Collectives collectives(rank.bootstrap(), {.maxBlocks = 2, .scratchBytes = 4 * TinyScratch});
    Plan plan;
    for (const size_t bytes : {0, 1, 8, 383, 384, 385, 700, 767, 768, 769, 40}) plan.push_back({0, 1, bytes});
    Traffic traffic(rank, collectives, plan, true);
    for (const int grouping : {-1, 0, 1}) {
      if (rank.rank() == grouping) {
        traffic.exchange();
      } else {
        traffic.sendAll();
        traffic.recvAll();
      }
      traffic.check();
      traffic.refill();
    }
  });
}

TEST(TransfersSanitized, RingsAreReusedWithinAndAcrossLaunches) {
  runRanks(3, [](Rank& rank) {
    Collectives collectives(rank.bootstrap(), tiny());
    Plan plan = allPairs(3, [](int from, int to) { return from < to ? size_t{40'001} : size_t{200}; });
    deliver(rank, collectives, plan, true);
    // The lanes now fall to other blocks, and rank 0's and rank 2's schedules go through the table.
    for (size_t index = 0; index < 32; ++index) plan.push_back({2, 0, mixedSize(index)});
    plan.erase(plan.begin(), plan.begin() + 2);
    Traffic traffic(rank, collectives, plan);
    traffic.exchange();
    traffic.exchange();
    traffic.check();
  });
}

}  // namespace
}  // namespace mscclpp::test
