// SPDX-License-Identifier: MIT
// One block's run of its program. The plan orders its own accesses within a launch; this is what the executor adds.
//
// Who writes: an arena serves one plan at one class of sizes, and counts its launches in device memory. Launch n uses
// half n % 2 of its packets, of its Offers and, with double scratch, of its plain scratch. Packets and plain data never
// share a byte, so old payload cannot forge a flag when the size changes.
// What orders it: a block barrier follows every instruction on which another depends. A signal is a system-scope
// release and a wait an acquire. Only a block's opening signals stay relaxed: nothing precedes them in the launch.
// Before a block touches any other memory of a peer, by itself or through a port or a switch, Enter acquires the peer's
// Offer, which was released after all that the peer's stream did before, and compares digests, so that memory is the
// peer's for this very call. Across hosts the proxy delivers both behind the same release. Entering also stands in for
// an opening handshake; see handshake.hpp.
// When a half is free: a kernel ends only after it has seen the digests of its host and of the ranks that it has ports
// to (see CallScope), and has flushed its puts. So no peer is two launches ahead, an Offer stays as it is for the whole
// launch, and no request that reads a buffer outlives its kernel.
// When a wait fails, the barrier tells the block, which skips the rest of its program. It has published only what it
// received. Other blocks that depend on it miss its signals, and find the alarm.
#pragma once

#include <mscclpp/builtin/any_reducer.hpp>
#include <mscclpp/detail/overlap_device.hpp>

#include "core/plan/executor/offers.hpp"
#include "core/plan/executor/ragged_steps.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace execution {

/// It belongs in shared memory. The cells are raw, since such memory can have no constructor.
struct BlockMemory {
  uint4 cells[PageCells];
  uint64_t peerBuffers[2][MaxRanksPerHost];
  Watch watch;
  uint64_t pass;
  uint64_t unit;
};

