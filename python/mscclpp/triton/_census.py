# SPDX-License-Identifier: MIT
"""Tells the host of a pending wait, by the protocol of <mscclpp/wait_device.hpp>.

From that the watchdog learns that a dead rank is waited for, and a dump what a kernel is stuck on.
"""

import triton.language as tl

from ._arch import at32, at64, jit, jit_out_of_line, load_acquire, nanoseconds, quiet, store_release
from ._faults import constant

_HOST = constant("FaultState.host")
_CENSUS = constant("FaultState.census")
_KEYS = constant("FaultState.noteKeys")
_HOST_CENSUS = constant("HostFaultBlock.census")
_HOST_NOTES = constant("HostFaultBlock.notes")

_SLOTS = constant("WaitNote::Slots")
_NOTE_BYTES = constant("WaitNote")
_NOTE_KEY = constant("WaitNote.key")
_NOTE_EXPECTED = constant("WaitNote.expected")
_NOTE_SEEN = constant("WaitNote.seen")
_NOTE_CALL = constant("WaitNote.call")
_NOTE_STARTED_AT = constant("WaitNote.startedAt")
_NOTE_NOTED_AT = constant("WaitNote.notedAt")


@jit
def _current_census(state: tl.tensor) -> tl.tensor:
    """It goes through the device's copy, so that all threads get the same."""
    asked = tl.load(at32(tl.load(at64(state + _HOST)) + _HOST_CENSUS), volatile=True)
    store_release(at32(state + _CENSUS), asked)
    return load_acquire(at32(state + _CENSUS)).to(tl.int64) & 0xFFFFFFFF


@jit_out_of_line
def answer_census(
    state: tl.tensor, kind: tl.constexpr, peer: tl.tensor, expected: tl.tensor, seen: tl.tensor, started: tl.tensor
) -> None:
    """Unless there is none, or another wait has answered this one with the same kind and peer."""
    census = _current_census(state)
    key = census << 32 | tl.cast(peer + 1, tl.int64) << 8 | kind
    slot = tl.where(census == 0, _SLOTS, 0)
    while slot < _SLOTS:
        claim = at64(state + _KEYS) + slot
        held = load_acquire(claim)
        if held == key:
            slot += _SLOTS
        elif (held >> 32 & 0xFFFFFFFF) >= census:
            slot += 1
        elif tl.atomic_cas(claim, held, key, scope="gpu") == held:
            note = tl.load(at64(state + _HOST)) + _HOST_NOTES + slot * _NOTE_BYTES
            tl.store(at64(note + _NOTE_EXPECTED), expected)
            tl.store(at64(note + _NOTE_SEEN), seen)
            tl.store(at64(note + _NOTE_CALL), -1)
            tl.store(at64(note + _NOTE_STARTED_AT), started)
            tl.store(at64(note + _NOTE_NOTED_AT), nanoseconds())
            quiet()
            tl.store(at64(note + _NOTE_KEY), key)
            slot += _SLOTS
