// SPDX-License-Identifier: MIT
#include "cli/stress/script.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace mscclpp::cli {
namespace {

constexpr int64_t CallsInScript = OnEmulator ? 24 : 64;
constexpr size_t SmallBytes = 16 << 10;

/// A buffer starts up to this far beyond a multiple of it.
constexpr size_t Misalignment = 128;

constexpr std::array IntegerTypes{DataType::Int8,   DataType::UInt8, DataType::Int32,
                                  DataType::UInt32, DataType::Int64, DataType::UInt64};
constexpr std::array FloatTypes{DataType::Float8E4M3, DataType::Float8E5M2, DataType::Float16, DataType::BFloat16,
                                DataType::BFloat16,   DataType::Float32,    DataType::Float32, DataType::Float64};
constexpr std::array OtherOps{ReduceOp::Product, ReduceOp::Min, ReduceOp::Max, ReduceOp::Average};

class Playwright {
 public:
  Playwright(const Stage& stage, uint64_t seed)
      : stage_(stage),
        rank_(stage.communicators[0]->rank()),
        ranks_(stage.communicators[0]->size()),
        shared_(seed),
        own_(seed + rank_ + 1),
        layouts_(findLayouts("all")),
        known_{stage.communicators[0]->algorithms().getAllAlgorithms(),
               stage.communicators[1]->algorithms().getAllAlgorithms()} {
    layouts_.insert(layouts_.end(), 3, findLayouts("allreduce")[0]);
  }

  Script draw(int64_t mostCalls) && {
    script_.poisonsScratch = shared_.percent(30);
    script_.shakesEmulator = shared_.percent(15);
    const bool hasGraphs = shared_.percent(50) && stage_.capturesGraphs;
    if (hasGraphs) script_.passes = static_cast<int>(std::min<int64_t>(shared_.between(2, 3), mostCalls));
    const auto calls = static_cast<size_t>(std::min(CallsInScript, mostCalls / script_.passes));
    while (script_.calls.size() < calls) addStep(calls - script_.calls.size(), hasGraphs);
    return std::move(script_);
  }

 private:
  void addStep(size_t mostCalls, bool mayCapture) {
    const size_t begin = script_.calls.size();
    const Step step{.begin = begin,
                    .end = begin + std::min<size_t>(shared_.between(1, 6), mostCalls),
                    .communicator = shared_.percent(35) ? 1 : 0,
                    .grouped = shared_.percent(30),
                    .captured = mayCapture && shared_.percent(60),
                    .lateRank = shared_.percent(20) ? shared_.below(ranks_) : -1,
                    .lateOnHost = shared_.percent(30),
                    .microseconds = static_cast<int>(shared_.size(4, 500))};
    const int graphStream = own_.below(stage_.streams);
    while (script_.calls.size() < step.end) {
      ScriptedCall& scripted = script_.calls.emplace_back(drawCall(step.communicator));
      scripted.stream = step.captured ? graphStream : own_.below(stage_.streams);
    }
    script_.steps.push_back(step);
  }

  ScriptedCall drawCall(int communicator) {
    const Layout& layout = *shared_.oneOf(layouts_);
    ScriptedCall scripted{};
    scripted.layout = &layout;
    CollectiveCall& call = scripted.call;
    call.collective = layout.collective;
    if (layout.hasData()) {
      call.type = shared_.percent(30) ? shared_.oneOf(IntegerTypes) : shared_.oneOf(FloatTypes);
      if (reduces(call.collective)) call.op = shared_.percent(60) ? ReduceOp::Sum : shared_.oneOf(OtherOps);
      if (isRooted(call.collective)) call.root = shared_.below(ranks_);
      if (call.collective == Collective::AllToAll && shared_.percent(30)) scripted.unevenness = shared_.roll() | 1U;
      scripted.distance = shared_.below(ranks_);
      scripted.inWindow = shared_.percent(30);
      scripted.inPlace = layout.worksInPlace() && scripted.unevenness == 0 && shared_.percent(35);
      scripted.spoilsInput = !scripted.inPlace && own_.percent(25);
      call.count = drawCount(scripted, communicator == 0 ? stage_.maxBytes : stage_.maxBytes / 8 + 1);
      place(scripted);
    }
    if (call.collective == RingShift || scripted.unevenness != 0) {
      scripted.algorithm = scripted.unevenness != 0 ? "alltoallv" : "sendrecv";
    } else {
      chooseAlgorithm(scripted, communicator);
    }
    return scripted;
  }

