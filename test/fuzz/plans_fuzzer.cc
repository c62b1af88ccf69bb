// SPDX-License-Identifier: MIT
#include "core/plan/verify/verifier.hpp"
#include "fuzz/plans.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // A small budget keeps each input short, and reaches the code that gives up.
  mscclpp::test::judgePlan({reinterpret_cast<const char*>(data), size}, [](const mscclpp::ExecutionPlan& plan) {
    return mscclpp::plan::verify(*plan.typed(), mscclpp::plan::Budget(1 << 20));
  });
  return 0;
}
