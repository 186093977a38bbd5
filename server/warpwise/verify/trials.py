"""One trial: the original and the candidate, at one size, on the same data."""

from dataclasses import dataclass, replace

from warpwise.domain.errors import StepLimitError, UnsupportedError
from warpwise.domain.launch import Buffer, Launch, Scalar, Size, describe_size
from warpwise.domain.sequence import launches_in
from warpwise.emulator.checking.sequence import STEPS_PER_OPERATION
from warpwise.verify.comparison import Comparison, Difference
from warpwise.verify.data import DATA_NAMES, DataKind
from warpwise.verify.launched import Launched
from warpwise.verify.pairing import Pairing
from warpwise.verify.runs import Run, in_full, run_first
from warpwise.verify.sampling import sample
from warpwise.verify.sizes import launch_problem, valid_launch
from warpwise.workload.recording import NARROW_GRID

# A candidate that outlasts the original this many times over, and whose loop cannot be seen to end, does not end.
_ENDLESS_FACTOR = 100
_ENDLESS_STEPS = 200_000
_WAITING_LOADS = frozenset({"volatile", "relaxed", "acquire"})


@dataclass(frozen=True)
class Trial:
    size: Size
    data: DataKind = "stated"
    seed: int = 0
    scalars: tuple[tuple[Scalar, int | float], ...] = ()
    """Other values for scalars that have no name in the host code. Those that have one are part of `size`."""
    narrowed_axis: int | None = None
    """An axis of the candidate's grid that is cut to a few blocks, so that its threads go round their loop again."""
    narrows_both: bool = False
    cap: int | None = None
    """In a sequence other sizes follow from a grid's, so it is cut where the host holds it to this many blocks."""

    def __str__(self) -> str:
        values = describe_size({**self.size, **{scalar.name: value for scalar, value in self.scalars}})
        where = f"at {values}" if values else "at its one size"
        return where if self.data in ("stated", "scalars") else f"{where} with {DATA_NAMES[self.data]}"

    def adjusted(self, launched: Launched, is_candidate: bool, step_limit: float) -> Launched:
        def changed(leaf: Scalar | Buffer) -> Scalar | Buffer:
            return replace(leaf, value=values[leaf]) if isinstance(leaf, Scalar) and leaf in values else leaf

        workload, launch = launched
        if not isinstance(launch, Launch):
            return in_full(launched, self.size, step_limit, self.cap if is_candidate else None)
        values = dict(self.scalars)
        axis = self.narrowed_axis if is_candidate or self.narrows_both else None
        x, y, z = (min(extent, NARROW_GRID) if at == axis else extent for at, extent in enumerate(launch.grid))
        return Launched(workload, replace(launch.with_leaves(changed), grid=(x, y, z)))


@dataclass(frozen=True)
class Result:
    trial: Trial
    original: Run
    candidate: Run | None = None
    comparison: Comparison | None = None
    difference: Difference | None = None
    doubt: str | None = None
    """Why the trial can neither pass nor fail."""
    is_endless: bool = False

    @property
    def steps(self) -> float:
        return self.original.steps + (self.candidate.steps if self.candidate else 0)

    @property
    def is_wrong(self) -> bool:
        return self.difference is not None and self.difference.cause == "wrong"


def run_original(pairing: Pairing, trial: Trial, step_limit: float) -> Run | None:
    """None if the host would not launch it. Raises StepLimitError if the trial is too large."""
    launch = valid_launch(pairing.original, trial.size)
    if launch is None:
        return None
    return run_first(
        *trial.adjusted(Launched(pairing.original, launch), False, step_limit), trial.data, trial.seed, step_limit
    )


