"""Finding a kernel's workloads: one for each of its launches, or a guessed one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from warpwise.domain.device import Device
from warpwise.domain.errors import CompileError, InputError
from warpwise.source.file import SourceFile
from warpwise.source.kernels import Kernel, LaunchSite
from warpwise.workload.c_types import TypeName
from warpwise.workload.comment import Comment, read_comment
from warpwise.workload.context import Workload, located
from warpwise.workload.defaults import KernelFacts
from warpwise.workload.naming import Origin, TemplateGuess
from warpwise.workload.program import program_of
from warpwise.workload.request import Request, unknown_name
from warpwise.workload.routes import Route, launches_through_pointers, routes_from_other_files, routes_to
from warpwise.workload.spec import Spec
from warpwise.workload.terms import Term
from warpwise.workload.values import Pointer

__all__ = [
    "Origin",
    "Workload",
    "WorkloadOptions",
    "check_names",
    "check_settings",
    "unchecked_workloads",
    "workloads_of",
]

MAX_CONTEXTS = 4
_TEMPLATE_GUESSES = tuple(
    TemplateGuess(TypeName(type), value)
    for type, value in (("float", None), ("float", 32), ("float", 1), ("int", None), ("float", 128))
)


@dataclass(frozen=True)
class WorkloadOptions:
    spec: Spec | None = None
    settings: Mapping[str, int | float] = field(default_factory=dict)
    """From `--set`. Names that a kernel does not know are passed over; see `check_settings`."""


def workloads_of(source: SourceFile, kernel: Kernel, device: Device, options: WorkloadOptions) -> tuple[Workload, ...]:
    workloads = unchecked_workloads(source, kernel, device, options)
    check_names(workloads)
    return tuple(workloads)


def unchecked_workloads(source: SourceFile, kernel: Kernel, device: Device, options: WorkloadOptions) -> list[Workload]:
    """Those of one file. A name that the user gave and they lack may belong to another file's launch."""
    home = next(each for each in (source, *source.headers) if each.path == kernel.path)
    spec, comment = options.spec or Spec(), read_comment(home, kernel)
    request = Request(source, home, kernel, device, spec, options.settings, comment, KernelFacts(source, kernel))
    workloads = [each for site in source.launches_of(kernel) for each in _at_site(request, site)]
    if not workloads and not (spec.grid or "grid" in comment.shape):
        # Other kernels may share such a launch, so it is not this kernel's site.
        indirect = launches_through_pointers(source, kernel)
        workloads = [each for site in indirect for each in _at_site(request, site, is_own=False)]
    workloads = workloads or [_first_that_compiles(request, None, request.route_without_site())]
    if all(each.naming.is_diverted(each.arrival) for each in workloads):
        workloads[0].naming.lets_comment_choose = False
    if all(_needs_stand_in(each, comment) for each in workloads):
        return _stand_in(request, workloads)
    return workloads


def _first_that_compiles(request: Request, site: LaunchSite | None, route: Route) -> Workload:
    """Tries other guesses at the template arguments that nothing gives."""
    first = Workload(request, site, route, _TEMPLATE_GUESSES[0])
    names = first.assumed_constants()
    types = [name for name in first.arrival.open_types if first.origins[name] == "assumed"]
    refusal = None
    for guess in _TEMPLATE_GUESSES if names or types else ():
        if (guess.value and not names) or (guess.type.name != "float" and not types):
            continue
        workload = first if guess is _TEMPLATE_GUESSES[0] else Workload(request, site, route, guess)
        try:
            workload.compile(workload.instance)
        except InputError as error:
            refusal = refusal or error
        else:
            return workload
    if names and refusal:
        remedy = f"write `// warpwise: {names[0]}=VALUE` above the kernel"
        message = f"nothing gives template argument {names[0]}, and no guess compiles ({refusal.message}); {remedy}"
        with located(request.kernel, request.source, site):
            raise CompileError(message)
    return first


def _needs_stand_in(workload: Workload, comment: Comment) -> bool:
    """A comment that was written from a stand-in's guesses keeps it."""
    if workload.site is None and (workload.guessed_grid is not None or "grid" in comment.shape):
        return False
    return workload.is_out_of_reach or ("grid" in comment.shape and workload.naming.is_diverted(workload.arrival))


