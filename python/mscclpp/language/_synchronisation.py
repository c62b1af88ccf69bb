# SPDX-License-Identifier: MIT
"""Adds the `nop`s and barriers that a program needs, and drops those of its `nop`s that order nothing."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace

from ._model import Operation
from ._ordering import Ordering


def _is_meeting(operation: Operation) -> bool:
    return operation.name in ("nop", "barrier")


def _separate(
    operations: list[Operation],
    clash: Callable[[Operation, Operation], bool],
    meets: Callable[[Operation], bool],
    meeting: Operation,
) -> list[Operation]:
    """Puts a `meeting` between every two operations that clash. As late as possible, which takes the fewest."""
    pending: list[Operation] = []  # Since the last meeting.

    def must_wait(operation: Operation) -> bool:
        return not meets(operation) and any(clash(earlier, operation) for earlier in pending)

    def scan(run: Iterable[Operation]) -> list[Operation]:
        scanned = []
        for operation in run:
            if must_wait(operation):
                scanned.append(replace(meeting, lines=operation.lines, loop=operation.loop))
                pending.clear()
            elif meets(operation):
                pending.clear()
            scanned.append(operation)
            pending.append(operation)
        return scanned

    result: list[Operation] = []
    for loop, run in itertools.groupby(operations, lambda operation: operation.loop):
        if loop is None:
            result += scan(run)
            continue
        before, pending = pending, []
        body = scan(scan(run))  # The second scan sees a pass follow another.
        after, pending = pending, before
        if late := next(filter(must_wait, itertools.takewhile(lambda each: not meets(each), body)), None):
            result.append(replace(meeting, lines=late.lines))
            before = []
        pending = after if any(map(meets, body)) else before + body
        result += body
    return result


def with_group_barriers(ordering: Ordering, operations: list[Operation]) -> list[Operation]:
    """For a rank: a group meets between two of its operations whose slices do not line up."""

    def separate(group: frozenset[int], operations: list[Operation]) -> list[Operation]:
        return _separate(
            operations,
            lambda a, b: group == set(a.blocks) and group == set(b.blocks) and ordering.race_in_group(a, b),
            lambda each: each.name == "barrier" and group <= set(each.blocks),
            Operation("barrier", tuple(sorted(group)), ()),
        )

    groups = dict.fromkeys(frozenset(each.blocks) for each in operations if each.sources and len(each.blocks) > 1)
    for group in sorted(groups, key=len, reverse=True):  # A large group's barrier may serve a smaller one.
        operations = separate(group, operations)
    return operations


def with_needed_nops(ordering: Ordering, operations: list[Operation], block: int) -> list[Operation]:
    """For a block, after fusion."""

    def clash(a: Operation, b: Operation) -> bool:
        return ordering.lose_order(a, b) or (ordering.spec.auto_sync and ordering.race_in_block(a, b, block))

    def meets(operation: Operation) -> bool:
        return _is_meeting(operation) or (operation.name, operation.kind) == ("rppkt", "port")

    return _separate(operations, clash, meets, Operation("nop", (block,), ()))


def without_idle_nops(ordering: Ordering, operations: list[Operation]) -> list[Operation]:
    """For a block, before fusion. A `nop` stays if it puts something in order that thread 0 alone does not."""

    def uses_all_threads(operation: Operation) -> bool:
        return operation.is_spread or operation.name == "rppkt"

    def orders(nop: Operation, before: list[Operation], after: list[Operation], in_loop: tuple[bool, bool]) -> bool:
        # Beyond the edge of a loop's body, or in a loop next door, may be anything.
        anything_before = in_loop[0] or any(each.loop is not nop.loop for each in before)
        anything_after = in_loop[1] or any(each.loop is not nop.loop for each in after)
        works_before = anything_before or any(map(uses_all_threads, before))
        works_after = anything_after or any(map(uses_all_threads, after))
        if works_before and (works_after or any(map(ordering.announces, after))):
            return True
        return works_after and any(map(ordering.holds_back, before))

    def window(nop: Operation, neighbours: Iterable[Operation]) -> tuple[list[Operation], bool]:
        """The neighbours up to the next meeting, and whether the edge of the `nop`'s loop comes first."""
        found: list[Operation] = []
        for each in neighbours:
            if nop.loop and each.loop is not nop.loop:
                break
            if _is_meeting(each) and each.loop is nop.loop:
                return found, False
            found.append(each)
        return found, nop.loop is not None

    kept: list[Operation] = []
    for position, operation in enumerate(operations):
        if operation.name == "nop":
            before, open_before = window(operation, reversed(kept))
            after, open_after = window(operation, (operations[at] for at in range(position + 1, len(operations))))
            if not orders(operation, before, after, (open_before, open_after)):
                continue
        kept.append(operation)
    return kept


def without_repeated_nops(operations: list[Operation]) -> list[Operation]:
    return operations[:1] + [
        second
        for first, second in itertools.pairwise(operations)
        if not (second.name == "nop" and _is_meeting(first) and first.loop is second.loop)
    ]
