# SPDX-License-Identifier: MIT
"""Turns a recording into a plan: runs the passes, makes the instances, and numbers what each block uses."""

import itertools
import json
from collections import defaultdict
from typing import TypeAlias, TypeVar

from ._fusion import fused
from ._instances import index_in_instance, with_equal_operands
from ._model import BufferType, Endpoint, Kind, Operand, Operation
from ._ordering import Ordering
from ._recording import RankRecord, Recording
from ._synchronisation import with_group_barriers, with_needed_nops, without_idle_nops, without_repeated_nops
from .utils import AlgoSpec

FORMAT_VERSION = 1

Json: TypeAlias = dict[str, object]
Key = TypeVar("Key")


def _number_in(table: dict[Key, int], key: Key) -> int:
    return table.setdefault(key, len(table))


def _blocks(spec: AlgoSpec, operations: list[Operation]) -> list[list[Operation]]:
    """Each block's final operations, for one instance."""
    ordering = Ordering(spec, operations)
    if spec.auto_sync:
        operations = with_group_barriers(ordering, operations)
    count = max((max(operation.blocks) + 1 for operation in operations), default=0)
    blocks: list[list[Operation]] = [[] for _ in range(count)]
    for operation in operations:
        for block in operation.blocks:
            blocks[block].append(operation)
    if spec.instr_fusion:
        blocks = [fused(ordering, without_idle_nops(ordering, block)) for block in blocks]
    else:
        blocks = [without_repeated_nops(block) for block in blocks]
    return [with_needed_nops(ordering, block, number) for number, block in enumerate(blocks)]


class _RankWriter:
    """Block, channel or semaphore n of the program becomes n * instances + k in instance k."""

    def __init__(self, spec: AlgoSpec, rank: int, record: RankRecord, lengths: dict[BufferType, int]) -> None:
        self.spec = spec
        self.rank = rank
        self.record = record
        self.lengths = lengths
        self.switches = [each for buffer in BufferType for each in record.switches if each.buffer is buffer]
        self.remote_buffers: dict[tuple[int, BufferType], int] = {}
        self.accesses: dict[tuple[int, BufferType], set[Kind]] = defaultdict(set)
        self.barriers: dict[tuple[frozenset[int], int], int] = {}

    def write(self, operations: list[Operation]) -> Json:
        instances = self.spec.instances
        blocks = [
            _BlockWriter(self, number, instance).write(block)
            for number, block in enumerate(_blocks(self.spec, operations))
            for instance in range(instances)
        ]
        return {
            "id": self.rank,
            **{f"{buffer.name}_chunks": length * instances for buffer, length in self.lengths.items()},
            "threadblocks": blocks,
            "channels": self._channels(),
            "remote_buffers": [
                {"rank": peer, "type": buffer.value, "access_channel_types": sorted(self.accesses[peer, buffer])}
                for peer, buffer in self.remote_buffers
            ],
            "semaphores": [{"init_value": value} for value in self.record.semaphores for _ in range(instances)],
        }

    def _channels(self) -> list[Json]:
        channels: list[Json] = [
            {"channel_type": kind, "connected_to": [peer for peer in peers for _ in range(self.spec.instances)]}
            for kind, peers in self.record.peers.items()
            if peers
        ]
        for buffer, switches in itertools.groupby(self.switches, lambda switch: switch.buffer):
            groups = [{"size": len(switch.ranks), "ranks": switch.ranks} for switch in switches]
            channels.append({"channel_type": "switch", "buffer_type": buffer.value, "rank_groups": groups})
        return channels


