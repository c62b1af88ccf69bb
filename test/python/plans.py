# SPDX-License-Identifier: MIT
"""Helpers for the tests of the plan language."""

import json

from mscclpp.language import AlgoSpec, AllGather, AllReduce, AllToAll, ReduceScatter


def spec_for(collective, **fields):
    ranks = collective.num_ranks
    usual = {
        "name": "test",
        "nranks_per_node": ranks,
        "instances": 1,
        "protocol": "Simple",
        "num_threads_per_block": 32,
    }
    return AlgoSpec(collective=collective, world_size=ranks, in_place=collective.inplace, **usual | fields)


def collective_of(name):
    """The class for a program of mscclpp.default_algos."""
    return {"allgather": AllGather, "reducescatter": ReduceScatter, "alltoall": AllToAll}.get(name, AllReduce)


def flatten(operations):
    for operation in operations:
        yield operation
        yield from flatten(operation.get("ops", []))


def blocks_of(plan):
    return [block for rank in plan["gpus"] for block in rank["threadblocks"]]


def listing(program, block=0, rank=0):
    """A block in short: `rre i0 1.i0 > o0; nop; signal 0 1`. Peers' buffers and channels have their rank-wide names."""
    owner = json.loads(program.to_json())["gpus"][rank]
    block = owner["threadblocks"][block]
    channels = {entry["channel_type"]: entry["channel_ids"] for entry in block["channels"]}
    buffers = {entry["access_channel_type"]: entry["remote_buffer_ids"] for entry in block["remote_buffer_refs"]}

    def operand(fields, kind):
        where = fields.get("type") or f"switch{fields.get('switch_channel_id')}."
        if "buffer_id" in fields:
            where = "{rank}.{type}".format(**owner["remote_buffers"][buffers[kind][fields["buffer_id"]]])
        return f"{where}{fields['index']}" + (f"+{fields['size']}" if fields["size"] > 1 else "")

    def describe(operation):
        kind, words = operation.get("channel_type"), [operation["name"]]
        if "ops" in operation:
            words.append(f"({'; '.join(map(describe, operation['ops']))})")
        elif "src_buff" in operation:
            words += [operand(each, kind) for each in operation["src_buff"]]
            words += [">", *(operand(each, kind) for each in operation["dst_buff"])]
        else:
            words += [channels[kind][number] for number in operation.get("channel_ids", [])]
            words += operation.get("semaphore_ids", [])
        if "tbg_info" in operation:
            words.append("{tb_id}/{tbg_size}".format(**operation["tbg_info"]))
        return " ".join(map(str, words))

    return "; ".join(map(describe, block["ops"]))
