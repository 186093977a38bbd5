"""What a kernel does wrong on its own workload."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from warpwise.domain.errors import StepLimitError
from warpwise.domain.launch import FLOAT_TYPES, Launch, Scalar, Size, describe_size
from warpwise.domain.verdict import Fault
from warpwise.emulator.profiling.dataflow import Dataflow
from warpwise.emulator.profiling.profile import profile_launch
from warpwise.emulator.program import program_for
from warpwise.verify.runs import Run, run_first
from warpwise.verify.sizes import Sizes, launch_problem, valid_launch
from warpwise.workload.workload import Workload

_STEP_LIMIT = 60_000
_MAX_THREADS = 1 << 17


@dataclass(frozen=True)
class HomeRun:
    """A run at a size of the workload's own, or at a smaller one just like it."""

    size: Size
    run: Run
    is_stated: bool


def home_runs(workload: Workload) -> Iterator[HomeRun]:
    sizes = Sizes(workload)
    for stated in (workload.check, workload.sizes[0]):
        tried: list[Size] = []
        for size in sizes.like_the_workload(stated) if stated is not None else ():
            launch = None if size in tried else valid_launch(workload, size)
            tried.append(size)
            if launch is None or launch.blocks * launch.threads_per_block > _MAX_THREADS:
                continue
            try:
                yield HomeRun(size, run_first(workload, launch, "stated", 0, _STEP_LIMIT), size is stated)
                break
            except StepLimitError:
                continue


def stray_access(workload: Workload, launch: Launch) -> Fault | None:
    """From sampled blocks, so at any size."""
    return profile_launch(program_for(workload.compiled(launch)), launch).stray_access


def find_fault(workload: Workload) -> Fault | None:
    for size in workload.sizes:
        launch = workload.launch(size)
        if launch and (problem := launch_problem(workload, launch)):
            line = workload.site.line if workload.site else workload.kernel.line
            return _placed(Fault("launch", f"the launch fails: {problem}", line), workload, launch, size)
    for home in home_runs(workload):
        if fault := fault_of(home, workload):
            return fault
    launch = workload.launch(workload.sizes[-1])
    if launch and (fault := stray_access(workload, launch)):
        return _placed(fault, workload, launch, workload.sizes[-1])
    return None


def fault_of(home: HomeRun, workload: Workload) -> Fault | None:
    fault, launch = home.run.execution.fault, home.run.launch
    if fault is None:
        return None
    # A smaller size may break a limit that the real one keeps, and a pointer may have memory before it.
    guessed = fault.kind == "out_of_bounds" and bool(home.run.inferred or not home.is_stated)
    guessed |= fault.kind == "assertion" and not home.is_stated
    if any(buffer.guessed for buffer in launch.buffers.values()):
        dataflow = Dataflow(home.run.program)
        guessed |= not dataflow.loaded.isdisjoint(dataflow.steering_registers)
    return _placed(replace(fault, guessed=guessed), workload, launch, home.size)


def _placed(fault: Fault, workload: Workload, launch: Launch, size: Size) -> Fault:
    scalars = [leaf for leaf in launch.leaves() if isinstance(leaf, Scalar) and leaf.type not in FLOAT_TYPES]
    is_assumed = any(workload.origins.get(name) == "assumed" for name in size) or any(leaf.guessed for leaf in scalars)
    where = f" (at {describe_size(size)})" if size else ""
    return replace(fault, message=fault.message + where, guessed=fault.guessed or is_assumed)
