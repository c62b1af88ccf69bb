# SPDX-License-Identifier: MIT
# libFuzzer comes with clang. A target is built only when it is named; docs/transports.md and docs/plan_format.md say
# how to run them.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR NOT MSCCLPP_BACKEND STREQUAL "emulator")
  return()
endif()

# Coverage guides a fuzzer through the library's sources that it compiles itself, which follow its name.
function(mscclpp_add_fuzzer name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/src/core/)
  add_executable(${name}_emu EXCLUDE_FROM_ALL ${name}.cc ${ARGN})
  mscclpp_use_internals(${name})
  target_include_directories(${name}_emu PRIVATE ..)
  set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(${name}_emu PRIVATE ${sanitizers})
  target_link_options(${name}_emu PRIVATE ${sanitizers})
endfunction()

mscclpp_add_fuzzer(parsers_fuzzer memory/memory_description.cc transport/ethernet/protocol.cc)
target_link_libraries(parsers_fuzzer_emu PRIVATE mscclpp_emu)

set(core ${PROJECT_SOURCE_DIR}/src/core)
file(GLOB parts CONFIGURE_DEPENDS RELATIVE ${core} ${core}/plan/load/*.cc ${core}/plan/verify/*.cc ${core}/plan/picture/*.cc)
mscclpp_add_fuzzer(plans_fuzzer diagnostics/files.cc plan/chunk_sizes.cc plan/execution_plan.cc plan/program.cc ${parts})
target_link_libraries(plans_fuzzer_emu PRIVATE mscclpp_emu nlohmann_json::nlohmann_json)
