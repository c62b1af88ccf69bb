// SPDX-License-Identifier: MIT
// What Python code needs to know of the library and the machine: settings, the bus, and where kernels keep things.
#include <pybind11/stl.h>

#include <cstddef>
#include <map>
#include <mscclpp/env.hpp>
#include <mscclpp/gpu_utils.hpp>
#include <mscclpp/window_device.hpp>

#include "parts.hpp"

namespace mscclpp::python {
namespace {

namespace py = pybind11;

std::string pciBusId(int device) {
  char text[32] = {};
  MSCCLPP_CUDATHROW(cudaDeviceGetPCIBusId(text, sizeof(text), device));
  return text;
}

/// Offsets, sizes and constants by their C++ names, for the Triton kernels that share these structures.
std::map<std::string, size_t> deviceLayout() {
  using namespace detail;
  // NOLINTBEGIN(cppcoreguidelines-macro-usage,bugprone-macro-parentheses): each name is also its own key.
#define MSCCLPP_OFFSET(type, field) {#type "." #field, offsetof(type, field)}
#define MSCCLPP_SIZE(type) {#type, sizeof(type)}
#define MSCCLPP_VALUE(name)          \
  {                                  \
    #name, static_cast<size_t>(name) \
  }
  // NOLINTEND(cppcoreguidelines-macro-usage,bugprone-macro-parentheses)
  return {MSCCLPP_SIZE(WindowDeviceHandle),
          MSCCLPP_OFFSET(WindowDeviceHandle, parts),
          MSCCLPP_OFFSET(WindowDeviceHandle, faults),
          MSCCLPP_OFFSET(WindowDeviceHandle, rank),
          MSCCLPP_OFFSET(WindowDeviceHandle, ranks),
          MSCCLPP_SIZE(WindowPart),
          MSCCLPP_OFFSET(WindowPart, data),
          MSCCLPP_OFFSET(WindowPart, bytes),
          MSCCLPP_OFFSET(FaultState, alarm),
          MSCCLPP_OFFSET(FaultState, status),
          MSCCLPP_OFFSET(FaultState, recorded),
          MSCCLPP_OFFSET(FaultState, record),
          MSCCLPP_OFFSET(FaultState, hasCause),
          MSCCLPP_OFFSET(FaultState, cause),
          MSCCLPP_OFFSET(FaultState, timeoutNanoseconds),
          MSCCLPP_OFFSET(FaultState, host),
          MSCCLPP_OFFSET(FaultState, isDeviceRecord),
          MSCCLPP_OFFSET(FaultState, peerCount),
          MSCCLPP_OFFSET(FaultState, peers),
          MSCCLPP_OFFSET(FaultState, census),
          MSCCLPP_OFFSET(FaultState, noteKeys),
          MSCCLPP_VALUE(FaultState::ClosedAlarm),
          MSCCLPP_VALUE(FaultState::HostAlarm),
          MSCCLPP_OFFSET(HostFaultBlock, abort),
          MSCCLPP_OFFSET(HostFaultBlock, recorded),
          MSCCLPP_OFFSET(HostFaultBlock, record),
          MSCCLPP_OFFSET(HostFaultBlock, cause),
          MSCCLPP_OFFSET(HostFaultBlock, census),
          MSCCLPP_OFFSET(HostFaultBlock, notes),
          MSCCLPP_SIZE(WaitNote),
          MSCCLPP_VALUE(WaitNote::Slots),
          MSCCLPP_OFFSET(WaitNote, key),
          MSCCLPP_OFFSET(WaitNote, expected),
          MSCCLPP_OFFSET(WaitNote, seen),
          MSCCLPP_OFFSET(WaitNote, call),
          MSCCLPP_OFFSET(WaitNote, startedAt),
          MSCCLPP_OFFSET(WaitNote, notedAt),
          MSCCLPP_SIZE(HostCause),
          MSCCLPP_SIZE(FaultRecord),
          MSCCLPP_OFFSET(FaultRecord, status),
          MSCCLPP_OFFSET(FaultRecord, rank),
          MSCCLPP_OFFSET(FaultRecord, relayed),
          MSCCLPP_OFFSET(FaultRecord, observation.kind),
          MSCCLPP_OFFSET(FaultRecord, observation.peer),
          MSCCLPP_OFFSET(FaultRecord, observation.expected),
          MSCCLPP_OFFSET(FaultRecord, observation.seen),
          MSCCLPP_OFFSET(FaultRecord, call),
          MSCCLPP_VALUE(WaitStatus::TimedOut),
          MSCCLPP_VALUE(WaitStatus::Aborted),
          MSCCLPP_VALUE(WaitStatus::Misused),
          MSCCLPP_VALUE(WaitStatus::PeerFailed),
          MSCCLPP_VALUE(WaitKind::Signal),
          MSCCLPP_VALUE(WaitKind::Closed),
          MSCCLPP_VALUE(WaitKind::Host),
          MSCCLPP_VALUE(WaitKind::Window)};
#undef MSCCLPP_OFFSET
#undef MSCCLPP_SIZE
#undef MSCCLPP_VALUE
}

}  // namespace

void bindFacts(py::module_& module) {
  py::class_<Env>(module, "Env")
      .def_readonly("log_level", &Env::logLevel)
      .def_readonly("log_subsys", &Env::logSubsys)
      .def_readonly("log_file", &Env::logFile)
      .def_readonly("socket_ifname", &Env::socketIfname)
      .def_readonly("socket_family", &Env::socketFamily)
      .def_readonly("hostid", &Env::hostid)
      .def_readonly("transport", &Env::transport)
      .def_readonly("comm_id", &Env::commId)
      .def_readonly("timeout", &Env::timeoutSeconds)
      .def_readonly("timeout_is_set", &Env::timeoutIsSet)
      .def_readonly("max_blocks", &Env::maxBlocks)
      .def_readonly("scratch_bytes", &Env::scratchBytes)
      .def_readonly("fast_numerics", &Env::fastNumerics)
      .def_readonly("graph_mixing", &Env::graphMixing)
      .def_readonly("algorithm", &Env::algorithm)
      .def_readonly("plan_dir", &Env::planDir)
      .def_readonly("tuning_file", &Env::tuningFile)
      .def_readonly("gpu_link", &Env::gpuLink)
      .def_readonly("dump_dir", &Env::dumpDir)
      .def_readonly("dump_signal", &Env::dumpSignal)
      .def_readonly("measure_waits", &Env::measureWaits);
  module.def("env", [] { return *env(); });
  module.def("pci_bus_id", pciBusId);
  module.def("device_layout", deviceLayout);
}

}  // namespace mscclpp::python
