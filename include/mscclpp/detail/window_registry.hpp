// SPDX-License-Identifier: MIT
// The windows of a communicator, as the library's algorithms find and extend them.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mscclpp/window.hpp>
#include <mutex>
#include <vector>

MSCCLPP_NAMESPACE_BEGIN
namespace detail {

/// A communicator's live windows. It is thread-safe.
class MSCCLPP_API WindowRegistry {
 public:
  static std::shared_ptr<WindowRegistry> of(Communicator& comm);

  /// The newest window that holds the whole range on this rank, or an empty one.
  [[nodiscard]] Window find(const void* buffer, size_t bytes) const;

  /// Whether find() would find one. It takes no lock for a buffer that lies beside all the windows there have been.
  [[nodiscard]] bool holds(const void* buffer, size_t bytes) const {
    const auto address = reinterpret_cast<uintptr_t>(buffer);
    return address >= lowest_ && address <= highest_ && holdsNow(buffer, bytes);
  }

  /// Collective among all ranks. Its result, which may be null, lasts as long as the window's resources.
  using Extension = std::function<std::shared_ptr<void>(Communicator&, const Window&)>;

  /// Collective. Runs `extension` for each window that all ranks still have, and for each later one as it is made, so
  /// that no call needs to set a window up. Returns its slot.
  size_t extend(Communicator& comm, Extension extension);

 private:
  friend class mscclpp::Window;

  struct Entry {
    uint64_t id;
    uintptr_t start;
    size_t bytes;
    std::weak_ptr<Window::Registration> registration;

    [[nodiscard]] MSCCLPP_HIDDEN bool covers(const void* buffer, size_t size) const;
  };

  [[nodiscard]] bool holdsNow(const void* buffer, size_t bytes) const;

  std::atomic<uintptr_t> lowest_ = UINTPTR_MAX;
  std::atomic<uintptr_t> highest_ = 0;
  mutable std::mutex mutex_;
  std::vector<Entry> entries_;
  std::vector<Extension> extensions_;
  uint64_t made_ = 0;
};

}  // namespace detail
MSCCLPP_NAMESPACE_END
