#include <algorithm>
#include <cassert>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

struct Image {
    int width, height;
    std::vector<float> pixels;
};

void relu(std::vector<float>& values) {
    for (auto& value : values) value = std::max(value, 0.0f);
}

std::vector<double> added(const std::vector<double>& a, const std::vector<double>& b) {
    assert(a.size() == b.size());
    std::vector<double> sum(a.size());
    for (std::size_t i = 0; i < a.size(); ++i) sum[i] = a[i] + b[i];
    return sum;
}

float largest_gap(std::span<const float> a, std::span<const float> b) {
    float gap = std::numeric_limits<float>::lowest();
    for (std::size_t i = 0; i < a.size(); ++i) gap = std::max(gap, std::abs(a[i] - b[i]));
    return gap;
}

void differences(const std::vector<float>& x, std::vector<float>& out) {
    out.resize(x.size());
    for (std::size_t i = 0; i + 1 < x.size(); ++i) out[i] = x[i + 1] - x[i];
}

void count_labels(std::span<const int> labels, std::span<int> counts) {
    std::fill(counts.begin(), counts.end(), 0);
    for (int label : labels) ++counts[label];
}

void mean_and_spread(const std::vector<double>& x, double& mean, double& spread) {
    double sum = 0, squares = 0;
    for (double value : x) {
        sum += value;
        squares += value * value;
    }
    mean = sum / x.size();
    spread = squares / x.size() - mean * mean;
}

void vignette(Image& image, float strength) {
    for (int y = 0; y < image.height; ++y)
        for (int x = 0; x < image.width; ++x)
            image.pixels[y * image.width + x] *= 1.0f - strength * std::abs(x - image.width / 2) / image.width;
}

void heat(std::vector<float>& u, int steps) {
    const int n = static_cast<int>(u.size());
    std::vector<float> next(u);
    for (int t = 0; t < steps; ++t) {
        for (int i = 1; i < n - 1; ++i) next[i] = (u[i - 1] + u[i] + u[i + 1]) / 3.0f;
        std::swap(u, next);
    }
}
