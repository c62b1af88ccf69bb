# SPDX-License-Identifier: MIT
"""Triton's primitives: compiled on a GPU, and under Triton's interpreter on the emulator.

No test has a barrier on the host between a producer and its consumer.
"""

import json
import operator
import os
import pathlib
import signal
import tempfile
import threading
import time

import pytest
from ranks import DEVICE, ON_EMULATOR, Job, needs, on_ranks, run_python

import mscclpp

pytestmark = [needs("torch"), needs("triton")]


def set_up():
    global torch, mt, kernels
    import torch
    import triton_kernels_under_test as kernels

    import mscclpp.triton as mt

    return mscclpp.init()


job = Job(2, set_up, TRITON_INTERPRET=str(int(ON_EMULATOR)))


def window(comm, count, dtype):
    made = comm.window(count, dtype)
    return mt.handle(made), torch.from_dlpack(made)


def compilations(kernel):
    return 1 if ON_EMULATOR else sum(len(cache[0]) for cache in kernel.device_caches.values())


@job
def test_puts_and_gets_follow_their_signals(comm):
    peer, room = 1 - comm.rank, 5000
    for dtype in (torch.float16, torch.int8):
        (data, shared), flags = window(comm, 2 * room, dtype), window(comm, 2, torch.int32)
        counts = [0, 1, 2047, 2048, 4999] * (1 if ON_EMULATOR else 200)
        rows = torch.arange(len(counts) * room, device=DEVICE).view(-1, room) % 101
        sent, expected = ((rows + rank + 1).to(dtype) for rank in (comm.rank, peer))
        pushed, pulled = torch.zeros_like(sent), torch.zeros_like(sent)
        for step, count in enumerate(counts):
            kernels.swap[(1,)](
                data, shared, *flags, sent[step], pushed[step], pulled[step], count, room, step + 1, peer
            )
            expected[step, count:] = 0
        comm.synchronize()
        assert torch.equal(pushed, expected)
        assert torch.equal(pulled, expected)


@job
def test_each_comparison_waits_for_the_value_that_meets_it(comm):
    flags, signals = window(comm, 2, torch.int64)
    seen = torch.zeros(1, dtype=torch.int64, device=DEVICE)
    comparisons = {name: getattr(operator, name.lower()) for name in ("EQ", "NE", "GT", "GE", "LT", "LE")}
    pivot, step = 1 << 40, 0
    for name, holds in comparisons.items():
        values = [-1, pivot - 1, pivot, pivot + 1]
        failing, meeting = ([value for value in values if holds(value, pivot) == met] for met in (False, True))
        for index in range(3):
            first, last = failing[index % len(failing)], meeting[index % len(meeting)]
            step += 1
            if comm.rank == 0:
                kernels.await_change[(1,)](flags, signals, seen, first, getattr(mt, name).value, pivot, step)
                assert seen.item() == last, (name, first)
            else:
                kernels.wait[(1,)](flags, signals, seen, step, 0)
                comm.synchronize()
                time.sleep(0.02)  # In which a wait that ended too early would read the first value.
                op, value = (mt.ADD, last - first) if step % 2 else (mt.SET, last)
                kernels.signal[(1,)](flags, signals, value, op.value, 0)
    kernels.signal[(1,)](flags, signals, 1, mt.ADD.value, comm.rank)
    kernels.signal[(1,)](flags, signals, 16, mt.SET.value, comm.rank)
    comm.synchronize()
    assert compilations(kernels.signal) == 1
    assert compilations(kernels.await_change if comm.rank == 0 else kernels.wait) == 1


def expect_a_failed_wait(comm, flags, signals, text, code):
    met = torch.ones(1, dtype=torch.int64, device=DEVICE)
    kernels.wait[(1,)](flags, signals, met, 7, 1 - comm.rank)
    with pytest.raises(mscclpp.Error, match=text) as raised:
        comm.synchronize()
    assert (raised.value.code, met.item()) == (code, 0)


