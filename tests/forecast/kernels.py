"""Small kernels and their launches, compiled by the real compiler."""

from functools import cache

from warpwise.compiler.nvrtc import compile_kernel
from warpwise.domain.launch import Buffer, Fill, Launch, Scalar
from warpwise.emulator.profiling.profile import profile_launch
from warpwise.emulator.program import load_program
from warpwise.forecast.forecaster import forecast_launch
from warpwise.gpu.catalogue import device_named
from warpwise.source.file import SourceFile

H200 = device_named("h200")
MILLION = 1 << 20
# The body's first line is line 2.
HEADING = (
    "__global__ void {bounds} k(float* x, float* y, int* p, int n) {{ int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
)


@cache
def compiled(body, architecture="sm_90", bounds=""):
    source = SourceFile("k.cu", HEADING.format(bounds=bounds) + body + "\n}\n")
    return compile_kernel(source.device_code(source.kernels[0]), "k", architecture)


def launch_of(grid=4096, block=256, n=MILLION, shared_bytes=0, indices=Fill("randint", 0, 256), guessed=False):  # noqa: B008
    grid, block = ((*each, 1, 1)[:3] if isinstance(each, tuple) else (each, 1, 1) for each in (grid, block))
    arguments = (
        Buffer("x", "float", None, "in", Fill("uniform", -1, 1), guessed),
        Buffer("y", "float", None, "inout", Fill("zeros"), guessed),
        Buffer("p", "int", None, "inout", indices, guessed),
        Scalar("n", "int", n),
    )
    return Launch("k", grid, block, shared_bytes, arguments)


def profile(body, **shape):
    kernel = compiled(body)
    return profile_launch(load_program(kernel.ptx, kernel.symbol, kernel.path), launch_of(**shape))


def forecast(body, device=H200, bounds="", **shape):
    return forecast_launch(compiled(body, device.architecture, bounds), launch_of(**shape), device)
