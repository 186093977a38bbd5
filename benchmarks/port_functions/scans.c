void inclusive_sum(const float *x, float *out, int n) {
    float running = 0.0f;
    for (int i = 0; i < n; i++) {
        running += x[i];
        out[i] = running;
    }
}

int exclusive_sum(int *counts, int n) {
    int total = 0;
    for (int i = 0; i < n; i++) {
        int count = counts[i];
        counts[i] = total;
        total += count;
    }
    return total;
}

void cumulate(long long *a, int n) {
    for (int i = 1; i < n; i++)
        a[i] += a[i - 1];
}

void row_prefix_sums(const float *x, float *out, int rows, int cols) {
    for (int r = 0; r < rows; r++) {
        float running = 0.0f;
        for (int c = 0; c < cols; c++) {
            running += x[r * cols + c];
            out[r * cols + c] = running;
        }
    }
}

int keep_positive(const float *x, float *out, int n) {
    int kept = 0;
    for (int i = 0; i < n; i++)
        if (x[i] > 0.0f) out[kept++] = x[i];
    return kept;
}
