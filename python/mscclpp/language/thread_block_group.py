# SPDX-License-Identifier: MIT
"""Blocks that share an operation."""

from collections.abc import Sequence

from ._model import checked_blocks

__all__ = ["ThreadBlockGroup"]


class ThreadBlockGroup:
    """Given as an operation's `tb_group`, the n-th block of the list takes the n-th slice of every operand."""

    def __init__(self, tb_list: Sequence[int]) -> None:
        self.tb_list = list(checked_blocks(tb_list, "tb_list"))

    def __len__(self) -> int:
        return len(self.tb_list)
