# SPDX-License-Identifier: MIT
# Fails unless LIBRARY exports exactly these functions, unversioned, each under both of its names.
set(functions
    AllGather AllReduce AlltoAll Bcast Broadcast CommAbort CommCount CommCuDevice CommDeregister CommDestroy
    CommFinalize CommGetAsyncError CommInitAll CommInitRank CommInitRankConfig CommInitRankScalable CommRegister
    CommRevoke CommShrink CommSplit CommUserRank CommWindowDeregister CommWindowRegister Gather GetErrorString
    GetLastError GetUniqueId GetVersion GroupEnd GroupSimulateEnd GroupStart MemAlloc MemFree Recv RedOpCreatePreMulSum
    RedOpDestroy Reduce ReduceScatter ResetDebugInit Scatter Send
    CommQueryProperties DevCommCreate DevCommDestroy TeamLsa)
list(TRANSFORM functions PREPEND nccl OUTPUT_VARIABLE expected)
list(TRANSFORM functions PREPEND pnccl OUTPUT_VARIABLE twins)
list(APPEND expected ${twins} mscclppCommRollCall)

if(BACKEND STREQUAL "emulator")
  list(APPEND expected mscclppEmulatorSynchronize)
else()
  cmake_path(GET LIBRARY PARENT_PATH folder)
  foreach(path ${LIBRARY} ${folder}/nccl/libnccl.so ${folder}/nccl/libnccl.so.2)
    execute_process(COMMAND ${READELF} --dynamic ${path} OUTPUT_VARIABLE entries COMMAND_ERROR_IS_FATAL ANY)
    if(NOT entries MATCHES "SONAME[^\n]*\\[libnccl\\.so\\.2\\]")
      message(FATAL_ERROR "The SONAME of ${path} is not libnccl.so.2")
    endif()
  endforeach()
endif()

execute_process(COMMAND ${NM} --dynamic --defined-only --format=posix ${LIBRARY}
                OUTPUT_VARIABLE exported OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE " [^\n]*" "" exported "${exported}")
string(REPLACE "\n" ";" exported "${exported}")
set(missing ${expected})
list(REMOVE_ITEM missing ${exported})
list(REMOVE_ITEM exported ${expected})
if(missing OR exported)
  message(FATAL_ERROR "${LIBRARY} lacks [${missing}] and should not export [${exported}]")
endif()
