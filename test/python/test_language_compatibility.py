# SPDX-License-Identifier: MIT
"""Programs written for MSCCL++ work, and MSCCL++ can load what they write."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from plans import blocks_of, collective_of, flatten, spec_for
from random_programs import RandomProgram

from mscclpp import default_algos

ADDED_KEYS = {"source", "format_version"}

# Star imports, keywords, slices and JSON(), as MSCCL++'s API has them.
SCRIPT = """
import sys
from mscclpp.language.channel import *
from mscclpp.language.collectives import *
from mscclpp.language.general import *
from mscclpp.language.program import *
from mscclpp.language.rank import *

with CollectiveProgram("allreduce", AllReduce(4, 1, True), 4, instances=8, protocol="Simple",
                       replication_policy=ReplicationPolicy.interleaved, num_threads_per_block=1024):
    for me in range(4):
        channels = {peer: MemoryChannel(peer, me) for peer in range(4) if peer != me}
        mine = Rank(me).get_input_buffer()[me : me + 1]
        theirs = {peer: Rank(peer).get_input_buffer()[me : me + 1] for peer in channels}
        for channel in channels.values():
            channel.signal(tb=0, relaxed=True)
        for channel in channels.values():
            channel.wait(tb=0, data_sync=SyncType.after, relaxed=True)
        for peer, channel in channels.items():
            channel.reduce(mine, [theirs[peer]], tb=0)
        for peer, channel in channels.items():
            channel.put(dst_chunk=theirs[peer], src_chunk=mine, tb=0)
        for channel in channels.values():
            channel.signal(tb=0, data_sync=SyncType.before)
        for channel in channels.values():
            channel.wait(tb=0)
    print(JSON())
assert not any("_native_" in name for name in sys.modules)
"""


@pytest.fixture(scope="module")
def corpus():
    folder = os.environ.get("MSCCLPP_TEST_PLANS")
    if not folder:
        pytest.skip("MSCCLPP_TEST_PLANS does not name a folder of MSCCL++'s plans")
    return {path.stem: json.loads(path.read_text()) for path in Path(folder).glob("*.json")}


def output_of(script):
    return subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, check=True, timeout=60).stdout


def shapes(value, path=""):
    """Every object's place and keys, with the types of their values. An operation's name counts as its place."""
    if isinstance(value, list):
        return {shape for item in value for shape in shapes(item, path)}
    if not isinstance(value, dict):
        return {(path, type(value).__name__)}
    if path.endswith("/ops"):
        path = f"{value['name']} on {value.get('channel_type')}"
    keys = frozenset(value.keys() - ADDED_KEYS - {"tbg_info"})
    return {(path, keys)} | {shape for key in keys for shape in shapes(value[key], f"{path}/{key}")}


def test_a_script_writes_the_plan_that_mscclpp_wrote(corpus):
    def essence(plan):
        """Without nops, and with a channel as its peer and its number among the links to that peer."""
        for rank in plan["gpus"]:
            peers = rank["channels"][0]["connected_to"]
            for table in (block["channels"][0] for block in rank["threadblocks"]):
                table["channel_ids"] = [(peers[at], peers[:at].count(peers[at])) for at in table["channel_ids"]]
            peers.sort()
        for block in blocks_of(plan):
            block["ops"] = [op for op in block["ops"] if op["name"] != "nop"]
            for op in block["ops"]:
                op.pop("source", None)
        return {key: value for key, value in plan.items() if key not in {"name", *ADDED_KEYS}}

    assert essence(json.loads(output_of(SCRIPT))) == essence(corpus["allreduce_4"])


def test_every_object_has_the_keys_that_it_has_in_mscclpps_plans(corpus):
    ours = shapes([json.loads(RandomProgram(seed).program.to_json(None)) for seed in range(30)])
    # Those plans have no plain put on a port. The format gives it the fields of pws.
    ours = {(path.replace("put on port", "pws on port"), keys) for path, keys in ours}
    assert len(ours) > 200
    assert ours - shapes(list(corpus.values())) == set()


def test_the_language_is_reached_without_importing_it():
    script = (
        "import mscclpp as m; print(m.language.AlgoSpec, m.language.collectives.AllReduce, m.default_algos.alltoall)"
    )
    assert b"AlgoSpec" in output_of(script)


@pytest.mark.parametrize("name", default_algos.__all__)
def test_our_plans_are_within_mscclpps_limits(name):
    spec = spec_for(collective_of(name)(32 if name == "allreduce_multi_nodes" else 8, 1, True), nranks_per_node=8)
    for block in blocks_of(json.loads(getattr(default_algos, name)(spec).to_json(None))):
        operations = list(flatten(block["ops"]))
        assert len(operations) <= 64
        assert all(len(table["channel_ids"]) <= 16 for table in block["channels"])
        assert all(len(table["remote_buffer_ids"]) <= 16 for table in block["remote_buffer_refs"])
        for operation in operations:
            assert operation["name"] != "glre"
            assert len(operation.get("channel_ids", [])) <= 8
            assert max(len(operation.get("src_buff", [])), len(operation.get("dst_buff", []))) <= 10
