# SPDX-License-Identifier: MIT
"""Plans as people save them load like a clean one. Anything else is refused with the file, the path and the cause."""

import copy
import json
from pathlib import Path

import pytest
from plan_notation import GOOD_PLANS, kinds_in, load, write_plan

import mscclpp

SAMPLE = (Path(__file__).parents[1] / "core/plan/allreduce.json").read_text().replace("two_shot_", "größe 😀 ")
MIXED = json.loads((Path(__file__).parents[1] / "core/plan/mixed.json").read_text())
MISSING = object()
RANK, BLOCK = "gpus.1", "gpus.1.threadblocks.0"
OPS, OTHER_OPS = f"{BLOCK}.ops", "gpus.1.threadblocks.1.ops"


def meaning(plan):
    return plan.name, plan.min_message_size, plan.max_message_size, plan.sizes, plan.to_svg()


def rewritten(change):
    return json.dumps(json.loads(SAMPLE, object_hook=change))


def refusal(tmp_path, content):
    path = tmp_path / "plan.json"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(mscclpp.Error) as raised:
        mscclpp.ExecutionPlan(path)
    assert raised.value.code == mscclpp.ErrorCode.InvalidArgument
    assert str(raised.value).startswith(f"{path}: $")
    return str(raised.value).removeprefix(f"{path}: ")


