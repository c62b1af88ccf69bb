// SPDX-License-Identifier: MIT
// Functions that clients need in order to load, but that only say why they cannot be used.
#include "ext/nccl/comm.hpp"

using namespace mscclpp;
using namespace mscclpp::nccl;

// The host side of NCCL's device API, with its structs left opaque.
extern "C" {
struct ncclTeam {
  int ranks;
  int rank;
  int stride;
};
MSCCLPP_NCCL_FUNCTION(ncclResult_t, ncclDevCommCreate, (ncclComm_t comm, const void* requirements, void* result));
MSCCLPP_NCCL_FUNCTION(ncclResult_t, ncclDevCommDestroy, (ncclComm_t comm, const void* deviceComm));
MSCCLPP_NCCL_FUNCTION(ncclResult_t, ncclCommQueryProperties, (ncclComm_t comm, void* properties));
MSCCLPP_NCCL_FUNCTION(ncclTeam, ncclTeamLsa, (ncclComm_t comm));
}

namespace {

constexpr const char* NoDeviceApi = "mscclpp does not offer NCCL's device API; kernels can use mscclpp::Window instead";

ncclResult_t refuse(const char* function, ncclComm_t comm, const char* cause) {
  return guardedInGroup(function, [&] {
    findComm(comm);
    refuseUsage(cause);
  });
}

}  // namespace

ncclResult_t ncclDevCommCreate(ncclComm_t comm, const void* /*requirements*/, void* /*result*/) {
  return refuse(__func__, comm, NoDeviceApi);
}
MSCCLPP_NCCL_TWIN(ncclDevCommCreate);

ncclResult_t ncclDevCommDestroy(ncclComm_t comm, const void* /*deviceComm*/) {
  return refuse(__func__, comm, NoDeviceApi);
}
MSCCLPP_NCCL_TWIN(ncclDevCommDestroy);

ncclResult_t ncclCommQueryProperties(ncclComm_t comm, void* /*properties*/) {
  return refuse(__func__, comm, NoDeviceApi);
}
MSCCLPP_NCCL_TWIN(ncclCommQueryProperties);

// It has no result code, so the refusal is a team without ranks.
ncclTeam ncclTeamLsa(ncclComm_t comm) {
  refuse(__func__, comm, NoDeviceApi);
  return {};
}
MSCCLPP_NCCL_TWIN(ncclTeamLsa);
