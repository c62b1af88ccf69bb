# SPDX-License-Identifier: MIT
"""mscclpp.compile: verification, the cache and the Algorithm."""

import concurrent.futures
import dataclasses
import json

import pytest
from plans import spec_for

import mscclpp
from mscclpp import default_algos
from mscclpp.language import AllGather, AllReduce, CollectiveProgram, MemoryChannel, Rank

SPEC = spec_for(AllGather(2, 1, True), name="mine", min_message_size=64, max_message_size=4096, tags={"default": 1})


def gather(spec, signals=True, relaxed=False, offset=0):
    with CollectiveProgram.from_spec(spec) as program:
        for rank in (0, 1):
            channel = MemoryChannel(1 - rank, rank)
            channel.signal(tb=0)
            channel.wait(tb=0)
            channel.put(Rank(1 - rank).get_output_buffer()[rank ^ offset], Rank(rank).get_input_buffer()[0], tb=0)
            if signals:
                channel.signal(tb=0, relaxed=relaxed)
            channel.wait(tb=0, relaxed=relaxed)
    return program


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MSCCLPP_CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.fixture
def verified(monkeypatch):
    """Grows by one for each verification."""
    plans, verify = [], mscclpp.ExecutionPlan.verify
    monkeypatch.setattr(mscclpp.ExecutionPlan, "verify", lambda plan: plans.append(plan) or verify(plan))
    return plans


def test_the_algorithm_is_the_specs():
    algorithm = mscclpp.compile(gather, SPEC, 1)
    assert (algorithm.name, algorithm.collective, algorithm.tags) == ("mine", "allgather", {"default": 1})
    assert algorithm.is_dsl_algorithm()
    assert algorithm.buffer_mode == mscclpp.CollectiveBufferMode.IN_PLACE
    builder = mscclpp.ext.AlgorithmCollectionBuilder()
    builder.add_algorithm_builder(algorithm)
    try:
        assert list(builder.build().get_by_collective("allgather")) == ["mine"]
    finally:
        builder.reset()


@pytest.mark.parametrize(("fault", "finding"), [({"signals": False}, "deadlock"), ({"offset": 1}, "race")])
def test_an_error_raises_every_time_and_names_the_line_and_the_file(fault, finding, cache):
    for _ in range(2):
        with pytest.raises(mscclpp.Error, match=rf"(?s)'mine'.* is wrong.*{finding}.*test_compile\.py:\d+") as raised:
            mscclpp.compile(gather, SPEC, 0, **fault)
    (file,) = cache.rglob("plan.json")
    assert str(file) in str(raised.value)
    assert json.loads(file.read_text())["name"] == "mine"


def test_a_warning_warns_every_time(verified):
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="weak.ordering") as caught:
            assert mscclpp.compile(gather, SPEC, 0, relaxed=True).name == "mine"
        assert caught[0].filename == __file__
    assert len(verified) == 1


def test_the_cache_tells_arguments_and_specs_apart(verified):
    spec = spec_for(AllReduce(2, 1, True))
    changes = [{}, {"instances": 2}, {"num_threads_per_block": 64}, {"buffer_alignment": 32}, {"name": "other"}]
    for rank in (0, 1):
        for change in changes:
            for size in (1, 2):
                changed = dataclasses.replace(spec, **change)
                mscclpp.compile(default_algos.allreduce_packet, changed, rank, thread_block_group_size=size)
    assert len(verified) == 2 * len(changes)
    tagged = dataclasses.replace(spec, tags={"new": 2})
    assert mscclpp.compile(default_algos.allreduce_packet, tagged, 0).tags == {"new": 2}


def test_a_damaged_cache_does_not_change_the_plan(cache):
    mscclpp.compile(gather, SPEC, 0)
    next(cache.rglob("plan.json")).write_text("{")
    assert mscclpp.compile(gather, SPEC, 0).collective == "allgather"


def test_of_ranks_that_compile_at_once_one_verifies(verified):
    spec = spec_for(AllReduce(8, 1, True))
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        names = pool.map(lambda rank: mscclpp.compile(default_algos.allreduce_packet, spec, rank).name, range(8))
        assert list(names) == 8 * ["test"]
    assert len(verified) == 1


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ((gather(SPEC), SPEC, 0), TypeError, "algo must be a function"),
        ((gather, {"name": "mine"}, 0), TypeError, "must be an AlgoSpec"),
        ((gather, SPEC, 2), ValueError, "rank is 2"),
        ((lambda spec: None, SPEC, 0), TypeError, "must return its CollectiveProgram"),
        ((lambda _: gather(SPEC), spec_for(AllReduce(2, 1, True)), 0), ValueError, "but algo wrote in-place allgather"),
    ],
)
def test_bad_arguments_are_named(arguments, kind, message):
    with pytest.raises(kind, match=message):
        mscclpp.compile(*arguments)
