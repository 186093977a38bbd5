"""Records that use every part of the format."""

from dataclasses import replace

from warpwise.domain.kernel import CompiledKernel, DeviceVariable, ParameterType
from warpwise.domain.launch import Buffer, Fill, Launch, Scalar, Struct
from warpwise.domain.measurement import Measurement
from warpwise.gpu.catalogue import device_named
from warpwise.store.record import Record


def record(at=1.0, code="ret;", n=8, path="/project/scale.cu", device="h200", compiler="NVRTC 13.0", cubin=b"\0\xff"):
    parameters = (ParameterType(8, "float", True, False, 4), ParameterType(16, None, False, False))
    table = DeviceVariable("table", "table", "int", 4, True)
    kernel = CompiledKernel(path, "scale", code, cubin, parameters, 16, 128, 0, 0, (table,))
    view = Struct("view", 16, ((0, Scalar("n", "int", n)), (8, Buffer("y", "half", n, "out", None, True, 2))))
    arguments = (Buffer("x", "float", n, "inout", Fill("uniform", -1.5, 1)), view)
    variables = (Buffer("table", "int", 4, "in", Fill("zeros")),)
    launch = Launch("scale", (2, 1, 1), (32, 1, 1), 64, arguments, variables)
    measurement = Measurement(device, 100.0 + at, 50.0, 0.01)
    described = replace(device_named("h200"), key=device)
    return Record(kernel, launch, described, compiler, "scale", {"n": n, "a": 0.5}, measurement, at)
