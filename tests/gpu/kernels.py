"""Launches of kernels that take `(float* x, int n)`."""

from warpwise.domain.kernel import CompiledKernel, ParameterType
from warpwise.domain.launch import Buffer, Fill, Launch, Scalar

SEVENS = Buffer("x", "float", 8, "inout", Fill("constant", 7))


def compiled(symbol, cubin=None, sizes=(8, 4)):
    parameters = tuple(ParameterType(size, None, False, False) for size in sizes)
    return CompiledKernel("kernel.cu", symbol, "", cubin or symbol.encode(), parameters, 16, 0, 0, 0)


def launch_of(name, x=SEVENS, grid=(1, 2, 3), block=(4, 5, 6), shared_bytes=0, variables=()):
    return Launch(name, grid, block, shared_bytes, (x, Scalar("n", "int", x.count)), variables)
