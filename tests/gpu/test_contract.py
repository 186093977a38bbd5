"""What every driver must do. The real ones need a GPU: `pytest -m gpu`."""

from dataclasses import replace

import pytest

from tests.gpu.kernels import compiled, variant
from warpwise.domain.errors import UnavailableError
from warpwise.domain.launch import Buffer, Fill, Launch, Scalar, Struct
from warpwise.gpu.errors import GpuError
from warpwise.gpu.local import BUILT_IN_DRIVERS, Gpu, GpuChoice
from warpwise.gpu.parameter_block import parameter_alignments, parameter_block

REAL = [pytest.param(name, marks=pytest.mark.gpu) for name in BUILT_IN_DRIVERS]
every_driver = pytest.mark.parametrize("gpu", [*REAL, "emulated"], indirect=True)
real_drivers = pytest.mark.parametrize("gpu", REAL, indirect=True)

CHECKS = """
__constant__ float table[4];
struct View { short rows; float* data; };
extern "C" __global__ void checks(char flag, View view, short small, double wide, float4 quad, float* x) {
    extern __shared__ float tile[];
    ((volatile float*)tile)[15000] = 1;
    bool passed = flag == 3 && view.rows == -5 && view.data == x + 2 && small == 9 && wide == 0.25 && quad.w == 1.5f;
    if (!passed || x[0] != 7 || table[3] != 3) x[1ll << 36] = 0;
    x[0] = 8;
}
"""


@pytest.fixture
def gpu(request):
    if request.param == "emulated":
        request.getfixturevalue("emulated_gpu")
    with Gpu(GpuChoice(request.param)) as gpu:
        try:
            gpu.device()
        except UnavailableError as error:
            pytest.skip(str(error))
        yield gpu


def built(gpu, *arguments, **options):
    return variant(*arguments, **options, architecture=gpu.device().architecture)


@every_driver
def test_arguments_variables_and_large_shared_memory_reach_the_kernel(gpu):
    x = Buffer("x", "float", 8, "inout", Fill("constant", 7))
    view = Struct("view", 16, ((0, Scalar("rows", "int16", -5)), (8, replace(x, offset=2))))
    quad = Struct("quad", 16, ((12, Scalar("w", "float", 1.5)),))
    arguments = (Scalar("flag", "int8", 3), view, Scalar("small", "int16", 9), Scalar("wide", "double", 0.25), quad, x)
    variables = tuple(Buffer(name, "float", 4, "in", Fill("constant", 3)) for name in ("table", "dropped"))
    kernel = compiled(CHECKS, "checks", gpu.device().architecture, ("table",))
    checks = kernel, Launch("checks", (1, 1, 1), (1, 1, 1), 61440, arguments, variables)
    duel = gpu.compare(checks, checks, None)
    assert duel.difference is None
    assert duel.before.device == gpu.device().key
    assert 0.5 < duel.ratio.value < 2


@every_driver
def test_results_are_compared(gpu):
    original = built(gpu, "y[i] = i;")
    assert gpu.compare(original, built(gpu, "y[i] = i;", block=128), None).difference is None
    wrong = built(gpu, "y[i] = i == 150 ? 3 : i;")
    assert gpu.compare(original, wrong, None).difference == "`y[150]` is 3.0 where the original gives 150.0"


@every_driver
def test_an_illegal_access_does_not_reach_the_next_kernel(gpu):
    faulty = built(gpu, "y[1ll << 36] = 0;", "faulty")
    with pytest.raises(GpuError, match=r"k\.cu: faulty: .*illegal memory access"):
        gpu.measure(*faulty)
    duel = gpu.compare(built(gpu), faulty, None)
    assert "illegal memory access" in duel.difference
    assert (duel.after, duel.ratio) == (None, None)
    assert duel.before.time_us > 0


@real_drivers
def test_a_stream_through_memory_is_no_faster_than_the_memory(gpu):
    device = gpu.device()
    count = device.l2_bytes * 2
    assert gpu.measure(*built(gpu, n=count, block=256)).time_us > count * 4 / device.dram_gb_per_s / 1e3


@real_drivers
def test_data_that_fits_in_l2_is_faster_warm(gpu):
    measurement = gpu.measure(*built(gpu, n=gpu.device().l2_bytes // 64, block=256))
    assert measurement.warm_us < measurement.time_us


@real_drivers
def test_an_endless_kernel_does_not_reach_the_next(gpu):
    with pytest.raises(GpuError, match="did not finish"):
        gpu.measure(*built(gpu, "while (((volatile float*)x)[i] < 2) y[i] = 0;"))
    assert gpu.measure(*built(gpu)).time_us > 0


@pytest.mark.parametrize("architecture", ["sm_75", "sm_120"])
def test_the_block_of_arguments_for_pycuda_is_laid_out_like_a_struct(architecture):
    alignments = parameter_alignments(compiled(CHECKS, "checks", architecture, ("table",)).ptx, "checks")
    arguments = [bytes([number]) * size for number, size in enumerate((1, 16, 2, 8, 16, 8), 1)]
    block = parameter_block(arguments, alignments)
    assert ([block.index(argument) for argument in arguments], len(block)) == ([0, 8, 24, 32, 48, 64], 72)
