// SPDX-License-Identifier: MIT
#include "core/plan/picture/layout.hpp"

#include "core/plan/limits.hpp"
#include "core/plan/verify/schedule.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {
namespace {

constexpr int64_t Gap = 6;
constexpr int64_t ArrowRoom = 26;
constexpr size_t MostArrows = 1 << 20;

int64_t widthOf(OpCode code) { return code == OpCode::Nop ? 3 : 10 + 7 * std::ssize(nameOf(code)); }

/// Places each operation as far left as what it waits for allows.
class Placer {
 public:
  explicit Placer(const Trial& trial)
      : trial_(trial),
        program_(trial.program),
        nextLeft_(program_.blocks.size()),
        senders_(program_.initialCounts.size()),
        taken_(program_.initialCounts.size()),
        packets_(trial.plan().ranks.size()) {
    layout_.boxes.resize(program_.sites.size());
  }

  Layout place() {
    for (const Step step : findSchedule(trial_).steps) placeStep(step);
    for (int site = 0; site < std::ssize(program_.sites); ++site) {
      if (layout_.boxes[site].width == 0 && program_.sites[site].operation->body.empty()) put(site, 0);
    }
    for (int site = 0; site < std::ssize(program_.sites); ++site) {
      if (const size_t body = program_.sites[site].operation->body.size(); body != 0) {
        const Box& first = layout_.boxes[site + 1];
        layout_.boxes[site] = {first.left - 2, layout_.boxes[site + body].right() - first.left + 4, first.runs};
      }
      addPlainTransfers(site);
    }
    return std::move(layout_);
  }

 private:
  struct PacketWrite {
    Interval bytes;
    int site;
    const Operand* operand;
  };

  void put(int site, int64_t earliest) {
    int64_t& next = nextLeft_[program_.sites[site].block];
    Box& box = layout_.boxes[site];
    box.left = std::max(next, earliest);
    box.width = widthOf(program_.sites[site].operation->code);
    next = box.right() + Gap;
    layout_.width = std::max(layout_.width, next);
  }

  void addArrow(ArrowKind kind, int site, int other) {
    if (layout_.arrows.size() == MostArrows) throw OverBudget("the limit of 1048576 arrows");
    layout_.arrows.push_back({kind, site, other});
  }

  /// Returns where `to` can start.
  int64_t connect(ArrowKind kind, int from, int to) {
    if (program_.sites[from].block == program_.sites[to].block) return 0;
    addArrow(kind, from, to);
    return layout_.boxes[from].right() + ArrowRoom;
  }

  int64_t connectCounters(Step step) {
    const Site& site = trial_.siteOf(step);
    int64_t earliest = 0;
    for (int entry = 0; entry < entriesOf(*site.operation); ++entry) {
      const int counter = program_.counterAt(site, entry);
      const int64_t turn = taken_[counter]++ - program_.initialCounts[counter];
      if (turn < 0) continue;
      const int sender = senders_[counter][turn];
      const bool relaxed = site.operation->code == OpCode::RelaxedWait ||
                           program_.sites[sender].operation->code == OpCode::RelaxedSignal;
      earliest = std::max(earliest, connect(relaxed ? ArrowKind::RelaxedSignal : ArrowKind::Signal, sender, step.site));
    }
    return earliest;
  }

  int64_t connectPackets(Step step, const Operand& source) {
    int64_t earliest = 0;
    const Interval bytes = trial_.bytesOf(step, source);
    trial_.budget.spend(packets_[source.rank].size());
    for (const PacketWrite& write : packets_[source.rank]) {
      if ((write.bytes & bytes).empty()) continue;
      earliest = std::max(earliest, connect(ArrowKind::Packets, write.site, step.site));
      received_.emplace(write.operand, source.rank);
    }
    return earliest;
  }

  void placeStep(Step step) {
    const Site& site = trial_.siteOf(step);
    const Operation& operation = *site.operation;
    int64_t earliest = awaitsCounters(operation.code) ? connectCounters(step) : 0;
    for (const Operand& source : operation.sources) {
      if (source.packets) earliest = std::max(earliest, connectPackets(step, source));
    }
    put(step.site, earliest);
    layout_.boxes[step.site].runs = true;
    for (int entry = 0; raisesCounters(operation.code) && entry < entriesOf(operation); ++entry) {
      senders_[program_.counterAt(site, entry)].push_back(step.site);
    }
    for (const Operand& destination : operation.destinations) {
      if (!destination.packets) continue;
      for (const int owner : ownersOf(trial_.plan(), destination)) {
        trial_.budget.spend(100);
        packets_[owner].push_back({trial_.bytesOf(step, destination), step.site, &destination});
      }
    }
    if (operation.code == OpCode::Barrier) arrive(step.site);
  }

  /// Lines up the blocks that pass a barrier together.
  void arrive(int site) {
    const Site& at = program_.sites[site];
    std::vector<int>& arrived = arrivals_[{at.rank, at.operation->barrier}];
    arrived.push_back(site);
    if (std::ssize(arrived) < trial_.plan().ranks[at.rank].barriers[at.operation->barrier].blocks) return;
    int64_t left = 0;
    for (const int other : arrived) left = std::max(left, layout_.boxes[other].left);
    std::sort(arrived.begin(), arrived.end());
    for (size_t i = 0; i < arrived.size(); ++i) {
      nextLeft_[program_.sites[arrived[i]].block] = left;
      put(arrived[i], left);
      if (i > 0) addArrow(ArrowKind::Barrier, arrived[i - 1], arrived[i]);
    }
    arrived.clear();
  }

  /// Accesses to other ranks that no arrow of packets shows.
  void addPlainTransfers(int site) {
    const Site& at = program_.sites[site];
    for (const ArrowKind kind : {ArrowKind::Read, ArrowKind::Write}) {
      std::set<int> peers;
      for (const Operand& operand : kind == ArrowKind::Read ? at.operation->sources : at.operation->destinations) {
        for (const int owner : ownersOf(trial_.plan(), operand)) {
          if (owner == at.rank || received_.contains({&operand, owner})) continue;
          if (peers.insert(owner).second) addArrow(kind, site, owner);
        }
      }
    }
  }

  const Trial& trial_;
  const Program& program_;
  Layout layout_;
  std::vector<int64_t> nextLeft_;                  ///< By block.
  std::vector<std::vector<int>> senders_;          ///< By counter.
  std::vector<int64_t> taken_;                     ///< By counter.
  std::vector<std::vector<PacketWrite>> packets_;  ///< By rank.
  std::set<std::pair<const Operand*, int>> received_;
  std::map<std::pair<int, int>, std::vector<int>> arrivals_;  ///< By rank and barrier.
};

}  // namespace

Layout layOut(const Program& program) {
  // Chunks in which no slice is empty, whatever room scratch has, and units so large that there is one pass.
  const uint64_t chunk = program.plan.alignment * limits::BlocksOfARank;
  const Geometry geometry{.chunk = chunk, .alignment = program.plan.alignment, .scratchStride = chunk};
  Budget budget;
  Findings unused;
  const Trial trial{program, geometry, limits::BlocksOfARank * limits::Chunks, budget, unused};
  return Placer(trial).place();
}

}  // namespace plan
MSCCLPP_NAMESPACE_END
