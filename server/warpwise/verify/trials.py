"""One trial: the original and the candidate, at one size, on the same data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from warpwise.domain.errors import StepLimitError, UnsupportedError
from warpwise.domain.launch import FLOAT_TYPES, Buffer, Launch, Scalar, Size, describe_size
from warpwise.emulator.profiling.profile import profile_launch
from warpwise.emulator.program import program_for
from warpwise.verify.comparison import Comparison, Difference
from warpwise.verify.data import DATA_NAMES, DataKind, other_value
from warpwise.verify.runs import Run, run_first
from warpwise.verify.sizes import launch_problem, valid_launch
from warpwise.workload.workload import Workload

_CANDIDATE_STEPS = 300_000


@dataclass(frozen=True)
class Trial:
    size: Size
    data: DataKind = "stated"
    seed: int = 0

    def __str__(self) -> str:
        data = "" if self.data == "stated" else f"with {DATA_NAMES[self.data]}"
        return " ".join(filter(None, (f"at {describe_size(self.size)}" * bool(self.size), data))) or "at its one size"


@dataclass(frozen=True)
class Result:
    trial: Trial
    original: Run
    candidate: Run | None = None
    comparison: Comparison | None = None
    difference: Difference | None = None
    doubt: str | None = None
    """Why the trial can neither pass nor fail."""

    @property
    def steps(self) -> float:
        return self.original.steps + (self.candidate.steps if self.candidate else 0)


class Pairing:
    """One launch of the original, and whichever of the candidate's launches takes its place at each size."""

    def __init__(
        self, originals: Sequence[Workload], position: int, candidates: Sequence[Workload], allow_lower: bool
    ) -> None:
        self._allow_lower = allow_lower
        self.original = originals[position]
        self._originals = [each for each in originals if _host_function(each) == _host_function(self.original)]
        in_same_function = [each for each in candidates if _host_function(each) == _host_function(self.original)]
        self.rivals = in_same_function or list(candidates)
        if not in_same_function:
            self._originals = list(originals)
        is_one_for_one = len(self._originals) == len(self.rivals)
        self._counterpart = self.rivals[self._originals.index(self.original)] if is_one_for_one else None

    def rival_at(self, size: Size) -> tuple[Workload, Launch] | None:
        """None if the candidate launches nothing."""
        if self._counterpart and (launch := self._counterpart.launch(size)):
            return self._counterpart, launch
        reached = [(each, launch) for each in self.rivals if (launch := each.launch(size))]
        before = [each for each in self._originals if each.launch(size)]
        if reached and len(reached) != len(before):
            counts = f"{len(reached)} times where the original does so {len(before)} times"
            raise UnsupportedError(f"the candidate launches the kernel {counts}, and launches are compared in pairs")
        return reached[before.index(self.original)] if reached else None

    def run(self, trial: Trial, step_limit: float) -> Result | None:
        """None if the original is not meant for this trial. Raises StepLimitError if the trial is too large."""
        size, literals = self._with_other_scalars(trial.size) if trial.data == "scalars" else (trial.size, {})
        launch = valid_launch(self.original, size)
        if launch is None:
            return None
        original = run_first(self.original, _with_literals(launch, literals), trial.data, trial.seed, step_limit)
        if original.execution.fault:
            return None
        return self.against(replace(trial, size=size), original, step_limit, literals)

    def against(self, trial: Trial, original: Run, step_limit: float, literals: dict[Scalar, Scalar]) -> Result:
        rival = self.rival_at(trial.size)
        problem = launch_problem(*rival) if rival else "the host code does not reach it"
        if rival is None or problem:
            has_effect = wrote_something(original)
            return Result(
                trial, original, difference=Difference(f"the launch fails: {problem}") if has_effect else None
            )
        workload, launch = rival
        _check_buffers(original.launch, launch)
        program = program_for(workload.compiled(launch))
        try:
            candidate = original.beside(program, _with_literals(launch, literals), max(step_limit, _CANDIDATE_STEPS))
        except StepLimitError as error:
            if 50 * original.steps < _CANDIDATE_STEPS or _never_ends(workload, launch):
                raise UnsupportedError(f"{error.message} {trial}", error.path, error.line) from None
            raise
        return self.judge(trial, original, candidate)

    def judge(self, trial: Trial, original: Run, candidate: Run) -> Result:
        if fault := candidate.execution.fault:
            buffers = candidate.launch.buffers
            outgrown = [
                name
                for name in original.inferred & buffers.keys()
                if candidate.execution.extents[name] > (buffers[name].count or 0)
            ]
            if outgrown and buffers[outgrown[0]].role == "in":
                doubt = f"it reads more of `{outgrown[0]}` than the original does; give that buffer's `count` in a spec"
                return Result(trial, original, candidate, doubt=doubt)
            return Result(trial, original, candidate, difference=Difference(str(fault)))
        comparison = Comparison(original, candidate, self.original.tolerance, trial.data, self._allow_lower)
        return Result(trial, original, candidate, comparison, comparison.difference())

    def _with_other_scalars(self, size: Size) -> tuple[Size, dict[Scalar, Scalar]]:
        """Named values change in the host code, so that what it derives from them follows. Literals change here."""
        launch, rival = self.original.launch(size), self.rival_at(size)
        scalars = [leaf for leaf in (launch.leaves() if launch else ()) if isinstance(leaf, Scalar)]
        named: dict[str, int | float] = {}
        literals = {}
        for position, scalar in enumerate(scalars):
            if self._is_free(scalar, size):
                named[scalar.name] = other_value(scalar, position)
            elif scalar.type in FLOAT_TYPES and scalar.name not in self.original.names and self._is_fixed(scalar, size):
                if rival and scalar in rival[1].leaves():
                    literals[scalar] = replace(scalar, value=other_value(scalar, position))
        return {**size, **named}, literals

    def _is_free(self, scalar: Scalar, size: Size) -> bool:
        is_named = scalar.name in self.original.names and not isinstance(size.get(scalar.name), int)
        return is_named and (scalar.type in FLOAT_TYPES or self._is_fixed(scalar, size))

    def _is_fixed(self, scalar: Scalar, size: Size) -> bool:
        """It does not follow from the sizes."""
        doubled = {name: 2 * value + 1 for name, value in size.items()}
        launch = valid_launch(self.original, doubled) or self.original.launch(self.original.sizes[0])
        return launch is not None and scalar in launch.leaves()


def wrote_something(run: Run) -> bool:
    execution = run.execution
    return bool(execution.prints) or any(
        not execution.unwritten[name].all()
        if name in execution.unwritten
        else values.tobytes() != run.contents[name].tobytes()
        for name, values in execution.buffers.items()
    )


def _host_function(workload: Workload) -> str | None:
    function = workload.site.function if workload.site else None
    declarator = function.child_by_field_name("declarator") if function else None
    return workload.source.text_of(declarator).partition("(")[0].strip() if declarator else None


def _with_literals(launch: Launch, literals: dict[Scalar, Scalar]) -> Launch:
    def changed(leaf: Scalar | Buffer) -> Scalar | Buffer:
        return literals.get(leaf, leaf) if isinstance(leaf, Scalar) else leaf

    return launch.with_leaves(changed)


def _check_buffers(original: Launch, candidate: Launch) -> None:
    for name in candidate.buffers.keys() - original.buffers.keys():
        raise UnsupportedError(f"the candidate is given `{name}` and the original is not, so it has no known contents")


def _never_ends(workload: Workload, launch: Launch) -> bool:
    try:
        profile_launch(program_for(workload.compiled(launch)), launch)
    except StepLimitError:
        return True
    return False
