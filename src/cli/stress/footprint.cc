// SPDX-License-Identifier: MIT
#include "cli/stress/footprint.hpp"

#include <fmt/core.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <mscclpp/gpu_utils.hpp>
#include <thread>

namespace mscclpp::cli {
namespace {

constexpr std::chrono::milliseconds SettlingTime{20};
constexpr int MostReadings = 100;

/// The emulator opens a descriptor for each member of a multicast object when a kernel first uses that.
constexpr Footprint Tolerated{.gpuBytes = OnEmulator ? 0 : 16 << 20,
                              .heapBytes = 16 << 20,
                              .residentBytes = 128 << 20,
                              .descriptors = OnEmulator ? 100 : 16};

Footprint readFootprint() {
  size_t freeBytes = 0;
  size_t totalBytes = 0;
  MSCCLPP_CUDATHROW(cudaMemGetInfo(&freeBytes, &totalBytes));
  const struct mallinfo2 heap = mallinfo2();
  int64_t mappedPages = 0;
  int64_t residentPages = 0;
  int64_t sharedPages = 0;
  std::ifstream("/proc/self/statm") >> mappedPages >> residentPages >> sharedPages;
  if (OnEmulator) residentPages -= sharedPages;  // Those are the GPUs' memory, which turns resident as it is used.
  return {.gpuBytes = static_cast<int64_t>(totalBytes - freeBytes),
          .heapBytes = static_cast<int64_t>(heap.uordblks + heap.hblkhd),
          .residentBytes = residentPages * getpagesize(),
          .descriptors = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {})};
}

}  // namespace

Footprint Footprint::measure() {
  Footprint now = readFootprint();
  for (int reading = 0; reading < MostReadings; ++reading) {
    std::this_thread::sleep_for(SettlingTime);
    if (std::exchange(now, readFootprint()).gpuBytes == now.gpuBytes) break;
  }
  return now;
}

Footprint Footprint::growthSince(const Footprint& baseline) {
  const auto deadline = std::chrono::steady_clock::now() + MostReadings * SettlingTime;
  while (true) {
    const Footprint now = measure();
    const Footprint growth{now.gpuBytes - baseline.gpuBytes, now.heapBytes - baseline.heapBytes,
                           now.residentBytes - baseline.residentBytes, now.descriptors - baseline.descriptors};
    if (!growth.isLeak() || std::chrono::steady_clock::now() > deadline) return growth;
  }
}

void Footprint::include(const Footprint& other) {
  *this = {std::max(gpuBytes, other.gpuBytes), std::max(heapBytes, other.heapBytes),
           std::max(residentBytes, other.residentBytes), std::max(descriptors, other.descriptors)};
}

bool Footprint::isLeak() const {
  return gpuBytes > Tolerated.gpuBytes || heapBytes > Tolerated.heapBytes || residentBytes > Tolerated.residentBytes ||
         descriptors > Tolerated.descriptors;
}

std::string Footprint::describe() const {
  const auto inKiB = [](int64_t bytes) { return bytes > 0 ? (bytes + 1023) / 1024 : bytes / 1024; };
  return fmt::format("GPU {:+} KiB, heap {:+} KiB, resident {:+} KiB, descriptors {:+}", inKiB(gpuBytes),
                     inKiB(heapBytes), inKiB(residentBytes), descriptors);
}

}  // namespace mscclpp::cli
