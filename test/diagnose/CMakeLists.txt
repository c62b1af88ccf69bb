# SPDX-License-Identifier: MIT
set(sources channel_kernels.cu recorder_test.cc stage.cc ../cli/command.cc)
if(NOT MSCCLPP_SANITIZER)
  list(APPEND sources hangs_test.cc)
  if(MSCCLPP_BACKEND STREQUAL "emulator")
    list(APPEND sources reading_test.cc)  # It needs no GPU.
  endif()
endif()
mscclpp_add_test(diagnose_test ${sources} LIBRARIES mscclpp_collectives${SUFFIX})
target_compile_definitions(diagnose_test${SUFFIX} PRIVATE MSCCLPP_COMMAND="$<TARGET_FILE:mscclpp_cli${SUFFIX}>"
                                                          MSCCLPP_SAMPLE_DUMP="${CMAKE_CURRENT_SOURCE_DIR}/sample.json")
if(MSCCLPP_SANITIZER)
  return()  # The sanitized suite needs neither the command nor a profiler.
endif()
add_dependencies(diagnose_test${SUFFIX} mscclpp_cli${SUFFIX})

if(CUDAToolkit_INCLUDE_DIRS AND MSCCLPP_BACKEND STREQUAL "emulator")
  add_library(mock_profiler MODULE profiler/mock_profiler.cc)
  target_include_directories(mock_profiler SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(diagnose_test_emu PRIVATE MSCCLPP_PROFILER="$<TARGET_FILE:mock_profiler>")
  add_dependencies(diagnose_test_emu mock_profiler)
endif()
