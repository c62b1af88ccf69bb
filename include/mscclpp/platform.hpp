// SPDX-License-Identifier: MIT
// What decides which algorithm is fastest in a job: its GPUs, their links, and each rank's resources.
//
// Plain values and pure functions, for any thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mscclpp/config.hpp>
#include <string>
#include <string_view>

MSCCLPP_NAMESPACE_BEGIN

/// How the ranks of a host reach each other.
enum class GpuLink : uint8_t {
  Shared,  ///< They are all on one GPU, or alone on their host.
  NvLink,
  Pcie,  ///< Some pair of them has no NVLink.
};

/// How hosts reach each other.
enum class NetworkLink : uint8_t { None, Tcp, Rdma };

/// The same on all ranks of a communicator. It is the key of a tuning table.
struct Platform {
  std::string gpu = {};  ///< The model's name. Several are joined by " + ".
  int ranks = 1;
  int hosts = 1;
  int ranksPerHost = 1;  ///< On the host that has the most,
  int ranksPerGpu = 1;   ///< and on the GPU that has the most.
  GpuLink link = GpuLink::Shared;
  NetworkLink network = NetworkLink::None;
  int maxBlocks = 0;
  size_t scratchBytes = 0;
};

MSCCLPP_API bool operator==(const Platform& left, const Platform& right);

/// "shared", "nvlink", "pcie"; and "none", "tcp", "rdma".
MSCCLPP_API std::string toString(GpuLink link);
MSCCLPP_API std::string toString(NetworkLink link);

/// "8 ranks on NVIDIA H200 over NVLink, with 32 blocks and 32 MiB of scratch each"
MSCCLPP_API std::string toString(const Platform& platform);

/// Read those names in any case, and "ib", "infiniband", "roce" and "ethernet". Throw Error(InvalidArgument).
MSCCLPP_UNSTABLE MSCCLPP_API GpuLink parseGpuLink(std::string_view name);
MSCCLPP_UNSTABLE MSCCLPP_API NetworkLink parseNetworkLink(std::string_view name);

MSCCLPP_NAMESPACE_END
