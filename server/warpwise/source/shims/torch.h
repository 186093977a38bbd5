// Stands in for PyTorch's headers: what the kernels of an extension and their launches use of them.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define C10_HOST_DEVICE __host__ __device__
#define C10_DEVICE __device__
#define C10_HOST __host__
#define C10_ALWAYS_INLINE __forceinline__
#define C10_RESTRICT __restrict__
#define C10_WARP_SIZE 32
#define C10_LIKELY(condition) (condition)
#define C10_UNLIKELY(condition) (condition)
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(threads)
#define C10_LAUNCH_BOUNDS_2(threads, blocks) __launch_bounds__(threads, blocks)
#define CUDA_KERNEL_ASSERT(condition) assert(condition)

// A dispatch runs its lambda for each type, with float first. Of the integers, the two usual widths stand for all.
#define __WW_AS(name, type, ...) { using name = type; __VA_ARGS__(); }
#define __WW_AND(tag, ...) __WW_AS(scalar_t, tag, __VA_ARGS__)
#define AT_DISPATCH_SWITCH(type, name, ...) [&] { __VA_ARGS__ }()
#define AT_DISPATCH_CASE(tag, ...) __WW_AND(tag, __VA_ARGS__)
#define AT_DISPATCH_CASE_FLOATING_TYPES(...) __WW_AND(float, __VA_ARGS__) __WW_AND(double, __VA_ARGS__)
#define AT_DISPATCH_CASE_INTEGRAL_TYPES(...) __WW_AND(int, __VA_ARGS__) __WW_AND(int64_t, __VA_ARGS__)
#define AT_DISPATCH_CASE_ALL_TYPES(...) \
    AT_DISPATCH_CASE_FLOATING_TYPES(__VA_ARGS__) AT_DISPATCH_CASE_INTEGRAL_TYPES(__VA_ARGS__)
#define AT_DISPATCH_CASE_REDUCED_FLOATING_TYPES(...) __WW_AND(at::Half, __VA_ARGS__) __WW_AND(at::BFloat16, __VA_ARGS__)
#define __WW_0(cases, type, name, ...) [&] { cases(__VA_ARGS__) }()
#define __WW_1(cases, a, type, name, ...) [&] { cases(__VA_ARGS__) __WW_AND(a, __VA_ARGS__) }()
#define __WW_2(cases, a, b, type, name, ...) \
    [&] { cases(__VA_ARGS__) __WW_AND(a, __VA_ARGS__) __WW_AND(b, __VA_ARGS__) }()
#define __WW_3(cases, a, b, c, type, name, ...) \
    [&] { cases(__VA_ARGS__) __WW_AND(a, __VA_ARGS__) __WW_AND(b, __VA_ARGS__) __WW_AND(c, __VA_ARGS__) }()
#define AT_DISPATCH_FLOATING_TYPES(...) __WW_0(AT_DISPATCH_CASE_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND(...) __WW_1(AT_DISPATCH_CASE_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND2(...) __WW_2(AT_DISPATCH_CASE_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND3(...) __WW_3(AT_DISPATCH_CASE_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND_HALF(...) AT_DISPATCH_FLOATING_TYPES_AND(at::Half, __VA_ARGS__)
#define AT_DISPATCH_REDUCED_FLOATING_TYPES(...) __WW_0(AT_DISPATCH_CASE_REDUCED_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_INTEGRAL_TYPES(...) __WW_0(AT_DISPATCH_CASE_INTEGRAL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_INTEGRAL_TYPES_AND(...) __WW_1(AT_DISPATCH_CASE_INTEGRAL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES(...) __WW_0(AT_DISPATCH_CASE_ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND(...) __WW_1(AT_DISPATCH_CASE_ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND2(...) __WW_2(AT_DISPATCH_CASE_ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND3(...) __WW_3(AT_DISPATCH_CASE_ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES AT_DISPATCH_FLOATING_TYPES
#define AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES_AND1 AT_DISPATCH_FLOATING_TYPES_AND
#define AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES_AND2 AT_DISPATCH_FLOATING_TYPES_AND2
#define AT_DISPATCH_ALL_TYPES_AND_COMPLEX AT_DISPATCH_ALL_TYPES
#define AT_DISPATCH_ALL_TYPES_AND_COMPLEX_AND AT_DISPATCH_ALL_TYPES_AND
#define AT_DISPATCH_ALL_TYPES_AND_COMPLEX_AND2 AT_DISPATCH_ALL_TYPES_AND2
#define AT_DISPATCH_ALL_TYPES_AND_COMPLEX_AND3 AT_DISPATCH_ALL_TYPES_AND3
#define AT_DISPATCH_INDEX_TYPES(type, name, ...) \
    [&] { __WW_AS(index_t, int64_t, __VA_ARGS__) __WW_AS(index_t, int, __VA_ARGS__) }()

