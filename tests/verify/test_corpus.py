import pytest

from benchmarks.mutations import mutants_of
from benchmarks.rewrite_cases import source_of, workloads_in
from warpwise.verify.faults import find_fault
from warpwise.verify.verifier import verify


def workloads(family, file):
    return workloads_in(family, source_of(family, file))


@pytest.mark.parametrize(
    "family",
    ["bias_gradient", "depthwise_conv", "layernorm", "maxpool2d", "pagerank_pull", "row_sort_small", "softmax"],
)
def test_a_wrong_rewrite_is_different(family):
    assert verify(workloads(family, "0.cu"), workloads(family, "wrong.cu")).outcome == "different"


@pytest.mark.parametrize(("family", "file"), [("transpose", "2.cu"), ("sum_reduce", "3.cu"), ("spmv_csr", "1.cu")])
def test_a_right_step_is_equivalent_and_has_no_fault(family, file):
    step = workloads(family, file)
    assert verify(workloads(family, "0.cu"), step).outcome == "equivalent"
    assert find_fault(*step) is None


def test_a_mutant_differs_from_its_source_in_one_place():
    source = source_of("transpose", "2.cu")
    mutants = list(mutants_of(source))
    assert {"dropped_barrier", "off_by_one", "swapped_index", "dropped_tail"} <= {mutant.kind for mutant in mutants}
    for mutant in mutants:
        assert mutant.text != source.text
        assert source.with_text(mutant.text).syntax_error() is None
