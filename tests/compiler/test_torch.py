"""PyTorch extensions compile with no PyTorch."""

import pytest

from warpwise.compiler.nvrtc import compile_kernel
from warpwise.source.file import SourceFile

EXTENSION = """#include <torch/extension.h>
#include <ATen/cuda/detail/KernelUtils.h>
template <typename scalar_t>
__global__ void C10_LAUNCH_BOUNDS_1(256) mix(
    const torch::PackedTensorAccessor32<scalar_t, 2, torch::RestrictPtrTraits> in, scalar_t* out, int n) {
    using sum_t = at::acc_type<scalar_t, true>;
    static_assert(sizeof(sum_t) >= 4);
    CUDA_KERNEL_LOOP(i, n) {
        CUDA_KERNEL_ASSERT(i < in.size(0));
        scalar_t value = in[i][0] * 2 + 0.5f * in[i][1];
        value += -value / value;
        sum_t sum = WARP_SHFL_DOWN(value, 1);
        if (value > 0 && value <= out[i] && 0.5 != value && value < sum) gpuAtomicAdd(out + i % C10_WARP_SIZE, sum);
    }
}
"""


@pytest.mark.parametrize(("name", "type"), [("float", "float"), ("at::Half", "half"), ("torch::BFloat16", "bfloat16")])
def test_what_kernels_use_of_pytorch_compiles(name, type):
    source, instance = SourceFile("a.cu", EXTENSION), f"mix<{name}>"
    assert not source.root.has_error
    accessor, out, _ = compile_kernel(source.device_code(source.kernels[0], instance), instance, "sm_90").parameters
    assert (accessor.size_bytes, out.value_type) == (24, type)
