import json
import random

import pytest

from tests.forecast.kernels import forecast
from warpwise.domain.errors import InputError
from warpwise.forecast.weights import FORMAT, SHIPPED_WEIGHTS, current_model, save_model, trained_weights_path

BODY = "y[i] = x[i];"


def shipped():
    return json.loads(SHIPPED_WEIGHTS.read_text())


def install(document):
    trained_weights_path().write_text(json.dumps(document))


def test_saving_what_was_read_gives_the_same_file():
    save_model(current_model(), trained_weights_path())
    assert trained_weights_path().read_text() == SHIPPED_WEIGHTS.read_text()


def test_trained_weights_are_used_as_soon_as_they_are_there():
    before = forecast(BODY, grid=1).time_us
    install(shipped() | {"launch_us": [50, 50]})
    assert before < 5 < 50 < forecast(BODY, grid=1).time_us


def test_weights_with_other_features_still_open():
    before, document = forecast(BODY).time_us, shipped()
    for table in ("rates", "hidden", "width", "largest_shares"):
        document[table]["dropped_since"] = document[table].pop(
            "tensor" if "tensor" in document[table] else "busy_tensor"
        )
    install(document)
    assert forecast(BODY).time_us == before


def test_newer_weights_are_refused_with_the_remedy():
    install({"format": FORMAT + 1})
    with pytest.raises(InputError, match=r"newer warpwise.*delete the file") as raised:
        forecast(BODY)
    assert raised.value.path == str(trained_weights_path())


def test_damaged_weights_are_refused():
    text, chance = SHIPPED_WEIGHTS.read_bytes(), random.Random(0)
    damaged = [b"", b"[]", b"\xff\xfe\x00", *(text[: chance.randrange(len(text) - 2)] for _ in range(10))]
    for key in shipped().keys() - {"format"}:
        damaged += [json.dumps(shipped() | {key: value}).encode() for value in (None, "x", [float("nan")], [[1], []])]
    for content in damaged:
        trained_weights_path().write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            current_model()
