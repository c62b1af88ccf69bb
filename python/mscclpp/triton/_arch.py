# SPDX-License-Identifier: MIT
"""The PTX that Triton has no words for, each beside its twin for Triton's interpreter, and typed raw addresses.

A program's threads meet at a barrier in every scalar atomic, whose result they all get, whereas each makes a scalar
load for itself. So whatever may change, and decides a branch, is read by an atomic.
"""

import time
from collections.abc import Callable
from typing import TypeVar

import triton
import triton.language as tl
from triton.language.extra.cuda import globaltimer

F = TypeVar("F")
jit: Callable[[F], F] = triton.jit
jit_out_of_line: Callable[[F], F] = triton.jit(noinline=True)

if triton.knobs.runtime.interpret:

    def nanoseconds() -> tl.tensor:
        return tl.full([], time.monotonic_ns(), tl.int64)

    def _system_fence() -> None:
        """Its stores are ordered already, as those of an x86 processor are."""

    def bound(end: tl.tensor) -> tl.tensor:
        """For range(), which the interpreter cannot give a tensor under recent versions of NumPy."""
        return int(end.handle.data.item())

else:

    @jit
    def nanoseconds() -> tl.tensor:
        return globaltimer()

    @jit
    def _system_fence() -> None:
        tl.inline_asm_elementwise("fence.sc.sys; mov.u32 $0, 0;", "=r", [], tl.int32, is_pure=False, pack=1)

    @jit
    def bound(end: tl.tensor) -> tl.tensor:
        return end


@jit
def fence() -> None:
    """A peer that sees one of this program's later puts or stores also sees all its earlier ones."""
    tl.debug_barrier()
    _system_fence()


@jit
def quiet() -> None:
    """Returns once this program's earlier puts, stores and signals have taken effect at their peers."""
    _system_fence()
    tl.debug_barrier()


@jit
def at8(address: tl.tensor) -> tl.tensor:
    return address.to(tl.pointer_type(tl.int8))


@jit
def at32(address: tl.tensor) -> tl.tensor:
    return address.to(tl.pointer_type(tl.int32))


@jit
def at64(address: tl.tensor) -> tl.tensor:
    return address.to(tl.pointer_type(tl.int64))


@jit
def load_acquire(pointer: tl.tensor) -> tl.tensor:
    return tl.atomic_add(pointer, 0, sem="acquire", scope="sys")


@jit
def store_release(pointer: tl.tensor, value: tl.tensor) -> None:
    tl.atomic_xchg(pointer, value, sem="release", scope="sys")


@jit
def agree_on_highest(word: tl.tensor, value: tl.tensor) -> tl.tensor:
    """One value for all threads, of something that only rises and that each has read for itself."""
    tl.atomic_max(word, value, sem="relaxed", scope="gpu")
    return tl.atomic_max(word, value, sem="relaxed", scope="gpu")
