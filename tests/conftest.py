import os
import shutil

import pytest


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
