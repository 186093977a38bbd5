"""From a request to its kernels and their workloads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.domain.kernel import BuildFlags, CompiledKernel
from warpwise.domain.launch import Launch, Size, describe_size
from warpwise.engine.reports import KernelOutline, Outline
from warpwise.engine.requests import Request
from warpwise.source.file import SourceFile
from warpwise.source.kernels import Kernel
from warpwise.verify.sizes import launch_problem
from warpwise.workload.spec import Spec, load_spec, project_spec
from warpwise.workload.workload import Workload, WorkloadOptions, check_settings, workloads_of


@dataclass(frozen=True)
class Point:
    """One launch at one of its workload's sizes."""

    workload: Workload
    size: Size
    launch: Launch
    ordinal: int = 0
    """Among the kernel's workloads."""

    @property
    def series(self) -> str:
        """The name under which this launch's times are compared across edits."""
        return f"{self.launch.kernel} #{self.ordinal + 1}" if self.ordinal else self.launch.kernel

    @property
    def compiled(self) -> CompiledKernel:
        return self.workload.compiled(self.launch)

    @property
    def absolute_path(self) -> str:
        """A kernel's history is kept under this, whichever folder a command is run from."""
        return str(Path(self.compiled.path).resolve())

    @property
    def site_line(self) -> int | None:
        return self.workload.site.line if self.workload.site else None


def source_of(request: Request) -> SourceFile:
    flags = BuildFlags(request.defines, request.include_dirs, request.device.architecture)
    texts = (*sorted(request.buffers.items()), (request.path, request.text))
    return _source(request.path, texts, flags, request.revision)


@lru_cache(maxsize=4)
def _source(path: str, texts: tuple[tuple[str, str], ...], flags: BuildFlags, _revision: int) -> SourceFile:
    return SourceFile.among(path, dict(texts), flags)


@lru_cache(maxsize=4)
def kernels_of(source: SourceFile) -> tuple[Kernel, ...]:
    """Its own, and then those of its headers that it launches."""
    included = (kernel for header in source.headers for kernel in header.kernels if source.launches_of(kernel))
    return (*source.kernels, *included)


def outline(request: Request, kernel_name: str | None) -> Outline:
    """The kernels that the name and the spec select. Raises InputError if they select none."""
    source = source_of(request)
    numbered = list(enumerate(kernels_of(source)))
    spec = load_spec(request.spec_path) if request.spec_path else Spec()
    for name in filter(None, (kernel_name, spec.kernel)):
        wanted = Spec(kernel=name)
        if not (selected := [(at, kernel) for at, kernel in numbered if wanted.is_for(kernel.qualified_name)]):
            raise source.syntax_error() or _no_such_kernel(name, [kernel for _, kernel in numbered], request)
        numbered = selected
    if request.settings:
        _check_settings(request, source, [kernel for _, kernel in numbered])
    is_selective = bool(kernel_name or spec.kernel)
    outlines = tuple(_outline(position, kernel, source) for position, kernel in numbered)
    headers = tuple(header.path for header in source.headers)
    return Outline(outlines, None if is_selective else source.syntax_error(), headers)


def _no_such_kernel(name: str, kernels: Sequence[Kernel], request: Request) -> InputError:
    names = ", ".join(dict.fromkeys(kernel.qualified_name for kernel in kernels))
    return InputError(
        f"no kernel is named '{name}'; " + (f"there is: {names}" if names else "it has none"), request.path
    )


def _check_settings(request: Request, source: SourceFile, kernels: Sequence[Kernel]) -> None:
    try:
        workloads = [workload for kernel in kernels for workload in workloads_for(request, source, kernel)]
    except WarpwiseError:
        # The kernel that cannot be read may be the one that knows the name. It is reported when its turn comes.
        return
    check_settings(request.settings, workloads)


def _outline(position: int, kernel: Kernel, source: SourceFile) -> KernelOutline:
    launch_lines = tuple(site.line for site in source.launches_of(kernel))
    first = kernel.line - source.data.count(b"\n", kernel.span[0], kernel.name_node.start_byte)
    return KernelOutline(
        position=position,
        name=kernel.qualified_name,
        path=kernel.path,
        line=kernel.line,
        lines=(first, kernel.body.end_point.row + 1) if kernel.path == source.path else (launch_lines[0],) * 2,
        body_byte=kernel.body.start_byte + 1,
        launch_lines=launch_lines,
    )


def workloads_for(request: Request, source: SourceFile, kernel: Kernel) -> tuple[Workload, ...]:
    spec = load_spec(request.spec_path) if request.spec_path else project_spec(request.path, kernel.qualified_name)
    return workloads_of(source, kernel, request.device, WorkloadOptions(spec, request.settings))


def workloads_at(request: Request, position: int) -> tuple[Workload, ...]:
    source = source_of(request)
    return workloads_for(request, source, kernels_of(source)[position])


def counterpart(kernel: Kernel, original: SourceFile, other: SourceFile) -> Kernel:
    """The kernel of another text that takes this one's place: by its name, or by being the only one in both."""
    before, after = kernels_of(original), kernels_of(other)
    overload = [each for each in before if each.qualified_name == kernel.qualified_name].index(kernel)
    namesakes = [each for each in after if each.qualified_name == kernel.qualified_name]
    if overload < len(namesakes):
        return namesakes[overload]
    if len(before) == len(after) == 1:
        return after[0]
    raise other.syntax_error() or InputError(f"it has no kernel named '{kernel.qualified_name}'", other.path)


def points_of(workloads: Sequence[Workload], every_size: bool = True) -> list[Point]:
    """Without `every_size`, only the last size that each launch is reached at. Raises InputError if there is none."""
    points = []
    for ordinal, workload in enumerate(workloads):
        reached = list(_reached(workload, ordinal))
        points += reached if every_size else reached[-1:]
    if not points:
        first = workloads[0]
        where = f" at {describe_size(first.sizes[0])}" if first.sizes[0] else ""
        message = f"the host code does not reach this launch{where}; give sizes that do in a `// warpwise:` comment"
        raise InputError(message, first.source.path, first.site.line if first.site else first.kernel.line)
    return points


def _reached(workload: Workload, ordinal: int) -> Iterator[Point]:
    line = workload.site.line if workload.site else workload.kernel.line
    for size in workload.sizes:
        where = f" at {describe_size(size)}" if size else ""
        if not workload.allows(size):
            raise InputError(f"the spec's `requires` does not hold{where}", workload.source.path, line)
        if launch := workload.launch(size):
            if problem := launch_problem(workload, launch):
                raise InputError(f"the launch fails{where}: {problem}", workload.source.path, line)
            yield Point(workload, size, launch, ordinal)
