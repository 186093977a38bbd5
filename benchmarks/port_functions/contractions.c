#include <math.h>

void sgemm(const float *A, const float *B, float *C, int M, int N, int K, float alpha, float beta) {
    for (int i = 0; i < M; i++)
        for (int j = 0; j < N; j++) {
            float sum = 0.0f;
            for (int k = 0; k < K; k++)
                sum += A[i * K + k] * B[k * N + j];
            C[i * N + j] = alpha * sum + beta * C[i * N + j];
        }
}

void matmul_ikj(int m, int n, int p, const double *a, int lda, const double *b, int ldb, double *c, int ldc) {
    for (int i = 0; i < m; i++)
        for (int k = 0; k < p; k++) {
            double factor = a[i * lda + k];
            for (int j = 0; j < n; j++)
                c[i * ldc + j] += factor * b[k * ldb + j];
        }
}

static float dot_row(const float *row, const float *x, int n) {
    float sum = 0.0f;
    for (int j = 0; j < n; j++)
        sum += row[j] * x[j];
    return sum;
}

void gemv(const float *mat, const float *vec, float *out, int rows, int cols) {
    for (int r = 0; r < rows; r++)
        out[r] = dot_row(&mat[r * cols], vec, cols);
}

void spmv(int rows, const int *starts, const int *columns, const float *values, const float *x, float *y) {
    for (int r = 0; r < rows; r++) {
        float sum = 0.0f;
        for (int e = starts[r]; e < starts[r + 1]; e++)
            sum += values[e] * x[columns[e]];
        y[r] = sum;
    }
}

void potentials(const float *x, const float *y, const float *mass, float *out, int n) {
    for (int i = 0; i < n; i++) {
        out[i] = 0.0f;
        for (int j = 0; j < n; j++) {
            if (j == i) continue;
            float dx = x[j] - x[i], dy = y[j] - y[i];
            out[i] -= mass[j] / sqrtf(dx * dx + dy * dy + 0.01f);
        }
    }
}
