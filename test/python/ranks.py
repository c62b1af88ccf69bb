# SPDX-License-Identifier: MIT
"""Runs a test's body on several processes, with the variables that torchrun would set."""

import contextlib
import functools
import importlib.util
import inspect
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

import mscclpp

ON_EMULATOR = mscclpp.backend() == "emulator"
DEADLINE = int(os.environ.get("MSCCLPP_TEST_DEADLINE", "240"))
DEVICE = "cpu" if ON_EMULATOR else "cuda"
EXAMPLES = Path(__file__).parents[2] / "examples/python"

emulator_only = pytest.mark.skipif(not ON_EMULATOR, reason="it uses arrays on the CPU")
gpu_only = pytest.mark.skipif(ON_EMULATOR, reason="it needs a GPU")


def needs(module):
    return pytest.mark.skipif(importlib.util.find_spec(module) is None, reason=f"{module} is not installed")


needs_buffers = needs("numpy" if ON_EMULATOR else "cupy")


def array(values, dtype=None):
    """An array that the back end takes: NumPy's on the emulator, and torch's on a GPU."""
    made = np.array(values, dtype=dtype)
    if ON_EMULATOR:
        return made
    import torch

    return torch.from_numpy(made).cuda()


def on_host(array):
    if hasattr(array, "cpu"):
        return array.cpu().numpy()
    return array.get() if hasattr(array, "get") else np.asarray(array)


def assert_equal(actual, expected):
    np.testing.assert_array_equal(on_host(actual), expected)


def address_of(array):
    return mscclpp._tensors.any_view_of(array, "array").address


def use_own_device():
    mscclpp.set_device(int(os.environ["RANK"]) % mscclpp._native.device_count())


def wait_for_the_device():
    """For CuPy's kernels, which GpuBuffer's arrays use on a GPU."""
    if not ON_EMULATOR:
        importlib.import_module("cupy").cuda.Device().synchronize()


@contextlib.contextmanager
def reserved_port():
    """A port that the kernel gives to no other test, and on which a job may still listen."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def wait_for(processes, until_a_failure):
    deadline = time.monotonic() + DEADLINE
    while None in (statuses := [process.poll() for process in processes]):
        if until_a_failure and any(statuses):
            break
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.02)
    return statuses


def run_python(count, arguments, *, until_a_failure=False, **more_variables):
    """Returns each rank's exit status and output."""
    job = {
        "WORLD_SIZE": str(count),
        "MASTER_ADDR": "127.0.0.1",
        "MSCCLPP_SOCKET_IFNAME": "lo",
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "MSCCLPP_TIMEOUT": str(10 * DEADLINE),  # A rank that leaves only at its timeout fails the test.
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path]),
    }
    with tempfile.TemporaryDirectory() as folder, reserved_port() as torchs, reserved_port() as ours:
        job |= {"MASTER_PORT": str(torchs), "MSCCLPP_COMM_ID": f"127.0.0.1:{ours}"}
        logs = [Path(folder, str(rank)) for rank in range(count)]
        processes = []
        try:
            for rank, log in enumerate(logs):
                variables = os.environ | job | more_variables | {"RANK": str(rank), "LOCAL_RANK": str(rank)}
                with log.open("w") as file:
                    command = [sys.executable, "-B", *arguments]
                    processes.append(subprocess.Popen(command, env=variables, stdout=file, stderr=subprocess.STDOUT))
            statuses = wait_for(processes, until_a_failure)
        except TimeoutError:
            pytest.fail("a rank hangs:\n" + "\n".join(log.read_text() for log in logs))
        finally:
            for process in processes:
                process.kill()
                process.wait()
        return [(status, log.read_text()) for status, log in zip(statuses, logs, strict=True)]


def on_ranks(count):
    """Turns a function into a test that calls it on `count` processes, with a communicator if it takes one."""

    def decorate(body):
        @functools.wraps(body)
        def test():
            argument = "mscclpp.init()" if inspect.signature(body).parameters else ""
            module = body.__module__
            script = f"import mscclpp, {module}; {module}.{body.__name__}.__wrapped__({argument})"
            results = run_python(count, ["-c", script])
            assert all(status == 0 for status, _ in results), "\n".join(output for _, output in results)

        test.__signature__ = inspect.Signature()
        return test

    return decorate


class Job:
    """Tests that share one start of their processes, since importing torch takes seconds.

    The first of them to be asked for runs them all, in the order of their file, after `set_up()`. A failure ends its
    rank, and with it the tests that follow.
    """

    def __init__(self, count, set_up, tear_down=lambda: None, **variables):
        self.count, self.set_up, self.tear_down, self.variables = count, set_up, tear_down, variables
        self.bodies = []

    def __call__(self, body):
        self.bodies.append(body)

        @functools.wraps(body)
        def test():
            logs = [log for _, log in self.results]
            assert all(f"passed {body.__name__}\n" in log for log in logs), "\n".join(logs)
            assert body is not self.bodies[-1] or all(status == 0 for status, _ in self.results), "\n".join(logs)

        test.__signature__ = inspect.Signature()
        test.job = self
        return test

    @functools.cached_property
    def results(self):
        module, name = self.bodies[0].__module__, self.bodies[0].__name__
        script = f"import {module}; {module}.{name}.job.run_here()"
        try:
            return run_python(self.count, ["-c", script], until_a_failure=True, **self.variables)
        except pytest.fail.Exception as hang:  # Kept, or each of the tests would wait for it anew.
            return [(None, str(hang))]

    def run_here(self):
        made = self.set_up()
        for body in self.bodies:
            body(*[made][: len(inspect.signature(body).parameters)])
            print("passed", body.__name__, flush=True)
        self.tear_down()
