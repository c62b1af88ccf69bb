// SPDX-License-Identifier: MIT
#include <algorithm>
#include <array>
#include <vector>

#include "cli/bench/patterns.hpp"

namespace mscclpp::cli {
namespace {

constexpr unsigned PatternThreads = OnEmulator ? 32 : 256;
constexpr size_t PatternBlocks = OnEmulator ? 1 : 256;

struct Span {
  void* data;
  size_t count;
  const Bits* table;
  uint32_t phase;
};

template <typename Word, typename Visit>
__device__ void forEachElement(const Span& span, Visit visit) {
  const size_t stride = size_t{gridDim.x} * blockDim.x;
  for (size_t index = size_t{blockIdx.x} * blockDim.x + threadIdx.x; index < span.count; index += stride) {
    visit(static_cast<Word*>(span.data)[index], static_cast<Word>(span.table[(index + span.phase) % Patterns::Period]));
  }
}

template <typename Word>
__global__ void writePattern(Span span, Bits flip) {
  forEachElement<Word>(span, [flip](Word& element, Word expected) { element = static_cast<Word>(expected ^ flip); });
}

template <typename Word>
__global__ void checkPattern(Span span, unsigned long long* findings) {
  unsigned long long wrong = 0;
  unsigned long long first = 0;
  forEachElement<Word>(span, [&](const Word& element, Word expected) {
    if (element != expected && wrong++ == 0) first = reinterpret_cast<uintptr_t>(&element);
  });
  if (wrong == 0) return;
  atomicAdd(&findings[0], wrong);
  atomicMax(&findings[1], ~first);
}

template <typename Visit>
void withWordOf(size_t bytes, Visit visit) {
  if (bytes == 1) visit(uint8_t{});
  if (bytes == 2) visit(uint16_t{});
  if (bytes == 4) visit(uint32_t{});
  if (bytes == 8) visit(uint64_t{});
}

}  // namespace

Patterns::Patterns(DataType type, ReduceOp op, std::vector<int> hosts, cudaStream_t stream, Samples samples)
    : type_(type),
      op_(op),
      samples_(samples),
      hosts_(std::move(hosts)),
      ranks_(static_cast<int>(hosts_.size())),
      stream_(stream),
      tables_(size_t{Period} * (ranks_ + 1)),
      findings_(2) {
  std::vector<Bits> inputs;
  for (int rank = 0; rank < ranks_; ++rank) {
    for (uint32_t position = 0; position < Period; ++position) inputs.push_back(sample(rank, position));
  }
  gpuMemcpy(tables_.data(), inputs.data(), inputs.size());
  if (op != ReduceOp::NoOp) expectReductions(1, std::nullopt);
}

Bits Patterns::sample(int rank, uint32_t position) const {
  return samples_ == Samples::AnyOrder ? sampleForAnyOrder(type_, op_, rank, ranks_, position)
                                       : sampleElement(type_, op_, rank, position);
}

void Patterns::expectReductions(int calls, std::optional<int> keeper) {
  std::vector<Bits>& table = reductions_[{calls, keeper}];
  std::vector<Bits> column(ranks_);
  for (auto position = static_cast<uint32_t>(table.size()); position < Period; ++position) {
    for (int rank = 0; rank < ranks_; ++rank) column[rank] = sample(rank, position);
    table.push_back(reduceRepeatedly(type_, op_, column, calls, keeper, hosts_));
  }
  gpuMemcpy(tables_.data() + size_t{Period} * ranks_, table.data(), table.size());
}

void Patterns::write(const Stretch& stretch) const { apply(Action::Write, stretch); }
void Patterns::poison(const Stretch& stretch) const { apply(Action::Poison, stretch); }
void Patterns::check(const Stretch& stretch) const { apply(Action::Check, stretch); }

WrongElements Patterns::takeWrongElements() const {
  std::array<unsigned long long, 2> findings{};
  MSCCLPP_CUDATHROW(cudaStreamSynchronize(stream_));
  gpuMemcpy(findings.data(), findings_.data(), findings.size());
  if (findings[0] == 0) return {};
  gpuMemset(findings_.data(), 0, sizeof(findings));
  return {findings[0], reinterpret_cast<const char*>(~findings[1])};
}

void Patterns::apply(Action action, const Stretch& stretch) const {
  const Span span{stretch.data, stretch.count, tables_.data() + size_t{Period} * stretch.rank.value_or(ranks_),
                  static_cast<uint32_t>(stretch.position % Period)};
  const auto blocks = static_cast<unsigned>(std::min(stretch.count / PatternThreads + 1, PatternBlocks));
  const LaunchConfig config{dim3(blocks), dim3(PatternThreads), 0, stream_};
  withWordOf(sizeOf(type_), [&](auto word) {
    using Word = decltype(word);
    if (action == Action::Check) {
      launch(checkPattern<Word>, config, span, findings_.data());
    } else {
      launch(writePattern<Word>, config, span, action == Action::Poison ? ~Bits{0} : Bits{0});
    }
  });
}

}  // namespace mscclpp::cli
