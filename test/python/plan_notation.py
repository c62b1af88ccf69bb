# SPDX-License-Identifier: MIT
"""Writes plans from a short notation, exactly as given: unlike the plan language, it adds and checks nothing.

A block is its operations between semicolons, such as `wait m{n}; nop; put i0+2 > {n}.o0 1/4`.

    {r} {n} {p}    this rank, the next and the previous
    i0  o1+2       input chunk 0; two output chunks from 1
    1.s0  *.s0     rank 1's scratch; every rank's, through the switch
    m1  p1.2  #0   the first memory link to rank 1; the third port link; semaphore 0
    1/4  max       slice 1 of 4; the reduction
    barrier 0 2    id and blocks
    pipeline 64 1; ...; end    unit and chunks
"""

import json
import re

import mscclpp

LINKS = 3
BUFFERS = "ios"
KINDS = {"m": "memory", "p": "port"}


def _operation(text, peers):
    name, *words = text.split()
    fields, side = {"name": name}, "src_buff"
    if name == "barrier":
        return fields | {"barrier_id": int(words[0]), "num_threadblocks": int(words[1])}
    if name == "pipeline":
        return fields | {"iter_context": {"unit_size": int(words[0]), "num_chunks": int(words[1])}, "ops": []}
    for word in words:
        if word == ">":
            side = "dst_buff"
        elif word in ("min", "max"):
            fields["reduce_op"] = word
        elif word[0] == "#":
            fields.setdefault("semaphore_ids", []).append(int(word[1:]))
        elif match := re.fullmatch(r"(\d+)/(\d+)", word):
            fields["tbg_info"] = {"tb_id": int(match[1]), "tbg_size": int(match[2])}
        elif match := re.fullmatch(r"([mp])(\d+)(?:\.(\d))?", word):
            fields["channel_type"] = KINDS[match[1]]
            fields.setdefault("channel_ids", []).append(peers.index(int(match[2])) * LINKS + int(match[3] or 0))
        else:
            owner, buffer, index, size = re.fullmatch(r"(?:(\d+|\*)\.)?([ios])(\d+)(?:\+(\d+))?", word).groups()
            where = {"type": buffer}
            if owner == "*":
                where, fields["channel_type"] = {"switch_channel_id": BUFFERS.index(buffer)}, "switch"
            elif owner:
                where = {"buffer_id": peers.index(int(owner)) * len(BUFFERS) + BUFFERS.index(buffer)}
                fields.setdefault("channel_type", "memory")
            fields.setdefault(side, []).append(where | {"index": int(index), "size": int(size or 1)})
    if name == "glre":
        (source,), (destination,) = fields.pop("src_buff"), fields.pop("dst_buff")
        channel = source["switch_channel_id"]
        fields |= {"channel_ids": [channel], "buffer_type": BUFFERS[channel], "dst_chunk": destination}
        fields |= {"buffer_offset": source["index"], "size": source["size"]}
    return fields


def _block(number, text, peers):
    operations = current = []
    for part in filter(None, map(str.strip, text.split(";"))):
        if part == "end":
            current = operations
        else:
            current.append(_operation(part, peers))
            current = current[-1].get("ops", current)
    links, buffers = list(range(len(peers) * LINKS)), list(range(len(peers) * len(BUFFERS)))
    return {
        "id": number,
        "ops": operations,
        "channels": [{"channel_type": kind, "channel_ids": links} for kind in KINDS.values()]
        + [{"channel_type": "switch", "channel_ids": [0, 1, 2]}],
        "remote_buffer_refs": [{"access_channel_type": kind, "remote_buffer_ids": buffers} for kind in KINDS.values()],
    }


def write_plan(*blocks, ranks=2, collective="test", chunks=(4, 4, 4), semaphores=(0, 0), **top):
    """A block is a text for all ranks, or a function from the rank to one. Other arguments become top-level keys."""
    gpus = []
    for rank in range(ranks):
        peers = [peer for peer in range(ranks) if peer != rank]
        names = {"r": rank, "n": (rank + 1) % ranks, "p": (rank - 1) % ranks}
        texts = [(block(rank) if callable(block) else block).format(**names) for block in blocks]
        linked, group = [peer for peer in peers for _ in range(LINKS)], {"size": ranks, "ranks": list(range(ranks))}
        gpus.append(
            {"id": rank}
            | dict(zip(("input_chunks", "output_chunks", "scratch_chunks"), chunks, strict=True))
            | {
                "channels": [{"channel_type": kind, "connected_to": linked} for kind in KINDS.values()]
                + [{"channel_type": "switch", "buffer_type": buffer, "rank_groups": [group]} for buffer in BUFFERS],
                "remote_buffers": [
                    {"rank": peer, "type": buffer, "access_channel_types": list(KINDS.values())}
                    for peer in peers
                    for buffer in BUFFERS
                ],
                "semaphores": [{"init_value": value} for value in semaphores],
                "threadblocks": [_block(number, text, peers) for number, text in enumerate(texts)],
            }
        )
    plan = {"name": "written", "collective": collective, "protocol": "LL", "inplace": False, "gpus": gpus}
    return json.loads(json.dumps(plan | top))  # No list is shared, so a test may edit any.


def load(plan):
    return mscclpp.ExecutionPlan.from_string(json.dumps(plan))


