"""What a kernel does wrong on its own workload."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod

from warpwise.domain.errors import StepLimitError
from warpwise.domain.launch import FLOAT_TYPES, Launch, Scalar, Size, describe_size
from warpwise.domain.verdict import Fault
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.profiling.dataflow import Dataflow
from warpwise.emulator.profiling.profile import profile_launch
from warpwise.emulator.program import program_for
from warpwise.verify.runs import Run, run_alone, run_first
from warpwise.verify.sizes import Sizes, launch_at, valid_launch
from warpwise.workload.sequence import SequenceWorkload
from warpwise.workload.workload import Workload

_STEP_LIMIT = 60_000
_MAX_THREADS = 1 << 17


@dataclass(frozen=True)
class Finding:
    fault: Fault
    size: Size
    launch: Launch
    run: Run | None = None
    """Where the whole grid was run."""

    @property
    def culprits(self) -> tuple[Instruction, ...]:
        return self.run.execution.culprits if self.run else ()


@lru_cache(maxsize=8)
def find_fault(workload: Workload) -> Fault | None:
    return next((finding.fault for finding in findings(workload)), None)


def sequence_fault(workload: SequenceWorkload) -> Fault | None:
    """At `check` and at the first size, or at a smaller one like it."""
    for stated in filter(None, (workload.check, workload.sizes[0])):
        runs = ((size, run_alone(workload, size, _STEP_LIMIT)) for size in Sizes(workload).like(stated))
        size, run = next(((size, run) for size, run in runs if run), (stated, None))
        if run and (fault := run.execution.fault) and (size is stated or fault.kind == "race"):
            return replace(fault, message=f"{fault.message} (at {describe_size(size)})")
    return None


def findings(workload: Workload) -> Iterator[Finding]:
    """Runs the first size and `check` whole, or smaller sizes like them, and samples blocks of the others."""
    launches = [(size, launch) for size in workload.sizes if (launch := launch_at(workload, size))]
    for size, launch in launches:
        if problem := workload.shape_problem(launch):
            line = workload.site.line if workload.site else workload.kernel.line
            yield _placed(Fault("launch", f"the launch fails: {problem}", line), workload, launch, size)
            return
    for stated in (workload.check, workload.sizes[0]):
        if stated is not None and (finding := finding_near(workload, stated)):
            yield finding
    sampled = worth_sampling([size for size, _ in launches])
    for size, launch in launches:
        if size in sampled and (fault := _stray_access(workload, launch)):
            yield _placed(fault, workload, launch, size)


def worth_sampling(sizes: list[Size]) -> list[Size]:
    """The largest, and the largest of those with the most odd values."""
    by_volume = sorted(sizes, key=lambda size: -prod(value for value in size.values() if isinstance(value, int)))
    ragged = max(by_volume, key=lambda size: sum(value % 2 == 1 for value in size.values()), default=None)
    return [size for size in by_volume if size is by_volume[0] or size is ragged]


def _stray_access(workload: Workload, launch: Launch) -> Fault | None:
    try:
        return profile_launch(program_for(workload.compiled(launch)), launch).stray_access
    except StepLimitError:
        return None


def finding_near(workload: Workload, stated: Size) -> Finding | None:
    for size in Sizes(workload).like(stated):
        launch = valid_launch(workload, size)
        if launch is None or launch.blocks * launch.threads_per_block > _MAX_THREADS:
            continue
        try:
            run = run_first(workload, launch, "stated", 0, _STEP_LIMIT)
        except StepLimitError:
            continue
        if fault := run.execution.fault:
            fault = replace(fault, guessed=_is_guess(fault, run, size is stated))
            assert isinstance(run.launch, Launch)
            return replace(_placed(fault, workload, run.launch, size), run=run)
        break
    return None


def _is_guess(fault: Fault, run: Run, is_stated_size: bool) -> bool:
    # A smaller size may break a limit that the real one keeps, and a pointer may have memory before it.
    if fault.kind in ("out_of_bounds", "assertion") and not is_stated_size:
        return True
    if fault.kind == "out_of_bounds" and run.inferred:
        return True
    if not any(buffer.guessed for buffer in run.launch.buffers.values()):
        return False
    return any(not each.loaded.isdisjoint(each.steering_registers) for each in map(Dataflow, run.programs.values()))


def _placed(fault: Fault, workload: Workload, launch: Launch, size: Size) -> Finding:
    scalars = [leaf for leaf in launch.leaves() if isinstance(leaf, Scalar) and leaf.type not in FLOAT_TYPES]
    is_assumed = any(workload.origins.get(name) == "assumed" for name in size) or any(leaf.guessed for leaf in scalars)
    where = f" (at {describe_size(size)})" if size else ""
    return Finding(replace(fault, message=fault.message + where, guessed=fault.guessed or is_assumed), size, launch)
