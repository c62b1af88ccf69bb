# SPDX-License-Identifier: MIT
"""The executor, and plans as algorithms."""

import subprocess
import sys

import numpy as np
import pytest
from plan_notation import MEET, load, write_plan
from ranks import address_of, array, assert_equal, needs_buffers, on_ranks, use_own_device

import mscclpp


def packet_plan():
    command = [sys.executable, "-m", "mscclpp.default_algos", "allreduce_packet", "--ranks", "2", "--in-place"]
    return mscclpp.ExecutionPlan.from_string(subprocess.check_output(command, text=True))


@needs_buffers
@on_ranks(2)
def test_a_plan_runs_through_the_executor_and_as_an_algorithm():
    plan = packet_plan()
    algorithm = mscclpp._native.dsl_algorithm("mine", plan, {"tier": 1}, 2, 2)
    assert algorithm.is_dsl_algorithm() and (algorithm.name, algorithm.tags) == ("mine", {"tier": 1})
    use_own_device()
    group, waiter = mscclpp.CommGroup(), mscclpp.init()
    executor = mscclpp.Executor(group.communicator)
    tensor = mscclpp.GpuBuffer(256, np.float32)
    address, dtype = address_of(tensor), mscclpp.DataType.float32

    def result_of(call):
        tensor[:] = group.my_rank + 2
        call(address, address, tensor.nbytes, tensor.nbytes, dtype)
        waiter.synchronize()
        group.communicator.check_error()
        return tensor

    rank = group.my_rank
    assert_equal(result_of(lambda *call: executor.execute(rank, *call, plan, 0, mscclpp.PacketType.LL8)), [5] * 256)
    assert_equal(result_of(lambda *call: executor.execute(rank, *call, plan, op=mscclpp.ReduceOp.PRODUCT)), [6] * 256)
    group.barrier()
    executor.reset()
    assert_equal(result_of(lambda *call: algorithm.execute(group.communicator, *call, executor=executor)), [5] * 256)
    assert algorithm.execute(group.communicator, address, address, 4, 4, dtype, executor=executor) != 0
    with pytest.raises(mscclpp.Error, match="not a multiple of 32"):
        executor.execute(rank, address, address, 4, 4, dtype, plan)


@on_ranks(2)
def test_an_added_plan_runs_the_calls_that_it_takes():
    builder = mscclpp.ext.AlgorithmCollectionBuilder()
    builder.add_algorithm_builder(mscclpp._native.dsl_algorithm("mine", packet_plan(), {}, 2, 2))
    with mscclpp.init() as comm:
        for count, is_planned in [(64, True), (3, False)]:
            tensor = array([comm.rank + 1] * count)
            comm.all_reduce(tensor)
            assert_equal(tensor, [3] * count)
            assert (comm.last_algorithm == "mine") == is_planned


def with_plan(steps, **top):
    builder = mscclpp.ext.AlgorithmCollectionBuilder()
    builder.add_algorithm_builder(mscclpp._native.dsl_algorithm("mine", load(write_plan(steps, **top)), {}, 2, 2))
    return mscclpp.init()


@on_ranks(2)
def test_the_later_of_two_pairs_with_one_target_wins():
    steps = MEET + "; get {n}.i{n} {n}.i{r} > o{n} o{n}; copy i{r} > o{r};" + MEET
    comm = with_plan(steps, collective="alltoall", chunks=(2, 2, 0))
    tensor = array(np.repeat([[10 * comm.rank], [10 * comm.rank + 1]], 1024, 1), np.int32)
    out = comm.all_to_all(tensor, tensor * 0, algorithm="mine")
    assert_equal(out, np.repeat([[comm.rank], [10 + comm.rank]], 1024, 1))


@on_ranks(2)
def test_a_plan_that_is_not_in_place_leaves_the_input_alone():
    steps = MEET + "; put i{n} > {n}.s0;" + MEET + "; re i{r} s0 > i{r}; copy i{r} > o0"
    comm = with_plan(steps, collective="reducescatter", chunks=(2, 1, 1))
    tensor = array([comm.rank + 1] * 64, np.int32)
    assert_equal(comm.reduce_scatter(tensor, algorithm="mine"), [3] * 32)
    assert_equal(tensor, [comm.rank + 1] * 64)
