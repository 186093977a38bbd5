"""Stated values that a launch cannot take. The error goes where the value is written, not to the launch."""

from collections.abc import Iterator
from typing import NamedTuple

from warpwise.domain.errors import InputError
from warpwise.domain.launch import FLOAT_TYPES, Launch, Size
from warpwise.workload.arithmetic import narrow
from warpwise.workload.context import Workload
from warpwise.workload.limits import limit_broken
from warpwise.workload.values import Number, Root

_ONE = (1, 1, 1)


class Place(NamedTuple):
    path: str | None
    line: int | None


class _Stated(NamedTuple):
    name: str
    value: int | float
    root: Root
    place: Place


def check_values(workload: Workload, size: Size) -> None:
    """Raises InputError for a value that C would cut to fit, since the forecast would be for another size."""
    for name, value, root, place in _stated(workload, size):
        if root.type is None or root.type == "bool" or root.type in FLOAT_TYPES:
            continue
        # -1 is a usual way to write an unsigned number with all bits set.
        if narrow(value, root.type) != value and value != -1:
            raise InputError(f"{name}={value} does not fit its type, which is {root.type}", *place)


def place_of_mistake(workload: Workload, size: Size, launch: Launch) -> Place | None:
    """For a launch that the device refuses. None if the host code may be at fault."""
    request, arrival = workload.request, workload.naming.arrive(size)
    parts = (
        ("grid", arrival.grid, (launch.grid, _ONE, 0)),
        ("block", arrival.block, (_ONE, launch.block, 0)),
        ("shared_bytes", (arrival.shared_bytes,), (_ONE, _ONE, launch.shared_bytes)),
    )
    for key, values, (grid, block, shared_bytes) in parts:
        if not limit_broken(grid, block, shared_bytes, request.device):
            continue
        roots = {root for each in values if isinstance(each, Number) for root in each.sources}
        for stated in _stated(workload, size):
            if stated.value < 1 and stated.root in roots and stated.place.path:
                return stated.place
        if workload.site is None and key in request.comment.shape and not getattr(request.spec, key):
            return Place(request.home.path, request.comment.lines[key])
    return None


def _stated(workload: Workload, size: Size) -> Iterator[_Stated]:
    request, naming = workload.request, workload.naming
    for name, (value, origin) in naming.told.items():
        places = {
            "comment": Place(request.home.path, request.comment.lines.get(name)),
            "spec": Place(request.spec.path, request.spec.sizes_line),
        }
        followers = [root for root, formula in naming.links.items() if formula == name]
        for root in filter(None, (naming.known.get(name), *followers)):
            yield _Stated(name, size.get(name, value), root, places.get(origin, Place(None, None)))
