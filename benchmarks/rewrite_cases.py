"""The corpus's rewrites, and the specs that they are verified under."""

import zlib
from collections.abc import Iterator
from dataclasses import replace

from tests.corpus import family_file, manifest
from warpwise.gpu.catalogue import device_named
from warpwise.source.file import SourceFile, read_source
from warpwise.workload.spec import load_spec
from warpwise.workload.workload import Workload, WorkloadOptions, workloads_of


def right_steps(family: str) -> Iterator[str]:
    """The rewrites of `0.cu` that keep its precision."""
    exact = {"0.cu"}
    for step in manifest(family)["steps"][1:]:
        if "tolerance" not in step and step["parent"] in exact:
            exact.add(step["file"])
            yield step["file"]


def has_check_size(family: str) -> bool:
    """As in `corpus/tools/score.py`, half of the families lose theirs."""
    return not zlib.crc32(family.encode()) % 2


def source_of(family: str, file: str) -> SourceFile:
    path = family_file(family, file)
    return SourceFile(str(path), read_source(path))


def workloads_in(family: str, source: SourceFile) -> tuple[Workload, ...]:
    spec = load_spec(family_file(family, "family.toml"))
    options = WorkloadOptions(spec if has_check_size(family) else replace(spec, check=None))
    return workloads_of(source, source.kernels[0], device_named("h200"), options)
