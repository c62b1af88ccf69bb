// SPDX-License-Identifier: MIT
#include <pybind11/stl.h>

#include <mscclpp/launcher.hpp>

#include "blocking.hpp"
#include "handles.hpp"
#include "parts.hpp"

namespace mscclpp::python {
namespace {

using BootstrapSelf = std::shared_ptr<Bootstrap>;
using TcpSelf = std::shared_ptr<TcpBootstrap>;

template <typename Work>
auto orAbort(const BootstrapSelf& self, Work work) {
  return runInterruptibly(-1, std::move(work), [&] { self->abort("it was interrupted"); });
}

UniqueId uniqueIdOf(const py::bytes& bytes) {
  const std::string_view view = bytes;
  UniqueId id{};
  if (view.size() != id.size()) throw Error("a unique id has 128 bytes", ErrorCode::InvalidArgument);
  std::ranges::copy(view, id.begin());
  return id;
}

void initialize(const TcpSelf& self, const std::variant<py::bytes, std::string>& where, int64_t timeout) {
  if (const auto* address = std::get_if<std::string>(&where)) {
    orAbort(self, [self, timeout, at = *address] { self->initialize(at, timeout); });
  } else {
    orAbort(self, [self, timeout, id = uniqueIdOf(std::get<py::bytes>(where))] { self->initialize(id, timeout); });
  }
}

py::bytes receive(const BootstrapSelf& self, int peer, int tag) {
  return toBytes(orAbort(self, [=] {
    std::vector<char> data;
    self->recv(data, peer, tag);
    return data;
  }));
}

py::list allGather(const BootstrapSelf& self, const py::bytes& mine) {
  py::list all;
  for (const auto& each : orAbort(self, [self, data = fromBytes(mine)] { return self->allGatherBytes(data); })) {
    all.append(toBytes(each));
  }
  return all;
}

py::bytes bytesOf(const UniqueId& id) { return {reinterpret_cast<const char*>(id.data()), id.size()}; }

}  // namespace

void bindBootstrap(py::module_& module) {
  using py::arg;
  py::class_<Bootstrap, BootstrapSelf>(module, "Bootstrap")
      .def("get_rank", &Bootstrap::getRank)
      .def("get_n_ranks", &Bootstrap::getNranks)
      .def("get_n_ranks_per_node", &Bootstrap::getNranksPerNode)
      .def("barrier", [](const BootstrapSelf& self) { orAbort(self, [self] { self->barrier(); }); })
      .def(
          "send",
          [](const BootstrapSelf& self, const py::bytes& data, int peer, int tag) {
            orAbort(self, [=, own = fromBytes(data)] { self->send(own, peer, tag); });
          },
          arg("data"), arg("peer"), arg("tag"))
      .def("recv", receive, arg("peer"), arg("tag"))
      .def("all_gather", allGather, arg("data"));
  py::class_<TcpBootstrap, Bootstrap, TcpSelf>(module, "TcpBootstrap")
      .def(py::init<int, int>(), arg("rank"), arg("n_ranks"))
      .def_static(
          "create", [](int rank, int ranks) { return std::make_shared<TcpBootstrap>(rank, ranks); }, arg("rank"),
          arg("n_ranks"))
      .def_static("from_launcher", [] { return runInterruptibly(-1, bootstrapFromLauncher, [] {}); })
      .def_static("create_unique_id", [] { return bytesOf(TcpBootstrap::createUniqueId()); })
      .def("get_unique_id", [](const TcpBootstrap& self) { return bytesOf(self.getUniqueId()); })
      .def("set_timeout", &TcpBootstrap::setTimeout, arg("seconds"))
      .def("initialize", initialize, arg("where"), arg("timeout_sec") = 0);
}

}  // namespace mscclpp::python
