#include <string.h>

void histogram256(const unsigned char *bytes, int n, unsigned counts[256]) {
    for (int i = 0; i < n; i++)
        counts[bytes[i]]++;
}

void histogram_of_floats(const float *x, int n, int *counts, int bins, float low, float high) {
    memset(counts, 0, bins * sizeof(int));
    for (int i = 0; i < n; i++) {
        int bin = (int)((x[i] - low) / (high - low) * bins);
        if (bin < 0) bin = 0;
        if (bin >= bins) bin = bins - 1;
        counts[bin] += 1;
    }
}

void scatter_add(const float *values, const int *index, float *out, int n) {
    for (int i = 0; i < n; i++)
        out[index[i]] += values[i];
}

void scatter(const float *values, const int *index, float *out, int n) {
    for (int i = 0; i < n; i++)
        out[index[i]] = values[i];
}

void cluster_sums(const float *points, const int *label, float *sums, int *sizes, int n, int k, int dims) {
    for (int c = 0; c < k; c++) {
        sizes[c] = 0;
        for (int d = 0; d < dims; d++)
            sums[c * dims + d] = 0.0f;
    }
    for (int i = 0; i < n; i++) {
        sizes[label[i]]++;
        for (int d = 0; d < dims; d++)
            sums[label[i] * dims + d] += points[i * dims + d];
    }
}