  /// Mostly small, where the most can go wrong in a second. It is less if the arena is nearly full.
  size_t drawCount(const ScriptedCall& scripted, size_t maxBytes) {
    if (shared_.percent(3)) return 0;
    const bool large = maxBytes > SmallBytes && shared_.percent(10);
    const size_t bytes = large ? shared_.size(SmallBytes, maxBytes) : shared_.size(1, std::min(SmallBytes, maxBytes));
    const size_t perElement = sizeOf(scripted.call.type) * scripted.layout->largerBlocks(ranks_);
    // Every call that may still come keeps the room for one element.
    const size_t reserved = CallsInScript * 2 * roomFor(sizeof(Bits) * ranks_);
    const size_t taken = used_.at(scripted.inWindow ? 1 : 0) + reserved;
    const size_t room = (std::max(Stage::arenaBytes(stage_.maxBytes), taken) - taken) / 2;
    return std::max<size_t>(std::min(bytes, room) / perElement, 1);
  }

  static size_t roomFor(size_t bytes) { return (bytes / Misalignment + 4) * Misalignment; }

  /// The room that it takes is the same on all ranks, and its alignment is not.
  char* allocate(const ScriptedCall& scripted, size_t bytes) {
    const size_t arena = scripted.inWindow ? 1 : 0;
    const size_t start = std::exchange(used_.at(arena), used_.at(arena) + roomFor(bytes));
    const size_t width = sizeOf(scripted.call.type);
    const size_t offset = own_.percent(50) ? 0 : own_.roll() % Misalignment / width * width;
    return stage_.arenas.at(arena) + start + Misalignment + offset;
  }

  void place(ScriptedCall& scripted) {
    const Layout& layout = *scripted.layout;
    const size_t blockBytes = scripted.call.count * sizeOf(scripted.call.type);
    char* input =
        allocate(scripted, blockBytes * (scripted.inPlace ? layout.largerBlocks(ranks_) : layout.inputBlocks(ranks_)));
    char* output = scripted.inPlace ? input : allocate(scripted, blockBytes * layout.outputBlocks(ranks_));
    if (scripted.inPlace && layout.inputPerRank != layout.outputPerRank) {
      (layout.inputPerRank ? output : input) += blockBytes * rank_;
    }
    scripted.call.input = input;
    scripted.call.output = output;
  }

  /// Half of the time the library's own choice, and otherwise any that takes the call.
  void chooseAlgorithm(ScriptedCall& scripted, int communicator) {
    Collectives& collectives = *stage_.communicators.at(communicator);
    const CollectiveCall& call = scripted.call;
    std::shared_ptr<Algorithm> chosen = collectives.select(call);
    scripted.named = shared_.percent(50);
    if (scripted.named) {
      std::vector<std::shared_ptr<Algorithm>> able{chosen};
      for (const auto& algorithm : known_.at(communicator)) {
        // MSCCL++'s names stand for algorithms that are in the list already.
        const bool isAlias = algorithm->name().starts_with("default_");
        if (algorithm == chosen || algorithm->kind() != call.collective || isAlias) continue;
        if (algorithm->whyNot(collectives.communicator(), call).empty()) able.push_back(algorithm);
      }
      chosen = shared_.oneOf(able);
    }
    scripted.algorithm = chosen->name();
    scripted.anyOrder = chosen->numerics() == Numerics::Loose;
  }

  const Stage& stage_;
  int rank_;
  int ranks_;
  Dice shared_;  ///< For what the ranks must agree on.
  Dice own_;
  std::vector<const Layout*> layouts_;
  std::array<std::vector<std::shared_ptr<Algorithm>>, 2> known_;  ///< By communicator.
  std::array<size_t, 2> used_{};
  Script script_;
};

}  // namespace

Script drawScript(const Stage& stage, uint64_t seed, int64_t mostCalls) {
  return Playwright(stage, seed).draw(mostCalls);
}

std::string describeCall(const Script& script, size_t index) {
  const ScriptedCall& scripted = script.calls.at(index);
  const CollectiveCall& call = scripted.call;
  const Step& step = *std::ranges::find_if(script.steps, [index](const Step& other) { return index < other.end; });
  std::string text = fmt::format("{} of {} x {}", scripted.algorithm, call.count, toString(call.type));
  if (reduces(call.collective)) text += ", " + toString(call.op);
  if (isRooted(call.collective)) text += fmt::format(", root {}", call.root);
  if (scripted.inPlace) text += ", in place";
  if (scripted.inWindow) text += ", in a window";
  if (step.grouped) text += ", in a group";
  if (step.captured) text += ", in a graph";
  if (step.communicator != 0) text += ", with little scratch";
  return text;
}

}  // namespace mscclpp::cli
