# SPDX-License-Identifier: MIT
"""What the plan language writes: operations, fusion, synchronisation and instances."""

import contextlib
import inspect
import json
from types import SimpleNamespace

import pytest
from plans import flatten, listing

from mscclpp.language import (
    JSON,
    AllGather,
    AllReduce,
    AllToAll,
    Buffer,
    BufferType,
    CollectiveProgram,
    LoopIterationContext,
    MemoryChannel,
    PortChannel,
    Rank,
    ReduceOperationType,
    ReduceScatter,
    ReplicationPolicy,
    Semaphore,
    SendRecv,
    SwitchChannel,
    SyncType,
    TestCollective,
    ThreadBlockGroup,
)

NONE = SyncType.none


@contextlib.contextmanager
def writing(collective=None, **options):
    """Rank 0 has the buffers i, o and s, and its peer has pi, po and ps."""
    collective = collective or TestCollective(2, 24, 24)
    with CollectiveProgram("test", collective, collective.num_ranks, protocol="LL", **options) as program:
        me, peer = Rank(0), Rank(1)
        yield SimpleNamespace(
            me=me,
            i=me.get_input_buffer(),
            o=me.get_output_buffer(),
            s=Buffer(0, 24),
            pi=peer.get_input_buffer(),
            po=peer.get_output_buffer(),
            ps=Buffer(1, 24),
            memory=MemoryChannel(1, 0),
            port=PortChannel(1, 0),
            listing=lambda block=0: listing(program, block),
        )


@pytest.mark.parametrize(
    ("collective", "name", "chunks"),
    [
        (AllReduce(4, 3, True), "allreduce", (12, 12)),
        (AllGather(4, 3, True), "allgather", (3, 12)),
        (ReduceScatter(4, 3, False), "reducescatter", (12, 3)),
        (AllToAll(4, 3, False), "alltoall", (12, 12)),
        (SendRecv(4, 3, False), "sendrecv", (3, 3)),
    ],
)
def test_collectives_size_the_buffers(collective, name, chunks):
    with CollectiveProgram("test", collective, 4):
        assert (len(Rank(3).get_input_buffer()), len(Rank(3).get_output_buffer())) == chunks
        plan = json.loads(JSON())
    assert (plan["collective"], plan["inplace"]) == (name, collective.inplace)
    assert [(rank["input_chunks"], rank["output_chunks"]) for rank in plan["gpus"]] == 4 * [chunks]


def test_options_reach_the_plan():
    options = {
        "protocol": "LL",
        "reuse_resources": True,
        "num_threads_per_block": 256,
        "use_double_scratch_buffer": True,
        "buffer_alignment": 32,
        "min_message_size": 64,
        "max_message_size": 4096,
    }
    plan = json.loads(CollectiveProgram('a "name"', AllReduce(2, 1, True), 2, **options).to_json())
    assert (options | {"name": 'a "name"', "format_version": 1}).items() <= plan.items()


def test_scratch_buffers_follow_each_other_and_all_ranks_get_as_much():
    with writing() as p:
        p.me.copy(Buffer(0, 4)[1:], p.i[:3], tb=0)
        assert p.listing() == "copy i0+3 > s25+3"
        assert [rank["scratch_chunks"] for rank in json.loads(JSON())["gpus"]] == [28, 28]


def test_operations_name_their_lines():
    with writing() as p:
        line = inspect.currentframe().f_lineno
        p.me.reduce(p.i[0], [p.i[1]], tb=0)
        p.memory.put(p.po[0], p.i[0], tb=0)
        with LoopIterationContext(64, 1):
            p.memory.signal(tb=0, data_sync=NONE)
        operations = flatten(json.loads(JSON())["gpus"][0]["threadblocks"][0]["ops"])
    one, two, three, four = (f"test_language.py:{line + step}" for step in range(1, 5))
    assert [operation["source"] for operation in operations] == [f"{one}, {two}", three, four]


