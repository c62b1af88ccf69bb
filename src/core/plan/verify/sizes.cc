// SPDX-License-Identifier: MIT
// Which sizes the verifier examines. docs/plan_verifier.md has the argument that they cover the range.
#include <algorithm>
#include <map>
#include <numeric>

#include "core/plan/verify/trial.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {
namespace {

constexpr uint64_t MostCutsToCompute = 1 << 24;
constexpr uint64_t MostCreditsInARow = 64;
constexpr uint64_t FewestPassesInAWindow = 16;

/// The start of slice `member` of `members` in an operand of `chunks` chunks.
struct Cut {
  uint64_t chunks;
  uint64_t members;
  uint64_t member;

  auto operator<=>(const Cut&) const = default;
};

/// A length of `chunks` chunks over `members`, which a pipeline works through in units of `unit` bytes.
struct Stretch {
  uint64_t unit;
  uint64_t chunks;
  uint64_t members;

  auto operator<=>(const Stretch&) const = default;
};

class SizeChooser {
 public:
  explicit SizeChooser(const Program& program) : program_(program), plan_(program.plan) {
    for (const Site& site : program.sites) {
      const Operation& operation = *site.operation;
      if (operation.code == OpCode::Pipeline) loops_.insert({operation.unitBytes, operation.pipelineChunks, 1});
      for (const auto* operands : {&operation.sources, &operation.destinations}) {
        for (const Operand& operand : *operands) survey(site, operand);
      }
    }
  }

  TrialSizes choose() {
    horizon_ = passesToSeeEverything();
    const std::vector<uint64_t> cutSizes = sizesForCuts();
    add(cutSizes.back());
    if (!loops_.empty()) {
      addSizeThatUpsetsACounter();
      add(0);
      addSizesForPasses();
      addSizesForWindows();
    }
    for (const uint64_t chunk : cutSizes) add(chunk);
    return std::move(result_);
  }

 private:
  void survey(const Site& site, const Operand& operand) {
    const Slice slice = site.operation->slice;
    if (slice.size > 1) {
      cuts_.insert({operand.size, slice.size, slice.member});
      cuts_.insert({operand.size, slice.size, slice.member + 1});
    }
    const bool inScratch = operand.buffer == BufferKind::Scratch;
    if (inScratch) (operand.packets ? hasPackets_ : hasPlainScratch_) = true;
    if (site.pipeline == nullptr || usesPackets(site.operation->code)) return;
    const Stretch stretch{site.pipeline->unitBytes, operand.size, slice.size};
    stretches_.insert(stretch);
    if (inScratch && plan_.fixedScratch) windowed_.insert(stretch);
  }

  /// Where each cut falls for chunks of `granules`: in which chunk, and in which order with all others within a chunk.
  [[nodiscard]] std::vector<uint64_t> arrangement(uint64_t granules) const {
    std::vector<uint64_t> points;
    for (const Cut& point : cuts_) {
      points.push_back(cut(point.chunks * granules, 1, point.member, point.members));
      if (hasPackets_ && hasPlainScratch_) points.push_back(2 * points.back());
    }
    std::vector<uint64_t> offsets = {0};
    for (const uint64_t point : points) offsets.push_back(point % granules);
    std::sort(offsets.begin(), offsets.end());
    offsets.erase(std::unique(offsets.begin(), offsets.end()), offsets.end());
    for (uint64_t& point : points) {
      const auto order = std::lower_bound(offsets.begin(), offsets.end(), point % granules) - offsets.begin();
      point = point / granules << 32 | static_cast<uint64_t>(order);
    }
    return points;
  }

