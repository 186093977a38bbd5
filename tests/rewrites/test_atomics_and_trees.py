"""block_reduce, privatize_atomics, warp_shuffle, expose_parallelism, and the coarsening of a sum."""

import pytest

from tests.rewrites.subjects import assert_equivalent, first, proposals

INDEX = "int i = blockIdx.x * blockDim.x + threadIdx.x;"
LOAD = f"__shared__ float s[128]; int t = threadIdx.x; {INDEX} s[t] = i < n ? x[i] : 0.0f; __syncthreads();"
HALVING = "for (int h = 64; h > 0; h >>= 1) { if (t < h) s[t] += s[t + h]; __syncthreads(); }"
ADD = "if (t == 0) atomicAdd(y, s[0]);"
ONE_BLOCK = "__shared__ float s[128]; int t = threadIdx.x; float sum = 0; for (int i = t; i < n; i += 128) sum += x[i];"


def program(body, grid="(n + 127) / 128", block="128"):
    return f"""__global__ void k(const float* x, float* y, int* bins, int n) {{ {body} }}
void run(const float* x, float* y, int* bins, int n) {{ k<<<{grid}, {block}>>>(x, y, bins, n); }}
"""


@pytest.mark.parametrize(
    "tree",
    [
        HALVING,
        "for (int h = 1; h < 128; h *= 2) { if ((t & (2 * h - 1)) == 0) s[t] = s[t + h] + s[t]; __syncthreads(); }",
        "for (int h = 1; h < 128; h <<= 1) { int at = 2 * h * t; if (at < 128) s[at] += s[at + h]; __syncthreads(); }",
        "int h = blockDim.x / 2; while (h != 0) { if (t < h) s[t] = fmaxf(s[t], s[t + h]); __syncthreads(); h /= 2; }",
    ],
)
def test_any_tree_becomes_shuffles(tree):
    text = first("warp_shuffle", program(f"{LOAD} {tree} {ADD}")).text
    assert "s[" not in text.partition("__global__")[2] and "__shfl_xor_sync" in text


@pytest.mark.parametrize(
    "text",
    [
        program(f"{LOAD} {HALVING.replace('h > 0', 'h > 1')} {ADD}"),
        program(f"{LOAD} {HALVING.replace('64', '32')} {ADD}"),
        program(f"{LOAD} {HALVING.replace('+=', '-=')} {ADD}"),
        program(f"{LOAD} {HALVING} if (t == 0) y[blockIdx.x] = s[0] - s[1];"),
        program(f"{LOAD} {HALVING} y[i] = s[t];"),
        program(f"if (threadIdx.x >= n) return; {LOAD} {HALVING} {ADD}"),
        program(f"{LOAD} {HALVING} {ADD}", block="n"),
    ],
)
def test_what_is_not_a_whole_reduction_keeps_its_tree(text):
    assert proposals("warp_shuffle", text) == []


def test_an_array_that_serves_two_reductions_and_a_sum_that_is_then_coarsened():
    again = f"float top = s[0]; __syncthreads(); s[t] = top * 0.5f; __syncthreads(); {HALVING}"
    text = program(f"{LOAD} {HALVING} {again} {ADD}")
    result = first("coarsen_threads", first("warp_shuffle", text).text).text
    assert result.count("block_sum(") == 3 and "gridDim.x" in result
    assert_equivalent(text, result)


@pytest.mark.parametrize("result", ["sqrtf(s[0])", "s[0] + 1.0f", "s[0] * s[0]", "(int)s[0]", "s[0] > 0 ? s[0] : 0.0f"])
def test_blocks_are_not_regrouped_unless_the_result_is_linear(result):
    assert proposals("coarsen_threads", program(f"{LOAD} {HALVING} if (t == 0) atomicAdd(y, {result});")) == []
    rest = f"s[t] = sum; __syncthreads(); {HALVING} if (t == 0) y[0] += {result};"
    assert proposals("expose_parallelism", program(f"{ONE_BLOCK} {rest}", grid="1")) == []


def test_one_block_is_spread_only_if_it_adds_to_its_result():
    text = program(f"{ONE_BLOCK} s[t] = sum; __syncthreads(); {HALVING} if (t == 0) y[0] += s[0] / n;", grid="1")
    assert proposals("expose_parallelism", text.replace("y[0] +=", "y[0] =")) == []
    assert proposals("expose_parallelism", text.replace("sum = 0", "sum = 1")) == []
    assert_equivalent(text, first("expose_parallelism", text).text)


def test_a_column_sum_is_shared_among_blocks_only_if_it_is_added():
    text = program(
        f"{INDEX} if (i >= n) return; float sum = 0; for (int r = 0; r < n; ++r) sum += x[r * n + i]; y[i] += sum;"
    )
    shared = first("expose_parallelism", text).text
    assert "atomicAdd(&y[i], sum);" in shared
    assert all(
        "atomicAdd" not in each.text for each in proposals("expose_parallelism", text.replace("y[i] +=", "y[i] *="))
    )
    assert_equivalent(text, shared)


@pytest.mark.parametrize(
    "work",
    [
        "bins[1 + atomicAdd(bins, 1)] = i;",
        "atomicAdd(bins, 1); atomicMax(bins, i);",
        "atomicAdd(bins, 1); y[i] = bins[0];",
        "atomicExch(bins, i);",
    ],
)
@pytest.mark.parametrize("technique", ["block_reduce", "privatize_atomics"])
def test_atomics_whose_order_shows_are_kept(technique, work):
    assert proposals(technique, program(f"{INDEX} if (i < n) {{ {work} }}")) == []


def test_bins_past_the_shared_ones_are_still_updated():
    text = program(f"{INDEX} if (i >= n) return; atomicMax(bins + (i * 37) % 3001, i); atomicAdd(y, x[i]);")
    private = first("privatize_atomics", text).text
    assert "else atomicMax(bins + " in private
    assert_equivalent(text, private)
