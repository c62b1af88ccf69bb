# SPDX-License-Identifier: MIT
"""Dumps from Python, read by a JSON parser that is not ours."""

import json
import pathlib
import tempfile
import threading

import pytest
from ranks import array, on_ranks

import mscclpp


@on_ranks(2)
def test_another_thread_dumps_a_stuck_call():
    side = mscclpp.init()
    comm = side.split(0)
    values = array([1, 2, 3])
    stuck = []

    def reduce_alone():
        comm.all_reduce(values)
        comm.synchronize()

    def watch(directory):
        while not stuck:
            dump = json.loads(pathlib.Path(comm.dump(directory)).read_text())
            if dump["waits"]:
                stuck.append(dump)
        comm.abort()

    with pytest.raises(mscclpp.Error, match="MSCCLPP_DUMP_DIR"):
        comm.dump()
    if comm.rank == 1:
        side.barrier()
        side.synchronize()
        return
    with tempfile.TemporaryDirectory() as directory:
        watcher = threading.Thread(target=watch, args=[pathlib.Path(directory) / "näme with spaces"])
        watcher.start()
        with pytest.raises(mscclpp.Error, match="aborted"):
            reduce_alone()
        watcher.join()
    side.barrier()
    side.synchronize()
    [entry] = stuck[0]["entries"]
    assert (entry["profiling_name"], entry["state"], entry["input_sizes"]) == ("mscclpp:allreduce", "started", [[3]])
    assert {wait["peer"] for wait in stuck[0]["waits"]} == {1}
