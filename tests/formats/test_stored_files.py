"""What a release has written must open in every later one. These folders are never remade; a new format adds one."""

import shutil
from pathlib import Path

import pytest

from benchmarks.forecast_weights import measured_launch
from warpwise.forecast.forecaster import forecast_launch
from warpwise.forecast.tuned import Tuning, load_tuning
from warpwise.forecast.weights import current_model
from warpwise.model.choice import model_in_use
from warpwise.search.storage import default_graph
from warpwise.search.trails import load_trails


@pytest.fixture(autouse=True)
def home_in_format_1(empty_home):
    shutil.copytree(Path(__file__).with_name("home_1"), empty_home, dirs_exist_ok=True)


def test_trained_weights_still_forecast():
    saxpy = measured_launch("saxpy/0.cu@5")
    assert forecast_launch(saxpy.kernel, saxpy.launch, saxpy.device).time_us == pytest.approx(saxpy.time_us, rel=0.15)


def test_a_calibration_keeps_its_scales():
    fit = current_model().devices["l4"]
    assert (fit.architecture, fit.launch_scale, fit.extra_width, fit.scales.max()) == ("sm_89", 1.5, 0.1, 2.0)


def test_a_graph_keeps_its_steps_and_examples():
    graph = default_graph()
    assert {lesson.family for lesson in graph.lessons} == {"saxpy"}
    assert "float4" in graph.best_example("start", "vectorize_access", None).after


def test_what_was_learned_adds_to_the_graph_and_searches_keep_their_paths(empty_home):
    shutil.copytree(Path(__file__).with_name("learned_1"), empty_home, dirs_exist_ok=True)
    assert default_graph().network.edges["warp_per_row", "vectorize_access"]["gain"] == pytest.approx(1.25)
    (trail,) = load_trails()
    assert (trail.kernel, [step.measured for step in trail.steps]) == ("matvec", [6.0, 7.5])


def test_a_teachers_steps_a_chosen_model_and_its_tuning_are_kept(empty_home):
    shutil.copytree(Path(__file__).with_name("model_1"), empty_home, dirs_exist_ok=True)
    (lesson,) = default_graph().network.edges["start", "lane_teams"]["lessons"]
    assert (lesson.gain, lesson.is_measured, lesson.example.after) == (2.5, False, "new")
    assert model_in_use() == "http://localhost:8080/v1#coder"
    assert load_tuning("0123") == Tuning(str(empty_home / "tuned/0123/adapter-ab.gguf"), 2.0, 0.3, 66)
