// SPDX-License-Identifier: MIT
#include "emulator/process.hpp"

#include <mscclpp/emulator/control.hpp>
#include <mscclpp/emulator/hooks.hpp>
#include <mscclpp/emulator/lost_writes.hpp>

#include <charconv>
#include <cstdlib>
#include <limits>
#include <optional>
#include <string_view>

namespace mscclpp::emulator {
namespace {

/// Empty if the variable is unset, or if it is no number up to `limit`, which `problem` then says.
std::optional<uint64_t> readNumber(const char* name, uint64_t limit, std::string& problem) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  const std::string_view text(value);
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error == std::errc() && end == text.end() && number <= limit) return number;
  problem = std::string(name) + " must be a whole number from 0 to " + std::to_string(limit) + ", not '" + value + "'";
  return std::nullopt;
}

}  // namespace

unsigned detail::observers = 0;

Settings::Settings() : problem(objectionToLostWrites()) {
  devices = static_cast<int>(readNumber("MSCCLPP_EMULATOR_DEVICES", MaxDevices, problem).value_or(devices));
  seed = readNumber("MSCCLPP_EMULATOR_SEED", std::numeric_limits<uint64_t>::max(), problem).value_or(0);
  if (seed != 0) setObserving(Observer::Delays, true);
}

void setObserving(Observer observer, bool enabled) {
  const std::atomic_ref observers(detail::observers);
  if (enabled) {
    observers |= static_cast<unsigned>(observer);
  } else {
    observers &= ~static_cast<unsigned>(observer);
  }
}

bool isObserving(Observer observer) {
  return (std::atomic_ref(detail::observers).load(std::memory_order_relaxed) & static_cast<unsigned>(observer)) != 0;
}

void setSeed(uint64_t seed) {
  const Unobserved unobserved;
  settings().seed = seed;
  setObserving(Observer::Delays, seed != 0);
}

uint64_t getSeed() {
  const Unobserved unobserved;
  return settings().seed;
}

}  // namespace mscclpp::emulator
