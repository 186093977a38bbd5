"""`warpwise optimize --write` on a copy of a project, and whether nvcc still takes what it edited."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.real_kernels import Listed, request_for, sources_in
from warpwise.domain.errors import WarpwiseError
from warpwise.engine.loading import outline

NVCC = ("nvcc", "-c", "-o", os.devnull, "-arch=sm_90", "-rdc=true", "--extended-lambda", "--expt-relaxed-constexpr")
_SLACK_S = 300


def optimize_copy(kernel: Listed, budget_s: float) -> dict:
    project = Path(kernel.project)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(shutil.copytree(project, Path(folder, project.name), symlinks=True))
        command = [sys.executable, "-m", "warpwise", "optimize", kernel.file, "--kernel", kernel.name]
        command += ["--no-model", "--write", "--budget", str(budget_s)]
        try:
            done = subprocess.run(command, cwd=copy, capture_output=True, text=True, timeout=budget_s + _SLACK_S)
        except subprocess.TimeoutExpired:
            return {"status": None, "said": "it did not end", "edited": [], "builds": {}}
        edited = _edited(project, copy)
        builds = {str(unit): _build(project, copy, unit) for unit in _units(project, edited)}
    said = (done.stdout + done.stderr)[-2000:]
    return {"status": done.returncode, "said": said, "edited": list(map(str, edited)), "builds": builds}


def _edited(project: Path, copy: Path) -> list[Path]:
    files = (path.relative_to(project) for path in project.rglob("*") if path.is_file())
    return sorted(file for file in files if (project / file).read_bytes() != (copy / file).read_bytes())


def _units(project: Path, edited: list[Path]) -> list[Path]:
    """The edited `.cu` files, and those that include an edited file, directly or not."""
    includes = {
        path.relative_to(project): b"\n".join(line for line in path.read_bytes().splitlines() if b"include" in line)
        for path in (sources_in(project) if edited else ())
    }
    reached, pending = set(edited), list(edited)
    while pending:
        name = pending.pop().name.encode()
        quoted = [before + name + after for before in (b'"', b"<", b"/") for after in (b'"', b">")]
        found = {file for file, lines in includes.items() if any(each in lines for each in quoted)} - reached
        reached |= found
        pending += found
    return sorted(file for file in reached if file.suffix == ".cu")


def _build(project: Path, copy: Path, unit: Path) -> str:
    """`compiles`, `broken`, or `unbuildable` if nvcc refuses the original too."""
    try:
        headers = [Path(header) for header in outline(request_for(project, unit), None).headers]
    except WarpwiseError:
        headers = []
    inside = {parent for header in headers for parent in header.parents[:2] if parent.is_relative_to(project)}
    # Searched last, or a project's own `cuda.h` or `unistd.h` would hide the system's.
    flags = [f"-Xcompiler=-idirafter,{folder.relative_to(project)}" for folder in sorted(inside)]
    for root, outcome in ((copy, "compiles"), (project, "broken")):
        if subprocess.run([*NVCC, *flags, unit], cwd=root, capture_output=True).returncode == 0:
            return outcome
    return "unbuildable"
