"""A launch made ready for the emulator, and what came of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from warpwise.domain.errors import StepLimitError
from warpwise.domain.launch import FLOAT_TYPES, TYPE_BYTES, Buffer, Launch, Scalar
from warpwise.emulator.checking.execution import Disturbance, Execution, execute
from warpwise.emulator.program import Program, program_for
from warpwise.emulator.values import Array, to_numbers
from warpwise.verify.data import DataKind, contents_of, varies_with
from warpwise.workload.workload import Workload

MAX_BYTES = 48 << 20
_BYTES_PER_STEP = 1024
_FIRST_GUESS = 4096
# Other rounding may make a loop run longer.
_DISTURBED_STEPS = 4


@dataclass(frozen=True)
class Run:
    program: Program
    launch: Launch
    contents: Mapping[str, Array]
    execution: Execution
    inferred: frozenset[str]
    """The buffers whose counts were taken from the original's accesses."""

    @property
    def steps(self) -> float:
        return self.execution.steps + memory_steps(self.launch)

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
        return execute(self.program, self.launch, self.contents, _DISTURBED_STEPS * self.execution.steps, disturbance)

    def beside(self, program: Program, launch: Launch, step_limit: float) -> "Run":
        """Another kernel's run on the same memory."""
        own = self.launch.buffers

        def same_memory(buffer: Buffer) -> Buffer:
            # The type may differ where the kernel takes the memory as vectors or words.
            offset = buffer.offset * TYPE_BYTES[buffer.type] // TYPE_BYTES[own[buffer.name].type]
            return replace(own[buffer.name], offset=offset)

        return run_with(program, launch.with_buffers(same_memory), self.contents, step_limit, self.inferred)


def run_with(
    program: Program, launch: Launch, contents: Mapping[str, Array], step_limit: float, inferred: frozenset[str]
) -> Run:
    return Run(program, launch, contents, execute(program, launch, contents, step_limit), inferred)


def run_first(workload: Workload, launch: Launch, kind: DataKind, seed: int, step_limit: float) -> Run:
    """Makes the data. A buffer of unknown size grows until the kernel stays inside it, and is then cut to fit."""
    program = program_for(workload.compiled(launch))
    inferred = frozenset(name for name, buffer in launch.buffers.items() if buffer.count is None)
    counts = dict.fromkeys(inferred, _FIRST_GUESS + launch.blocks * launch.threads_per_block)
    scalars = [leaf.value for leaf in launch.leaves() if isinstance(leaf, Scalar) and leaf.type in FLOAT_TYPES]
    while True:
        sized = _with_counts(launch, counts)
        if _total_bytes(sized) > min(MAX_BYTES, step_limit * _BYTES_PER_STEP):
            raise StepLimitError("the buffers are too large to emulate", program.path)
        contents = {name: contents_of(buffer, kind, seed, scalars) for name, buffer in sized.buffers.items()}
        run = run_with(program, sized, contents, step_limit, inferred)
        extents = run.execution.extents
        if not (outgrown := [name for name in inferred if extents[name] > counts[name]]):
            return run if run.execution.fault else _cut(run, {name: extents[name] for name in inferred})
        counts |= {name: 4 * extents[name] for name in outgrown}


def memory_steps(launch: Launch) -> float:
    """What filling and comparing the buffers costs."""
    return _total_bytes(launch) / _BYTES_PER_STEP


def _total_bytes(launch: Launch) -> int:
    return sum((buffer.count or 0) * TYPE_BYTES[buffer.type] for buffer in launch.buffers.values())


def _with_counts(launch: Launch, counts: Mapping[str, int]) -> Launch:
    def sized(buffer: Buffer) -> Buffer:
        return replace(buffer, count=counts.get(buffer.name, buffer.count))

    return launch.with_buffers(sized)


def _cut(run: Run, counts: Mapping[str, int]) -> Run:
    def cut(arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {name: values[: counts.get(name)] for name, values in arrays.items()}

    execution = replace(run.execution, buffers=cut(run.execution.buffers), unwritten=cut(run.execution.unwritten))
    return Run(run.program, _with_counts(run.launch, counts), cut(run.contents), execution, run.inferred)
