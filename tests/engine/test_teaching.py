"""A scripted teacher, with the real compiler, verifier and graph."""

import pytest

from tests.cli.command import warpwise
from tests.engine.test_model_search import RIGHT, ROW_SUMS, WRONG, ScriptedModel
from warpwise.engine.offers import SearchOptions
from warpwise.engine.requests import Request
from warpwise.engine.teaching import teach_with
from warpwise.gpu.catalogue import device_named
from warpwise.search.graph import START, Lesson, ReasoningGraph
from warpwise.search.naming import known_name
from warpwise.search.storage import default_graph, save_graph, team_lessons

SLOWER = RIGHT.replace("row * cols + c", "row * cols + (c + cols) % cols")


def step(name, answer):
    return f"technique: {name}\nwhy: Lanes stride.\n{answer}"


def taught(*answers, steps, text=ROW_SUMS, gpu=None):
    request, options = Request("rows.cu", text, device_named("h200")), SearchOptions(budget_s=600, max_candidates=steps)
    return teach_with(ScriptedModel(*answers), request, 0, options, gpu, lambda *_: None)


def test_only_verified_steps_join_the_graph_which_can_be_shared(tmp_path, monkeypatch):
    wrong = step("drop_the_tail", WRONG["dropped tail"])
    new, idle = step("lane_teams", RIGHT), step("odd_idea", SLOWER)
    result = taught(wrong, wrong, new, "none_of_these", idle, steps=3)
    ((technique, is_new, is_measured),) = [(x.technique, x.is_new, x.is_measured) for x in result.steps]
    assert (technique, is_new, is_measured, result.breakdown) == ("lane_teams", True, False, None)
    assert "where the original gives" in result.refusals[0] and "gained nothing" in result.refusals[1]
    assert not {"drop_the_tail", "odd_idea"} & set(default_graph().techniques)
    assert "__shfl_down_sync" in default_graph().best_example(START, "lane_teams", None).after
    (edge,) = [x for x in warpwise("graph", "show", "--json").rows[0]["edges"] if x["technique"] == "lane_teams"]
    assert (edge["gain"], edge["steps"], edge["forecast_steps"]) == (None, 0, 1) and edge["forecast_gain"] > 2

    shared, lessons = tmp_path / "team.graph", team_lessons()
    assert warpwise("graph", "export", shared, "--json").rows == [{"steps": 1}]
    monkeypatch.setenv("WARPWISE_HOME", str(tmp_path / "colleague"))
    assert [warpwise("graph", "import", shared, "--json").rows for _ in range(2)] == [[{"steps": 1}], [{"steps": 0}]]
    assert team_lessons() == lessons


def test_a_name_is_mapped_by_its_words_or_by_the_teacher_and_a_path_is_kept():
    result = taught(step("one_warp_per_row", SLOWER), step("larger_teams", RIGHT), "tune_block", steps=3)
    path = [(x.follows, x.technique) for x in team_lessons()]
    assert path == [(START, "warp_per_row"), ("warp_per_row", "tune_block")]
    assert [x.named for x in result.steps] == ["one_warp_per_row", "larger_teams"]
    assert result.breakdown == "the script is over"


def test_a_gpu_measures_the_gain(emulated_gpu):
    text = ROW_SUMS.replace("rows=4096 cols=4096", "rows=64 cols=64")
    emulated_gpu.script(us_per_block=-2)
    (kept,) = taught(step("warp_per_row", RIGHT), steps=1, text=text, gpu=emulated_gpu.choice).steps
    assert kept.is_measured and team_lessons()[0].is_measured and kept.gain == pytest.approx(98 / 68, rel=0.02)


@pytest.mark.parametrize(
    ("name", "known"),
    [
        ("loop_unrolling", "unroll_loop"),
        ("shared_memory_tiling", "shared_tiling"),
        ("vectorized_memory_accesses", "vectorize_access"),
        ("thread_coarsening", "coarsen_threads"),
        ("shared_memory_padding", "pad_shared"),
        ("atomic_privatization", "privatize_atomics"),
        ("remove_shared_tiling", None),
        ("warp_specialization", None),
        ("unroll_loop_and_tune_block", None),
    ],
)
def test_other_spellings_of_a_technique(name, known):
    assert known_name(name, default_graph().techniques) == known


def test_a_bad_import_changes_nothing(tmp_path):
    good, bad = (Lesson("f", START, name, None, 2.0, False, None) for name in ("fine", "[click](command:x)"))
    save_graph(ReasoningGraph([good, bad]), tmp_path / "names")
    (tmp_path / "text").write_text("hello")
    for file, cause in (("names", "no plain names"), ("text", "corrupt"), ("missing", "cannot read")):
        done = warpwise("graph", "import", tmp_path / file)
        assert done.status == 2 and cause in done.err
    assert team_lessons() == ()


def test_teaching_needs_a_model(tmp_path):
    done = warpwise("graph", "teach", tmp_path)
    assert done.status == 2 and "--model" in done.err
