# SPDX-License-Identifier: MIT
"""Times eager allreduces from PyTorch: torchrun --nproc-per-node 4 torch_all_reduce.py [BYTES...]

A figure is the slowest rank's wall time for each call of a long run, as the median of rounds. The rounds of the ways
alternate, so that a drift of the machine meets all alike. NCCL is the one that torch has loaded.
"""

import statistics
import sys
import time
from collections.abc import Callable

import torch
import torch.distributed as dist

import mscclpp
import mscclpp.torch

CALLS, ROUNDS = 2000, 7
Way = Callable[[torch.Tensor], object]


def microseconds(way: Way, tensor: torch.Tensor) -> float:
    dist.barrier()
    start = time.perf_counter()
    for _ in range(CALLS):
        way(tensor)
    torch.cuda.synchronize()
    slowest = torch.tensor((time.perf_counter() - start) / CALLS * 1e6, device=tensor.device)
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return float(slowest)


def main() -> None:
    dist.init_process_group("mscclpp")
    comm = mscclpp.torch.communicator_of()
    torch.cuda.set_device(comm.device)
    nccl = dist.new_group(backend="nccl")
    ways: dict[str, Way] = {
        "dist.all_reduce on NCCL": lambda tensor: dist.all_reduce(tensor, group=nccl),
        "dist.all_reduce on mscclpp": lambda tensor: dist.all_reduce(tensor),
        "comm.all_reduce": lambda tensor: comm.all_reduce(tensor),
    }
    for size in map(int, sys.argv[1:] or ["16384"]):
        tensor = torch.empty(size // 2, dtype=torch.bfloat16, device="cuda")
        times: dict[str, list[float]] = {name: [] for name in ways}
        for _ in range(ROUNDS):
            for name, way in ways.items():
                way(tensor.fill_(1))
                if not (tensor == comm.size).all():
                    raise RuntimeError(f"{name} gave a wrong sum")
                times[name].append(microseconds(way, tensor.normal_()))
        baseline = statistics.median(next(iter(times.values())))
        for name, rounds in times.items() if comm.rank == 0 else ():
            median = statistics.median(rounds)
            spread = f"({min(rounds):.2f} to {max(rounds):.2f})"
            print(f"{size:>9} B  {name:27} {median:7.2f} us {spread}  {baseline / median:.2f}x")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
