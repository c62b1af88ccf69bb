# SPDX-License-Identifier: MIT
"""The process group that `init_process_group("mscclpp")` makes. Its methods have the names that torch calls."""

from __future__ import annotations

import dataclasses
import threading
import warnings
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, NoReturn

import torch
import torch.distributed as dist

from .. import _native, _start, _torch_entry
from .._backend import backend
from ..collectives import Collectives
from ..errors import Error, ErrorCode
from . import _callers
from ._call import Call, Tensors, only
from ._work import EmulatorRunner, GpuRunner, Launch, Work

_ID_KEY = "mscclpp/unique_id"


@dataclasses.dataclass(frozen=True)
class Options:
    """For the `pg_options` of init_process_group and new_group. Zero means the setting of that name, or the default."""

    max_blocks: int = 0
    scratch_bytes: int = 0


class ProcessGroup(dist.ProcessGroup):  # type: ignore[misc]
    """`opts` is the options object of each call. Without one, a call sums, has the root 0, and does not block."""

    supports_splitting = False
    supports_coalescing = True

    def __init__(self, comm: Collectives, store: dist.Store) -> None:
        super().__init__(comm.rank, comm.size)
        self.comm = comm
        self._store = store
        on_gpu = backend() == "cuda"
        self._device = torch.device("cuda", comm.device) if on_gpu else torch.device("cpu")
        self._runner = GpuRunner(comm) if on_gpu else EmulatorRunner(comm)
        self._lock = threading.RLock()  # Autograd makes calls from threads of its own.
        self._name = self._description = ""
        self._coalesced: list[tuple[Launch, Tensors]] | None = None
        #: The batch_isend_irecv that was started last, and its work once for each entry that torch has yet to issue.
        self._batch: tuple[object, list[Work]] = (None, [])

    def allreduce(self, tensors: Tensors, opts: Any = None) -> Work:
        tensor, op = only(tensors, "tensors"), _op(opts)
        return self._run(lambda call: call.all_reduce(tensor, op), tensors, opts)

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Work:
        return self._run(_for_each(lambda call, tensor: call.all_reduce(tensor, _op(opts)), tensors), tensors, opts)

    def reduce(self, tensors: Tensors, opts: Any = None) -> Work:
        tensor = only(tensors, "tensors")
        return self._run(lambda call: call.reduce(tensor, tensor, _root(opts), _op(opts)), tensors, opts)

    def broadcast(self, tensors: Tensors, opts: Any = None) -> Work:
        tensor = only(tensors, "tensors")
        return self._run(lambda call: call.broadcast(tensor, _root(opts)), tensors, opts)

    def allgather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        outs, tensor = only(outputs, "output_tensors"), only(inputs, "input_tensors")
        return self._run(lambda call: call.all_gather(outs, tensor), outs, opts)

    def allgather_coalesced(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        by_input = list(zip(*outputs, strict=True))
        return self._run(_for_each(Call.all_gather, by_input, inputs), [out for outs in outputs for out in outs], opts)

    def _allgather_base(self, output: torch.Tensor, input: torch.Tensor, opts: Any = None) -> Work:
        return self._run(lambda call: call.all_gather_flat(output, input), [output], opts)

    def allgather_into_tensor_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        return self._run(_for_each(Call.all_gather_flat, outputs, inputs), outputs, opts)

    def reduce_scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Any = None) -> Work:
        out, tensors = only(outputs, "output_tensors"), only(inputs, "input_tensors")
        return self._run(lambda call: call.reduce_scatter(out, tensors, _op(opts)), outputs, opts)

    def _reduce_scatter_base(self, output: torch.Tensor, input: torch.Tensor, opts: Any = None) -> Work:
        return self._run(lambda call: call.reduce_scatter_flat(output, input, _op(opts)), [output], opts)

    def reduce_scatter_tensor_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        launch = _for_each(lambda call, out, tensor: call.reduce_scatter_flat(out, tensor, _op(opts)), outputs, inputs)
        return self._run(launch, outputs, opts)

    def gather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        tensor = only(inputs, "input_tensors")
        return self._run(lambda call: call.gather(outputs, tensor, _root(opts)), outputs[0] if outputs else [], opts)

    def scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Any = None) -> Work:
        out = only(outputs, "output_tensors")
        return self._run(lambda call: call.scatter(out, inputs, _root(opts)), outputs, opts)

    def alltoall_base(
        self, output: torch.Tensor, input: torch.Tensor, recv_rows: list[int], send_rows: list[int], opts: Any = None
    ) -> Work:
        return self._run(lambda call: call.all_to_all_rows(output, input, recv_rows, send_rows), [output], opts)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        return self._run(lambda call: call.all_to_all(outputs, inputs), outputs, opts)

    def barrier(self, opts: Any = None) -> Work:
        with self._lock:
            return self._runner.run(Call.barrier, [], blocking=False, holds_host=True)

    def send(self, tensors: Tensors, peer: int, tag: int = 0) -> Work:
        """As with NCCL, transfers pair up in order, whatever their tags."""
        return self._transfer(Call.send, only(tensors, "tensors"), peer)

    def recv(self, tensors: Tensors, peer: int, tag: int = 0) -> Work:
        return self._transfer(Call.recv, only(tensors, "tensors"), peer)

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> NoReturn:
        raise ValueError("src must be given: the mscclpp backend cannot receive from any rank")

    def _start_coalescing(self, device: torch.device) -> None:
        self._coalesced = []

    def _end_coalescing(self, device: torch.device) -> Work:
        calls, self._coalesced = self._coalesced or [], None
        results = [result for _, its_results in calls for result in its_results]
        return self._run(_for_each(lambda call, launch: launch(call), [launch for launch, _ in calls]), results, None)

    def set_timeout(self, timeout: timedelta) -> None:
        self.comm.set_timeout(timeout.total_seconds())

    def abort(self) -> None:
        self.comm.abort()
        self.comm.close()

    def shutdown(self) -> None:
        """No later call would report a fault of the last ones, so this does."""
        try:
            self._runner.run(lambda _: None, [], blocking=False, holds_host=True).wait()
        except Error as error:
            warnings.warn(f"the process group had failed: {error}", RuntimeWarning, stacklevel=3)
        self.comm.close()

    def name(self) -> str:
        return _torch_entry.NAME

    _get_backend_name = getBackendName = name

    def get_group_store(self) -> dist.Store:
        return self._store

    # torch keeps the following in the C++ backends of a group, of which this one has none.

    def _get_backend(self, device: torch.device) -> ProcessGroup:
        return self

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device(self._device.type)]

    def _set_group_name(self, name: str) -> None:
        self._name = name

    def _set_group_desc(self, description: str) -> None:
        self._description = description

    def getGroupName(self) -> str:
        return self._name

    def getGroupDesc(self) -> str:
        return self._description

    group_name = property(getGroupName)
    group_desc = property(getGroupDesc)

    def _run(self, launch: Launch, results: Tensors, opts: Any) -> Work:
        with self._lock:
            if self._coalesced is not None:
                self._coalesced.append((launch, results))
                return Work(self.comm, results)
            return self._runner.run(launch, results, blocking=opts is not None and not opts.asyncOp)

    def _transfer(self, transfer: Callable[[Call, torch.Tensor, int], None], tensor: torch.Tensor, peer: int) -> Work:
        batch = _callers.current_batch()
        if batch is None:
            return self._run(lambda call: transfer(call, tensor, peer), [tensor], None)
        if batch is not self._batch[0]:
            work = self._run(_for_each(_transfer_entry, batch), [entry.tensor for entry in batch], None)
            self._batch = (batch, [work] * len(batch))
        works = self._batch[1]
        if len(works) == 1:
            self._batch = (None, [])
        return works.pop()


