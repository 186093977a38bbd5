"""What the IR knows of CUDA's own functions."""

from collections.abc import Sequence, Set
from functools import reduce

from warpwise.ir.types import DOUBLE, FLOAT, INT, UNKNOWN, UNSIGNED, Type, common_type

MATH_FUNCTIONS = frozenset({
    "sqrt", "rsqrt", "cbrt", "rcbrt", "exp", "exp2", "exp10", "expm1", "log", "log2", "log10", "log1p", "pow", "sin",
    "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "sinpi", "cospi",
    "erf", "erfc", "erfinv", "normcdf", "lgamma", "tgamma", "hypot", "fabs", "fmin", "fmax", "fmod", "fma", "floor",
    "ceil", "round", "rint", "trunc", "copysign",
})  # fmt: skip
LIMITS = {"FLT_MAX": FLOAT, "FLT_MIN": FLOAT, "INFINITY": FLOAT, "DBL_MAX": DOUBLE, "INT_MAX": INT, "INT_MIN": INT}
_CONVERSIONS = {
    "2float": FLOAT, "2half": Type("__half"), "2bfloat16": Type("__nv_bfloat16"), "2int": INT, "2uint": UNSIGNED,
    "_as_float": FLOAT, "_as_int": INT, "_as_uint": UNSIGNED,
}  # fmt: skip
_WARP_WORDS = frozenset({
    "asm", "__asm", "__asm__", "volatile", "cub", "wmma", "cooperative_groups", "this_grid", "this_cluster",
    "tiled_partition", "coalesced_threads", "thread_rank", "thread_index", "group_index", "group_dim", "dim_threads",
    "__cluster_dims__", "__block_size__", "<<<",
})  # fmt: skip
_WARP_PREFIXES = ("__shfl", "__ballot", "__any", "__all", "__activemask", "__match", "__reduce", "__syncwarp")
_BLOCK_WORDS = frozenset({"__shared__", "this_thread_block", "sync"})
_IMPURE_WORDS = frozenset({"printf", "assert", "malloc", "free", "new", "delete", "clock", "clock64", "__trap"})
_IMPURE_PREFIXES = ("atomic", "__threadfence", "curand", "surf", "__st", "memcpy", "memset")


def result_type(name: str, arguments: Sequence[Type]) -> Type:
    """Of a call of the library. `UNKNOWN` for any other."""
    if name in MATH_FUNCTIONS:
        return FLOAT if all(each.scalar == "float" for each in arguments) else DOUBLE
    if (name.endswith("f") and name[:-1].lstrip("_") in MATH_FUNCTIONS) or name in ("__fdividef", "__saturatef"):
        return FLOAT
    if name in ("min", "max", "abs", "__mul24", "__umul24") and arguments:
        return reduce(common_type, arguments)
    if name.startswith("__shfl") and len(arguments) > 1:
        return arguments[1].plain
    if (name == "__ldg" or name.startswith("atomic")) and arguments:
        return arguments[0].element.plain
    if name.startswith("make_"):
        return Type(name.removeprefix("make_"))
    stem = name.removesuffix("_rn").removesuffix("_rz").removesuffix("_rd").removesuffix("_ru")
    return next((type for end, type in _CONVERSIONS.items() if name.startswith("__") and stem.endswith(end)), UNKNOWN)


def uses_warps(words: Set[str]) -> bool:
    """Whether it may matter which threads share a warp."""
    return not _WARP_WORDS.isdisjoint(words) or any(word.startswith(_WARP_PREFIXES) for word in words)


def uses_blocks(words: Set[str]) -> bool:
    """Whether it may matter which threads share a block."""
    is_scoped = any(word.startswith("__syncthreads") or _is_block_scoped(word) for word in words)
    return is_scoped or not _BLOCK_WORDS.isdisjoint(words)


def acts_outside(words: Set[str]) -> bool:
    """Whether it may do more than compute values and assign them."""
    is_impure = not _IMPURE_WORDS.isdisjoint(words) or any(word.startswith(_IMPURE_PREFIXES) for word in words)
    return is_impure or uses_warps(words) or uses_blocks(words - {"__shared__"})


def _is_block_scoped(word: str) -> bool:
    return word.startswith(("atomic", "__threadfence")) and word.endswith("_block")
