import inspect
import re

import pytest

from tests.corpus import ROOT
from tests.rewrites.subjects import assert_equivalent, subject_of
from warpwise.forecast import findings
from warpwise.rewrites.manual import description, page
from warpwise.rewrites.registry import TECHNIQUES, techniques_doc


@pytest.mark.parametrize("name", TECHNIQUES)
def test_the_example_is_what_the_technique_does(name):
    before, after = (part.partition("```")[0] for part in description(name).split("```cuda\n")[1:])
    assert next(TECHNIQUES[name].propose(subject_of(before))).text == after
    assert_equivalent(before, after)


def test_the_page_is_current():
    assert techniques_doc().read_text(encoding="utf-8") == page(), "run python -m warpwise.rewrites.manual"
    assert (ROOT / "docs" / "techniques.md").read_text(encoding="utf-8") == page()


def test_every_name_that_diagnostics_link_to_is_a_heading():
    linked = set(re.findall(r'Finding\("(\w+)"', inspect.getsource(findings)))
    assert linked and linked <= {line[3:] for line in page().splitlines() if line.startswith("## ")}
