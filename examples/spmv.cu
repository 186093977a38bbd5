// A sparse matrix times a vector. Its arrays hold offsets and indices, which only a spec can say: see warpwise.toml.
#include <cuda_runtime.h>

__global__ void spmv(int rows, const int* starts, const int* columns, const float* values, const float* x, float* y) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    y[row] = 0.0f;
    for (int at = starts[row]; at < starts[row + 1]; ++at) {
        y[row] += values[at] * x[columns[at]];
    }
}

void multiply(int rows, const int* starts, const int* columns, const float* values, const float* x, float* y) {
    spmv<<<(rows + 255) / 256, 256>>>(rows, starts, columns, values, x, y);
}
