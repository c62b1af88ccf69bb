# SPDX-License-Identifier: MIT
"""The executor, and plans as algorithms."""

import subprocess
import sys

import numpy as np
import pytest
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
