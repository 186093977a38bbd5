// None of these can be made parallel. The mark is on the line that a refusal should name.
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <vector>

struct Node {
    float value;
    Node* next;
};

void logistic_map(float* x, int n, float rate) {
    for (int i = 1; i < n; i++)
        x[i] = rate * x[i - 1] * (1.0f - x[i - 1]);  // declined: dependence
}

void gauss_seidel(double* u, int n, int sweeps) {
    for (int s = 0; s < sweeps; s++)
        for (int i = 1; i < n - 1; i++)
            u[i] = 0.5 * (u[i - 1] + u[i + 1]);  // declined: dependence
}

unsigned fnv_hash(const unsigned char* bytes, int n) {
    unsigned hash = 2166136261u;
    for (int i = 0; i < n; i++)
        hash = (hash ^ bytes[i]) * 16777619u;  // declined: dependence
    return hash;
}

void feedback_filter(const float* x, const float* a, float* y, int n, int order) {
    for (int i = order; i < n; i++) {
        float sum = x[i];
        for (int k = 1; k <= order; k++)
            sum -= a[k] * y[i - k];  // declined: dependence
        y[i] = sum;
    }
}

void bubble_pass(int* a, int n) {
    for (int i = 0; i < n - 1; i++)
        if (a[i] > a[i + 1]) {  // declined: dependence
            int kept = a[i];
            a[i] = a[i + 1];
            a[i + 1] = kept;
        }
}

void print_all(const float* x, int n) {
    for (int i = 0; i < n; i++)
        printf("%f\n", x[i]);  // declined: output
}

void log_large(const std::vector<int>& values) {
    for (int value : values)
        if (value > 100) std::cout << value << '\n';  // declined: output
}

void keep_even(const std::vector<int>& values, std::vector<int>& even) {
    for (int value : values)
        if (value % 2 == 0) even.push_back(value);  // declined: allocates
}

void with_row_buffers(float* out, int rows, int cols) {
    for (int r = 0; r < rows; r++) {
        float* row = (float*)malloc(cols * sizeof(float));  // declined: allocates
        for (int c = 0; c < cols; c++) row[c] = r + c;
        out[r] = row[cols / 2];
        free(row);
    }
}

float list_sum(const Node* node) {
    float sum = 0.0f;
    while (node) {
        sum += node->value;
        node = node->next;  // declined: chases pointers
    }
    return sum;
}

int follow_links(const int* next, int start, int hops) {
    int at = start;
    for (int i = 0; i < hops; i++)
        at = next[at];  // declined: dependence
    return at;
}

void add_noise(float* x, int n) {
    for (int i = 0; i < n; i++)
        x[i] += rand() / (float)RAND_MAX;  // declined: hidden state
}
