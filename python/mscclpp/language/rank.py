# SPDX-License-Identifier: MIT
"""A rank's buffers, and what it does without its peers."""

from collections.abc import Sequence

from .._checks import checked_int
from ._model import BufferType, Chunk, Endpoint, ReduceOperationType, SyncType, checked_blocks
from ._recording import blocks_of, open_recording
from .thread_block_group import ThreadBlockGroup

__all__ = [
    "BaseBuffer",
    "Buffer",
    "BufferType",
    "Chunk",
    "Rank",
    "ReduceOperationType",
    "Semaphore",
    "SyncType",
    "ThreadBlockGroup",
]


class BaseBuffer:
    """`size` chunks, of which `buffer[a:b]` or `buffer[a]` makes an operand."""

    def __init__(self, rank: int, buffer_type: BufferType, offset: int, size: int) -> None:
        self.rank = rank
        self.buffer_type = buffer_type
        self.offset = offset
        self.size = size

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, key: int | slice) -> Chunk:
        def number(value: int) -> int:
            return checked_int(value, "a chunk's number", -(2**63), 2**63)

        if not isinstance(key, slice):
            start, stop = number(key), number(key) + 1
        elif key.step in (None, 1):
            start = 0 if key.start is None else number(key.start)
            stop = self.size if key.stop is None else number(key.stop)
        else:
            raise ValueError("a slice of a buffer cannot have a step")
        if not 0 <= start < stop <= self.size:
            owner = f"rank {self.rank}'s {self.buffer_type.name} buffer"
            raise IndexError(f"[{start}:{stop}] is empty or outside {owner}, which has {self.size} chunks")
        return Chunk(self.rank, self.buffer_type, self.offset + start, stop - start)


class Buffer(BaseBuffer):
    """`size` more chunks of a rank's scratch."""

    def __init__(self, rank: int, size: int) -> None:
        recording = open_recording("Buffer")
        rank = recording.checked_rank(rank, "rank")
        super().__init__(rank, BufferType.scratch, recording.ranks[rank].scratch_chunks, checked_int(size, "size"))
        recording.ranks[rank].scratch_chunks += self.size


class Rank:
    """Each operation is performed by the block `tb`, or shared by the blocks of `tb_group`."""

    def __init__(self, rank: int) -> None:
        self._recording = open_recording("Rank")
        self.rank = self._recording.checked_rank(rank, "rank")

    def get_input_buffer(self) -> BaseBuffer:
        return BaseBuffer(self.rank, BufferType.input, 0, self._recording.spec.collective.input_chunks)

    def get_output_buffer(self) -> BaseBuffer:
        return BaseBuffer(self.rank, BufferType.output, 0, self._recording.spec.collective.output_chunks)

    def copy(
        self, dst_chunk: Chunk, src_chunk: Chunk, tb: int | None = None, tb_group: ThreadBlockGroup | None = None
    ) -> None:
        self._move("copy", dst_chunk, src_chunk, blocks_of(tb, tb_group))

    def copy_packets(
        self, dst_chunk: Chunk, src_chunk: Chunk, tb: int | None = None, tb_group: ThreadBlockGroup | None = None
    ) -> None:
        """Stores plain data as packets."""
        self._move("cpkt", dst_chunk, src_chunk, blocks_of(tb, tb_group))

    def unpack_packets(
        self, dst_chunk: Chunk, src_chunk: Chunk, tb: int | None = None, tb_group: ThreadBlockGroup | None = None
    ) -> None:
        """Waits for packets, and stores their data."""
        self._move("upkt", dst_chunk, src_chunk, blocks_of(tb, tb_group))

    def reduce(
        self,
        src_chunk: Chunk,
        other_chunks: Sequence[Chunk],
        tb: int | None = None,
        tb_group: ThreadBlockGroup | None = None,
        dst_chunk: Chunk | None = None,
        reduce_op: ReduceOperationType = ReduceOperationType.sum,
        packet: bool = False,
    ) -> None:
        """Reduces all into `dst_chunk`, by default `src_chunk`. With `packet`, it waits for packets in the others."""
        first = self._recording.operand(src_chunk, "src_chunk", self.rank)
        others = self._recording.operands(other_chunks, "other_chunks", self.rank, bool(packet))
        target = first if dst_chunk is None else self._recording.operand(dst_chunk, "dst_chunk", self.rank)
        name = "repkt" if packet else "re"
        self._recording.add_reduction(self.rank, name, blocks_of(tb, tb_group), (first, *others), target, reduce_op)

    def barrier(self, tb_list: Sequence[int]) -> None:
        """These blocks wait for each other, and then see what each has written."""
        blocks = checked_blocks(tb_list, "tb_list")
        self._recording.add(self.rank, "barrier" if len(blocks) > 1 else "nop", blocks)

    def _move(self, name: str, dst_chunk: Chunk, src_chunk: Chunk, blocks: tuple[int, ...]) -> None:
        source = self._recording.operand(src_chunk, "src_chunk", self.rank, packed=name == "upkt")
        target = self._recording.operand(dst_chunk, "dst_chunk", self.rank, packed=name == "cpkt")
        self._recording.add(self.rank, name, blocks, (source,), (target,))


class Semaphore:
    """A counter that a rank's blocks share. It keeps its value from one launch to the next."""

    def __init__(self, rank: int, initial_value: int) -> None:
        self._recording = open_recording("Semaphore")
        self.rank = self._recording.checked_rank(rank, "rank")
        self.initial_value = checked_int(initial_value, "initial_value")
        semaphores = self._recording.ranks[self.rank].semaphores
        self._endpoint = Endpoint("semaphore", len(semaphores))
        semaphores.append(self.initial_value)

    def acquire(self, tb: int, data_sync: SyncType = SyncType.both) -> None:
        """Waits until it can take 1."""
        self._recording.add_control(self.rank, "sem_acquire", self._endpoint, tb, data_sync)

    def release(self, tb: int, data_sync: SyncType = SyncType.both) -> None:
        """Adds 1."""
        self._recording.add_control(self.rank, "sem_release", self._endpoint, tb, data_sync)