// The 16-bit types compute in float. With an integer they keep their type, and with a wider float they take that.
#define __WW_MIXED(Narrow, op, Other, Result, Through) \
    __device__ inline Result operator op(Narrow a, Other b) { return (Through)a op (Through)(Result)b; } \
    __device__ inline Result operator op(Other a, Narrow b) { return (Through)(Result)a op (Through)b; }
#define __WW_OPERATOR(Narrow, op, assignment) \
    __device__ inline Narrow operator op(Narrow a, Narrow b) { return (float)a op (float)b; } \
    __device__ inline Narrow& operator assignment(Narrow& a, Narrow b) { return a = a op b; } \
    __WW_MIXED(Narrow, op, float, float, float) __WW_MIXED(Narrow, op, double, double, double) \
    __WW_MIXED(Narrow, op, int, Narrow, float) __WW_MIXED(Narrow, op, int64_t, Narrow, float)
// PyTorch's build turns off the comparisons of __half, which here would rival those of float.
#define __WW_COMPARISON(Narrow, op) \
    __device__ inline bool operator op(Narrow a, Narrow b) { return (float)a op (float)b; } \
    template <class T, class = typename __ww_number<T>::real> \
    __device__ inline bool operator op(Narrow a, T b) { return (float)a op b; } \
    template <class T, class = typename __ww_number<T>::real> \
    __device__ inline bool operator op(T a, Narrow b) { return a op (float)b; }
#define __WW_ARITHMETIC(Narrow) \
    __WW_COMPARISON(Narrow, <) __WW_COMPARISON(Narrow, <=) __WW_COMPARISON(Narrow, ==) \
    __WW_COMPARISON(Narrow, >) __WW_COMPARISON(Narrow, >=) __WW_COMPARISON(Narrow, !=) \
    __device__ inline Narrow operator-(Narrow a) { return -(float)a; } \
    __WW_OPERATOR(Narrow, +, +=) __WW_OPERATOR(Narrow, -, -=) __WW_OPERATOR(Narrow, *, *=) __WW_OPERATOR(Narrow, /, /=)

namespace c10 {
struct alignas(2) Half {
    unsigned short x;
    Half() = default;
    __device__ Half(float value) : x(__half_as_ushort(__float2half(value))) {}
    __device__ Half(const __half& value) : x(__half_as_ushort(value)) {}
    __device__ operator float() const { return __half2float(__ushort_as_half(x)); }
    __device__ operator __half() const { return __ushort_as_half(x); }
};
struct alignas(2) BFloat16 {
    unsigned short x;
    BFloat16() = default;
    __device__ BFloat16(float value) : x(__bfloat16_as_ushort(__float2bfloat16(value))) {}
    __device__ BFloat16(const __nv_bfloat16& value) : x(__bfloat16_as_ushort(value)) {}
    __device__ operator float() const { return __uint_as_float((unsigned)x << 16); }
    __device__ explicit operator __nv_bfloat16() const { return __ushort_as_bfloat16(x); }
};
__WW_ARITHMETIC(Half)
__WW_ARITHMETIC(BFloat16)
}
__device__ inline c10::Half __ldg(const c10::Half* address) { return __ldg((const __half*)address); }

