# SPDX-License-Identifier: MIT
"""Reads the forms in which torch passes a call's tensors, op and root."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

Tensors = Sequence[torch.Tensor]


def _unwrapped(tensor: torch.Tensor) -> torch.Tensor:
    """A functional collective's result stands for a tensor that the caller's stream has yet to wait for."""
    return tensor if type(tensor) is torch.Tensor or not hasattr(tensor, "trigger_wait") else tensor.trigger_wait()


def plain(tensors: Tensors) -> Tensors:
    return [_unwrapped(tensor) for tensor in tensors]


def _single(items: Sequence[Any], argument: str) -> Any:
    if len(items) != 1:
        raise ValueError(f"{argument} has {len(items)} entries, but a process drives one device and passes one")
    return items[0]


def only(tensors: Tensors | torch.Tensor, argument: str) -> torch.Tensor:
    return _unwrapped(_single(tensors, argument) if isinstance(tensors, list | tuple) else tensors)


def only_list(lists: Sequence[Any], argument: str) -> Tensors:
    """A list, or a list of one list."""
    return plain(_single(lists, argument) if lists and isinstance(lists[0], list | tuple) else lists)


def op_of(opts: Any, op: Any = None) -> dist.ReduceOp:
    """`opts` is the options, or in a short form the op, the root, or nothing."""
    if (found := getattr(opts, "reduceOp", None)) is not None:
        return found
    if op is None:
        op = dist.ReduceOp.SUM if opts is None or isinstance(opts, int) else opts
    return op if type(op) is dist.ReduceOp else dist.ReduceOp(op)


def root_of(opts: Any, root: int) -> int:
    return root if opts is None else int(getattr(opts, "rootRank", opts))
