# SPDX-License-Identifier: MIT
"""A language for writing execution plans, in pure Python. See docs/dsl.md."""

from . import channel, collectives, general, loop, program, rank, thread_block_group, utils
from ._model import BufferType, Chunk, ReduceOperationType, ReplicationPolicy, SyncType
from .channel import MemoryChannel, PortChannel, SwitchChannel
from .collectives import AllGather, AllReduce, AllToAll, Collective, ReduceScatter, SendRecv, TestCollective
from .general import JSON
from .loop import LoopIterationContext
from .program import CollectiveProgram
from .rank import Buffer, Rank, Semaphore
from .thread_block_group import ThreadBlockGroup
from .utils import AlgoSpec

__all__ = [
    "JSON",
    "AlgoSpec",
    "AllGather",
    "AllReduce",
    "AllToAll",
    "Buffer",
    "BufferType",
    "Chunk",
    "Collective",
    "CollectiveProgram",
    "LoopIterationContext",
    "MemoryChannel",
    "PortChannel",
    "Rank",
    "ReduceOperationType",
    "ReduceScatter",
    "ReplicationPolicy",
    "Semaphore",
    "SendRecv",
    "SwitchChannel",
    "SyncType",
    "TestCollective",
    "ThreadBlockGroup",
    "channel",
    "collectives",
    "general",
    "loop",
    "program",
    "rank",
    "thread_block_group",
    "utils",
]
