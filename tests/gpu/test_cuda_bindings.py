"""The worker and the real cuda-bindings, over a stand-in for the driver's library."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from cuda.pathfinder import find_nvidia_header_directory

from tests.conftest import require
from warpwise.domain.errors import UnavailableError
from warpwise.domain.kernel import CompiledKernel, ParameterType
from warpwise.domain.launch import Buffer, Fill, Launch, Scalar
from warpwise.domain.measurement import Measurement
from warpwise.gpu import local
from warpwise.gpu.errors import GpuError
from warpwise.gpu.local import Gpu, GpuChoice, local_device


def compiled(symbol):
    parameters = tuple(ParameterType(size, None, False, False) for size in (8, 4))
    return CompiledKernel("kernel.cu", symbol, "", symbol.encode(), parameters, 16, 0, 0, 0)


def launch_of(name, shared_bytes=0, variables=()):
    arguments = (Buffer("x", "float", 8, "inout", Fill("constant", 7)), Scalar("n", "int", 8))
    return Launch(name, (1, 2, 3), (4, 5, 6), shared_bytes, arguments, variables)


@pytest.fixture(scope="module")
def fake_library(tmp_path_factory):
    require(sys.platform == "linux" and shutil.which("cc"), "the stand-in driver needs Linux and a C compiler")
    library = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    options = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-I", find_nvidia_header_directory("cudart")]
    subprocess.run(["cc", *options, Path(__file__).with_name("fake_libcuda.c"), "-o", library], check=True)
    return library


@pytest.fixture
def gpu(fake_library, monkeypatch, tmp_path):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(fake_library.parent), prepend=":")
    monkeypatch.setenv("FAKE_LOG", str(tmp_path / "log"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(local, "DRIVER_FILES", [fake_library])
    with Gpu() as gpu:
        yield gpu


def test_with_no_driver_it_says_so(monkeypatch):
    if any(path.exists() for path in local.DRIVER_FILES):
        pytest.skip("this machine has an NVIDIA driver")
    with Gpu() as gpu, pytest.raises(UnavailableError, match="there is no GPU"):
        gpu.measure(compiled("scale"), launch_of("scale"))
    monkeypatch.delattr(local, "Gpu")
    assert local_device() is None


def test_the_local_device_is_described(gpu):
    device = local_device()
    assert (device.key, device.name, device.compute_capability) == ("rtx4090", "RTX 4090", (8, 2))


@pytest.mark.parametrize(
    ("setting", "value", "cause"),
    [
        ("FAKE_VERSION", "12040", r"too old: it supports CUDA 12\.4"),
        ("FAKE_INIT", "100", "finds none"),
        ("FAKE_INIT", "803", "does not start .*DRIVER_MISMATCH"),
        ("FAKE_MAJOR", "6", "RTX 4090 is too old"),
    ],
)
def test_an_unusable_driver_says_why(gpu, monkeypatch, setting, value, cause):
    monkeypatch.setenv(setting, value)
    with pytest.raises(UnavailableError, match=cause):
        gpu.device()
    assert local_device() is None


def test_a_launch_reaches_the_driver_whole(gpu, tmp_path):
    variables = tuple(Buffer(name, "float", 4, "in", Fill("constant", 3)) for name in ("table", "dropped"))
    launch = launch_of("scale", shared_bytes=100_000, variables=variables)
    assert gpu.measure(compiled("scale"), launch) == Measurement("rtx4090", 500, 250, 0)
    assert set((tmp_path / "log").read_text().splitlines()) == {"1,2,3 4,5,6 x=7 n=8 table=3"}


def test_a_fault_does_not_reach_the_next_kernel(gpu):
    with pytest.raises(GpuError, match=r"kernel\.cu: faulty: could not run the kernel.*ILLEGAL_ADDRESS"):
        gpu.measure(compiled("faulty"), launch_of("faulty"))
    assert gpu.measure(compiled("scale"), launch_of("scale")).time_us == 500


def test_results_are_read_back(gpu):
    duel = gpu.compare((compiled("scale"), launch_of("scale")), (compiled("idle"), launch_of("idle")), None)
    assert duel.difference == "`x[0]` is 7.0 where the original gives 8.0"


def test_another_gpu_can_be_chosen(gpu):
    assert local_device(GpuChoice(index=1)).key == "t4"
    with Gpu(GpuChoice(index=2)) as third, pytest.raises(UnavailableError, match="no GPU 2: the driver sees 2"):
        third.device()
