# SPDX-License-Identifier: MIT
"""What the language writes runs, and computes what its program says."""

import os
import subprocess
import sys

import numpy as np
import pytest
from plans import collective_of, spec_for
from random_programs import CHUNKS, RandomProgram
from ranks import Job, assert_equal, emulator_only

import mscclpp
from mscclpp import default_algos
from mscclpp.language import (
    AllReduce,
    CollectiveProgram,
    PortChannel,
    Rank,
    ReplicationPolicy,
    SendRecv,
)

pytestmark = emulator_only

LAUNCHES = 3


def on_two_hosts():
    os.environ["MSCCLPP_HOSTID"] = f"host{int(os.environ['RANK']) // 2}"
    return mscclpp.init(timeout=60)


on_pair = Job(2, lambda: mscclpp.init(timeout=60))
on_three = Job(3, lambda: mscclpp.init(timeout=60))
on_hosts = Job(4, on_two_hosts)


def execute(comm, algorithm, source, target):
    dtype = getattr(mscclpp.DataType, source.dtype.name)
    buffers = source.ctypes.data, target.ctypes.data, source.nbytes, target.nbytes
    assert algorithm.execute(comm.communicator, *buffers, dtype) == 0, algorithm.name
    comm.synchronize()


def check(comm, algo, spec, chunk_elements=(120,), **arguments):
    """Runs it on changing inputs, and compares with the collective's definition."""
    algorithm = mscclpp.compile(algo, spec, comm.rank, **arguments)
    collective, rank = spec.collective, comm.rank
    random = np.random.default_rng(1)
    for elements in LAUNCHES * chunk_elements:
        inputs = random.integers(-1000, 1000, (comm.size, collective.input_chunks * elements), np.int32)
        expected = {
            "allreduce": lambda x: x.sum(0),
            "allgather": lambda x: x.ravel(),
            "reducescatter": lambda x: np.split(x.sum(0), comm.size)[rank],
            "alltoall": lambda x: np.split(x, comm.size, axis=1)[rank].ravel(),
            "sendrecv": lambda x: x[rank - 1],
        }[collective.name](inputs)
        source, target = inputs[rank].copy(), np.zeros(len(expected), np.int32)
        if spec.in_place and len(source) < len(target):
            source = np.split(target, comm.size)[rank]
            source[:] = inputs[rank]
        elif spec.in_place:
            target = source if len(source) == len(target) else np.split(source, comm.size)[rank]
        execute(comm, algorithm, source, target)
        assert_equal(target, expected)


@on_three
def test_our_plans_for_one_host(comm):
    for name in sorted(set(default_algos.__all__) - {"allreduce_multi_nodes"}):
        for factor, instances, in_place in [(1, 1, True), (2, 2, False)]:
            arguments = {"allreduce_ring": {"unit": 96}, "allreduce_packet": {"thread_block_group_size": factor}}
            spec = spec_for(collective_of(name)(3, factor, in_place), name=f"dsl_{name}", instances=instances)
            check(comm, getattr(default_algos, name), spec, **arguments.get(name, {}))


@on_three
def test_instances_that_are_not_interleaved(comm):
    spec = spec_for(AllReduce(3, 1, True), instances=3, replication_policy=ReplicationPolicy.none)
    check(comm, default_algos.allreduce_two_shot, spec)


@on_three
def test_send_and_receive(comm):
    def shift(spec):
        with CollectiveProgram.from_spec(spec) as program:
            for rank in range(3):
                left, right = PortChannel((rank - 1) % 3, rank), PortChannel((rank + 1) % 3, rank)
                left.signal(tb=0)
                right.wait(tb=0)
                target = Rank(right.dst_rank).get_output_buffer()
                right.put(target[0], Rank(rank).get_input_buffer()[0], tb=0)
                right.put_with_signal_and_flush(target[1:3], Rank(rank).get_input_buffer()[1:3], tb=0)
                left.wait(tb=0)
        return program

    check(comm, shift, spec_for(SendRecv(3, 3, False), instances=2))


@on_hosts
def test_our_plan_for_several_hosts(comm):
    for group, in_place in [(1, True), (2, False)]:
        spec = spec_for(AllReduce(4, 1, in_place), nranks_per_node=2, reuse_resources=in_place)
        check(comm, default_algos.allreduce_multi_nodes, spec, (4, 120), thread_block_group_size=group)


@on_hosts
def test_all_hosts_round_alike(comm):
    """With four hosts' sums, the order matters."""
    program = default_algos.allreduce_multi_nodes(spec_for(AllReduce(4, 1, True), nranks_per_node=1))
    plan = mscclpp.ExecutionPlan.from_string(program.to_json())
    inputs = np.random.default_rng(1).standard_normal((4, 256), np.float32)
    values = inputs[comm.rank].copy()
    buffers = values.ctypes.data, values.ctypes.data, values.nbytes, values.nbytes
    mscclpp.Executor(comm.communicator).execute(comm.rank, *buffers, mscclpp.DataType.float32, plan)
    comm.synchronize()
    np.testing.assert_allclose(values, inputs.sum(0), atol=1e-5)
    assert_equal(comm.all_gather(values, np.empty_like(inputs)), np.tile(values, (4, 1)))


@on_pair
def test_random_programs_compute_what_their_steps_do_one_by_one(comm):
    for seed in range(40):
        generated = RandomProgram(seed)
        spec = spec_for(generated.program.collective, name=f"random_{seed}")
        algorithm = mscclpp.compile(lambda _, program=generated.program: program, spec, comm.rank)
        for launch in range(2):
            inputs = np.random.default_rng([seed, launch]).integers(-1000, 1000, (2, CHUNKS * 1000), np.int32)
            source, target = inputs[comm.rank].copy(), np.zeros_like(inputs[0])
            execute(comm, algorithm, source, target)
            np.testing.assert_array_equal([source, target], generated.predict(inputs)[comm.rank], f"seed {seed}")
        mscclpp.Executor(comm.communicator).reset()


@pytest.mark.parametrize("hosts", [2, 4])
def test_the_plan_that_sglang_asks_for(hosts, tmp_path):
    options = {"protocol": "LL", "auto_sync": False, "reuse_resources": True, "use_double_scratch_buffer": True}
    sizes = {"min_message_size": 1 << 10, "max_message_size": 8 << 20}
    spec = spec_for(AllReduce(8 * hosts, 1, True), nranks_per_node=8, **options, **sizes)
    plan = tmp_path / "plan.json"
    plan.write_text(default_algos.allreduce_multi_nodes(spec, thread_block_group_size=1).to_json(None))
    assert mscclpp.ExecutionPlan(plan).max_message_size == 8 << 20
    command = [sys.executable, "-B", "-m", "mscclpp", "plan", "run", plan, "--hosts", str(hosts), "--bytes", "1K"]
    variables = os.environ | {"MSCCLPP_SOCKET_IFNAME": "lo"}
    result = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stdout + result.stderr
