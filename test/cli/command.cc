// SPDX-License-Identifier: MIT
#include "cli/command.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <netinet/in.h>

#include <deque>
#include <sstream>

#include "support/reserved_port.hpp"

namespace mscclpp::test {

std::vector<std::string> commandLine(const std::string& arguments) {
  std::vector<std::string> words{MSCCLPP_COMMAND};
  std::istringstream stream(arguments);
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

ProgramResult runCommand(const std::string& arguments, const std::vector<std::string>& variables) {
  return Program(commandLine(arguments), variables).finish();
}

std::vector<ProgramResult> launchRanks(const std::vector<std::string>& arguments,
                                       const std::function<std::vector<std::string>(int rank)>& variablesOf,
                                       const char* rankName, const char* sizeName) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const FileDescriptor holder = reservePort(reinterpret_cast<sockaddr*>(&address), sizeof(address));
  EXPECT_TRUE(holder);
  const std::string meeting = fmt::format("MSCCLPP_COMM_ID=127.0.0.1:{}", ntohs(address.sin_port));
  std::deque<Program> programs;
  for (int rank = 0; rank < std::ssize(arguments); ++rank) {
    std::vector<std::string> variables = variablesOf ? variablesOf(rank) : std::vector<std::string>();
    variables.insert(variables.end(),
                     {meeting, fmt::format("{}={}", rankName, rank), fmt::format("{}={}", sizeName, arguments.size())});
    programs.emplace_back(commandLine(arguments[rank]), variables);
  }
  std::vector<ProgramResult> results(programs.size());
  for (size_t rank = 0; rank < results.size(); ++rank) results[rank] = programs[rank].finish();
  return results;
}

void expectOutput(const ProgramResult& result, int status, std::initializer_list<std::string> parts) {
  EXPECT_EQ(result.status, status) << result.output << result.errors;
  for (const std::string& part : parts) {
    EXPECT_GT(occurrences(result.output, part), 0) << "'" << part << "' is not in\n" << result.output << result.errors;
  }
}

int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace mscclpp::test
