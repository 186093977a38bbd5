import pytest

from tests.gpu.emulated_driver import EmulatedDriver
from warpwise.gpu.guest import Guest


@pytest.fixture
def script():
    return {}


@pytest.fixture
def guest(script, tmp_path, monkeypatch):
    """The worker's side in this process, where a test can look at the driver."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("warpwise.gpu.stopwatch.sleep", lambda _: None)
    return Guest(EmulatedDriver(lambda: script))
