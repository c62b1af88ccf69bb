# SPDX-License-Identifier: MIT
"""The description of an algorithm that `mscclpp.compile` hands to a program."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .._checks import checked_int
from ._model import MOST_BLOCKS, ReplicationPolicy, checked_member
from .collectives import Collective

__all__ = ["AlgoSpec", "ReplicationPolicy"]

UINT64_MAX = 2**64 - 1


@dataclass(frozen=True)
class AlgoSpec:
    """A `CollectiveProgram`'s arguments, the job that it is for, and tags for selectors."""

    name: str
    collective: Collective
    nranks_per_node: int
    world_size: int
    in_place: bool
    instances: int
    protocol: str
    instr_fusion: bool = True
    auto_sync: bool = True
    replication_policy: ReplicationPolicy = ReplicationPolicy.interleaved
    reuse_resources: bool = False
    num_threads_per_block: int = 1024
    use_double_scratch_buffer: bool = False
    buffer_alignment: int = 16
    min_message_size: int = 0
    max_message_size: int = UINT64_MAX
    tags: Mapping[str, int] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise ValueError(f"name is {self.name!r}, but must be a string that is not empty")
        if not isinstance(self.collective, Collective):
            raise TypeError(f"collective must be an object such as AllReduce(8, 1, True), not {self.collective!r}")
        if self.protocol not in ("Simple", "LL"):
            raise ValueError(f"protocol is {self.protocol!r}, but must be 'Simple' or 'LL'")
        self._check_numbers()
        self._check_against_collective()
        policy = checked_member(ReplicationPolicy, self.replication_policy, "replication_policy")
        object.__setattr__(self, "replication_policy", policy)
        has_parts = self.collective.name in ("allgather", "reducescatter", "alltoall")
        if policy is ReplicationPolicy.none and self.instances > 1 and has_parts:
            raise ValueError(f"the instances of {self.collective.name} must be interleaved, or ranks' parts would move")
        if not isinstance(self.tags, Mapping) or not all(isinstance(tag, str) for tag in self.tags):
            raise TypeError(f"tags must map strings to integers, but is {self.tags!r}")
        tags = {tag: checked_int(value, f"the tag {tag!r}", 0, UINT64_MAX) for tag, value in self.tags.items()}
        object.__setattr__(self, "tags", tags)

    def _check_numbers(self) -> None:
        """Also turns NumPy's integers into Python's, which JSON needs."""
        for name, lowest, highest in (
            ("world_size", 1, UINT64_MAX),
            ("nranks_per_node", 1, UINT64_MAX),
            ("instances", 1, MOST_BLOCKS),
            ("num_threads_per_block", 1, 1024),
            ("buffer_alignment", 1, 2**20),
            ("min_message_size", 0, UINT64_MAX),
            ("max_message_size", 0, UINT64_MAX),
        ):
            object.__setattr__(self, name, checked_int(getattr(self, name), name, lowest, highest))
        for name in ("in_place", "instr_fusion", "auto_sync", "reuse_resources", "use_double_scratch_buffer"):
            object.__setattr__(self, name, bool(checked_int(getattr(self, name), name, 0, 1)))
        if self.min_message_size > self.max_message_size:
            raise ValueError(f"min_message_size {self.min_message_size} is above max_message_size")

    def _check_against_collective(self) -> None:
        if self.world_size != self.collective.num_ranks:
            raise ValueError(f"there are {self.world_size} ranks, but the collective has {self.collective.num_ranks}")
        if self.in_place != self.collective.inplace:
            raise ValueError(f"in_place is {self.in_place}, but the collective's inplace is {self.collective.inplace}")
