"""From a request to its kernels and their workloads."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.domain.kernel import BuildFlags, CompiledKernel
from warpwise.domain.launch import Launch, Size, describe_size
from warpwise.domain.sequence import LaunchSequence, widest_launches
from warpwise.engine.reports import KernelOutline, Outline
from warpwise.engine.requests import Request
from warpwise.project.arguments import Flag
from warpwise.project.flags import build_flags, in_force
from warpwise.project.listing import absolute, folder_for, list_files, root_of
from warpwise.project.project import Project, seen_from
from warpwise.project.summaries import summaries_of
from warpwise.source.file import SourceFile
from warpwise.source.kernels import Kernel
from warpwise.source.text import stamp_of
from warpwise.verify.sizes import launch_problem
from warpwise.workload.comment import read_comment
from warpwise.workload.mistakes import check_values, place_of_mistake
from warpwise.workload.sequence import SequenceWorkload
from warpwise.workload.spec import Spec, load_spec, project_spec
from warpwise.workload.workload import (
    Workload,
    WorkloadOptions,
    check_names,
    check_settings,
    unchecked_workloads,
    workloads_of,
)

MAX_WORKLOADS = 16
"""Once a kernel has this many, no further file is read for its launches."""
SETTINGS, FOUND = "settings", "found in the workspace"
"""The origins of the flags that no file of the project gave."""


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


@dataclass(frozen=True)
class SequencePoint:
    """A sequence at one size, in outline."""

    workload: SequenceWorkload
    size: Size
    launch: LaunchSequence


AnyPoint: TypeAlias = Point | SequencePoint


def kernels_at(point: AnyPoint) -> dict[str, CompiledKernel]:
    """By each launch's `kernel`."""
    return {each.kernel: point.workload.compiled(each) for each in widest_launches(point.launch).values()}


def source_of(request: Request) -> SourceFile:
    return _open(request, {**dict(sorted(request.buffers.items())), request.path: request.text})


def index_workspace(request: Request) -> int:
    """Brings the index up to date for all processes, and returns the number of files in it."""
    project = _project(request)
    if project is None:
        return 0
    listing = list_files(project.root, project.folder)
    summaries_of(listing, waits=True)
    return len(listing.stamps)


def flags_of(request: Request, source: SourceFile | None = None) -> tuple[Flag, ...]:
    """Those that the request's file is compiled with, or the `source` of one of its workloads."""
    source, project = source or source_of(request), _project(request)
    flags = project.flags_for(source.context) if project else in_force(_settings(request))
    folders = dict.fromkeys(folder_for(name, path) for name, path in source.found_headers.items())
    return (*flags, *(Flag("-I", folder, FOUND) for folder in folders))


def _settings(request: Request) -> tuple[Flag, ...]:
    defines = (Flag("-D", define, SETTINGS) for define in request.defines)
    return (*defines, *(Flag("-I", folder, SETTINGS) for folder in request.include_dirs))


def _project(request: Request) -> Project | None:
    """None for a text that has only a name, and no place on disk."""
    path = request.path
    if not Path(path).is_absolute() and stamp_of(path)[1] < 0:
        return None
    return Project(
        root=root_of(path, request.workspace),
        folder=str(Path(absolute(path)).parent),
        settings=_settings(request),
        architecture=request.device.architecture,
        revision=request.revision,
        waits=request.waits_for_index,
    )


def _open(request: Request, texts: Mapping[str, str]) -> SourceFile:
    if project := _project(request):
        return project.open(request.path, texts)
    flags = build_flags(in_force(_settings(request)), request.device.architecture)
    return _without_project(request.path, tuple(texts.items()), flags, request.revision)


@lru_cache(maxsize=4)
def _without_project(path: str, texts: tuple[tuple[str, str], ...], flags: BuildFlags, _revision: int) -> SourceFile:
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
            raise source.syntax_error() or _no_such_kernel(name, [kernel for _, kernel in numbered], source)
        numbered = selected
    if request.settings:
        _check_settings(request, source, [kernel for _, kernel in numbered])
    is_selective = bool(kernel_name or spec.kernel)
    outlines = tuple(_outline(position, kernel, source) for position, kernel in numbered)
    headers = tuple(header.path for header in source.headers)
    return Outline(outlines, None if is_selective else source.syntax_error(), headers)


def _no_such_kernel(name: str, kernels: Sequence[Kernel], source: SourceFile) -> InputError:
    if source.is_switched_off(name):
        return InputError(f"{name} is under an `#if` that is false in this build; set its macros with -D", source.path)
    names = ", ".join(dict.fromkeys(kernel.qualified_name for kernel in kernels))
    return InputError(
        f"no kernel is named '{name}'; " + (f"there is: {names}" if names else "it has none"), source.path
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
    """One for each launch in the workspace: first those of the request's file, and then those of the nearest others."""
    spec = load_spec(request.spec_path) if request.spec_path else project_spec(request.path, kernel.qualified_name)
    options, project = WorkloadOptions(spec, request.settings), _project(request)
    is_launched_here = bool(source.launches_of(kernel))
    workloads = unchecked_workloads(source, kernel, request.device, options) if is_launched_here else []
    errors = []
    if project and (is_launched_here or not _has_stated_shape(source, kernel, spec)):
        for other, seen in project.launchers_of(source, kernel, waits=not is_launched_here):
            if len(workloads) >= MAX_WORKLOADS:
                break
            try:
                workloads += unchecked_workloads(other, seen, request.device, options)
            except WarpwiseError as error:
                errors.append(error)
    if workloads:
        check_names(workloads)
        return tuple(workloads)
    try:
        return workloads_of(source, kernel, request.device, options)
    except WarpwiseError as error:
        raise next(iter(errors), error) from None


def _has_stated_shape(source: SourceFile, kernel: Kernel, spec: Spec | None) -> bool:
    return bool(spec and spec.grid) or "grid" in read_comment(source.view_of(kernel.path) or source, kernel).shape


def workloads_at(request: Request, position: int) -> tuple[Workload, ...]:
    source = source_of(request)
    return workloads_for(request, source, kernels_of(source)[position])


def counterpart(kernel: Kernel, original: SourceFile, other: SourceFile) -> Kernel:
    """The kernel of another text that takes this one's place: by its name, or by being the only one in both."""
    before, after = kernels_of(original), kernels_of(other)
    overloads = [each for each in before if each.qualified_name == kernel.qualified_name]
    overload = overloads.index(seen_from(original, kernel) or kernel)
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
        check_values(workload, size)
        if launch := workload.launch(size):
            if problem := launch_problem(workload, launch):
                place = place_of_mistake(workload, size, launch) or (workload.source.path, line)
                raise InputError(f"the launch fails{where}: {problem}", *place)
            yield Point(workload, size, launch, ordinal)
