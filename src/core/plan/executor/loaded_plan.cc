// SPDX-License-Identifier: MIT
#include "core/plan/executor/loaded_plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <mscclpp/builtin/warps.hpp>
#include <mscclpp/detail/window_registry.hpp>
#include <optional>

#include "core/algorithm/call_terms.hpp"
#include "core/plan/executor/kernels.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace execution {

using plan::BufferKind;

/// One call: where its buffers go, and its kernels.
class LoadedPlan::Launch {
 public:
  Launch(const LoadedPlan& owner, Communicator& comm, const Instance& instance, const PlanCall& call, uint64_t chunk)
      : owner_(owner),
        plan_(*owner.plan_),
        instance_(instance),
        call_(call),
        rank_(comm.bootstrap()->getRank()),
        chunk_(chunk),
        op_(owner.needs_.opFor(plan_, call.op)),
        arena_(instance.arena.at(rank_)),
        agreed_(plan_.fingerprint ^ chunk) {
    bind(comm, 0, homeOfFirstRegion());
    bind(comm, 1, usersBuffer(BufferKind::Output));
  }

  /// A plan without a contract may read its output and write its input.
  void enqueue(int threads) const {
    PlanLaunch arguments = describe();
    const bool scales = op_ == ReduceOp::PreMulSum;
    const bool divides = op_ == ReduceOp::Average && !owner_.needs_.reductions.empty();
    arguments.divisor = divides ? static_cast<int>(plan_.ranks.size()) : 1;
    arguments.results[0] = copyOf(BufferKind::Output, false, arguments.divisor != 1);
    const auto stage = [&](const Copy& copy) {
      if (copy.bytes != 0) launchStaging({copy, call_.type, op_, call_.scalar, arguments.ticket.faults}, call_.stream);
    };
    stage(copyOf(BufferKind::Input, true, scales));
    if (plan_.contract == plan::Contract::None) {
      stage(copyOf(BufferKind::Output, true, false));
      arguments.results[1] = copyOf(BufferKind::Input, false, false);
    }
    launchPlan(arguments, {instance_.plain.blocks, threads}, call_.stream, owner_.overlaps_);
  }

 private:
  [[nodiscard]] char* usersBuffer(BufferKind buffer) const {
    return static_cast<char*>(buffer == BufferKind::Input ? const_cast<void*>(call_.input) : call_.output);
  }

  [[nodiscard]] uint64_t offsetOf(BufferKind buffer) const { return plan::offsetInPlace(plan_, buffer, rank_, chunk_); }

  /// Where in the user's memory the plan could work on the input, which in place includes the output.
  [[nodiscard]] std::optional<char*> homeOfFirstRegion() const {
    const Overlap overlap(plan_, call_, chunk_, rank_);
    if (!plan_.inPlace) {
      if (!overlap.suitsPlan || op_ == ReduceOp::PreMulSum || owner_.needs_.regions[0].spoiled) return std::nullopt;
      return usersBuffer(BufferKind::Input);
    }
    const bool outputHoldsBoth = plan_.outputChunks >= plan_.inputChunks;
    if (!overlap.suitsPlan && (overlap.exists || !outputHoldsBoth)) return std::nullopt;
    return usersBuffer(outputHoldsBoth ? BufferKind::Output : BufferKind::Input);
  }

  [[nodiscard]] Window windowAround(const Region& region, const char* start) const {
    if (chunk_ == 0) return {};
    Window window = owner_.windows_->find(start, region.chunks * chunk_);
    return !window || !region.byProxy || owner_.ports_->service().memoryOf(window) != nullptr ? window : Window();
  }

  /// The ranks must agree on each window that peers reach, and the arena stands in for one.
  void bind(Communicator& comm, size_t index, std::optional<char*> home) {
    const Region& region = owner_.needs_.regions.at(index);
    Binding& binding = bindings_.at(index);
    if (home && !region.isShared()) {
      binding.data = *home;
      return;
    }
    const Window& window = windows_.at(index) = home ? windowAround(region, *home) : Window();
    if (region.byPeers) agreed_ = (agreed_ ^ agreed_ >> 32U ^ (window ? window.id() + 1 : 0)) * 0x9E3779B97F4A7C15ULL;
    if (home && window) {
      detail::LaunchNeeds::of(comm)->keepAlive(window.resources());
      binding = {*home, window.deviceHandle().parts, static_cast<uint64_t>(*home - static_cast<char*>(window.data())),
                 region.byProxy ? owner_.ports_->service().memoryOf(window)->first() : 0};
      return;
    }
    const ArenaLayout& layout = instance_.arena.layout();
    const uint64_t offset = layout.staging.at(index);
    binding = {arena_ + offset, reinterpret_cast<const detail::WindowPart*>(arena_ + layout.parts), offset,
               instance_.arena.firstPortMemory()};
  }

