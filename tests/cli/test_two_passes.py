"""A long reduction in one block, from the search to the file."""

import subprocess

import pytest

from tests.cli.command import warpwise
from warpwise.rewrites.manual import description

BEFORE = description("two_pass_reduction").split("```cuda\n")[1].partition("```")[0]


@pytest.fixture
def optimize(tmp_path):
    def run(sizes, *options):
        (tmp_path / "a.cu").write_text(BEFORE)
        (tmp_path / "spec.toml").write_text(f"sizes = [{sizes}]\n")
        options = ("--spec", "spec.toml", "--no-model", "--output", "b.cu", "--json", *options)
        (row,) = warpwise("optimize", "a.cu", *options, cwd=tmp_path).rows
        return row

    return run


def test_the_search_finds_it_and_a_small_size_loses_nothing(optimize, tmp_path, nvcc):
    row = optimize("{ n = 5000 }, { n = 100000000 }", "--max-candidates", "2")
    assert (row["techniques"], row["evidence"]) == (["two_pass_reduction"], "forecast")
    subprocess.run([nvcc, "-c", "-Werror", "all-warnings", "b.cu"], cwd=tmp_path, check=True)


def test_it_is_not_offered_where_the_allocation_may_eat_the_gain(optimize, tmp_path):
    row = optimize("{ n = 270000 }", "--technique", "two_pass_reduction", "--max-candidates", "1")
    assert (row["techniques"], row["candidates"]) == ([], 1)
    assert not (tmp_path / "b.cu").exists()
