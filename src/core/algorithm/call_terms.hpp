// SPDX-License-Identifier: MIT
// From the terms of a selector or of execute(), names and bytes, to those of a CollectiveCall.
#pragma once

#include <functional>
#include <mscclpp/algorithm_interface.hpp>
#include <string>

MSCCLPP_NAMESPACE_BEGIN

/// Custom for any name that is not exactly one of toString(Collective).
inline Collective collectiveNamed(const std::string& name) {
  for (int value = 0; value < static_cast<int>(Collective::Custom); ++value) {
    if (toString(static_cast<Collective>(value)) == name) return static_cast<Collective>(value);
  }
  return Collective::Custom;
}

/// The count, rounded down, at which `call` has these messageBytes().
inline size_t countOfMessage(CollectiveCall call, size_t bytes, int ranks) {
  call.count = 1;
  const size_t bytesPerCount = messageBytes(call, ranks);
  return bytesPerCount > 0 ? bytes / bytesPerCount : 0;
}

/// Why an algorithm's constraint or range rules out a message of `bytes` on `comm`, or an empty string.
std::string whyNotJob(const Algorithm& algorithm, const Communicator& comm, size_t bytes);

/// Throws Error(InvalidArgument) unless execute() can honour this op and accumulator.
void requireExecutable(DataType type, ReduceOp op, DataType accumulator);

/// Runs the body of an execute(). An Error that blames the call becomes the result, with its cause in the log.
CommResult resultOf(const Algorithm& algorithm, const std::function<void()>& body);

MSCCLPP_NAMESPACE_END
