// SPDX-License-Identifier: MIT
// One rank's port channels for one plan, and their proxy: over CudaIpc within a host, and over the network beyond it.
#pragma once

#include <map>
#include <mscclpp/port_channel.hpp>
#include <mscclpp/shared_buffer.hpp>

#include "core/plan/executor/program.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace execution {

class Ports {
 public:
  struct Channel {
    int peer;
    BasePortChannelDeviceHandle handle;
  };

  /// Collective, on the current device.
  Ports(Communicator& comm, const plan::Plan& plan);

  /// The plan's channels by their ids, and then one to each rank on another host that this rank has a link with.
  [[nodiscard]] const std::vector<Channel>& channels() const { return channels_; }

  /// Collective: each of channels(), from this rank's part of `arenas` to its peer's.
  std::vector<PortLink> linkArenas(Communicator& comm, const SharedBuffer& arenas);

 private:
  void connect(Communicator& comm, const plan::Plan& plan);

  Transport network_ = Transport::Unknown;
  std::vector<int> remotePeers_;
  std::vector<Channel> channels_;
  std::unique_ptr<ProxyService> proxy_;
};

}  // namespace execution
MSCCLPP_NAMESPACE_END
