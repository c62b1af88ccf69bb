// SPDX-License-Identifier: MIT
// Holds what each built-in algorithm sends, as the emulator counts it, to its formula and to the cost model's figures.
#if defined(MSCCLPP_EMULATOR)

#include <map>
#include <mscclpp/detail/trial_call.hpp>
#include <mscclpp/emulator/control.hpp>
#include <mscclpp/ext/collectives/explain.hpp>

#include "ext/collectives/fixture/member.hpp"

namespace mscclpp::test {
namespace {

using Formulas = std::map<std::string, LinkLoad>;

/// The busiest rank's {link bytes, hops, network bytes}, for a call of one step whose larger buffer has `size` bytes of
/// bf16. docs/link_model.md has the same table.
Formulas formulasFor(double hosts, double local, double size) {
  constexpr double Packet = double{sizeof(WidePacket)} / (WidePacket::PayloadWords * sizeof(uint32_t));
  const double peers = local - 1;
  const double others = peers / local * size;
  const double slices = (hosts - 1) * size / (hosts * local);
  if (hosts == 1) {
    return {
        {"allreduce_one_shot", {peers * size * Packet, 1}},
        {"allreduce_two_shot", {2 * others * Packet, 2}},
        {"allreduce_staged", {2 * others, 4}},
        {"allreduce_zero_copy", {2 * others, 4}},
        {"reduce_one_shot", {peers * size * Packet, 1}},
        {"reduce_two_shot", {2 * others * Packet, 2}},
        {"reduce_staged", {local >= 4 ? size : 2 * others, 4}},
        {"reducescatter_low_latency", {others * Packet, 1}},
        {"reducescatter_staged", {others, 1}},
        {"reducescatter_zero_copy", {others, 4}},
        {"allgather_low_latency", {others * Packet, 1}},
        {"allgather_staged", {others, 3}},
        {"allgather_zero_copy", {others, 2}},
        {"alltoall_low_latency", {others * Packet, 1}},
        {"alltoall_staged", {others, 3}},
        {"alltoall_zero_copy", {others, 2}},
        {"broadcast_low_latency", {peers * size * Packet, 1}},
        {"broadcast_staged", {peers * size, 3}},
        {"broadcast_relayed", {2 * others, 4}},
        {"gather_low_latency", {others * Packet, 1}},
        {"gather_staged", {others, 3}},
        {"scatter_low_latency", {others * Packet, 1}},
        {"scatter_staged", {others, 3}},
        {"barrier_low_latency", {0, 1}},
    };
  }
  return {
      {"allreduce_hierarchical", {2 * others, 8, 3 * slices}},
      {"allreduce_hierarchical_narrow", {2 * others, 8, 2 * slices}},
      {"allreduce_hierarchical_low_latency", {(hosts + 1) * others, 5, 2 * hosts * slices}},
      {"reduce_hierarchical", {2 * others, 7, 3 * slices}},
      {"reduce_hierarchical_narrow", {2 * others, 7, 2 * slices}},
      {"reduce_hierarchical_low_latency", {2 * others, 5, 2 * hosts * slices}},
      {"reducescatter_hierarchical", {others, 3, 2 * slices}},
      {"reducescatter_hierarchical_narrow", {others, 3, slices}},
      {"allgather_hierarchical", {others, 7, slices}},
      {"alltoall_hierarchical", {others, 7, local * slices}},
      {"broadcast_hierarchical", {peers * size, 5, (hosts - 1) * size}},
      {"broadcast_hierarchical_relayed", {2 * others, 8, 2 * slices}},
      {"gather_hierarchical", {others, 6, slices}},
      {"scatter_hierarchical", {others / hosts, 5, local * slices}},
      {"barrier_hierarchical", {0, 3, 0}},
  };
}

/// Collective: runs the call, and gives the busiest device's counts.
LinkLoad countedLoad(Rank& rank, Collectives& comm, const CollectiveCall& call, const std::string& algorithm) {
  rank.barrier();
  if (rank.rank() == 0) emulator::startCountingTraffic(true);
  rank.barrier();
  comm.run(call, algorithm);
  comm.synchronize(call.stream);
  rank.barrier();
  LinkLoad most;
  for (int device = 0; device < rank.size(); ++device) {
    const emulator::Traffic traffic = emulator::countedTraffic(device);
    for (const uint64_t bytes : {traffic.bytesIn, traffic.bytesOut}) most.bytes = std::max<double>(most.bytes, bytes);
    most.hops = std::max<double>(most.hops, traffic.hops);
    most.networkBytes = std::max<double>(most.networkBytes, traffic.bytesToHost);
  }
  rank.barrier();
  if (rank.rank() == 0) emulator::stopCountingTraffic();
  return most;
}

/// Digests, offsets, signals and requests to the proxy come on top of the payload.
void expectLoad(const LinkLoad& counted, const LinkLoad& expected, int peers) {
  const double flags = 96 + 16 * counted.hops;
  EXPECT_EQ(counted.hops, expected.hops);
  EXPECT_GE(counted.bytes, expected.bytes - 1);
  EXPECT_LE(counted.bytes, expected.bytes + flags * peers);
  EXPECT_GE(counted.networkBytes, expected.networkBytes - 1);
  EXPECT_LE(counted.networkBytes, expected.networkBytes + 2 * flags);
}

/// With a `scratchBytes`, pipelines take several steps, which only the cost model's figures know of.
void checkEveryAlgorithm(int hosts, int local, size_t scratchBytes = 0) {
  const size_t size = KiB * hosts * local * (scratchBytes == 0 ? 3 : 6);
  const Formulas formulas = formulasFor(hosts, local, static_cast<double>(size));
  const auto body = [&](Rank& rank) {
    Collectives comm(rank.bootstrap(),
                     {.maxBlocks = 1, .scratchBytes = scratchBytes, .pretendedHost = rank.rank() / local});
    const Window window = Window::allocate(*comm.communicator(), 2 * size);
    auto* memory = static_cast<char*>(window.data());
    size_t checked = 0;
    for (const auto& algorithm : comm.algorithms().getAllAlgorithms()) {
      const std::string& name = algorithm->name();
      // The emulator counts a multicast as one access for each copy, which is not what a switch does.
      if (name.starts_with("default_") || name.find("_switch_") != std::string::npos) continue;
      CollectiveCall call{algorithm->kind(), memory, memory + size, 0, DataType::BFloat16, Sum, 1, rank.stream()};
      call.count = detail::countOfLargerBuffer(call.collective, call.type, size, rank.size());
      if (!algorithm->whyNot(comm.communicator(), call).empty()) continue;

      SCOPED_TRACE(name);
      const LinkLoad modelled = explain(comm, call, name).chosen.load.value();
      LinkLoad counted = countedLoad(rank, comm, call, name);
      // An unlucky schedule can only add hops.
      for (int tries = 0; tries < 20 && counted.hops > modelled.hops; ++tries) {
        counted = countedLoad(rank, comm, call, name);
      }
      ++checked;
      if (rank.rank() != 0) continue;
      EXPECT_TRUE(formulas.contains(name)) << "it has no formula";
      if (scratchBytes == 0 && formulas.contains(name)) expectLoad(counted, formulas.at(name), local - 1);
      SCOPED_TRACE("against its effort()");
      expectLoad(counted, modelled, local - 1);
    }
    EXPECT_GE(checked, scratchBytes == 0 ? formulas.size() : formulas.size() / 2);
    rank.barrier();
  };
  runRanks(hosts * local, body, {.mode = RankMode::Threads});
}

TEST(LinkModel, EachAlgorithmSendsWhatItsFormulaSays) {
  checkEveryAlgorithm(1, 3);
  checkEveryAlgorithm(1, 8);
  checkEveryAlgorithm(2, 3);
}

TEST(LinkModel, CountsTheStepsOfAPipeline) {
  checkEveryAlgorithm(1, 4, 32 * KiB);
  checkEveryAlgorithm(2, 3, 32 * KiB);
}

}  // namespace
}  // namespace mscclpp::test

#endif
