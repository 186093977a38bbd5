"""A candidate that is saved under another name than the file that the project uses."""

from dataclasses import replace

import pytest

from tests.project.test_workspace import KERNEL, PROTOTYPE, launch, request_in
from warpwise.domain.errors import CompileError
from warpwise.engine.checks import verify_kernel

HEADER = KERNEL.replace("= 1;", "= VALUE;")
MAIN = '#define VALUE 3\n#include "k.cuh"\n' + launch(64)


def outcome(request, path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return verify_kernel(request, 0, replace(request, path=str(path), text=text), False).outcome


def test_it_takes_the_originals_place_in_the_file_that_includes_it(tmp_path):
    request = request_in(tmp_path, {"k.cuh": HEADER, "main.cu": MAIN})
    assert outcome(request, tmp_path / "fast.cuh", HEADER.replace("VALUE", "2 * VALUE - 3")) == "equivalent"
    assert outcome(request, tmp_path / "fast.cuh", HEADER.replace("blockDim.x", "128")) == "different"
    with pytest.raises(CompileError, match=r"fast\.cuh:1: .*WRONG"):
        outcome(request, tmp_path / "fast.cuh", HEADER.replace("VALUE", "WRONG"))


def test_it_is_checked_at_a_launch_that_only_another_file_has(tmp_path):
    request = request_in(tmp_path / "project", {"k.cu": KERNEL + launch(128), "main.cu": PROTOTYPE + launch(64, "go")})
    assert outcome(request, tmp_path / "fast.cu", request.text.replace("blockDim.x", "128")) == "different"


def test_a_candidate_with_headers_of_its_own_keeps_them(tmp_path):
    text = '#include "value.h"\n' + HEADER + launch(64)
    files = {"old/k.cu": text, "old/value.h": "#define VALUE 3", "old/main.cu": PROTOTYPE + launch(32, "go")}
    request = request_in(tmp_path, files | {"new/value.h": "#define VALUE 4"})
    assert outcome(request, tmp_path / "new/k.cu", text) == "different"
