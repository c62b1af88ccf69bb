// SPDX-License-Identifier: MIT
#include <fmt/core.h>

#include <cstdio>

#include "cli/command.hpp"
#include "support/ranks.hpp"

namespace mscclpp::test {
namespace {

class Stress : public testing::Test {
 protected:
  void SetUp() override {
    runRanks(1, [](Rank& /*rank*/) {});  // Skips without a GPU.
  }

  static ProgramResult stress(const std::string& arguments, const std::vector<std::string>& variables = {}) {
    return runCommand(fmt::format("stress --ranks-as {} {}", Rank::inProcesses() ? "processes" : "threads", arguments),
                      variables);
  }

  static ProgramResult withFault(const std::string& fault, const std::string& arguments = "--seed 1 --calls 100") {
    return stress(fmt::format("--ranks 2 --max-bytes 16K --load {} {}", MSCCLPP_PLANTED, arguments),
                  {"PLANTED_FAULT=" + fault});
  }

  /// What follows a label such as "Seed:".
  static std::string lineOf(const ProgramResult& result, const std::string& label) {
    const size_t at = result.output.find(label);
    if (at == std::string::npos) return "";
    const size_t start = result.output.find_first_not_of(' ', at + label.size());
    return result.output.substr(start, result.output.find('\n', start) - start);
  }

  static int heapKibibytes(const ProgramResult& result, const std::string& label) {
    const std::string line = lineOf(result, label);
    return std::stoi(line.substr(line.find("heap ") + 5));
  }
};

TEST_F(Stress, ARunMixesEveryKindOfCallAndShowsItsProgress) {
  const ProgramResult result = stress("--seed 7 --ranks 3 --calls 300");
  expectOutput(result, 0, {"no wrong bit, and no leak", "Growth:   GPU ", "2^15, 2^16, 2^30, 2^31, 2^32, 2^48"});
  EXPECT_TRUE(lineOf(result, "Calls:").starts_with("300 by ")) << result.output;
  for (const char* none : {" 0 in ", " 0 delays", " 0 poisonings", "Repeat:"}) {
    EXPECT_EQ(occurrences(result.output, none), 0) << result.output;
  }
  EXPECT_GE(occurrences(result.errors, "[##"), 5) << result.errors;
  EXPECT_EQ(occurrences(result.errors, "#] 100%  300 calls"), 1) << result.errors;
}

TEST_F(Stress, CanLeaveOutGraphsAndSaysSoInTheCommandThatRepeatsIt) {
  expectOutput(stress("--seed 7 --ranks 2 --calls 300 --max-bytes 16K --no-graphs"), 0,
               {" 0 in graphs", "no wrong bit"});
  const ProgramResult found = withFault("tail", "--seed 1 --calls 5000 --no-graphs");
  EXPECT_EQ(occurrences(lineOf(found, "Repeat:"), " --no-graphs"), 1) << found.output;
}

TEST_F(Stress, RunsAcrossHosts) {
  expectOutput(runCommand("stress --seed 8 --ranks 3 --hosts 2 --calls 60 --max-bytes 32K --ranks-as processes"), 0,
               {"of 2 hosts", "no wrong bit"});
}

TEST_F(Stress, CatchesAWrongAlgorithmAndThePrintedSeedRepeatsTheFailure) {
  // The seed is random. About one call in fifty goes wrong, so a run that misses them all will not be seen.
  const ProgramResult found = withFault("tail", "--calls 5000");
  expectOutput(found, 1,
               {"WRONG: call ", "allreduce_planted", "on rank 1, element ", "--seed " + lineOf(found, "Seed:")});

  std::string arguments = lineOf(found, "Repeat:");
  arguments.erase(0, arguments.find(' '));
  std::erase(arguments, '\'');
  const ProgramResult repeated = runCommand(arguments, {"PLANTED_FAULT=tail"});
  EXPECT_EQ(repeated.status, 1);
  EXPECT_EQ(lineOf(repeated, "Result:"), lineOf(found, "Result:"));
}

TEST_F(Stress, CatchesWritesOutsideTheOutput) {
  expectOutput(withFault("none"), 0, {"no wrong bit"});
  expectOutput(withFault("overrun"), 1, {"allreduce_planted", "on rank 1, byte 1 after a buffer is 0x0"});
  expectOutput(withFault("input"), 1, {"allreduce_planted", "on rank 1, element 0 of the input"});
}

TEST_F(Stress, CatchesMemoryThatGrows) {
  expectOutput(withFault("gpu-leak", "--seed 1 --calls 200"), 1, {"LEAK: on rank ", "Repeat:"});
  const ProgramResult result = withFault("heap-leak", "--seed 1 --calls 200");
  expectOutput(result, 1, {"LEAK: on rank "});
  EXPECT_GT(heapKibibytes(result, "Growth:"), 16 << 10);
}

TEST_F(Stress, TellsASlowLeakFromACacheThatFillsLate) {
  const ProgramResult cache = withFault("cache", "--seed 1 --calls 1000");
  expectOutput(cache, 0, {"no leak"});
  const ProgramResult leak = withFault("slow-leak", "--seed 1 --calls 1000");
  expectOutput(leak, 1, {"LEAK: on rank "});
  if (IsSkipped()) return;
  EXPECT_GT(heapKibibytes(cache, "Growth:"), heapKibibytes(leak, "Growth:"));
}

TEST_F(Stress, LaunchedRanksAgreeOnOneSeed) {
  const auto results = launchRanks(std::vector<std::string>(2, "stress --calls 20"));
  expectOutput(results[0], 0, {"2 ranks in 2 processes", "no wrong bit"});
  EXPECT_EQ(results[1].status, 0) << results[1].errors;
  EXPECT_EQ(results[1].output, "");
}

#if defined(MSCCLPP_EMULATOR)
TEST_F(Stress, AHangEndsWithItsCauseAndTheSeed) {
  const ProgramResult result =
      runCommand("stress --seed 5 --ranks 2 --ranks-as processes",
                 {"MSCCLPP_EMULATOR_LOST_WRITES=memory:0-1", "MSCCLPP_LINK_CHECK=off", "MSCCLPP_TIMEOUT=2"});
  expectOutput(result, 1, {"Repeat:   mscclpp-emu stress --seed 5 --ranks 2 "});
  EXPECT_GT(occurrences(result.errors, "mscclpp-emu: rank "), 0) << result.errors;
}
#endif

}  // namespace
}  // namespace mscclpp::test
