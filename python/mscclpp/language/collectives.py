# SPDX-License-Identifier: MIT
"""What a program computes, and how many chunks its input and output have."""

from dataclasses import dataclass
from typing import ClassVar

from .._checks import checked_int
from ._model import MOST_RANKS

__all__ = ["AllGather", "AllReduce", "AllToAll", "Collective", "ReduceScatter", "SendRecv", "TestCollective"]


@dataclass(unsafe_hash=True)
class Collective:
    """The base class. Input and output have `chunk_factor` chunks for each rank, unless a subclass says otherwise."""

    name: ClassVar[str] = "custom"

    num_ranks: int
    chunk_factor: int
    inplace: bool

    def __post_init__(self) -> None:
        self.num_ranks = checked_int(self.num_ranks, "num_ranks", 1, MOST_RANKS)
        self.chunk_factor = checked_int(self.chunk_factor, "chunk_factor", 1)
        self.inplace = bool(checked_int(self.inplace, "inplace", 0, 1))

    @property
    def input_chunks(self) -> int:
        return self.num_ranks * self.chunk_factor

    @property
    def output_chunks(self) -> int:
        return self.num_ranks * self.chunk_factor


class AllReduce(Collective):
    name = "allreduce"


class AllToAll(Collective):
    name = "alltoall"


class AllGather(Collective):
    name = "allgather"

    @property
    def input_chunks(self) -> int:
        return self.chunk_factor


class ReduceScatter(Collective):
    name = "reducescatter"

    @property
    def output_chunks(self) -> int:
        return self.chunk_factor


class SendRecv(Collective):
    """Each rank's output is one peer's input."""

    name = "sendrecv"

    @property
    def input_chunks(self) -> int:
        return self.chunk_factor

    @property
    def output_chunks(self) -> int:
        return self.chunk_factor


@dataclass(init=False, unsafe_hash=True)
class TestCollective(Collective):
    """Promises no result. A size of 0 marks a buffer that is not used."""

    __test__ = False  # For pytest, which would collect it by its name.
    name = "test"

    input_size: int
    output_size: int

    def __init__(self, num_ranks: int, input_size: int, output_size: int) -> None:
        super().__init__(num_ranks, 1, False)
        self.input_size = checked_int(input_size, "input_size")
        self.output_size = checked_int(output_size, "output_size")

    @property
    def input_chunks(self) -> int:
        return self.input_size

    @property
    def output_chunks(self) -> int:
        return self.output_size
