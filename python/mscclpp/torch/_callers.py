# SPDX-License-Identifier: MIT
"""What torch.distributed tells only backends that are written in C++, read from its calls that are in progress."""

import sys
from types import FrameType
from typing import Any

import torch
import torch.distributed as dist

_MOST_FRAMES = 6


def _argument_of_caller(function: str, argument: str) -> Any:
    frame: FrameType | None = sys._getframe(2)
    for _ in range(_MOST_FRAMES):
        if frame is None:
            break
        if frame.f_code.co_name == function and frame.f_globals is vars(dist.distributed_c10d):
            return frame.f_locals.get(argument)
        frame = frame.f_back
    return None


def requested_device() -> torch.device | None:
    """The `device_id` of the init_process_group or new_group that is making a group."""
    return _argument_of_caller("_new_process_group_helper", "device_id")


def current_batch() -> list[dist.P2POp] | None:
    """The list of the batch_isend_irecv that is issuing a send or a receive.

    It hands its entries to a Python backend one by one, but they must start together, or two ranks that first send
    to each other would both wait.
    """
    batch: list[dist.P2POp] | None = _argument_of_caller("batch_isend_irecv", "p2p_op_list")
    return batch
