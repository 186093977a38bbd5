import os
import shutil
from importlib.util import find_spec

import pytest

from tests.gpu.emulated_gpu import emulated_gpu  # noqa: F401


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU, and skips without one")


def require(present, reason):
    """Skip for want of a tool, unless the run was set up to have them all."""
    if not present:
        (pytest.fail if os.environ.get("WARPWISE_TEST_REQUIRE_TOOLS") else pytest.skip)(reason)


@pytest.fixture(autouse=True)
def empty_home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("WARPWISE_HOME", str(home))
    return home


@pytest.fixture(scope="session")
def nvcc():
    path = shutil.which("nvcc")
    require(path, "nvcc is not on PATH")
    return path


@pytest.fixture(scope="session")
def small_model():
    """The path of SmolLM2-135M-Instruct as a GGUF. It tests the plumbing; it is too small to optimise anything."""
    require(find_spec("llama_cpp"), "llama-cpp-python is not installed")
    from tests.small_model import cached_small_model

    try:
        return cached_small_model()
    except ConnectionError as error:
        require(False, str(error))
