// SPDX-License-Identifier: MIT
// What all built-in algorithms share on the host: their workspace, the checks of a call, and the launch.
#pragma once

#include <mscclpp/detail/prepare_kernel.hpp>
#include <mscclpp/overlap.hpp>

#include "ext/collectives/cost_model.hpp"
#include "ext/collectives/workspace.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// Which job of a packet round an algorithm is, so that it can share a launch with others.
enum class PacketMethod : uint8_t { None, OneShot, TwoShot, LowLatency };

/// Launches a built-in kernel under a ticket. Its first act must be to make a PacketRound, a Lane or a DirectRound,
/// which wait for the kernel before it.
template <typename Job>
void launchUnder(const CallTicket& ticket, void (*kernel)(KernelArguments<Job>), const Workspace& workspace,
                 LaunchShape shape, cudaStream_t stream, const Job& job) {
  const LaunchConfig config{dim3(shape.blocks), dim3(shape.threads), 0, stream};
  workspace.launcher()(kernel, config, KernelArguments<Job>{ticket, job, workspace.team()});
}

template <typename Job>
void loadKernel(void (*kernel)(KernelArguments<Job>)) {
  detail::prepareKernel(reinterpret_cast<const void*>(kernel));
}

/// The warps of the largest grid that is chosen unasked.
uint32_t mostWarps(const Workspace& workspace);

/// The call's own shape, or where it leaves that open, one that has work for `warps`.
LaunchShape shapeFor(const Workspace& workspace, const CollectiveCall& call, uint64_t warps);

/// The largest chunk of a staged kernel whose slots hold `chunksPerSlot`, and whose steps cover `chunksPerStep`.
uint32_t largestChunk(const Workspace& workspace, int chunksPerSlot, int chunksPerStep);

/// It has no state of its own: that is all in the communicator's Workspace.
class BuiltInAlgorithm : public Algorithm {
 public:
  [[nodiscard]] std::string whyNot(const std::shared_ptr<Communicator>& comm, const CollectiveCall& call) const final;
  [[nodiscard]] double estimate(const std::shared_ptr<Communicator>& comm, const CollectiveCall& call) const final;
  [[nodiscard]] std::vector<LaunchShape> launchShapes(const std::shared_ptr<Communicator>& comm,
                                                      const CollectiveCall& call) const final;

  [[nodiscard]] virtual PacketMethod packetMethod() const { return PacketMethod::None; }

  /// Of a call that it takes.
  [[nodiscard]] virtual Effort effort(const Workspace& workspace, const CollectiveCall& call) const = 0;

  /// Loads its kernels on the current device.
  virtual void loadKernels() const = 0;

  /// run() without its checks, for a call that has passed them. The workspace's device is the current one.
  void runUnchecked(const Workspace& workspace, const CollectiveCall& call) const { enqueue(workspace, call); }

 protected:
  /// Its name is the collective's, an underscore, and `method`.
  BuiltInAlgorithm(Collective collective, std::string_view method, Numerics numerics = Numerics::Exact);

  /// An algorithm is for jobs on one host, or for jobs on several.
  [[nodiscard]] virtual bool isForSeveralHosts() const { return false; }

  /// Why it cannot take the call's buffers, or null. Unlike the rest of whyNot(), this may differ between ranks.
  /// Choices are remembered, so it may ask only whether they lie in windows and whether the call is in place.
  [[nodiscard]] virtual const char* objectionToBuffers(const Workspace& workspace, const CollectiveCall& call) const;

  /// The largest messageBytes() that the scratch has room for, with this call's collective and type.
  [[nodiscard]] virtual size_t capacity(const Workspace& workspace, const CollectiveCall& call) const;
  virtual void enqueue(const Workspace& workspace, const CollectiveCall& call) const = 0;

  /// What a packet reduction of `tiles` adds to its flights: a warp with several tiles polls for one after the other.
  static double hopsForTurns(const Workspace& workspace, uint64_t tiles);

  /// As shapeFor, for a staged kernel whose blocks share out `bytes`.
  static LaunchShape stagedShapeFor(const Workspace& workspace, const CollectiveCall& call, uint64_t bytes);

  /// `extra` is what else the ranks must agree on; see CallSummary.
  template <typename Job>
  void launchKernel(void (*kernel)(KernelArguments<Job>), const Workspace& workspace, const CollectiveCall& call,
                    LaunchShape shape, const Job& job, uint64_t extra = 0) const {
    launchUnder(workspace.board().ticket(call, id_, shape.blocks, extra), kernel, workspace, shape, call.stream, job);
  }

 private:
  void launch(const std::shared_ptr<Communicator>& comm, const CollectiveCall& call) final;

  uint32_t id_;
};

}  // namespace builtin
MSCCLPP_NAMESPACE_END
