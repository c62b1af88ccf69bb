# SPDX-License-Identifier: MIT
"""Algorithm objects, selectors written in Python, and compile_native."""

import ctypes
import os
from pathlib import Path

import numpy as np
import pytest
from ranks import EXAMPLES, ON_EMULATOR, address_of, array, assert_equal, needs_buffers, on_ranks, use_own_device

import mscclpp


def execute(algorithm, communicator, tensor, *arguments, **keywords):
    address, dtype = address_of(tensor), mscclpp.utils.torch_dtype_to_mscclpp_dtype(tensor.dtype)
    return algorithm.execute(
        communicator, address, address, tensor.nbytes, tensor.nbytes, dtype, *arguments, **keywords
    )


@needs_buffers
@on_ranks(2)
def test_default_algorithms_are_tuned_by_skipping_nonzero_results():
    use_own_device()
    group, waiter = mscclpp.CommGroup(), mscclpp.init()
    builder = mscclpp.ext.AlgorithmCollectionBuilder()
    assert builder is mscclpp.ext.AlgorithmCollectionBuilder()
    scratch = mscclpp.RawGpuBuffer(1 << 20)
    algorithms = builder.build_default_algorithms(
        scratch_buffer=scratch.data(), scratch_buffer_size=scratch.bytes(), rank=group.my_rank
    )
    by_name = {algorithm.name: algorithm for algorithm in algorithms}
    for name in ("packet", "nvls_packet", "nvls_zero_copy", "nvls_warp_pipeline", "rsag_zero_copy"):
        algorithm = by_name[f"default_allreduce_{name}"]
        assert algorithm.collective == "allreduce"
        assert algorithm.is_native_algorithm() and not algorithm.is_dsl_algorithm()
        results = []
        for blocks, threads in [(0, 0), (4, 256), (100_000, 256), (4, 33)]:
            tensor = mscclpp.GpuBuffer(256, np.float32)
            tensor[:] = group.my_rank + 1
            shape = {"nblocks": blocks, "nthreads_per_block": threads}
            results.append(execute(algorithm, group.communicator, tensor, mscclpp.ReduceOp.SUM, **shape))
            waiter.synchronize()
            group.communicator.check_error()
            assert_equal(tensor, [3 if results[-1] == 0 else group.my_rank + 1] * 256)
            group.barrier()
        can_run = "nvls" not in name or mscclpp.is_nvls_supported()
        assert (results[0] == 0) == can_run and results[-1] != 0, (name, results)
        algorithm.reset()

    algorithm.set_message_size_range(1, 8)
    assert algorithm.message_size_range == (1, 8)


@on_ranks(2)
def test_selectors_steer_later_communicators():
    seen = []

    def selector(algorithms, request):
        seen.append((request.collective, request.message_size, request.dtype, request.buffer_mode(), request.rank))
        if request.message_size == 24:
            raise KeyError("no such size")
        return {8: algorithms["allreduce"]["allreduce_staged"], 32: "staged"}.get(request.message_size)

    builder = mscclpp.ext.AlgorithmCollectionBuilder()
    builder.set_algorithm_selector(selector)
    builder.set_fallback_algorithm_selector(lambda algorithms, _: algorithms["allreduce"]["allreduce_two_shot"])
    comm = mscclpp.init()
    for count, name in [(1, "allreduce_staged"), (2, "allreduce_two_shot")]:
        assert_equal(comm.all_reduce(array([1] * count)), [2] * count)
        assert comm.last_algorithm == name
    assert seen[0] == ("allreduce", 8, mscclpp.DataType.int64, mscclpp.CollectiveBufferMode.IN_PLACE, comm.rank)
    for count, cause in [(3, "KeyError: 'no such size'"), (4, "must return an Algorithm or None, not str")]:
        with pytest.raises(mscclpp.Error, match=cause):
            comm.all_reduce(array([1] * count))

    builder.reset()
    seen.clear()
    assert_equal(mscclpp.init().all_reduce(array([1])), [2])
    assert seen == []


class UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 128),)


