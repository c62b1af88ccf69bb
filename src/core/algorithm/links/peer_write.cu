// SPDX-License-Identifier: MIT
#include "core/algorithm/links/peer_write.hpp"

#include <mscclpp/atomic_device.hpp>

MSCCLPP_NAMESPACE_BEGIN
namespace links {
namespace {

__global__ void writeToPeer(const uint64_t* from, uint64_t* to, uint64_t mark) {
  atomicStore(to, atomicLoad(from, memoryOrderAcquire) ^ mark, memoryOrderRelease);
}

}  // namespace

void launchPeerWrite(const uint64_t* from, uint64_t* to, uint64_t mark, cudaStream_t stream) {
  launch(writeToPeer, {dim3(1), dim3(1), 0, stream}, from, to, mark);
}

}  // namespace links
MSCCLPP_NAMESPACE_END
