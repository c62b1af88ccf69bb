// SPDX-License-Identifier: MIT
// The functions that describe and end communicators.
#include "ext/nccl/open_group.hpp"

using namespace mscclpp;
using namespace mscclpp::nccl;

namespace {

ncclResult_t tell(const char* function, ncclComm_t handle, int Place::* field, int* result) {
  return guarded(function, [&] {
    const auto comm = findComm(handle);
    comm->requireStarted();
    required(result, "the result") = comm->place().*field;
  });
}

}  // namespace

ncclResult_t ncclCommCount(ncclComm_t comm, int* ranks) { return tell(__func__, comm, &Place::ranks, ranks); }
MSCCLPP_NCCL_TWIN(ncclCommCount);

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) { return tell(__func__, comm, &Place::rank, rank); }
MSCCLPP_NCCL_TWIN(ncclCommUserRank);

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) { return tell(__func__, comm, &Place::device, device); }
MSCCLPP_NCCL_TWIN(ncclCommCuDevice);

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  return guarded(__func__, [&] {
    const auto found = findComm(comm);
    ncclResult_t& result = required(state, "the state");
    result = found->isStarting() ? ncclInProgress : guarded("asynchronous error", [&] { found->checkError(); });
  });
}
MSCCLPP_NCCL_TWIN(ncclCommGetAsyncError);

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return guardedInGroup(__func__, [&] {
    if (comm == nullptr) return;
    const auto found = findComm(comm);
    found->requireStarted();
    runAtGroupEnd([found] { found->finalize(); }, found.get());
  });
}
MSCCLPP_NCCL_TWIN(ncclCommFinalize);

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  return guarded(__func__, [&] {
    if (comm == nullptr) return;
    auto found = findComm(comm);
    found->requireStarted();
    comms().take(comm);
    OpenGroup::ofThisThread().release(std::move(found));
  });
}
MSCCLPP_NCCL_TWIN(ncclCommDestroy);

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return guarded(__func__, [&] {
    if (comm == nullptr) return;
    auto found = findComm(comm);
    found->abort();
    comms().take(comm);
    OpenGroup::ofThisThread().release(std::move(found));
  });
}
MSCCLPP_NCCL_TWIN(ncclCommAbort);

ncclResult_t ncclCommRevoke(ncclComm_t comm, int flags) {
  return guarded(__func__, [&] {
    if (flags != NCCL_REVOKE_DEFAULT)
      refuseArgument("the flags " + std::to_string(flags) + " are not NCCL_REVOKE_DEFAULT");
    findComm(comm)->revoke();
  });
}
MSCCLPP_NCCL_TWIN(ncclCommRevoke);

ncclResult_t mscclppCommRollCall(ncclComm_t comm, mscclppRankState_t* states) {
  return guarded(__func__, [&] {
    const auto found = findComm(comm);
    (void)required(states, "the states");
    const RollCall missing = found->collectives().rollCall();
    std::fill_n(states, found->place().ranks, mscclppRankPresent);
    for (const int rank : missing.dead) states[rank] = mscclppRankDead;
    for (const int rank : missing.left) states[rank] = mscclppRankLeft;
    for (const int rank : missing.silent) states[rank] = mscclppRankSilent;
  });
}
