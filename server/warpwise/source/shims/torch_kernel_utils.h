// Stands in for ATen/cuda/detail/KernelUtils.h. Projects often define these names themselves, so torch.h lacks them.
#pragma once
#include "torch.h"

#define CUDA_KERNEL_LOOP_TYPE(i, n, index_type) \
    int64_t __ww_position = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; \
    for (index_type i = __ww_position; __ww_position < (n); __ww_position += blockDim.x * gridDim.x, i = __ww_position)
#define CUDA_KERNEL_LOOP(i, n) CUDA_KERNEL_LOOP_TYPE(i, n, int)

namespace at::cuda::detail {
constexpr int CUDA_NUM_THREADS = 1024;
inline int GET_BLOCKS(const int64_t count, const int64_t threads = CUDA_NUM_THREADS) {
    return (count - 1) / threads + 1;
}
}
