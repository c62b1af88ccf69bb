# SPDX-License-Identifier: MIT
# The examples are built as a user would build them: as C++17, from the public headers alone.
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)

set(examples quickstart custom_allreduce port_channel race switch_channel)
if(MSCCLPP_BUILD_EXT_NCCL)
  list(APPEND examples nccl_custom_allgather)
endif()

foreach(example IN LISTS examples)
  add_executable(${example}${SUFFIX})
  mscclpp_find_sources(sources ${example})
  mscclpp_add_sources(${example} ${sources})
  if(example STREQUAL "race")  # A user builds it under ThreadSanitizer, where the collectives would take minutes.
    target_link_libraries(${example}${SUFFIX} PRIVATE mscclpp${SUFFIX})
  else()
    target_link_libraries(${example}${SUFFIX} PRIVATE mscclpp_collectives${SUFFIX})
  endif()
  if(example MATCHES "^nccl_")
    target_link_libraries(${example}${SUFFIX} PRIVATE mscclpp_nccl${SUFFIX})
  endif()
  add_test(NAME ${MSCCLPP_BACKEND}.Examples.${example} COMMAND ${example}${SUFFIX})
  set_tests_properties(${MSCCLPP_BACKEND}.Examples.${example} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300
                       ENVIRONMENT "MSCCLPP_SOCKET_IFNAME=lo;MSCCLPP_TIMEOUT=60")
endforeach()

# ThreadSanitizer must pass the example's sound kernel, and point at the line where the other one races.
if(MSCCLPP_SANITIZER STREQUAL "thread")
  add_dependencies(sanitized_tests race_emu)
  add_test(NAME emulator.SanitizedExamples.TheSoundKernelPasses COMMAND race_emu)
  add_test(NAME emulator.SanitizedExamples.ThePlantedRaceIsCaught COMMAND race_emu --racy)
  set_tests_properties(emulator.SanitizedExamples.TheSoundKernelPasses emulator.SanitizedExamples.ThePlantedRaceIsCaught
                       PROPERTIES TIMEOUT 300 ENVIRONMENT "MSCCLPP_SOCKET_IFNAME=lo;MSCCLPP_TIMEOUT=60")
  set_tests_properties(emulator.SanitizedExamples.ThePlantedRaceIsCaught
                       PROPERTIES PASS_REGULAR_EXPRESSION "SUMMARY: ThreadSanitizer: data race [^\n]* in [^\n]*exchange")
endif()
