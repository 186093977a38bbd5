"""A long reduction in one block, from the search to the file."""

import subprocess

from tests.cli.command import warpwise
from warpwise.rewrites.manual import description

BEFORE = description("two_pass_reduction").split("```cuda\n")[1].partition("```")[0]


def test_the_search_finds_it_and_a_small_size_loses_nothing(tmp_path, nvcc):
    (tmp_path / "a.cu").write_text(BEFORE)
    (tmp_path / "spec.toml").write_text("sizes = [{ n = 5000 }, { n = 100000000 }]\n")
    options = "--spec spec.toml --no-model --max-candidates 1 --output b.cu --json"
    (row,) = warpwise("optimize", "a.cu", *options.split(), cwd=tmp_path).rows
    assert (row["techniques"], row["evidence"]) == (["two_pass_reduction"], "forecast")
    subprocess.run([nvcc, "-c", "-Werror", "all-warnings", "b.cu"], cwd=tmp_path, check=True)
