// SPDX-License-Identifier: MIT
// The dumps of a job, sorted by communicator and by who wrote them, and the words for what they show.
#pragma once

#include <set>

#include "cli/diagnose/dump.hpp"

namespace mscclpp::cli::diagnose {

/// Whether a rank has entered a collective call.
enum class Attendance : uint8_t { Absent, Unknown, Entered };

/// One communicator.
class Team {
 public:
  explicit Team(const Dump& first) : name_(first.communicator), ranks_(first.ranks) {}

  /// Of several dumps of one rank, the latest counts.
  void add(const Dump& dump);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] int ranks() const { return ranks_; }
  [[nodiscard]] const std::map<int, const Dump*>& dumps() const { return dumps_; }
  [[nodiscard]] const Dump* dumpOf(int rank) const;

  /// As far as the ranks of its host have seen, or -1 if it has entered none. Empty if none of them left a dump.
  [[nodiscard]] std::optional<int64_t> lastEntered(int rank) const;
  [[nodiscard]] Attendance attendance(int rank, uint64_t call) const;

  /// "allreduce 8812 (bf16 × 196608)", as any rank has recorded it.
  [[nodiscard]] std::string describe(uint64_t call) const;

 private:
  std::string name_;
  int ranks_;
  std::map<int, const Dump*> dumps_;
  std::map<int, int64_t> lastEntered_;
  std::set<std::pair<int, uint64_t>> missed_;  // The ranks and calls that some kernel has waited for in vain.
};

/// The dumps of one GPU of one process, or of one thread if ranks share both. It can wait in one place at a time.
using Actor = std::vector<const Dump*>;

class Scene {
 public:
  explicit Scene(std::vector<Dump> dumps);
  Scene(const Scene&) = delete;
  Scene& operator=(const Scene&) = delete;
  ~Scene() = default;

  /// In the order of their first dumps.
  [[nodiscard]] const std::vector<Team>& teams() const { return teams_; }
  [[nodiscard]] const Team& teamOf(const Dump& dump) const;
  [[nodiscard]] const std::vector<Actor>& actors() const { return actors_; }
  [[nodiscard]] const Actor& actorOf(const Dump& dump) const { return actors_[actorIndices_.at(&dump)]; }

 private:
  void findActors();

  std::vector<Dump> dumps_;
  std::vector<Team> teams_;
  std::map<std::pair<std::string, int>, size_t> teamIndices_;
  std::vector<Actor> actors_;
  std::map<const Dump*, size_t> actorIndices_;
};

const Entry* entryOf(const Dump& dump, uint64_t call);

/// The latest collective that the rank has completed.
const Entry* lastCompleted(const Dump& dump);

/// The waits that are more than a pause, and more than a kernel's way out after a failure. The longest comes first.
std::vector<const Wait*> lastingWaits(const Dump& dump);

/// "allreduce 8812 (bf16 × 196608)", "send to rank 2 (fp32 × 16)". `inFull` adds the op and the root.
std::string describeCall(const Call& call, std::optional<uint64_t> number, bool inFull = false);

/// "rank 3", "ranks 0-2, 5".
std::string nameRanks(const std::set<int>& ranks);

}  // namespace mscclpp::cli::diagnose
