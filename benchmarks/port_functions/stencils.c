#define HEIGHT 1080
#define WIDTH 1920

void jacobi(const float *in, float *out, int height, int width) {
    for (int y = 1; y < height - 1; y++)
        for (int x = 1; x < width - 1; x++)
            out[y * width + x] = 0.25f * (in[(y - 1) * width + x] + in[(y + 1) * width + x] +
                                          in[y * width + x - 1] + in[y * width + x + 1]);
}

void convolve(const float *signal, const float *taps, float *out, int n, int length) {
    for (int i = 0; i < n; i++) {
        float sum = 0.0f;
        for (int k = 0; k < length; k++)
            sum += signal[i + k] * taps[k];
        out[i] = sum;
    }
}

static int clamp(int value, int low, int high) {
    if (value < low) return low;
    if (value > high) return high;
    return value;
}

void sharpen(const float image[HEIGHT][WIDTH], float out[HEIGHT][WIDTH]) {
    const float weights[3][3] = {{0, -1, 0}, {-1, 5, -1}, {0, -1, 0}};
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++) {
            float sum = 0.0f;
            for (int dy = -1; dy <= 1; dy++)
                for (int dx = -1; dx <= 1; dx++)
                    sum += weights[dy + 1][dx + 1] * image[clamp(y + dy, 0, HEIGHT - 1)][clamp(x + dx, 0, WIDTH - 1)];
            out[y][x] = sum;
        }
}

void box_blur(const float *in, float *out, int height, int width, int radius) {
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++) {
            float sum = 0.0f;
            int count = 0;
            for (int v = y - radius; v <= y + radius; v++)
                for (int u = x - radius; u <= x + radius; u++) {
                    if (v < 0 || v >= height || u < 0 || u >= width) continue;
                    sum += in[v * width + u];
                    count++;
                }
            out[y * width + x] = sum / count;
        }
}

#define AT(z, y, x) (((z) * ny + (y)) * nx + (x))

void laplace3d(const float *u, float *out, int nx, int ny, int nz) {
    for (int z = 1; z < nz - 1; z++)
        for (int y = 1; y < ny - 1; y++)
            for (int x = 1; x < nx - 1; x++)
                out[AT(z, y, x)] = u[AT(z - 1, y, x)] + u[AT(z + 1, y, x)] + u[AT(z, y - 1, x)] + u[AT(z, y + 1, x)] +
                                   u[AT(z, y, x - 1)] + u[AT(z, y, x + 1)] - 6.0f * u[AT(z, y, x)];
}
