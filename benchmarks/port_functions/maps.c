#include <math.h>
#include <stddef.h>

#define SAMPLES 100000

typedef float real;

typedef struct {
    float x, y, vx, vy;
} Particle;

void saxpy(int n, float a, const float *x, float *y) {
    for (int i = 0; i < n; i++)
        y[i] = a * x[i] + y[i];
}

static real sigmoid(real x) {
    return 1.0f / (1.0f + expf(-x));
}

void silu(const real *restrict in, real *restrict out, size_t n) {
    for (size_t i = 0; i < n; ++i) {
        out[i] = in[i] * sigmoid(in[i]);
    }
}

void clip_samples(double samples[SAMPLES], double limit) {
    int i;
    for (i = 0; i < SAMPLES; i++) {
        if (fabs(samples[i]) <= limit) continue;
        samples[i] = samples[i] > 0 ? limit : -limit;
    }
}

void to_grey(const unsigned char *rgb, unsigned char *grey, int pixels) {
    for (int p = 0; p < pixels; p++) {
        const unsigned char *in = rgb + 3 * p;
        grey[p] = (77 * in[0] + 150 * in[1] + 29 * in[2]) >> 8;
    }
}

void advance(Particle *particles, int count, float dt) {
    for (int i = 0; i < count; i++) {
        particles[i].vy -= 9.81f * dt;
        particles[i].x += particles[i].vx * dt;
        particles[i].y += particles[i].vy * dt;
    }
}

void reverse(int *values, int n) {
    for (int i = 0; i < n / 2; i++) {
        int kept = values[i];
        values[i] = values[n - 1 - i];
        values[n - 1 - i] = kept;
    }
}

void scale_walking(const float *src, float *dst, int n, float gain) {
    for (int i = 0; i < n; i++)
        *dst++ = gain * *src++;
}

void gather(const float *table, const int *index, float *out, int n) {
    for (int i = n - 1; i >= 0; i--)
        out[i] = table[index[i]];
}
