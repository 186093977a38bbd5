"""What the trials add up to when none of them found a difference."""

from collections import defaultdict
from collections.abc import Sequence

from warpwise.domain.launch import Size
from warpwise.domain.profile import Profile
from warpwise.domain.verdict import Numerics, Verdict
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.program import Program
from warpwise.verify.data import DATA_NAMES, DataKind
from warpwise.verify.goals import met_in_sample
from warpwise.verify.launched import AnyWorkload, Launched, Part
from warpwise.verify.runs import Run
from warpwise.verify.trials import Result, Trial
from warpwise.workload.passage import Passage
from warpwise.workload.workload import Workload

_FORMAT_NAMES = {"f16": "half", "bf16": "bfloat16", "tf32": "TF32"}
_ORDER_DEPENDENT = "the original's own result depends on the order of its atomics"


class _Coverage:
    """What has run of one kernel, in all its instantiations."""

    def __init__(self) -> None:
        self.ran: dict[Program, set[Instruction]] = defaultdict(set)

    def add(self, run: Run) -> None:
        for program in run.programs.values():
            self.ran[program].update(item for item in program.instructions() if item in run.execution.thread_runs)

    def lines_with_missed_stores(self) -> set[int]:
        every = {item.line for program in self.ran for item in program.instructions() if _writes(item) and item.line}
        return every - {item.line for ran in self.ran.values() for item in ran if _writes(item)}


class Evidence:
    def __init__(self, candidates: Sequence[AnyWorkload]) -> None:
        self._unlaunched = list(candidates)
        self._unproven: list[AnyWorkload] = []
        self._assumptions: list[str] = []
        self._doubts: list[str] = []
        self._trials = 0
        self._sizes: set[tuple[object, ...]] = set()
        self._sampled: list[Size] = []
        self._has_unknown_lengths = False
        self._data: set[DataKind] = set()
        self._is_exact = True
        self._lowered: tuple[str, Instruction] | None = None
        self._rounding: str | None = None
        self._original, self._candidate = _Coverage(), _Coverage()

    @property
    def numerics(self) -> Numerics:
        return "exact" if self._is_exact else "lower_precision" if self._lowered else "reordered"

    def begin_launch(self, original: AnyWorkload) -> None:
        self._launch = original
        self._unproven.append(original)

    def assume(self, assumption: str) -> None:
        self._assumptions.append(assumption)

    def doubt(self, reason: str) -> None:
        self._doubts.append(reason)

    def add(self, result: Result, rival: Launched | None) -> None:
        if result.doubt:
            self.doubt(result.doubt)
        if result.comparison is None or result.candidate is None or rival is None:
            return
        self._unlaunched = [each for each in self._unlaunched if not _stands_for(rival.workload, each)]
        self._trials += 1
        if result.trial.data == "stated":
            self._sizes.add(tuple(result.trial.size.items()))
        if result.trial.data in ("stated", "scalars") or result.original.has_other_data(result.trial.data):
            self._data.add(result.trial.data)
        self._is_exact &= result.comparison.is_exact
        self._lowered = self._lowered or result.comparison.lowered
        self._original.add(result.original)
        self._candidate.add(result.candidate)
        if _is_telling(result.original):
            self._unproven = [each for each in self._unproven if each is not self._launch]
        if difference := result.difference:
            if difference.cause == "atomic_order" and _reads_atomics(result.original):
                self.doubt(f"{_ORDER_DEPENDENT}: {result.trial}, {difference.message}")
            note = f"Rounding alone exceeds the tolerance {result.trial}: {difference.message}."
            self._rounding = self._rounding or note

    def add_sample(self, size: Size, rival: Launched, profiles: Sequence[tuple[Part, Profile]]) -> None:
        """Of the candidate at a real size. Every line that it runs there must have been compared at some other."""
        self._sampled.append(size)
        self._has_unknown_lengths |= any(buffer.count is None for buffer in rival.launch.buffers.values())
        for part, profile in profiles if self._trials else ():
            compared = {item.line for item in self._candidate.ran.get(part.program, ())}
            needed = {goal.line for goal in met_in_sample(part.program, profile) if not goal.is_repeat}
            if missed := needed - compared:
                self.doubt(
                    f"the candidate runs line {min(missed)} {Trial(size)}, and at no size small enough to compare"
                )

    def verdict(self, allow_lower_precision: bool) -> Verdict:
        if self.numerics == "lower_precision" and self._lowered and not allow_lower_precision:
            name, instruction = self._lowered
            rounding = f"line {instruction.line} rounds to {_FORMAT_NAMES[name]}, which the original does not"
            return Verdict("different", f"{rounding}; --allow-lower-precision accepts that", self.numerics)
        if doubt := next(iter(self._doubts), None) or self._gap():
            return Verdict("undecided", doubt, self.numerics)
        reason = " ".join(filter(None, (self._what_was_run(), self._what_was_sampled(), self._rounding)))
        return Verdict("equivalent", reason, self.numerics, tuple(dict.fromkeys(self._assumptions)))

    def _what_was_run(self) -> str:
        kinds = ", ".join(name for kind, name in DATA_NAMES.items() if kind in self._data)
        runs = f"{_count(self._trials, 'emulated run')} at {_count(len(self._sizes), 'size')}"
        return f"No difference, race or bad access in {runs}, with {kinds}."

    def _what_was_sampled(self) -> str | None:
        if not self._sampled:
            return None
        where = " and ".join(dict.fromkeys(str(Trial(size)) for size in self._sampled))
        found = "no index below zero (buffer lengths are unknown)" if self._has_unknown_lengths else "no stray address"
        return f"Sampled blocks show {found} {where}."

    def _gap(self) -> str | None:
        for workload in self._unproven:
            return (
                f"the original{_where(workload)} gave no result to compare at any size that fits the emulator; "
                "give a small `check` size and the buffers' fills in a spec"
            )
        for workload in self._unlaunched:
            return f"the candidate{_where(workload)} ran at no size that was tried; add a `check` size at which it does"
        missed = self._candidate.lines_with_missed_stores()
        if len(missed) > len(self._original.lines_with_missed_stores()):
            lines = ", ".join(map(str, sorted(missed)))
            return f"nothing that was tried runs the candidate's stores on line {lines}; add a `check` size that does"
        return None


def _stands_for(run: AnyWorkload, candidate: AnyWorkload) -> bool:
    """A passage stands for all the launches in it. Whether their lines have run is seen from the samples."""
    if isinstance(run, Passage) and isinstance(candidate, Workload):
        return run.holds(candidate)
    return run is candidate


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _where(workload: AnyWorkload) -> str:
    if not isinstance(workload, Workload):
        return f" that starts on line {workload.line}"
    return f" as launched on line {workload.site.line}" if workload.site else ""


def _writes(instruction: Instruction) -> bool:
    is_store = instruction.opcode in ("st", "atom", "red") or "store" in instruction.modifiers
    return is_store and not {"local", "param"} & set(instruction.modifiers)


def _is_telling(run: Run) -> bool:
    """Agreement means nothing if the original wrote nothing, or nothing but NaN."""
    outputs = run.outputs()
    return run.wrote_something and (not outputs or any((values == values).any() for values in outputs))


def _reads_atomics(run: Run) -> bool:
    """Otherwise their order changes only the rounding of a sum."""
    read = {item: program.read_registers for program in run.programs.values() for item in program.instructions()}
    return any(
        item.opcode == "atom" and ("exch" in item.modifiers or not read[item].isdisjoint(item.writes()))
        for item in run.execution.thread_runs
    )
