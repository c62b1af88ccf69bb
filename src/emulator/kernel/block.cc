// SPDX-License-Identifier: MIT
#include "emulator/kernel/block.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "emulator/doorbell.hpp"

namespace mscclpp::emulator {
namespace {

constexpr uint64_t LongestStall = 200'000;
constexpr uint64_t FirstStallGap = 64;
constexpr uint64_t Never = std::numeric_limits<uint64_t>::max();

__thread Block* currentBlock = nullptr;

uint3 coordinates(uint64_t number, dim3 extent) {
  return {static_cast<unsigned>(number % extent.x), static_cast<unsigned>(number / extent.x % extent.y),
          static_cast<unsigned>(number / extent.x / extent.y)};
}

/// Calls `visit` with each set bit's position.
template <typename Visit>
void forEachLane(unsigned lanes, const Visit& visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

__attribute__((noinline)) bool returnsNormally(const std::function<void()>& body) {
  try {
    body();
    return true;
  } catch (...) {
    return false;
  }
}

}  // namespace

__thread uint3 api::threadIdx;
__thread uint3 api::blockIdx;
__thread dim3 api::blockDim;
__thread dim3 api::gridDim;

Block* Block::current() { return currentBlock; }

bool Block::run(const Kernel& kernel, uint64_t number, uint64_t seed, uint32_t depth) {
  prepare(kernel, number, seed, depth);
  currentBlock = this;
  startToken_.release();

  bool owesRing = false;
  uint64_t idleSince = 0;
  while (!runnable_.empty()) {
    const uint32_t ticket = doorbell::ticket();
    const bool moved = runRound();
    const bool published = std::exchange(detail::published, false);
    owesRing |= published;
    if (moved || published) {
      idleSince = 0;
    } else if (std::exchange(owesRing, false)) {
      doorbell::ring();
    } else {
      const uint64_t now = nanoseconds();
      if (idleSince == 0) idleSince = now;
      const uint64_t untilStallEnds = earliestStallEnd_ - std::min(earliestStallEnd_, now);
      doorbell::sleep(ticket, std::min(doorbell::backOff(now - idleSince), untilStallEnds));
    }
  }

  endToken_.acquire();
  currentBlock = nullptr;
  traffic::finishBlock(kernel.device, depth_);
  doorbell::ring();
  if (live_ != 0) threads_.clear();  // The abandoned fibers' stacks cannot be used again.
  return live_ == 0 && !threw_;
}

void Block::prepare(const Kernel& kernel, uint64_t number, uint64_t seed, uint32_t depth) {
  kernel_ = &kernel;
  body_ = &kernel.body;
  gridDim = kernel.grid;
  blockDim = kernel.block;
  blockIdx = coordinates(number, kernel.grid);
  live_ = size_t{kernel.block.x} * kernel.block.y * kernel.block.z;
  threw_ = false;
  votes_ = {};
  seeded_ = seed != 0;
  random_ = Random(seed);
  barriers_ = 0;
  depth_ = depth;

  unpoison(sharedMemory_, kernel.sharedBytes);
  std::memset(sharedMemory_, GarbageByte, kernel.sharedBytes);
  poison(sharedMemory_ + kernel.sharedBytes, MaxSharedBytes - kernel.sharedBytes);

  if (threads_.size() < live_) {
    threads_.clear();
    stacks_ = std::make_unique<StackArena>(live_);
    threads_ = std::vector<CudaThread>(live_);
  }
  warps_.assign((live_ + warpSize - 1) / warpSize, Warp{});
  atBarrier_.clear();
  for (unsigned i = 0; i < live_; ++i) {
    CudaThread& thread = threads_[i];
    thread.fiber.reset(threadMain, *stacks_, i);
    thread.number = i;
    thread.index = i < kernel.block.x ? uint3{i, 0, 0} : coordinates(i, kernel.block);
    thread.depth = {depth_, depth_};
    thread.hasBegunRelease = false;
    thread.stallGap = FirstStallGap;
    thread.accessesUntilStall = seeded_ ? 1 + random_.below(FirstStallGap) : Never;
    warps_[i / warpSize].live |= 1U << i % warpSize;
    runnable_.push_back(&thread);
  }
  if (seeded_) stallSomeWarps();
}

void Block::threadMain() {
  Block& block = *currentBlock;
  block.startToken_.acquire();
  const bool returned = returnsNormally(*block.body_);
  block.barrierToken_->release();  // An exit counts as an arrival.
  block.endToken_.release();
  block.running_->request = returned ? Request::Exit : Request::Throw;
}

bool Block::runRound() {
  round_.swap(runnable_);
  runnable_.clear();
  earliestStallEnd_ = Never;
  uint64_t now = 0;
  if (seeded_) {
    std::shuffle(round_.begin(), round_.end(), random_);
    now = nanoseconds();
  }

  bool moved = false;
  for (CudaThread* thread : round_) {
    if (const uint64_t stallEnd = warps_[thread->number / warpSize].stalledUntil; stallEnd > now) {
      earliestStallEnd_ = std::min(earliestStallEnd_, stallEnd);
      runnable_.push_back(thread);
      continue;
    }
    running_ = thread;
    threadIdx = thread->index;
    thread->fiber.resume();
    moved |= thread->request != Request::Pause;
    serve(*thread);
  }
  return moved;
}

void Block::serve(CudaThread& thread) {
  const size_t warpNumber = thread.number / warpSize;
  const int lane = static_cast<int>(thread.number % warpSize);
  Warp& warp = warps_[warpNumber];
  switch (thread.request) {
    case Request::Throw:
      threw_ = true;
      [[fallthrough]];
    case Request::Exit:
      --live_;
      warp.live &= ~(1U << lane);
      depth_ = std::max(depth_, thread.depth.reached);
      forEachLane(warp.waiting, [&](int waiter) { completeWarpRequest(warpNumber, waiter); });
      completeBlockBarrier();
      break;
    case Request::Stall:
      stall(warp);
      [[fallthrough]];
    case Request::Yield:
    case Request::Pause:
      runnable_.push_back(&thread);
      break;
    case Request::BlockBarrier:
      ++(thread.value != 0 ? votes_.yes : votes_.no);
      depth_ = std::max(depth_, thread.depth.reached);
      atBarrier_.push_back(&thread);
      completeBlockBarrier();
      break;
    case Request::WarpBarrier:
    case Request::Shuffle:
    case Request::Ballot:
      warp.waiting |= 1U << lane;
      completeWarpRequest(warpNumber, lane);
      break;
  }
}

void Block::completeBlockBarrier() {
  if (atBarrier_.size() < live_) return;
  const auto answer = std::bit_cast<uint64_t>(std::exchange(votes_, {}));
  for (CudaThread* thread : atBarrier_) {
    thread->value = answer;
    thread->depth = {depth_, depth_};
    thread->hasBegunRelease = false;
    runnable_.push_back(thread);
  }
  atBarrier_.clear();
  barrierToken_ = barrierToken_ == &evenBarrierToken_ ? &oddBarrierToken_ : &evenBarrierToken_;
  // Stalls thin out, so that they add a bounded time to a kernel of any length.
  if (seeded_ && random_.below(++barriers_) < 8) stallSomeWarps();
}

void Block::completeWarpRequest(size_t warpNumber, int lane) {
  Warp& warp = warps_[warpNumber];
  CudaThread* lanes = &threads_[warpNumber * warpSize];
  const Request request = lanes[lane].request;
  const unsigned mask = lanes[lane].mask;
  const unsigned group = (mask & warp.live) | 1U << lane;
  if ((warp.waiting & group) != group) return;

  bool agreed = true;
  unsigned ballot = 0;
  uint32_t depth = 0;
  std::array<uint64_t, warpSize> values{};
  forEachLane(group, [&](int member) {
    agreed &= lanes[member].request == request && lanes[member].mask == mask;
    values[member] = lanes[member].value;
    if (lanes[member].value != 0) ballot |= 1U << member;
    depth = std::max(depth, lanes[member].depth.reached);
  });
  if (!agreed) return;

  forEachLane(group, [&](int member) {
    CudaThread& thread = lanes[member];
    if (request == Request::Ballot) thread.value = ballot;
    if (request == Request::Shuffle && (group >> thread.source & 1) != 0) thread.value = values[thread.source];
    thread.depth = {depth, depth};
    runnable_.push_back(&thread);
  });
  warp.waiting &= ~group;
  if (request == Request::WarpBarrier) lanes[std::countr_zero(mask | group)].warpPhase ^= 1;
}

void Block::stall(Warp& warp) { warp.stalledUntil = nanoseconds() + random_.below(LongestStall); }

void Block::stallSomeWarps() {
  for (Warp& warp : warps_) {
    if (random_.below(4) == 0) stall(warp);
  }
}

bool Block::dueToStall() {
  if (--running_->accessesUntilStall != 0) return false;
  running_->stallGap *= 4;
  running_->accessesUntilStall = 1 + random_.below(running_->stallGap);
  return random_.below(4) == 0;
}

uint64_t Block::ask(Request request, uint64_t value, unsigned mask, int source) {
  CudaThread& thread = *running_;
  thread.request = request;
  thread.value = value;
  thread.mask = mask;
  thread.source = source & (warpSize - 1);
  thread.atomics = thread.fruitlessAtomics = 0;
  thread.fiber.suspend();
  return thread.value;
}

detail::BarrierVotes Block::blockBarrier(bool vote) {
  SyncToken* token = barrierToken_;
  token->release();
  const uint64_t answer = ask(Request::BlockBarrier, vote ? 1 : 0);
  token->acquire();
  return std::bit_cast<detail::BarrierVotes>(answer);
}

void Block::warpBarrier(unsigned mask) {
  SyncToken* token = nullptr;
  {
    const Unobserved unobserved;
    const unsigned lane = running_->number % warpSize;
    CudaThread& leader = threads_[running_->number - lane + std::countr_zero(mask | 1U << lane)];
    token = &leader.warpTokens[leader.warpPhase];
  }
  token->release();
  ask(Request::WarpBarrier, 0, mask);
  token->acquire();
}

}  // namespace mscclpp::emulator