def test_without_fusion_each_call_is_one_operation():
    with writing(instr_fusion=False, auto_sync=False) as p:
        p.me.reduce(p.i[0], [p.i[1]], tb=0)
        p.memory.put(p.po[0], p.i[0], tb=0)
        for sync in (SyncType.none, SyncType.before, SyncType.after):
            p.memory.signal(0, sync)
            p.memory.get(p.o[0], p.pi[0], 0)
        p.memory.wait(0, relaxed=True)
        p.port.flush(0)
        assert p.listing() == (
            "re i0 i1 > i0; put i0 > 1.o0; signal 0; get 1.i0 > o0; nop; signal 0; get 1.i0 > o0; signal 0; nop; "
            "get 1.i0 > o0; nop; rlxwait 0; nop; flush 0; nop"
        )


def test_reductions_fuse_with_what_follows():
    with writing() as p:
        for block in (0, 1):
            reduce, others = (p.memory.reduce, p.pi) if block else (p.me.reduce, p.i)
            reduce(p.i[0], [others[1]], block, None, p.o[0])
            reduce(p.o[0], [others[2]], block)
            p.memory.put(p.po[0], p.o[0], block)
            p.memory.put(p.po[1], p.o[0], block)
        assert p.listing(0) == "res i0 i1 i2 > o0 1.o0 1.o1"
        assert p.listing(1) == "rres i0 1.i1 1.i2 > o0 1.o0 1.o1"


@pytest.mark.parametrize(
    ("moves", "expected"),
    [
        ("put", "respkt i0 s0 s1 > i0 1.s3"),
        ("copy", "recpkt i0 s0 s1 > i0 s2"),
        ("copy put", "recspkt i0 s0 s1 > i0 s2 1.s3"),
        ("put copy", "recspkt i0 s0 s1 > i0 s2 1.s3"),
        ("copy forward", "recspkt i0 s0 s1 > i0 s2 1.s3"),
        ("copy port", "recpkt i0 s0 s1 > i0 s2; rppkt s2 > 1.s3"),
    ],
)
def test_packet_reductions_fuse(moves, expected):
    with writing() as p:
        p.me.reduce(p.i[0], [p.s[0]], tb=0, packet=True)
        p.me.reduce(p.i[0], [p.s[1]], tb=0, packet=True)
        for move in moves.split():
            call, target, source = {
                "put": (p.memory.put_packets, p.ps[3], p.i[0]),
                "copy": (p.me.copy_packets, p.s[2], p.i[0]),
                "forward": (p.memory.read_put_packets, p.ps[3], p.s[2]),
                "port": (p.port.read_put_packets, p.ps[3], p.s[2]),
            }[move]
            call(target, source, tb=0)
        assert p.listing() == expected


def test_what_would_change_the_result_does_not_fuse():
    with writing() as p:
        p.me.reduce(p.i[0], [p.i[1]], tb=0, dst_chunk=p.o[0])
        p.me.reduce(p.i[0], [p.i[2]], tb=0, dst_chunk=p.o[0])
        p.me.reduce(p.o[0], [p.o[0]], tb=0)
        p.me.reduce(p.o[0], [p.i[3]], tb=0, reduce_op=ReduceOperationType.max)
        p.memory.put(p.po[0], p.i[0], tb=0)
        p.memory.put(p.po[0], p.i[1], tb=0)
        assert p.listing() == (
            "re i0 i1 > o0; re i0 i2 > o0; re o0 o0 > o0; re o0 i3 > o0; put i0 > 1.o0; put i1 > 1.o0"
        )


def test_a_switch_reduction_fuses_only_if_the_broadcast_lands_on_its_result():
    with writing() as p:
        inputs, outputs = (SwitchChannel([0, 1], kind).at_rank(0) for kind in (BufferType.input, BufferType.output))
        for block, result in enumerate([p.o[2], p.s[0]]):
            inputs.reduce(1, 1, result, block)
            outputs.broadcast(result, 2, 1, block)
        assert p.listing(0) == "glres switch0.1 > switch1.2"
        assert p.listing(1) == "glre 0; gstore s0 > switch1.2"


