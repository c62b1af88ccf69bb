# SPDX-License-Identifier: MIT
"""The plan of the open program."""

from ._output import plan_text
from ._recording import open_recording

__all__ = ["JSON"]


def JSON() -> str:
    """The same as the open program's `to_json()`."""
    return plan_text(open_recording("JSON()"), indent=2)
