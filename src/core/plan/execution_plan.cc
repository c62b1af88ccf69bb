// SPDX-License-Identifier: MIT
#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <mscclpp/errors.hpp>
#include <mscclpp/execution_plan.hpp>
#include <system_error>

#include "core/plan/addresses.hpp"
#include "core/plan/limits.hpp"
#include "core/plan/load/loader.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace {

[[noreturn]] void refusePlan(const std::string& origin, const std::string& cause) {
  throw Error(fmt::format("{}: {}", origin, cause), ErrorCode::InvalidArgument);
}

/// Stops just past the limit, for the parser to refuse: the file may be a pipe, whose size nobody knows.
std::string readPlanFile(const std::string& path) {
  const auto refuseUnreadable = [&] { refusePlan(path, "cannot be read: " + std::generic_category().message(errno)); };
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) refuseUnreadable();
  constexpr size_t Piece = 1 << 16;
  std::string text;
  while (text.size() <= plan::limits::FileBytes && std::feof(file.get()) == 0) {
    const size_t start = text.size();
    text.resize(start + Piece);
    text.resize(start + std::fread(&text[start], 1, Piece, file.get()));
    if (std::ferror(file.get()) != 0) refuseUnreadable();
  }
  return text;
}

void checkRankOfPlan(const plan::Plan& plan, int rank) {
  if (rank >= 0 && static_cast<size_t>(rank) < plan.ranks.size()) return;
  refusePlan(plan.origin,
             fmt::format("$.gpus: the plan is for {} ranks, so it has no rank {}", plan.ranks.size(), rank));
}

}  // namespace

ExecutionPlan::ExecutionPlan(std::shared_ptr<const plan::Plan> typed, int rank) : plan_(std::move(typed)), rank_(rank) {
  if (rank != AnyRank) checkRankOfPlan(*plan_, rank);
}

ExecutionPlan::ExecutionPlan(const std::string& jsonPath, int rank)
    : ExecutionPlan(fromString(readPlanFile(jsonPath), rank, jsonPath)) {}

ExecutionPlan ExecutionPlan::fromString(std::string_view json, int rank, const std::string& origin) {
  return {std::make_shared<const plan::Plan>(plan::loadPlan(json, origin)), rank};
}

std::string ExecutionPlan::name() const { return plan_->name; }
std::string ExecutionPlan::collective() const { return plan_->collective; }
std::string ExecutionPlan::origin() const { return plan_->origin; }
bool ExecutionPlan::isInPlace() const { return plan_->inPlace; }
size_t ExecutionPlan::minMessageSize() const { return plan_->minMessageSize; }
size_t ExecutionPlan::maxMessageSize() const { return plan_->maxMessageSize; }
int ExecutionPlan::ranks() const { return static_cast<int>(plan_->ranks.size()); }

PlanSizes ExecutionPlan::sizes() const {
  const size_t chunks = plan::messageChunks(*plan_);
  return {chunks * plan_->smallestChunk, chunks * plan_->largestChunk, chunks * plan_->alignment};
}

PlanLayout ExecutionPlan::layout(size_t messageSize, int rank) const {
  checkRankOfPlan(*plan_, rank);
  const plan::ChunkSize chunk = plan::chunkSizeOf(*plan_, messageSize);
  if (!chunk.refusal.empty()) refusePlan(plan_->origin, chunk.refusal);
  return {chunk.bytes * plan_->inputChunks, chunk.bytes * plan_->outputChunks,
          plan::offsetInPlace(*plan_, plan::BufferKind::Input, rank, chunk.bytes),
          plan::offsetInPlace(*plan_, plan::BufferKind::Output, rank, chunk.bytes)};
}

MSCCLPP_NAMESPACE_END
