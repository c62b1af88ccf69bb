# SPDX-License-Identifier: MIT
# The tests of the command and of the shim write plans too.
add_library(mscclpp_sketches${SUFFIX} STATIC sketch.cc)
target_link_libraries(mscclpp_sketches${SUFFIX} PUBLIC mscclpp_test_support${SUFFIX})
mscclpp_compile_as_test(mscclpp_sketches${SUFFIX})

file(GLOB sources CONFIGURE_DEPENDS rig.cc *_test.cc *.cu)
mscclpp_add_test(executor_test ${sources} LIBRARIES mscclpp_sketches${SUFFIX} mscclpp_collectives_fixture${SUFFIX})
