// SPDX-License-Identifier: MIT
#include <fmt/core.h>

#include <mscclpp/call_digest.hpp>
#include <mscclpp/collective_call.hpp>
#include <mscclpp/detail/checked_call.hpp>
#include <mscclpp/errors.hpp>

MSCCLPP_NAMESPACE_BEGIN
namespace {

bool inputHasPartForEachRank(Collective collective) {
  return collective == Collective::ReduceScatter || collective == Collective::AllToAll ||
         collective == Collective::Scatter;
}

bool outputHasPartForEachRank(Collective collective) {
  return collective == Collective::AllGather || collective == Collective::AllToAll || collective == Collective::Gather;
}

size_t partBytes(const CollectiveCall& call) {
  return call.collective == Collective::Barrier ? 0 : call.count * sizeOf(call.type);
}

uintptr_t addressOf(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

/// Every call is checked, so the making of the text stays out of its way.
template <typename Cause>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(const CollectiveCall& call, Cause cause) {
  throw Error(fmt::format("{}: {}", toString(call.collective), cause()), ErrorCode::InvalidArgument);
}

/// The size of an element is a power of two.
bool isAlignedFor(const CollectiveCall& call, const void* address) {
  return (addressOf(address) & (sizeOf(call.type) - 1)) == 0;
}

void checkReduction(const CollectiveCall& call) {
  if (call.op < ReduceOp::Sum || call.op > ReduceOp::PreMulSum) {
    refuse(call, [&] {
      return fmt::format("cannot reduce with {}; choose sum, product, min, max or average", toString(call.op));
    });
  }
  if (call.op == ReduceOp::PreMulSum && !isAlignedFor(call, call.scalar.onDevice)) {
    refuse(call, [&] {
      return fmt::format("the scalar at {} is not aligned for {}", call.scalar.onDevice, toString(call.type));
    });
  }
  if (call.type == DataType::Float8E4M3FnUz || call.type == DataType::Float8E5M2FnUz ||
      call.type == DataType::Float8E4M3B15) {
    refuse(call, [&] { return fmt::format("{} can be moved but not reduced", toString(call.type)); });
  }
}

void checkBuffer(const CollectiveCall& call, const char* name, const void* buffer, size_t bytes) {
  if (bytes == 0 || (buffer != nullptr && isAlignedFor(call, buffer))) return;
  refuse(call, [&call, name, buffer] {
    return buffer == nullptr ? fmt::format("the {} buffer is null, but the count is {}", name, call.count)
                             : fmt::format("the {} buffer {} is not aligned for {}", name, buffer, toString(call.type));
  });
}

}  // namespace

BufferSizes bufferSizes(const CollectiveCall& call, int rank, int ranks) {
  const Collective collective = call.collective;
  BufferSizes sizes{messageBytes(call, ranks),
                    partBytes(call) * (outputHasPartForEachRank(collective) ? static_cast<size_t>(ranks) : 1)};
  if (rank != call.root) {
    if (collective == Collective::Broadcast || collective == Collective::Scatter) sizes.input = 0;
    if (collective == Collective::Reduce || collective == Collective::Gather) sizes.output = 0;
  }
  return sizes;
}

size_t messageBytes(const CollectiveCall& call, int ranks) {
  return partBytes(call) * (inputHasPartForEachRank(call.collective) ? static_cast<size_t>(ranks) : 1);
}

bool isInPlace(const CollectiveCall& call, int rank) {
  const size_t ownPart = static_cast<size_t>(rank) * partBytes(call);
  const bool splitsInput = inputHasPartForEachRank(call.collective);
  const bool splitsOutput = outputHasPartForEachRank(call.collective);
  return addressOf(call.input) + (splitsInput ? ownPart : 0) == addressOf(call.output) + (splitsOutput ? ownPart : 0);
}

[[gnu::flatten]] detail::CheckedBuffers detail::checkCall(const CollectiveCall& call, int rank, int ranks) {
  if (call.collective > Collective::Custom) refuse(call, [] { return "there is no such collective"; });
  if (sizeOf(call.type) == 0)
    refuse(call, [&] { return fmt::format("{} is not an element type", toString(call.type)); });
  if (reduces(call.collective)) checkReduction(call);
  if (isRooted(call.collective) && (call.root < 0 || call.root >= ranks)) {
    refuse(call, [&call, ranks] { return fmt::format("root {} is out of range for {} ranks", call.root, ranks); });
  }
  if (call.count > CallDigest::PayloadMask) {
    refuse(call, [&] { return fmt::format("the count {} is above the limit of 2^48 - 1", call.count); });
  }
  if (call.shape.blocks < 0 || call.shape.threads < 0) {
    refuse(call,
           [&] { return fmt::format("cannot launch {} blocks of {} threads", call.shape.blocks, call.shape.threads); });
  }

  const BufferSizes sizes = bufferSizes(call, rank, ranks);
  const bool inPlace = isInPlace(call, rank);
  checkBuffer(call, "input", call.input, sizes.input);
  checkBuffer(call, "output", call.output, sizes.output);
  const uintptr_t input = addressOf(call.input);
  const uintptr_t output = addressOf(call.output);
  if (!inPlace && sizes.input > 0 && sizes.output > 0 && input < output + sizes.output &&
      output < input + sizes.input) {
    refuse(call, [&call, sizes] {
      return fmt::format(
          "the input ({} bytes at {}) and the output ({} bytes at {}) partly overlap; they must be apart or exactly in "
          "place",
          sizes.input, call.input, sizes.output, static_cast<const void*>(call.output));
    });
  }
  return {sizes, inPlace};
}

void checkArguments(const CollectiveCall& call, int rank, int ranks) { detail::checkCall(call, rank, ranks); }

MSCCLPP_NAMESPACE_END
