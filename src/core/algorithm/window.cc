// SPDX-License-Identifier: MIT
#include <fmt/core.h>

#include <algorithm>
#include <mscclpp/call_board.hpp>
#include <mscclpp/detail/window_registry.hpp>
#include <mscclpp/gpu_utils.hpp>
#include <mscclpp/topology.hpp>
#include <mscclpp/window.hpp>

MSCCLPP_NAMESPACE_BEGIN

struct Window::Resources {
  std::shared_ptr<Context> context;
  std::shared_ptr<const Topology> topology;
  std::vector<RegisteredMemory> parts;
  SharedBuffer control;  ///< Each rank's ends of its semaphores, then its table of WindowPart.
  WindowDeviceHandle handle{};
  uint64_t id = 0;
  std::vector<std::shared_ptr<void>> extensions;  ///< By slot. They end before the memory does.

  [[nodiscard]] const RegisteredMemory& partOf(int rank) const {
    if (rank < 0 || rank >= topology->ranks()) {
      throw Error(fmt::format("rank {} is out of range for a window of {} ranks", rank, parts.size()),
                  ErrorCode::InvalidArgument);
    }
    if (!topology->isLocal(rank)) {
      throw Error(fmt::format("the part of rank {} in a window is on another host", rank), ErrorCode::InvalidArgument);
    }
    return parts[rank];
  }
};

struct Window::Registration {
  std::shared_ptr<Resources> resources;
};

Window::Window(Communicator& comm, void* buffer, size_t bytes)
    : Window(comm, [&] {
        if (buffer == nullptr || bytes == 0) {
          throw Error(fmt::format("a window cannot be made of {} bytes at {}", bytes, buffer),
                      ErrorCode::InvalidArgument);
        }
        return comm.registerMemory(buffer, bytes, Transport::CudaIpc);
      }) {}

Window Window::allocate(Communicator& comm, size_t bytes) {
  return {comm, [&] {
            if (bytes == 0) throw Error("a window cannot be empty", ErrorCode::InvalidArgument);
            return comm.registerMemory(std::shared_ptr<void>(GpuBuffer<char>(bytes).memory()), bytes,
                                       Transport::CudaIpc);
          }};
}

Window::Window(Communicator& comm, const std::function<RegisteredMemory()>& registerOwn) {
  const AvoidCudaGraphCaptureGuard captureGuard;
  const CudaDeviceGuard deviceGuard(CallBoard::of(comm)->device());  // Which also connects the ranks' fault records.
  const auto bootstrap = comm.bootstrap();
  const int rank = bootstrap->getRank();
  const int ranks = bootstrap->getNranks();

  RegisteredMemory own;
  bootstrap->together([&] { own = registerOwn(); });
  const size_t tableOffset = ranks * sizeof(detail::SemaphoreWords);
  const auto topology = Topology::of(comm);
  auto resources = std::make_shared<Resources>(Resources{comm.context(),
                                                         topology,
                                                         comm.allGatherMemory(own, topology->localRanks()),
                                                         {comm, tableOffset + ranks * sizeof(detail::WindowPart)}});

  bootstrap->together([&] {
    std::vector<detail::WindowPart> table(ranks);
    for (const int peer : topology->localRanks()) {
      const RegisteredMemory& part = resources->parts[peer];
      table[peer] = {static_cast<char*>(part.data()), part.size(),
                     reinterpret_cast<detail::SemaphoreWords*>(resources->control.at(peer))};
    }
    auto* parts = reinterpret_cast<detail::WindowPart*>(resources->control.at(rank) + tableOffset);
    gpuMemcpy(parts, table.data(), table.size(), cudaMemcpyHostToDevice);
    resources->handle = {parts, resources->context->watch().state, rank, ranks};
  });

  const auto registry = detail::WindowRegistry::of(comm);
  std::unique_lock lock(registry->mutex_);
  resources->id = registry->made_++;
  const std::vector<detail::WindowRegistry::Extension> extensions = registry->extensions_;
  lock.unlock();
  registration_ = std::make_shared<Registration>(Registration{resources});
  for (const auto& extension : extensions) resources->extensions.push_back(extension(comm, *this));

  lock.lock();
  std::erase_if(registry->entries_, [](const auto& entry) { return entry.registration.expired(); });
  const auto start = reinterpret_cast<uintptr_t>(own.data());
  registry->entries_.push_back({resources->id, start, own.size(), registration_});
  registry->lowest_ = std::min(registry->lowest_.load(), start);
  registry->highest_ = std::max(registry->highest_.load(), start + own.size());
}

