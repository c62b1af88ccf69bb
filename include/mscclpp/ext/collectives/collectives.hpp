// SPDX-License-Identifier: MIT
// The front end: collectives on a stream, each by the algorithm that suits it.
#pragma once

#include <memory>
#include <mscclpp/algorithm.hpp>
#include <mscclpp/ext/collectives/group.hpp>
#include <mscclpp/ext/collectives/rms_norm.hpp>
#include <mscclpp/launcher.hpp>
#include <mscclpp/watchdog.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

MSCCLPP_NAMESPACE_BEGIN

/// What is left unset comes from the environment (docs/settings.md), and then from the defaults. Where ranks differ in
/// `maxBlocks` or `scratchBytes`, the smallest value holds for all.
struct CollectivesOptions {
  int maxBlocks = 0;        ///< The most blocks that a built-in kernel may have.
  size_t scratchBytes = 0;  ///< The GPU memory that messages pass through.
  double timeoutSeconds = 0;
  std::optional<bool> graphMixing = {};  ///< Whether graphs are ordered against each other and against eager calls.
  /// Where the counters on the device start, so that a test can reach their wrap.
  MSCCLPP_UNSTABLE uint64_t firstCall = 0;
  int pretendedHost = 0;  ///< Ranks that differ in this use the network, as if they were on different hosts.
};

/// What the host has issued on one rank of a communicator. A call outside a group is a group of one. A captured call
/// counts once, however often its graph is replayed, and calls that were refused or dropped do not count.
struct SequenceNumbers {
  uint64_t collectiveSeqId = 0;  ///< Launched groups that held a collective.
  uint64_t p2pSeqId = 0;         ///< Launched groups that held a send or a receive.
  uint64_t opId = 0;             ///< Calls in those groups.
  uint64_t launchId = 0;         ///< Launched groups of any kind, which orders the two kinds against each other.
};

/// One rank's side of a group of GPUs. It lives on the device that was current when it was made.
///
/// All ranks make the same calls in the same order; CollectiveCall describes the buffers. A call returns once it is
/// enqueued, and can be captured in a graph. Calls take effect in the order of issue, whatever their streams. Bad
/// arguments throw at once and launch nothing. What goes wrong on the GPU, such as a peer that never arrives or that
/// made another call, is thrown by synchronize(), checkError() and every later call.
///
/// Inside a group (group.hpp) a call is checked and queued, and the outermost groupEnd() enqueues it.
///
/// One thread at a time may make calls. checkError(), abort(), revoke(), rollCall() and sequenceNumbers() may come
/// from any thread.
class MSCCLPP_API Collectives {
 public:
  /// The color of a rank that takes part in split() but joins no child.
  static constexpr int NoColor = -1;

  /// Collective. The default joins the job of torchrun, mpirun or srun. If one rank fails, all throw its cause.
  explicit Collectives(const std::shared_ptr<Bootstrap>& bootstrap = bootstrapFromLauncher(),
                       const CollectivesOptions& options = {});
  explicit Collectives(std::shared_ptr<Communicator> communicator, const CollectivesOptions& options = {});

  /// Waits for this rank's enqueued calls and replays to end, but not for other ranks to get here. Graphs may live on,
  /// but their calls then do nothing. Calls that are still queued in an open group are launched by its end.
  ~Collectives();
  Collectives(Collectives&&) noexcept;
  Collectives& operator=(Collectives&&) noexcept;

  void allReduce(const void* input, void* output, size_t count, DataType type, ReduceOp op = ReduceOp::Sum,
                 cudaStream_t stream = nullptr) {
    run({Collective::AllReduce, input, output, count, type, op, 0, stream});
  }
  void allGather(const void* input, void* output, size_t count, DataType type, cudaStream_t stream = nullptr) {
    run({Collective::AllGather, input, output, count, type, ReduceOp::NoOp, 0, stream});
  }
  void reduceScatter(const void* input, void* output, size_t count, DataType type, ReduceOp op = ReduceOp::Sum,
                     cudaStream_t stream = nullptr) {
    run({Collective::ReduceScatter, input, output, count, type, op, 0, stream});
  }
  void broadcast(const void* input, void* output, size_t count, DataType type, int root,
                 cudaStream_t stream = nullptr) {
    run({Collective::Broadcast, input, output, count, type, ReduceOp::NoOp, root, stream});
  }
  void reduce(const void* input, void* output, size_t count, DataType type, ReduceOp op, int root,
              cudaStream_t stream = nullptr) {
    run({Collective::Reduce, input, output, count, type, op, root, stream});
  }
  void allToAll(const void* input, void* output, size_t count, DataType type, cudaStream_t stream = nullptr) {
    run({Collective::AllToAll, input, output, count, type, ReduceOp::NoOp, 0, stream});
  }
  void gather(const void* input, void* output, size_t count, DataType type, int root, cudaStream_t stream = nullptr) {
    run({Collective::Gather, input, output, count, type, ReduceOp::NoOp, root, stream});
  }
  void scatter(const void* input, void* output, size_t count, DataType type, int root, cudaStream_t stream = nullptr) {
    run({Collective::Scatter, input, output, count, type, ReduceOp::NoOp, root, stream});
  }
  /// Later work on `stream` waits until every rank's stream has reached its barrier.
  void barrier(cudaStream_t stream = nullptr) {
    run({Collective::Barrier, nullptr, nullptr, 0, DataType::UInt8, ReduceOp::NoOp, 0, stream});
  }

