"""Sizes that outgrow a candidate's fixed arrays in shared or local memory."""

from collections.abc import Iterator

from warpwise.domain.launch import Size
from warpwise.verify.launched import Launched
from warpwise.verify.runner import Runner
from warpwise.verify.runs import run_alone
from warpwise.verify.sizes import valid_launch

_PROBE_STEPS = 8_000
_ELEMENT_BYTES = (8, 4, 2, 1)
_PAST = 35


def outgrowing_sizes(runner: Runner, rival: Launched) -> Iterator[tuple[str, list[Size]]]:
    """An array overflows while it is first filled, so a short run of the candidate alone shows which sizes to try."""
    variables = (variable for program in rival.programs.values() for variable in program.variables)
    capacity = max((each.size_bytes for each in variables if each.space in ("shared", "local")), default=0)
    for name in runner.sizes.names:
        largest = max(size[name] for size in runner.compared)
        values = [capacity // width + _PAST for width in _ELEMENT_BYTES if capacity // width >= largest]
        sizes = [size for value in values if (size := runner.sizes.alone(name, value, turn=2))]
        if sizes and valid_launch(runner.pairing.original, sizes[-1]) and _strays(rival, sizes[-1]):
            yield name, sizes


def _strays(rival: Launched, size: Size) -> bool:
    run = run_alone(rival.workload, size, _PROBE_STEPS * len(rival.parts))
    fault = run.execution.fault if run else None
    return fault is not None and fault.kind == "out_of_bounds"
