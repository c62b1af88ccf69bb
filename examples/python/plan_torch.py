# SPDX-License-Identifier: MIT
"""Runs the program of docs/plans.md on a tensor: torchrun --nproc-per-node 4 plan_torch.py"""

import torch
from plan_program import make_spec, my_allreduce

import mscclpp


def main() -> None:
    with mscclpp.init() as comm:
        mscclpp.set_device(comm.device)
        algorithm = mscclpp.compile(my_allreduce, make_spec(comm.size), comm.rank)

        on_gpu = mscclpp.backend() == "cuda"
        tensor = torch.full((comm.size, 1024), comm.rank + 1.0, device="cuda" if on_gpu else "cpu")
        status = algorithm.execute(
            comm.communicator,
            tensor.data_ptr(),
            tensor.data_ptr(),
            tensor.nbytes,
            tensor.nbytes,
            mscclpp.utils.torch_dtype_to_mscclpp_dtype(tensor.dtype),
            stream=torch.cuda.current_stream().cuda_stream if on_gpu else 0,
        )
        if status != 0:
            raise RuntimeError("the plan refused the call; MSCCLPP_LOG_LEVEL=WARN shows why")
        comm.synchronize()
        print(f"rank {comm.rank}: {tensor.unique().tolist()}")


if __name__ == "__main__":
    main()
