# SPDX-License-Identifier: MIT
"""The program of docs/plans.md. Prints its plan: python plan_program.py > plan.json"""

from mscclpp.language import AlgoSpec, AllReduce, CollectiveProgram, MemoryChannel, Rank


def make_spec(ranks: int) -> AlgoSpec:
    return AlgoSpec(
        name="my_allreduce",
        collective=AllReduce(ranks, chunk_factor=1, inplace=True),
        nranks_per_node=ranks,
        world_size=ranks,
        in_place=True,
        instances=2,
        protocol="Simple",
        num_threads_per_block=256,
    )


def meet(channels: list[MemoryChannel]) -> None:
    for channel in channels:
        channel.signal(tb=0)
    for channel in channels:
        channel.wait(tb=0)


def my_allreduce(spec: AlgoSpec) -> CollectiveProgram:
    with CollectiveProgram.from_spec(spec) as program:
        ranks = range(spec.world_size)
        buffers = [Rank(rank).get_input_buffer() for rank in ranks]
        for me in ranks:
            channels = [MemoryChannel(peer, me) for peer in ranks if peer != me]
            mine = buffers[me][me]
            meet(channels)  # Every input is ready.
            for channel in channels:
                channel.reduce(mine, [buffers[channel.dst_rank][me]], tb=0)
            for channel in channels:
                channel.put(buffers[channel.dst_rank][me], mine, tb=0)
            meet(channels)  # Every result has arrived.
    return program


if __name__ == "__main__":
    print(my_allreduce(make_spec(4)).to_json())
