// A matrix product as it is often first written. Neighbouring threads take neighbouring rows,
// so every load and store of a warp is scattered.
#include <cuda_runtime.h>

// warpwise: rows=1024 cols=1024 inner=1024
__global__ void matmul(const float* a, const float* b, float* c, int rows, int cols, int inner) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    int col = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < rows && col < cols) {
        float sum = 0.0f;
        for (int k = 0; k < inner; ++k) {
            sum += a[row * inner + k] * b[k * cols + col];
        }
        c[row * cols + col] = sum;
    }
}

void multiply(const float* a, const float* b, float* c, int rows, int cols, int inner, cudaStream_t stream) {
    dim3 block(32, 32);
    dim3 grid((rows + 31) / 32, (cols + 31) / 32);
    matmul<<<grid, block, 0, stream>>>(a, b, c, rows, cols, inner);
}
