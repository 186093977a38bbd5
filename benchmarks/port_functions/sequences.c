#include <math.h>
#include <stdlib.h>
#include <string.h>

void standardise(float *x, int n) {
    float mean = 0.0f, variance = 0.0f;
    for (int i = 0; i < n; i++)
        mean += x[i];
    mean /= n;
    for (int i = 0; i < n; i++)
        variance += (x[i] - mean) * (x[i] - mean);
    float scale = 1.0f / sqrtf(variance / n + 1e-5f);
    for (int i = 0; i < n; i++)
        x[i] = (x[i] - mean) * scale;
}

void diffuse(double *u, double *next, int n, int steps, double rate) {
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n - 1; i++)
            next[i] = u[i] + rate * (u[i - 1] - 2.0 * u[i] + u[i + 1]);
        double *kept = u;
        u = next;
        next = kept;
    }
}

void smooth(float *grid, int n, int sweeps) {
    float *copy = malloc(n * n * sizeof(float));
    for (int s = 0; s < sweeps; s++) {
        memcpy(copy, grid, n * n * sizeof(float));
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                grid[i * n + j] = 0.25f * (copy[(i - 1) * n + j] + copy[(i + 1) * n + j] + copy[i * n + j - 1] +
                                           copy[i * n + j + 1]);
    }
    free(copy);
}

void red_black(float *u, int n, int sweeps) {
    for (int s = 0; s < sweeps; s++)
        for (int colour = 0; colour < 2; colour++)
            for (int i = 1; i < n - 1; i++)
                for (int j = 1 + (i + colour) % 2; j < n - 1; j += 2)
                    u[i * n + j] = 0.25f * (u[(i - 1) * n + j] + u[(i + 1) * n + j] + u[i * n + j - 1] + u[i * n + j + 1]);
}

void to_unit_length(float *x, int n) {
    float squares = 0.0f;
    for (int i = 0; i < n; i++)
        squares += x[i] * x[i];
    if (squares > 0.0f) {
        float length = sqrtf(squares);
        for (int i = 0; i < n; i++)
            x[i] /= length;
    }
}
