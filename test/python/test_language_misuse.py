# SPDX-License-Identifier: MIT
"""A mistake in a program raises at its line, and says what is wrong."""

import json

import numpy as np
import pytest
from plans import blocks_of, spec_for
from test_language import writing

import mscclpp
from mscclpp import default_algos
from mscclpp.default_algos.__main__ import main
from mscclpp.language import (
    JSON,
    AlgoSpec,
    AllGather,
    AllReduce,
    Buffer,
    BufferType,
    Chunk,
    CollectiveProgram,
    LoopIterationContext,
    MemoryChannel,
    Rank,
    Semaphore,
    SwitchChannel,
    ThreadBlockGroup,
)

PAIR = AllReduce(2, 1, True)


def looped(unit, body):
    with LoopIterationContext(unit, 1):
        body()


MISTAKES = [
    (lambda p: Rank(2), ValueError, "rank is 2, but must be from 0 to 1"),
    (lambda p: Rank("0"), TypeError, "rank must be an integer"),
    (lambda p: p.i[20:25], IndexError, r"\[20:25\] is empty or outside rank 0's input buffer, which has 24"),
    (lambda p: p.i[3:3], IndexError, "empty"),
    (lambda p: p.i[-1], IndexError, "outside"),
    (lambda p: p.i[0:4:2], ValueError, "step"),
    (lambda p: p.i[0 : 24 / 2], TypeError, "must be an integer, not float"),
    (lambda p: Buffer(0, -1), ValueError, "size is -1"),
    (lambda p: Semaphore(0, -1), ValueError, "initial_value is -1"),
    (lambda p: p.me.copy(p.o, p.i, tb=0), TypeError, "src_chunk must be a slice of a buffer"),
    (lambda p: p.me.copy(p.o[0], Chunk(0, BufferType.input, 24, 1), 0), ValueError, "that buffer has 24 chunks"),
    (lambda p: p.me.copy(p.o[0], p.i[0:2], tb=0), ValueError, r"input\[0:2\] and rank 0's output\[0:1\] differ"),
    (lambda p: p.me.copy(p.o[0:2], p.o[1:3], tb=0), ValueError, "overlap in part"),
    (lambda p: p.me.copy(p.o[0], p.i[0]), TypeError, "tb is missing"),
    (lambda p: p.me.copy(p.o[0], p.i[0], 0, ThreadBlockGroup([0])), TypeError, "not both"),
    (lambda p: p.me.copy(p.o[0], p.i[0], tb_group=[0, 1]), TypeError, "must be a ThreadBlockGroup"),
    (lambda p: p.me.copy(p.o[0], p.i[0], tb=10**9), ValueError, "tb is 1000000000"),
    (lambda p: p.me.reduce(p.i[0], p.i[1], tb=0), TypeError, "other_chunks must be a list"),
    (lambda p: p.me.reduce(p.i[0], [], tb=0), ValueError, "other_chunks is empty"),
    (lambda p: p.me.reduce(p.i[0], [p.i[1]], tb=0, reduce_op="avg"), ValueError, "sum, min, max"),
    (lambda p: p.me.barrier([1, 1]), ValueError, "none twice"),
    (lambda p: ThreadBlockGroup([]), ValueError, "at least one block"),
    (lambda p: MemoryChannel(1, 1), ValueError, "both 1"),
    (
        lambda p: p.memory.put(p.i[0], p.po[0], tb=0),
        ValueError,
        r"src_chunk is rank 1's output\[0:1\], but must be on rank 0",
    ),
    (lambda p: p.memory.get(p.o[0], p.i[0], tb=0), ValueError, "must be on rank 1"),
    (lambda p: p.memory.put_packets(p.po[0], p.i[0], tb=0), ValueError, "packets must be in a scratch Buffer"),
    (lambda p: p.port.put_packets(p.ps[0], p.i[0], tb=0), ValueError, "packets must be in a scratch Buffer"),
    (lambda p: p.memory.signal(0, True), ValueError, "data_sync is True"),
    (lambda p: SwitchChannel([0], BufferType.input).at_rank(1), ValueError, r"members are \[0\]"),
    (lambda p: SwitchChannel([0, 0], BufferType.input), ValueError, "none twice"),
    (lambda p: SwitchChannel([0], BufferType.input).at_rank(0).reduce(24, 1, p.o[0], 0), ValueError, "has 24 chunks"),
    (lambda p: looped(100, list), ValueError, "multiple of buffer_alignment"),
    (lambda p: looped(64, lambda: looped(64, list)), mscclpp.Error, "loops do not nest"),
    (lambda p: looped(64, lambda: p.me.copy(p.o[0:2], p.i[0:2], 0)), ValueError, "longer than the loop"),
    (lambda p: CollectiveProgram("inner", PAIR, 2).__enter__(), mscclpp.Error, "'test' is still open"),
    (lambda p: CollectiveProgram("x", PAIR, 4), ValueError, "there are 4 ranks, but the collective has 2"),
    (lambda p: CollectiveProgram("x", "allreduce", 2), TypeError, "such as AllReduce"),
    (lambda p: CollectiveProgram("x", PAIR, 2, protocol="LL128"), ValueError, "'Simple' or 'LL'"),
    (lambda p: CollectiveProgram("x", PAIR, 2, instances=0), ValueError, "instances is 0"),
    (lambda p: CollectiveProgram("x", PAIR, 2, num_threads_per_block=2048), ValueError, "to 1024"),
    (lambda p: CollectiveProgram("x", PAIR, 2, min_message_size=2, max_message_size=1), ValueError, "above"),
    (lambda p: AllReduce(10**6, 1, True), ValueError, "num_ranks is 1000000"),
    (lambda p: AlgoSpec("x", PAIR, 2, 2, False, 1, "LL"), ValueError, "in_place is False"),
    (lambda p: spec_for(PAIR, tags={"speed": "high"}), TypeError, "the tag 'speed' must be an integer"),
    (lambda p: spec_for(AllGather(2, 1, True), instances=2, replication_policy="none"), ValueError, "interleaved"),
    (lambda p: default_algos.allgather(spec_for(PAIR)), ValueError, "for allgather, but the spec is for allreduce"),
    (lambda p: default_algos.allreduce_multi_nodes(spec_for(PAIR), 1), ValueError, "two or more whole hosts"),
]


