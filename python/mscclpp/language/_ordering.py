# SPDX-License-Identifier: MIT
"""Which of a block's operations must not overtake each other. The plan format gives the rules:

- Nothing synchronises a block's threads between operations.
- Data operations stride over their operands, so two that start at the same byte, with the same stride, give each
  byte to the same thread.
- Thread j alone sees to endpoint j of a signal, a wait, a semaphore operation or a port's request. As written, all of
  these have one endpoint, and so are ordered by thread 0. Fusion must not lose that order where it matters.
- A reader of packets waits for them.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ._model import Endpoint, Operation
from ._places import Span, spans
from .utils import AlgoSpec

_TAKERS = {"wait", "rlxwait", "sem_acquire"}
_FLUSHERS = {"flush", "pwsf"}


class Access(NamedTuple):
    span: Span
    writes: bool
    flagged: bool  # Packets that are written, or waited for.
    stride: tuple[bool, int] | None  # Whether by packets, and a loop's unit. None for the proxy.


class Queue(NamedTuple):
    """One direction of an endpoint."""

    endpoint: Endpoint
    takes: bool


def _queues(operation: Operation) -> list[Queue]:
    return [] if operation.is_spread else [Queue(each, operation.name in _TAKERS) for each in operation.endpoints]


class Ordering:
    """The rules, for the operations of one rank."""

    def __init__(self, spec: AlgoSpec, operations: list[Operation]) -> None:
        self.spec = spec
        self._accesses: dict[Operation, list[Access]] = {}
        self._unflushed: dict[Endpoint, list[Operation]] = defaultdict(list)
        users: dict[Queue, set[int]] = defaultdict(set)
        counted: set[Queue] = set()  # The order of packets in a queue matters only to its signals and flushes.
        for operation in operations:
            for queue in _queues(operation):
                users[queue].update(operation.blocks)
                if operation.name not in ("ppkt", "rppkt"):
                    counted.add(queue)
                if operation.sources and operation.name != "pwsf":
                    self._unflushed[queue.endpoint].append(operation)
        self._shared = {queue for queue in counted if len(users[queue]) > 1}

    def is_shared(self, operation: Operation) -> bool:
        """Whether other blocks use its queue too. Their turns may rest on any order within this block."""
        return not self._shared.isdisjoint(_queues(operation))

    def holds_back(self, operation: Operation) -> bool:
        """Whether what follows may rely on its having returned."""
        return operation.name in _TAKERS or operation.name in _FLUSHERS or self.is_shared(operation)

    def announces(self, operation: Operation) -> bool:
        """Whether others may conclude from it that what came before is done."""
        is_sent = bool(_queues(operation)) and operation.name not in _TAKERS and operation.name != "flush"
        return is_sent or self.is_shared(operation)

    def lose_order(self, first: Operation, second: Operation) -> bool:
        """Whether fusion has moved endpoints whose order matters to different threads."""
        earlier, later = _queues(first), _queues(second)
        if not earlier or not later or len(earlier) == len(later) == 1:
            return False
        if self.holds_back(first) and self.announces(second):
            return True
        return any(queue in later and later.index(queue) != thread for thread, queue in enumerate(earlier))

    def race_in_block(self, first: Operation, second: Operation, block: int) -> bool:
        """Whether two threads of the block may touch the same byte, one of them to write it."""
        slices = [(each.blocks.index(block), len(each.blocks)) for each in (first, second)]
        for a, b in self._clashes(first, second):
            if slices[0][1] == slices[1][1] > 1 and a.span == b.span:
                if slices[0] == slices[1] and a.stride != b.stride:
                    return True
            elif not (slices[0] == slices[1] == (0, 1) and a.span.start == b.span.start and a.stride == b.stride):
                return True
        return False

    def race_in_group(self, first: Operation, second: Operation) -> bool:
        """The same for two blocks of a group that performs both."""
        return any(a.span != b.span or first.blocks != second.blocks for a, b in self._clashes(first, second))

    def _clashes(self, first: Operation, second: Operation) -> Iterator[tuple[Access, Access]]:
        if first.kind == second.kind == "port":
            return  # Only their channels can order these.
        for a in self._accesses_of(first):
            for b in self._accesses_of(second):
                if (a.writes or b.writes) and not (a.flagged and b.flagged) and a.span.overlaps(b.span):
                    yield a, b

    def _accesses_of(self, operation: Operation) -> list[Access]:
        if operation not in self._accesses:
            by_packets = any(operand.packed for operand in operation.operands)
            unit = operation.loop.unit if operation.loop and not by_packets else 0
            stride = (by_packets, unit) if operation.is_spread else None
            sends_blindly = operation.name == "ppkt" and operation.kind == "port"
            self._accesses[operation] = [
                Access(span, writes, operand.packed and (writes or not sends_blindly), stride)
                for writes, operands in ((False, operation.sources), (True, operation.targets))
                for operand in operands
                for span in spans(self.spec, operand)
            ]
            if operation.name == "pwsf":  # Its channel's other requests may last until it returns.
                others = (other for endpoint in operation.endpoints for other in self._unflushed[endpoint])
                self._accesses[operation] += [access for other in others for access in self._accesses_of(other)]
        return self._accesses[operation]
