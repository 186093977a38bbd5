#include <float.h>
#include <math.h>

void transpose(const float *in, float *out, int rows, int cols) {
    for (int r = 0; r < rows; r++)
        for (int c = 0; c < cols; c++)
            out[c * rows + r] = in[r * cols + c];
}

void add_bias(float *matrix, const float *bias, int rows, int cols, int pitch) {
    for (int r = 0; r < rows; r++) {
        float *row = matrix + r * pitch;
        for (int c = 0; c < cols; c++)
            row[c] += bias[c];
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

void column_sums(const float *grad, float *sums, int rows, int cols) {
    for (int c = 0; c < cols; c++)
        sums[c] = 0.0f;
    for (int r = 0; r < rows; r++)
        for (int c = 0; c < cols; c++)
            sums[c] += grad[r * cols + c];
}

void symmetrise(int n, double a[n][n]) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < i; j++)
            a[i][j] = a[j][i] = 0.5 * (a[i][j] + a[j][i]);
}

void max_pool(const float *in, float *out, int batch, int channels, int height, int width) {
    int oh = height / 2, ow = width / 2;
    for (int n = 0; n < batch; n++)
        for (int c = 0; c < channels; c++)
            for (int y = 0; y < oh; y++)
                for (int x = 0; x < ow; x++) {
                    float best = -FLT_MAX;
                    for (int dy = 0; dy < 2; dy++)
                        for (int dx = 0; dx < 2; dx++)
                            best = fmaxf(best, in[((n * channels + c) * height + 2 * y + dy) * width + 2 * x + dx]);
                    out[((n * channels + c) * oh + y) * ow + x] = best;
                }
}

void mandelbrot(int *steps, int width, int height, int limit) {
    for (int y = 0; y < height; y++) {
        for (int x = 0; x < width; x++) {
            float cr = 3.0f * x / width - 2.0f, ci = 2.0f * y / height - 1.0f;
            float zr = 0.0f, zi = 0.0f;
            int step = 0;
            while (step < limit && zr * zr + zi * zi < 4.0f) {
                float next = zr * zr - zi * zi + cr;
                zi = 2.0f * zr * zi + ci;
                zr = next;
                step++;
            }
            steps[y * width + x] = step;
        }
    }
}
