"""How long a generated workspace takes to index, and a long file to read. Needs no GPU.

Each measurement is made in a new process with an empty home, so that its time and its peak memory are its own.
"""

import argparse
import gc
import os
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from warpwise.compiler import toolchain
from warpwise.engine.loading import index_workspace, outline, points_of, workloads_at
from warpwise.engine.requests import Request
from warpwise.gpu.catalogue import device_named

FILES_PER_MODULE = 4
FUNCTIONS_PER_FILE = 40
KERNELS = 50

Steps = list[tuple[str, float, float]]
"""Each step's name, wall time and CPU time."""


def kernel(name: str, lines: int) -> str:
    body = "".join(f"    sum = sum * 0.5f + x[i] * {line + 1}.0f;  // step {line}\n" for line in range(lines))
    return (
        f"__global__ void {name}(float* x, int n) {{\n    int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
        f"    if (i >= n) return;\n    float sum = 0;\n{body}    x[i] = sum;\n}}\n"
    )


def launcher(name: str) -> str:
    return (
        f"void run_{name}(int n) {{\n    float* x;\n    cudaMalloc(&x, n * sizeof(float));\n"
        f"    {name}<<<(n + THREADS - 1) / THREADS, THREADS>>>(x, n);\n}}\n"
    )


def host_code(name: str) -> str:
    def function(number: int) -> str:
        steps = "".join(f"    total += weight_{number}_{step}(count, {step});  // a term\n" for step in range(8))
        return f"int {name}_{number}(int count) {{\n    int total = 0;\n{steps}    return total;\n}}\n"

    return "".join(map(function, range(FUNCTIONS_PER_FILE)))


def generate(root: Path, files: int) -> None:
    """Modules of a kernel in a header, its launch, and host code. Every one includes one common header."""
    (root / "include").mkdir(parents=True)
    (root / "include" / "common.h").write_text("#pragma once\n#define THREADS 256\n")
    for number in range(files // FILES_PER_MODULE):
        name = f"part{number}"
        folder = root / "src" / f"group{number % 20}" / name
        folder.mkdir(parents=True)
        (folder / "kernel.cuh").write_text(f'#pragma once\n#include "common.h"\n{kernel(name, 300)}')
        (folder / "launch.cu").write_text(f'#include "kernel.cuh"\n{launcher(name)}{host_code(name)}')
        (folder / "api.hpp").write_text(f"#pragma once\nvoid run_{name}(int n);\n{host_code('inline_' + name)}")
        (folder / "main.cpp").write_text(f'#include "api.hpp"\n{host_code("main")}int main() {{ run_{name}(4096); }}\n')


def timed(steps: Steps, name: str, work: Callable[[], object]) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    steps.append((name, time.perf_counter() - wall, time.process_time() - cpu))


def compile_at(request: Request, *positions: int) -> None:
    for position in positions:
        points_of(workloads_at(request, position))


def workspace_steps(root: Path, is_first: bool) -> Steps:
    path, steps = root / "src" / "group0" / "part0" / "kernel.cuh", Steps()
    request = Request(str(path), path.read_text(), device_named("h200"), workspace=str(root))
    timed(steps, "index" if is_first else "index, from the cache", partial(index_workspace, request))
    if not is_first:
        timed(steps, "a header's launch in another file", partial(workloads_at, request, 0))
        timed(steps, "the same after an edit", partial(workloads_at, replace(request, text=f"\n{request.text}"), 0))
    return steps


def long_file_steps(root: Path) -> Steps:
    names, steps = [f"kernel{number}" for number in range(KERNELS)], Steps()
    text = "#define THREADS 256\n" + "".join(kernel(name, 89) + launcher(name) for name in names)
    request = Request(str(root / "long.cu"), text, device_named("h200"))
    toolchain.version()
    timed(steps, f"outline of {text.count(chr(10)):,} lines", partial(outline, request, None))
    timed(steps, "one kernel compiled", partial(compile_at, request, 0))
    timed(steps, "all the others", partial(compile_at, request, *range(1, KERNELS)))
    edited = replace(request, text=text.replace("float sum = 0;", "float sum = 0;\n    sum += 1;", 1))
    timed(steps, "outline after an edit to the first", partial(outline, edited, None))
    timed(steps, "all the others again", partial(compile_at, edited, *range(1, KERNELS)))
    return steps


def with_peak(measure: Callable[[], Steps]) -> tuple[Steps, float]:
    gc.set_threshold(50_000)  # As in a worker.
    return measure(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def report(label: str, measure: Callable[[], Steps]) -> None:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        steps, peak_mb = pool.submit(with_peak, measure).result()
    for name, wall, cpu in steps:
        print(f"{label:<22}{name:<38}{wall:7.2f} s {cpu:7.2f} s of CPU {peak_mb:6.0f} MB at the process's peak")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="*", default=[500, 2000, 8000])
    sizes = parser.parse_args().files
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WARPWISE_HOME"] = str(Path(scratch, "home"))
        for files in sizes:
            root = Path(scratch, str(files))
            generate(root, files)
            megabytes = sum(each.stat().st_size for each in root.rglob("*.*")) / 1e6
            for is_first in (True, False):
                report(f"{files:,} files, {megabytes:.0f} MB", partial(workspace_steps, root, is_first))
        Path(scratch, "alone").mkdir()
        report(f"{KERNELS} kernels", partial(long_file_steps, Path(scratch, "alone")))


if __name__ == "__main__":
    main()