def _op(opts: Any) -> dist.ReduceOp:
    return dist.ReduceOp(dist.ReduceOp.SUM) if opts is None else opts.reduceOp


def _root(opts: Any) -> int:
    return 0 if opts is None else int(opts.rootRank)


def _transfer_entry(call: Call, entry: dist.P2POp) -> None:
    tensor = torch.view_as_real(entry.tensor) if entry.tensor.is_complex() else entry.tensor  # As isend does.
    (call.send if entry.op is dist.isend else call.recv)(tensor, entry.group_peer)


def _for_each(step: Callable[..., None], *lists: Sequence[Any]) -> Launch:
    """One group, with a step for each position of the lists."""
    if len({len(entries) for entries in lists}) != 1:
        raise ValueError(f"there are {len(lists[0])} outputs, but {len(lists[1])} inputs")

    def launch(call: Call) -> None:
        with call.comm.group():
            for arguments in zip(*lists, strict=True):
                step(call, *arguments)

    return launch


def communicator_of(group: dist.ProcessGroup | None = None) -> Collectives:
    """The communicator of a group of this backend, by default of the default group. It ends with the group."""
    group = dist.group.WORLD if group is None else group
    if not isinstance(group, ProcessGroup):
        raise TypeError("group must be a process group of the mscclpp backend; for another, use mscclpp.init(group)")
    return group.comm


def _seconds(timeout: timedelta) -> float:
    """MSCCLPP_TIMEOUT overrules torch's default, but not the user's choice."""
    settings = _native.env()
    return (
        settings.timeout if settings.timeout_is_set and timeout == dist.default_pg_timeout else timeout.total_seconds()
    )


def _meet(store: dist.Store, rank: int, size: int, seconds: float) -> _native.TcpBootstrap:
    if rank != 0:
        try:
            store.wait([_ID_KEY], timedelta(seconds=seconds))
        except RuntimeError as error:
            raise Error(f"rank {rank} waited in vain for rank 0 of the group: {error}", ErrorCode.Timeout) from None
        return _start.meet(store.get(_ID_KEY), rank, size, seconds)
    unique_id = _native.TcpBootstrap.create_unique_id()
    store.set(_ID_KEY, unique_id)
    try:
        return _start.meet(unique_id, rank, size, seconds)
    finally:
        store.delete_key(_ID_KEY)  # A later group may get the same name in the same store.


def create(given: Any, options: Options | None) -> ProcessGroup:
    """Collective. `given` holds the store, the ranks and the timeout."""
    if not isinstance(options, Options | None):
        raise TypeError(f"pg_options must be mscclpp.torch.Options, not {type(options).__name__}")
    seconds = _seconds(given.timeout)
    native_options = _start.options_of(seconds, **dataclasses.asdict(options or Options()))
    requested = _callers.requested_device()
    if requested is not None:
        device = _start.choose_device(requested.index)
    elif isinstance(dist.group.WORLD, ProcessGroup):
        device = dist.group.WORLD.comm.device
    else:
        device = _start.choose_device(None)
    bootstrap = _meet(given.store, given.group_rank, given.group_size, seconds)
    group = ProcessGroup(Collectives(_native.join(bootstrap, device, native_options)), given.store)
    if requested is not None:
        group.bound_device_id = requested
    return group
