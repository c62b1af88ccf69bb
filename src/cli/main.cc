// SPDX-License-Identifier: MIT
// The grammar of the command line. CLI11 is slow to compile, so no other file includes it.
#include <CLI/CLI.hpp>
#include <mscclpp/env.hpp>
#include <mscclpp/version.hpp>

#include "cli/bench/bench.hpp"
#include "cli/diagnose/diagnose.hpp"
#include "cli/doctor/doctor.hpp"
#include "cli/outcome.hpp"
#include "cli/plan/inspect.hpp"
#include "cli/plan/run.hpp"
#include "cli/stress/stress.hpp"
#include "cli/tune/explain.hpp"
#include "cli/tune/tune.hpp"

namespace mscclpp::cli {
namespace {

/// The subcommand that was chosen, bound to its arguments.
using Action = std::function<ExitStatus()>;

template <typename Arguments>
void bindAction(CLI::App& command, Action& action, ExitStatus (*run)(const Arguments&),
                const std::shared_ptr<Arguments>& arguments) {
  command.callback([&action, run, arguments] { action = [run, arguments] { return run(*arguments); }; });
}

void addJobOptions(CLI::App& command, JobOptions& job, int mostRanks = MaxLocalRanks) {
  command
      .add_option("-n,--ranks", job.ranks,
                  OnEmulator ? "Ranks to start on this machine (default: 4)"
                             : "Ranks to start on this machine (default: one for each GPU, or 8 on a single GPU)")
      ->check(CLI::Range(1, mostRanks).description(""));
  const std::map<std::string, RankKind> kinds{{"threads", RankKind::Threads}, {"processes", RankKind::Processes}};
  command
      .add_option_function<std::string>(
          "--ranks-as", [&job, kinds](const std::string& name) { job.kind = kinds.at(name); },
          "Default: processes, unless they would share a GPU without MPS")
      ->transform(CLI::IsMember(kinds, CLI::ignore_case));
}

CLI::Validator positiveNumber() { return CLI::Range(1, 1'000'000).description(""); }

CLI::Option* addHosts(CLI::App& command, int& hosts) {
  return command.add_option("--hosts", hosts, "Pretend that the ranks are on this many hosts, joined by the network")
      ->check(positiveNumber());
}

CLI::Option* addLoad(CLI::App& command, std::vector<std::string>& libraries) {
  return command.add_option("--load", libraries, "A shared library that adds algorithms of your own")
      ->allow_extra_args(false);
}

void addBench(CLI::App& app, Action& action) {
  auto arguments = std::make_shared<BenchArguments>();
  CLI::App& bench = *app.add_subcommand("bench", "Time collectives, and check their results");
  bench
      .add_option("collectives", arguments->collectives,
                  "allreduce, allgather, reducescatter, broadcast, reduce, alltoall, gather, scatter, barrier, "
                  "sendrecv or all (default: allreduce allgather)")
      ->delimiter(',');
  addJobOptions(bench, arguments->job);
  addHosts(bench, arguments->hosts);
  bench.add_option("-b,--bytes", arguments->bytes, "Sizes of a rank's larger buffer: 1K,384KiB or FROM:TO[:FACTOR]")
      ->capture_default_str();
  bench.add_option("-d,--dtype", arguments->typeNames, "Element types, with commas (default: bf16)")
      ->delimiter(',')
      ->allow_extra_args(false);
  bench
      .add_option("--offset", arguments->offsets,
                  "Elements from an aligned address to each buffer; several with commas")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::Range(0, 1'000'000).description(""));
  bench.add_option("--against", arguments->against, "Also run each case on this library with NCCL's interface")
      ->type_name("LIBNCCL");
  bench.add_option("--op", arguments->opName, "sum, product, min, max or average")->capture_default_str();
  bench.add_option("-r,--root", arguments->root, "The root of broadcast, reduce, gather and scatter")
      ->capture_default_str();
  bench.add_option("-a,--algorithm", arguments->algorithm, "Run this algorithm, not the one that would be selected");
  bench.add_option("--blocks", arguments->blocks, "Blocks of each rank's kernel")->check(positiveNumber());
  bench.add_option("--threads", arguments->threads, "Threads of each block")->check(positiveNumber());
  bench.add_flag("--in-place", arguments->inPlace, "Let the input and the output share one buffer");
  bench.add_flag("--window", arguments->window, "Put the buffers in a Window, which zero-copy algorithms need");
  bench.add_flag("--graph", arguments->graph, "Replay the calls from a CUDA graph, which hides the cost of launches");
  bench.add_option("--rounds", arguments->rounds, "Timed rounds, of which the median counts")
      ->check(positiveNumber())
      ->capture_default_str();
  bench.add_option("--calls", arguments->calls, "Calls in each round (default: what fills --round-ms, at most 200)")
      ->check(positiveNumber());
  bench.add_option("--round-ms", arguments->roundMilliseconds, "Milliseconds that a round's calls should take")
      ->check(positiveNumber())
      ->capture_default_str();
  bench.add_flag("--json", arguments->json, "Print one JSON document at the end, not a table");
  bench.footer("Under torchrun, mpirun or srun, each process joins the launcher's job as one rank.");
  bindAction(bench, action, runBench, arguments);
}

void addDoctor(CLI::App& app, Action& action) {
  auto arguments = std::make_shared<DoctorArguments>();
  CLI::App& doctor = *app.add_subcommand("doctor", "List GPUs and NICs, test each link, and say what to change");
  addJobOptions(doctor, arguments->job);
  doctor.get_option("--ranks")->description("Ranks to start on this machine (default: one for each GPU, at least 2)");
  auto* full = doctor.add_flag("--full", arguments->full, "Also check every algorithm, stress, and give a verdict");
  addLoad(doctor, arguments->libraries)->needs(full);
  doctor.footer("It reaches other hosts only if torchrun, mpirun or srun starts it there too.");
  bindAction(doctor, action, runDoctor, arguments);
}

void addStress(CLI::App& app, Action& action) {
  auto arguments = std::make_shared<StressArguments>();
  CLI::App& stress = *app.add_subcommand("stress", "Make seeded random calls, and look for wrong bits and leaks");
  addJobOptions(stress, arguments->job);
  stress.add_option("-s,--seed", arguments->seed, "Decides every call (default: a random one)");
  stress.add_option("--calls", arguments->calls, "Calls that each rank makes, replays included")
      ->check(CLI::Range(int64_t{1}, int64_t{1'000'000'000'000}).description(""))
      ->capture_default_str();
  addHosts(stress, arguments->hosts);
  stress.add_option("--max-bytes", arguments->maxBytes, "The largest buffer; most are under 16 KiB")
      ->capture_default_str();
  stress.add_flag("--no-graphs", arguments->avoidsGraphs, "Capture nothing, since the driver keeps memory for graphs");
  addLoad(stress, arguments->libraries);
  stress.footer("Under torchrun, mpirun or srun, each process joins the launcher's job as one rank.");
  bindAction(stress, action, runStress, arguments);
}

void addTune(CLI::App& app, Action& action) {
  auto arguments = std::make_shared<TuneArguments>();
  CLI::App& tune = *app.add_subcommand("tune", "Time every algorithm and grid, and write a table of the fastest");
  tune.add_option("collectives", arguments->collectives,
                  "Any that move data, or all (default: allreduce allgather reducescatter)")
      ->delimiter(',');
  addJobOptions(tune, arguments->job);
  addHosts(tune, arguments->hosts);
  tune.add_option("-b,--bytes", arguments->bytes,
                  OnEmulator ? "Sizes, as for bench (default: 1K:64K:4)" : "Sizes, as for bench (default: 1K:256M)");
  const auto addList = [&tune](const char* name, std::vector<std::string>& list, const char* meaning) {
    tune.add_option(name, list, meaning)->delimiter(',')->allow_extra_args(false);
  };
  addList("-d,--dtype", arguments->typeNames, "Element types of reductions, such as bf16,fp32 (default: bf16)");
  addList("--op", arguments->opNames, "Operations of reductions, such as sum,average (default: sum)");
  auto* file =
      tune.add_option("-f,--file", arguments->file,
                      "The table to create or update (default: MSCCLPP_TUNING_FILE, else mscclpp-tuning.json)");
  tune.add_flag("--dry-run", arguments->dryRun, "Only report: write no table")->excludes(file);
  tune.add_option("--rounds", arguments->rounds, "Replays of each graph, of which the median counts")
      ->capture_default_str();
  tune.add_flag("--automatic-grids", arguments->automaticGrids, "Time each algorithm only on the grid that it picks");
  addLoad(tune, arguments->libraries);
  tune.add_flag("-q,--quiet", arguments->quiet, "Show no progress bar");
  tune.add_flag("--json", arguments->json, "Print one JSON document with the time of every candidate");
  tune.footer("Under torchrun, mpirun or srun, each process joins the launcher's job as one rank.");
  bindAction(tune, action, runTune, arguments);
}

void addExplain(CLI::App& app, Action& action) {
  auto arguments = std::make_shared<ExplainArguments>();
  CLI::App& explain = *app.add_subcommand("explain", "Say which algorithm a call gets, and why each other one lost");
  explain.add_option("collectives", arguments->collectives, "Any, or all (default: allreduce)")->delimiter(',');
  addJobOptions(explain, arguments->job, 1'000'000);
  addHosts(explain, arguments->hosts)->description("Hosts to pretend, or to describe (default then: one to 8 ranks)");
  explain.add_option("-b,--bytes", arguments->bytes, "Sizes, as for bench (default: 1M)");
  explain.add_option("-d,--dtype", arguments->typeName, "Element type")->capture_default_str();
  explain.add_option("--op", arguments->opName, "sum, product, min, max or average")->capture_default_str();
  explain.add_flag("--in-place", arguments->inPlace, "Let the input and the output share one buffer");
  explain.add_flag("--window", arguments->window, "Put the buffers in a Window");
  addLoad(explain, arguments->libraries);
  explain.add_option("--link", arguments->link, "Describe the machine: its GPUs have nvlink or pcie, or are shared");
  explain.add_option("--network", arguments->network, "Describe the machine: its hosts have rdma (the default) or tcp");
  explain.add_flag("--project", arguments->project, "Summarise described jobs of 8, 16 and 64 GPUs at several sizes");
  explain.add_flag("--json", arguments->json, "Print one JSON document");
  explain.footer("With --link, --network or --project it starts no ranks, and needs no GPU.");
  bindAction(explain, action, runExplain, arguments);
}

void addPlanVerify(CLI::App& plan, Action& action) {
  auto arguments = std::make_shared<PlanVerifyArguments>();
  CLI::App& verify = *plan.add_subcommand("verify", "Look for deadlocks, races and wrong results, without a GPU");
  verify.add_option("file", arguments->file, "The plan")->required();
  verify.add_flag("--all", arguments->all, "List every finding, not the first three of each kind");
  verify.add_flag("--json", arguments->json, "Print one JSON document");
  bindAction(verify, action, runPlanVerify, arguments);
}

void addPlanShow(CLI::App& plan, Action& action) {
  auto arguments = std::make_shared<PlanShowArguments>();
  CLI::App& show = *plan.add_subcommand("show", "Draw the plan and the verifier's findings as SVG");
  show.add_option("file", arguments->file, "The plan")->required();
  show.add_option("-o,--output", arguments->output, "Where to write the picture (default: the standard output)");
  bindAction(show, action, runPlanShow, arguments);
}

void addPlanRun(CLI::App& plan, Action& action) {
  auto arguments = std::make_shared<PlanRunArguments>();
  CLI::App& run = *plan.add_subcommand("run", "Run the plan on as many ranks as it names, and check the result");
  run.add_option("file", arguments->file, "The plan")->required();
  addJobOptions(run, arguments->job);
  run.get_option("--ranks")->description("Must be the plan's, which is the default");
  addHosts(run, arguments->hosts);
  run.add_option("-b,--bytes", arguments->bytes, "Message sizes, as for bench (default: one that the plan takes)");
  run.add_option("-d,--dtype", arguments->typeName, "Element type")->capture_default_str();
  run.add_option("--op", arguments->opName, "Replaces the plan's sum: product, min, max or average");
  run.add_option("--calls", arguments->calls, "Calls of each size")->check(positiveNumber())->capture_default_str();
  run.add_flag("--window", arguments->window, "Put the buffers in a Window, where peers reach them without a copy");
  run.add_flag("--graph", arguments->graph, "Replay the call from a CUDA graph");
  bindAction(run, action, runPlan, arguments);
}

void addPlan(CLI::App& app, Action& action) {
  CLI::App& plan = *app.add_subcommand("plan", "Work with a JSON execution plan");
  plan.require_subcommand(1);
  addPlanVerify(plan, action);
  addPlanShow(plan, action);
  addPlanRun(plan, action);
}

void addDiagnose(CLI::App& app, Action& action) {
  auto arguments = std::make_shared<DiagnoseArguments>();
  CLI::App& command = *app.add_subcommand("diagnose", "Name the rank that caused a hang, from a job's dumps");
  command.add_option("dumps", arguments->paths, "The job's MSCCLPP_DUMP_DIR, or several, or single dumps")->required();
  command.add_option("--trace", arguments->trace, "Also write a timeline for Perfetto to this file");
  bindAction(command, action, runDiagnose, arguments);
}

ExitStatus run(int argc, char** argv) {
  CLI::App app(OnEmulator ? "Communication between GPUs, on the CPU emulator" : "Communication between GPUs",
               ProgramName);
  app.set_version_flag("--version", version());
  app.footer("Exit status: 0 good, 1 a fault was found, 2 bad usage or unreadable input.");
  app.require_subcommand(0, 1);
  Action action;
  addBench(app, action);
  addDoctor(app, action);
  addPlan(app, action);
  addDiagnose(app, action);
  addStress(app, action);
  addTune(app, action);
  addExplain(app, action);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return ExitStatus::Good;
  } catch (const CLI::ParseError& error) {
    refuse(std::string(error.what()) + " (see --help)");
  }
  if (!action) {
    std::cerr << app.help();
    return ExitStatus::BadUsage;
  }
  readEnv();  // An unreadable setting is reported once, before any rank starts.
  return action();
}

}  // namespace
}  // namespace mscclpp::cli

int main(int argc, char** argv) {
  try {
    return static_cast<int>(mscclpp::cli::run(argc, argv));
  } catch (const std::exception& error) {
    mscclpp::cli::printFailure(error.what());
    return static_cast<int>(mscclpp::cli::statusOf(error));
  }
}
