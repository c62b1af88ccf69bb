# SPDX-License-Identifier: MIT
"""The verifier judges what the language writes: the ready-made programs, and random ones."""

import itertools
import json

import pytest
from plans import blocks_of, collective_of, flatten, spec_for
from random_programs import RandomProgram

import mscclpp
from mscclpp import default_algos
from mscclpp.default_algos.__main__ import main
from mscclpp.language import AllReduce

ONE_HOST = [name for name in default_algos.__all__ if name != "allreduce_multi_nodes"]
SEEDS = 60


def findings(text):
    return [str(finding) for finding in mscclpp.ExecutionPlan.from_string(text).verify()]


@pytest.mark.parametrize("in_place", [True, False])
@pytest.mark.parametrize("name", ONE_HOST)
def test_our_plans_are_clean(name, in_place):
    for ranks, factor, instances, fusion in [(2, 1, 1, True), (3, 2, 2, False), (8, 1, 2, True), (12, 1, 1, True)]:
        spec = spec_for(collective_of(name)(ranks, factor, in_place), instances=instances, instr_fusion=fusion)
        assert findings(getattr(default_algos, name)(spec).to_json(None)) == [], spec


@pytest.mark.parametrize(
    ("hosts", "per_host", "group", "instances", "in_place"),
    [(2, 1, 1, 1, False), (3, 1, 2, 1, True), (3, 2, 2, 2, False), (2, 8, 4, 1, False), (4, 8, 8, 1, True)],
)
def test_our_plan_for_several_hosts_is_clean(hosts, per_host, group, instances, in_place):
    spec = spec_for(AllReduce(hosts * per_host, 1, in_place), nranks_per_node=per_host, instances=instances)
    assert findings(default_algos.allreduce_multi_nodes(spec, group).to_json(None)) == []


def test_fixed_scratch_lowers_the_largest_message():
    text = default_algos.allreduce_packet(spec_for(AllReduce(4, 1, True), reuse_resources=True), 2).to_json(None)
    assert json.loads(text)["max_message_size"] == 16 << 20
    assert findings(text) == []


def test_the_command_prints_a_clean_plan(capsys):
    main(["allreduce_packet", "--ranks", "8", "--group-size", "2", "--in-place", "--threads", "256"])
    text = capsys.readouterr().out
    plan = json.loads(text)
    assert (plan["inplace"], plan["num_threads_per_block"], len(blocks_of(plan))) == (True, 256, 8 * 14)
    assert findings(text) == []


def test_random_programs_have_no_race():
    names = set()
    for seed in range(SEEDS):
        text = RandomProgram(seed, predictable=False).program.to_json(None)
        assert findings(text) == [], f"seed {seed}"
        names |= {operation["name"] for block in blocks_of(json.loads(text)) for operation in flatten(block["ops"])}
    assert len(names) == 31


def test_each_nop_that_auto_sync_adds_is_needed():
    removed = 0
    for seed in range(SEEDS // 4):
        plan = json.loads(RandomProgram(seed, plain=True).program.to_json(None))
        for operations in (block["ops"] for block in blocks_of(plan)):
            for at, (nop, following) in enumerate(list(itertools.pairwise(operations))):
                is_data = "src_buff" in following and following.get("channel_type") != "port"
                if nop["name"] == "nop" and is_data and nop["source"] == following["source"]:
                    del operations[at]
                    assert any("race" in finding for finding in findings(json.dumps(plan))), f"seed {seed}, {at}"
                    operations.insert(at, nop)
                    removed += 1
    assert removed > 30
