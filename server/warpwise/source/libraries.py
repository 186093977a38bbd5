"""The library headers that device code can use, and the names that show it needs them."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

from warpwise.source.tokens import Token, text_at


@dataclass(frozen=True)
class Library:
    header: str
    """What the compiler is given."""
    spellings: tuple[str, ...]
    """The starts of the `#include` names that bring it in."""
    names: str = ""
    prefixes: tuple[str, ...] = ()
    comes_with_others: bool = False
    """Headers that we cannot read, such as a framework's or the host's, commonly include it."""

    def is_needed(self, used: Set[str]) -> bool:
        return not used.isdisjoint(self.names.split()) or any(name.startswith(self.prefixes) for name in used)


LIBRARY_SWITCHES = ("NDEBUG", "_CG_", "__CUDA_NO_")
"""The starts of the macros that change what library headers declare."""

_HALF = ("__half", "__nv_half", "__float2half", "__floats2half", "__float22half", "__double2half", "make_half")
_HALF_FROM_INTEGERS = tuple(f"__{source}2half" for source in ("int", "uint", "short", "ushort", "ll", "ull"))
_BFLOAT = ("__nv_bfloat", "nv_bfloat", "__bfloat", "make_bfloat", "__float2bf", "__floats2bf", "__float22bf")
_GROUPS = (
    "cooperative_groups this_thread_block this_grid this_cluster this_thread thread_block thread_group grid_group "
    "thread_block_tile tiled_partition coalesced_group coalesced_threads cluster_group"
)

LIBRARIES = (
    Library("cfloat", ("cfloat", "float.h"), "", ("FLT_", "DBL_"), True),
    Library("cassert", ("cassert", "assert.h"), "assert", (), True),
    Library("math_constants.h", ("math_constants.h",), "", ("CUDART_",), True),
    Library("cuda.h", ("cuda.h",), "CUdeviceptr CUtexObject CUsurfObject cuuint32_t cuuint64_t", (), True),
    Library("cuComplex.h", ("cuComplex.h", "cufft", "cublas"), "cuFloatComplex cuDoubleComplex", ("cuC", "make_cu")),
    Library(
        "cuda_fp16.h",
        ("cuda_fp", "cuda_bf16", "mma.h", "cub/"),
        "half half2 nv_half nv_half2 __ushort_as_half __short_as_half",
        _HALF + _HALF_FROM_INTEGERS,
        True,
    ),
    Library("cuda_bf16.h", ("cuda_bf16", "cuda_fp8", "mma.h", "cub/"), "__ushort_as_bfloat16", _BFLOAT, True),
    Library("cuda_fp8.h", ("cuda_fp8",), "", ("__nv_fp8", "__nv_cvt_"), True),
    Library("cuda_fp4.h", ("cuda_fp4",), "", ("__nv_fp4",)),
    Library("mma.h", ("mma.h",), "wmma fragment mma_sync"),
    Library("cuda_pipeline_primitives.h", ("cuda_pipeline",), "", ("__pipeline_",)),
    Library("cooperative_groups.h", ("cooperative_groups",), _GROUPS),
    Library("cooperative_groups/reduce.h", ("cooperative_groups/reduce",), "", ("reduce",)),
    Library("cooperative_groups/scan.h", ("cooperative_groups/scan",), "", ("inclusive_scan", "exclusive_scan")),
    Library("cooperative_groups/memcpy_async.h", ("cooperative_groups/memcpy_async",), "memcpy_async wait wait_prior"),
    Library("cufft.h", ("cufft",), "cufftReal cufftDoubleReal cufftComplex cufftDoubleComplex"),
    Library("thrust/complex.h", ("thrust/",), "thrust::complex"),
    Library("thrust/pair.h", ("thrust/",), "thrust::pair thrust::make_pair"),
    Library("thrust/tuple.h", ("thrust/",), "thrust::tuple thrust::make_tuple thrust::get thrust::tie"),
    Library("thrust/functional.h", ("thrust/",), "thrust::plus thrust::maximum thrust::minimum thrust::less"),
    Library("curand_kernel.h", ("curand_kernel.h",), "", ("curand",), True),
    Library("cub/cub.cuh", ("cub/",), "cub", ("BlockRe", "BlockScan", "BlockLoad", "BlockRadix", "WarpRe", "WarpScan")),
)

# The names here are common words, so they count only in the forms that `spellings_of` gives them.
STANDARD_LIBRARIES = (
    Library(
        "type_traits",
        (),
        "std::true_type std::false_type std::integral_constant std::bool_constant std::void_t std::declval",
        ("std::is_", "std::remove_", "std::add_", "std::make_signed", "std::make_unsigned", "std::conditional",
         "std::enable_if", "std::decay", "std::common_type", "std::underlying_type", "std::aligned_storage",
         "std::alignment_of", "std::conjunction", "std::disjunction", "std::negation", "std::invoke_result"),
    ),
    Library("limits", (), "std::numeric_limits"),
    Library("utility", (), "std::pair std::make_pair std::swap", ("std::index_", "std::make_index", "std::integer_")),
    Library("array", (), "std::array"),
)  # fmt: skip

_SYSTEM_HEADERS = frozenset({
    "assert", "complex", "ctype", "dirent", "dlfcn", "errno", "fcntl", "fenv", "float", "getopt", "inttypes", "limits",
    "locale", "malloc", "math", "memory", "omp", "pthread", "sched", "semaphore", "setjmp", "signal", "stdarg",
    "stdbool", "stddef", "stdint", "stdio", "stdlib", "string", "strings", "time", "unistd", "wchar", "windows",
    "Windows", "io", "mpi", "nccl", "Python", "immintrin", "vector_types", "vector_functions", "builtin_types",
    "device_functions", "driver_types",
})  # fmt: skip
_HOST_LIBRARIES = (
    "sys/", "linux/", "thrust/", "cuda/", "nvtx3/", "boost/", "opencv2/", "pybind11/", "gtest/", "GL/", "vulkan/",
)  # fmt: skip


def spellings_of(tokens: Sequence[Token], index: int) -> Iterator[str]:
    """What the use of a name shows about the libraries that the code needs."""
    name = tokens[index].text
    if name.startswith("make_"):  # `make_float3` yields a `float3`, whose operators may be wanted.
        yield name.removeprefix("make_")
    if text_at(tokens, index - 1) == "::":
        yield f"{text_at(tokens, index - 2)}::{name}"
    elif text_at(tokens, index + 1) == "<":
        yield f"{name}<"


def _is_library_header(name: str) -> bool:
    spellings = (spelling for library in LIBRARIES for spelling in library.spellings)
    return name.startswith(("cuda_runtime", "device_launch_parameters.h", "stdio.h", "stdlib.h", "math.h", *spellings))


def is_foreign_header(name: str) -> bool:
    """Of the system, the toolkit or a large host library. Reading it would cost much, and no kernel needs it."""
    is_standard = "." not in name or name.removesuffix(".h") in _SYSTEM_HEADERS
    return is_standard or name.startswith(_HOST_LIBRARIES) or _is_library_header(name)


def needed_headers(included: Set[str], used: Set[str], visible_namespaces: Set[str]) -> tuple[str, ...]:
    """Of the headers that were `included` but not read, those that code with the `used` names can need."""
    has_unknown = any(not name.startswith("cuda_runtime") for name in included)
    headers = [
        library.header
        for library in LIBRARIES
        if library.is_needed(used)
        and ((library.comes_with_others and has_unknown) or any(n.startswith(library.spellings) for n in included))
    ]
    if "std" in visible_namespaces:
        used = used | {f"std::{name[:-1]}" for name in used if name.endswith("<")}
    headers += [library.header for library in STANDARD_LIBRARIES if library.is_needed(used)]
    if "cuda" in visible_namespaces or any(name.startswith("cuda::") for name in used):
        headers += sorted(name for name in included if name.startswith("cuda/"))
    return tuple(headers)
