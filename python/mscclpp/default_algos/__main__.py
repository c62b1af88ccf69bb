# SPDX-License-Identifier: MIT
"""Prints the plan of a ready-made program."""

import argparse
import inspect
from collections.abc import Sequence

from .. import default_algos
from ..language import AlgoSpec, AllGather, AllReduce, AllToAll, ReduceScatter
from ..language.utils import UINT64_MAX

COLLECTIVES = {each.name: each for each in (AllReduce, AllGather, ReduceScatter, AllToAll)}

# The options that only some programs take, by the name of their argument.
EXTRAS = {"thread_block_group_size": "--group-size", "unit": "--unit"}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m mscclpp.default_algos", description=__doc__)
    add = parser.add_argument
    add("program", choices=default_algos.__all__)
    add("--ranks", type=int, required=True, metavar="N")
    add("--ranks-per-host", type=int, metavar="N", help="default: all")
    add("--instances", type=int, default=1, metavar="N", help="copies that share the work; default: 1")
    add("--threads", type=int, default=512, metavar="N", help="of a block; default: 512")
    add("--in-place", action="store_true", help="default: separate input and output")
    add("--min-bytes", type=int, default=0, metavar="N", help="the smallest message that the plan takes")
    add("--max-bytes", type=int, default=UINT64_MAX, metavar="N", help="the largest")
    add("--name", help="of the plan; default: dsl_PROGRAM")
    add("--group-size", type=int, dest="thread_block_group_size", metavar="N", help="packets: blocks for each peer")
    add("--unit", type=int, metavar="BYTES", help="ring: what a pass moves of each part")
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    program = getattr(default_algos, options.program)
    extras = {name: getattr(options, name) for name in EXTRAS if getattr(options, name) is not None}
    for name in extras.keys() - inspect.signature(program).parameters.keys():
        parser.error(f"{options.program} takes no {EXTRAS[name]}")
    try:
        spec = AlgoSpec(
            name=options.name or f"dsl_{options.program}",
            collective=COLLECTIVES[options.program.partition("_")[0]](options.ranks, 1, options.in_place),
            nranks_per_node=options.ranks if options.ranks_per_host is None else options.ranks_per_host,
            world_size=options.ranks,
            in_place=options.in_place,
            instances=options.instances,
            protocol="Simple",
            num_threads_per_block=options.threads,
            min_message_size=options.min_bytes,
            max_message_size=options.max_bytes,
        )
        print(program(spec, **extras).to_json(indent=None))
    except ValueError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
