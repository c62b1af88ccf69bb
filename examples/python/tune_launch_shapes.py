# SPDX-License-Identifier: MIT
"""Finds the fastest algorithm and grid for an allreduce: torchrun --nproc-per-node 4 tune_launch_shapes.py [COUNT]"""

import contextlib
import itertools
import sys
import time
from collections.abc import Callable

import torch

import mscclpp
from mscclpp.collectives import Choice

ON_GPU = mscclpp.backend() == "cuda"
BLOCKS, THREADS, CALLS = ((1, 2, 4, 8, 16), (128, 256, 512), 50) if ON_GPU else ((1, 2), (32, 64), 2)


def prepare(comm: mscclpp.Collectives, tensor: torch.Tensor, choice: Choice) -> Callable[[], None]:
    """What makes CALLS calls. On a GPU that is a graph, so that the host's time does not count."""

    def calls() -> None:
        for _ in range(CALLS):
            comm.all_reduce(tensor, "average", **choice)

    comm.all_reduce(tensor, "average", **choice)  # A refusal comes here, on all ranks alike.
    if not ON_GPU:
        return calls
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        calls()
    replay: Callable[[], None] = graph.replay
    return replay


def microseconds(comm: mscclpp.Collectives, calls: Callable[[], None], device: torch.device) -> float:
    """The slowest rank's time for a call, so that all ranks pick the same."""
    calls()
    comm.synchronize()
    start = time.perf_counter()
    calls()
    comm.synchronize()
    own = torch.tensor((time.perf_counter() - start) / CALLS * 1e6, device=device)
    return float(comm.all_reduce(own, "max"))


def main() -> None:
    with mscclpp.init() as comm:
        device = torch.device("cuda", comm.device) if ON_GPU else torch.device("cpu")
        if ON_GPU:
            torch.cuda.set_device(device)
        tensor = torch.rand(int(sys.argv[1]) if len(sys.argv) > 1 else 8192, device=device)
        names = [name for name in comm.algorithms("allreduce") if name.startswith("allreduce_")]
        timings: list[tuple[float, Choice]] = []
        for name, blocks, threads in itertools.product(names, BLOCKS, THREADS):
            choice = Choice(algorithm=name, blocks=blocks, threads=threads)
            with contextlib.suppress(mscclpp.Error):
                timings.append((microseconds(comm, prepare(comm, tensor, choice), device), choice))
            comm.check_error()  # A fault, unlike a refusal, ends the search.
        fastest, best = min(timings, key=lambda timing: timing[0])
        print(f"{best} takes {fastest:.1f} us on {'the GPU' if ON_GPU else 'the emulator'}, of {len(timings)} tried")


if __name__ == "__main__":
    main()
