"""What warps and blocks do together: intrinsics, cooperative groups, CUB and asynchronous copies."""

import numpy as np
import pytest

from tests.emulator.kernels import Out, ints, run

T = np.arange(128)
LANE = T % 32
X = ints(np.random.default_rng(0).integers(-20, 20, 128))
GROUPS = ["cooperative_groups.h", *(f"cooperative_groups/{name}.h" for name in ("reduce", "scan", "memcpy_async"))]


def over(size, function, values=X):
    """`function` of each group of `size` threads, for each thread."""
    return np.concatenate([np.broadcast_to(function(group), size) for group in values.reshape(-1, size)])


def bits(truths):
    return np.packbits(truths, bitorder="little").view(np.int32)[0]


def check(expected, setup="", **options):
    """Each key is an expression of `v`, the thread's value, or statements that end with one. Blocks have 64 threads."""
    rows = "".join(
        f"y[{128 * row} + i] = [&]() -> int {{ {last_returned(text)} }}();\n" for row, text in enumerate(expected)
    )
    y = run(f"int v = x[i]; {setup} {rows}", grid=2, block=64, x=X, y=Out(128 * len(expected)), **options)["y"]
    for (text, values), actual in zip(expected.items(), y.reshape(-1, 128), strict=True):
        assert actual.tolist() == np.broadcast_to(values, 128).astype(np.int32).tolist(), text


def last_returned(text):
    statements, separator, expression = text.rpartition(";")
    return f"{statements}{separator} return {expression};"