  /// The smallest chunk of each arrangement, ascending. A cut of g lies at most g / 4 granules past its exact fraction,
  /// by an amount that repeats every g. So once different fractions are further apart than that, arrangements repeat.
  std::vector<uint64_t> sizesForCuts() {
    std::set<uint64_t> groups = {1};
    for (const Cut& point : cuts_) groups.insert(point.members);
    uint64_t period = 1;
    uint64_t finest = 1;
    for (const uint64_t group : groups) {
      period = std::min(std::lcm(period, group), MostCutsToCompute);
      for (const uint64_t other : groups) finest = std::max(finest, std::lcm(group, other));
    }
    const uint64_t first = std::max<uint64_t>(plan_.smallestChunk / plan_.alignment, 1);
    const uint64_t settled = std::max(first, finest * *groups.rbegin() / 2 + 1);
    uint64_t last = std::max(first, std::min(settled + period - 1, plan_.largestChunk / plan_.alignment));
    if (const uint64_t affordable = first + MostCutsToCompute / (cuts_.size() + 1); last > affordable) {
      result_.complete = false;
      last = affordable;
    }
    std::set<std::vector<uint64_t>> seen;
    std::vector<uint64_t> chunks;
    for (uint64_t granules = first; granules <= last; ++granules) {
      if (seen.insert(arrangement(granules)).second) chunks.push_back(granules * plan_.alignment);
    }
    return chunks;
  }

  /// Enough to use up every credit: a semaphore's initial value, or a signal from outside a pipeline to a wait in one.
  [[nodiscard]] uint64_t passesToSeeEverything() const {
    std::vector<int64_t> credits = program_.initialCounts;
    std::vector<bool> awaited(credits.size());
    for (const Site& site : program_.sites) {
      const bool raises = site.pipeline == nullptr && raisesCounters(site.operation->code);
      const bool awaits = site.pipeline != nullptr && awaitsCounters(site.operation->code);
      for (int entry = 0; (raises || awaits) && entry < entriesOf(*site.operation); ++entry) {
        if (raises) ++credits[program_.counterAt(site, entry)];
        if (awaits) awaited[program_.counterAt(site, entry)] = true;
      }
    }
    uint64_t most = 0;
    uint64_t all = 0;
    for (size_t counter = 0; counter < credits.size(); ++counter) {
      if (!awaited[counter]) continue;
      most = std::max<uint64_t>(most, credits[counter]);
      all += credits[counter];
    }
    return std::max(most, std::min(all, MostCreditsInARow)) + 4;
  }

  /// The largest chunk whose stretch ends within `bytes`.
  [[nodiscard]] uint64_t chunkFor(const Stretch& stretch, uint64_t bytes) const {
    return std::min(bytes, MaxBufferBytes) * stretch.members / stretch.chunks / plan_.alignment * plan_.alignment;
  }

  void addSizesForPasses() {
    std::set<uint64_t> chunks;
    for (const auto* stretches : {&loops_, &stretches_}) {
      for (const Stretch& stretch : *stretches) {
        const uint64_t first = plan_.smallestChunk * stretch.chunks / stretch.members / stretch.unit;
        for (const uint64_t passes : {first + 1, first + 2}) {
          chunks.insert(chunkFor(stretch, passes * stretch.unit));
          chunks.insert(chunkFor(stretch, passes * stretch.unit) + plan_.alignment);
        }
      }
    }
    for (const Stretch& loop : loops_) {
      const uint64_t passes =
          std::min(plan_.smallestChunk * loop.chunks / loop.unit + horizon_ - 1, MaxBufferBytes / loop.unit);
      chunks.insert(chunkFor(loop, passes * loop.unit) + plan_.alignment);
    }
    for (const uint64_t chunk : chunks) add(chunk);
  }

  /// Sizes on both sides of where a loop gains a pass: the first few in the range, then ever further apart.
  [[nodiscard]] std::set<uint64_t> sizesWherePassesChange() const {
    std::set<uint64_t> chunks = {plan_.smallestChunk, plan_.largestChunk};
    for (const Stretch& loop : loops_) {
      const uint64_t first = plan_.smallestChunk * loop.chunks / loop.unit;
      for (uint64_t more = 0; first + more <= MaxBufferBytes / loop.unit; more += 1 + more / 4) {
        const uint64_t chunk = chunkFor(loop, (first + more) * loop.unit);
        for (const uint64_t near : {chunk, chunk + plan_.alignment}) {
          chunks.insert(std::clamp(near, plan_.smallestChunk, plan_.largestChunk));
        }
      }
    }
    return chunks;
  }