/// What the Interpreter and the DirectRun share: the open page, and the start and end of a call.
class BlockRun {
 public:
  /// Opens the block's first page. It touches only the program, and so need not wait for the stream's earlier kernels.
  MSCCLPP_DEVICE_INLINE BlockRun(const PlanLaunch& launch, BlockMemory& memory)
      : launch_(launch), round_{memory.watch, Round::flagOf(0)}, memory_(memory) {
    openPage(blockIdx.x * launch_.firstPageCells, launch_.firstPageCells, 0, 0);
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool sawAllEnter() const { return entered_; }

 protected:
  [[nodiscard]] MSCCLPP_DEVICE_INLINE Cell* cells() const { return reinterpret_cast<Cell*>(memory_.cells); }

  /// `number` is how many launches the arena has had. A barrier must come before any thread reads the Round's watch,
  /// or a cell in scratch or packets.
  MSCCLPP_DEVICE_INLINE void start(const CallScope& call, uint64_t number) {
    call_ = &call;
    round_.flag = Round::flagOf(number);
    if (threadIdx.x == 0) memory_.watch = call.watch();
    MSCCLPP_NO_UNROLL
    for (uint32_t index = threadIdx.x; index < launch_.firstPageCells; index += blockDim.x) {
      Cell& cell = cells()[index];
      if (cell.place >= Place::Scratch) cell.value += startOfHalf(cell.place);
    }
    if (Round::scrubs(round_.flag)) {
      scrubPackets(launch_.packets + round_.half() * launch_.packetHalfBytes, launch_.packetHalfBytes, round_.flag);
    }
  }

  template <typename Reducer>
  MSCCLPP_DEVICE_INLINE void end() const {
    if (launch_.results[0].bytes != 0 || launch_.results[1].bytes != 0) deliverResults<Reducer>(launch_, round_.watch);
  }

  [[nodiscard]] static MSCCLPP_DEVICE_INLINE bool endStep(const PlanLaunch& launch, bool succeeded) {
    if (launch.usesSwitch) arch::fenceViews();
    const bool allSucceeded = __syncthreads_and(static_cast<int>(succeeded)) != 0;
    if (launch.usesSwitch) arch::fenceViews();
    return allSucceeded;
  }

  /// Each thread resolves a cell. No thread may still be reading the previous page.
  MSCCLPP_DEVICE_INLINE void openPage(uint32_t first, uint32_t count, uint64_t pass, uint64_t unit) {
    uint64_t loose = 0;
    MSCCLPP_NO_UNROLL
    for (uint32_t index = threadIdx.x; index < count; index += blockDim.x) {
      const CellSource source = launch_.program[first + index];
      Cell cell = source.cell;
      cell.value = resolve(source, pass, unit);
      if (entered_) cell.value += peerBufferOf(cell);
      loose |= cell.value & (source.grain - 1U);
      cells()[index] = cell;
    }
    if (threadIdx.x == 0) {
      memory_.pass = pass;
      memory_.unit = unit;
    }
    next_ = 0;
    aligned_ = __syncthreads_and(static_cast<int>(loose == 0)) != 0;
  }

  /// Ends a release.
  MSCCLPP_DEVICE_INLINE void announce(const Cell& operand, uint32_t flag) const {
    Offer& offer = addressIn<Offer>(operand)[Round::halfOf(flag)];
    const uint64_t tag = detail::CallDigest::tag(flag);
    atomicStore(&offer.offsets[1], launch_.buffers[1].offset | tag, memoryOrderRelaxed);
    arch::endRelease(&offer.offsets[0], launch_.buffers[0].offset | tag);
  }

  /// Its value is the number of cells in its page. The last threads take the Offers while the first check the digests.
  /// Each then calls `checked`. All threads get the same answer.
  template <typename Checked>
  MSCCLPP_DEVICE_INLINE bool enter(const Cell& step, const Cell* operands, Checked checked) {
    bool offered = call_->mayPublish();
    MSCCLPP_NO_UNROLL
    for (uint32_t peer = blockDim.x - 1 - threadIdx.x; peer < step.operands; peer += blockDim.x) {
      offered = offered && takeOffer(operands[peer]);
    }
    const bool isSound = offered && call_->someEntered();
    checked();
    if (__syncthreads_and(static_cast<int>(isSound)) == 0) return false;
    uint64_t loose = 0;
    MSCCLPP_NO_UNROLL
    for (uint32_t index = next_ + threadIdx.x; index < step.value; index += blockDim.x) {
      const uint64_t start = peerBufferOf(cells()[index]);
      cells()[index].value += start;
      loose |= start % builtin::VectorBytes;
    }
    entered_ = true;
    aligned_ = __syncthreads_and(static_cast<int>(aligned_ && loose == 0)) != 0;
    return true;
  }

  const PlanLaunch& launch_;
  Round round_;
  BlockMemory& memory_;
  uint32_t next_ = 0;
  bool aligned_ = false;  ///< Whether all of the page's data is whole vectors.

 private:
  /// Not in a kernel of its own: while that waits for this one, CUDA may hold up the copies of a proxy, or the kernel
  /// of a rank in the same process. A block that has failed never comes here, so a failed rank delivers nothing.
  template <typename Reducer>
  static MSCCLPP_DEVICE_NOINLINE void deliverResults(const PlanLaunch& launch, const Watch& watch) {
    if (!endStep(launch, launch.header->grid.sync(static_cast<int>(gridDim.x), watch) == WaitStatus::Ok)) return;
    if (launch.results[1].bytes != 0) copyWithGrid(launch.results[1]);
    if (launch.divisor == 1) {
      copyWithGrid(launch.results[0]);
      return;
    }
    const builtin::ReduceRule rule{launch.type, ReduceOp::Average, launch.divisor, {}};
    const Reducer reducer(rule);
    copyChanged(launch.results[0], [&](uint4 sum) {
      const uint4 vectors[] = {sum};
      auto partial = reducer.start();
      reducer.fold(partial, vectors, 1);
      return reducer.finish(partial);
    });
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint64_t resolve(const CellSource& source, uint64_t pass, uint64_t unit) const {
    const Place place = source.cell.place;
    if (place == Place::Fixed) return source.cell.value;
    plan::Operand operand;
    operand.buffer = place >= Place::Scratch ? plan::BufferKind::Scratch : plan::BufferKind::Input;
    operand.packets = place == Place::Packets || place == Place::PacketLength;
    operand.index = source.index;
    operand.size = source.size;
    plan::ByteRange range = plan::rangeOf(launch_.geometry, operand, {source.member, source.members});
    if (source.inPasses) {
      range = plan::rangeInPass(range, pass, unit, place == Place::Scratch ? launch_.geometry.window : 0);
    }
    if (place <= Place::PacketLength) return range.length;
    uint64_t start = source.cell.value;
    if (place == Place::Multicast) start = reinterpret_cast<uintptr_t>(launch_.multicast[start]);
    if (place == Place::Input) start = reinterpret_cast<uintptr_t>(launch_.buffers[0].data);
    if (place == Place::Output) start = reinterpret_cast<uintptr_t>(launch_.buffers[1].data);
    return start + startOfHalf(place) + range.offset;
  }

  /// Halves lie whole rows apart, so this changes no alignment.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint64_t startOfHalf(Place place) const {
    if (place < Place::Scratch) return 0;
    return round_.half() * (place == Place::Scratch ? launch_.secondScratchHalf : launch_.packetHalfBytes);
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint64_t peerBufferOf(const Cell& cell) const {
    if (cell.place != Place::PeerInput && cell.place != Place::PeerOutput) return 0;
    return memory_.peerBuffers[cell.place == Place::PeerOutput ? 1 : 0][cell.detail];
  }

  /// The operand's value is the peer's rank.
  MSCCLPP_DEVICE_INLINE bool takeOffer(const Cell& peer) const {
    const int seat = seatIn(peer);
    const Offer& slot = launch_.header->offers[seat][round_.half()];
    const char* windows[2] = {};
    MSCCLPP_UNROLL
    for (int buffer = 0; buffer < 2; ++buffer) {
      if (const detail::WindowPart* parts = launch_.buffers[buffer].window) windows[buffer] = parts[peer.value].data;
    }
    Offer offer{};
    const auto hasCome = [&] {
      offer.offsets[1] = atomicLoad(&slot.offsets[1], memoryOrderRelaxed);
      offer.offsets[0] = atomicLoad(&slot.offsets[0], memoryOrderAcquire);
      return detail::hasTagOf(offer.offsets[0], round_.flag) && detail::hasTagOf(offer.offsets[1], round_.flag);
    };
    if (waitFor(call_->watch(), hasCome, [&] { return Observation{WaitKind::Arrival, seat}; }) != WaitStatus::Ok)
      return false;
    MSCCLPP_UNROLL
    for (int buffer = 0; buffer < 2; ++buffer) {
      memory_.peerBuffers[buffer][seat] =
          reinterpret_cast<uintptr_t>(windows[buffer]) + (offer.offsets[buffer] & detail::CallDigest::PayloadMask);
    }
    return true;
  }

  const CallScope* call_ = nullptr;
  bool entered_ = false;
};

}  // namespace execution
MSCCLPP_NAMESPACE_END
