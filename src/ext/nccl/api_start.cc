// SPDX-License-Identifier: MIT
// The functions that make communicators.
#include <fmt/core.h>

#include <bit>
#include <mscclpp/gpu_utils.hpp>

#include "ext/nccl/open_group.hpp"

using namespace mscclpp;
using namespace mscclpp::nccl;

namespace {

/// A communicator that has its handle, so that it can be polled and aborted, but has yet to start. If it never does,
/// a blocking caller is left with a null handle, and a non-blocking one with a handle that reports the cause.
class PendingStart {
 public:
  PendingStart(ncclComm_t& result, const Config& config, const Place& place)
      : comm_(std::make_shared<Comm>(config, place)), handle_(comms().add(comm_)), result_(result) {
    result = handle_;
  }
  PendingStart(const PendingStart&) = delete;
  PendingStart& operator=(const PendingStart&) = delete;

  ~PendingStart() {
    if (done_) return;
    if (comm_->config().blocking) {
      comms().take(handle_);
      result_ = nullptr;
    } else {
      comm_->fail(std::make_exception_ptr(Error("the communicator was not started", ErrorCode::InvalidUsage)));
    }
  }

  void run(const UniqueId& id) {
    if (comm_->config().blocking) {
      comm_->start(id);
    } else {
      comm_->startInBackground(id);
    }
    done_ = true;
  }

 private:
  std::shared_ptr<Comm> comm_;
  ncclComm_t handle_;
  ncclComm_t& result_;
  bool done_ = false;
};

void startRank(ncclComm_t& result, int ranks, const UniqueId& id, int rank, const Config& config) {
  if (rank < 0 || rank >= ranks) refuseArgument(fmt::format("there is no rank {} among {}", rank, ranks));
  OpenGroup::ofThisThread().join(config);
  int device = 0;
  MSCCLPP_CUDATHROW(cudaGetDevice(&device));
  runAtGroupEnd(
      [start = std::make_shared<PendingStart>(result, config, Place{rank, ranks, device}), id] { start->run(id); });
}

/// The ranks all meet at the first of the ids.
ncclResult_t initRank(const char* function, ncclComm_t* comm, int ranks, int rank, int idCount, const ncclUniqueId* ids,
                      const ncclConfig_t* given) {
  bool inProgress = false;
  const ncclResult_t result = guardedInGroup(function, [&] {
    required(comm, "the communicator") = nullptr;
    if (idCount < 1) refuseArgument(fmt::format("{} ids were given; at least one is needed", idCount));
    const Config config = readConfig(given);
    startRank(*comm, ranks, std::bit_cast<UniqueId>(required(ids, "the ids")), rank, config);
    inProgress = !config.blocking && OpenGroup::ofThisThread().noteBackgroundStart();
  });
  return inProgress ? ncclInProgress : result;
}

void requireDevice(int device) {
  int count = 0;
  MSCCLPP_CUDATHROW(cudaGetDeviceCount(&count));
  if (device < 0 || device >= count) refuseArgument(fmt::format("there is no device {} among {}", device, count));
}

ncclComm_t adoptChild(Collectives collectives, const Config& config) {
  auto child = std::make_shared<Comm>(config, Place{collectives.rank(), collectives.size(), collectives.device()});
  child->adopt(std::move(collectives));
  return comms().add(std::move(child));
}

ncclComm_t split(Comm& parent, int color, int key, const Config& config) {
  const CudaDeviceGuard onDevice(parent.place().device);
  std::optional<Collectives> part = parent.collectives().split(color, key, config.options);
  return part ? adoptChild(std::move(*part), config) : nullptr;
}

ncclComm_t shrink(Comm& parent, const std::vector<int>& excluded, const Config& config) {
  const CudaDeviceGuard onDevice(parent.place().device);
  return adoptChild(parent.collectives().shrink(excluded, config.options), config);
}

}  // namespace

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return guarded(__func__, [&] {
    ncclUniqueId& result = required(id, "the id");
    result = std::bit_cast<ncclUniqueId>(TcpBootstrap::createUniqueId());
  });
}
MSCCLPP_NCCL_TWIN(ncclGetUniqueId);

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  return initRank(__func__, comm, ranks, rank, 1, &id, nullptr);
}
MSCCLPP_NCCL_TWIN(ncclCommInitRank);

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank, ncclConfig_t* config) {
  return initRank(__func__, comm, ranks, rank, 1, &id, config);
}
MSCCLPP_NCCL_TWIN(ncclCommInitRankConfig);

ncclResult_t ncclCommInitRankScalable(ncclComm_t* comm, int ranks, int rank, int idCount, ncclUniqueId* ids,
                                      ncclConfig_t* config) {
  return initRank(__func__, comm, ranks, rank, idCount, ids, config);
}
MSCCLPP_NCCL_TWIN(ncclCommInitRankScalable);

ncclResult_t ncclCommInitAll(ncclComm_t* comms, int ranks, const int* devices) {
  return guardedInGroup(__func__, [&] {
    (void)required(comms, "the communicators");
    if (ranks < 1) refuseArgument(fmt::format("a communicator cannot have {} ranks", ranks));
    const auto deviceOf = [&](int rank) { return devices != nullptr ? devices[rank] : rank; };
    for (int rank = 0; rank < ranks; ++rank) requireDevice(deviceOf(rank));
    Config config = readConfig(nullptr);
    config.blocking = true;
    const UniqueId id = TcpBootstrap::createUniqueId();
    group([&] {
      for (int rank = 0; rank < ranks; ++rank) {
        const CudaDeviceGuard onDevice(deviceOf(rank));
        startRank(comms[rank], ranks, id, rank, config);
      }
    });
  });
}
MSCCLPP_NCCL_TWIN(ncclCommInitAll);

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* child, ncclConfig_t* config) {
  return guardedInGroup(__func__, [&] {
    required(child, "the new communicator") = nullptr;
    const auto parent = findForGroup(comm);
    parent->requireStarted();
    const Config childConfig = config != nullptr ? readConfig(config) : parent->config();
    runAtGroupEnd([=] { *child = split(*parent, color, key, childConfig); }, parent.get());
  });
}
MSCCLPP_NCCL_TWIN(ncclCommSplit);

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is NCCL's.
ncclResult_t ncclCommShrink(ncclComm_t comm, int* excluded, int excludedCount, ncclComm_t* child, ncclConfig_t* config,
                            int flags) {
  return guardedInGroup(__func__, [&] {
    required(child, "the new communicator") = nullptr;
    const auto parent = findForGroup(comm);
    parent->requireStarted();
    if (excludedCount < 1 || excludedCount >= parent->place().ranks) {
      refuseArgument(fmt::format("{} of {} ranks cannot be excluded", excludedCount, parent->place().ranks));
    }
    if (flags != NCCL_SHRINK_DEFAULT && flags != NCCL_SHRINK_ABORT) {
      refuseArgument(fmt::format("the flags {} are neither NCCL_SHRINK_DEFAULT nor NCCL_SHRINK_ABORT", flags));
    }
    const int* first = &required(excluded, "the excluded ranks");
    const std::vector<int> ranks(first, first + excludedCount);
    const Config childConfig = config != nullptr ? readConfig(config) : parent->config();
    if (flags == NCCL_SHRINK_ABORT) parent->revoke();
    runAtGroupEnd([=] { *child = shrink(*parent, ranks, childConfig); }, parent.get());
  });
}
MSCCLPP_NCCL_TWIN(ncclCommShrink);
