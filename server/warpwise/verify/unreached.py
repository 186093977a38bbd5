"""Trials for the candidate's code that no other trial has run."""

from bisect import bisect_left
from collections.abc import Iterator

from warpwise.domain.launch import Size
from warpwise.domain.sequence import Site, widest_launches
from warpwise.emulator.flow import is_block_barrier
from warpwise.emulator.profiling.dataflow import touches_memory
from warpwise.verify.constants import size_constants
from warpwise.verify.faults import worth_sampling
from warpwise.verify.goals import Goal, all_goals, met_in_sample, needed_goals
from warpwise.verify.launched import AnyWorkload, Launched, Part
from warpwise.verify.runner import Runner
from warpwise.verify.runs import run_alone
from warpwise.verify.sampling import sample
from warpwise.verify.scanning import far_size
from warpwise.verify.sizes import round_up, valid_launch
from warpwise.verify.trials import Result

_CHEAP_TRIAL, _ALL_CHEAP_TRIALS = 12_000, 20_000
_WANTED_TRIAL = 60_000
_LONE_RUN = 200_000
_LONG = 1 << 16
_VECTOR = 16


def unmet_goals(runner: Runner, workload: AnyWorkload, part: Part, allowance: float) -> Iterator[Result]:
    """Sampled blocks show which large size meets a goal, and how far it can shrink."""
    program, end = part.program, runner.spent + allowance
    for size in _long_sizes(runner):
        if not (unmet := all_goals(program) - runner.met[program]):
            return
        found = unmet & _goals_at(runner, workload, part, size)
        if needed := found & needed_goals(program):
            least = _shrunk(runner, workload, part, size, needed)
            yield from runner.each([least], end - runner.spent)
            if least not in runner.compared:
                _run_alone(runner, workload, least)
        if wanted := found - needed - runner.met[program]:
            yield from runner.each(
                [_shrunk(runner, workload, part, size, wanted)], min(_WANTED_TRIAL, end - runner.spent)
            )


def has_unmet_needs(runner: Runner, workload: AnyWorkload, site: Site, size: Size) -> bool:
    """Whether the launch at that site does something at this size which it must be seen to do, and has not been."""
    work = valid_launch(workload, size)
    parts = (part for part in Launched(workload, work).parts if part.site == site) if work else ()
    unmet = ((part, needed_goals(part.program) - runner.met[part.program]) for part in parts)
    return any(goals and goals & _goals_at(runner, workload, part, size) for part, goals in unmet)


def _run_alone(runner: Runner, workload: AnyWorkload, size: Size) -> None:
    """The original is too slow here. If it has no barriers to get wrong, a race in the candidate is still new."""
    has_barriers = any(map(is_block_barrier, runner.kept[0].original.instructions))
    if not has_barriers and (run := run_alone(workload, size, _LONE_RUN)):
        runner.note_alone(size, run, ("race", "divergent_barrier"))


def _long_sizes(runner: Runner) -> Iterator[Size]:
    """Each size long, in whole vectors and ragged, or else as long as it may be. Then the workload's own."""
    original, sizes = runner.pairing.original, runner.sizes
    for name in sizes.names:
        for value in (_LONG + _VECTOR, _LONG + 3):
            size = sizes.alone(name, value, turn=1)
            yield from filter(None, [size if size and size[name] >= value else far_size(original, sizes, name)])
    yield from worth_sampling(list(original.sizes))


def unreached_accesses(runner: Runner, rival: Part) -> Iterator[Result]:
    """Those on a line that has run are mostly in an unrolled or vector loop, which needs a long and even size."""
    accesses = {item for item in rival.program.instructions() if touches_memory(item) and "local" not in item.modifiers}
    compared = {int(each.value) for each in size_constants(rival.program)} | {rival.launch.threads_per_block}
    values = sorted({round_up(value * factor + 1, _VECTOR) for value in sorted(compared)[-2:] for factor in (1, 4, 16)})
    sizes = (runner.sizes.alone(name, value, turn=1) for value in values for name in runner.sizes.names)
    wanted = (size for size in sizes if not accesses <= runner.reached)
    yield from runner.each(wanted, _CHEAP_TRIAL, _ALL_CHEAP_TRIALS)


def _goals_at(runner: Runner, workload: AnyWorkload, part: Part, size: Size) -> set[Goal]:
    work = valid_launch(workload, size) if valid_launch(runner.pairing.original, size) else None
    launch = widest_launches(work).get(part.site) if work else None
    profile = sample(part._replace(launch=launch)) if launch else None
    return met_in_sample(part.program, profile) if profile else set()


def _shrunk(runner: Runner, workload: AnyWorkload, part: Part, size: Size, goals: set[Goal]) -> Size:
    """Each name is cut to just over a power of two, and keeps its remainder by a vector."""

    def meets_goals(other: Size) -> bool:
        return goals <= _goals_at(runner, workload, part, other)

    for name in runner.sizes.names:
        value = int(size[name])
        lower = (value % _VECTOR or _VECTOR, *((1 << power) + _VECTOR + value % _VECTOR for power in range(4, 31)))
        options = [{**size, name: each} for each in lower if each < value]
        size = [*options, size][bisect_left(options, True, key=meets_goals)]
    return size
