// SPDX-License-Identifier: MIT
#include "cli/stress/stress.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cstdio>
#include <mscclpp/utils.hpp>

#include "cli/job/devices.hpp"
#include "cli/job/shared_memory.hpp"
#include "cli/stress/ordeal.hpp"

namespace mscclpp::cli {
namespace {

constexpr size_t LargestStressBytes = size_t{1} << 30U;

uint64_t readSeed(const std::string& text) {
  if (text.empty()) {
    uint32_t random = 0;
    detail::fillRandom(&random, sizeof(random));
    return random;
  }
  uint64_t seed = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
  if (error != std::errc() || stop != text.data() + text.size()) {
    refuse(fmt::format("--seed must be a whole number from 0 to 2^64 - 1, not '{}'", text));
  }
  return seed;
}

std::string quoteForShell(const std::string& word) {
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return quoted + "'";
}

std::string repeatingCommand(const StressArguments& arguments, const OrdealSettings& settings, int ranks) {
  std::string command = fmt::format("{} stress --seed {} --ranks {} --calls {} --max-bytes {}", ProgramName,
                                    settings.seed, ranks, settings.calls, settings.maxBytes);
  if (settings.hosts != 1) command += fmt::format(" --hosts {}", settings.hosts);
  if (!settings.capturesGraphs) command += " --no-graphs";
  if (arguments.job.kind)
    command += arguments.job.kind == RankKind::Threads ? " --ranks-as threads" : " --ranks-as processes";
  for (const std::string& library : arguments.libraries) command += " --load " + quoteForShell(library);
  return command;
}

}  // namespace

ExitStatus runStress(const StressArguments& arguments) {
  const OrdealSettings proposed{readSeed(arguments.seed), arguments.calls, arguments.hosts,
                                parseSize(arguments.maxBytes), !arguments.avoidsGraphs};
  if (proposed.maxBytes == 0 || proposed.maxBytes > LargestStressBytes) {
    refuse(fmt::format("--max-bytes must be from 1 B to {}, not {}", formatSize(LargestStressBytes),
                       formatSize(proposed.maxBytes)));
  }
  for (const std::string& library : arguments.libraries) loadAlgorithms(library);

  // Rank 0 fills this in, and this process prints it, even if that rank has crashed.
  struct Started {
    OrdealSettings settings;
    int ranks;
  };
  const auto started = makeSharedWithChildren<Started>();
  const auto sayHowToRepeat = [&] {
    if (started->ranks == 0) return;
    fmt::print("Repeat:   {}\n", repeatingCommand(arguments, started->settings, started->ranks));
  };
  try {
    const ExitStatus status = runJob(arguments.job, [&](const std::shared_ptr<Bootstrap>& bootstrap) {
      // Under a launcher, each process has drawn a seed.
      std::vector<OrdealSettings> all(bootstrap->getNranks(), proposed);
      bootstrap->allGather(all.data(), sizeof(OrdealSettings));
      requireRanksForHosts(*bootstrap, all[0].hosts);
      if (bootstrap->getRank() == 0) {
        *started = {all[0], bootstrap->getNranks()};
        fmt::print("Seed:     {}\n", all[0].seed);
        std::fflush(stdout);
      }
      return runOrdeal(all[0], bootstrap);
    });
    if (status == ExitStatus::Fault) sayHowToRepeat();
    return status;
  } catch (const std::exception&) {
    sayHowToRepeat();
    throw;
  }
}

}  // namespace mscclpp::cli
