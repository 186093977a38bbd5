"""The command line's verdicts on the corpus's rewrites, with their time and memory, and false faults in right steps.

usage: python -m benchmarks.verification [--families REGEX]

The cases are those of `corpus/tools/score.py verify`. The last line printed is one JSON object with the figures.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.rewrite_cases import has_check_size, right_steps, source_of, workloads_in
from tests.corpus import FAMILIES, family_file, manifest
from warpwise.verify.faults import find_fault


@dataclass(frozen=True)
class Answer:
    is_wrong: bool
    verdict: str | None
    wall_s: float
    cpu_s: float
    peak_mb: float
    """Of the command's largest process."""


def spec_text(family: str) -> str:
    lines = family_file(family, "family.toml").read_text().partition("[[steps]]")[0].splitlines(keepends=True)
    return "".join(line for line in lines if has_check_size(family) or not line.startswith("check = "))


def ask(family: str, file: str) -> Answer:
    """On anonymous copies, with an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(family_file(family, "0.cu"), Path(folder, "a.cu"))
        shutil.copy(family_file(family, file), Path(folder, "b.cu"))
        Path(folder, "spec.toml").write_text(spec_text(family))
        command = [sys.executable, "-m", "warpwise", "verify", "a.cu", "b.cu", "--spec", "spec.toml", "--json"]
        environment = os.environ | {"WARPWISE_HOME": str(Path(folder, "home"))}
        start = time.monotonic()
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process:
            lines = list(process.stdout or ())
            *_, usage = os.wait4(process.pid, 0)
        wall_s = time.monotonic() - start
    said = json.loads(lines[-1]) if lines else {}
    is_wrong = file == manifest(family)["wrong"]["file"]
    if said.get("verdict") != ("different" if is_wrong else "equivalent"):
        print(f"{family}/{file}: {said}", flush=True)
    return Answer(is_wrong, said.get("verdict"), wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def has_fault(family: str, file: str) -> bool:
    faults = [fault for workload in workloads_in(family, source_of(family, file)) if (fault := find_fault(workload))]
    for fault in faults:
        print(f"{family}/{file}: {fault}", flush=True)
    return bool(faults)


def figures(answers: dict[str, Answer], faults: list[bool]) -> dict[str, object]:
    wrong = [each.verdict for each in answers.values() if each.is_wrong]
    right = [each.verdict for each in answers.values() if not each.is_wrong]
    return {
        "wrong": len(wrong),
        "caught": wrong.count("different"),
        "passed_wrongly": wrong.count("equivalent"),
        "right": len(right),
        "accepted": right.count("equivalent"),
        "refused_wrongly": right.count("different"),
        "median_s": round(statistics.median(each.wall_s for each in answers.values()), 2),
        "worst_s": round(max(each.wall_s for each in answers.values()), 2),
        "median_cpu_s": round(statistics.median(each.cpu_s for each in answers.values()), 2),
        "worst_cpu_s": round(max(each.cpu_s for each in answers.values()), 2),
        "slowest": max(answers, key=lambda name: answers[name].cpu_s),
        "peak_mb": round(max(each.peak_mb for each in answers.values())),
        "steps_checked_for_faults": len(faults),
        "steps_with_a_fault": sum(faults),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--families", default="")
    pattern = parser.parse_args().families
    families = [family for family in FAMILIES if re.search(pattern, family)]
    rewrites = [
        (family, file) for family in families for file in (*right_steps(family), manifest(family)["wrong"]["file"])
    ]
    answers = {f"{family}/{file}": ask(family, file) for family, file in rewrites}
    faults = [has_fault(family, step["file"]) for family in families for step in manifest(family)["steps"]]
    print(json.dumps(figures(answers, faults)))


if __name__ == "__main__":
    main()
