# SPDX-License-Identifier: MIT
"""MSCCL++'s Python classes: bootstrap, CommGroup, buffers, semaphores and channels."""

import gc
import os
from pathlib import Path

import numpy as np
import pytest
from ranks import (
    address_of,
    assert_equal,
    emulator_only,
    needs,
    needs_buffers,
    on_ranks,
    use_own_device,
    wait_for_the_device,
)

import mscclpp

pytestmark = needs_buffers


def connect(transport):
    use_own_device()
    group = mscclpp.CommGroup()
    peer = 1 - group.my_rank
    return group, peer, group.make_connection([peer], transport)


@on_ranks(3)
def test_a_group_at_an_address_passes_host_arrays():
    rank = int(os.environ["RANK"])
    group = mscclpp.CommGroup(interfaceIpPortTrio="lo:" + os.environ["MSCCLPP_COMM_ID"], rank=rank, size=3)
    assert (group.my_rank, group.nranks, group.nranks_per_node) == (rank, 3, 3)
    received = np.zeros(2)
    for tag in (7, 8):
        group.send(np.array([rank, 0.5]), (rank + 1) % 3, tag)
    group.recv(received, (rank - 1) % 3, 7)
    assert_equal(received, [(rank - 1) % 3, 0.5])
    with pytest.raises(ValueError, match=r"array has 8 bytes, but rank \d sent 16"):
        group.recv(received[:1], (rank - 1) % 3, 8)
    assert group.bootstrap.all_gather(b"\0" * rank) == [b"", b"\0", b"\0\0"]
    group.barrier()
    with pytest.raises(ValueError, match="need interfaceIpPortTrio"):
        mscclpp.CommGroup(rank=0, size=1)


@needs("torch")
@on_ranks(2)
def test_a_group_from_torch_and_a_buffer_as_a_tensor():
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    group = mscclpp.CommGroup(torch_group=dist.group.WORLD)
    assert (group.my_rank, group.nranks) == (dist.get_rank(), 2)
    buffer = mscclpp.RawGpuBuffer(24)
    flat = torch.from_dlpack(buffer.to_dlpack("torch.float16"))
    columns = torch.from_dlpack(buffer.to_dlpack("torch.float16", [3, 4], [1, 3]))
    assert flat.data_ptr() == buffer.data()
    del buffer
    flat.copy_(torch.arange(12))
    assert_equal(columns, np.arange(12).reshape(4, 3).T)
    group.barrier()
    dist.destroy_process_group()


@on_ranks(1)
def test_buffers():
    fortran = mscclpp.GpuBuffer((2, 3), np.int32, order="F")
    gc.collect()
    assert fortran.strides == (4, 8)
    assert_equal(fortran + 1, np.ones((2, 3)))
    raw = mscclpp.RawGpuBuffer(100)
    assert raw.bytes() >= raw.nelems() == 100
    assert '"dltensor"' in repr(raw.to_dlpack("uint8", [raw.bytes()]))
    for shape, strides in [([raw.bytes() + 1], []), ([2], [raw.bytes()]), ([2], [-1]), ([2], [1, 1])]:
        with pytest.raises(ValueError, match=r"shape|strides"):
            raw.to_dlpack("uint8", shape, strides)


@on_ranks(2)
def test_kernels_use_the_channels_that_python_makes():
    swap = mscclpp.compile_native("swap", Path(__file__).with_name("swap.cu"))
    group, peer, connections = connect(mscclpp.Transport.CudaIpc)
    tensor, scratch = mscclpp.GpuBuffer(8, np.int32), mscclpp.GpuBuffer(8, np.int32)
    registered = group.register_local_memory(scratch, connections)
    service = mscclpp.ProxyService()
    service.start_proxy(True)
    over_tcp = group.make_connection([peer], {peer: mscclpp.EndpointConfig(mscclpp.Transport.Ethernet)})
    cases = [
        (swap.by_memory, tensor, group.make_memory_channels(tensor, connections)),
        (swap.by_memory, scratch, group.make_memory_channels_with_scratch(tensor, registered, connections)),
        (swap.by_port, tensor, group.make_port_channels(service, tensor, connections)),
        (swap.by_port, scratch, group.make_port_channels_with_scratch(service, tensor, registered, connections)),
        (swap.by_port, tensor, group.make_port_channels(service, tensor, over_tcp)),
    ]
    for case, (kernel, inbox, channels) in enumerate(cases, 1):
        tensor[:4] = 10 * case + group.my_rank
        wait_for_the_device()
        group.barrier()
        kernel(channels[peer].device_handle().raw, 16)
        group.communicator.check_error()
        assert_equal(inbox[4:], [10 * case + peer] * 4)
    group.barrier()
    service.stop_proxy()


@on_ranks(2)
def test_the_host_writes_and_signals():
    group, peer, connections = connect(mscclpp.Transport.CudaIpc)
    tensor = mscclpp.GpuBuffer(2, np.int64)
    tensor[0] = 5 + group.my_rank
    wait_for_the_device()
    memories = group.register_tensor_with_connections(tensor, connections)
    assert memories[group.my_rank].data() == address_of(tensor)
    semaphore = mscclpp.Host2HostSemaphore(group.make_semaphores(connections)[peer])
    connections[peer].write(memories[peer], 8, memories[group.my_rank], 0, 8)
    semaphore.signal()
    semaphore.wait()
    assert not semaphore.poll()
    assert tensor[1] == 5 + peer
    with pytest.raises(mscclpp.Error):
        connections[peer].write(memories[peer], 9, memories[group.my_rank], 0, 8)
    group.barrier()


@emulator_only
@on_ranks(2)
def test_a_switch_binds_a_buffer():
    group, _, _ = connect(mscclpp.Transport.CudaIpc)
    assert mscclpp.is_nvls_supported()
    buffer = mscclpp.RawGpuBuffer(1024)
    switch = group.make_connection([0, 1], mscclpp.Transport.CudaIpc, use_switch=True)
    assert switch.bind_allocated_memory(buffer.data(), buffer.bytes()).get_device_ptr() == buffer.data()
    group.barrier()
