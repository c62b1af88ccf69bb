// SPDX-License-Identifier: MIT
// A dump as it has been read. docs/dumps.md describes the fields.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace mscclpp::cli::diagnose {

struct Call {
  std::string collective;
  uint64_t count = 0;
  std::string type;
  std::string op;
  std::string algorithm;
  int root = -1;
  int peer = -1;

  bool operator==(const Call&) const = default;
};

struct Entry {
  enum class State : uint8_t { Scheduled, Started, Completed };

  Call call;
  State state = State::Scheduled;
  std::optional<uint64_t> number;
  bool isCaptured = false;
  std::string stream;
  int64_t createdAt = 0;  ///< These three are 0 if unknown.
  int64_t startedAt = 0;
  int64_t completedAt = 0;
  std::map<int, double> waitedSeconds;

  [[nodiscard]] double seconds() const {
    return completedAt == 0 ? 0 : static_cast<double>(completedAt - startedAt) / 1e9;
  }
};

struct Wait {
  std::string kind;
  int peer = -1;
  std::optional<uint64_t> call;
  double seconds = 0;
  std::string text;

  [[nodiscard]] bool isTransfer() const { return kind == "send" || kind == "recv"; }
  [[nodiscard]] bool isForOwnProxy() const { return kind == "flush" || kind == "fifo_room" || kind == "fifo_pop"; }
};

struct Failure {
  std::string code;
  std::string message;
  std::string status;  ///< This and the rest come from a kernel's record, if there is one.
  int rank = -1;
  int peer = -1;
  std::optional<uint64_t> call;
  Call ownCall;
  Call peerCall;
};

struct Proxy {
  struct Request {
    int peer = -1;
    double seconds = 0;  ///< Since the proxy took it from the queue that kernels push to; 0 if it has not.
  };

  bool isRunning = false;
  std::string stall;
  std::vector<Request> requests;
};

struct Dump {
  std::string communicator;
  int rank = 0;
  int ranks = 0;
  std::string host;
  int pid = 0;
  int device = -1;
  std::string thread;
  int64_t takenAt = 0;
  bool isFromEmulator = false;
  bool hasReadDevice = false;
  bool isCutShort = false;

  std::optional<Failure> failure;
  std::map<int, std::optional<uint64_t>> lastEntered;
  std::vector<Wait> waits;
  std::vector<Proxy> proxies;
  std::vector<Entry> entries;  ///< Newest first.
};

/// Reads files, and the JSON files of directories. Appends a line to `warnings` for each that is not a whole dump.
/// Refuses if there is no dump at all.
std::vector<Dump> readDumps(const std::vector<std::string>& paths, std::vector<std::string>& warnings);

}  // namespace mscclpp::cli::diagnose
