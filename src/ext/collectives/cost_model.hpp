// SPDX-License-Identifier: MIT
// Turns what an algorithm does for a call into an estimate of its time.
#pragma once

#include "ext/collectives/settings.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// What the busiest rank does in one call.
struct Effort {
  double packetHops = 0;   ///< Flights of packets that follow one another.
  double meetings = 0;     ///< Exchanges of releases and acquires that follow one another.
  double linkBytes = 0;    ///< Bytes that leave the rank or enter it, whichever is more.
  double packetBytes = 0;  ///< Bytes that its threads load and store, if they use packets,
  double stagedBytes = 0;  ///< or if they stage.
  double networkHops = 0;  ///< Flights between hosts that follow one another.
  double networkBytes = 0;
  double linkHops = 0;      ///< One-way trips within a host that follow one another; a remote load is two.
  double packetPasses = 1;  ///< Through the slots, one after the other. Each is held up if they do not stay in L2.
};

/// The hops of `rounds` that each pull from peers and then meet. A lone receiver finds the others there already.
constexpr double hopsOfPulls(double rounds, bool hasOneReceiver) {
  return hasOneReceiver ? 2 * rounds + 1 : 3 * rounds;
}

double estimateMicroseconds(const Effort& effort, const Settings& settings, bool overRdma = false);

}  // namespace builtin
MSCCLPP_NAMESPACE_END
