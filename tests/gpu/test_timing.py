import struct
import subprocess
from dataclasses import replace
from importlib.resources import files
from itertools import chain, count, repeat
from random import Random

import pytest

from tests.gpu.kernels import SEVENS, compiled, launch_of
from warpwise.domain.errors import InputError
from warpwise.domain.launch import Buffer, Launch, Scalar, Struct
from warpwise.gpu.catalogue import device_named
from warpwise.gpu.timing import measure


class ScriptedDriver:
    """Its clock reads from `cold` after a flush, and from `warm` otherwise."""

    def __init__(self, cold=None, warm=None):
        self.clocks = {True: cold or repeat(20.0), False: warm or repeat(10.0)}
        self.addresses = count(1 << 40, 1 << 40)
        self.allocated, self.modules, self.calls = {}, set(), {}
        self.samples = [[]]

    def device(self):
        return device_named("h200")

    def free_bytes(self):
        return 10**9

    def allocate(self, size_bytes):
        assert size_bytes > 0
        address = next(self.addresses)
        self.allocated[address] = size_bytes
        return address

    def free(self, address):
        del self.allocated[address]

    def upload(self, address, data):
        assert data.nbytes == self.allocated[address]

    def copy(self, target, source, size_bytes):
        self.samples[-1].append("copy")

    def load(self, image):
        self.modules.add(image)
        return image

    def unload(self, module):
        self.modules.remove(module)

    def function(self, module, symbol, shared_bytes):
        return symbol

    def variable(self, module, name):
        return 1, 4

    def launch(self, call):
        self.calls[call.function] = call
        self.samples[-1].append(call.function)

    def start_timer(self):
        self.samples[-1].append("start")

    def stop_timer(self):
        self.samples.append([])
        return next(self.clocks["flush" in self.samples[-2]])

    def warm_samples(self):
        return sum("flush" not in sample for sample in self.samples[:-1])


def timed(driver, launch=None):
    return measure(driver, compiled("scale"), launch or launch_of("scale"))


def test_only_the_kernel_is_between_the_events_and_nothing_is_left_behind():
    driver = ScriptedDriver()
    measurement = timed(driver)
    assert (measurement.device, measurement.time_us, measurement.warm_us, measurement.spread) == ("h200", 20, 10, 0)
    sequences = {" ".join(sample) for sample in driver.samples[1:-1]}
    assert sequences == {"copy flush hold start scale", "copy hold start scale"}
    flush = driver.calls["flush"]
    assert flush.grid[0] * flush.block[0] * 16 >= 2 * driver.device().l2_bytes
    assert not driver.allocated
    assert not driver.modules


def test_a_slow_start_and_outliers_do_not_move_the_time():
    random = Random(0)
    noisy = (900 if random.random() < 0.1 else random.gauss(100, 3) for _ in count())
    measurement = timed(ScriptedDriver(cold=chain([130.0] * 80, noisy)))
    assert measurement.time_us == pytest.approx(100, rel=0.02)
    assert 0.01 < measurement.spread < 0.04


def test_sampling_goes_on_until_the_times_settle_but_not_for_ever():
    drivers = [ScriptedDriver(warm=times) for times in (repeat(5.0), (1.01**n for n in count()), repeat(2e6))]
    for driver in drivers:
        timed(driver)
    assert [driver.warm_samples() for driver in drivers] == [10, 200, 3]


@pytest.mark.parametrize(
    ("roles", "restored"), [(["in"], False), (["out"], False), (["inout"], True), (["in", "out"], True)]
)
def test_memory_that_is_read_and_written_is_restored(roles, restored):
    buffers = tuple(replace(SEVENS, role=role, fill=None if role == "out" else SEVENS.fill) for role in roles)
    driver = ScriptedDriver()
    measure(driver, compiled("k", sizes=[8] * len(roles)), Launch("k", (1, 1, 1), (1, 1, 1), 0, buffers))
    assert ("copy" in driver.samples[-2]) == restored


def test_structs_offsets_and_shared_buffers_are_passed():
    view = Struct("view", 16, ((0, Scalar("n", "int", 5)), (8, replace(SEVENS, offset=3))))
    empty = Buffer("empty", "int", 0, "out", None)
    driver = ScriptedDriver()
    measure(driver, compiled("k", sizes=(8, 16, 8)), Launch("k", (1, 1, 1), (1, 1, 1), 0, (SEVENS, view, empty)))
    pointer, members, _ = driver.calls["k"].arguments
    assert struct.unpack("<i4xQ", members) == (5, int.from_bytes(pointer, "little") + 12)


@pytest.mark.parametrize(
    ("launch", "cause"),
    [
        (launch_of("scale", replace(SEVENS, count=10**8)), "needs 1,052 MB of GPU memory, and 1,000 MB are free"),
        (replace(launch_of("scale"), arguments=(SEVENS,)), r"parameters of \[8, 4\] bytes"),
        (launch_of("scale", variables=(replace(SEVENS, name="table"),)), "'table' holds 4 bytes"),
    ],
)
def test_a_launch_that_cannot_work_is_refused_before_it_runs(launch, cause):
    driver = ScriptedDriver()
    with pytest.raises(InputError, match=cause):
        timed(driver, launch)
    assert not driver.calls


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90", "sm_120"])
def test_the_support_kernels_assemble(nvcc, tmp_path, architecture):
    cubin = tmp_path / "support.cubin"
    subprocess.run(
        [nvcc, "-cubin", f"-arch={architecture}", files("warpwise.gpu") / "support.ptx", "-o", cubin], check=True
    )
    assert all(name in cubin.read_bytes() for name in (b".text.hold", b".text.flush"))
