# SPDX-License-Identifier: MIT
"""Instances: copies of a program, each with its own blocks, channels and semaphores, and its own share of the data."""

import math
from collections.abc import Iterator
from dataclasses import replace

from ._model import Chunk, Operand, Operation, ReplicationPolicy
from ._places import spans
from .utils import AlgoSpec


def with_equal_operands(spec: AlgoSpec, ranks: list[list[Operation]]) -> list[list[Operation]]:
    """Interleaved instances each take a piece of every operand, so operands that overlap must be the same.

    Otherwise one instance would read what another writes. So all are cut to the largest size that tiles them.
    """
    if spec.instances == 1 or spec.replication_policy is ReplicationPolicy.none:
        return ranks
    operations = [operation for rank in ranks for operation in rank]
    plain = {operand._replace(packed=False) for operation in operations for operand in operation.operands}
    tile = math.gcd(*(edge for operand in plain for span in spans(spec, operand) for edge in (span.start, span.end)))
    if not plain:
        return ranks
    loops = {loop: replace(loop, chunks=min(loop.chunks, tile)) for loop in {each.loop for each in operations} if loop}

    def tiles(operands: tuple[Operand, ...], offset: int) -> tuple[Operand, ...]:
        return tuple(
            each._replace(chunk=replace(each.chunk, index=each.chunk.index + offset, size=tile)) for each in operands
        )

    def cut(whole: Operation) -> Iterator[Operation]:
        offsets = range(0, whole.sources[0].chunk.size if whole.sources else 1, tile)
        for offset in offsets:
            # The peer expects one signal, after the last piece.
            name = "put" if whole.name in ("pws", "pwsf") and offset != offsets[-1] else whole.name
            sources, targets = tiles(whole.sources, offset), tiles(whole.targets, offset)
            yield replace(whole, name=name, sources=sources, targets=targets, loop=whole.loop and loops[whole.loop])

    return [[piece for operation in rank for piece in cut(operation)] for rank in ranks]


def index_in_instance(spec: AlgoSpec, chunk: Chunk, buffer_chunks: int, instance: int) -> int:
    """In the plan's chunks, of which each buffer has `spec.instances` times as many as in the program."""
    if spec.replication_policy is ReplicationPolicy.none:
        return instance * buffer_chunks + chunk.index
    return chunk.index * spec.instances + instance * chunk.size
