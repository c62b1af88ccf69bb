# SPDX-License-Identifier: MIT
"""Finds the memory of each library's arrays, without importing any of those libraries.

Every call passes through here, and a small collective takes a few microseconds, so the usual path is kept short.
"""

import sys
from collections.abc import Callable
from typing import Any

from ._backend import backend
from ._dtypes import ElementType, element_type

#: A torch, CuPy, JAX or NumPy array.
Tensor = Any
HOST = -1


class View:
    """A dense array in row-major order."""

    __slots__ = ("address", "array", "count", "device", "stream", "type")

    def __init__(
        self, array: Tensor, address: int, count: int, element: ElementType, device: int, stream: int | None
    ) -> None:
        self.array = array
        self.address = address
        #: Of native elements.
        self.count = count * (element.moved_as or 1)
        self.type = element
        self.device = device
        #: The current stream of the array's library. None if it has none, and a call must therefore wait for its end.
        self.stream = stream

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    @property
    def bytes(self) -> int:
        return self.count * (1 if self.type.moved_as else self.type.bytes)


def _not_dense(argument: str) -> ValueError:
    return ValueError(f"{argument} is not contiguous in row-major order; pass a contiguous copy")


def _read_only(argument: str) -> ValueError:
    return ValueError(f"{argument} is read-only, but it would be written to")


def _of_torch(tensor: Tensor, argument: str, written: bool) -> View:
    torch = sys.modules["torch"]
    if tensor.layout is not torch.strided or tensor.is_nested or not tensor.is_contiguous():
        raise _not_dense(argument)
    element = element_type(tensor.dtype, argument)
    if tensor.is_neg() or (element.moved_as and tensor.is_conj()):
        raise ValueError(f"{argument} is a lazily conjugated or negated view; resolve it first")
    if tensor.is_cuda:
        device = tensor.get_device()
        stream = torch._C._cuda_getCurrentRawStream(device)  # current_stream() takes as long as a launch.
    elif tensor.is_cpu:
        device, stream = HOST, None
    else:
        raise ValueError(f"{argument} is on the device {tensor.device}, which is neither a GPU nor the CPU")
    address, count = tensor.data_ptr(), tensor.numel()
    if count and not address:
        raise ValueError(f"{argument} is a {type(tensor).__name__} without memory of its own; pass a plain tensor")
    if written:  # A backward pass that needs the old values then raises.
        torch._C._increment_version((tensor,))
    return View(tensor, address, count, element, device, stream)


def _of_numpy(array: Tensor, argument: str, written: bool) -> View:
    if not array.flags.c_contiguous:
        raise _not_dense(argument)
    if written and not array.flags.writeable:
        raise _read_only(argument)
    return View(array, array.ctypes.data, array.size, element_type(array.dtype, argument), HOST, None)


def _of_cupy(array: Tensor, argument: str, _written: bool) -> View:
    if not array.flags.c_contiguous:
        raise _not_dense(argument)
    device = array.device.id
    stream = sys.modules["cupy"].cuda.get_current_stream(device).ptr
    return View(array, array.data.ptr, array.size, element_type(array.dtype, argument), device, stream)


def _of_jax(array: Tensor, argument: str, written: bool) -> View:
    if written:
        raise _read_only(argument)
    if len(array.devices()) != 1:
        raise ValueError(f"{argument} is spread over several devices")
    if tuple(array.format.layout.major_to_minor) != tuple(range(array.ndim)):
        raise _not_dense(argument)
    (device,) = array.devices()
    index = HOST if device.platform == "cpu" else device.local_hardware_id
    address = array.block_until_ready().unsafe_buffer_pointer()
    return View(array, address, array.size, element_type(array.dtype, argument), index, None)


_Reader = Callable[[Tensor, str, bool], View]
_LIBRARIES: list[tuple[str, str, _Reader]] = [
    ("torch", "Tensor", _of_torch),
    ("numpy", "ndarray", _of_numpy),
    ("cupy", "ndarray", _of_cupy),
    ("jax", "Array", _of_jax),
]
_readers: dict[type, _Reader] = {}


def _find_reader(tensor: Tensor, argument: str) -> _Reader:
    for module, name, read in _LIBRARIES:
        if isinstance(tensor, getattr(sys.modules.get(module), name, ())):
            return _readers.setdefault(type(tensor), read)
    raise TypeError(f"{argument} must be a torch, CuPy, JAX or NumPy array, not {type(tensor).__name__}")


def any_view_of(tensor: Tensor, argument: str, written: bool = False) -> View:
    return (_readers.get(type(tensor)) or _find_reader(tensor, argument))(tensor, argument, written)


def place_of_arrays(device: int) -> int:
    """Where the arrays are that the kernels of `device` can use."""
    return device if backend() == "cuda" else HOST


def view_of(tensor: Tensor, argument: str, place: int, written: bool = False) -> View:
    """Raises, naming `argument`, unless kernels can use the tensor as it is."""
    view = any_view_of(tensor, argument, written)
    if view.device != place:
        its = "the CPU" if view.device == HOST else f"GPU {view.device}"
        own = "the emulator, which takes arrays on the CPU" if place == HOST else f"GPU {place}"
        if HOST not in (place, view.device):
            own += "; choose its GPU at the start, by init(device=) or init_process_group(device_id=)"
        raise ValueError(f"{argument} is on {its}, but the communicator is on {own}")
    if view.address % view.type.bytes and not view.type.moved_as:
        raise ValueError(f"{argument} is not aligned to its elements")
    return view


def new_view(like: View, shape: tuple[int, ...]) -> View:
    """Of a new array, of the same library, type and device."""
    array, read = like.array, _find_reader(like.array, "tensor")
    if read is _of_torch:
        made = array.new_empty(shape)
    elif read is _of_numpy:
        made = sys.modules["numpy"].empty(shape, array.dtype)
    elif read is _of_cupy:
        with array.device:
            made = sys.modules["cupy"].empty(shape, array.dtype)
    else:  # Nobody else has seen the copy, so it may still be written.
        made = sys.modules["jax"].numpy.zeros_like(array, shape=shape, device=array.device).copy()
    return read(made, "out", False)


def view_in_place(tensor: Tensor, argument: str, place: int) -> tuple[View, View]:
    """The source and the target of a call in place. JAX's arrays never change, so there the target is a new one."""
    if (_readers.get(type(tensor)) or _find_reader(tensor, argument)) is _of_jax:
        source = view_of(tensor, argument, place)
        return source, new_view(source, source.shape)
    view = view_of(tensor, argument, place, True)
    return view, view


def current_streams(device: int) -> list[int]:
    """For calls without a tensor: torch's current stream if torch uses the GPU, and CuPy's if it is imported."""
    streams = []
    if backend() == "cuda":
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            streams.append(torch.cuda.current_stream(device).cuda_stream)
        if cupy := sys.modules.get("cupy"):
            streams.append(cupy.cuda.get_current_stream(device).ptr)
    return streams
