"""The chains of calls that lead to a launch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from tree_sitter import Node

from warpwise.domain.errors import InputError
from warpwise.domain.launch import FLOAT_TYPES
from warpwise.source.file import SourceFile
from warpwise.source.kernels import Kernel, LaunchSite, read_launches
from warpwise.source.syntax import descendants, enclosing, node_text
from warpwise.workload.c_types import AUTO
from warpwise.workload.formula import Formula
from warpwise.workload.functions import name_of
from warpwise.workload.lowering import Lowering
from warpwise.workload.program import Program, program_of
from warpwise.workload.spec import SpecArgument
from warpwise.workload.terms import OPAQUE, Function, Term

MAX_CALLERS = 4
MAX_ROUTES = 8


@dataclass(frozen=True)
class Leg:
    """A function, and the call or launch in it that leads on."""

    function: Function
    at_byte: int
    call: Term


@dataclass(frozen=True)
class Route:
    legs: tuple[Leg, ...]
    """The outermost function comes first."""
    shape: tuple[Term, ...]
    """The grid, the block and the shared bytes."""
    instance: Term = OPAQUE
    """The explicit instantiation of the outermost function, if there is one."""
    given: tuple[tuple[str, SpecArgument], ...] = ()
    """The spec's arguments, by the parameters of the outermost function that they bind to."""
    program: Program | None = None
    """That of the outermost function, where it is in another file."""
    guessed_grid: Mapping[str, Formula] | None = None
    """None unless part of the shape is our guess. Then, by axis, the formulas that the kernel's code suggests."""


def read_launch(source: SourceFile, site: LaunchSite) -> tuple[tuple[Term, ...], Term]:
    """The grid, the block, the shared bytes and the stream, and then the call."""
    lowering = Lowering(source, site.node.start_byte)
    shape = [source.text_of(node) if node else "0" for node in (site.grid, site.block, site.shared_bytes)]
    configuration = lowering.parse(f"f({', '.join(shape)})")
    stream = lowering.parse(source.text_of(site.stream) if site.stream else "0") or OPAQUE
    call = lowering.parse(f"f({', '.join(source.text_of(node) for node in site.arguments)})")
    if site.function is None or call is None or configuration is None:
        raise InputError("cannot read this launch", source.path, site.line)
    template = tuple(map(lowering.template_argument, site.template_arguments))
    return (*configuration.parts, stream), replace(call, template=template)


def routes_to(program: Program, site: LaunchSite, arguments: Sequence[SpecArgument]) -> list[Route]:
    shape, call = read_launch(program.source, site)
    assert site.function
    route = Route((Leg(program.function(program.source, site.function), site.node.start_byte, call),), shape[:3])
    routes = [bind_spec(each, arguments) for each in islice(_extended(program, route), MAX_ROUTES)]
    return [each for each in routes if each.given] or routes


def launches_through_pointers(source: SourceFile, kernel: Kernel) -> Iterator[LaunchSite]:
    """`pointer<<<...>>>(...)`, in a function that sets the pointer to the kernel."""
    for site in read_launches(source.root, source.data):
        settings = descendants(site.function, "assignment_expression", "init_declarator") if site.function else ()
        for setting in settings:
            target, value = setting.named_children[0], setting.named_children[-1]
            if name_of(target) == site.callee and node_text(value).lstrip("& ") in (kernel.name, kernel.qualified_name):
                yield site
                break


def _extended(program: Program, route: Route) -> Iterator[Route]:
    callers = _with_callers(program, route) if len(route.legs) <= MAX_CALLERS else iter(())
    yield next(callers, route)
    yield from callers


def routes_from_other_files(program: Program, route: Route) -> Iterator[Route]:
    """Reading another file takes long, so it is done only for a function that is passed integers or types."""
    function = route.legs[0].function
    types = (each.type or AUTO for each in function.parameters)
    takes_integers = any(type.scalar not in (None, "bool", *FLOAT_TYPES) or type.name == "dim3" for type in types)
    if len(route.legs) <= MAX_CALLERS and not route.given and (takes_integers or function.template):
        for other in map(program_of, program.source.callers_of(function.name)):
            yield from _with_callers(other, replace(route, program=other))


def _with_callers(program: Program, route: Route) -> Iterator[Route]:
    function = route.legs[0].function
    for node in program.calls_to(function.name):
        lowering = Lowering(program.source, node.start_byte)
        definition = enclosing(node, "function_definition")
        if definition is None:
            yield replace(route, instance=_instance(lowering, node))
            continue
        caller, call = program.function(program.source, definition), lowering.expression(node)
        if call.kind == "call" and function.accepts(call) and all(leg.function is not caller for leg in route.legs):
            yield from _extended(program, replace(route, legs=(Leg(caller, node.start_byte, call), *route.legs)))


def _instance(lowering: Lowering, node: Node) -> Term:
    listed = next(descendants(node.child_by_field_name("declarator") or node, "template_argument_list"), None)
    written = [node_text(each) for each in listed.named_children] if listed else []
    return Term("call", template=tuple(map(lowering.template_argument, written)))


def bind_spec(route: Route, arguments: Sequence[SpecArgument]) -> Route:
    """Starts the route at the outermost function whose parameters the spec's arguments fit."""
    for index, leg in enumerate(route.legs if arguments else ()):
        parameters = [each for each in leg.function.parameters if (each.type or AUTO).name != "cudaStream_t"]
        names = [each.text for each in parameters]
        if {argument.name for argument in arguments} <= set(names):
            names = [argument.name for argument in arguments]
        elif [(each.type or AUTO).is_pointer for each in parameters] != [each.value is None for each in arguments]:
            continue
        instance = route.legs[index - 1].call if index else route.instance
        given = tuple(zip(names, arguments, strict=True))
        return replace(route, legs=route.legs[index:], instance=replace(instance, parts=()), given=given)
    return route
