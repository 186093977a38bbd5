"""Merge a corpus's trajectories and measurements into a reasoning graph."""

import json
import tomllib
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from warpwise.domain.errors import InputError
from warpwise.gpu.catalogue import device_named
from warpwise.model.examples import worked_example
from warpwise.search.graph import START, Lesson, ReasoningGraph
from warpwise.search.limits import measured_limit

_DEVICE = "h200"

_Rows = dict[str, dict[str, Any]]
"""Measurements by `family/file`, then by size."""


def build_graph(corpus_dir: Path) -> ReasoningGraph:
    measurements = corpus_dir / "measurements" / _DEVICE
    times = _read_rows(measurements / "times.jsonl", "cold_us")
    counters = _read_rows(measurements / "counters.jsonl", "instructions")
    lessons: list[Lesson] = []
    for manifest in sorted(corpus_dir.glob("families/*/family.toml")):
        try:
            lessons += _family_lessons(manifest, times, counters)
        except KeyError as error:
            raise InputError(f"a step or its measurements lack {error}", str(manifest)) from None
        except (TypeError, ValueError, ZeroDivisionError) as error:
            raise InputError(f"the steps or their measurements are malformed: {error}", str(manifest)) from None
    if not lessons:
        raise InputError("the corpus has no measured steps", str(corpus_dir))
    return ReasoningGraph(lessons)


def _family_lessons(manifest: Path, times: _Rows, counters: _Rows) -> Iterator[Lesson]:
    folder = manifest.parent
    steps = {step["file"]: step for step in tomllib.loads(_read_text(manifest)).get("steps", [])}
    for file, step in steps.items():
        if "parent" not in step:
            continue
        parent = step["parent"]
        before, after = (times.get(f"{folder.name}/{name}", {}) for name in (parent, file))
        gains = [before[size]["cold_us"] / after[size]["cold_us"] for size in before if size in after]
        if gains:
            yield Lesson(
                family=folder.name,
                follows=steps[parent].get("technique", START),
                technique=step["technique"],
                limit=_limit(counters.get(f"{folder.name}/{parent}", {}), before),
                # Rounded, so that the file does not depend on the last bit of a machine's logarithm.
                gain=round(geometric_mean(gains), 4),
                lowers_precision="tolerance" in step,
                example=worked_example(step["why"], _read_text(folder / parent), _read_text(folder / file)),
            )


def _limit(counters: dict[str, Any], times: dict[str, Any]) -> str | None:
    size = next((size for size in counters if size in times), None)
    return None if size is None else measured_limit(counters[size], times[size]["cold_us"], device_named(_DEVICE))


def _read_rows(path: Path, needed: str) -> _Rows:
    rows: _Rows = {}
    for number, line in enumerate(_read_text(path).splitlines(), 1):
        try:
            row = json.loads(line)
            variant, size = row["id"].rsplit("@", 1)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError("this is not a measurement with an id", str(path), number) from None
        # The size for checking is too small to say anything about speed.
        if needed in row and size != "check":
            rows.setdefault(variant, {})[size] = row
    return rows


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"cannot read this part of the corpus: {error.strerror}", str(path)) from None
