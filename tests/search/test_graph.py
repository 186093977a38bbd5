import json
import shutil
from random import Random
from statistics import geometric_mean

import msgpack
import pytest

from tests.corpus import CORPUS, FAMILIES, manifest
from warpwise.domain.errors import InputError
from warpwise.gpu.catalogue import device_named
from warpwise.model.answer import WorkedExample
from warpwise.search.build import build_graph
from warpwise.search.graph import START, Lesson, ReasoningGraph
from warpwise.search.limits import measured_limit
from warpwise.search.storage import SHIPPED_GRAPH, default_graph, load_graph, save_graph, user_graph_path


def lesson(technique, gain, follows=START, limit=None, lowers_precision=False, why=""):
    return Lesson("family", follows, technique, limit, gain, lowers_precision, WorkedExample(why, "old", "new"))


def test_the_shipped_graph_is_a_fresh_build(tmp_path):
    built = build_graph(CORPUS)
    save_graph(built, tmp_path / "graph.msgpack")
    assert (tmp_path / "graph.msgpack").read_bytes() == SHIPPED_GRAPH.read_bytes(), "build the shipped graph again"
    assert default_graph().lessons == built.lessons
    assert [path.name for path in tmp_path.iterdir()] == ["graph.msgpack"]


def test_every_step_of_the_corpus_is_in_the_graph():
    steps = [step for family in FAMILIES for step in manifest(family)["steps"] if "parent" in step]
    graph = default_graph()
    assert len(graph.lessons) == len(steps)
    assert graph.techniques == sorted({step["technique"] for step in steps})


def test_a_gain_is_the_measured_geometric_mean_over_the_sizes():
    rows = map(json.loads, (CORPUS / "measurements/h200/times.jsonl").read_text().splitlines())
    times = {row["id"]: row.get("cold_us") for row in rows}
    sizes = range(len(manifest("sgemm")["sizes"]))
    expected = geometric_mean(times[f"sgemm/1.cu@{size}"] / times[f"sgemm/2.cu@{size}"] for size in sizes)
    edge = default_graph().network.edges["coalesce_access", "shared_tiling"]
    [taught] = [taught for taught in edge["lessons"] if taught.family == "sgemm"]
    assert taught.gain == pytest.approx(expected, abs=1e-4)
    assert "__shared__" in taught.example.after
    assert "__shared__" not in taught.example.before


@pytest.mark.parametrize(
    ("busy", "time_us", "limit"),
    [
        ({"dram_read_bytes": 4e8}, 103, "dram"),
        ({"l2_sectors": 2e7}, 103, "l2"),
        ({"l1_wavefronts": 2e7}, 103, "l1"),
        ({"l1_wavefronts": 2e7, "shared_wavefronts": 1.5e7}, 103, "shared"),
        ({"instructions": 9e7, "dram_read_bytes": 2.5e8}, 103, "issue"),
        ({"instructions": 1e6}, 103, "latency"),
        ({}, 4, "launch"),
    ],
)
def test_the_limit_is_the_busiest_resource(busy, time_us, limit):
    names = "dram_read_bytes dram_write_bytes l2_sectors l1_wavefronts shared_wavefronts instructions"
    assert measured_limit(dict.fromkeys(names.split(), 0) | busy, time_us, device_named("h200")) == limit


def test_priors_follow_the_gains_under_the_same_limit():
    graph = ReasoningGraph(
        [
            lesson("a", 4, limit="dram"),
            lesson("a", 1, limit="issue"),
            lesson("b", 1, limit="dram"),
            lesson("b", 4, limit="issue"),
        ]
    )
    assert graph.prior(START, "a", "dram") > graph.prior(START, "b", "dram")
    assert graph.prior(START, "a", "fp32") < graph.prior(START, "b", "fp32")


def test_a_technique_with_no_edge_keeps_a_low_prior():
    graph = ReasoningGraph([lesson("a", 2), lesson("b", 2, follows="a"), lesson("harmful", 0.1)])
    assert 0 < graph.prior(START, "b", None) < graph.prior(START, "a", None) * 0.75
    assert graph.prior(START, "harmful", None) > 0
    assert graph.prior("unheard_of", "also_unheard_of", None) > 0
    assert graph.best_example(START, "unheard_of", None) is None


def test_the_best_example_paid_off_kept_its_precision_and_is_on_the_edge():
    graph = ReasoningGraph(
        [
            lesson("a", 9, follows="x", why="elsewhere"),
            lesson("a", 2, why="here"),
            lesson("a", 20, lowers_precision=True, why="imprecise"),
            lesson("a", 0.5, follows="y", why="slower"),
        ]
    )
    assert graph.best_example(START, "a", None).why == "here"
    assert graph.best_example("y", "a", None).why == "elsewhere"


def test_the_users_graph_wins():
    save_graph(ReasoningGraph([lesson("mine", 2.0)]), user_graph_path())
    assert default_graph().techniques == ["mine"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "corrupt"),
        (b"not a graph", "corrupt"),
        (msgpack.packb([1]), "corrupt"),
        (msgpack.packb({"version": 1, "lessons": [["f", "a", "b", None, -1.0, False, None]]}), "corrupt"),
        (msgpack.packb({"version": 3}), "format 3"),
    ],
)
def test_a_bad_graph_is_named(content, cause):
    user_graph_path().write_bytes(content)
    with pytest.raises(InputError, match=cause) as caught:
        default_graph()
    assert caught.value.path == str(user_graph_path())


def test_a_damaged_graph_either_works_or_is_refused(tmp_path):
    path, random, refused = tmp_path / "graph", Random(0), 0
    save_graph(ReasoningGraph([lesson("a", 2.0), lesson("b", 3.0, follows="a", limit="l1")]), path)
    whole = path.read_bytes()
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[random.randrange(len(whole))] = random.randrange(256)
        path.write_bytes(damaged)
        try:
            assert load_graph(path).prior(START, "a", "l1") > 0
        except InputError:
            refused += 1
    assert refused > 100


def test_a_place_that_cannot_be_written_or_read_is_named(tmp_path):
    with pytest.raises(InputError, match="cannot write"):
        save_graph(ReasoningGraph([]), tmp_path)
    with pytest.raises(InputError, match="cannot read"):
        load_graph(tmp_path / "missing")


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("families/saxpy/family.toml", "steps = [", r"family\.toml: .*malformed"),
        ("families/saxpy/family.toml", '[[steps]]\nfile = "1.cu"\nparent = "0.cu"', r"family\.toml: .*lack '0\.cu'"),
        ("families/saxpy/family.toml", "", "no measured steps"),
        ("measurements/h200/times.jsonl", "{}", r"times\.jsonl:1: "),
    ],
)
def test_a_bad_corpus_is_named(tmp_path, file, content, cause):
    for part in ("families/saxpy", "measurements"):
        shutil.copytree(CORPUS / part, tmp_path / part, copy_function=shutil.copyfile)
    (tmp_path / file).write_text(content)
    with pytest.raises(InputError, match=cause):
        build_graph(tmp_path)


def test_a_missing_corpus_is_named(tmp_path):
    with pytest.raises(InputError, match="cannot read"):
        build_graph(tmp_path)
