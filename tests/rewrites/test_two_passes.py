import pytest

from tests.rewrites.reductions import ARG_MAX, COLUMNS, MOMENTS
from tests.rewrites.subjects import subject_of
from warpwise.engine.assessing import assess, attempt
from warpwise.engine.checks import verify_kernel
from warpwise.engine.editions import Edition
from warpwise.engine.lineage import Step, Variant
from warpwise.engine.requests import Request
from warpwise.gpu.catalogue import device_named
from warpwise.rewrites.registry import TECHNIQUES
from warpwise.search.problem import Move


def rewritten(text):
    rewrite = next(TECHNIQUES["two_pass_reduction"].propose(subject_of(text)), None)
    return rewrite and rewrite.text


def verdict(before, after):
    original, candidate = (Request("kernel.cu", text, device_named("h200")) for text in (before, after))
    return verify_kernel(original, 0, candidate, allow_lower_precision=False)


def test_several_sums_with_a_first_value_for_each_of_a_few_rows():
    found = verdict(MOMENTS, rewritten(MOMENTS))
    assert (found.outcome, found.assumes) == ("equivalent", ())


def test_every_launch_of_a_template_gets_both_passes():
    after = rewritten(COLUMNS)
    assert after.count("column_max_first_pass<float><<<") == after.count("cudaFreeAsync") == 2
    found = verdict(COLUMNS, after)
    assert (found.outcome, found.numerics) == ("equivalent", "exact")


def test_ties_between_parts_are_put_to_the_test():
    after = rewritten(ARG_MAX)
    assert "stats::findPeakFirstPass<<<parts, 128, 0, stream>>>(values, n, partials);" in after
    assert "if (partials) cudaFreeAsync(partials, stream);" in after
    found = verdict(ARG_MAX, after.replace("other.index < index", "other.index > index"))
    assert found.outcome == "different"
    assert "with ties and zeros, `peakAt[0]`" in found.reason


@pytest.mark.parametrize(("cols", "pays"), [(33_000, False), (4_000_000, True)])
def test_it_is_a_sure_gain_only_where_that_outweighs_the_allocation(cols, pays):
    edition = Edition(Request("kernel.cu", MOMENTS, device_named("h200"), settings={"cols": cols}), 0)
    original = Variant(assess(edition, None))
    rewrite, assessment = attempt(edition, "two_pass_reduction", 0, original.screen)
    variant = Variant(assessment, Step(original, Move("two_pass_reduction"), 0, rewrite))
    assert variant.is_surely_faster == pays
    assert attempt(variant.edition, "unroll_loop", 0, variant.screen) is None


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("cols=1000000", "cols=20000"),
        ("rows=4", "rows=400"),
        ("sum += row[c];", "sum = sum / 2 + row[c];"),
        ("sum += row[c];", "sum += row[c]; variance[rows + c] = row[c];"),
        ("sum += row[c];", "sum += row[c]; __syncthreads();"),
        ("sum += row[c];", "if (row[c] < 0) break; sum += row[c];"),
        ("    float sum = bias", "    mean[blockIdx.x] += 1;\n    float sum = bias"),
        ("c < cols", "c < (size_t)row[0]"),
        ("cols, float bias) {\n    const", "cols, float bias = 0) {\n    const"),
        (">>>(x, mean", ">>>(x++, mean"),
    ],
)
def test_what_is_left_alone(old, new):
    assert old in MOMENTS
    assert rewritten(MOMENTS.replace(old, new)) is None