const Window::Resources& Window::checked() const {
  if (!registration_) throw Error("this Window is empty", ErrorCode::InvalidUsage);
  return *registration_->resources;
}

void* Window::data(int rank) const { return checked().partOf(rank).data(); }

size_t Window::size(int rank) const { return checked().partOf(rank).size(); }

void* Window::data() const { return data(checked().handle.rank); }

size_t Window::size() const { return size(checked().handle.rank); }

const RegisteredMemory& Window::memory(int rank) const { return checked().partOf(rank); }

Window::DeviceHandle Window::deviceHandle() const { return checked().handle; }

uint64_t Window::id() const { return checked().id; }

std::shared_ptr<void> Window::resources() const { return registration_ ? registration_->resources : nullptr; }

const void* Window::extension(size_t slot) const {
  const auto& extensions = checked().extensions;
  return slot < extensions.size() ? extensions[slot].get() : nullptr;
}

std::shared_ptr<detail::WindowRegistry> detail::WindowRegistry::of(Communicator& comm) {
  return comm.attachment<detail::WindowRegistry>([] { return std::make_shared<detail::WindowRegistry>(); });
}

bool detail::WindowRegistry::Entry::covers(const void* buffer, size_t size) const {
  const auto first = reinterpret_cast<uintptr_t>(buffer);
  return first >= start && size <= bytes && first - start <= bytes - size;
}

bool detail::WindowRegistry::holdsNow(const void* buffer, size_t bytes) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(
      entries_, [&](const Entry& entry) { return entry.covers(buffer, bytes) && !entry.registration.expired(); });
}

Window detail::WindowRegistry::find(const void* buffer, size_t bytes) const {
  Window window;
  const std::lock_guard lock(mutex_);
  for (auto entry = entries_.rbegin(); entry != entries_.rend() && !window; ++entry) {
    if (entry->covers(buffer, bytes)) window.registration_ = entry->registration.lock();
  }
  return window;
}

size_t detail::WindowRegistry::extend(Communicator& comm, Extension extension) {
  std::vector<Window> windows;
  std::vector<char> ids;
  std::unique_lock lock(mutex_);
  for (const Entry& entry : entries_) {
    Window window;
    window.registration_ = entry.registration.lock();
    if (!window) continue;
    windows.push_back(std::move(window));
    const auto* bytes = reinterpret_cast<const char*>(&entry.id);
    ids.insert(ids.end(), bytes, bytes + sizeof(entry.id));
  }
  const size_t slot = extensions_.size();
  lock.unlock();

  for (const std::vector<char>& bytes : comm.bootstrap()->allGatherBytes(ids)) {
    std::vector<uint64_t> theirs(bytes.size() / sizeof(uint64_t));
    std::copy_n(bytes.begin(), theirs.size() * sizeof(uint64_t), reinterpret_cast<char*>(theirs.data()));
    std::erase_if(windows, [&](const Window& window) { return !std::ranges::binary_search(theirs, window.id()); });
  }
  for (const Window& window : windows) {
    auto& extensions = window.registration_->resources->extensions;
    extensions.resize(slot + 1);
    extensions[slot] = extension(comm, window);
  }
  lock.lock();
  extensions_.push_back(std::move(extension));
  return slot;
}

MSCCLPP_NAMESPACE_END