class _BlockWriter:
    def __init__(self, owner: _RankWriter, block: int, instance: int) -> None:
        self.owner = owner
        self.block = block
        self.instance = instance
        self.channels: dict[Kind, dict[int, int]] = defaultdict(dict)
        self.remote_buffers: dict[Kind, dict[int, int]] = defaultdict(dict)

    def write(self, operations: list[Operation]) -> Json:
        written: list[Json] = []
        for loop, run in itertools.groupby(operations, lambda operation: operation.loop):
            body = [self._operation(operation) for operation in run]
            if loop:
                context = {"unit_size": loop.unit, "num_chunks": loop.chunks}
                body = [{"name": "pipeline", "iter_context": context, "ops": body, "source": loop.line}]
            written += body
        return {
            "id": self._in_instance(self.block),
            "ops": written,
            "channels": [{"channel_type": kind, "channel_ids": list(ids)} for kind, ids in self.channels.items()],
            "remote_buffer_refs": [
                {"access_channel_type": kind, "remote_buffer_ids": list(ids)}
                for kind, ids in self.remote_buffers.items()
            ],
        }

    def _in_instance(self, number: int) -> int:
        return number * self.owner.spec.instances + self.instance

    def _endpoint(self, endpoint: Endpoint) -> int:
        number = self._in_instance(endpoint.number)
        return number if endpoint.kind == "semaphore" else _number_in(self.channels[endpoint.kind], number)

    def _operand(self, operation: Operation, operand: Operand) -> Json:
        owner, chunk = self.owner, operand.chunk
        where: Json
        if operand.switch:
            where = {"switch_channel_id": _number_in(self.channels["switch"], owner.switches.index(operand.switch))}
        elif chunk.rank != owner.rank:
            assert operation.kind
            owner.accesses[chunk.rank, chunk.buffer].add(operation.kind)
            number = _number_in(owner.remote_buffers, (chunk.rank, chunk.buffer))
            where = {"buffer_id": _number_in(self.remote_buffers[operation.kind], number)}
        elif operation.kind == "switch":
            where = {"rank": chunk.rank, "type": chunk.buffer.value}
        else:
            where = {"type": chunk.buffer.value}
        index = index_in_instance(owner.spec, chunk, owner.lengths[chunk.buffer], self.instance)
        return {**where, "index": index, "size": chunk.size}

    def _operation(self, operation: Operation) -> Json:
        fields: Json = {"name": operation.name}
        sources = [self._operand(operation, operand) for operand in operation.sources]
        targets = [self._operand(operation, operand) for operand in operation.targets]
        if operation.name == "barrier":
            fields["barrier_id"] = _number_in(self.owner.barriers, (frozenset(operation.blocks), self.instance))
            fields["num_threadblocks"] = len(operation.blocks)
        elif operation.name == "glre":
            fields["buffer_type"] = operation.sources[0].chunk.buffer.value
            fields["buffer_offset"], fields["size"] = sources[0]["index"], sources[0]["size"]
            fields["dst_chunk"] = targets[0]
            fields["channel_ids"] = [sources[0]["switch_channel_id"]]
        elif sources:
            fields["src_buff"], fields["dst_buff"] = sources, targets
        if operation.endpoints:
            key = "semaphore_ids" if operation.kind == "semaphore" else "channel_ids"
            fields[key] = [self._endpoint(endpoint) for endpoint in operation.endpoints]
        if operation.kind not in (None, "semaphore"):
            fields["channel_type"] = operation.kind
        if operation.reduce_op:
            fields["reduce_op"] = operation.reduce_op.value
        if sources and len(operation.blocks) > 1:
            fields["tbg_info"] = {"tb_id": operation.blocks.index(self.block), "tbg_size": len(operation.blocks)}
        fields["source"] = ", ".join(operation.lines)
        return fields


def plan_text(recording: Recording, indent: int | None) -> str:
    spec = recording.spec
    # Ranks work out where a peer's scratch halves and windows lie from their own, so all get as much.
    lengths = {buffer: max(recording.length(rank, buffer) for rank in range(spec.world_size)) for buffer in BufferType}
    operations = with_equal_operands(spec, [record.operations for record in recording.ranks])
    plan = {
        "format_version": FORMAT_VERSION,
        "name": spec.name,
        "collective": spec.collective.name,
        "protocol": spec.protocol,
        "inplace": spec.in_place,
        "reuse_resources": spec.reuse_resources,
        "gpus": [
            _RankWriter(spec, rank, record, lengths).write(operations[rank])
            for rank, record in enumerate(recording.ranks)
        ],
        "num_threads_per_block": spec.num_threads_per_block,
        "use_double_scratch_buffer": spec.use_double_scratch_buffer,
        "buffer_alignment": spec.buffer_alignment,
        "min_message_size": spec.min_message_size,
        "max_message_size": spec.max_message_size,
    }
    return json.dumps(plan, indent=indent, separators=(",", ":") if indent is None else None)
