"""What warpwise makes of the kernels of other people's projects, unchanged and with no specs.

usage: python -m benchmarks.real_projects RESULTS.jsonl PROJECT... [--sample N] [--seed N] [--optimize N --budget S]

Each kernel's result is appended to RESULTS.jsonl, and a run skips the kernels that are there. With --optimize, which
needs nvcc, N of the kernels with forecasts are then optimised in a copy of their project. A file that includes
cuBLAS or another library counts as unbuildable unless nvcc finds its headers, for instance through CPATH.
"""

import argparse
import json
import os
import signal
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from random import Random

from benchmarks.real_kernels import Listed, kernels_in, request_for
from benchmarks.real_optimize import optimize_copy
from warpwise.compiler.nvrtc import compile_kernel
from warpwise.domain.errors import CompileError, WarpwiseError
from warpwise.engine.analysis import analyse
from warpwise.engine.checks import find_faults
from warpwise.engine.loading import kernels_of, outline, source_of, workloads_at
from warpwise.engine.requests import Request

HANG_CPU_S = 120
COLUMNS = ("kernels", "compiled", "forecast", "reason", "unseen", "crashed", "with faults")


class Hang(BaseException):
    pass


def _interrupt(*_: object) -> None:
    raise Hang(f"no answer in {HANG_CPU_S} CPU-seconds")


def examine(kernel: Listed) -> dict:
    """The outcome is `forecast`, `reason`, `crashed`, or `unseen` if warpwise lists no such kernel and no mistake."""
    result: dict = {"outcome": "unseen", "compiled": False, "faults": []}
    start = time.process_time()
    signal.signal(signal.SIGPROF, _interrupt)
    signal.setitimer(signal.ITIMER_PROF, HANG_CPU_S)
    try:
        _examine(kernel, result)
    except WarpwiseError as error:
        result |= {"outcome": "reason", "said": str(error)}
    except (Exception, Hang):
        result |= {"outcome": "crashed", "said": traceback.format_exc(-6)}
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return result | {"cpu_s": round(time.process_time() - start, 2)}


def _examine(kernel: Listed, result: dict) -> None:
    request = request_for(kernel.project, kernel.file)
    listed = outline(request, None)
    places = {(each.path, each.line): each.position for each in listed.kernels}
    position = places.get((request.path, kernel.line))
    if position is None:
        if listed.error:
            raise listed.error
        outline(request, kernel.name)  # For its reason, if it has one.
        return
    try:
        analyse(request, position, every_size=False)
    except WarpwiseError as error:
        result["compiled"] = not isinstance(error, CompileError) and _compiles(request, position)
        raise
    result |= {"outcome": "forecast", "compiled": True}
    try:
        result["faults"] = [f"{fault.kind}, {fault}" for fault in find_faults(request, position)]
    except WarpwiseError as error:
        result["unchecked"] = str(error)


def _compiles(request: Request, position: int) -> bool:
    source = source_of(request)
    kernel = kernels_of(source)[position]
    try:
        name = workloads_at(request, position)[0].instance if kernel.template_parameters else kernel.qualified_name
        compile_kernel(source.device_code(kernel, name), name, request.device.architecture)
    except WarpwiseError:
        return False
    return True


def resumed(path: Path, kernels: Iterable[Listed], work: Callable[[Listed], dict]) -> dict[Listed, dict]:
    done = {each["key"]: each for each in map(json.loads, path.read_text().splitlines())} if path.exists() else {}
    results = {}
    for kernel in kernels:
        if kernel.key not in done:
            done[kernel.key] = {"key": kernel.key, **work(kernel)}
            with path.open("a") as file:
                print(json.dumps(done[kernel.key]), file=file)
        results[kernel] = done[kernel.key]
    return results


def print_census(results: dict[Listed, dict]) -> None:
    rows: dict[str, Counter] = {Path(kernel.project).name: Counter() for kernel in results} | {"all": Counter()}
    for kernel, result in results.items():
        counts = {"kernels": 1, "compiled": result["compiled"], "with faults": bool(result["faults"])}
        for row in (Path(kernel.project).name, "all"):
            rows[row].update({**counts, result["outcome"]: 1})
        for line in result["faults"] + [result.get("said")] * (result["outcome"] == "crashed"):
            print(f"{kernel.key}: {line}")
    print(f"| project | {' | '.join(COLUMNS)} |\n" + "| --- " * (len(COLUMNS) + 1) + "|")
    for name, row in rows.items():
        print(f"| {name} | {' | '.join(str(int(row[column])) for column in COLUMNS)} |")


def print_edits(results: dict[Listed, dict]) -> None:
    for kernel, result in results.items():
        print(f"{kernel.key}: exit status {result['status']}, edited {result['edited']}, {result['builds']}")
    builds = Counter(outcome for result in results.values() for outcome in result["builds"].values())
    edited = sum(bool(result["edited"]) for result in results.values())
    print(f"{edited} of {len(results)} kernels were rewritten; the files that hold the edits: {dict(builds)}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("projects", type=Path, nargs="+")
    parser.add_argument("--sample", type=int, help="at most this many kernels of each project")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--optimize", type=int, default=0, metavar="N")
    parser.add_argument("--budget", type=float, default=30, help="seconds of search for each kernel")
    options = parser.parse_args()
    kernels = [each for path in options.projects for each in kernels_in(path.resolve(), options.sample, options.seed)]
    with tempfile.TemporaryDirectory() as home:
        os.environ["WARPWISE_HOME"] = home
        results = resumed(options.results, kernels, examine)
        print_census(results)
        forecast = [kernel for kernel, result in results.items() if result["outcome"] == "forecast"]
        chosen = Random(options.seed).sample(forecast, min(options.optimize, len(forecast)))
        edits_path = options.results.with_suffix(".optimize.jsonl")
        if edits := resumed(edits_path, chosen, lambda kernel: optimize_copy(kernel, options.budget)):
            print_edits(edits)
    crashed = any(result["outcome"] == "crashed" for result in results.values())
    return int(crashed or any("broken" in result["builds"].values() for result in edits.values()))


if __name__ == "__main__":
    raise SystemExit(main())
