# SPDX-License-Identifier: MIT
set(module _native_${MSCCLPP_BACKEND})
set(package ${PROJECT_BINARY_DIR}/python/mscclpp)
mscclpp_find_sources(sources src)
mscclpp_merge(sources ${module} cc ${sources})
pybind11_add_module(${module} NO_EXTRAS ${sources})
target_compile_options(${module} PRIVATE -Os)  # pybind11 compiles slowly, and the work is in the libraries.
target_link_libraries(${module} PRIVATE mscclpp_collectives${SUFFIX})
mscclpp_precompile(${module} pybind11/pybind11.h pybind11/stl.h)
set_target_properties(${module} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package}
                                           INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")
if(SKBUILD)
  install(TARGETS ${module} LIBRARY DESTINATION .)
endif()

# Links give build/python the layout of an installed package.
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS mscclpp/*)
list(FILTER entries EXCLUDE REGEX "/__pycache__$")
foreach(entry IN LISTS entries ITEMS ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/lib ${PROJECT_BINARY_DIR}/bin)
  cmake_path(GET entry FILENAME name)
  file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
endforeach()
set(metadata ${PROJECT_BINARY_DIR}/python/mscclpp-${PROJECT_VERSION}.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: mscclpp\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[torch.backends]\nmscclpp = mscclpp._torch_entry:register\n")
