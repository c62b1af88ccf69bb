// SPDX-License-Identifier: MIT
// The random calls of one round, which all ranks draw alike.
#pragma once

#include <array>
#include <mscclpp/ext/collectives/collectives.hpp>
#include <vector>

#include "cli/bench/layout.hpp"
#include "cli/stress/dice.hpp"

namespace mscclpp::cli {

/// What lies before and after each buffer, and must stay as it is.
inline constexpr size_t GuardBytes = 32;

struct ScriptedCall {
  const Layout* layout;
  CollectiveCall call;    ///< Without a stream.
  std::string algorithm;  ///< What runs.
  bool named;             ///< Otherwise the library selects it.
  bool anyOrder;          ///< The algorithm reduces in an order of its own, so the inputs must give one result in all.
  bool inPlace;
  bool inWindow;
  bool spoilsInput;  ///< Whether the input is overwritten right behind the call.
  int stream;
  int distance;         ///< For a ring shift: how many ranks back the data comes from.
  uint64_t unevenness;  ///< If not 0, this all-to-all is an allToAllV whose parts this decides.

  /// How many elements of a block go from one rank to another.
  [[nodiscard]] size_t countBetween(int from, int to) const {
    return unevenness == 0 ? call.count : Dice(unevenness + (uint64_t{1} << 32U) * from + to).roll() % (call.count + 1);
  }
};

/// Calls on one communicator that are issued in the same way.
struct Step {
  size_t begin;  ///< Indices into Script::calls.
  size_t end;
  int communicator;
  bool grouped;
  bool captured;
  int lateRank;  ///< -1 if there is none.
  bool lateOnHost;
  int microseconds;
};

struct Script {
  std::vector<ScriptedCall> calls;
  std::vector<Step> steps;
  int passes = 1;  ///< Each has other data, and replays the same graphs.
  bool poisonsScratch = false;
  bool shakesEmulator = false;  ///< Whether the emulator's seeded delays are on.
};

/// What a script's calls can use.
struct Stage {
  std::array<Collectives*, 2> communicators;  ///< The second has little scratch.
  std::array<char*, 2> arenas;                ///< The second is a window of both.
  size_t maxBytes;
  int streams;
  bool capturesGraphs;

  static constexpr size_t arenaBytes(size_t maxBytes) { return 3 * maxBytes + (size_t{256} << 10U); }
};

/// Collective, since an algorithm may set itself up when it is asked about a call. It stops at about `mostCalls`.
Script drawScript(const Stage& stage, uint64_t seed, int64_t mostCalls);

/// "allreduce_staged of 301 x f16, sum, in place, in a group"
std::string describeCall(const Script& script, size_t index);

}  // namespace mscclpp::cli
