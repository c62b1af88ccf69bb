// SPDX-License-Identifier: MIT
#include "core/plan/verify/replay.hpp"

#include "core/plan/verify/memory.hpp"
#include "core/plan/verify/ports.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {
namespace {

/// What one thread has learnt since its block last synchronised. Signals are joined only when the thread passes them
/// on.
struct ThreadState {
  std::optional<Clock> clock;
  std::vector<Signal> signals;
};

struct PacketWork {
  int event;
  int64_t elements;
};

struct BlockState {
  Clock clock;  ///< What all its threads know.
  std::map<int, ThreadState> threads;
  std::vector<Signal> signals;  ///< Certain only for the threads together.
  std::vector<int> packetEvents;

  /// Operations on packets give element x to the same thread. By where their slices start in a chunk, these are the
  /// ones that no later and longer one hides.
  std::map<int64_t, std::vector<PacketWork>> packetWork;
};

struct BarrierState {
  std::vector<Step> arrived;
  std::optional<Step> lastOpener;
  uint32_t lastOpened = 0;  ///< The opener's time after that.
};

class Replay {
 public:
  Replay(const Trial& trial, const SharedSignals& foreseen)
      : counters(trial, foreseen),
        trial_(trial),
        history_(trial),
        memory_(trial, history_),
        ports_(trial, history_.callerOf(static_cast<int>(trial.plan().ranks.size()))),
        blocks_(trial.program.blocks.size()) {}

  void run(const Schedule& schedule, int launches) {
    const Clock blank(ports_.endAgent(), trial_.budget);
    for (int rank = 0; rank < std::ssize(trial_.plan().ranks); ++rank) {
      callers_.push_back(blank.handedTo(history_.callerOf(rank)));
    }
    passToCallers();
    for (launch_ = 1; launch_ <= launches; ++launch_) {
      for (const Step step : schedule.steps) perform(step);
      counters.endLaunch();
      passToCallers();
    }
  }

  void reportWrongResults() const { memory_.reportWrongResults(); }

  Counters counters;

 private:
  /// Ends the launch, if there was one, and begins the next.
  void passToCallers() {
    for (int rank = 0; rank < std::ssize(callers_); ++rank) {
      Clock& caller = callers_[rank];
      const int first = trial_.program.firstBlock[rank];
      const std::span own = std::span(blocks_).subspan(first, trial_.program.firstBlock[rank + 1] - first);
      std::vector<int> packetEvents;
      for (size_t i = 0; launch_ > 0 && i < own.size(); ++i) {
        packetEvents.insert(packetEvents.end(), own[i].packetEvents.begin(), own[i].packetEvents.end());
        own[i].packetEvents.clear();
        synchronise(own[i]);
        caller.join(own[i].clock, Order::Strong);
      }
      caller.tick();
      history_.pool(packetEvents, caller);
      memory_.handOver(history_.add({.step = {-1, 0}, .rank = rank, .launch = launch_, .clock = caller}));
      caller.tick();
      caller.publishOwnTime();
      for (size_t i = 0; i < own.size(); ++i) own[i].clock = caller.handedTo(first + static_cast<int>(i));
    }
  }

  void synchronise(BlockState& block) {
    for (const auto& [number, thread] : block.threads) {
      if (thread.clock) block.clock.join(*thread.clock, Order::Strong);
      for (const Signal& signal : thread.signals) block.clock.join(signal.clock, signal.order);
    }
    for (const Signal& signal : block.signals) block.clock.join(signal.clock, signal.order);
    block.clock.tick();
    history_.pool(block.packetEvents, block.clock);
    block = {.clock = std::move(block.clock)};
  }

  static const Clock& knownTo(BlockState& block, int number) {
    const auto found = block.threads.find(number);
    if (found == block.threads.end()) return block.clock;
    ThreadState& thread = found->second;
    if (!thread.clock) thread.clock = block.clock;
    for (const Signal& signal : thread.signals) thread.clock->join(signal.clock, signal.order);
    thread.signals.clear();
    return *thread.clock;
  }

  void perform(Step step) {
    const Operation& operation = trial_.operationOf(step);
    BlockState& block = blocks_[trial_.siteOf(step).block];
    trial_.budget.spend(8 + 12 * entriesOf(operation));
    if (operation.code == OpCode::Barrier) {
      arrive(step, block);
    } else if (awaitsCounters(operation.code)) {
      await(step, block);
    } else if (operation.channelKind == ChannelKind::Port) {
      request(step, block);
    } else if (raisesCounters(operation.code)) {
      for (int entry = 0; entry < entriesOf(operation); ++entry) raise(step, entry, block, knownTo(block, entry));
    } else if (movesPairs(operation.code)) {
      for (size_t j = 0; j < operation.sources.size(); ++j) {
        runOnThreads(step, block, {&operation.sources[j], 1}, {&operation.destinations[j], 1});
      }
    } else if (movesData(operation.code)) {
      runOnThreads(step, block, operation.sources, operation.destinations);
    }
    if (operation.code == OpCode::Nop || (trial_.plan().threadsPerBlock == 1 && operation.code != OpCode::Barrier)) {
      synchronise(block);
    }
  }

  void raise(Step step, int entry, const BlockState& block, const Clock& clock) {
    const Site& site = trial_.siteOf(step);
    const Order order = site.operation->code == OpCode::RelaxedSignal ? Order::Relaxed : Order::Strong;
    counters.raise(trial_.program.counterAt(site, entry), {{site.block, entry, block.clock.time()}, clock, order});
  }

