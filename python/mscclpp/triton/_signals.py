# SPDX-License-Identifier: MIT
"""Signals, which are integers of 32 or 64 bits anywhere in a window, and the wait for them.

A signal is a barrier of the program and then a release at system scope, and a wait is an acquire and then a barrier. So
a program whose wait has succeeded sees all that the signalling program had written.
"""

import triton.language as tl

from ._arch import agree_on_highest, jit, load_acquire, nanoseconds, store_release
from ._census import answer_census
from ._faults import ABORTED, TIMED_OUT, abort_flag_of, adopt_fault, alarm_of, constant, record_fault, timeout_of
from ._windows import fault_state, locate, rank, spare_words

SET = tl.constexpr(0)
ADD = tl.constexpr(1)

EQ = tl.constexpr(0)
NE = tl.constexpr(1)
GT = tl.constexpr(2)
GE = tl.constexpr(3)
LT = tl.constexpr(4)
LE = tl.constexpr(5)

_KIND_SIGNAL = constant("WaitKind::Signal")
_POLLS_PER_CHECK = tl.constexpr(64)
_NANOSECONDS_PER_HOST_LOOK = tl.constexpr(1_000_000)


@jit
def _as_signal(value: tl.tensor, signal: tl.tensor) -> tl.tensor:
    kind: tl.constexpr = signal.dtype.element_ty
    tl.static_assert(kind.is_int() and kind.primitive_bitwidth >= 32, "signal must point to a 32- or 64-bit integer")
    return tl.cast(value, kind)


@jit
def signal_op(window: tl.tensor, signal: tl.tensor, value: tl.tensor, op: tl.tensor, peer: tl.tensor) -> None:
    """Sets the peer's `signal` to `value`, or adds to it, after this program's earlier puts and stores.

    A rank that has failed sends nothing.
    """
    operand = _as_signal(value, signal)
    there, _ = locate(window, signal, 1, peer)
    state = fault_state(window)
    alarm = alarm_of(state)
    tl.debug_barrier()
    if alarm != 0:
        adopt_fault(state, alarm)
    elif op == SET:
        store_release(there, operand)
    else:
        tl.atomic_add(there, operand, sem="release", scope="sys")


@jit
def _holds(left: tl.tensor, compare: tl.tensor, right: tl.tensor) -> tl.tensor:
    if_less = (compare == LT) | (compare == LE) | (compare == NE)
    if_equal = (compare == EQ) | (compare == LE) | (compare == GE)
    if_greater = (compare == GT) | (compare == GE) | (compare == NE)
    return ((left < right) & if_less) | ((left == right) & if_equal) | ((left > right) & if_greater)


@jit
def wait_until(
    window: tl.tensor, signal: tl.tensor, compare: tl.tensor, value: tl.tensor, peer: tl.tensor = -1
) -> tl.tensor:
    """Waits until this rank's `signal`, on the left, compares with `value` as asked, and returns true.

    It returns false at the deadline, on an abort, or when a rank has failed. The communicator has then failed, with an
    error that names `peer`: use nothing that was waited for.
    """
    operand, how = _as_signal(value, signal), tl.cast(compare, tl.int32)
    seen = load_acquire(signal)
    met = _holds(seen, how, operand)
    failed = tl.full([], False, tl.int1)
    polls = tl.full([], 0, tl.int32)
    started = tl.full([], 0, tl.int64)
    next_host_look = tl.full([], 0, tl.int64)
    while not (met | failed):
        polls += 1
        if polls % _POLLS_PER_CHECK == 0:
            state = fault_state(window)
            now = agree_on_highest(spare_words(window), nanoseconds())
            started = tl.where(started == 0, now, started)
            status = tl.where((now - started).to(tl.uint64) > timeout_of(state), TIMED_OUT, 0)
            if now >= next_host_look:
                next_host_look = now + _NANOSECONDS_PER_HOST_LOOK
                aborted = agree_on_highest(spare_words(window) + 1, abort_flag_of(state).to(tl.int64))
                status = tl.where(aborted != 0, ABORTED, status)
                answer_census(state, _KIND_SIGNAL, peer, operand, seen, started)
            alarm = alarm_of(state)
            if alarm != 0:
                adopt_fault(state, alarm)
            elif status != 0:
                record_fault(state, status, rank(window), _KIND_SIGNAL, peer, operand, seen)
            failed = (alarm != 0) | (status != 0)
        seen = load_acquire(signal)
        met = _holds(seen, how, operand)
    tl.debug_barrier()
    return not failed
