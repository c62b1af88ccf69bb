# SPDX-License-Identifier: MIT
"""What the programs share."""

from collections.abc import Sequence
from dataclasses import replace

from ..language import AlgoSpec, Chunk, Collective, CollectiveProgram, MemoryChannel, Rank
from ..language.rank import BaseBuffer


def require(spec: AlgoSpec, collective: type[Collective]) -> None:
    if not isinstance(spec, AlgoSpec):
        raise TypeError(f"spec must be an AlgoSpec, not {type(spec).__name__}")
    if not isinstance(spec.collective, collective):
        raise ValueError(f"this program is for {collective.name}, but the spec is for {spec.collective.name}")
    if spec.world_size < 2:
        raise ValueError("this program needs at least 2 ranks")


def direct_program(spec: AlgoSpec, collective: type[Collective]) -> CollectiveProgram:
    """For a program that reaches its peers' inputs and outputs, which must therefore be looked up in every call."""
    require(spec, collective)
    return CollectiveProgram.from_spec(
        replace(spec, protocol="Simple", auto_sync=True, reuse_resources=False, use_double_scratch_buffer=False)
    )


def part(buffer: BaseBuffer, number: int, parts: int) -> Chunk:
    size = len(buffer) // parts
    return buffer[number * size : (number + 1) * size]


def input_of(rank: int) -> BaseBuffer:
    return Rank(rank).get_input_buffer()


def output_of(rank: int) -> BaseBuffer:
    return Rank(rank).get_output_buffer()


def channels_from(rank: int, ranks: Sequence[int]) -> dict[int, MemoryChannel]:
    """By peer. Each rank starts with the one after it, so that they do not all turn to the same peer at once."""
    at = ranks.index(rank)
    return {peer: MemoryChannel(peer, rank) for peer in (*ranks[at + 1 :], *ranks[:at])}


def meet(channels: dict[int, MemoryChannel], relaxed: bool = False) -> None:
    """Block 0 waits until its peers have come as far. Relaxed is enough to learn that their kernels have started."""
    for channel in channels.values():
        channel.signal(tb=0, relaxed=relaxed)
    for channel in channels.values():
        channel.wait(tb=0, relaxed=relaxed)
