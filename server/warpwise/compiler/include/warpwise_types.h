// Describes types as numbers, which types.py reads back from the PTX.
#pragma once

struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;
namespace c10 { struct Half; struct BFloat16; }

namespace __ww {

// In the order of ValueType.
enum Code { Bool = 1, Int8, Uint8, Int16, Uint16, Int, Unsigned, Int64, Uint64, Half, Bfloat16, Float, Double };

template <class T, bool = __is_enum(T)> struct element { enum { code = 0 }; };
template <class T> struct element<T, true> : element<__underlying_type(T)> {};
template <class T> struct bare : element<T> {};
template <class T> struct bare<const T> : bare<T> {};
template <class T> struct bare<volatile T> : bare<T> {};
template <class T> struct bare<const volatile T> : bare<T> {};

#define __WW_ELEMENT(type, value) template <> struct element<type, false> { enum { code = value }; };
#define __WW_VECTORS(type, name, value) __WW_ELEMENT(type, value) \
    __WW_ELEMENT(name##1, value) __WW_ELEMENT(name##2, value) __WW_ELEMENT(name##3, value) __WW_ELEMENT(name##4, value)
__WW_ELEMENT(bool, Bool) __WW_ELEMENT(char, Int8)
__WW_VECTORS(signed char, char, Int8) __WW_VECTORS(unsigned char, uchar, Uint8)
__WW_VECTORS(short, short, Int16) __WW_VECTORS(unsigned short, ushort, Uint16)
__WW_VECTORS(int, int, Int) __WW_VECTORS(unsigned, uint, Unsigned)
__WW_VECTORS(long, long, Int64) __WW_VECTORS(unsigned long, ulong, Uint64)
__WW_VECTORS(long long, longlong, Int64) __WW_VECTORS(unsigned long long, ulonglong, Uint64)
__WW_VECTORS(float, float, Float) __WW_VECTORS(double, double, Double)
__WW_ELEMENT(double4_16a, Double) __WW_ELEMENT(double4_32a, Double)
__WW_ELEMENT(__half, Half) __WW_ELEMENT(__half2, Half)
__WW_ELEMENT(__nv_bfloat16, Bfloat16) __WW_ELEMENT(__nv_bfloat162, Bfloat16)
__WW_ELEMENT(c10::Half, Half) __WW_ELEMENT(c10::BFloat16, Bfloat16)

template <class T> struct innermost : bare<T> {};
template <class T, size_t N> struct innermost<T[N]> : innermost<T> {};

// Enumerators, since NVRTC would write constant variables into the PTX.
template <class T> struct constness { enum { value = 0 }; };
template <class T> struct constness<const T> { enum { value = 1 }; };
template <class T, class = size_t> struct size { enum : size_t { value = 0 }; };
template <class T> struct size<T, decltype(sizeof(T))> { enum : size_t { value = sizeof(T) }; };

struct Row { unsigned long long bytes, code, is_pointer, is_read_only, pointee_bytes; };
template <class T> struct describe {
    static constexpr Row row() { return {sizeof(T), innermost<T>::code, 0, 0, 0}; }
};
template <class T> struct describe<T*> {
    static constexpr Row row() { return {sizeof(T*), innermost<T>::code, 1, constness<T>::value, size<T>::value}; }
};

// A row for each parameter and each variable, then one that keeps the table from being empty or cut short.
template <class Kernel, class... Variables> struct table;
template <class... Parameters, class... Variables> struct table<void (*)(Parameters...), Variables...> {
    Row rows[sizeof...(Parameters) + sizeof...(Variables) + 1] = {
        describe<Parameters>::row()..., describe<Variables>::row()..., {~0ull, ~0ull, ~0ull, ~0ull, ~0ull}};
};
template <class... Parameters, class... Variables>
struct table<void (*)(Parameters...) noexcept, Variables...> : table<void (*)(Parameters...), Variables...> {};

}
