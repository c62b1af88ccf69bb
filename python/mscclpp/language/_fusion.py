# SPDX-License-Identifier: MIT
"""Joins neighbouring operations of a block into one that has the same effect."""

from dataclasses import replace

from ._model import MOST_CHANNELS, MOST_OPERANDS, MOST_SEMAPHORES, BufferType, Operation
from ._ordering import Ordering
from ._places import overlap, same_place
from .utils import AlgoSpec

_LISTS = {"signal", "wait", "rlxsignal", "rlxwait", "flush", "sem_acquire", "sem_release"}
_TRANSFERS = {"put", "pws", "pwsf", "ppkt", "get"}

# A reduction, and then a move of its result.
_WITH_MOVE = {
    ("re", "put"): "res",
    ("res", "put"): "res",
    ("rre", "put"): "rres",
    ("rres", "put"): "rres",
    ("repkt", "ppkt"): "respkt",
    ("respkt", "ppkt"): "respkt",
    ("repkt", "cpkt"): "recpkt",
    ("respkt", "cpkt"): "recspkt",
    ("recpkt", "ppkt"): "recspkt",
    ("recspkt", "ppkt"): "recspkt",
    ("recpkt", "rppkt"): "recspkt",
    ("recspkt", "rppkt"): "recspkt",
}


def _independent(spec: AlgoSpec, a: Operation, b: Operation) -> bool:
    pairs = ((a.targets, b.operands), (b.targets, a.sources))
    return not any(overlap(spec, x, y) for written, used in pairs for x in written for y in used)


def _side_by_side(ordering: Ordering, a: Operation, b: Operation) -> Operation | None:
    """Two of a kind, neither of which needs the other."""
    if not a.is_spread and (b.endpoints[0] in a.endpoints or ordering.is_shared(a) or ordering.is_shared(b)):
        return None
    if not _independent(ordering.spec, a, b):
        return None
    both = replace(a, endpoints=a.endpoints + b.endpoints, targets=a.targets + b.targets)
    if a.name == "rppkt":
        return both if a.sources == b.sources else None
    # MSCCL++ reads all sources from the buffer of the first.
    if a.name != "get" and len({source.chunk.buffer for source in a.sources + b.sources}) > 1:
        return None
    return replace(both, sources=a.sources + b.sources)


def _longer_reduction(spec: AlgoSpec, a: Operation, b: Operation) -> Operation | None:
    """The second adds more to the result of the first."""
    result, more = a.targets[0], b.sources[1:]
    continues = same_place(spec, result, b.sources[0]) and same_place(spec, result, b.targets[0])
    if not continues or a.reduce_op != b.reduce_op or any(overlap(spec, result, each) for each in more):
        return None
    return replace(a, sources=a.sources + more)


def _reduction_with_move(spec: AlgoSpec, a: Operation, b: Operation) -> Operation | None:
    target = b.targets[0]
    if b.kind == "port" or not same_place(spec, a.targets[b.name == "rppkt"], b.sources[0]):
        return None
    # A thread may overwrite a plain source, having read the same bytes of it.
    in_the_way = [each for each in a.sources if target.packed or not same_place(spec, each, target)]
    if any(overlap(spec, each, target) for each in (*in_the_way, *a.targets)):
        return None
    targets = (a.targets[0], target, *a.targets[1:]) if b.name == "cpkt" else (*a.targets, target)
    return replace(a, name=_WITH_MOVE[a.name, b.name], kind=a.kind or b.kind, targets=targets)


def _reduction_on_switch(spec: AlgoSpec, a: Operation, b: Operation) -> Operation | None:
    """`glres` has no local result, so the broadcast must land on it."""
    result, source, target = a.targets[0], a.sources[0], b.targets[0]
    if not (same_place(spec, result, b.sources[0]) and same_place(spec, result, target)):
        return None
    assert source.switch and target.switch
    if set(source.switch.ranks) != set(target.switch.ranks):
        return None
    # In place, some collectives put a buffer at another offset on each rank.
    mixes_buffers = {source.chunk.buffer, target.chunk.buffer} == {BufferType.input, BufferType.output}
    if mixes_buffers and spec.in_place and spec.collective.input_chunks != spec.collective.output_chunks:
        return None
    return replace(a, name="glres", targets=b.targets)


def _fuse(ordering: Ordering, a: Operation, b: Operation) -> Operation | None:
    if a.blocks != b.blocks or a.loop is not b.loop or len({each.chunk.size for each in a.operands + b.operands}) > 1:
        return None
    if (a.name, a.kind) == (b.name, b.kind):
        if a.name in _LISTS or a.name in _TRANSFERS or a.name == "rppkt":
            return _side_by_side(ordering, a, b)
        if a.name in ("re", "rre", "repkt"):
            return _longer_reduction(ordering.spec, a, b)
    if (a.name, b.name) in _WITH_MOVE:
        return _reduction_with_move(ordering.spec, a, b)
    if (a.name, b.name) == ("glre", "gstore"):
        return _reduction_on_switch(ordering.spec, a, b)
    return None


def _fits(operation: Operation) -> bool:
    most_endpoints = MOST_SEMAPHORES if operation.kind == "semaphore" else MOST_CHANNELS
    most_operands = max(len(operation.sources), len(operation.targets))
    return len(operation.endpoints) <= most_endpoints and most_operands <= MOST_OPERANDS


def fused(ordering: Ordering, operations: list[Operation]) -> list[Operation]:
    result: list[Operation] = []
    for operation in operations:
        both = _fuse(ordering, result[-1], operation) if result else None
        if both and _fits(both):
            result[-1] = replace(both, lines=tuple(dict.fromkeys(both.lines + operation.lines)))
        else:
            result.append(operation)
    return result
