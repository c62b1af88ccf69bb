// SPDX-License-Identifier: MIT
#include "cli/bench/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <mscclpp/utils.hpp>
#include <mscclpp/version.hpp>
#include <nlohmann/json.hpp>

namespace mscclpp::cli {
namespace {

constexpr const char* Backend = OnEmulator ? "emulator" : "cuda";

/// What a reader must know before comparing these times with others.
std::vector<std::string> caveats(const Settings& settings, const Placement& placement) {
  if (OnEmulator) return {"These times come from the CPU emulator, and say nothing about a GPU."};
  std::vector<std::string> notes;
  if (placement.sharesDevices()) {
    notes.emplace_back("These times come from ranks that share a GPU, and say nothing about the links between GPUs.");
  }
  if (placement.takesTurns()) {
    notes.emplace_back(
        "This is slow: without MPS, processes get the GPU in turns, so each hop takes milliseconds. "
        "Start MPS, or let this command start the ranks with --ranks-as threads.");
  }
  if (!settings.graph) notes.emplace_back("Launching bounds the time of small eager calls; --graph removes that cost.");
  return notes;
}

struct Bandwidth {
  double algorithm;  ///< In GB/s.
  double bus;
};

Bandwidth bandwidthOf(const Row& row, int ranks) {
  const double algorithm = row.microseconds > 0 ? static_cast<double>(row.what.bytes) / row.microseconds / 1e3 : 0;
  return {algorithm, algorithm * row.what.layout->busFactor(ranks)};
}

class Table : public Report {
 public:
  Table(const Settings& settings, const Placement& placement) : settings_(settings), ranks_(placement.ranks) {
    fmt::print("Back end: {}\n", OnEmulator ? Backend : "CUDA, " + placement.deviceName);
    fmt::print("Ranks:    {}\n", describe(placement));
    fmt::print("Time:     per call on the slowest rank, median of {}, {}\n", plural(settings.rounds, "round", "rounds"),
               settings.graph ? "replayed from a graph" : "launched eagerly");
    for (const std::string& note : caveats(settings, placement)) fmt::print("Note:     {}\n", note);
    std::fflush(stdout);
  }

  void add(const Row& row) override {
    if (row.what.layout != layout_) startSection(*row.what.layout);
    fmt::print("{:>12}  {:<{}}", formatSize(row.what.bytes), row.algorithm, nameWidth());
    if (row.unsupported.empty()) {
      const Bandwidth bandwidth = bandwidthOf(row, ranks_);
      const std::string check =
          row.wrongElements == 0 ? "ok" : fmt::format("WRONG: {} elements, {}", row.wrongElements, row.firstWrong);
      fmt::print("{:>12.2f}{:>14.{}f}{:>14.{}f}  {}\n", row.microseconds, bandwidth.algorithm, Decimals, bandwidth.bus,
                 Decimals, check);
    } else {
      fmt::print("not run: {}\n", row.unsupported);
    }
    std::fflush(stdout);
  }

 private:
  static constexpr int Decimals = OnEmulator ? 4 : 2;

  [[nodiscard]] size_t nameWidth() const { return std::max<size_t>(settings_.algorithm.size() + 2, 28); }

  void startSection(const Layout& layout) {
    layout_ = &layout;
    std::string heading = layout.name();
    if (isRooted(layout.collective)) heading += fmt::format(", root {}", settings_.root);
    if (layout.hasData()) {
      heading += fmt::format(
          ", {}{}, {}{}", toString(settings_.type), reduces(layout.collective) ? " " + toString(settings_.op) : "",
          settings_.inPlaceFor(layout) ? "in place" : "out of place", settings_.window ? ", in a window" : "");
    }
    fmt::print("\n{}\n", heading);
    fmt::print("{:>12}  {:<{}}{:>12}{:>14}{:>14}  {}\n", "size", "algorithm", nameWidth(), "time (us)", "algbw (GB/s)",
               "busbw (GB/s)", "check");
  }

  const Settings& settings_;
  int ranks_;
  const Layout* layout_ = nullptr;
};

class JsonDocument : public Report {
 public:
  JsonDocument(const Settings& settings, const Placement& placement)
      : settings_(settings),
        ranks_(placement.ranks),
        document_({{"version", version()},
                   {"backend", Backend},
                   {"device", placement.deviceName},
                   {"ranks", placement.ranks},
                   {"processes", placement.processes},
                   {"devices", placement.devices},
                   {"hosts", placement.hosts},
                   {"mps", placement.mps},
                   {"graph", settings.graph},
                   {"in_place", settings.inPlace},
                   {"window", settings.window},
                   {"rounds", settings.rounds},
                   {"notes", caveats(settings, placement)},
                   {"rows", Json::array()}}) {}

  void add(const Row& row) override {
    const Collective collective = row.what.layout->collective;
    Json entry{{"collective", row.what.layout->name()},
               {"dtype", toString(settings_.type)},
               {"op", reduces(collective) ? Json(toString(settings_.op)) : Json()},
               {"root", isRooted(collective) ? Json(settings_.root) : Json()},
               {"in_place", settings_.inPlaceFor(*row.what.layout)},
               {"bytes", row.what.bytes},
               {"count", row.what.count},
               {"algorithm", row.algorithm}};
    if (row.unsupported.empty()) {
      const Bandwidth bandwidth = bandwidthOf(row, ranks_);
      entry.update({{"calls", row.calls},
                    {"time_us", row.microseconds},
                    {"algbw_gbps", bandwidth.algorithm},
                    {"busbw_gbps", bandwidth.bus},
                    {"check", row.wrongElements == 0 ? "ok" : "wrong"},
                    {"wrong_elements", row.wrongElements}});
      if (row.wrongElements != 0) entry["reason"] = row.firstWrong;
    } else {
      entry.update({{"check", "not run"}, {"reason", row.unsupported}});
    }
    document_["rows"].push_back(std::move(entry));
  }

  void finish() override {
    fmt::print("{}\n", document_.dump(2));
    std::fflush(stdout);
  }

 private:
  using Json = nlohmann::ordered_json;

  const Settings& settings_;
  int ranks_;
  Json document_;
};

}  // namespace

std::unique_ptr<Report> startReport(const Settings& settings, const Placement& placement) {
  if (settings.json) return std::make_unique<JsonDocument>(settings, placement);
  return std::make_unique<Table>(settings, placement);
}

}  // namespace mscclpp::cli
