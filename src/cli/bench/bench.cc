// SPDX-License-Identifier: MIT
#include "cli/bench/bench.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <mscclpp/topology.hpp>

#include "cli/bench/trial.hpp"

namespace mscclpp::cli {
namespace {

bool sameName(std::string_view left, std::string_view right) {
  const auto plain = [](unsigned char letter) { return letter == '-' ? '_' : std::tolower(letter); };
  return std::ranges::equal(left, right, {}, plain, plain);
}

struct Agenda {
  std::vector<const Layout*> layouts;
  std::string algorithm;
};

/// A named algorithm narrows the collectives down to its own.
Agenda chooseAgenda(const Settings& settings, const AlgorithmCollection& algorithms) {
  if (settings.algorithm.empty()) return {settings.layouts, ""};
  Agenda agenda;
  std::string known;
  for (const Layout* layout : settings.layouts) {
    for (const auto& algorithm : algorithms.getAllAlgorithms()) {
      if (algorithm->collective() != layout->name()) continue;
      known += (known.empty() ? "" : ", ") + algorithm->name();
      if (!sameName(algorithm->name(), settings.algorithm)) continue;
      agenda.layouts.push_back(layout);
      agenda.algorithm = algorithm->name();
    }
  }
  const bool anyWillDo = settings.layouts.size() == findLayouts("all").size();
  if (agenda.layouts.size() >= (anyWillDo ? 1 : settings.layouts.size())) return agenda;
  std::string collectives;
  for (const Layout* layout : settings.layouts) collectives += (collectives.empty() ? "" : " and ") + layout->name();
  refuse(fmt::format("'{}' is not an algorithm for {}; there are{}", settings.algorithm,
                     anyWillDo ? "any collective" : collectives, known.empty() ? " none" : ": " + known));
}

/// A plan reduces in an order of its own.
Samples samplesFor(const Layout& layout, const Agenda& agenda, const AlgorithmCollection& algorithms) {
  for (const auto& [name, algorithm] : algorithms.getAlgorithmsByCollective(layout.name())) {
    const bool mayRun = agenda.algorithm.empty() || agenda.algorithm == name;
    if (mayRun && algorithm->type() == AlgorithmType::DSL) return Samples::AnyOrder;
  }
  return Samples::ShowOrder;
}

ExitStatus benchOnRank(const Settings& settings, const std::shared_ptr<Bootstrap>& bootstrap) {
  if (settings.root < 0 || settings.root >= bootstrap->getNranks()) {
    refuse(fmt::format("--root {} is out of range for {} ranks", settings.root, bootstrap->getNranks()));
  }
  requireRanksForHosts(*bootstrap, settings.hosts);
  const CudaStreamWithFlags stream(cudaStreamNonBlocking);
  Collectives collectives(bootstrap, {.pretendedHost = bootstrap->getRank() * settings.hosts / bootstrap->getNranks()});
  const Agenda agenda = chooseAgenda(settings, collectives.algorithms());
  for (const Layout* layout : agenda.layouts) settings.requireFit(*layout);
  const auto topology = Topology::of(*collectives.communicator());
  const std::vector<int> hosts = hostsOfRanks(*collectives.communicator());
  const Placement placement = gatherPlacement(*bootstrap, topology->hosts());
  const std::unique_ptr<Report> report = bootstrap->getRank() == 0 ? startReport(settings, placement) : nullptr;

  bool measured = false;
  bool wrong = false;
  std::string unsupported;
  for (const Layout* layout : agenda.layouts) {
    Patterns patterns(settings.type, settings.opOf(*layout), hosts, stream,
                      samplesFor(*layout, agenda, collectives.algorithms()));
    for (const Case& what : settings.cases(*layout, placement.ranks)) {
      const Row row = runTrial({settings, collectives, agenda.algorithm, patterns, stream}, what);
      if (report) report->add(row);
      measured |= row.unsupported.empty();
      wrong |= row.wrongElements != 0;
      unsupported = row.unsupported;
    }
  }
  if (report) report->finish();
  bootstrap->barrier();
  if (!measured) refuse("nothing could run: " + unsupported);
  return wrong ? ExitStatus::Fault : ExitStatus::Good;
}

}  // namespace

ExitStatus runBench(const BenchArguments& arguments) {
  const Settings settings(arguments);
  return runJob(settings.job, [&](const auto& bootstrap) { return benchOnRank(settings, bootstrap); });
}

}  // namespace mscclpp::cli
