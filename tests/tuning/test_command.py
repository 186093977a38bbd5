"""`warpwise train --language-model` and `warpwise model compare`, with real torch and real llama.cpp."""

from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.cli.command import warpwise
from tests.conftest import require
from warpwise.domain.measurement import Measurement
from warpwise.engine import language_training
from warpwise.engine.language_pairs import own_pairs, split
from warpwise.engine.loading import points_of, workloads_at
from warpwise.engine.measuring import store_measurement
from warpwise.engine.requests import Request
from warpwise.forecast.tuned import Tuning, load_tuning
from warpwise.gpu.catalogue import device_named
from warpwise.model.local import LocalModel, gguf_identity
from warpwise.store.database import Store

DEVICE = device_named("h200")
KERNEL = "__global__ void k(float* x) { x[threadIdx.x] = %s; }\nvoid run(float* x) { k<<<1, 32>>>(x); }\n"


def store_pairs(speedup_of):
    with Store() as store:
        for number in range(12):
            path = f"/project/{number}.cu"
            for value, time_us in (("1", 100.0), ("2", 100 / speedup_of(path))):
                (point,) = points_of(workloads_at(Request(path, KERNEL % value, DEVICE), 0))
                store_measurement(store, point, DEVICE, Measurement(DEVICE.key, time_us, time_us, 0.0))
        return own_pairs(store.records())


def test_an_adapter_is_used_only_if_it_does_better_on_left_out_families(small_model, tmp_path):
    require(find_spec("torch"), "torch is not installed")
    own = store_pairs(lambda path: 3)
    assert [(x.speedup, x.comparison.pair.after.code[-4:]) for x in own] == [(pytest.approx(3), "2; }")] * 12
    with LocalModel(small_model) as model:
        row = asdict(language_training.tune(model, [], own, 3, 4, lambda *_: None))
    assert (row["training_pairs"], row["left_out_pairs"], row["own_pairs"], row["weight"]) == (3, 1, 4, 0)
    assert row["adopted"] and row["loss_after"] < row["loss_before"] and row["last_loss"] < row["first_loss"]
    assert {each.suffix for each in Path(row["path"]).iterdir()} <= {".gguf", ".json", ".lock"}

    for name, value in (("a.cu", "1"), ("b.cu", "2"), ("c.cu", "tex1Dfetch<float>(unknown, 0)")):
        (tmp_path / name).write_text(KERNEL % value)
    options = ("--model", small_model, "--device", "h200", "--json")
    (both,), (alone,) = (warpwise("model", "compare", "a.cu", x, *options, cwd=tmp_path).rows for x in ("b.cu", "c.cu"))
    assert both["model"][6] > 0.5 and both["blend"] == pytest.approx(both["numeric"])
    assert both["speedup"] == pytest.approx(3), "the stored times correct the numeric forecast"
    assert (alone["numeric"], alone["speedup"], alone["blend"]) == (None, None, alone["model"])
    assert "no numeric forecast" in alone["notes"][0]

    # What it is now taught is wrong of the left-out families.
    training, _ = split([], own, 99)
    store_pairs(lambda path: 0.1 if any(each.family.startswith(f"{path}:") for each in training) else 3)
    (again,) = warpwise("train", "--language-model", "--model", small_model, "--pairs", 1, "--json").rows
    assert not again["adopted"]
    assert again["loss_after"] > again["loss_before"] == pytest.approx(row["loss_after"], abs=0.1)
    assert load_tuning(gguf_identity(small_model)).adapter == row["adapter"]
    Path(row["adapter"]).unlink()
    assert load_tuning(gguf_identity(small_model)) == Tuning()


@pytest.mark.parametrize(
    ("options", "cause"),
    [("--language-model", "needs a model"), ("--epochs 1", "go with"), ("--language-model --pairs 0", "over 0")],
)
def test_bad_options_are_named(options, cause):
    done = warpwise("train", *options.split())
    assert done.status == 2 and cause in done.err
