// SPDX-License-Identifier: MIT
// The kernel that runs a group's sends and receives between hosts.
//
// Each ordered pair of ranks has a ring of slots at the sender, and its copy at the receiver. A message takes a slot
// for each chunk, and one if it is empty. As within a host, a block waits for none of its queues in particular. Who
// writes: the sender fills a slot, and the network copies it to the same slot at the receiver. The receiver sends back
// its count of emptied slots. What orders it: in both directions a block barrier and the release of the proxy's
// request; the link, which lands a chunk before its position; an acquire of the position or the count, and a block
// barrier. When a slot is free: once the receiver's count has passed it, which shows that the network has read it too.
// Why a mismatch is found: every slot carries its message's size, which the receiver compares before it copies.
#include <cstring>
#include <mscclpp/detail/prepare_kernel.hpp>
#include <mscclpp/gpu_utils.hpp>

#include "ext/collectives/device/lane.hpp"
#include "ext/collectives/hosts/courier.hpp"
#include "ext/collectives/transfers/kernels.hpp"
#include "ext/collectives/transfers/turns.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {
namespace {

struct RemoteQueue {
  int peer;
  uint32_t isSend;
  uint32_t begin;  ///< Indices of messages.
  uint32_t end;
};

/// A schedule is its queues and then its messages.
struct CourierArguments {
  static constexpr uint32_t InlineWords = 192;

  Courier courier;
  uint32_t queueCount;
  bool isInTable;
  uint64_t words[InlineWords];
};

/// A queue's way through its ring, a slot at a time. One thread makes all calls, and none of them waits.
class RemoteFlow {
 public:
  MSCCLPP_DEVICE_INLINE RemoteFlow(const CourierArguments& arguments, uint32_t index)
      : courier_(arguments.courier),
        schedule_(arguments.isInTable ? courier_.scratch + Courier::TableOffset
                                      : reinterpret_cast<const char*>(arguments.words)),
        queueCount_(arguments.queueCount),
        queue_(reinterpret_cast<const RemoteQueue*>(schedule_)[index]),
        peer_(courier_.peers[queue_.peer]),
        progress_(isSend() ? peer_.sending : peer_.receiving) {}

  MSCCLPP_DEVICE_INLINE void start() const { progress_.done = 0; }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool isDone() const { return queue_.begin + progress_.done == queue_.end; }

  /// Whether the peer has made the next slot ready. A receiver that finds another size records the fault.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool isReady() const {
    if (isSend()) return progress_.position - atomicLoad(&header().emptied, memoryOrderAcquire) < RingsHeader::Slots;
    const SlotHeader& arrived = slotAt(slotOffset(false));
    if (atomicLoad(&arrived.position, memoryOrderAcquire) != progress_.position + 1) return false;
    if (progress_.offset != 0) return true;
    const detail::TransferLabel sent = arrived.label;
    if (sent.bytes() == message().label.bytes()) return true;
    Watch watch = Watch::of(courier_.faults, courier_.rank, queue_.peer);
    watch.call = progress_.messages;
    detail::recordFault(watch, WaitStatus::Mismatched,
                        {WaitKind::Receive, queue_.peer, message().label.word, sent.word});
    return false;
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE Move move() const {
    char* chunk = peer_.rings + slotOffset(isSend()) + sizeof(SlotHeader);
    return isSend() ? Move{chunk, message().source + progress_.offset, chunkBytes()}
                    : Move{message().target + progress_.offset, chunk, chunkBytes()};
  }

