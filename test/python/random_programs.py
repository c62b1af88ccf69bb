# SPDX-License-Identifier: MIT
"""Seeded programs for two ranks that take turns. Within a turn only the language's own synchronisation keeps order."""

import contextlib
import random

import numpy as np

from mscclpp.language import (
    Buffer,
    BufferType,
    Chunk,
    CollectiveProgram,
    LoopIterationContext,
    MemoryChannel,
    PortChannel,
    Rank,
    ReduceOperationType,
    Semaphore,
    SwitchChannel,
    SyncType,
    TestCollective,
    ThreadBlockGroup,
)

CHUNKS = 4  # Few, so that operations collide. Packets follow as many plain chunks of scratch.
TURNS, STEPS = 3, 8
BLOCKS = [0, 1, 2]
REDUCERS = {"sum": np.add, "min": np.minimum, "max": np.maximum}


class RandomProgram:
    """`plain` leaves out groups, loops and instances. `predictable` keeps a loop's passes independent of each other."""

    def __init__(self, seed, plain=False, predictable=True):
        self.random = random.Random(seed)
        self.steps = []
        self.written_packets = [[], []]
        self.free_slot = CHUNKS
        self.instances = 1 if plain else self.random.choice([1, 1, 2])
        self.program = CollectiveProgram(
            f"random_{seed}",
            TestCollective(2, CHUNKS, CHUNKS),
            2,
            self.instances,
            "LL",
            instr_fusion=self.random.random() < 0.9,
            num_threads_per_block=32,
            use_double_scratch_buffer=True,
            max_message_size=1 << 16,
        )
        with self.program:
            self._start()
            for turn in range(TURNS):
                self.rank, self.last = turn % 2, None
                self.grouped = not plain and self.random.random() < 0.4
                self.looped = not plain and self.random.random() < 0.3
                self.largest = 1 if self.looped and predictable else 2
                with LoopIterationContext(48 * 16, self.largest) if self.looped else contextlib.nullcontext():
                    self._take_turn()
                self._meet()

    def predict(self, inputs):
        """Both ranks' inputs and outputs after the steps, one by one."""
        size = len(inputs[0]) // CHUNKS
        memory = {(rank, BufferType.input): inputs[rank].copy() for rank in (0, 1)}

        def view(chunk):
            buffer = memory.setdefault((chunk.rank, chunk.buffer), np.zeros(self.free_slot * size, inputs[0].dtype))
            return buffer[chunk.index * size : (chunk.index + chunk.size) * size]

        for targets, sources, op in self.steps:
            value = REDUCERS[op].reduce([view(source) for source in sources], dtype=inputs[0].dtype)
            for target in targets:
                view(target)[:] = value
        kinds = (BufferType.input, BufferType.output)
        return [[view(Chunk(rank, kind, 0, CHUNKS)) for kind in kinds] for rank in (0, 1)]

    def _start(self):
        self.memory = [MemoryChannel(1 - rank, rank) for rank in (0, 1)]
        self.ports = [[PortChannel(1 - rank, rank) for _ in range(2)] for rank in (0, 1)]
        self.switches = {kind: SwitchChannel([0, 1], kind) for kind in BufferType}
        for rank in (0, 1):
            me = Rank(rank)
            for target in (me.get_output_buffer(), Buffer(rank, CHUNKS)):
                me.copy(target[:], me.get_input_buffer()[:], tb=1)
                self._note([target[:]], [me.get_input_buffer()[:]])
            Buffer(rank, 4 * TURNS * STEPS)
            copied = Semaphore(rank, 0)
            copied.release(tb=1)
            copied.acquire(tb=0)
            self.memory[rank].signal(tb=0, relaxed=True)
            self.memory[rank].wait(tb=0, relaxed=True)
        self._meet()

    def _meet(self):
        for rank, channel in enumerate(self.memory):
            Rank(rank).barrier(BLOCKS)
            channel.signal(tb=0)
            channel.wait(tb=0)
            Rank(rank).barrier(BLOCKS)

    def _note(self, targets, sources, op="sum"):
        self.steps.append((targets, sources, op))
        if targets[0].rank == getattr(self, "rank", None):
            self.last = targets[0]

    def _take_turn(self):
        self.blocks = {"tb_group": ThreadBlockGroup(BLOCKS)} if self.grouped else {"tb": 0}
        moves = [self._copy, self._put, self._put, self._get, self._reduce, self._read_reduce]
        if not self.looped:
            moves += [self._pack, self._put_packets, self._unpack, self._reduce_packets, self._forward]
        if not self.grouped:
            moves += [self._port_puts, self._on_switch]
        if not self.grouped and not self.looped:
            moves += [self._port_packets, self._switch_packets]
        followers = {  # These may fuse.
            self._reduce: [self._reduce, self._put],
            self._read_reduce: [self._read_reduce, self._put],
            self._reduce_packets: [self._reduce_packets, self._pack, self._put_packets],
            self._pack: [self._put_packets, self._forward],
        }
        move = self.random.choice(moves)
        for _ in range(STEPS):
            follows = self.last is not None and self.random.random() < 0.6
            self.size = self.last.size if follows else self.random.randint(1, self.largest)
            move = self.random.choice(followers.get(move, [move]) if follows and self.random.random() < 0.8 else moves)
            move()

    def _plain(self, rank, *others, kind=None):
        """A chunk that is the same as each of the others, or apart from it."""
        while True:
            buffer = kind or self.random.choice(list(BufferType))
            chunk = Chunk(rank, buffer, self.random.randint(0, CHUNKS - self.size), self.size)
            if not any(other.buffer is buffer and 0 < abs(other.index - chunk.index) < self.size for other in others):
                return chunk

    def _source(self):
        last = self.last
        is_usable = last and last.size == self.size and last.index < CHUNKS and self.random.random() < 0.7
        return last if is_usable else self._plain(self.rank)

    def _new_packets(self, *ranks):
        chunks = [Chunk(rank, BufferType.scratch, self.free_slot, self.size) for rank in ranks]
        self.free_slot += self.size
        for chunk in chunks:
            self.written_packets[chunk.rank].append(chunk)
        return chunks[0]

    def _packets(self):
        fitting = [chunk for chunk in self.written_packets[self.rank] if chunk.size >= self.size]
        if not fitting:
            self._pack()
            return self._packets()
        chunk = fitting[-1] if self.random.random() < 0.5 else self.random.choice(fitting)
        return Chunk(self.rank, BufferType.scratch, chunk.index + chunk.size - self.size, self.size)

    def _move(self, method, source, target, **blocks):
        method(target, source, **(blocks or self.blocks))
        self._note([target], [source])

    def _copy(self):
        source = self._source()
        self._move(Rank(self.rank).copy, source, self._plain(self.rank, source))

    def _put(self):
        self._move(self.memory[self.rank].put, self._source(), self._plain(1 - self.rank))

    def _get(self):
        self._move(self.memory[self.rank].get, self._plain(1 - self.rank), self._plain(self.rank))

    def _pack(self):
        last = self.last
        self._move(Rank(self.rank).copy_packets, self._source(), self._new_packets(self.rank))
        self.last = last

    def _put_packets(self):
        self._move(self.memory[self.rank].put_packets, self._source(), self._new_packets(1 - self.rank))

    def _unpack(self):
        self._move(Rank(self.rank).unpack_packets, self._packets(), self._plain(self.rank))

    def _forward(self):
        self._move(self.memory[self.rank].read_put_packets, self._packets(), self._new_packets(1 - self.rank))

    def _reduction(self, method, other, **options):
        first = self._source()
        target = first if self.random.random() < 0.6 else self._plain(self.rank, first)
        others = [other(target) for _ in range(self.random.randint(1, 2))]
        op = self.random.choice(["sum", "sum", "sum", "sum", "min", "max"])
        blocks = self.blocks.get("tb"), self.blocks.get("tb_group")
        method(first, others, *blocks, target, ReduceOperationType[op], **options)
        self._note([target], [first, *others], op)

    def _reduce(self):
        self._reduction(Rank(self.rank).reduce, lambda target: self._plain(self.rank, target))

    def _read_reduce(self):
        self._reduction(self.memory[self.rank].reduce, lambda _: self._plain(1 - self.rank))

    def _reduce_packets(self):
        self._reduction(Rank(self.rank).reduce, lambda _: self._packets(), packet=True)

    def _port_puts(self):
        """On two channels, to different buffers, since nothing orders one channel against another."""
        name = self.random.choice(["put", "put_with_signal", "put_with_signal_and_flush"])
        ports = list(enumerate(self.ports[self.rank]))
        for (number, port), kind in zip(ports, self.random.sample(list(BufferType), 2), strict=True):
            self._move(getattr(port, name), self._source(), self._plain(1 - self.rank, kind=kind), tb=0)
            if name != "put":
                self.ports[1 - self.rank][number].wait(tb=0)
        if name != "put_with_signal_and_flush":
            for _, port in reversed(ports):
                port.flush(tb=0, data_sync=SyncType.after)

    def _port_packets(self):
        port = self.random.choice(self.ports[self.rank])
        method = self.random.choice([port.put_packets, port.read_put_packets])
        self._move(method, self._packets(), self._new_packets(1 - self.rank), tb=0)
        port.flush(tb=0)

    def _on_switch(self):
        source = self._plain(self.rank)
        result = self._plain(self.rank, source)
        target = result if self.random.random() < 0.5 else self._plain(self.rank, result)

        def on_both(chunk):
            return [Chunk(rank, chunk.buffer, chunk.index, chunk.size) for rank in (self.rank, 1 - self.rank)]

        self.switches[source.buffer].at_rank(self.rank).reduce(source.index, self.size, result, tb=0)
        self._note([result], on_both(source))
        self.switches[target.buffer].at_rank(self.rank).broadcast(result, target.index, self.size, tb=0)
        self._note(on_both(target), [result])

    def _switch_packets(self):
        source, target = self._packets(), self._new_packets(0, 1)
        self.switches[BufferType.scratch].at_rank(self.rank).broadcast_packets(source, target.index, self.size, tb=0)
        self._note([Chunk(rank, BufferType.scratch, target.index, self.size) for rank in (0, 1)], [source])