  /// A sum over the ranks, a residual and an RMSNorm. Within one host that is one kernel for the usual rows.
  void allReduceRmsNorm(const RmsNormCall& call);

  /// An all-to-all whose parts differ in size. The arrays have an entry for each rank, in elements, and are read before
  /// the call returns. `sendCounts[j]` on rank i must equal `recvCounts[i]` on rank j.
  void allToAllV(const void* input, const size_t* sendCounts, const size_t* sendOffsets, void* output,
                 const size_t* recvCounts, const size_t* recvOffsets, DataType type, cudaStream_t stream = nullptr);

  /// Sends pair with the peer's receives in order, empty ones included, and each pair must agree on its size. A send
  /// may wait for its receive, so put those that depend on each other in one group, where all progress together. A
  /// send to this rank itself must share a group with its receive.
  void send(const void* buffer, size_t count, DataType type, int peer, cudaStream_t stream = nullptr);
  void recv(void* buffer, size_t count, DataType type, int peer, cudaStream_t stream = nullptr);

  /// Enqueues any collective, by the named algorithm if there is a name.
  void run(const CollectiveCall& call, std::string_view algorithm = {});

  /// The algorithm that run() would use: the named one, else the first in MSCCLPP_ALGORITHM that is for this
  /// collective, else as AlgorithmCollection::select. Throws if it cannot take the call.
  [[nodiscard]] std::shared_ptr<Algorithm> select(const CollectiveCall& call, std::string_view algorithm = {}) const;

  /// Waits for the stream, then checkError().
  void synchronize(cudaStream_t stream = nullptr) const;

  /// Throws the first fault that a kernel has recorded. Outputs are valid only if it does not throw after their stream
  /// has drained. A communicator never recovers, but shrink() makes a new one.
  void checkError() const;

  /// Ends this rank's running and later calls, replays and set-up, a blocked split() included, without help from the
  /// peers. Peers that need this rank get an error.
  void abort() noexcept;

  /// Ends this rank's running calls and replays as abort() does, but split() and shrink() still work. Later calls throw
  /// Error(InvalidUsage).
  void revoke() noexcept;

  /// Asks the other ranks whether they are there. It needs no call of theirs, and works after any failure.
  [[nodiscard]] RollCall rollCall() const;

  /// Drops `object` on a background thread once this rank's calls have ended, and returns at once. It is for memory
  /// whose release might wait for a kernel that is stuck. Any thread may call it.
  MSCCLPP_UNSTABLE void releaseWhenIdle(std::shared_ptr<void> object) const;

  /// Collective. The ranks of one non-negative `color` form a new communicator, in order of `key` and then of their
  /// rank here. NoColor gives nothing. The child is on this device, has this one's options unless others are given,
  /// and is independent of this one. It blocks, also inside a group; runAtGroupEnd() defers it.
  [[nodiscard]] std::optional<Collectives> split(int color, int key);
  [[nodiscard]] std::optional<Collectives> split(int color, int key, const CollectivesOptions& options);

  /// Collective over the ranks that are not `excluded`, which all name the same ones: a child as from split(), in which
  /// they keep their order. It needs nothing of the excluded ranks, and works after any failure but this rank's
  /// abort(). If calls may be waiting for them, revoke() first.
  [[nodiscard]] Collectives shrink(const std::vector<int>& excluded);
  [[nodiscard]] Collectives shrink(const std::vector<int>& excluded, const CollectivesOptions& options);

  [[nodiscard]] SequenceNumbers sequenceNumbers() const;

  /// Writes this rank's recent calls and pending waits to `directory`, or else to MSCCLPP_DUMP_DIR, for `mscclpp
  /// diagnose`. Returns the file's path. Any thread may call it, also while kernels are stuck.
  std::string dump(const std::string& directory = {}) const;  // NOLINT(modernize-use-nodiscard): it is for its effect.

  /// The name of the algorithm of the collective that was launched last, or empty before the first.
  [[nodiscard]] std::string lastAlgorithm() const;

  /// As given to the constructor.
  [[nodiscard]] const CollectivesOptions& options() const;

  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;
  [[nodiscard]] int device() const;
  [[nodiscard]] const std::shared_ptr<Communicator>& communicator() const;

  /// The built-in algorithms and those of the AlgorithmCollectionBuilder. All ranks must change it alike.
  [[nodiscard]] AlgorithmCollection& algorithms();

 private:
  struct MSCCLPP_HIDDEN Impl;
  std::unique_ptr<Impl> impl_;
};

MSCCLPP_NAMESPACE_END