SAVED = {
    "byte-order mark": SAMPLE.encode("utf-8-sig"),
    "UTF-16": SAMPLE.encode("utf-16"),
    "big-endian UTF-16": ("\ufeff" + SAMPLE).encode("utf-16-be"),
    "CRLF": SAMPLE.replace("\n", "\r\n").encode(),
    "one line": json.dumps(json.loads(SAMPLE), separators=(",", ":")).encode(),
    "white space": ("\n " + json.dumps(json.loads(SAMPLE), indent="\t", separators=(" , ", " : ")) + "\n\n").encode(),
    "key order": rewritten(lambda fields: dict(reversed(fields.items()))).encode(),
    "unknown keys": rewritten(lambda fields: {"note": [{"name": None}, -1.5]} | fields).encode(),
    "floats": json.dumps(json.loads(SAMPLE, parse_int=float)).encode(),
    "exponents": SAMPLE.replace("1024", "1.024E3").encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_file_reads_like_the_clean_one(form, tmp_path):
    (tmp_path / "plan é.json").write_bytes(SAVED[form])
    assert meaning(mscclpp.ExecutionPlan(tmp_path / "plan é.json", 1)) == meaning(
        mscclpp.ExecutionPlan.from_string(SAMPLE)
    )


def test_the_accessors():
    plan = mscclpp.ExecutionPlan.from_string(SAMPLE)
    assert (plan.name, plan.collective, plan.ranks, plan.is_in_place) == ("größe 😀 allreduce", "allreduce", 2, True)
    assert (plan.min_message_size, plan.max_message_size) == (1024, 2**64 - 1)
    assert plan.sizes == range(1024, 2**40 + 1, 32)


def test_fixed_scratch_narrows_the_sizes_unless_it_wraps():
    fixed = {"ranks": 1, "chunks": (1, 1, 4), "reuse_resources": True}
    assert load(write_plan("cpkt i0 > s0", **fixed)).sizes[-1] == 16 << 20
    assert load(write_plan("cpkt i0 > s0", use_double_scratch_buffer=True, **fixed)).sizes[-1] == 8 << 20
    assert load(write_plan("pipeline 4096 1; copy i0 > s0 1/2; end", **fixed)).sizes[-1] == 16 << 20
    assert load(write_plan("pipeline 4096 1; copy i0 > s0; end", **fixed)).sizes[-1] == 1 << 40


def test_older_spellings():
    plan = copy.deepcopy(GOOD_PLANS["switch"])
    for gpu in plan["gpus"]:
        for entry in gpu["channels"][2:]:
            entry["buff"] = entry.pop("buffer_type")
        (block,) = gpu["threadblocks"]
        block["channels"][2]["buff"] = "i"
        block["ops"][4]["channel_ids"] = [7]
        del gpu["semaphores"], block["remote_buffer_refs"]
    assert meaning(load(plan)) == meaning(load(GOOD_PLANS["switch"]))


def test_mscclpps_limits_do_not_apply():
    peers = [" ".join(form.format(peer) for peer in range(1, 20)) for form in ("m{}", "{}.i0")]
    root = "nop;" * 100 + f"wait {peers[0]}; barrier 99 1; rre i0 {peers[1]} > o0; nop; signal {peers[0]}"
    assert kinds_in(write_plan(lambda rank: "signal m0; wait m0" if rank else root, ranks=20)) == set()


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("format_version", 2, ".format_version: the plan has format version 2"),
        ("name", 3, ".name: expected a string, but found 3"),
        ("collective", "all_reduce", '.collective: unknown collective "all_reduce"; known are allreduce, allgather'),
        ("collective", "allgather",
         ".gpus[0].output_chunks: 4 input chunks and 4 output chunks are not in the ratio 1 to 2"),
        ("protocol", "LL128", '.protocol: unknown protocol "LL128"'),
        ("protocol", MISSING, ': the key "protocol" is missing'),
        ("inplace", "true", '.inplace: expected true or false, but found the string "true"'),
        ("num_threads_per_block", 2048, ": expected a whole number from 1 to 1024, but found 2048"),
        ("num_threads_per_block", 1, "].semaphore_ids: 2 ids, one for each of the block's threads, are more than"),
        ("buffer_alignment", 0, ".buffer_alignment: expected a whole number from 1"),
        ("min_message_size", 65537, ".min_message_size: no size from min_message_size 65537 to max_message_size 65536"),
        ("max_message_size", 1e30, ".max_message_size: expected a whole number from 0, but found 1e+30"),
        ("gpus", [], ".gpus: a plan needs at least one rank"),
        ("gpus", {}, ".gpus: expected an array, but found an object"),
        ("gpus.1", MISSING, ".gpus[0].channels[0].connected_to[0]: 1 is out of range for the plan's ranks"),
        (f"{RANK}.id", 0, ".gpus[1].id: must equal its position, 1"),
        (f"{RANK}.input_chunks", 8, ".gpus[1].input_chunks: is 8, but 4 on rank 0"),
        (f"{RANK}.scratch_chunks", 2, ": index 2 and size 1 are out of range for rank 1's scratch, which has 2 chunks"),
        (f"{RANK}.channels.0.connected_to.0", 1, ".connected_to[0]: rank 1 cannot be its own peer"),
        (f"{RANK}.channels.2.rank_groups.0.size", 3, ".size: is 3, but the group has 2 ranks"),
        (f"{RANK}.channels.2.rank_groups.0.ranks", [1, 1], ".ranks: rank 1 appears twice"),
        (f"{RANK}.channels.2.rank_groups", [], ".gpus[0].channels[2].rank_groups[0]: rank 1 is a member, but does not"),
        (f"{RANK}.remote_buffers.0.access_channel_types", ["memory"], "[0]: remote buffer 0 does not list port"),
        (f"{RANK}.semaphores.0.init_value", -1,
         ".init_value: expected a whole number from 0 to 2147483647, but found -1"),
        (f"{BLOCK}.id", 1, ".gpus[1].threadblocks[0].id: must equal its position, 0"),
        (f"{BLOCK}.channels.0.channel_ids.0", 3, ".channel_ids[0]: 3 is out of range for the rank's memory channels"),
        (f"{OPS}.0", None, ".ops[0]: expected an object, but found null"),
        (f"{OPS}.0.name", "si\ngnal", '.gpus[1].threadblocks[0].ops[0].name: unknown operation "si\\u000agnal"'),
        (f"{OPS}.0.channel_type", "switch", ".channel_type: signal has no form for switch channels"),
        (f"{OPS}.0.channel_ids.0", 3, ".channel_ids[0]: 3 is out of range for the block's memory channels"),
        (f"{OPS}.2.num_threadblocks", 1, ".ops[7].num_threadblocks: is 2, but 1 at an earlier use of barrier 0"),
        (f"{OPS}.3.tbg_info.tb_id", 2, ".tb_id: 2 is out of range for the group's slices"),
        (f"{OPS}.3.reduce_op", "avg", '.reduce_op: unknown reduce_op "avg"'),
        (f"{OPS}.3.src_buff", [], ".src_buff: glres takes exactly 1 here, but has 0"),
        (f"{OPS}.4.src_buff.0.index", 4, ".src_buff[0]: index 4 and size 1 are out of range for rank 1's input"),
        (f"{OPS}.4.src_buff.0.index", 0.5, ".index: expected a whole number from 0 to 1048576, but found 0.5"),
        (f"{OPS}.4.src_buff.0.size", 2, ".dst_buff[0].size: is 1, but the source that it goes with has size 2"),
        (f"{OPS}.4.src_buff.0.rank", 0, ".rank: is 0, but a local operand belongs to its own rank, 1"),
        (f"{OPS}.4.dst_buff.0.type", "s",
         ': this operand of ppkt is a peer\'s, so it takes "buffer_id" and not "type"'),
        (f"{OPS}.4.dst_buff.0.buffer_id", 0, ".dst_buff[0]: packets lie in scratch, but this operand is in the input"),
        (f"{OPS}.4.dst_buff.0.buffer_id", 3, ".buffer_id: 3 is out of range for the block's remote buffers"),
        (f"{OPS}.5.semaphore_ids.1", 1, ".semaphore_ids[1]: 1 is out of range for the rank's semaphores"),
        (f"{OTHER_OPS}.1.buffer_type", "o", ".buffer_type: the switch channel is over the input"),
        (f"{OTHER_OPS}.1.buffer_offset", 4, ".ops[1]: index 4 and size 1 are out of range for rank 0's input"),
        (f"{OTHER_OPS}.3.channel_ids", [], ".channel_ids: each destination needs a channel"),
        (f"{OTHER_OPS}.4.iter_context.unit_size", 24, ".unit_size: 24 is not a multiple of buffer_alignment, 16"),
        (f"{OTHER_OPS}.4.ops.2.name", "pipeline", ".ops[4].ops[2].name: pipelines cannot be nested"),
    ],
)  # fmt: skip
def test_a_wrong_value_is_named(path, value, message, tmp_path):
    plan = parent = copy.deepcopy(MIXED)
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        parent = parent[step]
    if value is MISSING:
        del parent[last]
    else:
        parent[last] = value
    assert message in refusal(tmp_path, json.dumps(plan))


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (write_plan("cpkt i0 > s2", protocol="Simple"), "packets take twice the room"),
        (write_plan("put i0 i1 > {n}.o0"), "put moves pairs, but has 2 sources and 1 destinations"),
        (write_plan("put i0 > {n}.o0 p{p}", ranks=3), "the channel leads to rank 2, but its destination is on rank 1"),
        (write_plan("ppkt i0 > {n}.s0 p{n}"), "src_buff[0]: packets lie in scratch"),
        (
            write_plan("cpkt i0 > s0", reuse_resources=True, min_message_size=1 << 30),
            "hold messages of at most 67108864",
        ),
    ],
)
def test_operations_that_do_not_fit(plan, message, tmp_path):
    assert message in refusal(tmp_path, json.dumps(plan))


