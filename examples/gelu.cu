// The data are float, but the literals are double, and so is all the arithmetic.
#include <cmath>
#include <cuda_runtime.h>

__global__ void gelu(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        float v = x[i];
        y[i] = 0.5 * v * (1.0 + tanh(0.7978845608 * (v + 0.044715 * pow(v, 3))));
    }
}

int main() {
    int n = 1 << 24;
    float *x, *y;
    cudaMalloc(&x, n * sizeof(float));
    cudaMalloc(&y, n * sizeof(float));
    gelu<<<(n + 255) / 256, 256>>>(x, y, n);
    return cudaDeviceSynchronize();
}