def test_fusion_stays_within_what_mscclpp_can_run():
    with writing() as p:
        for number in range(12):
            p.memory.put(p.po[number], p.i[number], tb=0)
            MemoryChannel(1, 0).signal(tb=1)
        p.memory.put(p.po[12], p.s[0], tb=0)
        p.me.reduce(p.o[0], [p.i[number] for number in range(11)], tb=2)
        assert p.listing(0).endswith(" 1.o9; put i10 i11 > 1.o10 1.o11; put s0 > 1.o12")
        assert p.listing(1) == "signal 1 2 3 4 5 6 7 8; signal 9 10 11 12"
        assert p.listing(2) == "re o0 i0 i1 i2 i3 i4 i5 i6 i7 i8 > o0; re o0 i9 i10 > o0"


def test_nops_that_order_nothing_are_left_out():
    with writing() as p:
        channels = [p.memory, MemoryChannel(1, 0)]
        for _ in range(2):
            for channel in channels:
                channel.signal(tb=0)
            for channel in channels:
                channel.wait(tb=0)
            p.memory.put(p.po[0], p.i[0], tb=0)
        assert p.listing() == "; nop; ".join(2 * ["signal 0 1; wait 0 1; nop; put i0 > 1.o0"])


def test_fused_waits_still_come_before_a_signal():
    with writing(auto_sync=False) as p:
        first, second, third = (PortChannel(1, 0) for _ in range(3))
        first.wait(0, NONE)
        second.wait(0, NONE)
        third.signal(0, NONE)
        assert p.listing() == "wait 1 2; nop; signal 3"


def test_a_signal_stays_behind_its_channels_fused_put():
    with writing() as p:
        other = PortChannel(1, 0)
        p.port.put(p.po[0], p.i[0], tb=0)
        other.put(p.po[1], p.i[1], tb=0)
        p.port.signal(tb=0)
        p.me.copy(p.o[0], p.i[0], tb=0)
        other.signal(0, NONE)
        assert p.listing() == "put i0 i1 > 1.o0 1.o1; signal 0; copy i0 > o0; nop; signal 1"


def test_a_puts_source_is_overwritten_only_after_the_flush_of_a_later_put():
    with writing() as p:
        p.port.put(p.po[0], p.i[0], tb=0)
        p.me.barrier([0, 1])
        p.port.put_with_signal_and_flush(p.po[1], p.i[1], tb=0)
        p.me.copy(p.i[0], p.o[0], tb=0)
        assert p.listing() == "put i0 > 1.o0; barrier; pwsf i1 > 1.o1; nop; copy o0 > i0"


def test_semaphores_that_blocks_compete_for_are_taken_in_order():
    with writing() as p:
        locks, own = [Semaphore(0, 1), Semaphore(0, 1)], [Semaphore(0, 0), Semaphore(0, 0)]
        for block, semaphores in enumerate([locks, locks, own]):
            for semaphore in semaphores:
                semaphore.acquire(block)
        assert (p.listing(0), p.listing(2)) == ("sem_acquire 0; sem_acquire 1", "sem_acquire 2 3")


@pytest.mark.parametrize("auto_sync", [True, False])
def test_a_nop_separates_only_different_threads_on_the_same_bytes(auto_sync):
    with writing(auto_sync=auto_sync) as p:
        p.me.copy(p.o[0:2], p.i[0:2], tb=0)
        p.me.copy(p.o[2], p.o[0], tb=0)  # The same threads.
        p.me.copy(p.o[3], p.o[1], tb=0)  # Others.
        p.me.copy_packets(p.s[1], p.o[3], tb=0)  # Another stride.
        p.me.unpack_packets(p.o[4], p.s[1], tb=0)  # It waits for the flags.
        p.port.put_packets(p.ps[1], p.s[1], tb=0)  # The proxy does not.
        expected = (
            "copy i0+2 > o0+2; copy o0 > o2; nop; copy o1 > o3; nop; cpkt o3 > s1; upkt s1 > o4; nop; ppkt s1 > 1.s1"
        )
        assert p.listing() == (expected if auto_sync else expected.replace(" nop;", ""))


