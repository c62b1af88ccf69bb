# SPDX-License-Identifier: MIT
"""Passes tiles round a ring inside one Triton kernel: torchrun --nproc-per-node 4 triton_put_with_signal.py

On the emulator, set TRITON_INTERPRET=1.
"""

import torch
import triton
import triton.language as tl

import mscclpp
import mscclpp.triton as mt

TILES, TILE = 4, 1024


@triton.jit(do_not_specialize=["step"])  # type: ignore[misc]
def add_left_neighbour(
    data: tl.tensor,
    inbox: tl.tensor,
    flags: tl.tensor,
    signals: tl.tensor,
    x: tl.tensor,
    step: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    """Each program sends its tile to the right, waits for the same tile from the left, and adds that."""
    tile = tl.program_id(0)
    right = (mt.rank(data) + 1) % mt.size(data)
    left = (mt.rank(data) + mt.size(data) - 1) % mt.size(data)
    own, slot = x + tile * TILE, inbox + tile * TILE
    arrived, was_read = signals + 2 * tile, signals + 2 * tile + 1

    if mt.wait_until(flags, was_read, mt.GE, step - 1, right):  # The right neighbour's slot is free again.
        mt.put(data, slot, own, TILE, right)
        mt.signal_op(flags, arrived, step, mt.SET, right)
    if mt.wait_until(flags, arrived, mt.GE, step, left):
        lanes = tl.arange(0, TILE)
        tl.store(own + lanes, tl.load(own + lanes) + tl.load(slot + lanes))
        mt.signal_op(flags, was_read, 1, mt.ADD, left)


def main() -> None:
    with mscclpp.init() as comm:
        if mscclpp.backend() == "cuda":
            torch.cuda.set_device(comm.device)
        data, flags = comm.window(TILES * TILE, torch.float32), comm.window(2 * TILES, torch.int64)
        inbox = torch.from_dlpack(data)
        windows = (mt.handle(data), inbox, mt.handle(flags), torch.from_dlpack(flags))
        x = torch.full_like(inbox, comm.rank + 1.0)
        for step in (1, 2, 3):
            add_left_neighbour[(TILES,)](*windows, x, step, TILE)
        comm.synchronize()
        print(f"rank {comm.rank}: {x.unique().tolist()}")


if __name__ == "__main__":
    main()