BROKEN = {
    "empty": ("", "$: not valid JSON"),
    "truncated": (SAMPLE[: SAMPLE.index('"rlxwait"')],
                  "$.gpus[0].threadblocks[0].ops[1]: not valid JSON: parse error at line"),
    "text after it": (SAMPLE + "}", "expected end of input"),
    "NUL": (SAMPLE + "\0}", "is NUL"),
    "Latin-1": (SAMPLE.encode("latin-1", "ignore"), "ill-formed UTF-8"),
    "half of UTF-16": (SAMPLE.encode("utf-16")[:-1], "save it as UTF-8"),
    "an array": (f"[{SAMPLE}]", "$: expected an object, but found an array"),
    "a key twice": (SAMPLE.replace('"inplace": true', '"inplace": true, "inplace": false'),
                    "$.inplace: the key appears twice"),
}  # fmt: skip


@pytest.mark.parametrize("fault", BROKEN)
def test_broken_json(fault, tmp_path):
    content, message = BROKEN[fault]
    assert message in refusal(tmp_path, content)


def test_limits(tmp_path):
    assert "larger than the limit of 64 MiB" in refusal(tmp_path, SAMPLE + " " * (64 << 20))
    assert "limit of 64 levels" in refusal(tmp_path, "[" * 1_000_000)
    assert "limit of 8388608 JSON values" in refusal(tmp_path, "[" + "0," * (1 << 23))
    assert "$.gpus: 1025 ranks are more than the limit of 1024" in refusal(
        tmp_path, json.dumps(MIXED | {"gpus": [0] * 1025})
    )
    many = SAMPLE.replace('"ops": [', '"ops": [' + "0," * (1 << 19), 1)
    assert "ops: the plan has more than the limit of 524288 operations" in refusal(tmp_path, many)
    many = SAMPLE.replace('"threadblocks": [', '"threadblocks": [' + "0," * 4096, 1)
    assert "4097 blocks are more than the limit of 4096" in refusal(tmp_path, many)


def test_an_unreadable_file(tmp_path):
    for path, cause in ((tmp_path / "absent.json", "No such file"), (tmp_path, "Is a directory")):
        with pytest.raises(mscclpp.Error, match=f"{path.name}: cannot be read: {cause}"):
            mscclpp.ExecutionPlan(path)