def _stand_in(request: Request, unreached: list[Workload]) -> list[Workload]:
    """The kernel as its own code expects to be launched, with the template arguments of its first launch."""
    route = request.route_without_site()
    try:
        arguments = TypeName(unreached[0].instance).arguments
        instance = Term("call", template=tuple(map(program_of(request.source).template_argument, arguments)))
        workload = _first_that_compiles(request, None, replace(route, instance=instance))
    except InputError:
        return unreached
    workload.replaces = tuple(unreached)
    return [workload]


def check_names(launches: Sequence[Workload]) -> None:
    """Raises InputError for a name in the comment or the spec that none of a kernel's launches knows."""
    request = launches[0].request
    workloads = [each for workload in launches for each in (workload, *workload.replaces)]
    namings, arrivals = [each.naming for each in workloads], [each.arrival for each in workloads]
    type_names = {name for arrival in arrivals for name in arrival.open_types}
    request.check_comment({name for each in workloads for name in each.names}, type_names)
    if not any(naming.is_bound for naming in namings):
        leaves = [leaf for arrival in arrivals for argument in arrival.arguments for leaf in argument.leaves]
        passed = {name for _, name, _, _ in leaves}
        passed |= {value.memory.name or "" for _, _, _, value in leaves if isinstance(value, Pointer)}
        request.check_spec({name for naming in namings for name in (*naming.hosts, *naming.aliases)}, passed)


def _at_site(request: Request, site: LaunchSite, *, is_own: bool = True) -> list[Workload]:
    with located(request.kernel, request.source, site):
        routes = routes_to(program_of(request.source), site, request.host_arguments)
    live: dict[object, Workload] = {}
    ruled_out: dict[object, Workload] = {}
    errors: list[InputError] = []
    for workload in _in_each_context(request, site if is_own else None, routes, errors):
        is_dead = workload.is_ruled_out or workload.arrival.has_undefined_value
        (ruled_out if is_dead else live).setdefault(_shape_key(workload), workload)
        if len(live) == MAX_CONTEXTS:
            break
    if not live and not ruled_out:
        raise errors[0]
    # A context in which constants rule the launch out, or divide by zero, counts only if there is no other.
    return list((live or ruled_out).values())[:MAX_CONTEXTS]


def _in_each_context(
    request: Request, site: LaunchSite | None, routes: Iterable[Route], errors: list[InputError]
) -> Iterator[Workload]:
    """Callers in other files count where they leave less to be assumed. `errors` takes the routes that fail."""
    for route in routes:
        try:
            near = _first_that_compiles(request, site, route)
        except InputError as error:
            errors.append(error)
            near = None
        farther = []
        if route.program is None and (near is None or any(_gaps(request, near))):
            onward = islice(routes_from_other_files(program_of(request.source), route), MAX_CONTEXTS)
            for each in _in_each_context(request, site, onward, errors):
                if near and (_gaps(request, each) >= _gaps(request, near) or not _is_sound(each)):
                    break
                farther.append(each)
        yield from farther or filter(None, [near])


def _is_sound(workload: Workload) -> bool:
    """A caller that we follow only in part may pass placeholders, such as a size of 0."""
    is_empty = any(getattr(extent, "value", 0) < 1 for extent in workload.arrival.grid)
    return not (is_empty or workload.arrival.has_undefined_value or workload.is_ruled_out or workload.is_out_of_reach)


def _gaps(request: Request, workload: Workload) -> tuple[int, int]:
    """How many of the comment's names it does not have, and how many of its own are assumed."""
    unknown = {*request.comment.values, *request.comment.types}.difference(workload.names)
    return len(unknown), sum(origin == "assumed" for origin in workload.origins.values())


def _shape_key(workload: Workload) -> tuple[str, ...]:
    arrival = workload.arrival
    values = (*arrival.grid, *arrival.block, arrival.shared_bytes, *(value for _, value in arrival.template))
    return tuple(str(getattr(value, "value", value)) for value in values)


def check_settings(settings: Iterable[str], workloads: Iterable[Workload]) -> None:
    """Raises InputError for a `--set` name that none of the workloads knows."""
    names = {name for workload in workloads for name in workload.names}
    for name in settings:
        if name not in names:
            raise InputError(f"--set: {unknown_name(name, names)}")