def run_candidate(pairing: Pairing, trial: Trial, original: Run, step_limit: float) -> Result:
    """Raises StepLimitError if it is merely slow."""
    rival, problem = pairing.rival_at(trial.size), pairing.problem_at(trial.size, original.launch)
    if rival is None or problem:
        difference = Difference(f"the launch fails: {problem}") if original.wrote_something else None
        return Result(trial, original, difference=difference)
    rival = _with_scratch_variables(trial.adjusted(rival, True, step_limit), original)
    for name in rival.launch.buffers.keys() - original.launch.buffers.keys():
        raise UnsupportedError(f"the candidate is given `{name}` and the original is not, so it has no known contents")
    if problem := launch_problem(*rival):
        return Result(trial, original, difference=Difference(f"the launch fails: {problem}"))
    try:
        candidate = original.beside(rival.programs, rival.launch, step_limit)
    except StepLimitError:
        if trial.narrowed_axis is not None:
            raise
        if not _is_seen_to_end(rival):
            return _run_patiently(pairing, trial, original, rival)
        if step_limit >= max(_ENDLESS_STEPS, 5 * _ENDLESS_FACTOR * original.steps):
            raise UnsupportedError(
                f"{trial}, the candidate runs too long to emulate, and the original does not"
            ) from None
        raise
    return judge(pairing, trial, original, candidate)


def _with_scratch_variables(rival: Launched, original: Run) -> Launched:
    """A `__device__` variable that only the candidate's sequence has is a temporary: the last call left anything."""
    workload, work = rival
    own = {each.name for each in work.variables if each.role != "in"} - original.launch.buffers.keys()
    if isinstance(work, Launch) or not own:
        return rival
    emptied = work.with_buffers(lambda each: replace(each, fill=None) if each.name in own else each)
    scratch = tuple(each for each in emptied.variables if each.name in own)
    kept = tuple(each for each in emptied.variables if each.name not in own)
    return Launched(workload, replace(emptied, temporaries=(*work.temporaries, *scratch), variables=kept))


def _has_scratch_variables(run: Run) -> bool:
    variables = {each.name for launch, _ in launches_in(run.launch) for each in launch.variables}
    return not variables <= run.launch.buffers.keys()


def judge(pairing: Pairing, trial: Trial, original: Run, candidate: Run) -> Result:
    if fault := candidate.execution.fault:
        for name, buffer in candidate.launch.buffers.items():
            is_outgrown = name in original.inferred and candidate.execution.extents[name] > (buffer.count or 0)
            if is_outgrown and buffer.role == "in":
                doubt = f"{trial}, it reads more of `{name}` than the original; give that buffer's `count` in a spec"
                return Result(trial, original, candidate, doubt=doubt)
        if fault.kind == "uninitialized" and _has_scratch_variables(candidate):
            doubt = f"{trial}, {fault}; it may rest on what a `__device__` variable holds between calls"
            return Result(trial, original, candidate, doubt=doubt)
        return Result(trial, original, candidate, difference=Difference(str(fault)))
    comparison = Comparison(original, candidate, pairing.original.tolerance, trial.data, pairing.allows_lower_precision)
    return Result(trial, original, candidate, comparison, comparison.difference())


def _is_seen_to_end(launched: Launched) -> bool:
    """A profile jumps to the end of every loop that counts towards one."""
    return all((profile := sample(part)) and not profile.unfinished_lines for part in launched.parts)


def _run_patiently(pairing: Pairing, trial: Trial, original: Run, rival: Launched) -> Result:
    if _ENDLESS_FACTOR * original.execution.steps > 10 * _ENDLESS_STEPS:
        raise StepLimitError("the candidate runs too long to emulate", rival.workload.source.path)
    step_limit = max(_ENDLESS_STEPS, _ENDLESS_FACTOR * original.execution.steps)
    try:
        return judge(pairing, trial, original, original.beside(rival.programs, rival.launch, step_limit))
    except StepLimitError as error:
        if not isinstance(rival.launch, Launch) and step_limit < 10 * STEPS_PER_OPERATION * len(
            rival.launch.operations
        ):
            raise
        what = f"the loop on line {error.line} does not end in {_ENDLESS_FACTOR} times the original's steps"
    # The emulator runs threads in a fixed order, so one that waits for another may wait for ever here and not on a GPU.
    instructions = (item for program in rival.programs.values() for item in program.instructions())
    if any(item.opcode == "atom" or _WAITING_LOADS & set(item.modifiers) for item in instructions):
        raise UnsupportedError(f"{trial}, {what}; it may be waiting for another thread, which cannot be emulated")
    return Result(trial, original, difference=Difference(what), is_endless=True)
