// SPDX-License-Identifier: MIT
#include <mscclpp/emulator/hooks.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <stdexcept>
#include <utility>

#include "emulator/doorbell.hpp"
#include "emulator/kernel/block.hpp"
#include "emulator/process.hpp"

namespace mscclpp::emulator {
namespace {

constexpr unsigned AtomicsPerYield = 32;
constexpr uint64_t LongestHostSleep = 200'000;

/// ThreadSanitizer ignores fences, so all fences of the process meet on this instead.
SyncToken fenceToken;

void pauseHost() {
  struct Wait {
    uint32_t ticket;
    uint64_t began;
    uint64_t lastWoke;
  };
  static constinit thread_local Wait wait{};

  const Unobserved unobserved;
  const uint64_t now = nanoseconds();
  const bool published = std::exchange(detail::published, false);
  if (published) doorbell::ring();
  if (published || now - wait.lastWoke > LongestHostSleep) wait.began = now;
  doorbell::sleep(wait.ticket, std::min(doorbell::backOff(now - wait.began), LongestHostSleep));
  wait.ticket = doorbell::ticket();
  wait.lastWoke = nanoseconds();
}

/// What the running thread does next depends on all that it has loaded.
void settleDepth() {
  Block* block = Block::current();
  if (block == nullptr || !isObserving(Observer::Traffic)) return;
  const Unobserved unobserved;
  block->thread().depth.settled = block->thread().depth.reached;
}

using Count = void (*)(int device, HopDepth& depth, const void* address, size_t bytes);

void observe(Count count, const void* address, size_t bytes) {
  Block* block = Block::current();
  if (block == nullptr) return;
  bool stall = false;
  {
    const Unobserved unobserved;
    if (isObserving(Observer::Traffic)) count(block->device(), block->thread().depth, address, bytes);
    stall = block->dueToStall();
  }
  if (stall) block->ask(Request::Stall);
}

}  // namespace

__thread bool detail::published = false;

uint64_t nanoseconds() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

void pause() {
  if (Block* block = Block::current()) {
    block->ask(Request::Pause);
  } else {
    pauseHost();
  }
}

void wake() {
  const Unobserved unobserved;
  doorbell::ring();
}

void fence() {
#if MSCCLPP_THREAD_SANITIZER
  fenceToken.acquire();
  fenceToken.release();
#else
  std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
  settleDepth();
}

void beginRelease() {
  const Unobserved unobserved;
  Block::current()->thread().hasBegunRelease = true;
}

void requireBegunRelease() {
  const Unobserved unobserved;
  if (!Block::current()->thread().hasBegunRelease)
    throw std::logic_error("a thread ended a release that it had not begun");
}

void noteAcquire() {
  fenceToken.acquire();
  settleDepth();
}

void* dynamicSharedMemory() { return Block::current()->sharedMemory(); }

int kernelDevice() { return Block::current()->device(); }

void detail::observeLoad(const void* address, size_t bytes) { observe(traffic::countLoad, address, bytes); }

void detail::observeStore(const void* address, size_t bytes) { observe(traffic::countStore, address, bytes); }

detail::BarrierVotes detail::blockBarrier(bool vote) { return Block::current()->blockBarrier(vote); }

void detail::warpBarrier(unsigned mask) { Block::current()->warpBarrier(mask); }

uint64_t detail::warpShuffle(unsigned mask, uint64_t value, int source) {
  return Block::current()->ask(Request::Shuffle, value, mask, source);
}

unsigned detail::warpBallot(unsigned mask, bool vote) {
  return static_cast<unsigned>(Block::current()->ask(Request::Ballot, vote ? 1 : 0, mask));
}

MSCCLPP_UNINSTRUMENTED void detail::afterAtomic(bool looksLikePoll) {
  if (!looksLikePoll) published = true;
  Block* block = Block::current();
  if (block == nullptr) return;
  CudaThread& thread = block->thread();
  if (looksLikePoll) ++thread.fruitlessAtomics;
  if (++thread.atomics < AtomicsPerYield) return;
  block->ask(thread.fruitlessAtomics == thread.atomics ? Request::Pause : Request::Yield);
}

}  // namespace mscclpp::emulator