def test_warp_intrinsics():
    check({
        "__shfl_sync(~0u, v, 35)": over(32, lambda g: g[3]),
        "__shfl_sync(~0u, v, t + 1, 8)": over(8, lambda g: np.roll(g, -1)),
        "__shfl_up_sync(~0u, v, 3, 16)": X[np.where(T % 16 < 3, T, T - 3)],
        "__shfl_down_sync(~0u, v, 5)": X[np.where(LANE < 27, T + 5, T)],
        "__shfl_xor_sync(~0u, v * 1e-3, 9) > 0": X[T ^ 9] > 0,
        "__ballot_sync(~0u, v > 0)": over(32, lambda g: bits(g > 0)),
        "__all_sync(0xF << (t & 28), v > -12)": over(4, lambda g: (g > -12).all()),
        "__any_sync(0xF << (t & 28), v > 12)": over(4, lambda g: (g > 12).any()),
        "__uni_sync(3 << (t & 30), v > 0)": over(2, lambda g: (g[0] > 0) == (g[1] > 0)),
        "__match_any_sync(~0u, v)": over(32, lambda g: [bits(g == v) for v in g]),
        "__match_any_sync(~0u, (long long)v << 32)": over(32, lambda g: [bits(g == v) for v in g]),
        "int same; int mask = __match_all_sync(~0u, i < 40, &same); mask + 5 * same": np.where(T // 32 == 1, 0, 4),
        "__reduce_add_sync(~0u, v)": over(32, sum),
        "__reduce_min_sync(0xFFFF << (t & 16), v)": over(16, min),
        "__reduce_max_sync(~0u, (unsigned)v)": over(32, max, X.view(np.uint32)),
        "__reduce_xor_sync(~0u, v)": over(32, np.bitwise_xor.reduce),
        "v > 0 ? __activemask() : 0": over(32, lambda g: bits(g > 0)) * (X > 0),
        "__fns(0xF0F0, 5, t % 8 + 1)": np.resize([5, 6, 7, 12, 13, 14, 15, -1], 128),
    })  # fmt: skip


def test_barriers_that_reduce():
    check({
        "__syncthreads_count(v > 0)": over(64, lambda g: (g > 0).sum()),
        "__syncthreads_and(i != 70) != 0": T < 64,
        "__syncthreads_or(i == 70) != 0": T >= 64,
    })  # fmt: skip


def test_named_barriers_between_a_producer_and_a_consumer():
    body = """__shared__ int s[32]; int sum = 0;
        for (int j = 0; j < n; j++)
            if (t < 32) {
                asm volatile("bar.sync 1, 64;" ::: "memory"); sum += s[31 - t];
                asm volatile("bar.arrive 2, 64;" ::: "memory");
            } else {
                s[t - 32] = t * j; asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
            }
        if (t < 32) y[blockIdx.x * 32 + t] = sum;"""
    assert run(body, grid=2, block=64, n=np.int32(4), y=Out(64))["y"].tolist() == (6 * (63 - LANE[:64])).tolist()


def test_cooperative_groups():
    setup = """namespace cg = cooperative_groups; auto block = cg::this_thread_block(); __shared__ int s[64];
        auto warp = cg::tiled_partition<32>(block); auto tile = cg::tiled_partition<8>(warp);"""
    positive = "if (v <= 0) return 0; auto g = cg::coalesced_threads();"
    check({
        "s[t] = v; block.sync(); int r = s[63 - t]; block.sync(); r": over(64, np.flip),
        "s[t] = v; tile.sync(); int r = s[t ^ 7]; block.sync(); r": over(8, np.flip),
        "auto g = cg::tiled_partition(block, 4); s[t] = v; g.sync(); int r = s[t ^ 3]; block.sync(); r":
            over(4, np.flip),
        "tile.meta_group_rank() * 100 + tile.thread_rank()": LANE // 8 * 100 + T % 8,
        "tile.shfl(v, 2)": over(8, lambda g: g[2]),
        "cg::reduce(warp, v, cg::plus<int>())": over(32, sum),
        "cg::reduce(tile, (float)v, cg::greater<float>())": over(8, max),
        "cg::inclusive_scan(tile, v)": over(8, np.cumsum),
        "cg::reduce(cg::tiled_partition<64>(block), v, cg::plus<int>())": over(64, sum),
        f"{positive} g.size() * 100 + g.thread_rank()":
            over(32, lambda g: 100 * (g > 0).sum() + np.cumsum(g > 0) - 1) * (X > 0),
        f"{positive} g.shfl(v, 1)": over(32, lambda g: g[g > 0][1]) * (X > 0),
        f"{positive} cg::reduce(g, (float)v, cg::plus<float>())": over(32, lambda g: g[g > 0].sum()) * (X > 0),
        "cg::labeled_partition(warp, v).size()": over(32, lambda g: [(g == v).sum() for v in g]),
        "cg::this_grid().thread_rank()": T,
        "cg::memcpy_async(block, s, x + i - t, 256); cg::wait(block); s[63 - t]": over(64, np.flip),
    }, setup, headers=GROUPS)  # fmt: skip


def test_cub():
    def using(primitive, statements, storage="s"):
        return f"using P = cub::{primitive}; __shared__ P::TempStorage {storage}; int r, a[1] = {{v}}; {statements}"

    check({
        using("WarpReduce<int>", "r = P(s[t / 32]).Sum(v); t % 32 ? 0 : r", "s[2]"): over(32, sum) * (LANE == 0),
        using("WarpReduce<float, 8>", "r = P(s[t / 8]).Sum(v); t % 8 ? 0 : r", "s[8]"): over(8, sum) * (T % 8 == 0),
        using("WarpScan<int>", "P(s[t / 32]).InclusiveSum(v, r); r", "s[2]"): over(32, np.cumsum),
        using("BlockReduce<float, 64>", "r = P(s).Sum(v, 50); t ? 0 : r"):
            over(64, lambda g: sum(g[:50])) * (T % 64 == 0),
        using("BlockReduce<int, 64, cub::BLOCK_REDUCE_RAKING>", "r = P(s).Sum(v); t ? 0 : r"):
            over(64, sum) * (T % 64 == 0),
        using("BlockScan<int, 64>", "P(s).ExclusiveSum(v, r); r"): over(64, np.cumsum) - X,
        using("BlockScan<double, 64, cub::BLOCK_SCAN_WARP_SCANS>", "double d; P(s).InclusiveSum(v, d); d"):
            over(64, np.cumsum),
        using("BlockLoad<int, 64, 2, cub::BLOCK_LOAD_WARP_TRANSPOSE>", "int b[2]; P(s).Load(x, b, 99, 7); b[1]"):
            np.tile(np.where(T < 99, X, 7)[1::2], 2),
        using("BlockStore<int, 64, 2, cub::BLOCK_STORE_TRANSPOSE>",
              "__shared__ int o[128]; int b[2] = {t, v}; P(s).Store(o, b); __syncthreads(); o[2 * t + 1]"): X,
        using("BlockRadixSort<int, 64, 1>", "P(s).Sort(a); a[0]"): over(64, np.sort),
        using("BlockMergeSort<int, 64, 1>", "P(s).Sort(a, [](int p, int q) { return p > q; }); a[0]"):
            over(64, lambda g: np.sort(g)[::-1]),
    }, headers=["cuda_fp16.h", "cuda_bf16.h", "cub/cub.cuh"])  # fmt: skip


def test_asynchronous_copies_land_group_by_group():
    body = """__shared__ int4 s[2][32];
        __pipeline_memcpy_async(&s[0][t], x + 4 * t, 16); __pipeline_commit();
        __pipeline_memcpy_async(&s[1][t], x + 4 * t, 16, 8); __pipeline_commit();
        __pipeline_wait_prior(1); __syncthreads(); y[t] = s[0][31 - t].w;
        __pipeline_wait_prior(0); y[32 + t] = s[1][t].y + s[1][t].z;"""
    y = run(body, headers=["cuda_pipeline_primitives.h"], x=X, y=Out(64))["y"]
    assert y.tolist() == [*X[::-4], *X[1::4]]


@pytest.mark.parametrize("size", ["4", "cuda::aligned_size_t<4>(4)"])
def test_a_thread_s_own_pipeline(size):
    statements = f"""__shared__ int s[64]; auto pipe = cuda::make_pipeline();
        pipe.producer_acquire(); cuda::memcpy_async(s + t, x + i, {size}, pipe); pipe.producer_commit();
        pipe.consumer_wait(); __syncthreads(); s[63 - t]"""
    check({statements: over(64, np.flip)}, headers=["cuda/pipeline"])
