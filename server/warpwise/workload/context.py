"""One launch of a kernel in one calling context, as formulas that give a `Launch` at any size."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from math import inf, prod

from warpwise.compiler.nvrtc import compile_kernel
from warpwise.domain.device import Device
from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.domain.kernel import CompiledKernel
from warpwise.domain.launch import Buffer, Dim3, Launch, Size
from warpwise.emulator.program import program_for
from warpwise.source.file import SourceFile
from warpwise.source.kernels import Kernel, LaunchSite
from warpwise.workload.arguments import Arguments, number
from warpwise.workload.arrival import Arrival, Journey
from warpwise.workload.c_types import TypeName
from warpwise.workload.defaults import Roles
from warpwise.workload.formula import Formula, evaluate, with_values
from warpwise.workload.limits import limit_broken
from warpwise.workload.lowering import Lowering
from warpwise.workload.naming import Naming, Origin, TemplateGuess
from warpwise.workload.program import program_of
from warpwise.workload.request import Request
from warpwise.workload.routes import Route
from warpwise.workload.state import Bindings, State
from warpwise.workload.terms import TemplateParameter, Term
from warpwise.workload.values import Number, Value


class Workload:
    """One launch site, in one calling context."""

    def __init__(self, request: Request, site: LaunchSite | None, route: Route, guess: TemplateGuess) -> None:
        self.source, self.kernel, self.site = request.source, request.kernel, site
        self.tolerance, self.device = request.spec.tolerance, request.device
        self.request, self._spec = request, request.spec
        self.replaces: tuple[Workload, ...] = ()
        """The launches that no assumed values lead to, where this one with a guessed shape stands in for them."""
        self.route, self.guessed_grid = route, route.guessed_grid
        self._compiled: dict[str, CompiledKernel] = {}
        program = route.program or program_of(request.source)
        self.caller = program.source
        """The file in which the host's way to the launch starts."""
        self._types = Journey(program_of(request.source), request.device, Bindings())
        with located(self.kernel, self.source, self.site):
            function, variables = request.function, request.variables
            lowering = Lowering(request.home, request.kernel.span[0])
            self.naming = Naming(
                lambda bindings: Journey(program, request.device, bindings).follow(route, function, variables),
                request.facts,
                request.device,
                request.spec,
                bool(route.given),
                request.told(),
                {name: lowering.type_from(text) for name, text in request.comment.types.items()},
                guess,
            )
            self.arrival = self.naming.settle()

    @property
    def names(self) -> tuple[str, ...]:
        """All that `--set` or a comment may give a value."""
        return (*self.naming.known, *self.arrival.open_types)

    @cached_property
    def values(self) -> Size:
        """Of the names in `origins`, at the first size. Type parameters have none."""
        naming = self.naming
        named = ((name, root) for name, root in naming.known.items() if naming.names.get(name) == root)
        return {name: naming.values.get(root, root.constant or 0) for name, root in named if root in naming.origins}

    @cached_property
    def origins(self) -> Mapping[str, Origin]:
        origins = {name: self.naming.origins[self.naming.names[name]] for name in self.values}
        for name in self.arrival.open_types:
            origins[name] = "comment" if name in self.naming.types else "spec" if self.naming.is_bound else "assumed"
        return origins

    @cached_property
    def sizes(self) -> tuple[Size, ...]:
        if not self._spec.sizes:
            return (
                {name: value for name, value in self.values.items() if self.naming.names[name] in self.naming.sizes},
            )
        settings = self.request.settings
        tables = [{name: settings.get(name, value) for name, value in size.items()} for size in self._spec.sizes]
        return tuple(table for index, table in enumerate(tables) if not settings or table not in tables[:index])

    @property
    def instance(self) -> str:
        """The kernel with its template arguments, at the first size."""
        with located(self.kernel, self.source, self.site):
            return self._shape(self.naming.arrive({}))[0]

    def statements(self) -> dict[str, str]:
        """What a comment has to say, by name, for this launch to stay as it is with nothing assumed."""
        comment = self.request.comment
        said = {name: str(value) for name, value in comment.values.items()} | comment.types
        for name, origin in self.origins.items():
            if origin == "assumed" or (origin == "constant" and name in self.sizes[0]):
                said[name] = str(self.values[name] if name in self.values else self.arrival.open_types[name])
        shape = {key: ",".join(map(str, formulas)) for key, formulas in comment.shape.items()}
        if self.guessed_grid is None:
            return said | shape
        _, grid, block, _ = self._shape(self.arrival)
        extents = {f"block.{axis}": extent for axis, extent in zip("xyz", block, strict=True)}
        formulas = [self.guessed_grid.get(axis, extent) for axis, extent in zip("xyz", grid, strict=True)]
        guessed = {"grid": _listed([with_values(each, extents) for each in formulas]), "block": _listed(block)}
        return {name: said[name] for name in said if not name.startswith(("grid.", "block."))} | guessed | shape

    @property
    def guess(self) -> str | None:
        """What part of the launch is made up, if any is beyond its values. Nothing can be proved of such a launch."""
        if self.guessed_grid is not None:
            return "its grid and block"
        constants = self.assumed_constants()
        return f"template argument {constants[0]}" if constants else None

    @property
    def is_out_of_reach(self) -> bool:
        """With values that are only ours, the host does not come to the launch, or the device would refuse it."""
        if not self.naming.assumed() or {"--set", "spec"} & set(self.origins.values()):
            return False
        if self.naming.is_out_of_reach or not self.has_assumed_block:
            return self.naming.is_out_of_reach
        try:
            launch = self.launch(self.sizes[0])
        except WarpwiseError:
            return False
        return self.shape_problem(launch) is not None if launch else not self.naming.is_diverted(self.arrival)

    @cached_property
    def has_assumed_block(self) -> bool:
        roles = Roles(self.arrival)
        exact = (root for root in self.naming.assumed() if roles.shapes_block(root) or roles.is_exactly(root, "shared"))
        return next(exact, None) is not None

    @property
    def is_ruled_out(self) -> bool:
        """By constants, so that the host would never come to it as the file stands."""
        return bool(self.arrival.obstacles) and not self.naming.is_diverted(self.arrival)

    def assumed_constants(self) -> list[str]:
        roles, naming = Roles(self.arrival), self.naming
        assumed = ((name, root) for name, root in naming.names.items() if naming.origins.get(root) == "assumed")
        return [
            name
            for name, root in assumed
            if root.type != "bool" and roles.feeds(root, "template") and not roles.feeds(root, "block")
        ]

    @property
    def check(self) -> Size | None:
        return self._spec.check

    def allows(self, size: Size) -> bool:
        if self._spec.requires is None:
            return True
        with located(self.kernel, self.source, self.site):
            return bool(evaluate(self._spec.requires, {**self.values, **size}))

    def launch(self, size: Size) -> Launch | None:
        """None if a condition on the sizes keeps the host from this launch. Names left out keep their values."""
        naming = self.naming
        with located(self.kernel, self.source, self.site):
            arrival = naming.arrive(size)
            if naming.is_diverted(arrival):
                return None
            # Where our guesses are at fault, that must not hide the kernel's other launches.
            if naming.is_out_of_reach and self.is_out_of_reach and arrival.has_undefined_value:
                return None
            name, grid, block, shared_bytes = self._shape(arrival)
            if naming.is_out_of_reach and limit_broken(grid, block, shared_bytes, self.request.device):
                return None
            compiled = self.compile(name)
            if self.site and self.has_assumed_block and prod(block) > (program_for(compiled).max_threads or inf):
                return None
            arguments = self.arguments_at(size)
            passed = arguments.arguments(arrival.arguments, compiled.parameters)
            variables = tuple(arguments.variable(each, arrival.symbols) for each in compiled.variables)
            launch = Launch(name, grid, block, shared_bytes, passed, variables)
            names = (each.name for each in arrival.arguments)
            element_bytes = {name: each.pointee_bytes for name, each in zip(names, compiled.parameters, strict=True)}
            return self.request.index_uses.filled(launch, element_bytes, self._constant)

    def buffers_at(self, size: Size) -> dict[str, Buffer]:
        """Those of the launch, by the host's names for them. There are none where it is not reached."""
        launch = self.launch(size)
        if launch is None:
            return {}
        arguments = self.arguments_at(size)
        arguments.arguments(self.naming.arrive(size).arguments, self.compiled(launch).parameters)
        named = arguments.by_host_name.items()
        return {name: replace(launch.buffers[buffer.name], offset=0) for name, buffer in named}

    def _constant(self, term: Term) -> int | None:
        value = self._types.evaluate(term)
        return int(value.value) if isinstance(value, Number) else None

    def arguments_at(self, size: Size) -> Arguments:
        naming, size = self.naming, {**self.values, **size}
        values = {root: size[name] for name, root in naming.names.items() if name in size}
        has_grown = any(root.constant is None or values[root] > root.constant for root in naming.sizes)
        varying = {*naming.origins, *naming.links, *naming.twins}
        return Arguments(self._types, self._spec, size, naming.is_bound, naming.assumed(), varying, has_grown)

    def compiled(self, launch: Launch) -> CompiledKernel:
        return self.compile(launch.kernel)

    def shape_problem(self, launch: Launch) -> str | None:
        return refusal_of(launch, self.compiled(launch), self.request.device)

    def compile(self, name: str) -> CompiledKernel:
        if name not in self._compiled:
            code = self.source.device_code(self.kernel, name)
            self._compiled[name] = compile_kernel(code, name, self.request.device.architecture)
        return self._compiled[name]

    def _shape(self, arrival: Arrival) -> tuple[str, Dim3, Dim3, int]:
        name = instance_name(self.kernel, arrival.template, self._types)
        shared_bytes = int(number(arrival.shared_bytes, "the shared memory").value)
        return name, dim3_of(arrival.grid, "the grid"), dim3_of(arrival.block, "the block"), shared_bytes


