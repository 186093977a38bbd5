"""What the trials add up to when none of them found a difference."""

from warpwise.domain.verdict import Numerics, Verdict
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.program import Program
from warpwise.emulator.values import to_numbers
from warpwise.verify.data import DATA_NAMES, DataKind
from warpwise.verify.trials import Result, wrote_something
from warpwise.workload.workload import Workload

_FORMAT_NAMES = {"f16": "half", "bf16": "bfloat16", "tf32": "TF32"}
_ORDER_DEPENDENT = "the original's own result depends on the order of its atomics"


class Evidence:
    def __init__(self) -> None:
        self.assumes: dict[str, None] = {}
        self._unproven: list[Workload] = []
        self._trials = 0
        self._sizes: set[tuple[object, ...]] = set()
        self._data: set[DataKind] = set()
        self._is_exact = True
        self._lowered: tuple[str, Instruction] | None = None
        self._doubt: str | None = None
        self._rounding: str | None = None
        self._ran: dict[Program, set[int | None]] = {}
        self._original_ran: dict[Program, set[int | None]] = {}

    @property
    def numerics(self) -> Numerics:
        return "exact" if self._is_exact else "lower_precision" if self._lowered else "reordered"

    def begin_launch(self, workload: Workload) -> None:
        self._launch = workload
        self._unproven.append(workload)

    def add(self, result: Result) -> None:
        self._doubt = self._doubt or result.doubt
        if result.comparison is None or result.candidate is None:
            return
        self._trials += 1
        self._sizes.add(tuple(result.trial.size.values()) if result.trial.data == "stated" else ())
        self._data.add(result.trial.data)
        self._is_exact &= result.comparison.is_exact
        self._lowered = self._lowered or result.comparison.lowered
        for ran, run in ((self._ran, result.candidate), (self._original_ran, result.original)):
            ran.setdefault(run.program, set()).update(item.line for item in run.execution.thread_runs if _writes(item))
        if self._launch in self._unproven and _is_telling(result):
            self._unproven.remove(self._launch)
        if difference := result.difference:
            if difference.cause == "atomic_order" and _reads_atomics(result):
                self._doubt = self._doubt or f"{_ORDER_DEPENDENT}: {result.trial}, {difference.message}"
            self._rounding = (
                self._rounding or f"Rounding alone exceeds the tolerance {result.trial}: {difference.message}."
            )

    def verdict(self, allow_lower_precision: bool) -> Verdict:
        if self.numerics == "lower_precision" and self._lowered and not allow_lower_precision:
            name, instruction = self._lowered
            rounding = f"line {instruction.line} rounds to {_FORMAT_NAMES[name]}, which the original does not"
            return Verdict("different", f"{rounding}; --allow-lower-precision accepts that", self.numerics)
        if doubt := self._doubt or self._gap():
            return Verdict("undecided", doubt, self.numerics)
        kinds = ", ".join(name for kind, name in DATA_NAMES.items() if kind in self._data)
        sizes = len(self._sizes - {()}) or 1
        tried = f"No difference in {self._trials} emulated runs at {sizes} size{'s' * (sizes > 1)}, with {kinds}"
        reason = f"{tried}; no race or bad access; sampled blocks stay in bounds at the real sizes."
        return Verdict(
            "equivalent", " ".join(filter(None, (reason, self._rounding))), self.numerics, tuple(self.assumes)
        )

    def _gap(self) -> str | None:
        for workload in self._unproven:
            where = f" launched on line {workload.site.line}" if workload.site else ""
            return (
                f"the original{where} gave no result to compare at any size that fits the emulator; "
                "give a small `check` size and the buffers' fills in a spec"
            )
        missed, missed_before = _lines_missed(self._ran), _lines_missed(self._original_ran)
        if len(missed) > len(missed_before):
            lines = ", ".join(map(str, sorted(missed)))
            return f"no size or data that was tried runs the candidate's stores on line {lines}; add a `check` size that does"
        return None


def _writes(instruction: Instruction) -> bool:
    is_store = instruction.opcode in ("st", "atom", "red") or "store" in instruction.modifiers
    return is_store and not {"local", "param"} & set(instruction.modifiers)


def _lines_missed(ran: dict[Program, set[int | None]]) -> set[int]:
    written = {item.line for program in ran for item in program.instructions() if _writes(item) and item.line}
    return written.difference(*ran.values())


def _is_telling(result: Result) -> bool:
    """Agreement means nothing if the original wrote nothing, or nothing but NaN."""
    run = result.original
    outputs = [buffer for buffer in run.launch.buffers.values() if buffer.role != "in"]
    numbers = (to_numbers(run.execution.buffers[buffer.name], buffer.type) for buffer in outputs)
    return wrote_something(run) and (not outputs or any((values == values).any() for values in numbers))


def _reads_atomics(result: Result) -> bool:
    """Otherwise their order changes only the rounding of a sum."""
    read = result.original.program.read_registers
    return any(
        item.opcode == "atom" and ("exch" in item.modifiers or not read.isdisjoint(item.writes()))
        for item in result.original.execution.thread_runs
    )