  /// False if the switch does not reach one of the buffers.
  [[nodiscard]] bool findViews(std::array<char*, MostSwitchViews>& addresses) const {
    auto* address = addresses.begin();
    for (const auto& [members, region] : owner_.needs_.switchViews[rank_]) {
      const Window& window = windows_.at(region);
      const uint64_t offset = bindings_.at(region).offset;
      const uint64_t bytes = owner_.needs_.regions.at(region).chunks * chunk_;
      *address = window ? owner_.switchWindows_->find(window, members, offset, bytes)
                        : instance_.arena.multicast(members) + offset;
      if (*address++ == nullptr) return false;
    }
    return true;
  }

  /// None where the plan works in the user's own buffer, unless the copy changes the elements.
  [[nodiscard]] Copy copyOf(BufferKind buffer, bool isInbound, bool changesElements) const {
    const uint64_t bytes = chunk_ * (buffer == BufferKind::Input ? plan_.inputChunks : plan_.outputChunks);
    char* users = usersBuffer(buffer);
    char* plans = bindings_.at(placeOf(plan_, buffer, 0, 0).region).data + offsetOf(buffer);
    if (users == plans && !changesElements) return {};
    return isInbound ? Copy{plans, users, bytes} : Copy{users, plans, bytes};
  }

  /// Ranks may differ in this: both programs mean the same.
  [[nodiscard]] bool suitsSwitch(DataType type, ReduceOp op) const {
    const bool isFloat = type == DataType::BFloat16 || type == DataType::Float16 || type == DataType::Float32;
    const uint64_t bits = chunk_ | owner_.needs_.cutBytes | reinterpret_cast<uintptr_t>(bindings_[0].data) |
                          reinterpret_cast<uintptr_t>(bindings_[1].data);
    return instance_.throughSwitch.cells && isFloat && op == ReduceOp::Sum && bits % builtin::VectorBytes == 0;
  }

  [[nodiscard]] uint64_t largerBytes() const { return chunk_ * std::max(plan_.inputChunks, plan_.outputChunks); }

  /// A proxy's copies may need multiprocessors too, so a plan with ports lets no kernel in beside it.
  [[nodiscard]] bool isShort() const {
    constexpr uint64_t MostBytes = 16 << 20;
    return owner_.needs_.portChannels == 0 && owner_.hasPeerAtomics_ && largerBytes() <= MostBytes;
  }

  [[nodiscard]] PlanLaunch describe() const {
    // A plan that reduces nothing takes the kernel of float sums, which is leaner than the one for any type.
    const bool combines = !owner_.needs_.reductions.empty();
    const DataType type = combines ? call_.type : DataType::Float32;
    const ReduceOp op = !combines || op_ == ReduceOp::Average || op_ == ReduceOp::PreMulSum ? ReduceOp::Sum : op_;
    std::array<char*, MostSwitchViews> views{};
    const LoadedProgram& program =
        suitsSwitch(type, op) && findViews(views) ? instance_.throughSwitch : instance_.plain;

    CollectiveCall named{.collective = collectiveNamed(plan_.collective), .type = call_.type};
    const CallSummary summary{
        .collective = named.collective,
        .count = countOfMessage(named, chunk_ * plan_.inputChunks, static_cast<int>(plan_.ranks.size())),
        .type = call_.type,
        .op = op_,
        .algorithm = owner_.algorithmId_,
        .blocks = owner_.needs_.blocks,
        .extra = agreed_ ^ agreed_ >> detail::CallDigest::PayloadBits};
    const ArenaLayout& layout = instance_.arena.layout();
    const bool usesSwitch = instance_.throughSwitch.cells != nullptr;
    PlanLaunch launch{.ticket = owner_.board_->ticket(summary),
                      .geometry = plan::geometryOf(plan_, chunk_),
                      .program = program.cells.get(),
                      .firstPageCells = program.firstPageCells,
                      .usesSwitch = usesSwitch,
                      .isShort = isShort(),
                      .isVeryShort = largerBytes() <= (2 << 20),
                      .isDirect = program.isDirect && !usesSwitch && largerBytes() <= INT32_MAX,
                      .type = type,
                      .op = op,
                      .header = reinterpret_cast<ArenaHeader*>(arena_),
                      .arenas = reinterpret_cast<const detail::WindowPart*>(arena_ + layout.parts),
                      .packets = arena_ + layout.digests,
                      .packetHalfBytes = layout.packetHalfBytes,
                      .secondScratchHalf = layout.secondScratchHalf,
                      .buffers = {bindings_[0], bindings_[1]}};
    std::ranges::copy(views, launch.multicast);
    return launch;
  }

