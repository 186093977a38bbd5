"""Counts the families whose GPU results the emulator reproduces, and the steps that it runs without a fault.

Run it from the repository's root: python -m benchmarks.emulator
"""

from tests.corpus import FAMILIES
from tests.emulator.corpus_runs import STEPS, mismatches, run_step
from warpwise.domain.errors import WarpwiseError


def fault_in(family: str, name: str) -> str | None:
    try:
        _, execution, _ = run_step(family, name)
    except WarpwiseError as error:
        return str(error)
    return str(execution.fault) if execution.fault else None


def main() -> int:
    wrong = {family: ", ".join(outputs) for family in FAMILIES if (outputs := mismatches(family))}
    faulty = {f"{family}/{name}": fault for family, name in STEPS if (fault := fault_in(family, name))}
    for where, what in (wrong | faulty).items():
        print(f"{where}: {what}")
    print(f"{len(FAMILIES) - len(wrong)} of {len(FAMILIES)} families reproduce check.npz")
    print(f"{len(STEPS) - len(faulty)} of {len(STEPS)} steps run without a fault")
    return int(bool(wrong or faulty))


if __name__ == "__main__":
    raise SystemExit(main())
