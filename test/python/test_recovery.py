# SPDX-License-Identifier: MIT
"""Going on after a rank has died."""

import os
import signal

import pytest
from ranks import array, assert_equal, run_python

import mscclpp


def lose_rank_0():
    comm = mscclpp.init()
    values = array([1 << comm.rank])
    comm.barrier()
    comm.synchronize()
    if comm.rank == 0:
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(mscclpp.Error, match="rank 0 has died"):
        comm.all_reduce(array([1]))
        comm.synchronize()
    assert comm.roll_call() == mscclpp.RollCall(dead=[0], left=[], silent=[])

    comm.revoke()
    with pytest.raises(mscclpp.Error, match="revoked"):
        comm.barrier()
    with pytest.raises(ValueError, match="an excluded rank is 3"):
        comm.shrink([3])
    with comm:
        child = comm.shrink(comm.roll_call().dead)
    assert (child.rank, child.size) == (comm.rank - 1, 2)
    assert_equal(child.all_reduce(values), [6])


def test_survivors_find_the_dead_rank_and_shrink():
    # The death of one MPS client leaves the others in an undefined state.
    script = "import os; os.environ.pop('CUDA_MPS_PIPE_DIRECTORY', 0); import test_recovery as t; t.lose_rank_0()"
    results = run_python(3, ["-c", script])
    assert [status for status, _ in results] == [-signal.SIGKILL, 0, 0], results
