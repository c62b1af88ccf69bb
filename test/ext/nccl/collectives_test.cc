// SPDX-License-Identifier: MIT
// Each collective's buffers, types and operations, and its refusal of bad arguments.
#include <algorithm>
#include <array>
#include <bit>

#include "job.hpp"

namespace mscclpp::test {
namespace {

constexpr int Root = 1;

/// Each rank's samples from position `first`, one after the other.
Ints gathered(int ranks, size_t count, size_t first = 0) {
  Ints all;
  for (int rank = 0; rank < ranks; ++rank) {
    const Ints part = samples(rank, count, first);
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

struct Case {
  const char* name;
  std::function<ncclResult_t(const int* input, int* output)> call;
  size_t inputCount;   ///< 0 where this rank passes a null pointer.
  Ints expected;       ///< Empty where this rank passes a null pointer.
  size_t inputAt = 0;  ///< Where the buffers lie in the one array of a call in place.
  size_t outputAt = 0;
};

std::vector<Case> casesOf(const Job& job, size_t count) {
  const size_t all = job.ranks * count;
  const size_t mine = job.rank * count;
  const int root = Root % job.ranks;
  const bool isRoot = job.rank == root;
  ncclComm_t comm = job.comm;
  cudaStream_t stream = job.stream;
  return {
      {"allreduce",
       [=](const int* in, int* out) { return ncclAllReduce(in, out, count, ncclInt, ncclSum, comm, stream); }, count,
       sumOfSamples(job.ranks, count)},
      {"reduce",
       [=](const int* in, int* out) { return ncclReduce(in, out, count, ncclInt, ncclSum, root, comm, stream); }, count,
       isRoot ? sumOfSamples(job.ranks, count) : Ints()},
      {"reducescatter",
       [=](const int* in, int* out) { return ncclReduceScatter(in, out, count, ncclInt, ncclSum, comm, stream); }, all,
       sumOfSamples(job.ranks, count, mine), 0, mine},
      {"allgather", [=](const int* in, int* out) { return ncclAllGather(in, out, count, ncclInt, comm, stream); },
       count, gathered(job.ranks, count), mine},
      {"broadcast", [=](const int* in, int* out) { return ncclBroadcast(in, out, count, ncclInt, root, comm, stream); },
       isRoot ? count : 0, samples(root, count)},
      {"gather", [=](const int* in, int* out) { return ncclGather(in, out, count, ncclInt, root, comm, stream); },
       count, isRoot ? gathered(job.ranks, count) : Ints(), mine},
      {"scatter", [=](const int* in, int* out) { return ncclScatter(in, out, count, ncclInt, root, comm, stream); },
       isRoot ? all : 0, samples(root, count, mine), 0, mine},
      {"alltoall", [=](const int* in, int* out) { return pncclAlltoAll(in, out, count, ncclInt, comm, stream); }, all,
       gathered(job.ranks, count, mine)},
  };
}

/// The buffers start at an offset that differs between ranks, and nothing around the output may change.
void checkCase(const Job& job, const Case& test, size_t count, bool inPlace) {
  SCOPED_TRACE(std::string(test.name) + (inPlace ? " in place of " : " of ") + std::to_string(count));
  const size_t span = job.ranks * count + 8;
  const size_t inputAt = job.rank + 1 + (inPlace ? test.inputAt : 0);
  const size_t outputAt = inPlace ? job.rank + 1 + test.outputAt : span + 3 - job.rank;
  const Array<int> memory(2 * span);
  memory.write(samples(job.rank, test.inputCount), inputAt);
  Ints expected = memory.read();
  std::ranges::copy(test.expected, expected.begin() + static_cast<ptrdiff_t>(outputAt));

  NCCL_OK(test.call(test.inputCount > 0 ? memory.data() + inputAt : nullptr,
                    test.expected.empty() ? nullptr : memory.data() + outputAt));
  job.settle();
  EXPECT_EQ(memory.read(), expected);
}

TEST(NcclHeader, GivesTheSizeOfEachType) {
  const std::vector<size_t> sizes{1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1, 0};
  for (int type = 0; type <= ncclNumTypes; ++type) {
    EXPECT_EQ(ncclTypeSize(static_cast<ncclDataType_t>(type)), sizes.at(type)) << "type " << type;
  }
}

TEST(NcclCollectives, WorkAcrossHosts) {
  runProcesses(3, [](Rank& rank) {
    const ScopedEnv host("MSCCLPP_HOSTID", rank.rank() == 1 ? "far" : "near");
    const Job job(rank);
    for (const size_t count : {0, 70001}) {
      for (const Case& test : casesOf(job, count)) checkCase(job, test, count, false);
    }
    rank.barrier();
  });
}

TEST(NcclCollectives, WorkInAndOutOfPlaceAtAnyOffsetWithUnusedBuffersNull) {
  for (const int ranks : {1, 3}) {
    runProcesses(ranks, [](Rank& rank) {
      const Job job(rank);
      for (const size_t count : {0, 1, 1001, 70001}) {
        for (const Case& test : casesOf(job, count)) {
          checkCase(job, test, count, false);
          checkCase(job, test, count, true);
        }
      }
      const Array<int> buffer(samples(job.rank, 7));
      NCCL_OK(ncclBcast(buffer.data(), 7, ncclInt32, job.ranks - 1, job.comm, job.stream));
      job.settle();
      EXPECT_EQ(buffer.read(), samples(job.ranks - 1, 7));
    });
  }
}

#if defined(MSCCLPP_EMULATOR)
TEST(NcclCollectives, OnTheEmulatorTakeHostMemoryAndTheNullStream) {
  runProcesses(2, [](Rank& rank) {
    const Job job(rank);
    Ints values = samples(job.rank, 50);
    NCCL_OK(ncclAllReduce(values.data(), values.data(), 50, ncclInt, ncclSum, job.comm, nullptr));
    MSCCLPP_CUDATHROW(cudaSetDevice(5));
    EXPECT_EQ(mscclppEmulatorSynchronize(), 0);
    EXPECT_EQ(values, sumOfSamples(2, 50));
  });
}
#endif

/// Reduces five copies of one element, which is given and returned as bits.
uint64_t reduceBits(const Job& job, ncclDataType_t type, size_t bytes, ncclRedOp_t op, uint64_t bits) {
  const auto element = std::bit_cast<std::array<uint8_t, 8>>(bits);
  const Array<uint8_t> values(6 * bytes);
  for (size_t index = 0; index < 5; ++index) values.write({element.begin(), element.begin() + bytes}, index * bytes);
  NCCL_OK(ncclAllReduce(values.data(), values.data(), 5, type, op, job.comm, job.stream));
  job.settle();
  EXPECT_EQ(values.read(5 * bytes, bytes), std::vector<uint8_t>(bytes));
  std::array<uint8_t, 8> result{};
  std::ranges::copy(values.read(4 * bytes, bytes), result.begin());
  return std::bit_cast<uint64_t>(result);
}

TEST(NcclCollectives, KnowAllTwelveTypesAndFiveOperations) {
  struct Type {
    ncclDataType_t type;
    size_t bytes;
    uint64_t minusTwo, six, four, minusTwelve, two;
    bool isSigned = true;
  };
  const auto integer = [](ncclDataType_t type, size_t bytes, bool isSigned) {
    const uint64_t ones = ~uint64_t{0} >> (64 - 8 * bytes);
    return Type{type, bytes, ones - 1, 6, 4, ones - 11, 2, isSigned};
  };
  const auto f64 = [](double value) { return std::bit_cast<uint64_t>(value); };
  const std::array<Type, ncclNumTypes> types = {
      integer(ncclInt8, 1, true),
      integer(ncclUint8, 1, false),
      integer(ncclInt32, 4, true),
      integer(ncclUint32, 4, false),
      integer(ncclInt64, 8, true),
      integer(ncclUint64, 8, false),
      Type{ncclFloat16, 2, 0xC000, 0x4600, 0x4400, 0xCA00, 0x4000},
      Type{ncclFloat32, 4, 0xC0000000, 0x40C00000, 0x40800000, 0xC1400000, 0x40000000},
      Type{ncclFloat64, 8, f64(-2), f64(6), f64(4), f64(-12), f64(2)},
      Type{ncclBfloat16, 2, 0xC000, 0x40C0, 0x4080, 0xC140, 0x4000},
      Type{ncclFloat8e4m3, 1, 0xC0, 0x4C, 0x48, 0xD4, 0x40},
      Type{ncclFloat8e5m2, 1, 0xC0, 0x46, 0x44, 0xCA, 0x40}};
  runProcesses(2, [&](Rank& rank) {
    const Job job(rank);
    for (size_t index = 0; index < types.size(); ++index) {
      const Type& type = types[index];
      SCOPED_TRACE("type " + std::to_string(index));
      EXPECT_EQ(type.type, index);
      const auto reduce = [&](int op) {
        return reduceBits(job, type.type, type.bytes, static_cast<ncclRedOp_t>(op),
                          job.rank == 0 ? type.minusTwo : type.six);
      };
      EXPECT_EQ(reduce(0), type.four);
      EXPECT_EQ(reduce(1), type.minusTwelve);
      EXPECT_EQ(reduce(2), type.isSigned ? type.six : type.minusTwo);
      EXPECT_EQ(reduce(3), type.isSigned ? type.minusTwo : type.six);
      EXPECT_EQ(reduce(4), type.two);
    }
    // An average of integers wraps first, and then truncates toward zero: 100 + 101 is -55.
    EXPECT_EQ(static_cast<int8_t>(reduceBits(job, ncclInt8, 1, ncclAvg, 100 + job.rank)), -27);
  });
}

TEST(NcclCollectives, PreMulSumScalesEachRankByItsOwnScalar) {
  for (const int ranks : {1, 3}) {
    runProcesses(ranks, [](Rank& rank) {
      const Job job(rank);
      const Array<float> input(std::vector<float>(9, 0.5F));
      const Array<float> output(9);
      const auto sumOfScalars = static_cast<float>(job.ranks * (job.ranks + 3)) / 2;

      auto scalar = static_cast<float>(job.rank + 2);
      ncclRedOp_t op{};
      NCCL_OK(ncclRedOpCreatePreMulSum(&op, &scalar, ncclFloat, ncclScalarHostImmediate, job.comm));
      scalar = -1;
      NCCL_OK(ncclGroupStart());
      NCCL_OK(ncclAllReduce(input.data(), output.data(), 9, ncclFloat, op, job.comm, job.stream));
      NCCL_OK(ncclRedOpDestroy(op, job.comm));
      NCCL_OK(ncclGroupEnd());
      job.settle();
      EXPECT_EQ(output.read(), std::vector<float>(9, sumOfScalars / 2));

      const Array<float> onDevice(1);
      NCCL_OK(ncclRedOpCreatePreMulSum(&op, onDevice.data(), ncclFloat, ncclScalarDevice, job.comm));
      const Graph graph(job.stream, [&] {
        NCCL_OK(ncclAllReduce(input.data(), output.data(), 9, ncclFloat, op, job.comm, job.stream));
      });
      onDevice.write({static_cast<float>(4 * (job.rank + 2))});
      graph.launch(job.stream);
      job.settle();
      EXPECT_EQ(output.read(), std::vector<float>(9, sumOfScalars * 2));
    });
  }
}

TEST(NcclBadInput, GivesInvalidArgumentAndACauseAndLeavesTheCommunicatorUsable) {
  runProcesses(2, [](Rank& rank) {
    const Job job(rank);
    const Job other(rank);
    const Array<int> array(16);
    int* data = array.data();
    const auto allReduce = [&](ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm) {
      return ncclAllReduce(data, data, 4, type, op, comm, job.stream);
    };
    EXPECT_REFUSED(allReduce(ncclInt, ncclSum, nullptr), ncclInvalidArgument,
                   "ncclAllReduce: the communicator is null");
    EXPECT_REFUSED(allReduce(ncclNumTypes, ncclSum, job.comm), ncclInvalidArgument, "12 is no data type");
    EXPECT_REFUSED(allReduce(ncclInt, ncclNumOps, job.comm), ncclInvalidArgument, "5 is no reduce operation");
    EXPECT_REFUSED(ncclAllGather(nullptr, data, 4, ncclInt, job.comm, job.stream), ncclInvalidArgument, "null");
    for (const int stranger : {-1, 2}) {
      EXPECT_REFUSED(ncclBcast(data, 4, ncclInt, stranger, job.comm, job.stream), ncclInvalidArgument, "root");
      EXPECT_REFUSED(ncclSend(data, 4, ncclInt, stranger, job.comm, job.stream), ncclInvalidArgument, "ncclSend");
      EXPECT_REFUSED(ncclRecv(data, 4, ncclInt, stranger, job.comm, job.stream), ncclInvalidArgument, "ncclRecv");
    }

    int scalar = 2;
    ncclRedOp_t op{};
    EXPECT_REFUSED(ncclRedOpCreatePreMulSum(&op, nullptr, ncclInt, ncclScalarDevice, job.comm), ncclInvalidArgument,
                   "scalar");
    NCCL_OK(ncclRedOpCreatePreMulSum(&op, &scalar, ncclInt, ncclScalarHostImmediate, job.comm));
    EXPECT_REFUSED(allReduce(ncclFloat, op, job.comm), ncclInvalidArgument, "was made for");
    EXPECT_REFUSED(allReduce(ncclInt, op, other.comm), ncclInvalidArgument, "no reduce operation of this communicator");
    NCCL_OK(ncclRedOpDestroy(op, job.comm));
    EXPECT_REFUSED(allReduce(ncclInt, op, job.comm), ncclInvalidArgument, "no reduce operation");
    EXPECT_REFUSED(ncclRedOpDestroy(op, job.comm), ncclInvalidArgument, "no reduce operation");
    EXPECT_REFUSED(ncclRedOpDestroy(ncclSum, job.comm), ncclInvalidArgument, "no reduce operation");

    ncclComm_t child = job.comm;
    EXPECT_REFUSED(ncclCommShrink(job.comm, &scalar, 0, &child, nullptr, 0), ncclInvalidArgument, "cannot be excluded");
    EXPECT_EQ(child, nullptr);
    EXPECT_REFUSED(ncclCommRevoke(job.comm, 7), ncclInvalidArgument, "NCCL_REVOKE_DEFAULT");
    EXPECT_REFUSED(mscclppCommRollCall(job.comm, nullptr), ncclInvalidArgument, "states");
    expectWorkingAllReduce(job.comm, job.stream);
  });
}

TEST(NcclBadInput, AnEmptyCollectiveStillMustMatchThePeers) {
  runProcesses(2, [](Rank& rank) {
    const Job job(rank);
    const Array<int> values(4);
    NCCL_OK(ncclAllReduce(values.data(), values.data(), job.rank * 4, ncclInt, ncclSum, job.comm, job.stream));
    MSCCLPP_CUDATHROW(cudaStreamSynchronize(job.stream));
    EXPECT_NE(stateOf(job.comm), ncclSuccess);
    EXPECT_NE(ncclAllReduce(values.data(), values.data(), 4, ncclInt, ncclSum, job.comm, job.stream), ncclSuccess);
    rank.barrier();
  });
}

}  // namespace
}  // namespace mscclpp::test
