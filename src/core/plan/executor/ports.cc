// SPDX-License-Identifier: MIT
#include "core/plan/executor/ports.hpp"

#include <algorithm>
#include <climits>
#include <mscclpp/topology.hpp>
#include <utility>

MSCCLPP_NAMESPACE_BEGIN
namespace execution {
namespace {

/// Keeps these messages apart from those of a user, or of the collectives, on the same Communicator.
constexpr int PortTag = INT_MIN + 2;

/// How many links this rank has with each peer. A surplus channel has a far end too, which its rank never uses.
std::map<int, int> countLinks(const plan::Plan& plan, int rank) {
  std::map<int, int> links;
  for (int owner = 0; std::cmp_less(owner, plan.ranks.size()); ++owner) {
    for (const plan::Channel& channel : plan.ranks[owner].portChannels) {
      if (owner != rank && channel.peer != rank) continue;
      int& count = links[owner == rank ? channel.peer : owner];
      count = std::max(count, channel.ordinal + 1);
    }
  }
  return links;
}

}  // namespace

Ports::Ports(Communicator& comm, const plan::Plan& plan) {
  Bootstrap& bootstrap = *comm.bootstrap();
  if (Topology::of(comm)->hosts() > 1) network_ = agreeOnNetwork(bootstrap);
  bootstrap.together([&] {
    proxy_ = std::make_unique<ProxyService>();
    proxy_->startProxy(true);
  });
  try {
    connect(comm, plan);
  } catch (const std::exception& error) {
    bootstrap.abort(error.what());  // Peers are waiting for this rank's messages.
    throw;
  }
}

/// Each step sends to all peers before it waits for any.
void Ports::connect(Communicator& comm, const plan::Plan& plan) {
  const auto topology = Topology::of(comm);
  const std::map<int, int> links = countLinks(plan, topology->rank());
  std::map<int, std::shared_future<Connection>> connections;
  for (const auto& [peer, count] : links) {
    if (!topology->isLocal(peer)) remotePeers_.push_back(peer);
    connections[peer] = comm.connect(topology->isLocal(peer) ? Transport::CudaIpc : network_, peer, PortTag);
  }
  std::map<int, std::vector<std::shared_future<Semaphore>>> semaphores;
  for (const auto& [peer, count] : links) {
    for (int link = 0; link < count; ++link) {
      semaphores[peer].push_back(comm.buildSemaphore(connections[peer].get(), peer, PortTag));
    }
  }
  std::map<int, std::vector<BasePortChannelDeviceHandle>> handles;
  for (const auto& [peer, ends] : semaphores) {
    for (const auto& end : ends) {
      handles[peer].push_back(proxy_->basePortChannel(proxy_->addSemaphore(end.get())).deviceHandle());
    }
  }
  for (const plan::Channel& channel : plan.ranks[topology->rank()].portChannels) {
    channels_.push_back({channel.peer, handles[channel.peer][channel.ordinal]});
  }
  for (const int peer : remotePeers_) channels_.push_back({peer, handles[peer].front()});
}

std::vector<PortLink> Ports::linkArenas(Communicator& comm, const SharedBuffer& arenas) {
  const auto topology = Topology::of(comm);
  const int rank = topology->rank();
  RegisteredMemory onNetwork;
  std::vector<RegisteredMemory> remote;
  if (topology->hosts() > 1) {
    comm.bootstrap()->together([&] {
      const auto owner = std::make_shared<RegisteredMemory>(arenas.memory(rank));
      onNetwork = comm.registerMemory(std::shared_ptr<void>(owner, owner->data()), owner->size(), network_);
    });
    remote = comm.allGatherMemory(onNetwork, remotePeers_);
  }
  std::vector<PortLink> links;
  comm.bootstrap()->together([&] {
    const MemoryId forHost = proxy_->addMemory(arenas.memory(rank));
    const MemoryId forNetwork = remotePeers_.empty() ? 0 : proxy_->addMemory(onNetwork);
    std::map<int, MemoryId> targets;
    for (const auto& [peer, handle] : channels_) {
      const bool isLocal = topology->isLocal(peer);
      if (!targets.contains(peer)) targets[peer] = proxy_->addMemory(isLocal ? arenas.memory(peer) : remote[peer]);
      links.push_back({handle, targets[peer], isLocal ? forHost : forNetwork});
    }
  });
  return links;
}

}  // namespace execution
MSCCLPP_NAMESPACE_END
