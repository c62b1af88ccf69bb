# SPDX-License-Identifier: MIT
"""What is particular to torch's, CuPy's and JAX's arrays. Each test is skipped unless its library is installed."""

import numpy as np
import pytest
from ranks import ON_EMULATOR, array, assert_equal, gpu_only, needs, on_ranks

import mscclpp


@needs("torch")
@on_ranks(3)
def test_torch_tensors_on_a_torch_group():
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    group = dist.new_group([1, 2])
    if dist.get_rank() == 0:
        with pytest.raises(TypeError, match="torch_group must be a ProcessGroup that holds this rank"):
            mscclpp.init(group)
    else:
        comm = mscclpp.init(group)
        device = "cpu" if ON_EMULATOR else f"cuda:{comm.device}"
        for dtype in (torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2):
            tensor = torch.full((5, 3), comm.rank + 1.0, device=device).to(dtype)
            assert_equal(comm.all_reduce(tensor, dist.ReduceOp.SUM).float(), np.full((5, 3), 3))
        shared = torch.from_dlpack(comm.window(64, torch.bfloat16))
        assert shared.dtype == torch.bfloat16
        assert_equal(comm.all_reduce(shared.fill_(2), algorithm="allreduce_zero_copy").float(), [4] * 64)

        ones = torch.ones(4, device=device)
        loss = (torch.ones(4, device=device, requires_grad=True) * ones).sum()
        comm.all_reduce(ones, dist.ReduceOp(dist.ReduceOp.MAX))
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
        for bad in (ones[:1].expand(4), ones.to_sparse(), ones.to(torch.complex64).conj(), ones.to("meta")):
            with pytest.raises(ValueError, match=r"^tensor is "):
                comm.broadcast(bad, 0)
    dist.barrier()
    dist.destroy_process_group()


@needs("jax")
@on_ranks(2)
def test_jax_arrays_never_change_so_results_are_new_ones(comm):
    import jax.numpy as jnp

    tensor = jnp.arange(6, dtype=jnp.bfloat16).reshape(2, 3).T * (comm.rank + 1)
    before = np.array(tensor.tolist())
    total, gathered = comm.all_reduce(tensor), comm.all_gather(tensor[0])
    with comm.group():
        comm.send(tensor, 1 - comm.rank)
        received = comm.recv(tensor, 1 - comm.rank)
    assert isinstance(total, type(tensor))
    assert (total + 1).tolist() == [[1, 10], [4, 13], [7, 16]]
    assert gathered.tolist() == [[0, 3], [0, 6]]
    assert_equal((tensor + received).astype("float32"), total.tolist())
    assert_equal((tensor + 0).astype("float32"), before)
    with pytest.raises(ValueError, match="out is read-only"):
        comm.all_reduce(tensor, out=total)


@gpu_only
@needs("cupy")
@on_ranks(2)
def test_calls_follow_the_current_stream_of_each_library(comm):
    import cupy
    import torch

    torch.cuda.set_device(comm.device)
    stream = torch.cuda.Stream()
    for library, current in [(torch, torch.cuda.stream(stream)), (cupy, cupy.cuda.ExternalStream(stream.cuda_stream))]:
        tensor = library.from_dlpack(comm.window(1000, "float32"))
        with torch.cuda.stream(stream):
            torch.cuda._sleep(200_000_000)  # A call on another stream would overtake the addition.
        with current:
            tensor += comm.rank + 1
            gathered = comm.all_gather(comm.all_reduce(tensor))
            comm.synchronize()
        assert_equal(gathered, np.full((2, 1000), 3))
    with pytest.raises(ValueError, match="tensor is not contiguous"):
        comm.all_reduce(tensor[::2])
    with pytest.raises(ValueError, match="tensor is on the CPU"):
        comm.all_reduce(np.ones(1))


@needs("torch")
@on_ranks(2)
def test_torch_finds_the_backend_by_itself_and_others_are_unchanged():
    import torch.distributed as dist

    dist.init_process_group("cpu:gloo")
    assert dist.group.WORLD.name() == "gloo"
    group = dist.new_group(backend="mscclpp")
    assert_equal(mscclpp.init(group).all_reduce(array([1.0])), [2])
    dist.barrier()
    dist.destroy_process_group()
