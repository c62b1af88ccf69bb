// SPDX-License-Identifier: MIT
#include "core/bootstrap/venue.hpp"

#include <algorithm>
#include <mscclpp/log.hpp>
#include <thread>

#include "core/bootstrap/interfaces.hpp"
#include "core/bootstrap/meeting.hpp"
#include "core/diagnostics/text.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace bootstrap {
namespace {

struct IdLayout {
  uint64_t magic;
  Secret secret;
  Address address;
};
static_assert(sizeof(IdLayout) <= UniqueIdBytes);

int familyOf(const Env& settings) {
  if (settings.socketFamily.empty()) return AF_UNSPEC;
  return settings.socketFamily == "AF_INET" ? AF_INET : AF_INET6;
}

Secret secretFrom(const std::string& words) {
  ByteWriter lanes;
  for (size_t lane = 0; lane < sizeof(Secret) / sizeof(uint64_t); ++lane) lanes.write(text::hash(words, lane));
  const Bytes bytes = lanes.take();
  return ByteReader(bytes).read<Secret>();
}

}  // namespace

FileDescriptor listenOnBestInterface(const Env& settings) {
  return listenOn(chooseInterface(listInterfaces(), settings.socketIfname, familyOf(settings)));
}

Venue Venue::open(const Env& settings) {
  FileDescriptor listener = listenOnBestInterface(settings);
  Venue venue{.address = localAddressOf(listener), .secret = randomSecret()};
  log(LogLevel::Info, "bootstrap", "ranks meet at " + venue.address.toString());
  // A short MSCCLPP_TIMEOUT is meant for ranks that wait, not for the time it takes to start the first of them.
  const double idleSeconds = std::max(settings.timeoutSeconds, Env().timeoutSeconds);
  std::thread(holdMeeting, std::move(listener), venue.secret, idleSeconds, nullptr).detach();
  return venue;
}

Venue Venue::fromId(const UniqueId& id) {
  const auto layout = ByteReader({reinterpret_cast<const char*>(id.data()), id.size()}).read<IdLayout>();
  if (layout.magic != Magic || (layout.address.family() != AF_INET && layout.address.family() != AF_INET6)) {
    throw Error("the unique id is not valid: it does not come from createUniqueId() of this version of the library",
                ErrorCode::InvalidArgument);
  }
  return {.address = layout.address, .secret = layout.secret};
}

Venue Venue::fromText(const std::string& typed, const std::string& jobName, const Env& settings) {
  const AddressText parts = splitAddress(typed);
  const std::optional<Address> literal = Address::fromLiteral(parts.host);
  const Address host = literal ? *literal : Address::resolve(parts.host, familyOf(settings));
  // Some systems map their own host name to a loopback address.
  const bool aliased = !literal && host.isLoopback() && text::lower(parts.host).find("localhost") == std::string::npos;
  return {.address = host.withPort(parts.port),
          .secret = secretFrom(settings.jobToken + '\0' + jobName),
          .listenAddress = (aliased ? Address::wildcard(host.family()) : host).withPort(parts.port),
          .aliased = aliased,
          .interface = parts.interface};
}

UniqueId Venue::toId() const {
  const Bytes bytes = ByteWriter().write(Magic).write(secret).write(address).take();
  UniqueId id{};
  std::ranges::copy(bytes, id.begin());
  return id;
}

Address Venue::rankAddress(const Address& route, const Env& settings) const {
  const std::string names = interface.empty() ? settings.socketIfname : "=" + interface;
  if (names.empty() && !aliased) return route.withPort(0);
  const std::vector<Interface> interfaces = listInterfaces();
  const Address chosen = chooseInterface(interfaces, names, familyOf(settings));
  // The route is known to work, so it wins over another address of the chosen interface.
  const auto nameOf = [&](const Address& wanted) {
    const auto match =
        std::ranges::find_if(interfaces, [&](const Interface& one) { return one.address.host() == wanted.host(); });
    return match == interfaces.end() ? std::string() : match->name;
  };
  const bool routeFits = familyOf(settings) == AF_UNSPEC || familyOf(settings) == route.family();
  return routeFits && nameOf(route) == nameOf(chosen) ? route.withPort(0) : chosen;
}

}  // namespace bootstrap
MSCCLPP_NAMESPACE_END