@pytest.mark.parametrize(("mistake", "kind", "message"), MISTAKES, ids=[row[2] for row in MISTAKES])
def test_a_mistake_is_named_and_records_nothing(mistake, kind, message):
    with writing() as p:
        with pytest.raises(kind, match=message):
            mistake(p)
        assert blocks_of(json.loads(JSON())) == []


def test_packets_need_their_protocol():
    with CollectiveProgram("test", PAIR, 2), pytest.raises(ValueError, match="needs protocol='LL'"):
        Rank(0).copy_packets(Buffer(0, 1)[0], Rank(0).get_input_buffer()[0], tb=0)


def test_a_program_closes_even_on_an_exception():
    with pytest.raises(KeyError), writing() as p:
        raise KeyError
    for use in (JSON, lambda: Rank(0)):
        with pytest.raises(mscclpp.Error, match="only inside `with CollectiveProgram"):
            use()
    with writing(), pytest.raises(mscclpp.Error, match="belongs to 'test', which is not open"):
        p.memory.signal(tb=0)


def test_numpy_integers_serve_as_numbers():
    def plan(number):
        with CollectiveProgram("test", AllReduce(number(2), number(1), True), number(2), number(2)):
            me = Rank(number(1))
            me.copy(Buffer(number(1), number(1))[number(0)], me.get_input_buffer()[: number(1)], number(0))
            return json.loads(JSON())

    assert plan(np.int64) == plan(int)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("allgather --ranks 1", "at least 2 ranks"),
        ("allgather --ranks 2 --unit 64", "allgather takes no --unit"),
        ("allreduce_packet --ranks 2 --group-size 0", "thread_block_group_size is 0"),
        ("allreduce_packet --ranks 8 --group-size 1000000000", "more than 1024 blocks"),
        ("allreduce_multi_nodes --ranks 6 --ranks-per-host 4", "whole hosts"),
    ],
)
def test_the_command_refuses_with_status_2(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments.split())
    printed = capsys.readouterr()
    assert printed.out == ""
    assert message in printed.err
