// The real header needs a host compiler. Like it, this multiplies and divides without recovering infinities.
#pragma once
#define LIBCUDACXX_ENABLE_SIMPLIFIED_COMPLEX_OPERATIONS
#include <cuda/std/complex>

namespace thrust {
using ::cuda::std::complex, ::cuda::std::abs, ::cuda::std::arg, ::cuda::std::norm, ::cuda::std::conj;
using ::cuda::std::polar, ::cuda::std::exp, ::cuda::std::log, ::cuda::std::sqrt, ::cuda::std::sin, ::cuda::std::cos;
}
