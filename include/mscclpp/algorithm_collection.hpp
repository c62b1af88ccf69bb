// SPDX-License-Identifier: MIT
// A registry of algorithms, and the choice among them.
//
// Every call is local, but the ranks must register and set the same, or they will choose differently.
#pragma once

#include <array>
#include <functional>
#include <mscclpp/algorithm_interface.hpp>
#include <string_view>

MSCCLPP_NAMESPACE_BEGIN

/// A call as a selector sees it.
struct MSCCLPP_API CollectiveRequest {
  int worldSize;
  int nRanksPerNode;
  int rank;
  const void* inputBuffer;
  void* outputBuffer;
  size_t messageSize;  ///< messageBytes() of the call.
  cudaStream_t stream;
  std::string collective;
  DataType dtype;
  std::unordered_map<std::string, std::vector<uint64_t>> hints;  ///< "root" and "op", where the collective has them.

  [[nodiscard]] CollectiveBufferMode bufferMode() const;
};

using AlgorithmsByName = std::unordered_map<std::string, std::shared_ptr<Algorithm>>;
using AlgorithmsByCollective = std::unordered_map<std::string, AlgorithmsByName>;

/// Picks an algorithm, the same on every rank, or returns null to leave the choice to others.
using AlgoSelectFunc = std::function<std::shared_ptr<Algorithm>(const AlgorithmsByCollective& algorithms,
                                                                const CollectiveRequest& request)>;

/// The tag of the plans that came from MSCCLPP_PLAN_DIR.
MSCCLPP_UNSTABLE inline constexpr char PlanDirTag[] = "plan_dir";

struct TuningEntry;

/// What settled the choice of an algorithm.
enum class ChosenBy : uint8_t { Name, Environment, Selector, Plan, Table, Cost };

/// Reading and selecting may happen on several threads at once; changes may not.
class MSCCLPP_API AlgorithmCollection {
 public:
  /// Replaces any algorithm of that collective and name.
  void registerAlgorithm(const std::string& collective, const std::string& name, std::shared_ptr<Algorithm> algorithm);

  /// Registers an algorithm under its own collective and name.
  void add(const std::shared_ptr<Algorithm>& algorithm);

  /// Takes over the algorithms of `other`, and each selector that it has.
  void extend(const AlgorithmCollection& other);

  void setSelectors(AlgoSelectFunc selector, AlgoSelectFunc fallback);

  /// Makes select() follow these measurements (tuning_table.hpp), or none for null. All ranks must set the same.
  void setTuning(std::shared_ptr<const TuningEntry> entry);
  [[nodiscard]] std::shared_ptr<const TuningEntry> tuning() const;

  [[nodiscard]] AlgorithmsByName getAlgorithmsByCollective(const std::string& collective) const;

  /// In order of collective and name.
  [[nodiscard]] std::vector<std::shared_ptr<Algorithm>> getAllAlgorithms() const;

  /// Throws Error(InvalidArgument), listing the names there are, if the collective has no such algorithm.
  [[nodiscard]] std::shared_ptr<Algorithm> find(Collective collective, std::string_view name) const;

  /// What the selector picks, else what the fallback selector picks, else null.
  [[nodiscard]] std::shared_ptr<Algorithm> selectAlgorithm(const CollectiveRequest& request) const;

  /// The selectors' pick, else the tuning table's, else the first plan by name that takes the call, else the algorithm
  /// with the lowest estimate. A plan that the table has no time for goes before it. Throws Error(InvalidUsage), with
  /// each algorithm's reason, if none takes the call. The table's pick may be a ShapedAlgorithm.
  [[nodiscard]] std::shared_ptr<Algorithm> select(const std::shared_ptr<Communicator>& comm, const CollectiveCall& call,
                                                  Numerics allowed = Numerics::Exact) const {
    return decide(comm, call, allowed).algorithm;
  }

  struct MSCCLPP_UNSTABLE Decision {
    std::shared_ptr<Algorithm> algorithm;
    ChosenBy by;
  };

  /// select(), with the step that settled it.
  [[nodiscard]] MSCCLPP_UNSTABLE Decision decide(const std::shared_ptr<Communicator>& comm, const CollectiveCall& call,
                                                 Numerics allowed) const;

  /// Whether it may run without being named or picked by a selector: it is no looser than `allowed`, or it is a plan.
  /// Where there is a selector, only plans with the tag PlanDirTag count.
  [[nodiscard]] MSCCLPP_UNSTABLE bool competes(const Algorithm& algorithm, Numerics allowed) const;

  [[nodiscard]] MSCCLPP_UNSTABLE bool hasSelector() const { return selector_ || fallback_; }

  /// Every change replaces it, so whoever keeps it can tell whether a choice still holds.
  [[nodiscard]] MSCCLPP_UNSTABLE const std::shared_ptr<const void>& edition() const { return edition_; }

 private:
  class MSCCLPP_HIDDEN PlanLog;
  class MSCCLPP_HIDDEN Tuned;

  [[nodiscard]] MSCCLPP_HIDDEN std::shared_ptr<Algorithm> selectPlan(const std::shared_ptr<Communicator>& comm,
                                                                     const CollectiveCall& call,
                                                                     const Algorithm* tuned) const;

  AlgorithmsByCollective algorithms_;
  /// The same by Collective, in order of name: a call looks up no string, and ties fall alike on all ranks.
  std::array<std::vector<std::shared_ptr<Algorithm>>, static_cast<size_t>(Collective::Custom) + 1> candidates_;
  AlgoSelectFunc selector_;
  AlgoSelectFunc fallback_;
  std::shared_ptr<PlanLog> planLog_;  ///< Null until there is a plan.
  std::shared_ptr<const Tuned> tuned_;
  std::shared_ptr<const void> edition_;
};

MSCCLPP_NAMESPACE_END
