"""A launch's time against its size."""

from collections.abc import Iterator
from contextlib import suppress

from warpwise.domain.errors import WarpwiseError
from warpwise.domain.launch import Size
from warpwise.engine.analysis import launch_report
from warpwise.engine.loading import Point, workloads_at
from warpwise.engine.reports import LaunchReport
from warpwise.engine.requests import Request
from warpwise.store.database import Store
from warpwise.verify.sizes import valid_launch
from warpwise.workload.workload import Workload

_SCALES = (1 / 8, 1 / 4, 1 / 2, 1, 2)
# A smaller value is more likely a count of channels or a radius, which stays while the problem grows.
_SMALLEST_EXTENT = 32


def sweep(request: Request, position: int, ordinal: int) -> tuple[LaunchReport, ...]:
    """At the workload's sizes, or around its only one. A size that cannot be launched is left out."""
    workload = workloads_at(request, position)[ordinal]
    reports = []
    with Store() as store:
        for size in _sizes(workload):
            with suppress(WarpwiseError):
                if launch := valid_launch(workload, size):
                    reports.append(launch_report(Point(workload, size, launch, ordinal), request, store))
    return tuple(reports)


def _sizes(workload: Workload) -> Iterator[Size]:
    size, *others = workload.sizes
    extents = [name for name, value in size.items() if isinstance(value, int) and value >= _SMALLEST_EXTENT]
    if others or not extents:
        yield from workload.sizes
        return
    for scale in _SCALES:
        yield {**size, **{name: int(size[name] * scale) for name in extents}}
