// Calls a serial function and its port on copies of the same arguments, and compares all that they leave.
#pragma once
#include <cuda_runtime.h>

#include <algorithm>
#include <cassert>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <random>
#include <span>
#include <stdexcept>
#include <tuple>
#include <vector>

inline int mismatches;
inline std::mt19937 generator(1);

// Exactly as long as the function needs, and passed as whatever pointer or container it takes.
template <class T>
struct Array : std::vector<T> {
    template <class Element>
    operator Element*() {
#ifndef __CUDACC__
        host_runtime::host_arrays[this->data()] = this->size() * sizeof(T);
#endif
        return reinterpret_cast<Element*>(this->data());
    }
};

template <class T>
Array<T> values(long count, double low = -1, double high = 1) {
    Array<T> array;
    array.reserve(1);
    for (long at = 0; at < count; ++at) array.push_back(static_cast<T>(low + (high - low) * (generator() % 9973) / 9973));
    return array;
}

inline Array<float> floats(long count) { return values<float>(count); }
inline Array<double> doubles(long count) { return values<double>(count); }
inline Array<int> ints(long count, int high = 50) { return values<int>(count, 0, high); }

inline Array<int> offsets(int rows, int each) {
    Array<int> starts;
    for (int row = 0; row <= rows; ++row) starts.push_back(row * each - (row % 3 == 1 && row < rows));
    return starts;
}

template <class T>
bool is_near(const T& a, const T& b) {
    if constexpr (std::is_floating_point_v<T>) return a == b || (a != a && b != b) || std::abs(a - b) <= 2e-3 * (1 + std::abs(a));
    else if constexpr (std::is_arithmetic_v<T>) return a == b;
    else return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](auto x, auto y) { return is_near(x, y); });
}

template <class Serial, class Ported, class... Arguments>
void compare(const char* name, Serial serial, Ported ported, Arguments... arguments) {
    std::tuple<Arguments...> before(arguments...), after(arguments...);
    bool is_same = true;
    if constexpr (std::is_void_v<decltype(std::apply(serial, before))>) std::apply(serial, before), std::apply(ported, after);
    else is_same = is_near(std::apply(serial, before), std::apply(ported, after));
    std::apply([&](auto&... a) { std::apply([&](auto&... b) { is_same &= (is_near(a, b) && ...); }, after); }, before);
#ifndef __CUDACC__
    is_same &= host_runtime::allocations.empty();
    host_runtime::host_arrays.clear();
#endif
    std::printf("%s %s\n", name, is_same ? "same" : "DIFFERENT");
    std::fflush(stdout);
    mismatches += !is_same;
}
