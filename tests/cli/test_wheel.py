import os
import re
import shutil
import subprocess
import sys

from tests.conftest import require
from tests.corpus import ROOT, family_file


def test_the_wheel_optimises_sgemm_outside_the_checkout(tmp_path):
    # `uv run` says where it is in UV.
    uv = os.environ.get("UV") or shutil.which("uv")
    require(uv, "uv is not on PATH")

    def run(*command):
        environment = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "PYTHONPATH")}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    run(uv, "build", "--quiet", "--out-dir", "dist", ROOT)
    run(uv, "venv", "--python", sys.executable, "installed")
    run(uv, "pip", "install", "--python", "installed", *(tmp_path / "dist").glob("*.whl"))
    shutil.copy(family_file("sgemm", "0.cu"), tmp_path / "sgemm.cu")
    command = tmp_path / "installed" / "bin" / "warpwise"
    limits = ("--max-candidates", "8", "--budget", "600")
    done = run(command, "optimize", "sgemm.cu", "--device", "h200", *limits, "--output", "fast.cu")
    assert "coalesce_access" in done.stderr and "Verified." in done.stderr
    assert re.search(r"int col = .*\b(threadIdx\.x|tx)\b", (tmp_path / "fast.cu").read_text())
    assert "coalesce_access" not in run(command, "forecast", "fast.cu", "--device", "h200").stdout
    run(command, "doctor")
