// SPDX-License-Identifier: MIT
// One communicator lasts for the whole run, so that whatever it keeps for each call adds up. Each phase has a second,
// with other options. Kernels wait for peers only inside Performance::perform(), between two meetings of the ranks.
#include "cli/stress/ordeal.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <mscclpp/env.hpp>
#include <mscclpp/ext/collectives/detail/poison.hpp>
#include <mscclpp/topology.hpp>
#include <mscclpp/window.hpp>
#include <numeric>

#include "cli/job/devices.hpp"
#include "cli/stress/footprint.hpp"
#include "cli/stress/performance.hpp"
#include "cli/stress/tally.hpp"

#if defined(MSCCLPP_EMULATOR)
#include <mscclpp/emulator/control.hpp>
#endif

namespace mscclpp::cli {
namespace {

/// Where the tags of digests, the scrubbing and flags of packets, and the counters of calls and signals start again.
constexpr std::array WrapBits{15U, 16U, 30U, 31U, 32U, 48U};

constexpr int64_t LeastPhases = WrapBits.size() - 1;
constexpr int64_t MostCallsInPhase = 10'000;
constexpr double StressTimeoutSeconds = 60;

/// Ranks that share a GPU as threads share its hardware queues too, and must not meet in one.
int streamsFor(const Placement& placement) {
  constexpr int QueuesForCalls = 16;
  const bool crowded = !OnEmulator && placement.sharesDevices() && placement.processes < placement.ranks;
  return crowded ? std::clamp(QueuesForCalls * placement.devices / placement.ranks, 1, 3) : 3;
}

std::vector<CudaStreamWithFlags> makeStreams(Bootstrap& bootstrap) {
  std::vector<CudaStreamWithFlags> streams(streamsFor(gatherPlacement(bootstrap, 1)));
  for (CudaStreamWithFlags& stream : streams) stream.set(cudaStreamNonBlocking);
  bootstrap.barrier();
  return streams;
}

std::string describePlace(const WrongMark& wrong) {
  switch (wrong.mark.role) {
    case MarkRole::Input:
      return fmt::format("element {} of the input", wrong.index);
    case MarkRole::Output:
      return fmt::format("element {} of the output", wrong.index);
    case MarkRole::BeforeBuffer:
      return fmt::format("byte {} before a buffer", GuardBytes - wrong.index);
    default:
      return fmt::format("byte {} after a buffer", wrong.index + 1);
  }
}

class Ordeal {
 public:
  Ordeal(const OrdealSettings& settings, const std::shared_ptr<Bootstrap>& bootstrap)
      : settings_(settings),
        bootstrap_(bootstrap),
        reports_(bootstrap->getRank() == 0),
        dice_(settings.seed),
        nextWrap_(dice_.below(WrapBits.size())),
        tally_(settings.calls, reports_),
        streams_(makeStreams(*bootstrap)),
        plain_(Stage::arenaBytes(settings.maxBytes)),
        shared_(plain_.nelems()),
        lasting_(bootstrap, drawOptions()),
        window_(*lasting_.communicator(), shared_.data(), shared_.nelems()),
        marker_(hostsOfRanks(*lasting_.communicator()), streams_[0]) {}

  ExitStatus run() {
    const Placement placement = gatherPlacement(*bootstrap_, Topology::of(*lasting_.communicator())->hosts());
    if (reports_) {
      fmt::print("Back end: {}\n", OnEmulator ? "emulator" : "CUDA, " + placement.deviceName);
      fmt::print("Ranks:    {}\n", describe(placement));
      std::fflush(stdout);
    }
    warmUp();
    const int64_t phases = std::max(LeastPhases, settings_.calls / MostCallsInPhase);
    takeReading();
    for (int64_t phase = 0; phase < phases && fault_.empty(); ++phase) {
      runPhase(settings_.calls - settings_.calls / phases * (phases - phase - 1));
      takeReading();
    }
    tally_.finish();
    if (fault_.empty()) checkGrowth(settings_.calls / phases, placement.ranks / placement.processes);
    if (reports_) fmt::print("Result:   {}\n", fault_.empty() ? "no wrong bit, and no leak" : fault_);
    std::fflush(stdout);
    bootstrap_->barrier();
    return fault_.empty() ? ExitStatus::Good : ExitStatus::Fault;
  }

 private:
  CollectivesOptions drawOptions() {
    const unsigned bits = WrapBits.at(nextWrap_++ % WrapBits.size());
    tally_.addWrap(bits);
    return {.timeoutSeconds = readEnv().timeoutIsSet ? 0 : StressTimeoutSeconds,
            .firstCall = (uint64_t{1} << bits) - dice_.between(1, 8),
            .pretendedHost = bootstrap_->getRank() * settings_.hosts / bootstrap_->getNranks()};
  }

