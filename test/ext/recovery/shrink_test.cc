// SPDX-License-Identifier: MIT
// Abort, revoke and shrink.
#include "troubled_job.hpp"

namespace mscclpp::test {
namespace {

TEST(RevokeSanitized, EndsRunningCallsAndLeavesShrinkAndSplit) {
  runRanks(3, [](Rank& rank) {
    Collectives comm(rank.bootstrap(), Small);
    const Ints data(8, 1);
    rank.barrier();
    if (rank.rank() == 1) sum(comm, data, data, rank.stream());
    if (rank.rank() == 1) {
      const std::jthread other([&] { comm.revoke(); });
      expectError([&] { comm.synchronize(rank.stream()); }, ErrorCode::Aborted);
    }
    rank.barrier();
    comm.revoke();
    expectError([&] { comm.barrier(rank.stream()); }, ErrorCode::InvalidUsage, {"revoked"});
    expectError([&] { group([&] { comm.send(data.data(), 1, Int, 0); }); }, ErrorCode::InvalidUsage, {"revoked"});
    std::optional<Collectives> child = comm.split(0, 0);
    if (rank.rank() != 0) child = comm.shrink({0, 0});
    data.fill(rank.rank());
    rank.barrier();
    if (rank.rank() != 0) {
      sum(*child, data, data, rank.stream());
      child->synchronize(rank.stream());
      EXPECT_TRUE(data.all(3));
    }
    rank.barrier();
  });
}

TEST(Watchdog, TellsOfARankThatAbortsOrRevokesWithNothingLaunched) {
  for (const bool aborts : {false, true}) {
    runRanks(2, [aborts](Rank& rank) {
      TroubledJob job(rank, "aa");
      if (rank.rank() == 0) {
        aborts ? job.comm->abort() : job.comm->revoke();
      } else {
        expectError([&] { job.reduce(); }, ErrorCode::RemoteError,
                    {aborts ? "rank 0 has aborted" : "rank 0 has revoked"});
        EXPECT_EQ(job.comm->rollCall().left, aborts ? Ranks{0} : Ranks{});
      }
      rank.barrier();
    });
  }
}

TEST(Shrink, RefusesBadListsAndLeavesAHealthyParentUsable) {
  runRanks(3, [](Rank& rank) {
    TroubledJob job(rank, "aaa");
    const auto shrink = [&](const Ranks& excluded) { return job.comm->shrink(excluded); };
    expectError([&] { shrink({3}); }, ErrorCode::InvalidArgument, {"rank 3 is out of range"});
    expectError([&] { shrink({-1}); }, ErrorCode::InvalidArgument, {"rank -1 is out of range"});
    expectError([&] { shrink({rank.rank()}); }, ErrorCode::InvalidArgument, {"excludes itself"});
    if (rank.rank() == 1) {
      EXPECT_EQ(shrink({2, 0}).size(), 1);
    }
    rank.barrier();
    job.reduce();
    EXPECT_TRUE(job.hasSumOfAll());
    rank.barrier();
    if (rank.rank() == 2) {
      job.comm->communicator()->context()->setTimeout(0.2);
      expectError([&] { shrink({0}); }, ErrorCode::Timeout, {"rank 1 never called it"});
    }
    rank.barrier();
  });
}

TEST(ShrinkSanitized, IsReleasedByAnAbortWhichTheOthersHearOf) {
  for (const int aborting : {0, 1}) {
    runRanks(3, [aborting](Rank& rank) {
      Collectives comm(rank.bootstrap(), Small);
      const auto shrink = [&] { return comm.shrink({}); };
      if (rank.rank() == aborting) {
        const std::jthread other([&] {
          sleepFor(0.1);
          comm.abort();
        });
        expectError(shrink, ErrorCode::Aborted);
      } else if (rank.rank() != 2) {
        expectError(shrink, ErrorCode::RemoteError, {"rank " + std::to_string(aborting), "aborted"});
      }
      rank.barrier();
    });
  }
}

TEST(Shrink, CanBeTriedAgainAfterARankDiesInIt) {
  for (const int victim : {0, 2}) {
    const auto body = [victim](Rank& rank) {
      TroubledJob job(rank, "aaa");
      if (rank.rank() == victim) {
        sleepFor(0.2);
        std::raise(SIGKILL);
      }
      expectError([&] { return job.comm->shrink({}); }, ErrorCode::RemoteError,
                  {"rank " + std::to_string(victim) + " has died"});
      job.expectRecoveryWithout(job.comm->rollCall().dead);
    };
    runRanks(3, body, losing(victim));
  }
}

}  // namespace
}  // namespace mscclpp::test
