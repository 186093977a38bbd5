"""On a real GPU: `pytest -m gpu`."""

from dataclasses import replace

import pytest
from cuda.bindings import nvrtc

from tests.gpu.kernels import SEVENS, compiled, launch_of
from warpwise.domain.errors import UnavailableError
from warpwise.domain.launch import Buffer, Fill
from warpwise.gpu.errors import GpuError
from warpwise.gpu.local import Gpu

pytestmark = pytest.mark.gpu

SOURCE = b"""
__constant__ float table[4];
extern "C" __global__ void scale(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= 2;
}
extern "C" __global__ void checks(float* x, int n) {
    extern __shared__ float tile[];
    ((volatile float*)tile)[15000] = 1;
    if (x[0] != 7 || table[3] != 3) __trap();
    x[0] = 8;
}
extern "C" __global__ void faulty(float* x, int n) { x[1ll << 44] = 0; }
"""
SINGLE = {"grid": (1, 1, 1), "block": (1, 1, 1)}


@pytest.fixture(scope="module")
def gpu():
    with Gpu() as gpu:
        try:
            gpu.device()
        except UnavailableError as error:
            pytest.skip(str(error))
        yield gpu


def build(architecture):
    _, program = nvrtc.nvrtcCreateProgram(SOURCE, b"kernel.cu", 0, [], [])
    assert nvrtc.nvrtcCompileProgram(program, 1, [f"-arch={architecture}".encode()]) == (0,)
    cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, cubin)
    return bytes(cubin)


@pytest.fixture(scope="module")
def cubin(gpu):
    return build(gpu.device().architecture)


def scale(gpu, cubin, count):
    launch = launch_of("scale", replace(SEVENS, count=count), grid=(-(-count // 256), 1, 1), block=(256, 1, 1))
    return gpu.measure(compiled("scale", cubin), launch)


def test_a_stream_through_memory_is_no_faster_than_the_memory(gpu, cubin):
    device = gpu.device()
    count = device.l2_bytes * 2
    assert scale(gpu, cubin, count).time_us > count * 4 / device.dram_gb_per_s / 1e3


def test_data_that_fits_in_l2_is_faster_warm(gpu, cubin):
    measurement = scale(gpu, cubin, gpu.device().l2_bytes // 32)
    assert measurement.warm_us < measurement.time_us


def test_variables_restored_inputs_and_large_shared_memory(gpu, cubin):
    table = Buffer("table", "float", 4, "in", Fill("constant", 3))
    launch = launch_of("checks", **SINGLE, shared_bytes=61440, variables=(table,))
    assert gpu.measure(compiled("checks", cubin), launch).time_us > 0


def test_the_gpu_is_usable_after_a_fault(gpu, cubin):
    with pytest.raises(GpuError, match="faulty"):
        gpu.measure(compiled("faulty", cubin), launch_of("faulty", **SINGLE))
    assert scale(gpu, cubin, 1000).time_us > 0
