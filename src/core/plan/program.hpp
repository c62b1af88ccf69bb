// SPDX-License-Identifier: MIT
// A plan's blocks, operations and counters, each numbered across all ranks, for the verifier and the picture.
#pragma once

#include <mscclpp/plan_verifier.hpp>

#include "core/plan/plan.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {

/// An operation where it stands. A pipeline's site comes just before those of its body.
struct Site {
  const Operation* operation = nullptr;
  const Operation* pipeline = nullptr;
  int rank = 0;
  int block = 0;  ///< A position in Program::blocks.
  int position = 0;
  int inner = -1;
};

struct BlockSites {
  int rank = 0;
  int id = 0;  ///< Within the rank.
  int begin = 0;
  int end = 0;
};

constexpr bool raisesCounters(OpCode code) {
  return code == OpCode::Signal || code == OpCode::RelaxedSignal || code == OpCode::SemaphoreRelease ||
         code == OpCode::PutWithSignal || code == OpCode::PutWithSignalAndFlush;
}

constexpr bool awaitsCounters(OpCode code) {
  return code == OpCode::Wait || code == OpCode::RelaxedWait || code == OpCode::SemaphoreAcquire;
}

/// Whether the operation spins on the packets of this source. `ppkt` on a port forwards them unseen.
inline bool awaitsPackets(const Operation& operation, const Operand& source) {
  return source.packets && operation.code != OpCode::PutPacket;
}

/// The length of an operation's id list. Entry j belongs to thread j.
inline int entriesOf(const Operation& operation) {
  return static_cast<int>(operation.channels.size() + operation.semaphores.size());
}

/// A counter is a semaphore, or one direction of a link.
class Program {
 public:
  explicit Program(const Plan& typed);

  /// The counter that an entry of a signal, wait, release or acquire acts on.
  [[nodiscard]] int counterAt(const Site& site, int entry) const;

  /// As in "memory channel 2 (link 1 with rank 3)".
  [[nodiscard]] std::string counterNameAt(const Site& site, int entry) const;

  [[nodiscard]] PlanPlace placeOf(int site, std::string detail) const;

  const Plan& plan;
  std::vector<Site> sites;
  std::vector<BlockSites> blocks;
  std::vector<int> firstBlock;         ///< By rank, and one more for the end.
  std::vector<int64_t> initialCounts;  ///< By counter.

 private:
  /// A rank's counters: both ends of each memory channel, then of each port channel, then its semaphores. The far end's
  /// is used only by a surplus channel.
  [[nodiscard]] int nearEnd(int rank, ChannelKind kind, int channel) const;

  std::vector<int> firstCounter_;
};

/// As in "rank 1's scratch chunks 4 to 5".
std::string describe(const Operand& operand, int owner);

}  // namespace plan
MSCCLPP_NAMESPACE_END