  /// Signals and waits match by exact numbers of passes, which coarsening would blur. So they are counted here, and
  /// the smallest size at which they differ is examined pass by pass.
  void addSizeThatUpsetsACounter() {
    using Surplus = std::map<Stretch, int64_t>;  // Of signals in a pass, by loop. The empty Stretch is no loop.
    std::map<int, Surplus> byCounter;
    for (const Site& site : program_.sites) {
      const bool raises = raisesCounters(site.operation->code);
      if (!raises && !awaitsCounters(site.operation->code)) continue;
      const Stretch loop =
          site.pipeline != nullptr ? Stretch{site.pipeline->unitBytes, site.pipeline->pipelineChunks, 1} : Stretch{};
      for (int entry = 0; entry < entriesOf(*site.operation); ++entry) {
        byCounter[program_.counterAt(site, entry)][loop] += raises ? 1 : -1;
      }
    }
    std::set<Surplus> surpluses;
    for (auto& [counter, surplus] : byCounter) {
      std::erase_if(surplus, [](const auto& term) { return term.second == 0; });
      if (!surplus.empty()) surpluses.insert(surplus);
    }
    if (surpluses.empty()) return;
    for (const uint64_t chunk : sizesWherePassesChange()) {
      for (const Surplus& surplus : surpluses) {
        uint64_t total = 0;  // It may wrap: only zero matters.
        for (const auto& [loop, signals] : surplus) {
          total += static_cast<uint64_t>(signals) * (loop.unit == 0 ? 1 : passesOf(chunk, loop.chunks, loop.unit));
        }
        if (total == 0) continue;
        added_.insert(chunk);
        result_.sizes.push_back({chunk, 1});
        return;
      }
    }
  }

  /// Each operand in fixed scratch wraps around, and goes on for a pass and a bit.
  void addSizesForWindows() {
    for (const Stretch& stretch : windowed_) {
      const uint64_t window = windowOf(plan_);
      const uint64_t passesAtOnce = coarsening(chunkFor(stretch, window));
      const uint64_t chunk = chunkFor(stretch, window + stretch.unit * passesAtOnce) + plan_.alignment;
      if (chunkFor(stretch, window) < plan_.largestChunk) add(chunk, passesAtOnce);
    }
  }

  /// How many passes can count as one while every pipeline, and every window that wraps, keeps enough of them. A unit
  /// that divides the window still does so afterwards.
  [[nodiscard]] uint64_t coarsening(uint64_t chunk) const {
    if (loops_.empty()) return 1;
    const uint64_t window = windowed_.empty() ? 0 : windowOf(plan_);
    const uint64_t enough = std::max(horizon_ + plan_.ranks.size(), FewestPassesInAWindow);
    uint64_t most = UINT64_MAX;
    uint64_t common = 0;
    for (const Stretch& loop : loops_) {
      most = std::min(most, chunk * loop.chunks / loop.unit / enough);
      if (window == 0) continue;
      most = std::min(most, window / loop.unit / enough);
      if (window % loop.unit == 0) common = std::gcd(common, window / loop.unit);
    }
    while (most > 1 && common % most != 0) --most;
    return std::max<uint64_t>(most, 1);
  }

  void add(uint64_t chunk, uint64_t passesAtOnce = 0) {
    chunk = std::clamp(chunk, plan_.smallestChunk, plan_.largestChunk);
    if (added_.insert(chunk).second) {
      result_.sizes.push_back({chunk, std::max(passesAtOnce, coarsening(chunk))});
    }
  }

  const Program& program_;
  const Plan& plan_;
  std::set<Cut> cuts_;
  std::set<Stretch> loops_;      ///< Those that decide how many passes there are.
  std::set<Stretch> stretches_;  ///< Those of operands.
  std::set<Stretch> windowed_;   ///< Those of operands in fixed scratch.
  bool hasPackets_ = false;
  bool hasPlainScratch_ = false;
  uint64_t horizon_ = 0;
  std::set<uint64_t> added_;
  TrialSizes result_;
};

}  // namespace

TrialSizes chooseSizes(const Program& program) { return SizeChooser(program).choose(); }

}  // namespace plan
MSCCLPP_NAMESPACE_END
