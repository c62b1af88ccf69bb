// SPDX-License-Identifier: MIT
// Where a job meets: making and reading unique ids, and turning "host:port" into the same thing.
#pragma once

#include <mscclpp/bootstrap.hpp>
#include <mscclpp/env.hpp>
#include <string>

#include "core/bootstrap/wire.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace bootstrap {

/// At a free port of the interface that the settings name, or else of the one most likely to reach other hosts.
FileDescriptor listenOnBestInterface(const Env& settings);

struct Venue {
  Address address;
  Secret secret{};
  /// Where rank 0 is to open the meeting. Empty if the creator of a unique id has opened it already.
  std::optional<Address> listenAddress;
  /// Whether other hosts may know `address`, a loopback address here, by another number.
  bool aliased = false;
  std::string interface;  ///< The interface that the address text named, if any.

  /// Opens a meeting, which a detached thread holds until the job has started.
  static Venue open(const Env& settings);
  static Venue fromId(const UniqueId& id);
  static Venue fromText(const std::string& typed, const std::string& jobName, const Env& settings);

  [[nodiscard]] UniqueId toId() const;

  /// Where a rank should listen for its peers, given the local address through which it reached the meeting.
  [[nodiscard]] Address rankAddress(const Address& route, const Env& settings) const;
};

}  // namespace bootstrap
MSCCLPP_NAMESPACE_END
