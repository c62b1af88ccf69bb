# SPDX-License-Identifier: MIT
mscclpp_find_sources(sources .)
mscclpp_add_test(recovery_test ${sources} LIBRARIES mscclpp_collectives${SUFFIX})