namespace at {
using c10::BFloat16;
using c10::Half;

// PyTorch's tags are values. Here each is the type that it stands for, so that a dispatch can name it.
namespace ScalarType {
using c10::BFloat16;
using c10::Half;
using Bool = bool;
using Byte = unsigned char;
using Int = int;
using Long = int64_t;
using Float = float;
using Double = double;
}
using kHalf = c10::Half;
using kBFloat16 = c10::BFloat16;
using kBool = bool;
using kByte = unsigned char;
using kInt = int;
using kLong = int64_t;
using kFloat = float;
using kDouble = double;

template <class T> struct DefaultPtrTraits { typedef T* PtrType; };
template <class T> struct RestrictPtrTraits { typedef T* __restrict__ PtrType; };

template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct TensorAccessor {
    typename Traits<T>::PtrType data_;
    const Index* sizes_;
    const Index* strides_;
    __device__ Index size(Index axis) const { return sizes_[axis]; }
    __device__ Index stride(Index axis) const { return strides_[axis]; }
    __device__ T* data() const { return data_; }
    __device__ decltype(auto) operator[](Index at) const {
        if constexpr (N == 1) return data_[strides_[0] * at];
        else return TensorAccessor<T, N - 1, Traits, Index>{data_ + strides_[0] * at, sizes_ + 1, strides_ + 1};
    }
};
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct GenericPackedTensorAccessor {
    T* data_;
    Index sizes_[N];
    Index strides_[N];
    __device__ Index size(Index axis) const { return sizes_[axis]; }
    __device__ Index stride(Index axis) const { return strides_[axis]; }
    __device__ T* data() const { return data_; }
    __device__ decltype(auto) operator[](Index at) const {
        return TensorAccessor<T, N, Traits, Index>{data_, sizes_, strides_}[at];
    }
};
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
using PackedTensorAccessor = GenericPackedTensorAccessor<T, N, Traits, Index>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<T, N, Traits, int32_t>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<T, N, Traits, int64_t>;

template <class T> struct OpMathType {
    using type = std::conditional_t<std::is_class_v<T> && sizeof(T) == 2, float, T>;
};
template <class T> using opmath_type = typename OpMathType<T>::type;
template <class T, bool is_cuda> struct AccumulateType {
    using type = std::conditional_t<std::is_integral_v<T> && !std::is_same_v<T, bool>, int64_t, opmath_type<T>>;
};
template <class T, bool is_cuda> using acc_type = typename AccumulateType<T, is_cuda>::type;

template <class T> __host__ __device__ inline T ceil_div(T a, T b) { return (a + b - 1) / b; }
template <class T> __host__ __device__ inline T round_up(T a, T b) { return (a + b - 1) / b * b; }
namespace cuda {
template <class T> __host__ __device__ inline T ATenCeilDiv(T a, T b) { return (a + b - 1) / b; }
}
}

namespace torch {
using at::BFloat16;
using at::DefaultPtrTraits;
using at::GenericPackedTensorAccessor;
using at::Half;
using at::PackedTensorAccessor;
using at::PackedTensorAccessor32;
using at::PackedTensorAccessor64;
using at::RestrictPtrTraits;
using at::TensorAccessor;
namespace ScalarType = at::ScalarType;
}

template <class T> __host__ __device__ inline T THCCeilDiv(T a, T b) { return (a + b - 1) / b; }

__device__ inline c10::Half atomicAdd(c10::Half* address, c10::Half value) {
    return atomicAdd((__half*)address, (__half)value);
}
__device__ inline c10::BFloat16 atomicAdd(c10::BFloat16* address, c10::BFloat16 value) {
    return atomicAdd((__nv_bfloat16*)address, (__nv_bfloat16)value);
}
template <class T, class U> __device__ inline T gpuAtomicAdd(T* address, U value) {
    if constexpr (std::is_integral_v<T> && sizeof(T) == 8) return atomicAdd((unsigned long long*)address, (T)value);
    else return atomicAdd(address, (T)value);
}
template <class T, class U> __device__ inline void gpuAtomicAddNoReturn(T* address, U value) {
    gpuAtomicAdd(address, value);
}

template <class T> __device__ inline T WARP_SHFL(T value, int lane, int width = 32, unsigned mask = ~0u) {
    return __shfl_sync(mask, (at::opmath_type<T>)value, lane, width);
}
template <class T> __device__ inline T WARP_SHFL_XOR(T value, int lanes, int width = 32, unsigned mask = ~0u) {
    return __shfl_xor_sync(mask, (at::opmath_type<T>)value, lanes, width);
}
template <class T> __device__ inline T WARP_SHFL_DOWN(T value, unsigned delta, int width = 32, unsigned mask = ~0u) {
    return __shfl_down_sync(mask, (at::opmath_type<T>)value, delta, width);
}
template <class T> __device__ inline T WARP_SHFL_UP(T value, unsigned delta, int width = 32, unsigned mask = ~0u) {
    return __shfl_up_sync(mask, (at::opmath_type<T>)value, delta, width);
}