@pytest.mark.parametrize(
    ("collective", "index", "aliased"),
    [(AllGather(2, 1, True), 1, True), (AllGather(2, 1, True), 0, False), (AllGather(2, 1, False), 1, False)],
)
def test_in_place_the_input_is_part_of_the_output(collective, index, aliased):
    with CollectiveProgram("test", collective, 2) as program:
        me = Rank(1)
        me.copy(me.get_input_buffer()[0], Buffer(1, 1)[0], tb=0)
        PortChannel(0, 1).put(Rank(0).get_output_buffer()[1], me.get_output_buffer()[index], tb=0)
    assert ("nop" in listing(program, rank=1)) == aliased


def test_a_group_meets_only_where_its_slices_do_not_line_up():
    with writing() as p:
        group = ThreadBlockGroup([2, 0])
        p.me.copy(p.s[0:2], p.i[0:2], tb_group=group)
        p.me.copy(p.o[0:2], p.s[0:2], tb_group=group)
        p.me.copy(p.o[2], p.o[0], tb_group=group)
        assert p.listing(0) == "copy i0+2 > s0+2 1/2; copy s0+2 > o0+2 1/2; barrier; copy o0 > o2 1/2"
        assert p.listing(1) == ""
        assert p.listing(2) == p.listing(0).replace("1/2", "0/2")


def test_a_pipeline_is_synchronised_from_pass_to_pass_and_at_its_edges():
    with writing() as p:
        p.me.copy(p.s[0:2], p.i[0:2], tb=0)
        with LoopIterationContext(unit=48, num_chunks=2):
            p.me.copy(p.o[0:2], p.s[0:2], tb=0)
            p.me.copy(p.o[2], p.o[1], tb=0)
        p.me.copy(p.o[3], p.o[2], tb=0)
        assert p.listing() == (
            "copy i0+2 > s0+2; pipeline (nop; copy s0+2 > o0+2; nop; copy o1 > o2); nop; copy o2 > o3"
        )
        pipeline = json.loads(JSON())["gpus"][0]["threadblocks"][0]["ops"][1]
        assert pipeline["iter_context"] == {"unit_size": 48, "num_chunks": 2}


@pytest.mark.parametrize(
    ("policy", "put"), [(ReplicationPolicy.interleaved, "i8+2 > 1.o14+2"), (ReplicationPolicy.none, "i26+2 > 1.o28+2")]
)
def test_instances_have_their_own_data_blocks_channels_semaphores_and_barriers(policy, put):
    with writing(instances=3, replication_policy=policy) as p:
        Semaphore(0, 0)
        p.memory.put(p.po[4:6], p.i[2:4], tb=1)
        p.me.barrier([0, 1])
        MemoryChannel(1, 0).signal(tb=1)
        Semaphore(0, 7).release(tb=1)
        assert p.listing(4) == f"put {put}; barrier; signal 4; sem_release 4"
        rank = json.loads(JSON())["gpus"][0]
    assert (rank["input_chunks"], rank["scratch_chunks"]) == (72, 72)
    assert [semaphore["init_value"] for semaphore in rank["semaphores"]] == [0, 0, 0, 7, 7, 7]
    barriers = [op["barrier_id"] for block in rank["threadblocks"] for op in block["ops"] if op["name"] == "barrier"]
    assert barriers == [0, 1, 2, 0, 1, 2]


def test_instances_keep_their_data_when_operands_differ_in_size():
    with writing(instances=2) as p:
        p.me.copy(p.s[1], p.i[0], tb=0)
        p.port.put_with_signal(p.po[0:2], p.s[0:2], tb=0)
        assert p.listing(1) == "copy i1 > s3; put s1 > 1.o1; nop; pws s3 > 1.o3"