@on_ranks(2)
def test_the_shim_asks_a_selector_that_is_written_in_python(side):
    use_own_device()
    shim = ctypes.CDLL(next(Path(mscclpp.get_lib()).rglob(f"libmscclpp_nccl{'_emu' * ON_EMULATOR}.so")))
    requests = []

    def selector(algorithms, request):
        requests.append((request.world_size, request.collective, request.message_size, request.input_buffer))
        return algorithms["allreduce"]["default_allreduce_packet"]

    mscclpp.ext.AlgorithmCollectionBuilder().set_algorithm_selector(selector)
    unique_id, comm = UniqueId(), ctypes.c_void_p()
    assert shim.ncclGetUniqueId(ctypes.byref(unique_id)) == 0
    unique_id = UniqueId.from_buffer_copy(side.communicator.bootstrap().all_gather(bytes(unique_id))[0])
    assert shim.ncclCommInitRank(ctypes.byref(comm), 2, unique_id, side.rank) == 0
    tensor = array([1, 2, 3], np.float32)
    buffer, float32, total = ctypes.c_void_p(address_of(tensor)), 7, 0
    assert shim.ncclAllReduce(buffer, buffer, ctypes.c_size_t(3), float32, total, comm, None) == 0
    side.synchronize()
    assert_equal(tensor, [2, 4, 6])
    assert requests == [(2, "allreduce", 12, buffer.value)]
    assert shim.ncclCommDestroy(comm) == 0


@on_ranks(3)
def test_all_ranks_compile_and_run_an_algorithm(comm):
    mscclpp.set_device(comm.device)
    module = mscclpp.compile_native("ring_shift", EXAMPLES / "ring_shift.cu")
    shift = mscclpp.Algorithm.create_from_native_capsule(module.algorithm())
    tensor = array([comm.rank] * 1001, np.int32)
    for step in (1, 2):
        assert execute(shift, comm.communicator, tensor) == 0
        comm.synchronize()
        assert_equal(tensor, [(comm.rank - step) % 3] * 1001)

    assert (shift.tags, shift.buffer_mode) == ({}, mscclpp.CollectiveBufferMode.ANY)
    keywords = {"symmetric_memory": True, "extras": {"unused": 1}, "accum_dtype": mscclpp.DataType.int32}
    assert execute(shift, comm.communicator, tensor, **keywords) == 0
    comm.synchronize()
    assert_equal(tensor, [comm.rank] * 1001)

    builder = mscclpp.ext.AlgorithmCollectionBuilder()
    builder.add_algorithm_builder(shift)
    assert [algorithm.name for algorithm in builder.build()] == ["ring_shift"]
    with pytest.raises(TypeError, match="capsule must be"):
        mscclpp.Algorithm.create_from_native_capsule(shift)


def test_the_cache_follows_source_headers_and_flags(tmp_path, monkeypatch):
    folder = tmp_path / "a $b #c"
    folder.mkdir()
    monkeypatch.setenv("MSCCLPP_CACHE_DIR", str(folder / "cache"))
    source, header = folder / "answer.cu", folder / "value.hpp"
    source.write_text("""#include <pybind11/pybind11.h>
        #include "value.hpp"
        PYBIND11_MODULE(answer, module) { module.attr("value") = VALUE + EXTRA; }""")

    def build(value, extra):
        header.write_text(f"#define VALUE {value}\n")
        module = mscclpp.compile_native("answer", source, ["-O0", f"-DEXTRA={extra}"])
        return module.value, os.stat(module.__file__).st_mtime_ns

    first = build(1, 0)
    assert [first[0], build(2, 0)[0], build(2, 10)[0]] == [1, 2, 12]
    assert build(1, 0) == first
    with pytest.raises(mscclpp.Error, match=r"(?s)answer\.cu does not compile.*nonsense"):
        build("nonsense", 0)
    with pytest.raises(FileNotFoundError, match=r"absent\.cu"):
        mscclpp.compile_native("answer", folder / "absent.cu")
    with pytest.raises(ValueError, match="not the name of a module"):
        mscclpp.compile_native("../answer", source)
