# SPDX-License-Identifier: MIT
"""Where operands really lie: in place the input and output share memory, and packets take twice the room."""

from typing import NamedTuple

from ._model import BufferType, Operand
from .utils import AlgoSpec


class Span(NamedTuple):
    """In chunks."""

    rank: int
    buffer: BufferType
    start: int
    end: int

    def overlaps(self, other: "Span") -> bool:
        return self[:2] == other[:2] and self.start < other.end and other.start < self.end


def span_on(spec: AlgoSpec, operand: Operand, rank: int) -> Span:
    buffer, start, size = operand.chunk.buffer, operand.chunk.index, operand.chunk.size
    if operand.packed:
        start, size = 2 * start, 2 * size
    elif spec.in_place and buffer is not BufferType.scratch:
        if (spec.collective.name, buffer) in (("allgather", BufferType.input), ("reducescatter", BufferType.output)):
            start += rank * spec.collective.chunk_factor
        buffer = BufferType.output
    return Span(rank, buffer, start, start + size)


def spans(spec: AlgoSpec, operand: Operand) -> list[Span]:
    ranks = operand.switch.ranks if operand.switch else (operand.chunk.rank,)
    return [span_on(spec, operand, rank) for rank in ranks]


def overlap(spec: AlgoSpec, a: Operand, b: Operand) -> bool:
    others = spans(spec, b)
    return any(span.overlaps(other) for span in spans(spec, a) for other in others)


def same_place(spec: AlgoSpec, a: Operand, b: Operand) -> bool:
    """For a switch operand, its place on the rank that uses it."""
    return a.packed == b.packed and span_on(spec, a, a.chunk.rank) == span_on(spec, b, b.chunk.rank)
