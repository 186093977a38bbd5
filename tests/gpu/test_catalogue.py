import json

import pytest

from tests.corpus import CORPUS
from warpwise.domain.errors import InputError
from warpwise.gpu.attributes import describe_device
from warpwise.gpu.catalogue import device_named


def test_the_catalogue_agrees_with_the_recorded_attributes():
    recorded = json.loads((CORPUS / "measurements/h200/device.json").read_text())
    assert describe_device(recorded["name"], recorded["attributes"].__getitem__) == device_named("H200")


def test_an_unknown_device_lists_the_known():
    with pytest.raises(InputError, match=r"'voodoo'.*h200"):
        device_named("voodoo")
