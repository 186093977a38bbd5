// What nvcc's host headers give every file, and NVRTC lacks. It comes after the library headers.
#pragma once

// Linux makes int64_t a long, but these headers have already made it a long long.
#if defined(_CUDA_STD_CSTDINT) || defined(_CUDA_PIPELINE_HELPERS_H_)
#define __WW_INT64 long long
#else
#define __WW_INT64 long
#endif
#define __WW_INTEGERS(bits, type) \
    typedef signed type int##bits##_t, int_least##bits##_t; \
    typedef unsigned type uint##bits##_t, uint_least##bits##_t; \
    namespace std { using ::int##bits##_t, ::uint##bits##_t; }
__WW_INTEGERS(8, char)
__WW_INTEGERS(16, short)
__WW_INTEGERS(32, int)
__WW_INTEGERS(64, __WW_INT64)
typedef int64_t intptr_t, intmax_t;
typedef uint64_t uintptr_t, uintmax_t;
typedef long ssize_t;
typedef unsigned long ulong;
typedef unsigned int uint;
typedef unsigned short ushort;

#ifndef NULL
#define NULL __null
#endif
#ifndef offsetof
#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))
#endif
#define __extension__
// No host shares it here, and NVRTC gives no symbol for a managed variable.
#undef __managed__
#define __managed__ __device__
#define RAND_MAX 2147483647

#define CHAR_BIT 8
#define SCHAR_MAX 127
#define SCHAR_MIN (-128)
#define UCHAR_MAX 255
#define CHAR_MAX SCHAR_MAX
#define CHAR_MIN SCHAR_MIN
#define SHRT_MAX 32767
#define SHRT_MIN (-32768)
#define USHRT_MAX 65535
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295U
#define LONG_MAX 9223372036854775807L
#define LONG_MIN (-LONG_MAX - 1)
#define ULONG_MAX 18446744073709551615UL
#define LLONG_MAX 9223372036854775807LL
#define LLONG_MIN (-LLONG_MAX - 1)
#define ULLONG_MAX 18446744073709551615ULL
#define INT8_MAX SCHAR_MAX
#define INT8_MIN SCHAR_MIN
#define UINT8_MAX UCHAR_MAX
#define INT16_MAX SHRT_MAX
#define INT16_MIN SHRT_MIN
#define UINT16_MAX USHRT_MAX
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX LONG_MAX
#define INT64_MIN LONG_MIN
#define UINT64_MAX ULONG_MAX
#define SIZE_MAX ULONG_MAX
#define INT32_C(value) value
#define UINT32_C(value) value##U
#define INT64_C(value) value##L
#define UINT64_C(value) value##UL

#define INFINITY (__builtin_bit_cast(float, 0x7f800000))
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)
#define NAN (__builtin_bit_cast(float, 0x7fc00000))
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440

// A kernel runs alone here, so there is no other grid to wait for or to let go.
__device__ inline void cudaGridDependencySynchronize() { asm volatile("" ::: "memory"); }
__device__ inline void cudaTriggerProgrammaticLaunchCompletion() { asm volatile("" ::: "memory"); }

// nvcc allows what is marked with this only under --expt-relaxed-constexpr. The warning tells log.py of a use.
#define __WW_RELAXED [[deprecated("__ww_relaxed_constexpr")]] __device__

// <cmath> takes integers and mixed arguments, and computes them in double.
template <class> struct __ww_number {};
#define __WW_NUMBER(type, ...) template <> struct __ww_number<type> { typedef double real, __VA_ARGS__; };
__WW_NUMBER(float, floating) __WW_NUMBER(double, floating) __WW_NUMBER(bool, integer) __WW_NUMBER(char, integer)
__WW_NUMBER(signed char, integer) __WW_NUMBER(unsigned char, integer) __WW_NUMBER(short, integer)
__WW_NUMBER(unsigned short, integer) __WW_NUMBER(int, integer) __WW_NUMBER(unsigned, integer)
__WW_NUMBER(long, integer) __WW_NUMBER(unsigned long, integer) __WW_NUMBER(long long, integer)
__WW_NUMBER(unsigned long long, integer)

#define __WW_UNARY(name) \
    template <class T, class = typename __ww_number<T>::integer> \
    __WW_RELAXED inline auto name(T x) { return name((double)x); } \
    namespace std { using ::name, ::name##f; }
#define __WW_BINARY(name) \
    template <class T, class U, class = typename __ww_number<T>::real> \
    __WW_RELAXED inline typename __ww_number<U>::real name(T x, U y) { return name((double)x, (double)y); } \
    namespace std { using ::name, ::name##f; }
__WW_UNARY(sqrt) __WW_UNARY(cbrt) __WW_UNARY(exp) __WW_UNARY(exp2) __WW_UNARY(expm1) __WW_UNARY(log)
__WW_UNARY(log2) __WW_UNARY(log10) __WW_UNARY(log1p) __WW_UNARY(logb) __WW_UNARY(sin) __WW_UNARY(cos)
__WW_UNARY(tan) __WW_UNARY(asin) __WW_UNARY(acos) __WW_UNARY(atan) __WW_UNARY(sinh) __WW_UNARY(cosh)
__WW_UNARY(tanh) __WW_UNARY(asinh) __WW_UNARY(acosh) __WW_UNARY(atanh) __WW_UNARY(erf) __WW_UNARY(erfc)
__WW_UNARY(lgamma) __WW_UNARY(tgamma) __WW_UNARY(fabs) __WW_UNARY(floor) __WW_UNARY(ceil) __WW_UNARY(trunc)
__WW_UNARY(round) __WW_UNARY(rint) __WW_UNARY(nearbyint) __WW_UNARY(lround) __WW_UNARY(llround) __WW_UNARY(lrint)
__WW_UNARY(llrint)
__WW_BINARY(atan2) __WW_BINARY(fmod) __WW_BINARY(fmin) __WW_BINARY(fmax) __WW_BINARY(fdim)
__WW_BINARY(hypot) __WW_BINARY(copysign) __WW_BINARY(remainder) __WW_BINARY(nextafter)
template <class T, class U, class V, class = typename __ww_number<T>::real, class = typename __ww_number<U>::real>
__WW_RELAXED inline typename __ww_number<V>::real fma(T x, U y, V z) { return fma((double)x, (double)y, (double)z); }

// NVRTC multiplies out an integer power in the base's type, where nvcc calls the double function.
// An overload cannot be taken away, so the name is moved.
__device__ inline float __ww_pow(float x, float y) { return powf(x, y); }
__device__ inline double __ww_pow(double x, double y) { return pow(x, y); }
template <class T, class U, class = typename __ww_number<T>::real>
__device__ inline typename __ww_number<U>::real __ww_pow(T x, U y) { return pow((double)x, (double)y); }
#define pow __ww_pow

namespace std {
using ::pow, ::powf;
using ::size_t, ::ptrdiff_t, ::intptr_t, ::uintptr_t, ::printf, ::memcpy, ::memset, ::malloc, ::free;
using ::abs, ::labs, ::llabs, ::fma, ::fmaf, ::frexp, ::ldexp, ::modf, ::scalbn, ::ilogb;
using ::isnan, ::isinf, ::isfinite, ::signbit;
template <class T> __WW_RELAXED constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> __WW_RELAXED constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; }
template <class T> __WW_RELAXED constexpr const T& clamp(const T& x, const T& low, const T& high) {
    return x < low ? low : high < x ? high : x;
}
}
