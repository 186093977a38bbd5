// Each function computes what the corpus family of its name does, and its sizes have the family's names.
#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>

void saxpy(size_t n, float alpha, const float *x, float *y) {
    for (size_t i = 0; i < n; i++)
        y[i] = alpha * x[i] + y[i];
}

void transpose(const float *in, float *out, int width, int height) {
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            out[x * height + y] = in[y * width + x];
}

void sum_reduce(const float *x, float *out, int n) {
    for (int i = 0; i < n; i++)
        *out += x[i];
}

void count_matches(const int *column, unsigned long long *matches, int64_t n, int lower, int upper) {
    for (int64_t i = 0; i < n; i++)
        if (column[i] >= lower && column[i] <= upper) ++*matches;
}

void histogram256(const unsigned char *bytes, unsigned hist[256], int n) {
    for (int i = 0; i < n; i++)
        hist[bytes[i]]++;
}

void jacobi2d(const float *u, const float *f, float *unew, int nx, int ny, float h2) {
    for (int i = 0; i < ny; i++)
        for (int j = 0; j < nx; j++) {
            int at = i * nx + j;
            if (i == 0 || j == 0 || i == ny - 1 || j == nx - 1)
                unew[at] = u[at];
            else
                unew[at] = 0.25f * (u[at - nx] + u[at + nx] + u[at - 1] + u[at + 1] - h2 * f[at]);
        }
}

void heat3d(const double *T, double *Tn, int nx, int ny, int nz, double alpha, double dt, double dx, double dy,
            double dz) {
    for (int k = 0; k < nz; k++)
        for (int j = 0; j < ny; j++)
            for (int i = 0; i < nx; i++) {
                int at = (k * ny + j) * nx + i;
                double next = T[at];
                if (i > 0 && i < nx - 1 && j > 0 && j < ny - 1 && k > 0 && k < nz - 1)
                    next += alpha * dt * ((T[at - 1] - 2.0 * T[at] + T[at + 1]) / (dx * dx) +
                                          (T[at - nx] - 2.0 * T[at] + T[at + nx]) / (dy * dy) +
                                          (T[at - nx * ny] - 2.0 * T[at] + T[at + nx * ny]) / (dz * dz));
                Tn[at] = next;
            }
}

void gemv(const float *mat, const float *vec, float *out, int rows, int cols) {
    for (int r = 0; r < rows; r++) {
        float dot = 0.0f;
        for (int c = 0; c < cols; c++)
            dot += mat[r * cols + c] * vec[c];
        out[r] = dot;
    }
}

void sgemm(const float *A, const float *B, float *C, int M, int N, int K, float alpha, float beta) {
    for (int i = 0; i < M; i++)
        for (int j = 0; j < N; j++) {
            float sum = 0.0f;
            for (int k = 0; k < K; k++)
                sum += A[i * K + k] * B[k * N + j];
            C[i * N + j] = alpha * sum + beta * C[i * N + j];
        }
}

void softmax(const float *x, float *y, int rows, int cols) {
    for (int r = 0; r < rows; r++) {
        float largest = -FLT_MAX;
        for (int c = 0; c < cols; c++)
            largest = fmaxf(largest, x[r * cols + c]);
        float sum = 0.0f;
        for (int c = 0; c < cols; c++)
            sum += expf(x[r * cols + c] - largest);
        for (int c = 0; c < cols; c++)
            y[r * cols + c] = expf(x[r * cols + c] - largest) / sum;
    }
}

void row_prefix_sum(const float *src, float *dst, int rows, int cols) {
    for (int r = 0; r < rows; r++) {
        float running = 0.0f;
        for (int c = 0; c < cols; c++) {
            running += src[r * cols + c];
            dst[r * cols + c] = running;
        }
    }
}

void bias_gradient(const float *dY, float *db, int M, int N) {
    for (int i = 0; i < M; i++)
        for (int j = 0; j < N; j++)
            db[j] += dY[i * N + j];
}
