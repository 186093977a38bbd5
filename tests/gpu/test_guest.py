"""Faults and limits, through the real worker."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import psutil
import pytest

from tests.gpu.kernels import variant
from warpwise.domain.errors import InputError, UnavailableError, WorkerError
from warpwise.gpu import guest
from warpwise.gpu.errors import GpuBusyError, GpuError
from warpwise.gpu.local import Gpu, GpuChoice, local_device

ENDLESS_FOR_NOW = {"rules": [{"symbol": "endless", "hang": True}], "wait_speed": 0.1, "gpus": 2}


@pytest.fixture
def gpu(emulated_gpu):
    with Gpu(emulated_gpu.choice) as gpu:
        yield gpu


def wait_for_run(emulated_gpu):
    deadline = time.monotonic() + 60
    while not emulated_gpu.runs():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return emulated_gpu.runs()[0]["pid"]


def shorten_the_wait_for_the_lock():
    guest.LOCK_LIMIT_S = 0.1


@pytest.mark.parametrize(
    ("script", "error", "cause"),
    [
        ({"hang": True, "wait_speed": 100}, GpuError, "scale: the kernel did not finish in 20 s"),
        ({"hang": True, "display": True}, GpuError, r"did not finish in 1\.5 s"),
        ({"allocations_fail": True}, GpuError, "scale: could not allocate .* out of memory"),
        ({"free_bytes": 270e6}, InputError, "needs 252 MB of GPU memory.* 90% of the 270 MB that are free"),
        ({"version": 12040}, UnavailableError, r"driver is too old: it supports CUDA 12\.4"),
        ({"crash": True}, WorkerError, "GPU worker ended with exit status -9"),
        ({"busy": True, "wait_speed": 100}, GpuBusyError, "another process has kept the GPU busy for 20 s"),
    ],
)
def test_a_fault_names_its_cause_and_the_next_measurement_works(gpu, emulated_gpu, script, error, cause):
    emulated_gpu.script(**script)
    with pytest.raises(error, match=cause):
        gpu.measure(*variant())
    emulated_gpu.script(us=42)
    assert gpu.measure(*variant()).time_us == pytest.approx(42)


@pytest.mark.parametrize(
    ("candidate", "cause"),
    [({"name": "endless"}, "did not finish"), ({"block": 2048}, "could not launch")],
)
def test_a_candidate_that_cannot_run_differs(gpu, emulated_gpu, candidate, cause):
    emulated_gpu.script(rules=ENDLESS_FOR_NOW["rules"], display=True)
    assert cause in gpu.compare(variant(), variant(**candidate), None).difference
    with pytest.raises(GpuError, match=cause):
        gpu.compare(variant(**candidate), variant(), None)


def test_one_gpu_has_one_user_until_a_kill_frees_it(gpu, emulated_gpu):
    emulated_gpu.script(**ENDLESS_FOR_NOW)
    with ThreadPoolExecutor() as threads, Gpu(emulated_gpu.choice) as second, gpu:
        holding = threads.submit(gpu.measure, *variant(name="endless"))
        holder = wait_for_run(emulated_gpu)
        second.call(shorten_the_wait_for_the_lock)
        with pytest.raises(GpuBusyError, match="another warpwise"):
            second.measure(*variant())
        with Gpu(GpuChoice(emulated_gpu.driver, 1)) as other_gpu:
            assert other_gpu.measure(*variant()).time_us == pytest.approx(100)

        second.device()
        cancelled = threads.submit(second.measure, *variant())
        time.sleep(0.3)
        second.stop()
        assert isinstance(cancelled.exception(30), WorkerError)

        waiting = threads.submit(second.measure, *variant())
        assert len(emulated_gpu.runs()) == 2
        os.kill(holder, signal.SIGKILL)
        assert isinstance(holding.exception(30), WorkerError)
        assert waiting.result(60).time_us == pytest.approx(100)


def test_the_lock_is_free_between_measurements_and_stop_ends_the_worker(gpu, emulated_gpu):
    gpu.measure(*variant())
    with Gpu(emulated_gpu.choice) as second:
        second.call(shorten_the_wait_for_the_lock)
        second.measure(*variant())
        assert [psutil.pid_exists(run["pid"]) for run in emulated_gpu.runs()] == [True, True]
    assert [psutil.pid_exists(run["pid"]) for run in emulated_gpu.runs()] == [True, False]


def test_drivers_are_found_by_name(emulated_gpu):
    assert local_device(emulated_gpu.choice).key == "h200"
    with Gpu(GpuChoice("voodoo")) as gpu, pytest.raises(InputError, match=r"'voodoo'.*cuda-bindings, pycuda, emulated"):
        gpu.device()


@pytest.mark.skipif(find_spec("pycuda") is not None, reason="pycuda is installed")
def test_a_missing_extra_says_so():
    with Gpu(GpuChoice("pycuda")) as gpu, pytest.raises(UnavailableError, match="'pycuda' is not installed"):
        gpu.device()
