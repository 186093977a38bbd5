"""`warpwise port` with no model: what is ported, declined and compiled by nvcc, how long it takes, and how fast it is.

usage: python -m benchmarks.porting SET RESULTS.jsonl [--polybench DIR] [--no-search] [--only REGEX]

SET is `own` (benchmarks/port_functions), `polybench` (a copy of PolyBench/C 4.2.1 in DIR, as it is) or `corpus`
(benchmarks/port_twins.c at each family's largest size, against the forecast of the family's fastest step). Cases that
RESULTS.jsonl has are not run again. The last line printed is one JSON object with the figures. It needs nvcc.
"""

import argparse
import json
import os
import re
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tests.cli.command import warpwise
from tests.corpus import CORPUS, family_file, manifest
from warpwise.port.locating import candidates_in
from warpwise.source.file import SourceFile, read_source

FUNCTIONS = Path(__file__).with_name("port_functions")
TWINS = Path(__file__).with_name("port_twins.c")
# Model-labelled: every loop of these carries a dependence, but for sums of one element's terms.
SERIAL_IN_POLYBENCH = {"cholesky", "trisolv", "nussinov", "seidel_2d"}


@dataclass(frozen=True)
class Case:
    path: Path
    function: str
    can_be_parallel: bool = True
    includes: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()


def functions_in(path: Path) -> list[str]:
    """Without the helpers."""
    found = candidates_in(SourceFile(str(path), read_source(path)))
    return [each.name for each in found if "static" not in each.declaration.head.words]


def own_cases() -> list[Case]:
    paths = sorted(FUNCTIONS.iterdir())
    return [Case(path, name, path.stem != "serial_only") for path in paths for name in functions_in(path)]


def polybench_cases(root: Path) -> Iterator[Case]:
    for line in (root / "utilities" / "benchmark_list").read_text().split():
        path = root / line
        name, includes = path.stem.replace("-", "_"), (f"-I{root / 'utilities'}", f"-I{path.parent}")
        yield Case(path, f"kernel_{name}", name not in SERIAL_IN_POLYBENCH, includes)


def corpus_cases() -> Iterator[Case]:
    for name in functions_in(TWINS):
        size = manifest(name)["sizes"][-1]
        yield Case(TWINS, name, settings=tuple(f"--set={key}={value}" for key, value in size.items()))


def best_step(family: str) -> dict[str, object]:
    """The one that was measured fastest at the largest size, of those that keep the precision."""
    known, at = manifest(family), len(manifest(family)["sizes"]) - 1
    files = {step["file"] for step in known["steps"] if "tolerance" not in step}
    rows = map(json.loads, (CORPUS / "measurements" / "h200" / "times.jsonl").read_text().splitlines())
    found = ((re.fullmatch(rf"{family}/(\w+\.cu)(?:\[(.*)\])?@{at}", row["id"]), row) for row in rows)
    timed = [
        (row["cold_us"], match[1], match[2] or "")
        for match, row in found
        if match and match[1] in files and "cold_us" in row
    ]
    measured_us, file, define = min(timed)
    spec = family_file(family, "family.toml")
    done = warpwise(
        "forecast",
        family_file(family, file),
        "--spec",
        spec,
        "--device=h200",
        "--json",
        *[f"-D{define}"] * bool(define),
    )
    return {"best_step": file, "best_measured_us": measured_us, "best_forecast_us": done.rows[-1]["time_us"]}


def run(case: Case, searches: bool) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "port.cu")
        options = (*case.includes, *case.settings, *["--max-candidates=0"] * (not searches))
        began, used = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        done = warpwise(
            "port",
            case.path,
            "--function",
            case.function,
            "--no-model",
            "--device=h200",
            "--json",
            "--output",
            output,
            *options,
        )
        cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
        result = {
            "wall_s": round(time.monotonic() - began, 1),
            "cpu_s": round(cpu_s, 1),
            "load": round(os.getloadavg()[0], 1),
        }
        (row,) = done.rows
        result |= {"function": case.function, "can_be_parallel": case.can_be_parallel, "ported": output.exists()}
        if not output.exists():
            return result | {"line": row["line"], "error": row["error"]}
        nvcc = ["nvcc", "-std=c++20", "-arch=sm_90", "-c", *case.includes, "port.cu"]
        compiled = subprocess.run(nvcc, cwd=folder, capture_output=True, text=True)
    times = {"kernel_us": row["times"][-1]["kernel_us"], "techniques": row["techniques"]}
    return result | times | {"compiles": compiled.returncode == 0, "nvcc": compiled.stderr[:500]}


def figures(rows: list[dict]) -> dict[str, object]:
    parallel, serial = ([row for row in rows if row["can_be_parallel"] == wanted] for wanted in (True, False))
    ported = [row for row in rows if row["ported"]]
    found = {
        "ported": f"{sum(row['ported'] for row in parallel)} of {len(parallel)}",
        "missed": [row["function"] for row in parallel if not row["ported"]],
        "declined": f"{sum(not row['ported'] and bool(row['line']) for row in serial)} of {len(serial)}",
        "compiled": f"{sum(row['compiles'] for row in ported)} of {len(ported)}",
        "median_wall_s": statistics.median(row["wall_s"] for row in ported),
        "worst_wall_s": max(row["wall_s"] for row in rows),
        "median_load": statistics.median(row["load"] for row in rows),
    }
    ratios = {
        row["function"]: round(row["kernel_us"] / row["best_forecast_us"], 2) for row in ported if "best_step" in row
    }
    return found | ({"over_best_step": ratios} if ratios else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", choices=("own", "polybench", "corpus"))
    parser.add_argument("results", type=Path)
    parser.add_argument("--polybench", type=Path, metavar="DIR")
    parser.add_argument("--no-search", action="store_true", help="stop at the first verified port")
    parser.add_argument("--only", default="", metavar="REGEX")
    arguments = parser.parse_args()
    if (arguments.set == "polybench") != bool(arguments.polybench):
        parser.error("--polybench goes with the set `polybench`")
    cases = (
        polybench_cases(arguments.polybench.resolve())
        if arguments.polybench
        else own_cases()
        if arguments.set == "own"
        else corpus_cases()
    )
    lines = arguments.results.read_text().splitlines() if arguments.results.exists() else []
    rows = [json.loads(line) for line in lines]
    for case in cases:
        if re.search(arguments.only, case.function) and all(row["function"] != case.function for row in rows):
            rows.append(
                run(case, not arguments.no_search) | (best_step(case.function) if arguments.set == "corpus" else {})
            )
            print(line := json.dumps(rows[-1]), flush=True)
            with arguments.results.open("a") as file:
                print(line, file=file)
    print(json.dumps(figures(rows)))


if __name__ == "__main__":
    main()
