# SPDX-License-Identifier: MIT
"""An MLP whose hidden units are shared among the ranks: torchrun --nproc-per-node 4 tensor_parallel_mlp.py

Each rank holds some tokens. The layer gathers them, applies this rank's units, and scatters the sums, all in one
compiled graph.
"""

import torch

import mscclpp
import mscclpp.torch

WIDTH, UNITS_PER_RANK, TOKENS_PER_RANK = 64, 128, 8


def mlp(tokens: torch.Tensor, up: torch.Tensor, down: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.gelu(tokens @ up.T) @ down


def parallel_mlp(comm: mscclpp.Collectives, tokens: torch.Tensor, up: torch.Tensor, down: torch.Tensor) -> torch.Tensor:
    return mscclpp.torch.reduce_scatter(comm, mlp(mscclpp.torch.all_gather(comm, tokens), up, down))


def main() -> None:
    with mscclpp.init() as comm:
        on_gpu = mscclpp.backend() == "cuda"
        device = torch.device("cuda", comm.device) if on_gpu else torch.device("cpu")
        torch.manual_seed(0)  # Every rank makes the whole layer, to compare with.
        rows = (TOKENS_PER_RANK, UNITS_PER_RANK, UNITS_PER_RANK)
        whole = [(torch.randn(comm.size * count, WIDTH) / 8).to(device).requires_grad_() for count in rows]
        own = [tensor.detach().chunk(comm.size)[comm.rank].clone().requires_grad_() for tensor in whole]

        compiled = torch.compile(parallel_mlp, fullgraph=True, backend="inductor" if on_gpu else "aot_eager")
        output = compiled(comm, *own)
        output.square().sum().backward()
        comm.synchronize()

        expected = mlp(*whole)
        expected.square().sum().backward()
        torch.testing.assert_close(output, expected.chunk(comm.size)[comm.rank])
        for part, tensor in zip(own, whole, strict=True):
            torch.testing.assert_close(part.grad, tensor.grad.chunk(comm.size)[comm.rank])
        print(f"rank {comm.rank}: the output and the gradients are those of the whole layer")


if __name__ == "__main__":
    main()