def kinds_in(plan):
    return {finding.kind for finding in load(plan).verify()}


MEET = "nop; signal m{n}; wait m{p}; nop"
MEET_ON_PORT = "nop; signal p{n}; wait p{p}; nop"
DOUBLE = {"use_double_scratch_buffer": True}

# Correct plans which between them have all 31 operations.
GOOD_PLANS = {
    "put": write_plan(
        "rlxsignal m{n}; rlxwait m{p}; nop; put i0 > {n}.o{r}; copy i0 > o{r};" + MEET,
        collective="allgather",
        chunks=(1, 2, 0),
    ),
    "get": write_plan(
        MEET + "; get {n}.i{r} > o{n}; copy i{r} > o{r};" + MEET, collective="alltoall", chunks=(2, 2, 0)
    ),
    "two_shot": write_plan(
        MEET + "; rres i{r} {n}.i{r} > o{r} {n}.o{r};" + MEET, collective="allreduce", chunks=(2, 2, 0), inplace=True
    ),
    "through_scratch": write_plan(
        "put i{n} > {n}.s0;" + MEET + "; res i{r} s0 > o{r} {n}.o{r};" + MEET, collective="allreduce", chunks=(2, 2, 1)
    ),
    "groups": write_plan(
        MEET + "; barrier 0 2; rre i{r} {n}.i{r} > o0 0/2; barrier 0 2;" + MEET,
        "barrier 0 2; rre i{r} {n}.i{r} > o0 1/2; barrier 0 2",
        collective="reducescatter",
        chunks=(2, 1, 0),
        inplace=True,
    ),
    "ports": write_plan(
        MEET_ON_PORT + "; pws i{n} > {n}.s0 p{n}; wait p{p}; nop; re i{r} s0 > o0; flush p{n}",
        collective="reducescatter",
        chunks=(2, 1, 1),
    ),
    "ring": write_plan(
        "signal p{p}.1; wait p{n}.1; nop; pwsf i0 > {n}.o0 p{n}; wait p{p}",
        ranks=3,
        collective="sendrecv",
        chunks=(1, 1, 0),
    ),
    "packets": write_plan(
        "ppkt i{n} > {n}.s0; respkt i{r} s0 > i{r} {n}.s1",
        "upkt s1 > i{n}",
        collective="allreduce",
        chunks=(2, 2, 2),
        inplace=True,
    ),
    "packets_on_ports": write_plan(
        "cpkt i{n} > s0; rppkt s0 > {n}.s1 p{n}; recpkt i{r} s1 > o{r} s2; nop; ppkt s2 > {n}.s3 p{n}; upkt s3 > o{n}",
        collective="allreduce",
        chunks=(2, 2, 4),
        **DOUBLE,
    ),
    "packets_in_groups": write_plan(
        "ppkt i{n} > {n}.s0 0/2; recspkt i{r} s0 > o{r} s1 {n}.s2 0/2; upkt s2 > o{n} 0/2",
        "ppkt i{n} > {n}.s0 1/2; recspkt i{r} s0 > o{r} s1 {n}.s2 1/2; upkt s2 > o{n} 1/2",
        collective="allreduce",
        chunks=(2, 2, 3),
        **DOUBLE,
    ),
    "switch": write_plan(MEET + "; glres *.i{r} > *.o{r};" + MEET, collective="allreduce", chunks=(2, 2, 0)),
    "switch_in_steps": write_plan(
        MEET + "; glre *.i{r} > s0; gstore s0 > *.o{r};" + MEET, collective="allreduce", chunks=(2, 2, 1)
    ),
    "switch_packets": write_plan(
        "cpkt i0 > s{r}; gstorepkt s{r} > *.s{r}; repkt i0 s{n} > o0",
        collective="allreduce",
        chunks=(1, 1, 2),
        **DOUBLE,
    ),
    "shared_semaphores": write_plan(
        MEET + "; sem_release #0 #0; sem_acquire #1 #1;" + MEET,
        "sem_acquire #0; nop; put i0 > {n}.o0; nop; sem_release #1",
        "sem_acquire #0; nop; put i1 > {n}.o1; nop; sem_release #1",
        collective="sendrecv",
        chunks=(2, 2, 0),
    ),
    "shared_port": write_plan(
        MEET_ON_PORT + "; put i0 > {n}.o0 p{n}; barrier 0 2",
        "barrier 0 2; pwsf i1 > {n}.o1 p{n}; wait p{p}",
        collective="sendrecv",
        chunks=(2, 2, 0),
    ),
    "uneven_pipeline": write_plan(
        "pipeline 48 2; copy i0+2 > s0+2; nop; sem_release #0; end",
        "pipeline 48 2; sem_acquire #0; nop; copy s0+2 > s2+2; end; nop; copy s2 > o0; copy s3 > o1",
        ranks=1,
        collective="allreduce",
        chunks=(2, 2, 4),
    ),
    "pipeline": write_plan(
        "pipeline 32 1; sem_acquire #1; nop; put i0 > {n}.s0;" + MEET + "; sem_release #0; end;"
        "barrier 0 2; signal m{n}.1; wait m{p}.1",
        "pipeline 32 1; sem_acquire #0; nop; re i0 s0 > o0; nop; sem_release #1; end; barrier 0 2",
        collective="allreduce",
        chunks=(1, 1, 1),
        semaphores=(0, 2),
    ),
}
