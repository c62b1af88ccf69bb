# SPDX-License-Identifier: MIT
"""The three ways in which a rank reaches its peers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .._checks import checked_int
from ._model import BufferType, Chunk, Endpoint, Kind, Operand, ReduceOperationType, Switch, SyncType, checked_member
from ._recording import Recording, blocks_of, open_recording
from .thread_block_group import ThreadBlockGroup

__all__ = [
    "BufferType",
    "Chunk",
    "MemoryChannel",
    "PortChannel",
    "ReduceOperationType",
    "SwitchChannel",
    "SyncType",
    "ThreadBlockGroup",
]


class _Channel:
    """`src_rank`'s end of a link. The k-th channel of a kind from a to b is paired with the k-th from b to a."""

    _kind: Kind

    def __init__(self, dst_rank: int, src_rank: int) -> None:
        self._recording = open_recording(type(self).__name__)
        self.dst_rank = self._recording.checked_rank(dst_rank, "dst_rank")
        self.src_rank = self._recording.checked_rank(src_rank, "src_rank")
        if self.dst_rank == self.src_rank:
            raise ValueError(f"a channel joins two ranks, but dst_rank and src_rank are both {self.src_rank}")
        peers = self._recording.ranks[self.src_rank].peers[self._kind]
        self._endpoint = Endpoint(self._kind, len(peers))
        peers.append(self.dst_rank)

    def read_put_packets(
        self, dst_chunk: Chunk, src_chunk: Chunk, tb: int | None = None, tb_group: ThreadBlockGroup | None = None
    ) -> None:
        """Waits for packets in `src_chunk`, and passes them on to the peer."""
        self._send("rppkt", dst_chunk, src_chunk, blocks_of(tb, tb_group), from_packets=True, to_packets=True)

    def _control(self, name: str, tb: int, data_sync: SyncType) -> None:
        self._recording.add_control(self.src_rank, name, self._endpoint, tb, data_sync)

    def _send(
        self,
        name: str,
        dst_chunk: Chunk,
        src_chunk: Chunk,
        blocks: tuple[int, ...],
        from_packets: bool = False,
        to_packets: bool = False,
    ) -> None:
        source = self._recording.operand(src_chunk, "src_chunk", self.src_rank, from_packets)
        target = self._recording.operand(dst_chunk, "dst_chunk", self.dst_rank, to_packets)
        endpoints = (self._endpoint,) if self._kind == "port" else ()
        self._recording.add(self.src_rank, name, blocks, (source,), (target,), self._kind, endpoints)


class MemoryChannel(_Channel):
    """The blocks of `src_rank` load and store `dst_rank`'s memory themselves."""

    _kind = "memory"

    def signal(self, tb: int, data_sync: SyncType = SyncType.both, relaxed: bool = False) -> None:
        """Lets one `wait` at the other end return. A relaxed signal says nothing about data."""
        self._control("rlxsignal" if relaxed else "signal", tb, data_sync)

    def wait(self, tb: int, data_sync: SyncType = SyncType.both, relaxed: bool = False) -> None:
        self._control("rlxwait" if relaxed else "wait", tb, data_sync)

    def put(
        self, dst_chunk: Chunk, src_chunk: Chunk, tb: int | None = None, tb_group: ThreadBlockGroup | None = None
    ) -> None:
        self._send("put", dst_chunk, src_chunk, blocks_of(tb, tb_group))

    def put_packets(
        self, dst_chunk: Chunk, src_chunk: Chunk, tb: int | None = None, tb_group: ThreadBlockGroup | None = None
    ) -> None:
        """Stores plain data as packets in the peer's scratch."""
        self._send("ppkt", dst_chunk, src_chunk, blocks_of(tb, tb_group), to_packets=True)

    def get(
        self, dst_chunk: Chunk, src_chunk: Chunk, tb: int | None = None, tb_group: ThreadBlockGroup | None = None
    ) -> None:
        """Copies the peer's `src_chunk` to this rank's `dst_chunk`."""
        source = self._recording.operand(src_chunk, "src_chunk", self.dst_rank)
        target = self._recording.operand(dst_chunk, "dst_chunk", self.src_rank)
        blocks = blocks_of(tb, tb_group)
        self._recording.add(self.src_rank, "get", blocks, (source,), (target,), "memory", (self._endpoint,))

    def reduce(
        self,
        local_src_chunk: Chunk,
        remote_src_chunks: Sequence[Chunk],
        tb: int | None = None,
        tb_group: ThreadBlockGroup | None = None,
        local_dst_chunk: Chunk | None = None,
        reduce_op: ReduceOperationType = ReduceOperationType.sum,
    ) -> None:
        """Reduces a local chunk and the peer's chunks into `local_dst_chunk`, by default `local_src_chunk`."""
        recording, rank = self._recording, self.src_rank
        first = recording.operand(local_src_chunk, "local_src_chunk", rank)
        others = recording.operands(remote_src_chunks, "remote_src_chunks", self.dst_rank)
        target = first if local_dst_chunk is None else recording.operand(local_dst_chunk, "local_dst_chunk", rank)
        recording.add_reduction(rank, "rre", blocks_of(tb, tb_group), (first, *others), target, reduce_op, "memory")