  /// Has the lasting communicator set up its switch and its connections now, which would look like a leak later.
  void warmUp() {
    const CollectiveCall question{Collective::AllGather, plain_.data(), shared_.data(), 1};
    for (const auto& algorithm : lasting_.algorithms().getAllAlgorithms()) {
      if (algorithm->kind() == question.collective) std::ignore = algorithm->whyNot(lasting_.communicator(), question);
    }
    const std::vector<size_t> counts(lasting_.size(), 1);
    std::vector<size_t> offsets(counts.size());
    std::iota(offsets.begin(), offsets.end(), 0);
    bootstrap_->barrier();
    lasting_.allToAllV(plain_.data(), counts.data(), offsets.data(), shared_.data(), counts.data(), offsets.data(),
                       DataType::UInt8, streams_[0]);
    lasting_.synchronize(streams_[0]);
    bootstrap_->barrier();
  }

  void runPhase(int64_t goal) {
    CollectivesOptions options = drawOptions();
    options.maxBlocks = dice_.between(1, 3);
    options.scratchBytes = size_t{1024} * dice_.between(16, 64) * (bootstrap_->getNranks() + 1);
    {
      Collectives passing(bootstrap_, options);
      const Window window(*passing.communicator(), shared_.data(), shared_.nelems());
      const Stage stage{.communicators = {&lasting_, &passing},
                        .arenas = {plain_.data(), shared_.data()},
                        .maxBytes = settings_.maxBytes,
                        .streams = static_cast<int>(streams_.size()),
                        .capturesGraphs = settings_.capturesGraphs};
      while (tally_.calls() < goal && fault_.empty()) runRound(stage, goal - tally_.calls());
    }
    bootstrap_->barrier();
  }

  void runRound(const Stage& stage, int64_t mostCalls) {
    const uint64_t seed = dice_.roll();
    const Script script = drawScript(stage, seed, mostCalls);
#if defined(MSCCLPP_EMULATOR)
    emulator::setSeed(script.shakesEmulator ? seed : 0);
#endif
    Performance performance(script, stage, streams_, marker_);
    for (int pass = 0; pass < script.passes && fault_.empty(); ++pass) {
      if (script.poisonsScratch) {
        for (const Collectives* collectives : stage.communicators) {
          detail::poisonScratch(*collectives->communicator(), static_cast<unsigned>(seed) + pass);
        }
        tally_.addPoisoning();
      }
      performance.prepare(dice_.below(Marker::Period));
      bootstrap_->barrier();
      judge(script, performance.perform());
      tally_.add(script);
    }
  }

  /// Collective. The earliest call with a wrong element is the likeliest cause of the others.
  void judge(const Script& script, const std::optional<WrongMark>& mine) {
    std::vector<WrongMark> all(bootstrap_->getNranks());
    if (mine) all[bootstrap_->getRank()] = *mine;
    bootstrap_->allGather(all.data(), sizeof(WrongMark));
    const auto first = std::ranges::min_element(
        all, {}, [](const WrongMark& wrong) { return std::pair(wrong.elements == 0, wrong.mark.call); });
    if (first->elements == 0) return;
    uint64_t elements = 0;
    for (const WrongMark& wrong : all) elements += wrong.elements;
    fault_ = fmt::format("WRONG: call {} ({}): on rank {}, {} is {:#x}, not {:#x}; wrong elements in this round: {}",
                         tally_.calls() + first->mark.call + 1, describeCall(script, first->mark.call),
                         first - all.begin(), describePlace(*first), first->seen, first->expected, elements);
  }

  /// Ranks may share a GPU or a heap, so none goes on before all have read.
  void takeReading() {
    readings_.push_back(Footprint::measure());
    bootstrap_->barrier();
  }

  void checkGrowth(int64_t callsInPhase, int ranksInProcess) {
    std::vector<Trend> all(bootstrap_->getNranks());
    all[bootstrap_->getRank()] = Trend::confirmed(readings_, callsInPhase, ranksInProcess);
    bootstrap_->allGather(all.data(), sizeof(Trend));
    Trend most = all[0];
    for (const Trend& trend : all) most.include(trend);
    if (reports_) {
      fmt::print("Warm-up:  {}\nGrowth:   {}\n", most.warmUp.describe(), most.growth.describe());
      fmt::print("Steady:   {} in each {} calls\n", most.steady.describe(), callsInPhase);
    }
    const auto leaking = std::ranges::find_if(all, &Trend::isLeak);
    if (leaking == all.end()) return;
    fault_ = fmt::format("LEAK: on rank {}, {}", leaking - all.begin(), leaking->growth.describe());
  }

  OrdealSettings settings_;
  std::shared_ptr<Bootstrap> bootstrap_;
  bool reports_;
  Dice dice_;
  size_t nextWrap_;
  Tally tally_;
  std::vector<CudaStreamWithFlags> streams_;
  GpuBuffer<char> plain_;
  GpuBuffer<char> shared_;
  Collectives lasting_;
  Window window_;
  Marker marker_;
  std::vector<Footprint> readings_;
  std::string fault_;
};

}  // namespace

ExitStatus runOrdeal(const OrdealSettings& settings, const std::shared_ptr<Bootstrap>& bootstrap) {
  return Ordeal(settings, bootstrap).run();
}

}  // namespace mscclpp::cli
