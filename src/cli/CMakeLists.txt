# SPDX-License-Identifier: MIT
add_executable(mscclpp_cli${SUFFIX})
mscclpp_find_sources(sources ${CMAKE_CURRENT_SOURCE_DIR})
mscclpp_add_sources(mscclpp_cli ${sources})
mscclpp_use_internals(mscclpp_cli)
target_link_libraries(mscclpp_cli${SUFFIX}
                      PRIVATE mscclpp_collectives${SUFFIX} CLI11::CLI11 nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
string(REPLACE _ - name mscclpp${SUFFIX})
set_target_properties(mscclpp_cli${SUFFIX} PROPERTIES OUTPUT_NAME ${name})

# The expected values of a benchmark are rounded after every step, as the numerical contract says.
target_compile_options(mscclpp_cli${SUFFIX} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>)
