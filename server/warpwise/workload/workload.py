"""The launches of a kernel, as formulas that give a `Launch` at any size."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

from warpwise.compiler.nvrtc import compile_kernel
from warpwise.domain.device import Device
from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.domain.kernel import CompiledKernel
from warpwise.domain.launch import Dim3, Launch, Size
from warpwise.source.file import SourceFile
from warpwise.source.kernels import Kernel, LaunchSite
from warpwise.source.syntax import descendants
from warpwise.source.tokens import tokenize
from warpwise.workload.arguments import Arguments, number
from warpwise.workload.arrival import Arrival, Journey
from warpwise.workload.c_types import TypeName
from warpwise.workload.comment import Comment, read_comment
from warpwise.workload.defaults import KernelFacts, Roles
from warpwise.workload.formula import evaluate, names_in
from warpwise.workload.limits import limit_broken
from warpwise.workload.lowering import Lowering
from warpwise.workload.naming import Naming, Origin
from warpwise.workload.program import program_of
from warpwise.workload.routes import Route, bind_spec, routes_to, stated_route
from warpwise.workload.spec import Spec
from warpwise.workload.state import Bindings
from warpwise.workload.values import Value

__all__ = ["Origin", "Workload", "WorkloadOptions", "check_settings", "workloads_of"]

MAX_CONTEXTS = 4
_DEVICE_CALLS = (
    "cudaMemset",
    "cudaMemcpy",
    "cudaLaunch",
    "cudaGraphLaunch",
    "cublas",
    "cufftExec",
    "thrust::",
    "cub::",
)


@dataclass(frozen=True)
class WorkloadOptions:
    spec: Spec | None = None
    settings: Mapping[str, int | float] = field(default_factory=dict)
    """From `--set`. Names that a kernel does not know are passed over; see `check_settings`."""


@dataclass(frozen=True)
class _Request:
    source: SourceFile
    home: SourceFile
    """The file that defines the kernel."""
    kernel: Kernel
    device: Device
    spec: Spec
    settings: Mapping[str, int | float]
    comment: Comment
    facts: KernelFacts


class Workload:
    """One launch site, in one calling context."""

    def __init__(self, request: _Request, site: LaunchSite | None, route: Route) -> None:
        self.source, self.kernel, self.site = request.source, request.kernel, site
        self.tolerance = request.spec.tolerance
        self._request, self._spec = request, request.spec
        self._compiled: dict[str, CompiledKernel] = {}
        program = program_of(request.source)
        self._types = Journey(program, request.device, Bindings())
        with self._located():
            function = program.function(request.home, request.kernel.node)
            lowering = Lowering(request.home, request.kernel.span[0])
            self._naming = Naming(
                lambda bindings: Journey(program, request.device, bindings).follow(route, function),
                request.facts,
                request.device,
                request.spec,
                bool(route.given),
                self._told(),
                {name: lowering.type_from(text) for name, text in request.comment.types.items()},
            )
            self._arrival = self._naming.settle()
            self._check_template()

    def _told(self) -> dict[str, tuple[int | float, Origin]]:
        request = self._request
        stated = {
            key: evaluate(each[0], {})
            for key, each in request.comment.shape.items()
            if self.site and len(each) == 1 and not names_in(each[0])
        }
        layers: tuple[tuple[Size, Origin], ...] = (
            (stated | request.comment.values, "comment"),
            (request.spec.sizes[0] if request.spec.sizes else {}, "spec"),
            (request.settings, "--set"),
        )
        told: dict[str, tuple[int | float, Origin]] = {}
        for values, origin in layers:
            told = {name: told[name] for name in told if name not in values}
            told |= {name: (value, origin) for name, value in values.items()}
        return told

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

    @property
    def check(self) -> Size | None:
        return self._spec.check

    def allows(self, size: Size) -> bool:
        if self._spec.requires is None:
            return True
        with self._located():
            return bool(evaluate(self._spec.requires, {**self.values, **size}))

    def launch(self, size: Size) -> Launch | None:
        """None if a condition on the sizes keeps the host from this launch. Names left out keep their values."""
        naming = self._naming
        with self._located():
            arrival = naming.arrive(size)
            if naming.is_diverted(arrival):
                return None
            name, grid, block, shared_bytes = self._shape(arrival)
            compiled = self._compile(name)
            values = {**self.values, **size}
            varying = {
                root: values.get(name, root.constant) for name, root in naming.names.items() if root in naming.origins
            }
            grown = (root.constant is None or (varying.get(root) or 0) > root.constant for root in naming.sizes)
            assumed = [
                root for root, origin in naming.origins.items() if origin == "assumed" and root not in naming.links
            ]
            arguments = Arguments(
                self._types, self._spec, values, naming.is_bound, assumed, {*varying, *naming.links}, any(grown)
            )
            passed = arguments.arguments(arrival.arguments, compiled.parameters)
            return Launch(name, grid, block, shared_bytes, passed, tuple(map(arguments.variable, compiled.variables)))

    def compiled(self, launch: Launch) -> CompiledKernel:
        return self._compile(launch.kernel)

    def shape_problem(self, launch: Launch) -> str | None:
        """Why the device would refuse the launch."""
        shared_bytes = launch.shared_bytes + self.compiled(launch).static_shared_bytes
        return limit_broken(launch.grid, launch.block, shared_bytes, self._request.device)

    @cached_property
    def other_device_work(self) -> tuple[str, ...]:
        """The calls in the site's function that touch the device, but for this kernel's own launches."""
        if self.site is None or self.site.function is None:
            return ()
        own = {site.node.start_byte for site in self.source.launches_of(self.kernel)}
        found = []
        for call in descendants(self.site.function, "call_expression"):
            text = self.source.text_of(call)
            is_launch = any(child.type == "kernel_call_syntax" for child in call.children)
            if call.start_byte not in own and (is_launch or text.startswith(_DEVICE_CALLS)):
                found.append(" ".join(token.text for token in tokenize(self.source.expand(text, call.start_byte))))
        return tuple(found)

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
    def _located(self) -> Iterator[None]:
        path, line = (self.source.path, self.site.line) if self.site else (self.kernel.path, self.kernel.line)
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
    request = _Request(source, home, kernel, device, spec, options.settings, comment, KernelFacts(source, kernel))
    variables = {name.rpartition("::")[2] for name in source.device_code(kernel).variables}
    arguments = [argument for argument in spec.args if argument.name not in variables]
    sites = source.launches_of(kernel)
    try:
        workloads = [
            each for site in sites for each in _at_site(request, site, routes_to(program_of(source), site, arguments))
        ]
    except RecursionError:
        raise InputError("the host code is nested too deeply", source.path, sites[0].line) from None
    if not workloads:
        workloads = [Workload(request, None, bind_spec(_stated_route(request), arguments))]
    _check_names(request, workloads)
    return tuple(workloads)


def _at_site(request: _Request, site: LaunchSite, routes: list[Route]) -> list[Workload]:
    workloads: list[Workload] = []
    errors: list[InputError] = []
    for route in routes:
        try:
            workloads.append(Workload(request, site, route))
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


def _stated_route(request: _Request) -> Route:
    spec, kernel, stated = request.spec, request.kernel, request.comment.shape
    shared_bytes = stated.get("shared_bytes", (None,))[0] if spec.shared_bytes is None else spec.shared_bytes
    shape = replace(
        spec,
        grid=spec.grid or stated.get("grid", ()),
        block=spec.block or stated.get("block", ()),
        shared_bytes=shared_bytes,
    )
    if not (shape.grid and shape.block):
        missing = " and ".join(key for key in ("grid", "block") if not getattr(shape, key))
        integers = (
            each.name
            for each in kernel.parameters
            if "*" not in each.type_text and ("int" in each.type_text or "size_t" in each.type_text)
        )
        name = next(integers, "n") or "n"
        raise InputError(
            f"no launch of {kernel.name} is in this file; give its {missing} above it, as in "
            f"`// warpwise: {name}=1048576 grid=({name}+255)/256 block=256`",
            kernel.path,
            kernel.line,
        )
    function = program_of(request.source).function(request.home, kernel.node)
    return stated_route(Lowering(request.home, kernel.span[0]), kernel, function, shape)


def _check_names(request: _Request, workloads: list[Workload]) -> None:
    comment, spec = request.comment, request.spec
    names = _names_of(workloads)
    open_types = {name for workload in workloads for name in workload._arrival.open_types}
    for name in (*comment.values, *comment.types):
        if name not in names and not spec.sizes:
            raise InputError(_unknown_name(name, names), request.home.path, comment.lines[name])
        if name in names and (name in comment.types) != (name in open_types):
            wanted = "a type" if name in open_types else "a number"
            raise InputError(f"in the warpwise comment, {name} needs {wanted}", request.home.path, comment.lines[name])
    if any(workload._naming.is_bound for workload in workloads):
        return
    hosts = {name: None for workload in workloads for name in (*workload._naming.hosts, *workload._naming.aliases)}
    shaping = [name for each in (*spec.grid, *spec.block, spec.shared_bytes or 0) for name in names_in(each)]
    for name in spec.size_names:
        if name not in hosts and name not in (*spec.formula_names, *shaping):
            raise InputError(_unknown_name(name, hosts), spec.path)
    passed = {leaf[1]: None for workload in workloads for each in workload._arrival.arguments for leaf in each.leaves}
    variables = {name.rpartition("::")[2] for name in request.source.device_code(request.kernel).variables}
    for argument in spec.args:
        if argument.name not in {*passed, *variables, *hosts}:
            raise InputError(
                f"`{argument.name}` is no parameter of {request.kernel.name} ({', '.join(passed)}), "
                "and `args` do not fit the function that launches it",
                spec.path,
                argument.line,
            )


def check_settings(settings: Iterable[str], workloads: Iterable[Workload]) -> None:
    """Raises InputError for a `--set` name that none of the workloads knows."""
    names = _names_of(workloads)
    for name in settings:
        if name not in names:
            raise InputError(f"--set: {_unknown_name(name, names)}")


def _names_of(workloads: Iterable[Workload]) -> dict[str, None]:
    return {name: None for workload in workloads for name in workload.names}


def _unknown_name(name: str, names: Iterable[str]) -> str:
    listed = ", ".join(sorted(names))
    return f"the launch does not depend on {name}; " + (f"its names are {listed}" if listed else "it has no names")