  void await(Step step, BlockState& block) {
    const Operation& operation = trial_.operationOf(step);
    const Order order = operation.code == OpCode::RelaxedWait ? Order::Relaxed : Order::Strong;
    for (int entry = 0; entry < entriesOf(operation); ++entry) {
      counters.await(step, entry, order, block.clock, block.threads[entry].signals, block.signals);
    }
  }

  void arrive(Step step, BlockState& block) {
    const Site& site = trial_.siteOf(step);
    const Barrier& barrier = trial_.plan().ranks[site.rank].barriers[site.operation->barrier];
    BarrierState& state = barriers_[{site.rank, site.operation->barrier}];
    synchronise(block);
    if (state.lastOpener && block.clock.seen(trial_.siteOf(*state.lastOpener).block) < state.lastOpened &&
        trial_.findings.isNew(FindingKind::Race, state.lastOpener->site, step.site)) {
      trial_.report(FindingKind::Race,
                    "more blocks may meet at a barrier than it takes, so chance decides who passes together",
                    {trial_.placeOf(*state.lastOpener, "arrives at barrier " + std::to_string(barrier.id)),
                     trial_.placeOf(step, "arrives at barrier " + std::to_string(barrier.id))});
    }
    state.arrived.push_back(step);
    if (std::ssize(state.arrived) < barrier.blocks) return;
    for (const Step other : state.arrived) block.clock.join(blocks_[trial_.siteOf(other).block].clock, Order::Strong);
    block.clock.tick();
    block.clock.publishOwnTime();
    state.arrived.pop_back();
    for (const Step other : state.arrived) {
      const int number = trial_.siteOf(other).block;
      blocks_[number].clock = block.clock.handedTo(number);
      blocks_[number].clock.tick();
    }
    state = {{}, step, block.clock.time()};
  }

  /// A signal, a flush or a put on port channels.
  void request(Step step, BlockState& block) {
    const Site& site = trial_.siteOf(step);
    const Operation& operation = *site.operation;
    if (operation.code == OpCode::ReadPutPacket) {
      runOnThreads(step, block, operation.sources, {});
      synchronise(block);
    }
    for (int entry = 0; entry < entriesOf(operation); ++entry) {
      Clock& clock = ports_.enqueue(site, entry, knownTo(block, entry));
      if (movesData(operation.code)) {
        const Operand& source = operation.sources[movesPairs(operation.code) ? entry : 0];
        if (!trial_.bytesOf(step, source).empty()) {
          transfer(addEvent(step, clock, true), {&source, 1}, {&operation.destinations[entry], 1});
        }
      }
      clock.tick();
      if (raisesCounters(operation.code)) raise(step, entry, block, clock);
      if (operation.code == OpCode::Flush || operation.code == OpCode::PutWithSignalAndFlush) {
        block.threads[entry].signals.push_back({.clock = clock});
      }
    }
  }

  int addEvent(Step step, const Clock& clock, bool byProxy) {
    const Site& site = trial_.siteOf(step);
    return history_.add({step, site.rank, launch_, usesPackets(site.operation->code), byProxy, 0, 0, clock});
  }

  void runOnThreads(Step step, BlockState& block, std::span<const Operand> sources,
                    std::span<const Operand> destinations) {
    const Interval bytes = trial_.bytesOf(step, sources[0]);
    if (bytes.empty()) return;
    const int event = addEvent(step, block.clock, false);
    if (history_[event].onPackets) {
      const int64_t bytesPerElement = sources[0].packets ? 2 : 1;
      const int64_t elements = (bytes.end - bytes.begin) / bytesPerElement;
      auto& before = block.packetWork[bytes.begin / bytesPerElement % static_cast<int64_t>(trial_.geometry.chunk)];
      for (int64_t linked = 0; linked < elements && !before.empty();) {
        const PacketWork last = before.back();
        history_.link(event, {{linked, std::min(last.elements, elements)}, last.event, 0});
        linked = last.elements;
        if (last.elements <= elements) before.pop_back();
      }
      before.push_back({event, elements});
      block.packetEvents.push_back(event);
    }
    transfer(event, sources, destinations);
  }

  void transfer(int event, std::span<const Operand> sources, std::span<const Operand> destinations) {
    std::vector<std::vector<Piece>> contents;
    for (const Operand& source : sources) {
      for (const int owner : ownersOf(trial_.plan(), source)) contents.push_back(memory_.read(event, source, owner));
    }
    const Reduction reduction = trial_.operationOf(history_[event].step).reduction;
    const std::vector<Piece> result = reducePieces(contents, reduction, trial_.budget);
    for (const Operand& destination : destinations) {
      for (const int owner : ownersOf(trial_.plan(), destination)) memory_.write(event, destination, owner, result);
    }
    if (!history_[event].onPackets) history_[event].clock = {};
  }

  const Trial& trial_;
  History history_;
  Memory memory_;
  Ports ports_;
  std::vector<BlockState> blocks_;
  std::vector<Clock> callers_;
  std::map<std::pair<int, int>, BarrierState> barriers_;  ///< By rank and barrier.
  int launch_ = 0;
};

}  // namespace

LatestTurns replay(const Trial& trial, const Schedule& schedule, int launches) {
  // Each round can only lose order, so what an earlier one has reported stands.
  SharedSignals foreseen;
  while (true) {
    Replay round(trial, foreseen);
    round.run(schedule, launches);
    if (round.counters.sharedSignals == foreseen) {
      round.reportWrongResults();
      return std::move(round.counters.latestTurns);
    }
    foreseen = std::move(round.counters.sharedSignals);
  }
}

}  // namespace plan
MSCCLPP_NAMESPACE_END