  const LoadedPlan& owner_;
  const plan::Plan& plan_;
  const Instance& instance_;
  const PlanCall& call_;
  int rank_;
  uint64_t chunk_;
  ReduceOp op_;
  char* arena_;
  uint64_t agreed_;  ///< What the ranks must agree on besides the call itself.
  std::array<Binding, 2> bindings_{};
  std::array<Window, 2> windows_;  ///< Empty unless the plan works in one.
};

void LoadedPlan::launch(Communicator& comm, const PlanCall& call, int threads) {
  const uint64_t chunk = plan::chunkSizeOf(*plan_, call.inputBytes, call.outputBytes).bytes;
  const Instance& instance = instanceFor(comm, SizeClass::of(*plan_, chunk));
  Launch(*this, comm, instance, call, chunk).enqueue(threads);
}

/// Once the ranks have met here, all have launched their earlier calls. So no allocation that waits for a kernel can
/// hold up a rank that the kernel waits for.
void LoadedPlan::requireSameSetUp(Bootstrap& bootstrap, SizeClass size) const {
  struct SetUp {
    uint64_t fingerprint;
    SizeClass size;
  };
  std::vector all(bootstrap.getNranks(), SetUp{plan_->fingerprint, size});
  bootstrap.allGather(all.data(), sizeof(SetUp));
  for (size_t rank = 1; rank < all.size(); ++rank) {
    const bool samePlan = all[rank].fingerprint == all[0].fingerprint;
    if (samePlan && all[rank].size == all[0].size) continue;
    throw Error(fmt::format("the ranks disagree on a call of {}: ranks 0 and {} have different {}", plan_->name, rank,
                            samePlan ? "sizes" : "plans"),
                ErrorCode::InvalidUsage);
  }
}

const LoadedPlan::Instance& LoadedPlan::instanceFor(Communicator& comm, SizeClass size) {
  if (const auto found = instances_.find(size); found != instances_.end()) return found->second;
  const AvoidCudaGraphCaptureGuard guard;
  requireSameSetUp(*comm.bootstrap(), size);
  context_ = comm.context();
  algorithmId_ = context_->algorithmId(plan_->name);
  board_ = CallBoard::of(comm);
  overlaps_ = needs_.portChannels == 0 && interpreterCanOverlap();
  windows_ = detail::WindowRegistry::of(comm);
  if (needs_.portChannels != 0 && !ports_) ports_ = std::make_unique<Ports>(comm, *plan_);

  Instance instance{Arena(comm, *plan_, needs_, size, ports_.get())};
  switchWindows_ = SwitchWindows::of(comm);
  for (const std::vector<SwitchView>& views : needs_.switchViews) {
    for (const SwitchView& view : views) switchWindows_->bindAll(comm, view.members);
  }
  comm.bootstrap()->together([&] {
    const auto topology = Topology::of(comm);
    const std::vector<Ports::Channel> channels = ports_ ? ports_->channels() : std::vector<Ports::Channel>();
    const auto load = [&](bool usesSwitch) {
      const Program program = compile({*plan_, needs_, *topology, instance.arena, channels, usesSwitch});
      const GpuBuffer<CellSource> cells(program.cells.size());
      gpuMemcpy(cells.data(), program.cells.data(), program.cells.size(), cudaMemcpyHostToDevice);
      return LoadedProgram{cells.memory(), program.firstPageCells, program.blocks, program.isDirect};
    };
    instance.plain = load(false);
    if (!needs_.switchGroups.empty()) instance.throughSwitch = load(true);
  });
  return instances_.emplace(size, std::move(instance)).first->second;
}

}  // namespace execution
MSCCLPP_NAMESPACE_END
