"""How many seeded mutants of the corpus's right steps the verifier catches.

usage: python -m benchmarks.mutants RESULTS.jsonl [--families REGEX] [--retry]

Results are appended as they come, so a run can be stopped and resumed. A mutant is caught if it is `different` from its
family's `0.cu`. All others count as missed, but for those that `harmless_mutants.toml` lists.
"""

import argparse
import json
import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.mutations import KINDS, Mutant, mutants_of
from benchmarks.rewrite_cases import right_steps, source_of, workloads_in
from tests.corpus import FAMILIES
from warpwise.domain.errors import CompileError, WarpwiseError
from warpwise.verify.verifier import verify

SEED = 0
MOST_OF_A_KIND = 98
HARMLESS = Path(__file__).with_name("harmless_mutants.toml")
NOT_COMPILED = "not compiled"


class Case(NamedTuple):
    family: str
    file: str
    mutant: Mutant

    @property
    def name(self) -> str:
        return f"{self.family}/{self.file}:{self.mutant.place} {self.mutant.kind}"


def chosen_cases() -> list[Case]:
    by_kind: dict[str, dict[str, Case]] = defaultdict(dict)
    for family in FAMILIES:
        for file in right_steps(family):
            for mutant in mutants_of(source_of(family, file)):
                case = Case(family, file, mutant)
                by_kind[mutant.kind].setdefault(case.name, case)
    pools = (list(cases.values()) for cases in by_kind.values())
    chosen = [case for pool in pools for case in Random(SEED).sample(pool, min(len(pool), MOST_OF_A_KIND))]
    return sorted(chosen, key=lambda case: case.name)


def judged(cases: list[Case]) -> Iterator[dict[str, str]]:
    for family in dict.fromkeys(case.family for case in cases):
        original = workloads_in(family, source_of(family, "0.cu"))
        for case in (case for case in cases if case.family == family):
            source = source_of(family, case.file).with_text(case.mutant.text)
            try:
                candidate = workloads_in(family, source)
                candidate[0].launch(candidate[0].sizes[-1])
                verdict = verify(original, candidate)
                outcome, reason = str(verdict.outcome), verdict.reason
            except WarpwiseError as error:
                outcome, reason = NOT_COMPILED if isinstance(error, CompileError) else "error", error.message
            yield {"name": case.name, "change": case.mutant.change, "outcome": outcome, "reason": reason}


def read_results(path: Path) -> dict[str, dict[str, str]]:
    return {row["name"]: row for row in map(json.loads, path.read_text().splitlines())} if path.exists() else {}


def report(cases: list[Case], results: dict[str, dict[str, str]]) -> None:
    harmless = tomllib.loads(HARMLESS.read_text())
    counts: dict[str, Counter[str]] = {kind: Counter() for kind in (*KINDS, "all")}
    for case in cases:
        row = results[case.name]
        if row["outcome"] == NOT_COMPILED:
            label = NOT_COMPILED
        elif case.name in harmless:
            label = "harmless but refused" if row["outcome"] == "different" else "harmless"
        else:
            label = "caught" if row["outcome"] == "different" else "missed"
        if label in ("missed", "harmless but refused"):
            print(f"{label}: {case.name}: {row['change']}: {row['outcome']}")
        counts[case.mutant.kind][label] += 1
        counts["all"][label] += 1
    print(json.dumps(counts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--families", default="")
    parser.add_argument("--retry", action="store_true", help="run the missed ones again")
    options = parser.parse_args()
    cases = [case for case in chosen_cases() if re.search(options.families, case.family)]
    results, harmless = read_results(options.results), tomllib.loads(HARMLESS.read_text())
    settled = {
        name for name, row in results.items() if row["outcome"] in ("different", NOT_COMPILED) or name in harmless
    }
    done = settled if options.retry else results.keys()
    with options.results.open("a") as lines:
        for row in judged([case for case in cases if case.name not in done]):
            print(json.dumps(row), file=lines, flush=True)
    report(cases, read_results(options.results))


if __name__ == "__main__":
    main()
