// SPDX-License-Identifier: MIT
#include "ext/collectives/cost_model.hpp"

#include <algorithm>

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {
namespace {

/// Times are microseconds, and rates bytes per microsecond.
struct Machine {
  double launch;  ///< What a kernel in a graph costs whatever it does, for each rank on the GPU.
  double packetHop;
  double meeting;
  double meetingPerRank;   ///< On top, for each rank on the GPU, since their fences hold each other up.
  double packetsPerBlock;  ///< The rate at which one block loads and stores.
  double stagingPerBlock;
  double packetsPerGpu;  ///< The same for all blocks of a GPU together.
  double stagingPerGpu;
  double packetsInCache;      ///< The bytes of a GPU's packet kernels up to which their slots stay in L2,
  double packetsBeyondCache;  ///< and the rate at which the rest is paid for on top.
};

/// Ranks on one GPU. Fitted to the times that `mscclpp tune --json` lists for every algorithm from 1 KiB to 16 MiB, on
/// 2, 4 and 8 processes of 16 blocks on an H100 under MPS.
constexpr Machine SharedGpu{.launch = 0.44,
                            .packetHop = 1.53,
                            .meeting = 2.4,
                            .meetingPerRank = 0.24,
                            .packetsPerBlock = 96e3,
                            .stagingPerBlock = 85e3,
                            .packetsPerGpu = 7.4e6,
                            .stagingPerGpu = 4.1e6,
                            .packetsInCache = 25e6,
                            .packetsBeyondCache = 3.6e6};

struct Link {
  double hop;  ///< One way.
  double rate;
};

// These three are published figures, which docs/link_model.md cites. They come on top of the work on the GPU.
constexpr Link NvLink{.hop = 0.82, .rate = 375e3};
constexpr Link Pcie{.hop = 2.05, .rate = 24.5e3};
/// A flight through a proxy, and then a poll of host memory over PCIe.
constexpr Link Rdma{.hop = 4.89 + 2 * Pcie.hop, .rate = 48.9e3};

/// About what loopback gives.
constexpr Link Tcp{.hop = 25, .rate = 4e3};

/// The release of a meeting waits for the block's stores to be acknowledged, which the emulator's hops leave out.
constexpr double HopsOfRelease = 2;

}  // namespace

double estimateMicroseconds(const Effort& effort, const Settings& settings, bool overRdma) {
  const Link& network = overRdma ? Rdma : Tcp;
  const Machine& machine = SharedGpu;
  const double inBlocks =
      (effort.packetBytes / machine.packetsPerBlock + effort.stagedBytes / machine.stagingPerBlock) /
      settings.maxBlocks;
  const double inGpu =
      (effort.packetBytes / machine.packetsPerGpu + effort.stagedBytes / machine.stagingPerGpu) * settings.ranksPerGpu;
  const double meeting = machine.meeting + machine.meetingPerRank * settings.ranksPerGpu;
  double waiting = effort.packetHops * machine.packetHop + effort.meetings * meeting + effort.networkHops * network.hop;
  const double misses = effort.packetPasses *
                        std::max(0.0, effort.packetBytes * settings.ranksPerGpu - machine.packetsInCache) /
                        machine.packetsBeyondCache;
  const double moving = std::max(std::max(inBlocks, inGpu) + misses, effort.networkBytes / network.rate);
  const double start = machine.launch * settings.ranksPerGpu;
  if (settings.link == GpuLink::Shared) return start + waiting + moving;

  const bool isPcie = settings.link == GpuLink::Pcie;  // Which then carries the network's bytes too.
  const Link& link = isPcie ? Pcie : NvLink;
  waiting += (effort.linkHops + HopsOfRelease * effort.meetings) * link.hop;
  const double onLink = (effort.linkBytes + (isPcie ? effort.networkBytes : 0)) * settings.ranksPerGpu / link.rate;
  // While one block waits, the others keep the link busy, except at a pipeline's first and last meeting.
  const double linkIdle = effort.meetings > 2 ? waiting * 2 / effort.meetings : waiting;
  return start + std::max(waiting + moving, linkIdle + onLink);
}

}  // namespace builtin
MSCCLPP_NAMESPACE_END
