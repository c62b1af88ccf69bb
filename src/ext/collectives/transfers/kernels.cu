// SPDX-License-Identifier: MIT
// The kernel that runs a group's sends and receives.
//
// A block serves one lane of any number of queues, and some of their mailboxes. It never waits for one of them in
// particular: in each pass it takes a slot of every flow that is ready, copies them all, and hands them over. So a
// peer that is late holds up its own messages only, however few blocks there are. The one wait within a pass is for
// the packets behind an envelope, which their sender writes before it waits for anything.
#include <algorithm>
#include <cstring>
#include <mscclpp/detail/prepare_kernel.hpp>
#include <mscclpp/gpu_utils.hpp>
#include <mscclpp/overlap.hpp>

#include "ext/collectives/transfers/flow.hpp"
#include "ext/collectives/transfers/kernels.hpp"
#include "ext/collectives/transfers/turns.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {
namespace {

constexpr int TilesInFlight = 4;

/// The work of one direction in a pass.
struct Batch {
  uint32_t moveCount;
  uint32_t parcelCount;
  Move moves[MaxRanksPerHost];
  Parcel parcels[MaxRanksPerHost];
};

/// The work of a pass. A block alternates two, so that it can clear one while it reads the other.
struct Agenda {
  uint32_t hasProgress;
  Batch outgoing;
  Batch incoming;

  MSCCLPP_DEVICE_INLINE void clear() {
    hasProgress = 0;
    outgoing.moveCount = 0;
    outgoing.parcelCount = 0;
    incoming.moveCount = 0;
    incoming.parcelCount = 0;
  }
};

/// Calls `visit(parcel, dealt)` until it returns false. The parcels before that one have `dealt` tiles.
template <typename Visit>
MSCCLPP_DEVICE_INLINE bool forEachParcel(const Batch& batch, Visit visit) {
  uint32_t dealt = 0;
  MSCCLPP_NO_UNROLL
  for (uint32_t index = 0; index < batch.parcelCount; ++index) {
    if (!visit(batch.parcels[index], dealt)) return false;
    dealt += batch.parcels[index].tiles();
  }
  return true;
}

/// The calling thread's share of its block's flows. Each queue has two: its mailbox, and the block's lane.
class Dispatcher {
 public:
  MSCCLPP_DEVICE_INLINE Dispatcher(const TransferArguments& arguments, Flow* flows)
      : team_(arguments.team),
        queues_(arguments.queues),
        messages_(arguments.messages),
        flows_(flows),
        flowCount_(2 * arguments.queueCount) {
    if (arguments.isInTable) {
      const char* table = team_.own + team_.layout.tableOffset;
      queues_ = reinterpret_cast<const Queue*>(table);
      messages_ = reinterpret_cast<const Message*>(table + TransferLayout::TableQueueBytes);
    }
  }

  MSCCLPP_DEVICE_INLINE void start() const {
    MSCCLPP_NO_UNROLL
    for (uint32_t index = threadIdx.x; index < flowCount_; index += blockDim.x) {
      const Queue queue = queues_[index / 2];
      const uint32_t lane = blockIdx.x - queue.firstBlock + (blockIdx.x < queue.firstBlock ? gridDim.x : 0);
      const bool isMailbox = index % 2 == 0;
      if (isMailbox ? lane == 0 && queue.role != Role::Copy : lane < queue.lanes) {
        flows_[index].start(team_, messages_, queue, isMailbox ? team_.layout.lanes : lane);
      } else {
        flows_[index].skip();
      }
    }
  }

  /// Waits until some flow of the block has taken a slot, unless this thread's are all done.
  MSCCLPP_DEVICE_INLINE bool fill(Agenda& agenda) const {
    uint32_t first = threadIdx.x;
    MSCCLPP_NO_UNROLL
    while (first < flowCount_ && flows_[first].isDone()) first += blockDim.x;
    if (first >= flowCount_) return true;

    const auto poll = [&] {
      MSCCLPP_NO_UNROLL
      for (uint32_t index = first; index < flowCount_; index += blockDim.x) {
        Flow& flow = flows_[index];
        if (!flow.isDone() && flow.tryTake(team_, messages_)) enter(flow, agenda);
      }
      return atomicLoad<uint32_t, scopeDevice>(&agenda.hasProgress, memoryOrderRelaxed) != 0;
    };
    const auto observe = [&] { return flows_[first].observe(team_, messages_); };
    return waitFor(team_.watch(queues_[first / 2].peer), poll, observe) == WaitStatus::Ok;
  }

  MSCCLPP_DEVICE_INLINE void complete() const {
    MSCCLPP_NO_UNROLL
    for (uint32_t index = threadIdx.x; index < flowCount_; index += blockDim.x) {
      if (flows_[index].isBusy()) flows_[index].complete(team_, messages_);
    }
  }

 private:
  MSCCLPP_DEVICE_INLINE void enter(const Flow& flow, Agenda& agenda) const {
    Batch& batch = flow.isSend() ? agenda.outgoing : agenda.incoming;
    if (flow.isMailbox()) {
      batch.parcels[atomicAdd(&batch.parcelCount, 1U)] = flow.parcel(team_, messages_);
    } else {
      batch.moves[atomicAdd(&batch.moveCount, 1U)] = flow.move(team_, messages_);
    }
    atomicStore<uint32_t, scopeDevice>(&agenda.hasProgress, 1, memoryOrderRelaxed);
  }

