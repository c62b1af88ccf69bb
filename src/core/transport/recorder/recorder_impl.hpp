// SPDX-License-Identifier: MIT
// What a FlightRecorder keeps on the host, and where it finds the rest.
#pragma once

#include <chrono>
#include <deque>
#include <mscclpp/detail/flight_recorder.hpp>
#include <mscclpp/env.hpp>
#include <mutex>
#include <optional>
#include <vector>

#include "core/memory/access.hpp"

MSCCLPP_NAMESPACE_BEGIN

inline int64_t unixNanoseconds() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// One call as the host enqueued or captured it.
struct RecordedCall {
  enum class Kind : uint8_t { Collective, Send, Receive };

  Kind kind = Kind::Collective;
  Collective collective = Collective::Custom;
  DataType type = DataType::UInt8;
  ReduceOp op = ReduceOp::NoOp;
  int partner = -1;  ///< The peer or the root, if there is one.
  uint64_t count = 0;
  std::string_view algorithm = {};  ///< In the recorder's `algorithms`.

  detail::FlightRecorder::Group group = {};  ///< With this call's own `opId`.
  uint64_t launch = 0;                       ///< 0 if only the device knows of it.
  uint64_t recordId = 0;
  int64_t createdAt = 0;
  uint64_t thread = 0;
};

/// The latest `capacity` calls. All its memory is written at the start, so that no call waits for a page.
class CallRing {
 public:
  explicit CallRing(size_t capacity) : calls_(capacity) {}

  void add(const RecordedCall& call) {
    calls_[next_] = call;
    next_ = next_ + 1 == calls_.size() ? 0 : next_ + 1;
    // The next call would wait for these lines as it unlocks.
    __builtin_prefetch(&calls_[next_].launch, 1);
    __builtin_prefetch(&calls_[next_].thread, 1);
    __builtin_prefetch(&calls_[next_].algorithm, 1);
  }

  void withdraw(uint64_t launch) {
    for (RecordedCall& call : calls_) {
      if (call.launch == launch) call.launch = 0;
    }
  }

  /// Oldest first.
  void appendTo(std::vector<RecordedCall>& list) const {
    for (size_t index = 0; index < calls_.size(); ++index) {
      const RecordedCall& call = calls_[(next_ + index) % calls_.size()];
      if (call.launch != 0) list.push_back(call);
    }
  }

 private:
  size_t next_ = 0;
  std::vector<RecordedCall> calls_;
};

/// The device memory that a dump reads.
struct DeviceSources {
  struct Board {
    std::shared_ptr<const detail::CallBoardMemory> memory;
    std::shared_ptr<detail::WaitTime> waitTimes;  ///< Null unless waits are measured.
    uint64_t firstCall = 0;
    std::vector<int> localRanks;
  };

  int device = -1;
  Board board;
  std::vector<std::shared_ptr<const detail::LaunchLog>> logs;
};

struct detail::FlightRecorder::Impl {
  static constexpr const char* TypeName = "FlightRecorder";
  /// More than CUDA's launch queue holds, so that the oldest unfinished call is among them.
  static constexpr size_t EagerCallsKept = 2048;
  static constexpr size_t CapturedCallsKept = 4096;

  Impl(const detail::FlightRecorder& recorder, std::shared_ptr<Context> watched, int ownRank, int rankCount);

  void addBoard(int device, DeviceSources::Board board);
  void add(RecordedCall call, bool isPart);
  std::string_view keepName(std::string_view algorithm);

  /// The Communicator is ending: makes a dump that is due, and lets go of all that dumps read.
  void close() noexcept;

  const detail::FlightRecorder& owner;
  const int rank;
  const int ranks;
  const Env settings = readEnv();

  // The enqueuing thread's own.
  Group group;
  uint64_t launches = 0;

  mutable std::mutex mutex;  // Guards the next six. No CUDA call is made under it.
  CallRing eager{EagerCallsKept};
  CallRing captured{CapturedCallsKept};
  std::deque<std::string> algorithms;
  std::string_view latestAlgorithm;  // Among them.
  uint64_t records = 0;
  uint64_t thread;  // That made the latest call, or else the Communicator.

  const std::shared_ptr<Context> context;
  std::atomic<bool> isReported = false;  // Its failure has been logged and dumped.

  // Guarded by the lock of the dump service.
  std::string name;  // The same on all ranks.
  DeviceSources sources;
  std::optional<Error> hostError;  // From report().
  std::string request;             // As last read from the dump directory.
};

MSCCLPP_NAMESPACE_END
