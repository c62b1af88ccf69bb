# SPDX-License-Identifier: MIT
set(shim mscclpp_nccl${SUFFIX})

# A stand-in for the real NCCL, and a program that links neither it nor the shim.
add_library(mock_nccl${SUFFIX} MODULE mock/mock_nccl.cc)
add_executable(preloaded_nccl_client${SUFFIX} mock/preloaded_client.cc)
set_property(TARGET mock_nccl${SUFFIX} PROPERTY LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(mock_nccl${SUFFIX} PRIVATE mscclpp_backend${SUFFIX})
target_link_libraries(preloaded_nccl_client${SUFFIX} PRIVATE mscclpp_backend${SUFFIX} ${CMAKE_DL_LIBS})

file(GLOB sources CONFIGURE_DEPENDS *.cc)
mscclpp_add_test(nccl_test ${sources} LIBRARIES ${shim} mscclpp_sketches${SUFFIX} ${CMAKE_DL_LIBS})
add_dependencies(nccl_test${SUFFIX} mock_nccl${SUFFIX} preloaded_nccl_client${SUFFIX})
target_compile_definitions(nccl_test${SUFFIX} PRIVATE
                           SHIM_PATH="$<TARGET_FILE:${shim}>"
                           MOCK_PATH="$<TARGET_FILE:mock_nccl${SUFFIX}>"
                           CLIENT_PATH="$<TARGET_FILE:preloaded_nccl_client${SUFFIX}>")

add_test(NAME ${MSCCLPP_BACKEND}.NcclLibrary.ExportsNcclsFunctionsAndNothingElse
         COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DREADELF=${CMAKE_READELF} -DBACKEND=${MSCCLPP_BACKEND}
                 -DLIBRARY=$<TARGET_FILE:${shim}> -P ${CMAKE_CURRENT_SOURCE_DIR}/exports.cmake)