@job
def test_a_wait_ends_at_the_deadline_and_tells_the_peer(parent):
    comm = parent.split(0)
    flags, signals = window(comm, 2, torch.int64)
    if comm.rank == 0:
        comm.set_timeout(0.3)
    text = r"rank 0 timed out: it waited for a signal from rank 1 \(compared with 7, seen 0\)"
    expect_a_failed_wait(comm, flags, signals, text, mscclpp.ErrorCode.Timeout)
    kernels.signal[(1,)](flags, signals, 1, mt.SET.value, comm.rank)
    assert not signals.any()
    parent.barrier()
    parent.synchronize()


@job
def test_a_wait_ends_on_an_abort(parent):
    comm = parent.split(0)
    flags, signals = window(comm, 2, torch.int64)
    if comm.rank == 0:
        threading.Timer(0.3, comm.abort).start()
    code = mscclpp.ErrorCode.RemoteError if comm.rank else mscclpp.ErrorCode.Aborted
    expect_a_failed_wait(comm, flags, signals, "rank 0 was aborted while it waited for a signal from rank 1", code)
    parent.barrier()
    parent.synchronize()


@job
def test_a_dump_shows_a_pending_wait(parent):
    comm = parent.split(0)
    flags, signals = window(comm, 2, torch.int64)
    waits = []

    def watch():
        deadline = time.monotonic() + 30
        with tempfile.TemporaryDirectory() as directory:
            while not waits and time.monotonic() < deadline:
                waits.extend(json.loads(pathlib.Path(comm.dump(directory)).read_text())["waits"])
        comm.abort()

    if comm.rank == 0:
        threading.Thread(target=watch).start()
        expect_a_failed_wait(comm, flags, signals, "aborted", mscclpp.ErrorCode.Aborted)
        assert [(wait["peer"], wait["expected"], wait["seen"]) for wait in waits] == [(1, 7, 0)]
    parent.barrier()
    parent.synchronize()


@job
def test_an_access_outside_the_window_is_a_fault_and_writes_nothing(parent):
    ones = torch.ones(9, device=DEVICE)
    for count, peer, text in [(9, 0, "to offset 36 of the 32 bytes on rank 0"), (1, 2, "of rank 2, which is not")]:
        comm = parent.split(parent.rank)
        data, shared = window(comm, 8, torch.float32)
        kernels.put[(1,)](data, shared, ones, count, peer)
        with pytest.raises(mscclpp.Error, match=text):
            comm.synchronize()
        assert not shared.any()
    with pytest.raises(TypeError, match="window must come from"):
        mt.handle(shared)


def wait_for_a_rank_that_dies():
    comm = set_up()
    flags, signals = window(comm, 2, torch.int64)
    comm.barrier()
    comm.synchronize()
    if comm.rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    expect_a_failed_wait(comm, flags, signals, "rank 1 has died", mscclpp.ErrorCode.RemoteError)


def test_a_wait_ends_when_its_peer_dies():
    # The death of one MPS client leaves the others in an undefined state.
    script = "import os; os.environ.pop('CUDA_MPS_PIPE_DIRECTORY', 0); import test_triton as t"
    results = run_python(2, ["-c", f"{script}; t.wait_for_a_rank_that_dies()"], **job.variables)
    assert [status for status, _ in results] == [0, -signal.SIGKILL], results


@on_ranks(1)
def test_the_primitives_compile_for_a_gpu_without_one():
    import triton
    import triton_kernels_under_test as kernels

    def ptx(kernel, types, **constants):
        signature = dict(zip(kernel.arg_names, types.split(), strict=True))
        aligned = {(at,): [["tt.divisibility", 16]] for at, kind in enumerate(types.split()) if kind[0] == "*"}
        source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
        return triton.compile(source, target=triton.backends.compiler.GPUTarget("cuda", 90, 32)).asm["ptx"]

    swap = ptx(kernels.swap, "*i64 *fp16 *i64 *i32 *fp16 *fp16 *fp16 i32 constexpr i32 i32", room=4096)
    for instruction in ("st.global.v4", "ld.global.sys.acquire", "atom.global.sys.release.add", "fence.sc.sys"):
        assert instruction in swap
    assert "st.global" in ptx(kernels.put, "*i64 *fp32 *fp32 constexpr constexpr", count=1, peer=1)
