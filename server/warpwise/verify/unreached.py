"""Trials for the candidate's code that no other trial has run."""

from bisect import bisect_left
from collections.abc import Iterator

from warpwise.domain.launch import Size
from warpwise.emulator.profiling.dataflow import touches_memory
from warpwise.verify.constants import size_constants
from warpwise.verify.faults import worth_sampling
from warpwise.verify.pairing import Launched
from warpwise.verify.runner import Runner
from warpwise.verify.sampling import lines_run, sample
from warpwise.verify.sizes import round_up, valid_launch
from warpwise.verify.trials import Result

_CHEAP_TRIAL, _ALL_CHEAP_TRIALS = 12_000, 20_000
_LONG = 1 << 16
_VECTOR = 16


def unreached_lines(runner: Runner, rival: Launched, allowance: float) -> Iterator[Result]:
    """Sampled blocks show which large size runs such a line, and how far it can shrink."""
    sizes, end = runner.sizes, runner.spent + allowance
    long = (sizes.alone(name, _LONG + extra, turn=1) for extra in (_VECTOR, 3) for name in sizes.names)
    for size in (*filter(None, long), *worth_sampling(list(runner.pairing.original.sizes))):
        ran = {item.line for item in rival.program.instructions() if item in runner.reached}
        missed = {item.line for item in rival.program.instructions() if item.line} - ran
        if missed and (found := missed & _lines_at(runner, rival, size)):
            yield from runner.each([_shrunk(runner, rival, size, found)], end - runner.spent)


def unreached_accesses(runner: Runner, rival: Launched) -> Iterator[Result]:
    """Those on a line that has run are mostly in an unrolled or vector loop, which needs a long and even size."""
    accesses = {item for item in rival.program.instructions() if touches_memory(item) and "local" not in item.modifiers}
    compared = {int(each.value) for each in size_constants(rival.program)} | {rival.launch.threads_per_block}
    values = sorted({round_up(value * factor + 1, _VECTOR) for value in sorted(compared)[-2:] for factor in (1, 4, 16)})
    sizes = (runner.sizes.alone(name, value, turn=1) for value in values for name in runner.sizes.names)
    wanted = (size for size in sizes if not accesses <= runner.reached)
    yield from runner.each(wanted, _CHEAP_TRIAL, _ALL_CHEAP_TRIALS)


def _lines_at(runner: Runner, rival: Launched, size: Size) -> set[int]:
    launch = valid_launch(rival.workload, size) if valid_launch(runner.pairing.original, size) else None
    if launch is None or launch.kernel != rival.launch.kernel:
        return set()
    profile = sample(Launched(rival.workload, launch))
    return lines_run(rival.program, profile) if profile else set()


def _shrunk(runner: Runner, rival: Launched, size: Size, lines: set[int]) -> Size:
    """Each name is cut to just over a power of two, and keeps its remainder by a vector."""

    def runs_lines(other: Size) -> bool:
        return lines <= _lines_at(runner, rival, other)

    for name in runner.sizes.names:
        value = int(size[name])
        lower = (value % _VECTOR or _VECTOR, *((1 << power) + _VECTOR + value % _VECTOR for power in range(5, 31)))
        options = [{**size, name: each} for each in lower if each < value]
        size = [*options, size][bisect_left(options, True, key=runs_lines)]
    return size
