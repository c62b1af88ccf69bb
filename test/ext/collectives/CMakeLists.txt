# SPDX-License-Identifier: MIT
# The reference and the fixture are a library, so that other test programs can check collectives in the same way.
add_library(mscclpp_collectives_fixture${SUFFIX} STATIC)
mscclpp_find_sources(sources fixture)
mscclpp_add_sources(mscclpp_collectives_fixture ${sources})
target_compile_options(mscclpp_collectives_fixture${SUFFIX} PRIVATE -ffp-contract=off)
target_link_libraries(mscclpp_collectives_fixture${SUFFIX} PUBLIC mscclpp_collectives${SUFFIX}
                                                                  mscclpp_test_support${SUFFIX})

file(GLOB sources CONFIGURE_DEPENDS *.cc *.cu)
mscclpp_add_test(collectives_test ${sources} ${PROJECT_SOURCE_DIR}/src/ext/collectives/gpu_link.cc
                 LIBRARIES mscclpp_collectives_fixture${SUFFIX} mscclpp_sketches${SUFFIX} ${CMAKE_DL_LIBS})

add_library(mock_nvml${SUFFIX} MODULE mock/mock_nvml.cc)
target_compile_definitions(collectives_test${SUFFIX} PRIVATE MSCCLPP_MOCK_NVML="$<TARGET_FILE:mock_nvml${SUFFIX}>")
add_dependencies(collectives_test${SUFFIX} mock_nvml${SUFFIX})
