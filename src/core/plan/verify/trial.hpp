// SPDX-License-Identifier: MIT
// The examination of a plan at one size.
#pragma once

#include "core/plan/addresses.hpp"
#include "core/plan/program.hpp"
#include "core/plan/verify/budget.hpp"
#include "core/plan/verify/findings.hpp"
#include "core/plan/verify/intervals.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace plan {

struct TrialSize {
  uint64_t chunk = 0;
  uint64_t passesAtOnce = 1;  ///< Pipelines run with units this many times their own.
};

struct TrialSizes {
  std::vector<TrialSize> sizes;  ///< The most telling first.
  bool complete = true;          ///< False if groups can be cut in too many ways to list.
};

/// The sizes that stand for the plan's whole range.
TrialSizes chooseSizes(const Program& program);

/// One execution of an operation within a launch.
struct Step {
  int site = 0;
  uint32_t pass = 0;

  auto operator<=>(const Step&) const = default;
};

struct Trial {
  const Program& program;
  Geometry geometry;
  uint64_t passesAtOnce;
  Budget& budget;
  Findings& findings;

  [[nodiscard]] const Plan& plan() const { return program.plan; }
  [[nodiscard]] const Site& siteOf(Step step) const { return program.sites[step.site]; }
  [[nodiscard]] const Operation& operationOf(Step step) const { return *siteOf(step).operation; }

  [[nodiscard]] uint64_t unitOf(const Operation& pipeline) const {
    return std::min(pipeline.unitBytes, (UINT64_MAX / 2) / passesAtOnce) * passesAtOnce;
  }

  [[nodiscard]] uint64_t passesOf(const Operation& pipeline) const {
    return plan::passesOf(geometry.chunk, pipeline.pipelineChunks, unitOf(pipeline));
  }

  /// From the start of the operand's buffer or scratch half.
  [[nodiscard]] Interval bytesOf(Step step, const Operand& operand) const {
    const Site& site = siteOf(step);
    ByteRange range = rangeOf(geometry, operand, site.operation->slice);
    if (site.pipeline != nullptr && !usesPackets(site.operation->code)) {
      range = rangeInPass(range, step.pass, unitOf(*site.pipeline),
                          operand.buffer == BufferKind::Scratch ? geometry.window : 0);
    }
    return {static_cast<int64_t>(range.offset), static_cast<int64_t>(range.offset + range.length)};
  }

  [[nodiscard]] PlanPlace placeOf(Step step, std::string detail) const {
    if (siteOf(step).pipeline != nullptr) detail += ", in pass " + std::to_string(step.pass * passesAtOnce);
    return program.placeOf(step.site, std::move(detail));
  }

  void report(FindingKind kind, std::string summary, std::vector<PlanPlace> places) const {
    findings.add(kind, geometry.chunk * messageChunks(plan()), std::move(summary), std::move(places));
  }
};

}  // namespace plan
MSCCLPP_NAMESPACE_END
