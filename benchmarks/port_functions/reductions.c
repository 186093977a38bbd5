#include <math.h>
#include <stddef.h>

float sum(const float *x, int n) {
    float total = 0.0f;
    for (int i = 0; i < n; i++)
        total += x[i];
    return total;
}

void dot(const double *a, const double *b, size_t n, double *result) {
    *result = 0.0;
    for (size_t i = 0; i < n; i++)
        *result += a[i] * b[i];
}

void value_range(const float *x, int n, float *lowest, float *highest) {
    float low = x[0], high = x[0];
    for (int i = 1; i < n; i++) {
        if (x[i] < low) low = x[i];
        if (x[i] > high) high = x[i];
    }
    *lowest = low;
    *highest = high;
}

int arg_max(const float *x, int n) {
    if (n <= 0) return -1;
    int best = 0;
    for (int i = 1; i < n; i++)
        if (x[i] > x[best]) best = i;
    return best;
}

int count_matches(const int *values, int n, int key) {
    int count = 0;
    for (int i = 0; i < n; i++)
        if (values[i] == key) count++;
    return count;
}

double frobenius(const double *a, int rows, int cols) {
    double squares = 0.0;
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < cols; j++)
            squares += a[i * cols + j] * a[i * cols + j];
    return sqrt(squares);
}

int has_negative(const float *x, int n) {
    int found = 0;
    for (int i = 0; i < n; i++)
        if (x[i] < 0.0f) found = 1;
    return found;
}

void brightest(const int *image, int height, int width, int *row, int *column) {
    int best = -1000000;
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            if (image[y * width + x] >= best) {
                best = image[y * width + x];
                *row = y;
                *column = x;
            }
}

double integrate_pi(long steps) {
    double width = 1.0 / steps, area = 0.0;
    for (long i = 0; i < steps; i++) {
        double x = (i + 0.5) * width;
        area += 4.0 / (1.0 + x * x);
    }
    return area * width;
}
