"""The launches of a kernel, as formulas that give a `Launch` at any size."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from warpwise.compiler.nvrtc import compile_kernel
from warpwise.domain.device import Device
from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.domain.kernel import CompiledKernel
from warpwise.domain.launch import Dim3, Launch, Size
from warpwise.source.file import SourceFile
from warpwise.source.kernels import Kernel, LaunchSite
from warpwise.workload.arguments import Arguments, number
from warpwise.workload.arrival import Arrival, Journey
from warpwise.workload.c_types import TypeName
from warpwise.workload.comment import read_comment
from warpwise.workload.defaults import KernelFacts, Roles
from warpwise.workload.formula import evaluate
from warpwise.workload.limits import limit_broken
from warpwise.workload.lowering import Lowering
from warpwise.workload.naming import Naming, Origin
from warpwise.workload.program import program_of
from warpwise.workload.request import Request, unknown_name
from warpwise.workload.routes import Route, launches_through_pointers, routes_to
from warpwise.workload.spec import Spec
from warpwise.workload.state import Bindings
from warpwise.workload.values import Pointer, Value

__all__ = ["Origin", "Workload", "WorkloadOptions", "check_settings", "workloads_of"]

MAX_CONTEXTS = 4


@dataclass(frozen=True)
class WorkloadOptions:
    spec: Spec | None = None
    settings: Mapping[str, int | float] = field(default_factory=dict)
    """From `--set`. Names that a kernel does not know are passed over; see `check_settings`."""


class Workload:
    """One launch site, in one calling context."""

    def __init__(self, request: Request, site: LaunchSite | None, route: Route) -> None:
        self.source, self.kernel, self.site = request.source, request.kernel, site
        self.tolerance = request.spec.tolerance
        self._request, self._spec = request, request.spec
        self._compiled: dict[str, CompiledKernel] = {}
        program = program_of(request.source)
        self._types = Journey(program, request.device, Bindings())
        with _located(self.kernel, self.source, self.site):
            function = program.function(request.home, request.kernel.node)
            lowering = Lowering(request.home, request.kernel.span[0])
            self._naming = Naming(
                lambda bindings: Journey(program, request.device, bindings).follow(route, function),
                request.facts,
                request.device,
                request.spec,
                bool(route.given),
                request.told(),
                {name: lowering.type_from(text) for name, text in request.comment.types.items()},
            )
            self._arrival = self._naming.settle()
            self._check_template()

    @property
    def names(self) -> tuple[str, ...]:
        """All that `--set` or a comment may give a value."""
        return (*self._naming.known, *self._arrival.open_types)

    @cached_property
    def values(self) -> Size:
        """Of the names in `origins`, at the first size. Type parameters have none."""
        naming = self._naming
        named = ((name, root) for name, root in naming.known.items() if naming.names.get(name) == root)
        return {name: naming.values.get(root, root.constant or 0) for name, root in named if root in naming.origins}

    @cached_property
    def origins(self) -> Mapping[str, Origin]:
        origins = {name: self._naming.origins[self._naming.names[name]] for name in self.values}
        for name in self._arrival.open_types:
            origins[name] = "comment" if name in self._naming.types else "spec" if self._naming.is_bound else "assumed"
        return origins

    @cached_property
    def sizes(self) -> tuple[Size, ...]:
        if not self._spec.sizes:
            return (
                {name: value for name, value in self.values.items() if self._naming.names[name] in self._naming.sizes},
            )
        settings = self._request.settings
        tables = [{name: settings.get(name, value) for name, value in size.items()} for size in self._spec.sizes]
        return tuple(table for index, table in enumerate(tables) if not settings or table not in tables[:index])

    def statements(self) -> dict[str, str]:
        """What a comment has to say, by name, for this launch to stay as it is with nothing assumed."""
        comment = self._request.comment
        said = {name: str(value) for name, value in comment.values.items()} | comment.types
        for name, origin in self.origins.items():
            if origin == "assumed" or (origin == "constant" and name in self.sizes[0]):
                said[name] = str(self.values[name] if name in self.values else self._arrival.open_types[name])
        return said | {key: ",".join(map(str, formulas)) for key, formulas in comment.shape.items()}

    @property
    def check(self) -> Size | None:
        return self._spec.check

    def allows(self, size: Size) -> bool:
        if self._spec.requires is None:
            return True
        with _located(self.kernel, self.source, self.site):
            return bool(evaluate(self._spec.requires, {**self.values, **size}))

    def launch(self, size: Size) -> Launch | None:
        """None if a condition on the sizes keeps the host from this launch. Names left out keep their values."""
        naming = self._naming
        with _located(self.kernel, self.source, self.site):
            arrival = naming.arrive(size)
            if naming.is_diverted(arrival):
                return None
            name, grid, block, shared_bytes = self._shape(arrival)
            compiled = self._compile(name)
            arguments = self._arguments({**self.values, **size})
            passed = arguments.arguments(arrival.arguments, compiled.parameters)
            return Launch(name, grid, block, shared_bytes, passed, tuple(map(arguments.variable, compiled.variables)))

    def _arguments(self, size: Size) -> Arguments:
        naming = self._naming
        values = {root: size[name] for name, root in naming.names.items() if name in size}
        has_grown = any(root.constant is None or values[root] > root.constant for root in naming.sizes)
        varying = {*naming.origins, *naming.links, *naming.twins}
        return Arguments(self._types, self._spec, size, naming.is_bound, naming.assumed(), varying, has_grown)

    def compiled(self, launch: Launch) -> CompiledKernel:
        return self._compile(launch.kernel)

    def shape_problem(self, launch: Launch) -> str | None:
        """Why the device would refuse the launch."""
        shared_bytes = launch.shared_bytes + self.compiled(launch).static_shared_bytes
        return limit_broken(launch.grid, launch.block, shared_bytes, self._request.device)

    def _compile(self, name: str) -> CompiledKernel:
        if name not in self._compiled:
            code = self.source.device_code(self.kernel, name)
            self._compiled[name] = compile_kernel(code, name, self._request.device.architecture)
        return self._compiled[name]

    def _shape(self, arrival: Arrival) -> tuple[str, Dim3, Dim3, int]:
        written = []
        for parameter, meaning in arrival.template:
            if isinstance(meaning, TypeName):
                written.append(str(meaning))
                continue
            value, type = int(number(meaning, f"template argument {parameter.name}").value), parameter.type
            if type and type.scalar == "bool":
                written.append("true" if value else "false")
            elif type and not type.scalar and type.name != "auto" and not self._types.resolve(type).scalar:
                written.append(f"static_cast<{type}>({value})")
            else:
                written.append(str(value))
        name = self.kernel.qualified_name + (f"<{', '.join(written)}>" if self.kernel.template_parameters else "")
        shared_bytes = int(number(arrival.shared_bytes, "the shared memory").value)
        return name, _dim3(arrival.grid, "the grid"), _dim3(arrival.block, "the block"), shared_bytes

    def _check_template(self) -> None:
        roles = Roles(self._arrival)
        for name, root in self._naming.names.items():
            is_guess = self._naming.origins.get(root) == "assumed" and root.type != "bool"
            if is_guess and roles.feeds(root, "template") and not roles.feeds(root, "block"):
                raise InputError(
                    f"nothing gives template argument {name}; write `// warpwise: {name}=VALUE` above the kernel"
                )


@contextmanager
def _located(kernel: Kernel, source: SourceFile, site: LaunchSite | None) -> Iterator[None]:
    """Puts an error that has no place at the launch."""
    path, line = (source.path, site.line) if site else (kernel.path, kernel.line)
    try:
        yield
    except RecursionError:
        raise InputError("the host code before this launch is nested too deeply", path, line) from None
    except WarpwiseError as error:
        if error.path is None:
            raise type(error)(error.message, path, line) from None
        raise


def _dim3(values: tuple[Value, ...], what: str) -> Dim3:
    x, y, z = (int(number(value, what).value) for value in values)
    return x, y, z


def workloads_of(source: SourceFile, kernel: Kernel, device: Device, options: WorkloadOptions) -> tuple[Workload, ...]:
    home = next(each for each in (source, *source.headers) if each.path == kernel.path)
    spec, comment = options.spec or Spec(), read_comment(home, kernel)
    request = Request(source, home, kernel, device, spec, options.settings, comment, KernelFacts(source, kernel))
    workloads = [each for site in source.launches_of(kernel) for each in _at_site(request, site)]
    if not workloads and not (spec.grid or "grid" in comment.shape):
        # Other kernels may share such a launch, so it is not this kernel's site.
        indirect = launches_through_pointers(source, kernel)
        workloads = [each for site in indirect for each in _at_site(request, site, is_own=False)]
    workloads = workloads or [Workload(request, None, request.route_without_site())]
    _check_names(request, workloads)
    return tuple(workloads)


def _check_names(request: Request, workloads: list[Workload]) -> None:
    namings, arrivals = [each._naming for each in workloads], [each._arrival for each in workloads]
    type_names = {name for arrival in arrivals for name in arrival.open_types}
    request.check_comment({name for each in workloads for name in each.names}, type_names)
    if not any(naming.is_bound for naming in namings):
        leaves = [leaf for arrival in arrivals for argument in arrival.arguments for leaf in argument.leaves]
        passed = {name for _, name, _, _ in leaves}
        passed |= {value.memory.name or "" for _, _, _, value in leaves if isinstance(value, Pointer)}
        request.check_spec({name for naming in namings for name in (*naming.hosts, *naming.aliases)}, passed)


def _at_site(request: Request, site: LaunchSite, *, is_own: bool = True) -> list[Workload]:
    with _located(request.kernel, request.source, site):
        routes = routes_to(program_of(request.source), site, request.host_arguments)
    workloads: list[Workload] = []
    errors: list[InputError] = []
    for route in routes:
        try:
            workloads.append(Workload(request, site if is_own else None, route))
        except InputError as error:
            errors.append(error)
    if not workloads:
        raise errors[0]
    # A context in which constants rule the launch out counts only if there is no other.
    live = [each for each in workloads if not each._arrival.obstacles or each._naming.is_diverted(each._arrival)]
    distinct: dict[object, Workload] = {}
    for workload in live or workloads:
        arrival = workload._arrival
        values = (*arrival.grid, *arrival.block, arrival.shared_bytes, *(value for _, value in arrival.template))
        distinct.setdefault(tuple(str(getattr(value, "value", value)) for value in values), workload)
    return list(distinct.values())[:MAX_CONTEXTS]


def check_settings(settings: Iterable[str], workloads: Iterable[Workload]) -> None:
    """Raises InputError for a `--set` name that none of the workloads knows."""
    names = {name for workload in workloads for name in workload.names}
    for name in settings:
        if name not in names:
            raise InputError(f"--set: {unknown_name(name, names)}")
