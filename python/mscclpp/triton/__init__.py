# SPDX-License-Identifier: MIT
"""Puts, gets, signals and waits on windows, for use inside Triton kernels. See docs/triton.md."""

from ._arch import fence, quiet
from ._signals import ADD, EQ, GE, GT, LE, LT, NE, SET, signal_op, wait_until
from ._windows import get, handle, put, rank, remote, size

__all__ = [
    "ADD",
    "EQ",
    "GE",
    "GT",
    "LE",
    "LT",
    "NE",
    "SET",
    "fence",
    "get",
    "handle",
    "put",
    "quiet",
    "rank",
    "remote",
    "signal_op",
    "size",
    "wait_until",
]