  const TransferTeam& team_;
  const Queue* queues_;
  const Message* messages_;
  Flow* flows_;
  uint32_t flowCount_;
};

MSCCLPP_DEVICE_INLINE bool carryOut(const Agenda& agenda, const TransferTeam& team) {
  const Batch& outgoing = agenda.outgoing;
  const Batch& incoming = agenda.incoming;
  forEachParcel(outgoing, [](const Parcel& parcel, uint32_t dealt) {
    parcel.send<TilesInFlight>(dealt);
    return true;
  });
  Lane::stage(static_cast<int>(outgoing.moveCount), team.layout.laneSlotBytes,
              [&](int index) { return outgoing.moves[index]; });
  Lane::unstage(static_cast<int>(incoming.moveCount), team.layout.laneSlotBytes,
                [&](int index) { return incoming.moves[index]; });
  return forEachParcel(
      incoming, [&](const Parcel& parcel, uint32_t dealt) { return parcel.receive<TilesInFlight>(team, dealt); });
}

__global__ void __launch_bounds__(MaxThreads, BlocksPerMultiprocessor)
    runSchedule(const __grid_constant__ TransferArguments arguments) {
  __shared__ Flow flows[2 * MaxQueues];
  __shared__ Agenda agendas[2];
  const TransferTeam& team = arguments.team;
  const Dispatcher dispatcher(arguments, flows);
  arch::spillToSharedMemory();
  arch::waitForPriorGrids();
  if (threadIdx.x == 0) agendas[0].clear();

  // After a fault the table may hold another group's schedule, so it is read only once there is known to be none.
  if (!arguments.isInTable) dispatcher.start();
  if (mayStart(team.own, team.watch(), arguments.launch, !arguments.isInTable)) {
    if (arguments.isInTable) dispatcher.start();
    MSCCLPP_NO_UNROLL
    for (uint32_t pass = 0;; pass ^= 1U) {
      Agenda& agenda = agendas[pass];
      if (__syncthreads_and(static_cast<int>(dispatcher.fill(agenda))) == 0 || agenda.hasProgress == 0) break;
      if (threadIdx.x == 0) agendas[pass ^ 1U].clear();
      if (__syncthreads_and(static_cast<int>(carryOut(agenda, team))) == 0) break;
      dispatcher.complete();
    }
  }
  endTurn(team.own);
}

/// A part of a schedule on its way to the table.
struct TablePart {
  /// With the other fields, just under the 4 KiB that CUDA 12.0 allows a kernel's arguments.
  static constexpr uint32_t MaxWords = 500;

  uint64_t words[MaxWords];
  uint32_t wordCount;
  bool isFirst;
  TablePlace place;
};
static_assert(sizeof(TablePart) <= 4096 && sizeof(TransferArguments) <= 4096);

__global__ void writeTable(const __grid_constant__ TablePart part) {
  const TablePlace& place = part.place;
  if (!mayStart(place.scratch, Watch::of(place.faults, place.rank), place.launch, part.isFirst)) return;
  auto* table = reinterpret_cast<uint64_t*>(place.scratch + place.offset);
  for (uint32_t word = threadIdx.x; word < part.wordCount; word += blockDim.x) table[word] = part.words[word];
}

__global__ void checkForFault(detail::FaultState* faults) { hasFailed(Watch::of(faults)); }

std::vector<uint64_t> tableOf(std::span<const Queue> queues, std::span<const Message> messages) {
  constexpr size_t QueueWords = TransferLayout::TableQueueBytes / sizeof(uint64_t);
  std::vector<uint64_t> words(QueueWords + messages.size_bytes() / sizeof(uint64_t));
  std::memcpy(words.data(), queues.data(), queues.size_bytes());
  std::memcpy(words.data() + QueueWords, messages.data(), messages.size_bytes());
  return words;
}

}  // namespace

void launchTableWrites(const TablePlace& place, std::span<const uint64_t> words, cudaStream_t stream) {
  for (size_t first = 0; first < words.size(); first += TablePart::MaxWords) {
    TablePart part{.wordCount = static_cast<uint32_t>(smaller(words.size() - first, TablePart::MaxWords)),
                   .isFirst = first == 0,
                   .place = place};
    part.place.offset += static_cast<uint32_t>(first * sizeof(uint64_t));
    std::copy_n(words.data() + first, part.wordCount, part.words);
    launch(writeTable, {dim3(1), dim3(LeastTransferThreads), 0, stream}, part);
  }
}

void loadTransferKernels() {
  for (const void* kernel : {reinterpret_cast<const void*>(runSchedule), reinterpret_cast<const void*>(writeTable),
                             reinterpret_cast<const void*>(checkForFault)}) {
    detail::prepareKernel(kernel);
  }
}

void launchSchedule(const TransferTeam& team, std::span<const Queue> queues, std::span<const Message> messages,
                    uint64_t launchNumber, const LaunchConfig& config, const Launcher& launcher) {
  TransferArguments arguments{.queueCount = static_cast<uint32_t>(queues.size()),
                              .launch = launchNumber,
                              .isInTable = messages.size() > TransferArguments::InlineMessages,
                              .team = team};
  if (arguments.isInTable) {
    launchTableWrites({team.own, team.layout.tableOffset, team.faults, team.jobRank, launchNumber},
                      tableOf(queues, messages), config.stream);
  } else {
    std::copy(queues.begin(), queues.end(), arguments.queues);
    std::copy(messages.begin(), messages.end(), arguments.messages);
  }
  launcher(runSchedule, config, arguments);
}

void launchFaultCheck(detail::FaultState* faults, cudaStream_t stream) {
  launch(checkForFault, {dim3(1), dim3(1), 0, stream}, faults);
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
