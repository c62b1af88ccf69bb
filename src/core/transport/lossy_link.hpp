// SPDX-License-Identifier: MIT
// The emulator's stand-in for a network that confirms writes and delivers none.
#pragma once

#include <memory>

#include "core/transport/link.hpp"

MSCCLPP_NAMESPACE_BEGIN

/// The real link stays open, so what the peer sends still arrives.
class LossyLink final : public Link {
 public:
  explicit LossyLink(std::unique_ptr<Link> real) : real_(std::move(real)) {}

  void write(const RegisteredMemory&, uint64_t, const RegisteredMemory&, uint64_t, uint64_t) override {}
  void writeWord(const RegisteredMemory&, uint64_t, uint64_t) override {}
  bool flush(const Deadline& deadline) override { return real_->flush(deadline); }
  uint64_t posted() override { return real_->posted(); }
  uint64_t completed() override { return real_->completed(); }

 private:
  std::unique_ptr<Link> real_;
};

MSCCLPP_NAMESPACE_END
