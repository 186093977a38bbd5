// Enough of CUDA to run a port on the CPU. A block's threads take turns from one barrier to the next.
#pragma once
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <tuple>
#include <vector>

#define __global__
#define __device__
#define __host__
#define __shared__ static

enum cudaError_t { cudaSuccess, cudaErrorInvalidValue, cudaErrorInvalidConfiguration };
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
using cudaStream_t = void*;
using std::max, std::min;

struct dim3 {
    unsigned x, y, z;
    dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
inline dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace host_runtime {
constexpr size_t GUARD = 64, STACK = 1 << 15;
constexpr char UNSET = 0x7b;
inline cudaError_t last_error;
inline std::map<const void*, size_t> allocations;
// The caller's arrays, so that a copy of more than is there is caught.
inline std::map<const void*, size_t> host_arrays;
inline ucontext_t scheduler, *current;
inline std::function<void()> kernel;
inline bool has_ended;

inline void fail(const char* problem) {
    std::printf("%s\n", problem);
    std::exit(1);
}

inline void run_block(const std::vector<dim3>& threads) {
    static std::vector<char> stacks(1024 * STACK);
    std::vector<ucontext_t> contexts(threads.size());
    for (size_t at = 0; at < threads.size(); ++at) {
        getcontext(&contexts[at]);
        contexts[at].uc_stack = {&stacks[at * STACK], 0, STACK};
        contexts[at].uc_link = &scheduler;
        makecontext(&contexts[at], [] { kernel(), has_ended = true; }, 0);
    }
    for (has_ended = false; !has_ended;)
        for (size_t at = 0; at < threads.size(); ++at) {
            threadIdx = threads[at];
            swapcontext(&scheduler, current = &contexts[at]);
        }
}

// `kernel<<<grid, block, 0, stream>>>(a, b)` is written `kernel * Launch(has_barriers, grid, block, 0, stream)(a, b)`.
struct Launch {
    bool has_barriers;
    dim3 grid, block;
    Launch(bool has_barriers, dim3 grid, dim3 block, int, cudaStream_t)
        : has_barriers(has_barriers), grid(grid), block(block) {}

    template <class... Arguments>
    std::pair<Launch, std::tuple<Arguments...>> operator()(Arguments... arguments) {
        return {*this, {arguments...}};
    }

    // Backwards, so that a port which needs the serial order fails.
    static std::vector<dim3> points(dim3 shape) {
        std::vector<dim3> all;
        for (unsigned at = shape.x * shape.y * shape.z; at-- > 0;)
            all.emplace_back(at % shape.x, at / shape.x % shape.y, at / shape.x / shape.y);
        return all;
    }

    void run() const {
        if (!grid.x || !grid.y || !grid.z || grid.x >> 31) last_error = cudaErrorInvalidConfiguration;
        if (last_error) return;
        gridDim = grid, blockDim = block;
        const std::vector<dim3> threads = points(block);
        for (dim3 each : points(grid)) {
            blockIdx = each;
            if (has_barriers) run_block(threads);
            else for (dim3 thread : threads) threadIdx = thread, kernel();
        }
    }
};

template <class Kernel, class Arguments>
void operator*(Kernel* function, std::pair<Launch, Arguments> launch) {
    kernel = [&] { std::apply(function, launch.second); };
    launch.first.run();
}
}  // namespace host_runtime

inline void __syncthreads() { swapcontext(host_runtime::current, &host_runtime::scheduler); }

// Every thread of the block has to call it.
template <class T>
T __shfl_up_sync(unsigned, T value, unsigned distance) {
    static T values[1024];
    values[threadIdx.x] = value;
    __syncthreads();
    value = values[threadIdx.x % 32 >= distance ? threadIdx.x - distance : threadIdx.x];
    __syncthreads();
    return value;
}

template <class T> void atomicAdd(T* place, T term) { *place += term; }
template <class T> void atomicMax(T* place, T term) { *place = max(*place, term); }
template <class T> void atomicMin(T* place, T term) { *place = min(*place, term); }

template <class T>
cudaError_t cudaMalloc(T** pointer, size_t bytes) {
    using namespace host_runtime;
    *pointer = static_cast<T*>(std::memset(std::malloc(bytes + GUARD), UNSET, bytes + GUARD));
    allocations[*pointer] = bytes;
    return cudaSuccess;
}

inline cudaError_t cudaFree(void* pointer) {
    using namespace host_runtime;
    if (!pointer) return cudaSuccess;
    if (!allocations.count(pointer)) fail("this was not allocated");
    const char* end = static_cast<char*>(pointer) + allocations[pointer];
    if (std::count(end, end + GUARD, UNSET) != GUARD) fail("a kernel wrote past the end of its array");
    allocations.erase(pointer);
    std::free(pointer);
    return cudaSuccess;
}

inline cudaError_t cudaMemcpy(void* target, const void* source, size_t bytes, cudaMemcpyKind kind) {
    using namespace host_runtime;
    const void *host = kind == cudaMemcpyHostToDevice ? source : target, *device = host == source ? target : source;
    if (host_arrays.count(host) && bytes > host_arrays[host]) fail("a copy goes past the end of the caller's array");
    if (bytes > allocations.at(device)) fail("a copy goes past the end of the device's array");
    std::memcpy(target, source, bytes);
    return cudaSuccess;
}

template <class T> cudaError_t cudaMallocAsync(T** pointer, size_t bytes, cudaStream_t) { return cudaMalloc(pointer, bytes); }
inline cudaError_t cudaFreeAsync(void* pointer, cudaStream_t) { return cudaFree(pointer); }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaGetLastError() { return host_runtime::last_error; }
inline const char* cudaGetErrorString(cudaError_t error) { return error == cudaErrorInvalidValue ? "invalid value" : "invalid launch"; }
