"""Long reductions that a few blocks run alone."""

ARG_MAX = """#include <cfloat>
namespace stats {
// warpwise: n=2000000
__global__ void findPeak(const float *values, int n, float *peak, int *peakAt) {
  extern __shared__ float best[];
  __shared__ int where[128];
  float value = -FLT_MAX;
  int index = -1;
  for (int i = threadIdx.x; i < n; i += blockDim.x) {
    if (values[i] > value) {
      value = values[i];
      index = i;
    }
  }
  best[threadIdx.x] = value;
  where[threadIdx.x] = index;
  __syncthreads();
  if (threadIdx.x > 0) return;
  for (int t = 1; t < blockDim.x; t++) {
    if (best[t] > value || (best[t] == value && where[t] < index)) {
      value = best[t];
      index = where[t];
    }
  }
  *peak = value;
  *peakAt = index;
}
}

void run(const float *values, int n, float *peak, int *peakAt, cudaStream_t stream) {
  if (n > 0)
    stats::findPeak<<<1, 128, 128 * sizeof(float), stream>>>(values, n, peak, peakAt);
}
"""

MOMENTS = """// warpwise: rows=4 cols=1000000
__global__ void moments(const float* x, float* mean, float* variance, int rows, int cols, float bias) {
    const float* row = x + (size_t)blockIdx.x * cols;
    float sum = bias, squares = 0;
    for (size_t c = threadIdx.x; c < cols; c += 32) {
        sum += row[c];
        squares += row[c] * row[c];
    }
    for (int offset = 16; offset > 0; offset /= 2) {
        sum += __shfl_down_sync(~0u, sum, offset);
        squares += __shfl_down_sync(~0u, squares, offset);
    }
    if (threadIdx.x == 0) {
        mean[blockIdx.x] = sum / cols;
        variance[blockIdx.x] = squares / cols - (sum / cols) * (sum / cols);
    }
}

void run(const float* x, float* mean, float* variance, int rows, int cols, float bias) {
    moments<<<rows, 32>>>(x, mean, variance, rows, cols, bias);
}
"""

COLUMNS = """template <typename T>
__global__ void column_max(const T* x, T* out, int rows, int cols) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (col < cols) {
        T best = x[col];
        for (int row = 1; row < rows; ++row) best = max(best, x[row * cols + col]);
        out[col] = best;
    }
}

int main() {
    int rows = 100000, cols = 100;
    float *x, *out, host[100];
    cudaMalloc(&x, rows * cols * sizeof(float));
    cudaMalloc(&out, cols * sizeof(float));
    dim3 block(64), grid((cols + 63) / 64);
    column_max<float><<<grid, block>>>(x, out, rows, cols);
    cudaMemcpy(host, out, sizeof(host), cudaMemcpyDeviceToHost);
    for (int run = 0; run < 10; ++run) column_max<float><<<grid, block>>>(x, out, rows, cols);
    cudaFree(x);
    cudaFree(out);
}
"""
