// SPDX-License-Identifier: MIT
// Everything that the built-in algorithms keep for one communicator.
#pragma once

#include <algorithm>
#include <mscclpp/call_board.hpp>
#include <mscclpp/detail/launch_needs.hpp>
#include <mscclpp/detail/window_registry.hpp>
#include <mscclpp/window.hpp>

#include "ext/collectives/device/team.hpp"
#include "ext/collectives/hosts/hierarchy.hpp"
#include "ext/collectives/hosts/remote_transfers.hpp"
#include "ext/collectives/launcher.hpp"
#include "ext/collectives/settings.hpp"
#include "ext/collectives/transfers/transfer_scratch.hpp"

MSCCLPP_NAMESPACE_BEGIN

struct DescribedJob;

namespace builtin {

/// Divides the agreed scratch between packets and staging. Throws Error(InvalidArgument) if it is too small.
ScratchLayout layOutScratch(const Settings& settings, const Topology& topology);

/// Once it exists, a built-in collective allocates, registers and loads nothing.
class Workspace {
 public:
  /// The first call is collective, may come during a graph capture, and ties the workspace to the current device.
  static std::shared_ptr<Workspace> of(Communicator& comm, const CollectivesOptions& options = {}) {
    return comm.attachment<Workspace>([&] {
      const AvoidCudaGraphCaptureGuard guard;
      return std::make_shared<Workspace>(comm, options);
    });
  }

  Workspace(Communicator& comm, const CollectivesOptions& options);

  /// For a job that is only described. It has what estimates need, and nothing that a launch does.
  Workspace(std::shared_ptr<const Topology> topology, Settings settings, const DescribedJob& job);
  [[nodiscard]] bool isDescribed() const { return outline_ != nullptr; }

  [[nodiscard]] int rank() const { return topology_->rank(); }
  [[nodiscard]] int ranks() const { return topology_->ranks(); }
  [[nodiscard]] const Topology& topology() const { return *topology_; }
  [[nodiscard]] int device() const { return device_; }
  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] Platform platform() const;
  [[nodiscard]] const Team& team() const { return team_; }
  [[nodiscard]] const CallBoard& board() const { return *board_; }
  [[nodiscard]] const detail::WindowRegistry& windows() const { return *windows_; }
  [[nodiscard]] bool isInWindow(const void* buffer, size_t bytes) const {
    return outline_ ? outline_->windows : static_cast<bool>(windows_->find(buffer, bytes));
  }
  [[nodiscard]] const TransferScratch& transfers() const { return *transfers_; }

  [[nodiscard]] const Launcher& launcher() const { return launcher_; }

  [[nodiscard]] bool spansHosts() const { return topology_->hosts() > 1; }
  [[nodiscard]] bool usesRdma() const {
    return spansHosts() && (outline_ ? outline_->rdma : network_->gateway.usesRdma());
  }
  /// These two exist only if it spans hosts.
  [[nodiscard]] const Hierarchy& hierarchy() const { return outline_ ? *outline_->hierarchy : network_->hierarchy; }
  [[nodiscard]] RemoteTransfers& remoteTransfers() const { return network_->transfers; }

  /// See LaunchNeeds.
  void keepAlive(std::shared_ptr<void> object) const { needs_->keepAlive(std::move(object)); }
  [[nodiscard]] std::vector<std::shared_ptr<void>>& pendingObjects() const { return needs_->pending(); }

 private:
  struct Network {
    Network(Communicator& comm, const Settings& settings, uint64_t* lastWaits)
        : gateway(comm), hierarchy(comm, gateway, settings), transfers(comm, gateway, settings, lastWaits) {}

    Gateway gateway;
    Hierarchy hierarchy;
    RemoteTransfers transfers;
  };

  struct Outline {
    bool windows;
    bool rdma;
    std::optional<Hierarchy> hierarchy;
  };

  std::shared_ptr<const Topology> topology_;
  int device_ = 0;
  Launcher launcher_;
  Settings settings_;
  Team team_;
  std::shared_ptr<CallBoard> board_;
  std::shared_ptr<detail::WindowRegistry> windows_;
  std::optional<SharedBuffer> scratch_;
  std::optional<TransferScratch> transfers_;
  std::unique_ptr<Network> network_;
  std::unique_ptr<Outline> outline_;
  std::shared_ptr<detail::LaunchNeeds> needs_;
};

}  // namespace builtin
MSCCLPP_NAMESPACE_END
