"""What a kernel relies on about the way that its threads are grouped."""

from collections.abc import Set

from warpwise.rewrites.variables import Code
from warpwise.source.kernels import Kernel

_WARP_WORDS = frozenset({
    "asm", "__asm", "__asm__", "volatile", "warpSize", "cub", "wmma", "cooperative_groups", "this_grid", "this_cluster",
    "tiled_partition", "coalesced_threads", "thread_rank", "thread_index", "group_index", "group_dim", "dim_threads",
    "__cluster_dims__", "__block_size__", "<<<",
})  # fmt: skip
_WARP_PREFIXES = ("__shfl", "__ballot", "__any", "__all", "__activemask", "__match", "__reduce", "__syncwarp")
_BLOCK_WORDS = frozenset({"__shared__", "this_thread_block", "sync"})


def kernel_words(code: Code, kernel: Kernel) -> set[str]:
    return code.words_reached(code.tokens_in(kernel.span))


def uses_warps(words: Set[str]) -> bool:
    """Whether it may matter which threads share a warp."""
    return not _WARP_WORDS.isdisjoint(words) or any(word.startswith(_WARP_PREFIXES) for word in words)


def uses_blocks(words: Set[str]) -> bool:
    """Whether it may matter which threads share a block."""
    is_scoped = any(word.startswith("__syncthreads") or _is_block_scoped(word) for word in words)
    return is_scoped or not _BLOCK_WORDS.isdisjoint(words)


def _is_block_scoped(word: str) -> bool:
    return word.startswith(("atomic", "__threadfence")) and word.endswith("_block")
