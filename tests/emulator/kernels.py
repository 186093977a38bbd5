"""Compiles a kernel's body with NVRTC and runs it on the emulator."""

from dataclasses import dataclass

import numpy as np

from warpwise.compiler.nvrtc import compile_kernel
from warpwise.domain.kernel import DeviceCode
from warpwise.domain.launch import Buffer, Fill, Launch, Scalar
from warpwise.emulator.checking.execution import UNDISTURBED, execute
from warpwise.emulator.program import program_for

TYPES = {
    "int8": ("int8", "signed char"),
    "uint8": ("uint8", "unsigned char"),
    "int16": ("int16", "short"),
    "uint16": ("uint16", "unsigned short"),
    "int32": ("int", "int"),
    "uint32": ("unsigned", "unsigned"),
    "int64": ("int64", "long long"),
    "uint64": ("uint64", "unsigned long long"),
    "float16": ("half", "__half"),
    "float32": ("float", "float"),
    "float64": ("double", "double"),
}
INDICES = "int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;"
STEP_LIMIT = 2e6


@dataclass
class Out:
    """A buffer that holds nothing before the launch."""

    size: int
    dtype: type = np.int32


def ints(values):
    return np.array(values, np.int32)


def floats(values):
    return np.array(values, np.float32)


def zeros(size, dtype=np.int32):
    return np.zeros(size, dtype)


def compiled(text, headers=(), variables=()):
    return compile_kernel(DeviceCode("/k.cu", text, headers=tuple(headers), variables=variables), "k", "sm_90")


def argument(name, value):
    value_type = TYPES[np.dtype(value.dtype).name][0]
    if isinstance(value, Out):
        return Buffer(name, value_type, value.size, "out", None)
    if isinstance(value, np.ndarray):
        return Buffer(name, value_type, value.size, "inout", Fill("zeros"))
    return Scalar(name, value_type, value.item())


def kernel_text(body, before="", **values):
    """The body begins on the kernel's own line, and has `t`, the thread in its block, and `i`, that in the grid."""
    parameters = ", ".join(
        f"{TYPES[np.dtype(value.dtype).name][1]}{'' if isinstance(value, np.generic) else '*'} {name}"
        for name, value in values.items()
    )
    return f'{before} extern "C" __global__ void k({parameters}) {{ {INDICES} {body} \n}}'


def launch(body, *, before="", headers=(), grid=1, block=32, shared=0, disturbance=UNDISTURBED, **values):
    """The other keywords are the kernel's parameters: arrays, `Out`s and NumPy scalars."""
    program = program_for(compiled(kernel_text(body, before, **values), headers))
    arguments = tuple(argument(name, value) for name, value in values.items())
    shape = [(*np.atleast_1d(extents).tolist(), 1, 1)[:3] for extents in (grid, block)]
    contents = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    return execute(program, Launch("k", *shape, shared, arguments), contents, STEP_LIMIT, disturbance)


def run(body, **options):
    """The buffers after a launch that must have no fault."""
    execution = launch(body, **options)
    assert execution.fault is None, str(execution.fault)
    return execution.buffers