class PortChannel(_Channel):
    """`src_rank` queues requests, which a proxy carries out in order. A source must stay intact until it is read."""

    _kind = "port"

    def signal(self, tb: int, data_sync: SyncType = SyncType.both) -> None:
        """Arrives after this channel's earlier puts."""
        self._control("signal", tb, data_sync)

    def wait(self, tb: int, data_sync: SyncType = SyncType.both) -> None:
        self._control("wait", tb, data_sync)

    def flush(self, tb: int, data_sync: SyncType = SyncType.both) -> None:
        """Waits until this channel's earlier requests are complete."""
        self._control("flush", tb, data_sync)

    def put(self, dst_chunk: Chunk, src_chunk: Chunk, tb: int) -> None:
        self._send("put", dst_chunk, src_chunk, blocks_of(tb))

    def put_with_signal(self, dst_chunk: Chunk, src_chunk: Chunk, tb: int) -> None:
        self._send("pws", dst_chunk, src_chunk, blocks_of(tb))

    def put_with_signal_and_flush(self, dst_chunk: Chunk, src_chunk: Chunk, tb: int) -> None:
        self._send("pwsf", dst_chunk, src_chunk, blocks_of(tb))

    def put_packets(self, dst_chunk: Chunk, src_chunk: Chunk, tb: int) -> None:
        """Sends a chunk that already holds packets, without waiting for them."""
        self._send("ppkt", dst_chunk, src_chunk, blocks_of(tb), from_packets=True, to_packets=True)


class SwitchChannel:
    """One buffer of all the ranks in `rank_list`, which the switch reduces or writes at once."""

    def __init__(self, rank_list: Iterable[int], buffer_type: BufferType) -> None:
        self._recording = open_recording("SwitchChannel")
        if not isinstance(rank_list, Iterable):
            raise TypeError(f"rank_list must be a list of ranks, not {type(rank_list).__name__}")
        self.ranks = [self._recording.checked_rank(rank, "an entry of rank_list") for rank in rank_list]
        if not self.ranks or len(set(self.ranks)) != len(self.ranks):
            raise ValueError(f"rank_list is {self.ranks}, but must name at least one rank, and none twice")
        self.buffer_type = checked_member(BufferType, buffer_type, "buffer_type")
        self._switch = Switch(tuple(self.ranks), self.buffer_type)
        for rank in self.ranks:
            self._recording.ranks[rank].switches.append(self._switch)

    def at_rank(self, rank: int) -> SwitchChannelAtRank:
        if rank not in self.ranks:
            raise ValueError(f"rank is {rank!r}, but the channel's members are {self.ranks}")
        return SwitchChannelAtRank(self._recording, self._switch, checked_int(rank, "rank"))


class SwitchChannelAtRank:
    """One member's use of a `SwitchChannel`. `buffer_offset` and `size` count chunks of the channel's whole buffer."""

    def __init__(self, recording: Recording, switch: Switch, rank: int) -> None:
        self._recording = recording
        self._switch = switch
        self.rank = rank

    def reduce(
        self,
        buffer_offset: int,
        size: int,
        dst_chunk: Chunk,
        tb: int,
        reduce_op: ReduceOperationType = ReduceOperationType.sum,
    ) -> None:
        """Reduces that range of all members into this rank's `dst_chunk`."""
        source = self._everywhere(buffer_offset, size, packed=False)
        target = self._recording.operand(dst_chunk, "dst_chunk", self.rank)
        self._recording.add_reduction(self.rank, "glre", blocks_of(tb), (source,), target, reduce_op, "switch")

    def broadcast(self, src_chunk: Chunk, buffer_offset: int, size: int, tb: int) -> None:
        """Stores `src_chunk` in that range of all members, this one included."""
        self._store("gstore", src_chunk, self._everywhere(buffer_offset, size, packed=False), tb)

    def broadcast_packets(self, src_chunk: Chunk, buffer_offset: int, size: int, tb: int) -> None:
        """Waits for packets in `src_chunk`, and stores them in that range of all members."""
        self._store("gstorepkt", src_chunk, self._everywhere(buffer_offset, size, packed=True), tb)

    def _store(self, name: str, src_chunk: Chunk, target: Operand, tb: int) -> None:
        source = self._recording.operand(src_chunk, "src_chunk", self.rank, target.packed)
        self._recording.add(self.rank, name, blocks_of(tb), (source,), (target,), "switch")

    def _everywhere(self, offset: int, size: int, packed: bool) -> Operand:
        place = self._switch.buffer, checked_int(offset, "buffer_offset"), checked_int(size, "size", 1)
        # The plan gives every rank as much scratch as the one that has most.
        longest = max(self._switch.ranks, key=lambda rank: self._recording.length(rank, self._switch.buffer))
        self._recording.operand(Chunk(longest, *place), "the switch's range", longest, packed)
        return Operand(Chunk(self.rank, *place), packed, self._switch)
