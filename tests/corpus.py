"""The corpus, as the tests and benchmarks read it."""

import gzip
import json
import tomllib
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CORPUS = ROOT / "corpus"
ALL_FAMILIES = sorted(path.name for path in (CORPUS / "families").iterdir())
FAMILIES = [name for name in ALL_FAMILIES if not name.startswith("probe_")]


def family_file(family, name):
    return CORPUS / "families" / family / name


@cache
def manifest(family):
    return tomllib.loads(family_file(family, "family.toml").read_text())


@cache
def recorded_launches():
    """Every launch's true grid, block and arguments, by an id such as `sgemm/0.cu[BLOCK=8]@3` or `gemv/1.cu@check`."""
    with gzip.open(CORPUS / "workloads.jsonl.gz", "rt") as lines:
        return {row["id"]: row for row in map(json.loads, lines)}
