// SPDX-License-Identifier: MIT
// Runs the built `mscclpp` command.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "support/program.hpp"

namespace mscclpp::test {

/// The command, followed by the words of `arguments`.
std::vector<std::string> commandLine(const std::string& arguments);

ProgramResult runCommand(const std::string& arguments, const std::vector<std::string>& variables = {});

/// Starts one process on loopback for each element of `arguments`, as a launcher with these two variables would.
std::vector<ProgramResult> launchRanks(const std::vector<std::string>& arguments,
                                       const std::function<std::vector<std::string>(int rank)>& variablesOf = {},
                                       const char* rankName = "RANK", const char* sizeName = "WORLD_SIZE");

/// Expects this status, and all of `parts` in the standard output.
void expectOutput(const ProgramResult& result, int status, std::initializer_list<std::string> parts);

/// How often `part` occurs in `text`.
int occurrences(const std::string& text, const std::string& part);

}  // namespace mscclpp::test
