# SPDX-License-Identifier: MIT
"""What a program is made of, from its recording until it is written out."""

import enum
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar

from .._checks import checked_int

# Far above real programs. They stop a mistyped number before it takes all memory.
MOST_RANKS = 1024
MOST_BLOCKS = 1024

# MSCCL++'s executor overruns its arrays beyond these, so no operation is allowed to grow past them.
MOST_OPERANDS = 10
MOST_CHANNELS = 8
MOST_SEMAPHORES = 16


class BufferType(enum.Enum):
    input = "i"
    output = "o"
    scratch = "s"


class SyncType(enum.Enum):
    """Where the block's threads meet, around an operation that only one of them performs."""

    none = "none"
    before = "before"
    after = "after"
    both = "both"


class ReduceOperationType(enum.Enum):
    sum = "sum"
    min = "min"
    max = "max"


class ReplicationPolicy(enum.Enum):
    """Instance k works on the k-th piece of every chunk (interleaved), or of every whole buffer (none)."""

    interleaved = "interleaved"
    none = "none"


Choice = TypeVar("Choice", bound=enum.Enum)


def checked_member(kind: type[Choice], value: Choice | str, argument: str) -> Choice:
    """Takes a member or its name."""
    if isinstance(value, kind):
        return value
    if isinstance(value, str) and value in kind.__members__:
        return kind[value]
    raise ValueError(f"{argument} is {value!r}, but must be a {kind.__name__}: {', '.join(kind.__members__)}")


def checked_blocks(blocks: object, argument: str) -> tuple[int, ...]:
    if not isinstance(blocks, list | tuple | range):
        raise TypeError(f"{argument} must be a list of block numbers, not {type(blocks).__name__}")
    numbers = tuple(checked_int(block, f"an entry of {argument}", 0, MOST_BLOCKS - 1) for block in blocks)
    if not numbers or len(set(numbers)) != len(numbers):
        raise ValueError(f"{argument} is {list(numbers)}, but must name at least one block, and none twice")
    return numbers


@dataclass(frozen=True)
class Chunk:
    """`size` consecutive chunks of a rank's buffer. Slicing a buffer makes one."""

    rank: int
    buffer: BufferType
    index: int
    size: int

    def __str__(self) -> str:
        return f"rank {self.rank}'s {self.buffer.name}[{self.index}:{self.index + self.size}]"


@dataclass(frozen=True, eq=False)
class Switch:
    ranks: tuple[int, ...]
    buffer: BufferType


class Operand(NamedTuple):
    chunk: Chunk
    packed: bool = False
    switch: Switch | None = None  # If set, the operand is this chunk on every member.


Kind = Literal["memory", "port", "switch", "semaphore"]


class Endpoint(NamedTuple):
    """A semaphore or one end of a channel, numbered within its rank and kind."""

    kind: Kind
    number: int


@dataclass(frozen=True, eq=False)
class Loop:
    unit: int
    chunks: int
    line: str


@dataclass(frozen=True, eq=False)
class Operation:
    """An operation of the plan format. With several `blocks`, each takes a slice, or all meet in a barrier."""

    name: str
    blocks: tuple[int, ...]
    lines: tuple[str, ...]
    loop: Loop | None = None
    kind: Kind | None = None
    endpoints: tuple[Endpoint, ...] = ()
    sources: tuple[Operand, ...] = ()
    targets: tuple[Operand, ...] = ()
    reduce_op: ReduceOperationType | None = None

    @property
    def operands(self) -> tuple[Operand, ...]:
        return self.sources + self.targets

    @property
    def is_spread(self) -> bool:
        """Whether all threads share the work. Otherwise thread j sees to endpoint j."""
        return bool(self.sources) and self.kind != "port"
