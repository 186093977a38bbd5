"""Small kernels with their launches."""

from warpwise.compiler.nvrtc import compile_kernel
from warpwise.domain.kernel import DeviceCode
from warpwise.domain.launch import Buffer, Fill, Launch, Scalar

C_TYPES = {"float": "float", "double": "double", "int": "int", "uint64": "unsigned long long", "half": "__half"}
DOUBLING = "y[i] = 2 * x[i];"


def compiled(text, name, architecture="sm_90", variables=()):
    headers = ("cuda_fp16.h",) * ("__half" in text)
    return compile_kernel(DeviceCode("/k.cu", text, headers=headers, variables=variables), name, architecture)


def variant(body=DOUBLING, name="scale", n=200, block=64, output="float", role="out", architecture="sm_90"):
    """`body` runs for each `i` below `n`, with the input `x` and the output `y`."""
    text = f"""extern "C" __global__ void {name}(float* x, {C_TYPES[output]}* y, int n) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) {{ {body} }}
    }}"""
    x = Buffer("x", "float", n, "in", Fill("uniform", -1, 1))
    y = Buffer("y", output, n, role, None if role == "out" else Fill("constant", 7))
    launch = Launch(name, (-(-n // block), 1, 1), (block, 1, 1), 0, (x, y, Scalar("n", "int", n)))
    return compiled(text, name, architecture), launch
