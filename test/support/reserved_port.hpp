// SPDX-License-Identifier: MIT
// Keeps a port for one test while others run beside it.
#pragma once

#include <sys/socket.h>

#include "core/bootstrap/file_descriptor.hpp"

namespace mscclpp::test {

/// Binds `address` and writes its port back. While the result is open the kernel gives that port to nobody else, but a
/// job may still listen on it. The result is empty on failure.
inline FileDescriptor reservePort(sockaddr* address, socklen_t size) {
  FileDescriptor holder(::socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (::setsockopt(holder.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
      ::bind(holder.get(), address, size) != 0 || ::getsockname(holder.get(), address, &size) != 0) {
    holder.reset();
  }
  return holder;
}

}  // namespace mscclpp::test
