# SPDX-License-Identifier: MIT
"""A bad argument raises before anything is launched, and the message names it."""

import numpy as np
import pytest
from ranks import array, assert_equal, emulator_only, on_ranks

import mscclpp


def raises(kind, text, call, *arguments, **keywords):
    with pytest.raises(kind, match=text):
        call(*arguments, **keywords)


@on_ranks(2)
def test_bad_arguments_on_one_rank_leave_the_communicator_usable(comm):
    square = array(np.ones((4, 4), np.float32))
    if comm.rank == 0:
        raises(ValueError, "tensor is not contiguous", comm.all_reduce, square.T)
        raises(ValueError, "out is not contiguous", comm.all_reduce, square[0], out=square[:, 0])
        raises(TypeError, "tensor must be a .* not list", comm.all_reduce, [1.0])
        raises(TypeError, "out has the type float64", comm.all_reduce, square, out=array(np.ones((4, 4))))
        raises(TypeError, "tensor has the type bool, which can be moved", comm.all_reduce, array([True]))
        raises(TypeError, "out must be a .* not NoneType", comm.scatter, square, None, 0)
        raises(ValueError, r"out has the shape \(16,\)", comm.all_reduce, square, out=square.reshape(16))
        raises(ValueError, r"out has the shape \(4, 4\).*\(2, 4\) or \(8,\)", comm.all_gather, square[0], square)
        raises(ValueError, "tensor has the shape", comm.reduce_scatter, square, square[0])
        raises(ValueError, "tensor has 3 rows", comm.all_to_all, square[:3])
        raises(ValueError, r"send_rows is \[1, 1\]", comm.all_to_all_v, square, square + 1, [1, 1])
        raises(ValueError, "entry of recv_rows is -1", comm.all_to_all_v, square, square + 1, None, [-1, 5])
        raises(ValueError, "op: .*median", comm.all_reduce, square, "median")
        raises(TypeError, "op must be a name", comm.all_reduce, square, square)
        raises(TypeError, "op must be a name", comm.all_reduce, square, None)
        raises(TypeError, "no keyword root", comm.all_reduce, square, root=1)
        raises(TypeError, "algorithm must be a name", comm.all_reduce, square, algorithm=None)
        raises(TypeError, "send_rows must be a list", comm.all_to_all_v, square, square + 1, 4)
        raises(ValueError, "root is 2", comm.broadcast, square, 2)
        raises(ValueError, "peer is -1", comm.send, square, -1)
        raises(TypeError, "peer must be an integer", comm.recv, square, "1")
        raises(ValueError, "entry of shape is -3", comm.window, (2, -3), "float32")
        raises(TypeError, "dtype: the type str", comm.window, 2, str)
        raises(ValueError, "color is -1", comm.split, -1)
        raises(mscclpp.Error, "overlap", comm.all_reduce, square[:2], out=square[1:3])
    assert_equal(comm.all_reduce(square), np.full((4, 4), 2))


@emulator_only
@on_ranks(1)
def test_numpy_arrays_that_a_kernel_would_misread(comm):
    frozen = np.ones(4)
    frozen.flags.writeable = False
    raises(ValueError, "tensor is read-only", comm.all_reduce, frozen)
    raises(ValueError, "out is read-only", comm.all_gather, np.ones(4), frozen)
    assert_equal(comm.all_reduce(frozen, out=np.zeros(4)), frozen)
    raises(ValueError, "tensor is not contiguous", comm.send, np.broadcast_to(1.0, 4), 0)
    raises(ValueError, "tensor is not contiguous", comm.all_reduce, np.ones(4)[::-1])
    raises(ValueError, "tensor is not aligned", comm.all_reduce, np.zeros(9, np.uint8)[1:].view(np.float32))
    raises(TypeError, "tensor: the type >f4", comm.all_reduce, np.ones(4, ">f4"))
    raises(TypeError, "tensor: the type object", comm.broadcast, np.ones(4, object), 0)


@on_ranks(1)
def test_bad_options():
    raises(ValueError, "timeout", mscclpp.init, timeout=float("nan"))
    raises(ValueError, "timeout", mscclpp.init, timeout="3")
    raises(ValueError, "device is 999", mscclpp.init, device=999)
    raises(ValueError, "max_blocks is -1", mscclpp.init, max_blocks=-1)


@on_ranks(1)
def test_a_closed_communicator(comm):
    with comm.group():
        comm.barrier()
        raises(mscclpp.Error, "open group", comm.close)
        raises(mscclpp.Error, "open group", comm.synchronize)
    comm.close()
    comm.close()
    for call in (comm.barrier, comm.synchronize, lambda: comm.all_reduce(array([1])), lambda: comm.split(0)):
        raises(mscclpp.Error, "the communicator is closed", call)


@on_ranks(2)
def test_ranks_that_disagree_all_see_both_calls(comm):
    with pytest.raises(mscclpp.Error, match=r"8 x fp64.*12 x fp64|12 x fp64.*8 x fp64") as raised:
        comm.all_reduce(array(np.ones(8 + 4 * comm.rank)))
        comm.synchronize()
    assert raised.value.code is mscclpp.ErrorCode.InvalidUsage
