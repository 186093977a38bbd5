// Ways to write a loop that are easy to port wrongly.
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define TILE 8
enum { CHANNELS = 3 };
static const float gains[CHANNELS] = {0.5f, 1.0f, 2.0f};

void optional_bias(float *x, const float *bias, int n, int has_bias) {
    for (int i = 0; i < n; i++) {
        x[i] *= 2.0f;
        if (has_bias) x[i] += bias[i];
    }
}

void every_third(float *x, int n) {
    for (int i = 1; i < n; i += 3) x[i] = -x[i];
}

void even_only(float *x, int n) {
    for (int i = 0; i < n; i++)
        if (i % 2 == 0) x[i + 1] = 1.0f;
}

void truncating_abs(const float *x, float *out, int n) {
    for (int i = 0; i < n; i++) out[i] = abs(5 * x[i]);
}

int last_largest(const int *x, int n) {
    int best = -1, at = -1;
    for (int i = 0; i < n; i++)
        if (x[i] >= best) {
            best = x[i];
            at = i;
        }
    return at;
}

void running_max(const int *x, int *out, int n) {
    if (n == 0) return;
    out[0] = x[0];
    for (int i = 1; i < n; i++) out[i] = MAX(out[i - 1], x[i]);
}

void suffix_sums(int *x, int n) {
    int total = 0;
    for (int i = n - 1; i >= 0; i--) {
        total += x[i];
        x[i] = total;
    }
}

void tiled_double(float *x, int n) {
    for (int first = 0; first < n; first += TILE)
        for (int i = first; i < first + TILE && i < n; i++) x[i] *= 2.0f;
}

void shared_scratch(const float *x, float *out, int n) {
    int i, c;
    float t = 0.0f;
    for (i = 0; i < n; i++)
        for (c = 0; c < CHANNELS; c++) {
            t = x[i * CHANNELS + c];
            out[i * CHANNELS + c] = t * gains[c];
        }
}

void clashing_names(float *stream, int block, float status) {
    int grid = 0;
    while (grid < block) {
        stream[grid] += status;
        grid++;
    }
}

bool all_small(const float *x, size_t n) {
    bool small = true;
    for (size_t i = n; i-- > 0;)
        if (fabsf(x[i]) > 0.999f) small = false;
    return small;
}

void ping_pong(float *a, float *b, int n, int steps) {
    float *now = a, *next = b;
    for (int t = 0; t < steps; t++) {
        for (int i = 0; i < n; i++) next[i] = 0.5f * (now[i] + now[(i + 1) % n]);
        float *kept = now;
        now = next;
        next = kept;
    }
    if (now != a) memcpy(a, now, n * sizeof(float));
}

void eliminate(int m, double a[m][m]) {
    for (int k = 0; k < m; k++)
        for (int i = k + 1; i < m; i++) {
            a[i][k] /= a[k][k] + 50;
            for (int j = k + 1; j < m; j++) a[i][j] -= a[i][k] * a[k][j];
        }
}

void shortest_paths(int *d, int m) {
    for (int k = 0; k < m; k++)
        for (int i = 0; i < m; i++)
            for (int j = 0; j < m; j++)
                if (d[i * m + k] + d[k * m + j] < d[i * m + j]) d[i * m + j] = d[i * m + k] + d[k * m + j];
}

void through_a_row(float *a, float *row, int n, int m) {
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < m; j++) row[j] = a[i * m + m - 1 - j];
        for (int j = 0; j < m; j++) a[i * m + j] += row[j];
    }
}

void equalise(unsigned char *pixels, int n) {
    int counts[256] = {0}, below[256];
    for (int i = 0; i < n; i++) counts[pixels[i]]++;
    int total = 0;
    for (int v = 0; v < 256; v++) {
        below[v] = total;
        total += counts[v];
    }
    for (int i = 0; i < n; i++) pixels[i] = 255 * below[pixels[i]] / n;
}

long square_everything(int *x, const int *count) {
    long total = 0;
    for (int i = 0; i < *count; i++) {
        x[i] *= x[i];
        total += x[i];
    }
    return total;
}

typedef float real;

static real scaled(const real *factors, real count, real total) { return factors[0] * (count / total); }

void converting_call(const real *factors, real *out, int n) {
    for (int i = 0; i < n; i++) out[i] = scaled(factors, i, n);
}

void shift_left(float *a, int n) {
    for (int i = 0; i < n - 1; i++) a[i] = a[i + 1];
}

void packed(const float *a, float *out, int rows, int cols) {
    int k = 0;
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < cols; j++) out[k++] = a[j * rows + i];
}

void counting_down(float *a, int n) {
    while (n--) *a++ *= 2;
}

void by_cases(const int *kind, int *out, int n) {
    for (int i = 0; i < n; i++) {
        switch (kind[i]) {
        case 0:
        case 3: out[i] = 1; break;
        default: out[i] += 2; break;
        case 2: { out[i] = -i; break; }
        }
    }
}

void leapfrog(float *old, float *now, float *next, int n, int steps) {
    float *kept;
    for (int t = 0; t < steps; t++) {
        for (int i = 0; i < n; i++) next[i] = now[i] - 0.5f * old[n - 1 - i];
        kept = old;
        old = now;
        now = next;
        next = kept;
    }
}

void slice(int n, int start, int step, const float *x, float *y) {
    for (int i = 0; i < n; i++) y[i] = x[start + i * step];
}

void scale_strided(int lo, int hi, float *x, int step) {
    for (int i = lo; i < hi; i++) x[i * step] *= 2;
}
