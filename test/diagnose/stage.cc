// SPDX-License-Identifier: MIT
#include "diagnose/stage.hpp"

#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

namespace mscclpp::test {
namespace {

std::filesystem::path makeStageDirectory() {
  std::string pattern = std::filesystem::temp_directory_path() / "mscclpp-dumps-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) throw SysError("mkdtemp", errno);
  return pattern;
}

}  // namespace

std::string readFile(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

void writeFile(const std::filesystem::path& path, const std::string& text) { std::ofstream(path) << text; }

std::vector<std::string> linesWith(const std::string& text, const std::string& part) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    if (line.find(part) != std::string::npos) lines.push_back(line);
  }
  return lines;
}

Stage::Stage() : root_(makeStageDirectory()), variable_("MSCCLPP_DUMP_DIR", dumps()) {}

Stage::~Stage() {
  if (testing::Test::HasFailure()) {
    std::printf("The dumps are kept in %s\n", root_.c_str());
    return;
  }
  std::error_code ignored;
  std::filesystem::remove_all(root_, ignored);
}

std::vector<std::filesystem::path> Stage::files() const {
  std::vector<std::filesystem::path> paths;
  std::error_code absent;
  for (const auto& item : std::filesystem::directory_iterator(dumps(), absent)) {
    if (item.path().extension() == ".json") paths.push_back(item.path());
  }
  std::ranges::sort(paths);
  return paths;
}

void Stage::awaitDumps(size_t count) const {
  EXPECT_TRUE(eventually([&] { return files().size() >= count; })) << files().size() << " dumps of " << count;
}

void Stage::post(const std::string& cue) const { writeFile(root_ / cue, ""); }

void Stage::await(const std::string& cue) const {
  EXPECT_TRUE(eventually([&] { return std::filesystem::exists(root_ / cue); })) << cue;
}

void Stage::getStuck(const Collectives& comm) const {
  EXPECT_TRUE(eventually([&] { return occurrences(readFile(comm.dump(scratch("live"))), R"("ended":false)") > 0; }));
  post("stuck" + std::to_string(comm.rank()));
}

void Stage::awaitStuck(std::initializer_list<int> ranks) const {
  for (const int rank : ranks) await("stuck" + std::to_string(rank));
}

void Stage::expectVerdict(const std::filesystem::path& path, const std::vector<std::string>& parts) {
  if (testing::Test::IsSkipped()) return;
  const ProgramResult result = runCommand("diagnose " + path.string());
  EXPECT_EQ(result.status, 1) << result.errors;
  EXPECT_EQ(occurrences(result.output, "Verdict: "), 1) << result.output;
  const std::string verdict = result.output.substr(0, result.output.find("\n\n"));
  for (const std::string& part : parts) EXPECT_THAT(verdict, testing::HasSubstr(part)) << result.output;
}

}  // namespace mscclpp::test
