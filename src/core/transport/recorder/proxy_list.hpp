// SPDX-License-Identifier: MIT
// How a dump sees into the proxies that serve a Context, which lie in a higher layer and may end at any time.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mscclpp/config.hpp>
#include <mutex>
#include <string>
#include <vector>

MSCCLPP_NAMESPACE_BEGIN

struct ProxyRequest;

struct ProxyState {
  bool isRunning = false;
  std::string stall;  ///< What has held it up, if anything.
  std::shared_ptr<const std::vector<ProxyRequest>> requests;
};

/// Its proxy clears `look` before it ends.
struct ProxyPeephole {
  std::mutex mutex;
  std::function<ProxyState()> look;
};

/// Thread-safe.
class ProxyList {
 public:
  void add(const std::shared_ptr<ProxyPeephole>& proxy) {
    const std::lock_guard lock(mutex_);
    std::erase_if(proxies_, [](const auto& known) { return known.expired(); });
    proxies_.push_back(proxy);
  }

  [[nodiscard]] std::vector<ProxyState> look() const {
    std::unique_lock lock(mutex_);
    const auto proxies = proxies_;
    lock.unlock();  // A proxy holds its own lock while it adds itself.
    std::vector<ProxyState> states;
    for (const auto& known : proxies) {
      const auto proxy = known.lock();
      if (!proxy) continue;
      const std::lock_guard looking(proxy->mutex);
      if (proxy->look) states.push_back(proxy->look());
    }
    return states;
  }

 private:
  mutable std::mutex mutex_;
  std::vector<std::weak_ptr<ProxyPeephole>> proxies_;
};

MSCCLPP_NAMESPACE_END
