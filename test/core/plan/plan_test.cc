// SPDX-License-Identifier: MIT
#include <gmock/gmock.h>

#include <fstream>
#include <random>
#include <sstream>

#include "fuzz/plans.hpp"
#include "support/checks.hpp"

namespace mscclpp::test {
namespace {

std::string pathOfSample(const std::string& name) { return MSCCLPP_SAMPLE_PLANS "/" + name; }

std::string textOfSample(const std::string& name) {
  std::ostringstream text;
  text << std::ifstream(pathOfSample(name)).rdbuf();
  return text.str();
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

/// Most edits keep the text JSON, so that they reach what lies behind the parser.
std::string mutatedPlan(std::string text, std::mt19937_64& random) {
  const std::vector<std::string> numbers = {"0", "1", "2", "3", "5", "16", "1.0", "-1", "4096", "1e30", "null", "[]"};
  const std::vector<std::string> words = {"nop",  "wait", "signal", "put",       "get",     "copy", "re",
                                          "upkt", "cpkt", "ppkt",   "port",      "memory",  "i",    "o",
                                          "s",    "size", "index",  "allreduce", "alltoall"};
  for (uint64_t edits = 1 + random() % 3; edits > 0 && !text.empty(); --edits) {
    const size_t at = random() % text.size();
    const uint64_t edit = random() % 16;
    const size_t digit = text.find_first_of("0123456789", at);
    const size_t value = text.find(": \"", at);
    if (edit == 0) {
      text.resize(at);
    } else if (edit == 1) {
      text[at] = static_cast<char>(random());
    } else if (edit < 5 && value != std::string::npos) {
      text.replace(value + 3, text.find('"', value + 3) - value - 3, words[random() % words.size()]);
    } else if (digit != std::string::npos) {
      text.replace(digit, 1, numbers[random() % (edit < 8 ? numbers.size() : 4)]);
    }
  }
  return text;
}

TEST(Plan, TheSampleOpens) {
  const ExecutionPlan plan(pathOfSample("allreduce.json"), 1);
  EXPECT_EQ(plan.name(), "two_shot_allreduce");
  EXPECT_EQ(plan.collective(), "allreduce");
  EXPECT_TRUE(plan.isInPlace());
  EXPECT_EQ(plan.ranks(), 2);
  EXPECT_EQ(plan.rank(), 1);
  EXPECT_EQ(plan.minMessageSize(), 1024);
  EXPECT_EQ(plan.maxMessageSize(), UINT64_MAX);
  const Verification verification = verifyPlan(plan);
  EXPECT_TRUE(verification.findings.empty());
  EXPECT_THAT(verification.examinedSizes, testing::ElementsAre(1024));
}

TEST(Plan, LaysOutBuffersInPlace) {
  const std::string allReduce = textOfSample("allreduce.json");
  const auto layoutOf = [&](const std::string& collective, const std::string& buffer) {
    const std::string text = replaced(allReduce, "\"allreduce\"", collective);
    const PlanLayout layout =
        ExecutionPlan::fromString(replaced(text, buffer + "\": 2", buffer + "\": 4")).layout(4096, 1);
    return std::vector{layout.inputBytes, layout.outputBytes, layout.inputOffset, layout.outputOffset};
  };
  EXPECT_THAT(layoutOf("\"allreduce\"", "_chunks"), testing::ElementsAre(4096, 4096, 0, 0));
  EXPECT_THAT(layoutOf("\"allgather\"", "output_chunks"), testing::ElementsAre(2048, 4096, 2048, 0));
  EXPECT_THAT(layoutOf("\"reducescatter\"", "input_chunks"), testing::ElementsAre(4096, 2048, 0, 2048));
}

TEST(Plan, RefusesASizeOrRankThatDoesNotFit) {
  const std::string path = pathOfSample("allreduce.json");
  const ExecutionPlan plan(path);
  constexpr ErrorCode Refused = ErrorCode::InvalidArgument;
  expectError([&] { (void)plan.layout(1040, 0); }, Refused, {path, "1040 bytes are not a multiple of 32"});
  expectError([&] { (void)plan.layout(992, 0); }, Refused, {path, "outside the plan's range of 1024"});
  expectError([&] { (void)plan.layout(plan.sizes().largest + 32, 0); }, Refused, {path, "more than the"});
  expectError([&] { (void)plan.layout(1024, -1); }, Refused, {path, "has no rank -1"});
  expectError([&] { ExecutionPlan(path, 2); }, Refused, {path, "$.gpus: the plan is for 2 ranks"});
}

TEST(PlanSanitized, MutatedPlansAreJudgedOrRefused) {
  std::mt19937_64 random(1);
  for (const char* name : {"allreduce.json", "mixed.json"}) {
    const std::string sample = textOfSample(name);
    ASSERT_EQ(judgePlan(sample, verifyPlan), PlanVerdict::Good) << name;
    std::map<PlanVerdict, int> verdicts;
    for (int round = 0; round < 400; ++round) ++verdicts[judgePlan(mutatedPlan(sample, random), verifyPlan)];
    EXPECT_EQ(verdicts.size(), 3) << name;
  }
}

}  // namespace
}  // namespace mscclpp::test
