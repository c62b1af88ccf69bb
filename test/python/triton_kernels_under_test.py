# SPDX-License-Identifier: MIT
"""The kernels of test_triton.py."""

import triton
import triton.language as tl

import mscclpp.triton as mt


@triton.jit(do_not_specialize=["count", "step", "peer"], do_not_specialize_on_alignment=["sent", "pushed", "pulled"])
def swap(data, shared, flags, signals, sent, pushed, pulled, count, room, step, peer):
    """`shared` is an inbox and an outbox. The signals say that both are full, and that the peer has read both."""
    own = mt.rank(data)
    mt.wait_until(flags, signals + 1, mt.EQ, step - 1, peer)
    mt.put(data, shared, sent, count, peer)
    mt.fence()
    mt.put(data, shared + room, sent, count, own)
    mt.quiet()
    mt.signal_op(flags, signals, step, mt.SET, peer)
    mt.wait_until(flags, signals, mt.EQ, step, peer)
    mt.get(data, pushed, shared, count, own)
    mt.get(data, pulled, shared + room, count, peer)
    mt.signal_op(flags, signals + 1, 1, mt.ADD, peer)


@triton.jit(do_not_specialize=["value", "op", "peer"])
def signal(flags, signals, value: tl.int64, op, peer):
    mt.signal_op(flags, signals, value, op, peer)


@triton.jit(do_not_specialize=["value", "peer"])
def wait(flags, signals, met, value, peer):
    tl.store(met, mt.wait_until(flags, signals + 1, mt.GE, value, peer))


@triton.jit(do_not_specialize=["first", "compare", "value", "step"])
def await_change(flags, signals, seen, first: tl.int64, compare, value: tl.int64, step):
    tl.store(signals, first)
    tl.atomic_xchg(mt.remote(flags, signals + 1, 1), step, sem="release", scope="sys")
    mt.wait_until(flags, signals, compare, value)
    tl.store(seen, tl.load(signals))


@triton.jit
def put(data, shared, source, count, peer):
    mt.put(data, shared, source, count, peer)
