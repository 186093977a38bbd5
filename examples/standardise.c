// warpwise port examples/standardise.c --function standardise
#include <math.h>

// warpwise: n=10000000
void standardise(const float *x, float *out, int n) {
    float mean = 0.0f;
    for (int i = 0; i < n; i++)
        mean += x[i];
    mean /= n;

    float variance = 0.0f;
    for (int i = 0; i < n; i++)
        variance += (x[i] - mean) * (x[i] - mean);
    float scale = 1.0f / sqrtf(variance / n + 1e-5f);

    for (int i = 0; i < n; i++)
        out[i] = (x[i] - mean) * scale;
}
