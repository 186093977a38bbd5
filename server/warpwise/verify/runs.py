"""A launch made ready for the emulator, and what came of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from warpwise.domain.errors import StepLimitError
from warpwise.domain.launch import FLOAT_TYPES, TYPE_BYTES, Buffer, Launch, Scalar, Size
from warpwise.domain.sequence import Work, all_buffers, widest_launches
from warpwise.emulator.checking.execution import UNDISTURBED, Disturbance, Execution, execute
from warpwise.emulator.checking.sequence import STEPS_PER_OPERATION, execute_sequence
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.program import Program
from warpwise.emulator.values import Array, to_numbers
from warpwise.verify.data import DataKind, contents_of, varies_with
from warpwise.verify.launched import AnyWorkload, Launched
from warpwise.verify.sizes import valid_launch
from warpwise.workload.workload import Workload

MAX_BYTES = 48 << 20
_BYTES_PER_STEP = 1024
_FIRST_GUESS = 4096
# Other rounding may make a loop run longer.
_DISTURBED_STEPS = 4


@dataclass(frozen=True)
class Run:
    programs: Mapping[str, Program]
    """By each launch's `kernel`."""
    launch: Work
    contents: Mapping[str, Array]
    execution: Execution
    inferred: frozenset[str]
    """The buffers whose counts were taken from the original's accesses."""

    @property
    def steps(self) -> float:
        return self.execution.steps + memory_steps(self.launch)

    @property
    def instructions(self) -> Iterator[Instruction]:
        return (item for program in self.programs.values() for item in program.instructions())

    @property
    def elements(self) -> int:
        return sum(map(len, self.contents.values()))

    @cached_property
    def wrote_something(self) -> bool:
        return bool(self.execution.prints) or any(map(self._has_changed, self.execution.buffers))

    def _has_changed(self, name: str) -> bool:
        if name in self.execution.unwritten:
            return not self.execution.unwritten[name].all()
        return self.execution.buffers[name].tobytes() != self.contents[name].tobytes()

    def outputs(self) -> list[Array]:
        """As numbers, without the elements that still hold nothing."""
        execution = self.execution
        written = [buffer for buffer in self.launch.buffers.values() if buffer.role != "in"]
        numbers = {buffer.name: to_numbers(execution.buffers[buffer.name], buffer.type) for buffer in written}
        return [
            values[~execution.unwritten[name]] if name in execution.unwritten else values
            for name, values in numbers.items()
        ]

    def has_other_data(self, kind: DataKind) -> bool:
        return any(varies_with(buffer, kind) for buffer in self.launch.buffers.values())

    def disturbed(self, disturbance: Disturbance) -> Execution:
        return _execute(self.programs, self.launch, self.contents, _DISTURBED_STEPS * self.execution.steps, disturbance)

    def beside(self, programs: Mapping[str, Program], launch: Work, step_limit: float) -> "Run":
        """Another kernel's run on the same memory."""
        own = self.launch.buffers

        def same_memory(buffer: Buffer) -> Buffer:
            # The type may differ where the kernel takes the memory as vectors or words.
            offset = buffer.offset * TYPE_BYTES[buffer.type] // TYPE_BYTES[own[buffer.name].type]
            return replace(own[buffer.name], offset=offset)

        return run_with(programs, launch.with_buffers(same_memory), self.contents, step_limit, self.inferred)


def run_with(
    programs: Mapping[str, Program],
    launch: Work,
    contents: Mapping[str, Array],
    step_limit: float,
    inferred: frozenset[str],
) -> Run:
    return Run(programs, launch, contents, _execute(programs, launch, contents, step_limit, UNDISTURBED), inferred)


def _execute(
    programs: Mapping[str, Program], work: Work, contents: Mapping[str, Array], limit: float, disturbance: Disturbance
) -> Execution:
    if isinstance(work, Launch):
        return execute(programs[work.kernel], work, contents, limit, disturbance)
    if _total_bytes(work) > MAX_BYTES:
        raise StepLimitError("the buffers are too large to emulate")
    return execute_sequence(programs, work, contents, limit, disturbance)


def in_full(launched: Launched, size: Size, step_limit: float, cap: int | None = None) -> Launched:
    """With every turn of a sequence's loops. A `cap` is as in `Recorder`."""
    workload, work = launched
    if isinstance(workload, Workload) or isinstance(work, Launch) or not (work.is_abridged or cap):
        return launched
    if sum(each.repeats for each in work.operations) * STEPS_PER_OPERATION > step_limit:
        raise StepLimitError("the sequence is too long to emulate", workload.source.path)
    return Launched(workload, workload.whole(size, cap) or work)


def run_alone(workload: AnyWorkload, size: Size, step_limit: float) -> Run | None:
    """On the workload's own data. None if it is not launched at this size, or is too large to run."""
    launch = valid_launch(workload, size)
    try:
        return (
            run_first(*in_full(Launched(workload, launch), size, step_limit), "stated", 0, step_limit)
            if launch
            else None
        )
    except StepLimitError:
        return None


def run_first(workload: AnyWorkload, launch: Work, kind: DataKind, seed: int, step_limit: float) -> Run:
    """Makes the data. A buffer of unknown size grows until the kernel stays inside it, and is then cut to fit."""
    programs = Launched(workload, launch).programs
    threads = max((each.blocks * each.threads_per_block for each in widest_launches(launch).values()), default=0)
    inferred = frozenset(name for name, buffer in launch.buffers.items() if buffer.count is None)
    counts = dict.fromkeys(inferred, _FIRST_GUESS + threads)
    scalars = [leaf.value for leaf in launch.leaves() if isinstance(leaf, Scalar) and leaf.type in FLOAT_TYPES]
    while True:
        sized = _with_counts(launch, counts)
        if _total_bytes(sized) > min(MAX_BYTES, step_limit * _BYTES_PER_STEP):
            raise StepLimitError("the buffers are too large to emulate", workload.source.path)
        contents = {name: contents_of(buffer, kind, seed, scalars) for name, buffer in sized.buffers.items()}
        run = run_with(programs, sized, contents, step_limit, inferred)
        extents = run.execution.extents
        if not (outgrown := [name for name in inferred if extents[name] > counts[name]]):
            return run if run.execution.fault else _cut(run, {name: extents[name] for name in inferred})
        counts |= {name: 4 * extents[name] for name in outgrown}


def memory_steps(launch: Work) -> float:
    """What filling and comparing the buffers costs."""
    return _total_bytes(launch) / _BYTES_PER_STEP


def _total_bytes(launch: Work) -> int:
    return sum((buffer.count or 0) * TYPE_BYTES[buffer.type] for buffer in all_buffers(launch).values())


def _with_counts(launch: Work, counts: Mapping[str, int]) -> Work:
    def sized(buffer: Buffer) -> Buffer:
        return replace(buffer, count=counts.get(buffer.name, buffer.count))

    return launch.with_buffers(sized)


def _cut(run: Run, counts: Mapping[str, int]) -> Run:
    def cut(arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {name: values[: counts.get(name)] for name, values in arrays.items()}

    execution = replace(run.execution, buffers=cut(run.execution.buffers), unwritten=cut(run.execution.unwritten))
    return Run(run.programs, _with_counts(run.launch, counts), cut(run.contents), execution, run.inferred)