def instance_name(kernel: Kernel, template: Sequence[tuple[TemplateParameter, TypeName | Value]], types: State) -> str:
    written = []
    for parameter, meaning in template:
        if isinstance(meaning, TypeName):
            written.append(str(meaning))
            continue
        value, type = int(number(meaning, f"template argument {parameter.name}").value), parameter.type
        if type and type.scalar == "bool":
            written.append("true" if value else "false")
        elif type and not type.scalar and type.name != "auto" and not types.resolve(type).scalar:
            written.append(f"static_cast<{type}>({value})")
        else:
            written.append(str(value))
    return kernel.qualified_name + (f"<{', '.join(written)}>" if kernel.template_parameters else "")


def refusal_of(launch: Launch, compiled: CompiledKernel, device: Device) -> str | None:
    """Why the device would refuse the launch."""
    most = program_for(compiled).max_threads
    if most and launch.threads_per_block > most:
        return f"a block of {launch.threads_per_block} threads is over the kernel's launch bound of {most}"
    return limit_broken(launch.grid, launch.block, launch.shared_bytes + compiled.static_shared_bytes, device)


@contextmanager
def located(kernel: Kernel, source: SourceFile, site: LaunchSite | None) -> Iterator[None]:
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


def _listed(extents: Sequence[Formula]) -> str:
    return ",".join(map(str, extents)).removesuffix(",1").removesuffix(",1")


def dim3_of(values: tuple[Value, ...], what: str) -> Dim3:
    x, y, z = (int(number(value, what).value) for value in values)
    return x, y, z
