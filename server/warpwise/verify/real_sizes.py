"""Checks at sizes too large to run whole: whether the candidate can be launched, and where sampled blocks go."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product
from math import prod

from warpwise.domain.errors import StepLimitError, UnsupportedError
from warpwise.domain.launch import TYPE_BYTES, Buffer, Launch, Size
from warpwise.domain.profile import Profile
from warpwise.domain.sequence import launches_in
from warpwise.domain.verdict import Fault
from warpwise.emulator.checking.sequence import stray_transfer
from warpwise.verify.evidence import Evidence
from warpwise.verify.faults import worth_sampling
from warpwise.verify.launched import AnyWorkload, Launched, Part
from warpwise.verify.pairing import Pairing, exceeds_default_shared_memory
from warpwise.verify.runner import Runner
from warpwise.verify.sampling import sample
from warpwise.verify.scanning import far_size, least_size
from warpwise.verify.sizes import launch_problem, valid_launch
from warpwise.verify.trials import Trial, run_original

INDEX_ASSUMPTION = "sizes fit a 32-bit index: each buffer has under 2^31 elements"
_SIGNED_LIMIT, _UNSIGNED_LIMIT = 1 << 31, 1 << 32
_PAST_SIXTEEN_BITS = tuple((3 << power) + 3 for power in (19, 17, 15, 14))
_ORIGINAL_STEPS = 300_000


def check_real_sizes(runner: Runner, evidence: Evidence) -> str | None:
    """A counterexample, if there is one."""
    pairing = runner.pairing
    stated = [(size, launch) for size in pairing.original.sizes if (launch := valid_launch(pairing.original, size))]
    for size, launch in stated:
        if problem := pairing.problem_at(size, launch):
            return f"{Trial(size)}, the launch fails: {problem}"
    for size in worth_sampling([size for size, _ in stated if size not in runner.compared]):
        if problem := _sampled_problem(pairing, size, evidence):
            return f"{Trial(size)}, {problem}"
    for size in _past_sixteen_bits(runner) if pairing.narrows_an_index else ():
        if problem := _sampled_problem(pairing, size, None):
            return f"{Trial(size)}, {problem}"
    if counterexample := next(_far_launch_problems(runner, evidence), None):
        return counterexample
    far = _past_index_limit(pairing.original, runner.sizes.names)
    if far and _is_launched(pairing, far) and _sampled_problem(pairing, far, None):
        evidence.assume(INDEX_ASSUMPTION)
    return None


def _sampled_problem(pairing: Pairing, size: Size, evidence: Evidence | None) -> str | None:
    """An access outside a buffer, or an index that wraps round, where the original has neither."""
    launch, rival = valid_launch(pairing.original, size), pairing.rival_at(size)
    if launch is None or rival is None:
        return None
    profiles = [(part, profile) for part in rival.ends if (profile := sample(part))]
    if evidence and profiles:
        evidence.add_sample(size, rival, profiles)
    stray = _stray_access(rival, profiles)
    short = [name for name, end in _reach(profiles).items() if _may_wrap(launch.buffers.get(name), end)]
    if not (stray or short):
        return None
    original = Launched(pairing.original, launch)
    before = [(part, profile) for part in original.ends if (profile := sample(part))]
    own_stray = _stray_access(original, before)
    if own_stray and evidence:
        raise UnsupportedError(f"the original has a fault of its own {Trial(size)}: {own_stray}")
    if own_stray or not before:
        return None
    if stray:
        return str(stray)
    reach = _reach(before)
    wrapped = (name for name in short if reach.get(name, 0) > 1.1 * _UNSIGNED_LIMIT)
    return next((f"it addresses only the first 2^32 elements of `{name}`" for name in wrapped), None)


def _stray_access(launched: Launched, profiles: Sequence[tuple[Part, Profile]]) -> Fault | None:
    operations = () if isinstance(launched.launch, Launch) else launched.launch.operations
    faults = (*(profile.stray_access for _, profile in profiles), *map(stray_transfer, operations))
    return next(filter(None, faults), None)


def _reach(profiles: Sequence[tuple[Part, Profile]]) -> dict[str, int]:
    """In elements, for the buffers whose addresses are known exactly."""
    reach: dict[str, int] = {}
    for part, profile in profiles:
        for each in () if profile.unfinished_lines else profile.buffers:
            if not each.is_gathered:
                end = each.end_bytes // TYPE_BYTES[part.launch.buffers[each.name].type]
                reach[each.name] = max(reach.get(each.name, 0), end)
    return reach


def _may_wrap(buffer: Buffer | None, reach: int) -> bool:
    if buffer is None or reach > _UNSIGNED_LIMIT:
        return False
    return reach > _SIGNED_LIMIT // 4 if buffer.count is None else buffer.count > _UNSIGNED_LIMIT


def _is_launched(pairing: Pairing, size: Size) -> bool:
    try:
        rival = pairing.rival_at(size)
    except UnsupportedError:
        return False
    return rival is not None and not launch_problem(*rival)


def _past_sixteen_bits(runner: Runner) -> Iterator[Size]:
    """Each size in turn far past what a `short` holds, and the others too small to overflow an `int` with it."""
    sizes = runner.sizes
    for name, others in product(sizes.names, (sizes.floor, dict.fromkeys(sizes.names, 1))):
        long = (sizes.near({**others, name: value}, keep=name) for value in _PAST_SIXTEEN_BITS)
        yield from islice((size for size in long if size and _is_launched(runner.pairing, size)), 1)


def _past_index_limit(workload: AnyWorkload, names: list[str]) -> Size | None:
    """The largest stated size, grown until a buffer has more elements than 32 bits can index, or else than 31 can."""
    size, found = workload.sizes[-1], None
    for name in names * (64 // max(len(names), 1)):
        if launch := valid_launch(workload, grown := {**size, name: 2 * size[name]}):
            size = grown
            volume = prod(int(size[each]) for each in names)
            elements = max((buffer.count or volume for buffer in launch.buffers.values()), default=0)
            found = size if elements > 1.2 * _SIGNED_LIMIT else None
            if elements > 1.2 * _UNSIGNED_LIMIT:
                break
    return found


def _far_launch_problems(runner: Runner, evidence: Evidence) -> Iterator[str]:
    """A block or shared memory that grows with a size is a difference. A grid that only a far size overflows is not."""
    pairing = runner.pairing
    for name in runner.sizes.names:
        far = far_size(pairing.original, runner.sizes, name)
        if far is None or not _launch_problem(pairing, far):
            continue
        least = least_size(far, [name], lambda size: bool(_launch_problem(pairing, size)), keeps_remainders=False)
        if _is_only_the_grid(pairing, least) and least[name] > runner.sizes.stated_values(name)[-1]:
            evidence.assume(f"sizes fit the grid's index: `{name}` is at most {least[name] - 1}")
        elif _original_copes(pairing, least):
            yield f"{Trial(least)}, the launch fails: {_launch_problem(pairing, least)}"


def _launch_problem(pairing: Pairing, size: Size) -> str | None:
    launch = valid_launch(pairing.original, size)
    try:
        return pairing.problem_at(size, launch) if launch else None
    except UnsupportedError:
        return None


def _is_only_the_grid(pairing: Pairing, size: Size) -> bool:
    rival = pairing.rival_at(size)
    if rival is None or exceeds_default_shared_memory(rival):
        return False
    launches = (launch for launch, _ in launches_in(rival.launch))
    return not any(launch_problem(rival.workload, replace(each, grid=(1, 1, 1))) for each in launches)


def _original_copes(pairing: Pairing, size: Size) -> bool:
    try:
        run = run_original(pairing, Trial(size), _ORIGINAL_STEPS)
        return run is not None and not run.execution.fault and run.wrote_something
    except StepLimitError:
        launch = valid_launch(pairing.original, size)
        profiles = list(map(sample, Launched(pairing.original, launch).parts)) if launch else []
        return bool(profiles) and all(each and not each.stray_access for each in profiles)