  /// Hands the slot to the peer. Called after a block barrier that follows the block's work on it.
  MSCCLPP_DEVICE_INLINE void complete() const {
    const uint64_t next = progress_.position + 1;
    if (isSend()) {
      constexpr uint32_t Start = offsetof(SlotHeader, label);
      slotAt(slotOffset(true)).label = message().label;
      atomicStore(&header().filled, next, memoryOrderRelaxed);
      peer_.channel.putWithValue(slotOffset(false) + Start, slotOffset(true) + Start,
                                 sizeof(SlotHeader) - Start + chunkBytes(), slotOffset(false), next);
    } else {
      peer_.channel.putWithValue(0, 0, 0, offsetof(RingsHeader, emptied), next);
    }
    progress_.position = next;
    progress_.offset += chunkBytes();
    if (progress_.offset < message().label.bytes()) return;
    progress_.offset = 0;
    ++progress_.messages;
    ++progress_.done;
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE Observation observe() const {
    return {isSend() ? WaitKind::Send : WaitKind::Receive, queue_.peer, message().label.word, progress_.messages};
  }

 private:
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool isSend() const { return queue_.isSend != 0; }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE const Message& message() const {
    return reinterpret_cast<const Message*>(schedule_ +
                                            queueCount_ * sizeof(RemoteQueue))[queue_.begin + progress_.done];
  }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t chunkBytes() const {
    return static_cast<uint32_t>(
        bytesWithin(message().label.bytes(), progress_.offset, courier_.slotBytes - sizeof(SlotHeader)));
  }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE RingsHeader& header() const {
    return *reinterpret_cast<RingsHeader*>(peer_.rings);
  }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t slotOffset(bool leaves) const {
    const auto slot = static_cast<uint32_t>(progress_.position % RingsHeader::Slots);
    return sizeof(RingsHeader) + ((leaves ? RingsHeader::Slots : 0) + slot) * courier_.slotBytes;
  }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE SlotHeader& slotAt(uint32_t offset) const {
    return *reinterpret_cast<SlotHeader*>(peer_.rings + offset);
  }

  const Courier& courier_;
  const char* schedule_;
  uint32_t queueCount_;
  RemoteQueue queue_;
  RemotePeer& peer_;
  RingProgress& progress_;
};

/// The copies of one pass: at most one from each thread.
struct Pass {
  uint32_t count;
  Move moves[MostTransferThreads];
};

constexpr uint32_t NoQueue = ~0U;

MSCCLPP_DEVICE_INLINE uint32_t firstQueue() { return threadIdx.x * gridDim.x + blockIdx.x; }
MSCCLPP_DEVICE_INLINE uint32_t queueStride() { return blockDim.x * gridDim.x; }

/// Waits until some thread of the block has a move, unless this one's queues are done. `taken` is the queue of its own.
MSCCLPP_DEVICE_INLINE bool fill(const CourierArguments& arguments, Pass& pass, uint32_t& taken) {
  uint32_t first = firstQueue();
  MSCCLPP_NO_UNROLL
  while (first < arguments.queueCount && RemoteFlow(arguments, first).isDone()) first += queueStride();
  if (first >= arguments.queueCount) return true;

  const auto poll = [&] {
    MSCCLPP_NO_UNROLL
    for (uint32_t index = first; index < arguments.queueCount; index += queueStride()) {
      const RemoteFlow flow(arguments, index);
      if (flow.isDone() || !flow.isReady()) continue;
      pass.moves[atomicAdd(&pass.count, 1U)] = flow.move();
      taken = index;
      return true;
    }
    return atomicLoad<uint32_t, scopeDevice>(&pass.count, memoryOrderRelaxed) != 0;
  };
  const auto observe = [&] {
    const Observation observation = RemoteFlow(arguments, first).observe();
    const Courier& courier = arguments.courier;
    noteWaitFor(courier.lastWaits, observation.peer, courier.scratch, &courier.faults->transferTurns[0]);
    return observation;
  };
  return waitFor(Watch::of(arguments.courier.faults, arguments.courier.rank), poll, observe) == WaitStatus::Ok;
}

__global__ void __launch_bounds__(MaxThreads, BlocksPerMultiprocessor)
    runCourier(const __grid_constant__ CourierArguments arguments) {
  __shared__ Pass pass;
  const Courier& courier = arguments.courier;
  if (mayStart(courier.scratch, Watch::of(courier.faults, courier.rank), courier.launch, !arguments.isInTable)) {
    MSCCLPP_NO_UNROLL
    for (uint32_t index = firstQueue(); index < arguments.queueCount; index += queueStride()) {
      RemoteFlow(arguments, index).start();
    }
    MSCCLPP_NO_UNROLL
    while (true) {
      if (threadIdx.x == 0) pass.count = 0;
      __syncthreads();
      uint32_t taken = NoQueue;
      if (__syncthreads_and(static_cast<int>(fill(arguments, pass, taken))) == 0 || pass.count == 0) break;
      Lane::unstage(static_cast<int>(pass.count), courier.slotBytes, [&](int index) { return pass.moves[index]; });
      __syncthreads();
      if (taken != NoQueue) RemoteFlow(arguments, taken).complete();
    }
  }
  endTurn(courier.scratch);
}

}  // namespace

size_t courierTableBytes(size_t messages) { return messages * (sizeof(RemoteQueue) + sizeof(Message)); }

void loadCourierKernel() { detail::prepareKernel(reinterpret_cast<const void*>(runCourier)); }

void launchCourier(const Courier& courier, std::span<const Backlog> backlogs, int maxBlocks, cudaStream_t stream) {
  std::vector<uint64_t> words;
  const auto append = [&words](const void* data, size_t bytes) {
    const size_t start = words.size();
    words.resize(start + bytes / sizeof(uint64_t));
    std::memcpy(&words[start], data, bytes);
  };
  uint32_t begin = 0;
  for (const auto& [peer, role, messages] : backlogs) {
    const RemoteQueue queue{peer, role == Role::Send ? 1U : 0U, begin, begin + static_cast<uint32_t>(messages.size())};
    append(&queue, sizeof(queue));
    begin = queue.end;
  }
  for (const Backlog& backlog : backlogs) append(backlog.messages.data(), backlog.messages.size_bytes());

  CourierArguments arguments{courier, static_cast<uint32_t>(backlogs.size()),
                             words.size() > CourierArguments::InlineWords};
  if (arguments.isInTable) {
    launchTableWrites({courier.scratch, Courier::TableOffset, courier.faults, courier.rank, courier.launch}, words,
                      stream);
  } else {
    std::copy(words.begin(), words.end(), arguments.words);
  }
  launch(runCourier, {dim3(smaller(arguments.queueCount, maxBlocks)), dim3(MostTransferThreads), 0, stream}, arguments);
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
