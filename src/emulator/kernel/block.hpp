// SPDX-License-Identifier: MIT
// Runs one block of a kernel on the calling OS thread, with a fiber for each CUDA thread.
#pragma once

#include <mscclpp/emulator/intrinsics.hpp>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "emulator/device.hpp"
#include "emulator/kernel/fiber.hpp"
#include "emulator/kernel/traffic.hpp"
#include "emulator/random.hpp"

namespace mscclpp::emulator {

struct Kernel {
  std::function<void()> body;
  dim3 grid;
  dim3 block;
  size_t sharedBytes = 0;
  int device = 0;
};

/// Why a CUDA thread hands control to its block.
enum class Request : uint8_t { Exit, Throw, Yield, Pause, Stall, BlockBarrier, WarpBarrier, Shuffle, Ballot };

struct CudaThread {
  Fiber fiber;
  uint3 index{};
  unsigned number = 0;

  // A request's arguments. Its answer comes back in `value`.
  Request request = Request::Exit;
  unsigned mask = 0;
  int source = 0;
  uint64_t value = 0;

  /// Atomics since the thread last yielded, and how many of them changed nothing.
  unsigned atomics = 0;
  unsigned fruitlessAtomics = 0;
  /// The accesses left until the next seeded stall, and the bound on the gap after that.
  uint64_t accessesUntilStall = 0;
  uint64_t stallGap = 0;
  HopDepth depth;
  bool hasBegunRelease = false;

  /// For the warp barriers whose lowest lane this is.
  std::array<SyncToken, 2> warpTokens;
  unsigned warpPhase = 0;
};

/// A worker keeps its Block, and so its stacks, from one launch to the next.
///
/// The threads run in rounds, each until its next Request. Tokens alternate between consecutive barriers, or a thread
/// that is late to leave one would pick up what a faster thread did after it.
class Block {
 public:
  /// Runs the `number`th block of the grid, from hop depth `depth`; `seed` drives its delays, if not 0. Returns false
  /// if a thread threw or the threads wait at barriers that can never complete.
  [[nodiscard]] bool run(const Kernel& kernel, uint64_t number, uint64_t seed, uint32_t depth);

  /// Null on a host thread.
  MSCCLPP_UNINSTRUMENTED static Block* current();

  // For the running CUDA thread to call.
  MSCCLPP_UNINSTRUMENTED CudaThread& thread() { return *running_; }
  MSCCLPP_UNINSTRUMENTED uint64_t ask(Request request, uint64_t value = 0, unsigned mask = 0, int source = 0);
  MSCCLPP_UNINSTRUMENTED detail::BarrierVotes blockBarrier(bool vote);
  void warpBarrier(unsigned mask);
  MSCCLPP_UNINSTRUMENTED void* sharedMemory() { return sharedMemory_; }
  [[nodiscard]] int device() const { return kernel_->device; }
  /// Counts an access of the running thread, and says whether a seeded stall is due.
  bool dueToStall();

 private:
  struct Warp {
    unsigned live = 0;
    unsigned waiting = 0;
    uint64_t stalledUntil = 0;
  };

  MSCCLPP_UNINSTRUMENTED static void threadMain();

  void prepare(const Kernel& kernel, uint64_t number, uint64_t seed, uint32_t depth);
  /// Returns whether any thread did more than fail a poll.
  bool runRound();
  void serve(CudaThread& thread);
  void completeBlockBarrier();
  void completeWarpRequest(size_t warpNumber, int lane);
  void stall(Warp& warp);
  void stallSomeWarps();

  const Kernel* kernel_ = nullptr;
  const std::function<void()>* body_ = nullptr;
  std::unique_ptr<StackArena> stacks_;
  std::vector<CudaThread> threads_;
  std::vector<Warp> warps_;
  std::vector<CudaThread*> round_;
  std::vector<CudaThread*> runnable_;
  std::vector<CudaThread*> atBarrier_;
  CudaThread* running_ = nullptr;
  size_t live_ = 0;
  bool threw_ = false;

  detail::BarrierVotes votes_{};
  SyncToken startToken_;
  SyncToken endToken_;
  SyncToken evenBarrierToken_;
  SyncToken oddBarrierToken_;
  SyncToken* barrierToken_ = &evenBarrierToken_;

  bool seeded_ = false;
  Random random_;
  uint64_t barriers_ = 0;
  uint64_t earliestStallEnd_ = 0;
  /// The greatest hop depth that a thread has brought to a block barrier or to its exit.
  uint32_t depth_ = 0;

  alignas(1024) char sharedMemory_[MaxSharedBytes];  // An array, for uninstrumented code to read.
};

}  // namespace mscclpp::emulator
