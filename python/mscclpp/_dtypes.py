# SPDX-License-Identifier: MIT
"""Element types, as torch, NumPy, CuPy and JAX name them."""

import functools
from collections.abc import Hashable
from typing import NamedTuple

from . import _native


class ElementType(NamedTuple):
    name: str
    bytes: int
    dlpack_code: int
    native: int
    #: For a type that kernels only move, the number of native elements in one of its own. Otherwise 0.
    moved_as: int


_REDUCED = {
    **{f"int{8 * size}": (size, 0) for size in (1, 4, 8)},
    **{f"uint{8 * size}": (size, 1) for size in (1, 4, 8)},
    **{f"float{8 * size}": (size, 2) for size in (2, 4, 8)},
    "bfloat16": (2, 4),
    "float8_e4m3fn": (1, 10),
    "float8_e5m2": (1, 12),
}
_MOVED = {
    "bool": (1, 6),
    "int16": (2, 0),
    "uint16": (2, 1),
    "complex64": (8, 5),
    "complex128": (16, 5),
    "float8_e4m3fnuz": (1, 11),
    "float8_e5m2fnuz": (1, 13),
    "float8_e8m0fnu": (1, 14),
    "float4_e2m1fn_x2": (1, 1),  # DLPack has no pair of them, so a window of this type holds bytes.
}


@functools.lru_cache(maxsize=128)
def element_type(dtype: Hashable, argument: str) -> ElementType:
    """Reads a library's dtype, a scalar class such as numpy.float32, or a name."""
    name = (dtype.__name__ if isinstance(dtype, type) else str(dtype)).removeprefix("torch.")
    name = {"float": "float64", "int": "int64", "complex": "complex128"}.get(name, name)  # As NumPy reads them.
    if name in _REDUCED:
        return ElementType(name, *_REDUCED[name], _native.parse_data_type(name), 0)
    if name in _MOVED:
        return ElementType(name, *_MOVED[name], _native.parse_data_type("uint8"), _MOVED[name][0])
    raise TypeError(f"{argument}: the type {name} is not supported; these are: {', '.join([*_REDUCED, *_MOVED])}")
