# SPDX-License-Identifier: MIT
"""Fails a communicator from a Triton kernel, by the protocol of <mscclpp/fault_device.hpp>.

`state` is the address of a FaultState. Only scalars are stored, which one thread does, and so in order.
"""

import triton.language as tl

from .. import _native
from ._arch import at8, at32, at64, bound, jit, jit_out_of_line, load_acquire, quiet, store_release

_LAYOUT = _native.device_layout()


def constant(name: str) -> tl.constexpr:
    """Kept in a global of its own, it becomes part of the key under which Triton caches a kernel."""
    return tl.constexpr(_LAYOUT[name])


TIMED_OUT = constant("WaitStatus::TimedOut")
ABORTED = constant("WaitStatus::Aborted")
MISUSED = constant("WaitStatus::Misused")
PEER_FAILED = constant("WaitStatus::PeerFailed")
_KIND_CLOSED = constant("WaitKind::Closed")
_KIND_HOST = constant("WaitKind::Host")
_CLOSED_ALARM = constant("FaultState::ClosedAlarm")
_HOST_ALARM = constant("FaultState::HostAlarm")

_ALARM = constant("FaultState.alarm")
_STATUS = constant("FaultState.status")
_RECORDED = constant("FaultState.recorded")
_RECORD = constant("FaultState.record")
_HAS_CAUSE = constant("FaultState.hasCause")
_CAUSE = constant("FaultState.cause")
_TIMEOUT = constant("FaultState.timeoutNanoseconds")
_HOST = constant("FaultState.host")
_IS_DEVICE_RECORD = constant("FaultState.isDeviceRecord")
_PEER_COUNT = constant("FaultState.peerCount")
_PEERS = constant("FaultState.peers")

_HOST_ABORT = constant("HostFaultBlock.abort")
_HOST_RECORDED = constant("HostFaultBlock.recorded")
_HOST_RECORD = constant("HostFaultBlock.record")
_HOST_CAUSE = constant("HostFaultBlock.cause")
_CAUSE_BYTES = constant("HostCause")

_RECORD_BYTES = constant("FaultRecord")
_RECORD_STATUS = constant("FaultRecord.status")
_RECORD_RANK = constant("FaultRecord.rank")
_RECORD_RELAYED = constant("FaultRecord.relayed")
_RECORD_KIND = constant("FaultRecord.observation.kind")
_RECORD_PEER = constant("FaultRecord.observation.peer")
_RECORD_EXPECTED = constant("FaultRecord.observation.expected")
_RECORD_SEEN = constant("FaultRecord.observation.seen")
_RECORD_CALL = constant("FaultRecord.call")


@jit
def alarm_of(state: tl.tensor) -> tl.tensor:
    return load_acquire(at32(state + _ALARM))


@jit
def timeout_of(state: tl.tensor) -> tl.tensor:
    """In nanoseconds."""
    return load_acquire(at64(state + _TIMEOUT)).to(tl.uint64)


@jit
def abort_flag_of(state: tl.tensor) -> tl.tensor:
    """It lies across the PCIe bus, where atomics are not to be had, so threads may differ on it."""
    return tl.load(at32(tl.load(at64(state + _HOST)) + _HOST_ABORT), volatile=True)


@jit
def _copy_words(target: tl.tensor, source: tl.tensor, size: tl.constexpr) -> None:
    for word in range(size // 4):
        tl.store(at32(target) + word, tl.load(at32(source) + word, volatile=True))


@jit
def _claim(state: tl.tensor, status: tl.tensor) -> tl.tensor:
    return tl.atomic_cas(at32(state + _STATUS), 0, tl.cast(status, tl.int32), scope="gpu") == 0


@jit
def _describe(state: tl.tensor, status: tl.tensor, rank: tl.tensor, kind: tl.tensor, relayed: tl.tensor) -> None:
    record = state + _RECORD
    tl.store(at32(record + _RECORD_STATUS), status)
    tl.store(at32(record + _RECORD_RANK), rank)
    tl.store(at8(record + _RECORD_KIND), kind)
    tl.store(at8(record + _RECORD_RELAYED), relayed)
    tl.store(at64(record + _RECORD_CALL), -1)


@jit
def _publish(state: tl.tensor) -> None:
    store_release(at32(state + _RECORDED), 1)
    host = tl.load(at64(state + _HOST))
    _copy_words(host + _HOST_RECORD, state + _RECORD, _RECORD_BYTES)
    quiet()
    tl.store(at32(host + _HOST_RECORDED), 1)
    for index in range(bound(load_acquire(at32(state + _PEER_COUNT)))):
        peer = load_acquire(at64(state + _PEERS) + index)
        if peer != 0:  # noqa: SIM102, since Triton's `and` evaluates both sides.
            if tl.load(at32(peer + _IS_DEVICE_RECORD)) == 0:
                store_release(at32(peer + _ALARM), 1)


@jit_out_of_line
def record_fault(
    state: tl.tensor,
    status: tl.tensor,
    rank: tl.tensor,
    kind: tl.constexpr,
    peer: tl.tensor,
    expected: tl.tensor,
    seen: tl.tensor,
) -> None:
    """For a cause that was found here."""
    if _claim(state, status):
        _describe(state, status, rank, kind, 0)
        tl.store(at32(state + _RECORD + _RECORD_PEER), peer)
        tl.store(at64(state + _RECORD + _RECORD_EXPECTED), expected)
        tl.store(at64(state + _RECORD + _RECORD_SEEN), seen)
        _publish(state)
    store_release(at32(state + _ALARM), 1)


@jit_out_of_line
def adopt_fault(state: tl.tensor, alarm: tl.tensor) -> None:
    """For a raised alarm: takes over the cause that a peer has recorded."""
    if _claim(state, PEER_FAILED):
        host_failed = alarm >= _HOST_ALARM - 1
        if host_failed:
            _describe(state, ABORTED, alarm - _HOST_ALARM, _KIND_HOST, 1)
        elif alarm >= _CLOSED_ALARM:
            _describe(state, ABORTED, alarm - _CLOSED_ALARM, _KIND_CLOSED, 0)
        else:
            _describe(state, PEER_FAILED, -1, 0, 1)
        lacks_record = alarm < _CLOSED_ALARM
        for index in range(bound(load_acquire(at32(state + _PEER_COUNT)))):
            peer = load_acquire(at64(state + _PEERS) + index)
            if peer != 0:
                if load_acquire(at32(peer + _HAS_CAUSE)) != 0:
                    _copy_words(tl.load(at64(state + _HOST)) + _HOST_CAUSE, peer + _CAUSE, _CAUSE_BYTES)
                if lacks_record & (load_acquire(at32(peer + _RECORDED)) != 0):
                    _copy_words(state + _RECORD, peer + _RECORD, _RECORD_BYTES)
                    tl.store(at8(state + _RECORD + _RECORD_RELAYED), tl.load(at32(peer + _IS_DEVICE_RECORD)) == 0)
                    lacks_record = tl.load(at32(peer + _RECORD + _RECORD_STATUS), volatile=True) == PEER_FAILED
        _publish(state)
