// SPDX-License-Identifier: MIT
#include "cli/stress/performance.hpp"

#include <chrono>
#include <thread>

namespace mscclpp::cli {

Performance::Performance(const Script& script, const Stage& stage, std::span<const CudaStreamWithFlags> streams,
                         Marker& marker)
    : script_(script),
      stage_(stage),
      streams_(streams),
      marker_(marker),
      rank_(stage.communicators[0]->rank()),
      ranks_(stage.communicators[0]->size()) {
  for (const Step& step : script.steps) {
    batches_.emplace_back([this, &step] { issue(step); }, 1, step.captured, streams[script.calls[step.begin].stream]);
  }
}

void Performance::prepare(size_t shift) {
  before_.clear();
  after_.clear();
  for (int index = 0; index < std::ssize(script_.calls); ++index) {
    if (script_.calls[index].layout->hasData()) markCall(index, shift + 7 * index);
  }
  marker_.write(before_);
}

std::optional<WrongMark> Performance::perform() {
  for (size_t index = 0; index < batches_.size(); ++index) {
    const Step& step = script_.steps[index];
    if (step.lateRank == rank_ && step.lateOnHost) {
      std::this_thread::sleep_for(std::chrono::microseconds(step.microseconds));
    } else if (step.lateRank == rank_) {
      delayStream(streams_[script_.calls[step.begin].stream], step.microseconds);
    }
    batches_[index].queue();
  }
  for (const CudaStreamWithFlags& stream : streams_) MSCCLPP_CUDATHROW(cudaStreamSynchronize(stream));
  for (const Collectives* collectives : stage_.communicators) collectives->checkError();
  return marker_.check(after_);
}

void Performance::markCall(int index, size_t position) {
  const ScriptedCall& scripted = script_.calls[index];
  const CollectiveCall& call = scripted.call;
  const Layout& layout = *scripted.layout;
  const size_t blockBytes = call.count * sizeOf(call.type);
  if (!scripted.inPlace || layout.inputPerRank) markGuards(index, call.input, blockBytes * layout.inputBlocks(ranks_));
  if (!scripted.inPlace || !layout.inputPerRank) {
    markGuards(index, call.output, blockBytes * layout.outputBlocks(ranks_));
  }
  const Mark input{.data = static_cast<char*>(const_cast<void*>(call.input)),
                   .count = call.count * layout.inputBlocks(ranks_),
                   .table = marker_.table(call.type, call.op, scripted.anyOrder, rank_),
                   .position = position,
                   .width = static_cast<uint8_t>(sizeOf(call.type)),
                   .inverted = false,
                   .role = MarkRole::Input,
                   .call = index,
                   .first = 0};
  before_.push_back(input);
  if (!scripted.inPlace && !scripted.spoilsInput) after_.push_back(input);
  markOutput(index, position);
}

void Performance::markGuards(int index, const void* buffer, size_t bytes) {
  char* start = static_cast<char*>(const_cast<void*>(buffer));
  const Bits* table = marker_.table(DataType::UInt8, ReduceOp::NoOp, false, rank_);
  for (const auto& [data, role] :
       {std::pair(start - GuardBytes, MarkRole::BeforeBuffer), std::pair(start + bytes, MarkRole::AfterBuffer)}) {
    before_.push_back({data, GuardBytes, table, before_.size(), 1, true, role, index, 0});
    after_.push_back(before_.back());
  }
}

/// An output starts as the opposite of its result. What the call has no business writing must still be that.
void Performance::markOutput(int index, size_t position) {
  const ScriptedCall& scripted = script_.calls[index];
  const CollectiveCall& call = scripted.call;
  const Layout& layout = *scripted.layout;
  const bool receives = !isRooted(call.collective) || bufferSizes(call, rank_, ranks_).output != 0;
  for (int block = 0; block < layout.outputBlocks(ranks_); ++block) {
    Source source = layout.source({.rank = rank_, .ranks = ranks_, .root = call.root, .block = block});
    if (call.collective == RingShift) source.rank = (rank_ + ranks_ - scripted.distance) % ranks_;
    const size_t received = receives ? scripted.countBetween(block, rank_) : 0;
    Mark mark{.data = static_cast<char*>(call.output) + block * call.count * sizeOf(call.type),
              .count = call.count,
              .table = marker_.table(call.type, call.op, scripted.anyOrder, source.rank),
              .position = position + call.count * source.block,
              .width = static_cast<uint8_t>(sizeOf(call.type)),
              .inverted = true,
              .role = MarkRole::Output,
              .call = index,
              .first = block * call.count};
    const bool holdsInput = scripted.inPlace && (layout.inputPerRank || mark.data == call.input);
    if (!holdsInput) before_.push_back(mark);

    Mark& result = after_.emplace_back(mark);
    result.count = received;
    result.inverted = false;
    if (holdsInput) continue;
    mark.data += received * mark.width;
    mark.count -= received;
    mark.position += received;
    mark.first += received;
    after_.push_back(mark);
  }
}

void Performance::issue(const Step& step) const {
  const auto calls = std::span(script_.calls).subspan(step.begin, step.end - step.begin);
  Collectives& collectives = *stage_.communicators.at(step.communicator);
  const auto spoilInput = [this](const ScriptedCall& scripted) {
    const size_t bytes = scripted.call.count * sizeOf(scripted.call.type) * scripted.layout->inputBlocks(ranks_);
    if (!scripted.spoilsInput || bytes == 0) return;
    MSCCLPP_CUDATHROW(cudaMemsetAsync(const_cast<void*>(scripted.call.input), 0xff, bytes, streams_[scripted.stream]));
  };
  if (step.grouped) {
    group([&] {
      for (const ScriptedCall& scripted : calls) issue(scripted, collectives);
    });
  }
  for (const ScriptedCall& scripted : calls) {
    if (!step.grouped) issue(scripted, collectives);
    spoilInput(scripted);
  }
}

void Performance::issue(const ScriptedCall& scripted, Collectives& collectives) const {
  CollectiveCall call = scripted.call;
  call.stream = streams_[scripted.stream];
  if (call.collective == RingShift) {
    group([&] {
      collectives.send(call.input, call.count, call.type, (rank_ + scripted.distance) % ranks_, call.stream);
      collectives.recv(call.output, call.count, call.type, (rank_ + ranks_ - scripted.distance) % ranks_, call.stream);
    });
  } else if (scripted.unevenness != 0) {
    std::vector<size_t> sent;
    std::vector<size_t> received;
    std::vector<size_t> offsets;
    for (int peer = 0; peer < ranks_; ++peer) {
      sent.push_back(scripted.countBetween(rank_, peer));
      received.push_back(scripted.countBetween(peer, rank_));
      offsets.push_back(call.count * peer);
    }
    collectives.allToAllV(call.input, sent.data(), offsets.data(), call.output, received.data(), offsets.data(),
                          call.type, call.stream);
  } else {
    collectives.run(call, scripted.named ? std::string_view(scripted.algorithm) : std::string_view());
  }
}

}  // namespace mscclpp::cli
