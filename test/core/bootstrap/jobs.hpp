// SPDX-License-Identifier: MIT
// Small jobs on loopback, without a GPU, and the sockets that tests of them need.
#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <functional>
#include <mscclpp/bootstrap.hpp>
#include <thread>

#include "core/bootstrap/address.hpp"
#include "support/checks.hpp"
#include "support/children.hpp"
#include "support/reserved_port.hpp"

namespace mscclpp::test {

class OnLoopback : public testing::Test {
  ScopedEnv interface_{"MSCCLPP_SOCKET_IFNAME", "lo"};
  ScopedEnv timeout_{"MSCCLPP_TIMEOUT", "60"};
};

inline void inThreads(int count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      try {
        body(index);
      } catch (const std::exception& error) {
        ADD_FAILURE() << "thread " << index << ": " << error.what();
      }
    });
  }
}

inline void inProcesses(int count, const std::function<void(int)>& body, std::optional<int> dying = {}) {
  runChildren({.count = count, .body = body, .ended = [](int) {}, .dying = dying, .limit = std::chrono::seconds(120)});
}

/// Runs `body` on each rank of a started job, as threads.
inline void runJob(int ranks, const std::function<void(TcpBootstrap&, int)>& body) {
  const UniqueId id = TcpBootstrap::createUniqueId();
  inThreads(ranks, [&](int rank) {
    TcpBootstrap job(rank, ranks);
    job.initialize(id);
    body(job, rank);
  });
}

inline void sendNumber(Bootstrap& job, int number, int peer, int tag = 0) {
  job.send(&number, sizeof(number), peer, tag);
}

inline int receiveNumber(Bootstrap& job, int peer, int tag = 0) {
  int number = -1;
  job.recv(&number, sizeof(number), peer, tag);
  return number;
}

/// Lets other ranks get ahead. No result depends on whether they do.
inline void dawdle() { std::this_thread::sleep_for(std::chrono::milliseconds(100)); }

/// A loopback port that the kernel gives to nobody else, and on which a job may still listen.
class ReservedPort {
 public:
  /// The port of address() is 0 if the reservation failed.
  explicit ReservedPort(const std::string& host = "127.0.0.1", uint16_t port = 0)
      : address_(*bootstrap::Address::fromLiteral(host)) {
    sockaddr_storage bound{};
    std::memcpy(&bound, address_.withPort(port).data(), address_.size());
    socket_ = reservePort(reinterpret_cast<sockaddr*>(&bound), address_.size());
    if (socket_) address_ = bootstrap::Address(reinterpret_cast<const sockaddr&>(bound));
  }

  [[nodiscard]] const bootstrap::Address& address() const { return address_; }
  [[nodiscard]] std::string text() const { return address_.toString(); }
  /// Stands in for an unrelated program that has the port.
  void occupy() const { ASSERT_EQ(::listen(socket_.get(), 4), 0); }

 private:
  bootstrap::Address address_;
  FileDescriptor socket_;
};

}  // namespace mscclpp::test
