"""The VS Code extension. Its own tests are in TypeScript, and run from here so that one command runs everything."""

import json
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path
from typing import get_args

import pytest

from tests.conftest import require
from warpwise.domain.launch import TYPE_BYTES, FillKind, Role
from warpwise.gpu.catalogue import DEVICES
from warpwise.lsp.settings import Settings, updated
from warpwise.workload.spec import spec_problems

ROOT = Path(__file__).parents[2]
CODE_SERVER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "warpwise-tests", "code-server")
MANIFEST = json.loads((ROOT / "package.json").read_text(encoding="utf-8"))
SETTINGS = {
    key.removeprefix("warpwise."): value
    for key, value in MANIFEST["contributes"]["configuration"]["properties"].items()
}

RIGHT_SPECS = [
    "",
    'defines = ["N=4"]\ninclude_dirs = ["include"]\nkernel = "k"',
    'defines = ["N=4"]\n[[kernels]]\nkernel = "k"',
    'grid = ["n // 256", 2]\nblock = 256\nshared_bytes = "4 * n"',
    'args = [{ name = "on", type = "bool", value = true }]',
    *(f'args = [{{ name = "a", type = "{each}" }}]' for each in TYPE_BYTES),
    *(f'args = [{{ name = "a", type = "int", role = "{each}" }}]' for each in get_args(Role)),
    *(
        f'args = [{{ name = "a", type = "int", fill = "{each}", low = 1, high = 9, total = 9 }}]'
        for each in get_args(FillKind)
    ),
]
WRONG_SPECS = [
    "size = 4",
    "kernel = 4",
    'defines = "N=4"',
    "include_dirs = [4]",
    'kernel = "k"\n[[kernels]]',
    '[[kernels]]\ndefines = ["N=4"]',
    "kernels = [4]",
    "sizes = { n = 4 }",
    'sizes = [{ n = "4" }]',
    "check = 4",
    "requires = true",
    "tolerance = -1",
    "grid = []",
    "block = [1, 1, 1, 1]",
    'args = [{ name = "a" }]',
    'args = [{ type = "int" }]',
    'args = [{ name = "a", type = "long" }]',
    'args = [{ name = "a", type = "int", role = "both" }]',
    'args = [{ name = "a", type = "int", length = 4 }]',
    'args = [{ name = "a", type = "int", value = 1, count = 4 }]',
    *(f'args = [{{ name = "a", type = "int", fill = "{each}" }}]' for each in ("offsets", "randint", "constant", "x")),
]


@pytest.fixture
def npm():
    path = shutil.which("npm")
    require(path and (ROOT / "node_modules").is_dir(), "the extension's tools are not installed: run `npm ci`")

    # With dev.py's uv, building the wheel and installing it take seconds.
    variables = {**os.environ, "PATH": os.pathsep.join([os.environ["PATH"], str(ROOT / ".tools" / "uv" / "bin")])}

    def run(*arguments, given=""):
        done = subprocess.run([path, *arguments], cwd=ROOT, env=variables, input=given, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_a_first_session_in_a_real_editor(npm):
    require(CODE_SERVER.is_dir(), f"code-server is not in {CODE_SERVER}: see docs/vscode.md")
    require(shutil.which("chromium"), "chromium is not on PATH")
    assert re.search(r"\bpass 2\b", npm("run", "test:editor"))


def test_the_logic_that_needs_no_editor(npm):
    assert re.search(r"\bpass [1-9]", npm("test"))


def test_the_schema_and_the_parser_agree(npm):
    files = [ROOT / "examples" / "warpwise.toml", *ROOT.glob("corpus/families/*/family.toml")]
    documented = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / "workloads.md").read_text("utf-8"), re.DOTALL)
    right = [*RIGHT_SPECS, *documented, *(file.read_text("utf-8") for file in files)]
    texts = [*right, *WRONG_SPECS]
    tables = json.dumps([tomllib.loads(text) for text in texts])
    verdicts = json.loads(npm("exec", "--no", "tsx", "tests/editor/validate.ts", given=tables))
    for text, is_valid in zip(texts, verdicts, strict=True):
        assert is_valid == (not spec_problems("warpwise.toml", text)) == (text in right), text


def test_the_manifest_has_the_servers_version_defaults_and_devices():
    assert MANIFEST["version"] == tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert updated(Settings(), {key: each["default"] for key, each in SETTINGS.items()}) == (Settings(), [])
    assert SETTINGS["device"]["enum"] == [device.key for device in DEVICES]


def test_the_server_reads_every_setting_but_the_python():
    unread = [key for key in SETTINGS if not updated(Settings(), {key: {}})[1]]
    assert unread == ["python"]


def test_a_workspace_cannot_name_what_runs():
    assert {SETTINGS[key]["scope"] for key in ("python", "model", "driver", "gpu")} == {"machine"}
