# SPDX-License-Identifier: MIT
# Nothing here reaches a GPU. The rules of the loader and the verifier are tested in test/python/test_plan_*.py.
if(MSCCLPP_BACKEND STREQUAL "emulator")
  mscclpp_add_test(plan_test plan_test.cc)
  target_compile_definitions(plan_test_emu PRIVATE MSCCLPP_SAMPLE_PLANS="${CMAKE_CURRENT_SOURCE_DIR}")
endif()
