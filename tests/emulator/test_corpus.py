import random

import pytest

from tests.corpus import FAMILIES
from tests.emulator.corpus_runs import STEPS, mismatches, run_step

# benchmarks/emulator.py runs them all.
SAMPLE = random.Random(0).sample([step for step in STEPS if step[1] != "0.cu"], 20)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_gpu_s_results_are_reproduced(family):
    assert mismatches(family) == []


@pytest.mark.parametrize(("family", "name"), SAMPLE)
def test_a_right_step_has_no_fault(family, name):
    _, execution, _ = run_step(family, name)
    assert execution.fault is None
