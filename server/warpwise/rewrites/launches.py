"""Reads the shape of a kernel's launches, and rewrites it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tree_sitter import Node

from warpwise.ir.types import read_type
from warpwise.rewrites.dimensions import AXES, Dimensions, constructed, is_dim3, is_scalar, read_dimensions
from warpwise.rewrites.editing import Edit, compound_name, fresh_name, insertion, surrounded
from warpwise.rewrites.outline import Span
from warpwise.rewrites.phrases import free_names, substituted, words
from warpwise.rewrites.rewrite import Subject
from warpwise.rewrites.variables import Code, Variable, code_of
from warpwise.source.kernels import Kernel, LaunchSite, is_dispatched
from warpwise.source.syntax import ancestors, enclosing, node_text
from warpwise.source.tokens import text_at

BLOCK = tuple(f"$block.{axis}" for axis in AXES)
"""In the grid of a `Shape`, these stand for the extents of its block."""


@dataclass(frozen=True)
class Shape:
    """Three expressions each, which hold at the launch."""

    grid: tuple[str, ...]
    block: tuple[str, ...]

    @property
    def plain_grid(self) -> tuple[str, ...]:
        return tuple(substituted(text, dict(zip(BLOCK, self.block, strict=True))) for text in self.grid)


@dataclass(frozen=True)
class _Argument:
    """The grid or the block, as a launch passes it."""

    node: Node
    texts: tuple[str, ...]
    variable: Variable | None
    dimensions: Dimensions | None
    """Where the extents are written. None if they cannot be edited there."""
    is_scalar: bool = False


@dataclass(frozen=True)
class Site:
    launch: LaunchSite
    shape: Shape
    grid: _Argument
    block: _Argument

    @property
    def at(self) -> int:
        return self.launch.node.start_byte

    @property
    def function_span(self) -> Span:
        return (self.launch.function or self.launch.statement).byte_range


def callers_of(subject: Subject) -> list[tuple[Code, Kernel]] | None:
    """Each file that launches the kernel, with the kernel as it is seen from there.

    None if it may be launched some other way: by a file with no workload, in a macro, or through its address.
    """
    if subject.has_unseen_launches:
        return None
    callers = {each.source.path: (each.source, each.kernel) for each in subject.workloads if each.site}
    own = {subject.source.path: (subject.source, subject.kernel)} | callers
    files = {each.path: (each, kernel) for source, kernel in own.values() for each in source.headers} | own
    found = []
    for path, (source, kernel) in files.items():
        if kernel.name not in source.text:
            continue
        if _has_other_uses(code_of(source), kernel) or (path not in own and source.launches_of(kernel)):
            return None
        if source.launches_of(kernel):
            found.append((code_of(source), kernel))
    return found


def editable_sites(code: Code, kernel: Kernel) -> list[Site]:
    """All the kernel's launches in the file, or none if one cannot be edited."""
    launches = code.source.written_launches_of(kernel)
    sites = [site for launch in launches if (site := read_site(code, launch))]
    return sites if len(sites) == len(launches) else []


def _has_other_uses(code: Code, kernel: Kernel) -> bool:
    """Whether the name stands anywhere in the file but in definitions, prototypes and launches that are written out."""
    namesakes = [
        each for file in (code.source, *code.source.headers) if kernel.name in file.text for each in file.kernels
    ]
    namesakes = [each for each in namesakes if each.name == kernel.name]
    launches = [launch for each in namesakes for launch in code.source.written_launches_of(each)]
    if len({launch.node.start_byte for launch in launches}) < len(launches):
        return True
    spans = [(launch.node.start_byte, launch.grid.start_byte) for launch in launches]
    spans += [each.name_node.byte_range for each in namesakes if each.path == code.source.path]
    prototypes = [each for each in code.own_definitions if each.name == kernel.name and each.kind == "prototype"]
    spans += [each.span for each in prototypes if each.is_kernel and not _is_instantiation(each.text)]
    starts = (code.tokens[index].start for index in code.mentions(kernel.name))
    return any(not any(start <= at < end for start, end in spans) for at in starts)


def _is_instantiation(text: str) -> bool:
    first, second, *_ = words(text)
    return first == "template" and second != "<"


def read_site(code: Code, launch: LaunchSite) -> Site | None:
    statement = launch.statement
    if not launch.is_written_out:
        return None
    if launch.node.parent != statement or launch.function is None or code.source.has_conditional_code(statement):
        return None
    if _is_macro_argument(code, launch) or _is_on_device(code, launch.function):
        return None
    if "return" in words(node_text(statement)):
        return None
    grid, block = _argument(code, launch.grid, launch), _argument(code, launch.block, launch)
    if grid is None or block is None:
        return None
    own = {}
    if block.variable and not block.is_scalar and block.variable != grid.variable:
        own = {f"{block.variable.name}.{axis}": each for axis, each in zip(AXES, BLOCK, strict=True)}
    return Site(launch, Shape(tuple(substituted(text, own) for text in grid.texts), block.texts), grid, block)


def _is_on_device(code: Code, function: Node) -> bool:
    """What a new launch calls is written for the host."""
    body = function.child_by_field_name("body") or function
    head = code.source.expand(code.text((function.start_byte, body.start_byte)), function.start_byte)
    return not {"__global__", "__device__"}.isdisjoint(words(head))


def _is_macro_argument(code: Code, launch: LaunchSite) -> bool:
    """A macro that repeats its argument may give the names in it other meanings."""
    call = enclosing(launch.node, "call_expression")
    name = text_at(code.tokens, code.index_at(call.start_byte)) if call else ""
    return name in code.source.macros_at(launch.node.start_byte) and not is_dispatched(launch.node)


def _argument(code: Code, node: Node, launch: LaunchSite) -> _Argument | None:
    text, at = code.text(node.byte_range), launch.node.start_byte
    variable = code.variable(text, at)
    if variable and is_dim3(code, variable):
        dimensions = read_dimensions(code, variable, at)
        spans = [span for span in dimensions.spans if span] if dimensions else []
        if dimensions and all(code.is_movable(code.text(span), span[0], at) for span in spans):
            return _Argument(node, dimensions.texts(code), variable, dimensions)
        return _Argument(node, tuple(f"{text}.{axis}" for axis in AXES), variable, None)
    if code.has_effects(text, at):
        return None
    if variable and is_scalar(code, text, at):
        definition = code.definition(variable, at)
        place = None
        if definition and definition[1] == variable.start and not _is_narrow(code, variable):
            span = definition[0]
            place = Dimensions((span, None, None)) if code.is_movable(code.text(span), at, at) else None
        return _Argument(node, (text, "1", "1"), variable, place, is_scalar=True)
    dimensions = constructed(code, node.byte_range)
    return _Argument(node, dimensions.texts(code), None, dimensions) if dimensions else None


def _is_narrow(code: Code, variable: Variable) -> bool:
    """Whether a new extent might not fit in it."""
    type = read_type(code.source.expand(variable.type, variable.start))
    return (type.size_bytes or 4) < 4


def tests_around(code: Code, statement: Node) -> list[list[str]]:
    """The words of each test that an `if` around the statement has made, and that still holds there."""
    tests = []
    for owner in (each for each in ancestors(statement) if each.type == "if_statement"):
        condition, branch = owner.child_by_field_name("condition"), owner.child_by_field_name("consequence")
        if not (condition and branch and branch.start_byte <= statement.start_byte < branch.end_byte):
            continue
        text = node_text(condition)[1:-1]
        if {"||", "?", "!"}.isdisjoint(words(text)) and code.is_stable(text, owner.start_byte, statement.start_byte):
            tests += [words(each) for each in text.split("&&")]
    return tests


def reshaped(code: Code, kernel: Kernel, shapes: Mapping[Site, Shape], guards: Mapping[Site, str] = {}) -> list[Edit]:
    """Variables are edited where they are declared if nothing else reads them. Otherwise the launch gets new ones.

    A launch with a guard is put under that condition.
    """
    edits: list[Edit] = []
    taken: list[str] = []
    for site in shapes:
        own = _Reshaping(code, kernel, shapes, site, taken).edits(guards.get(site, ""))
        edits += [edit for edit in own if edit not in edits and edit.text != code.text(edit.span)]
    return edits


@dataclass
class _Reshaping:
    code: Code
    kernel: Kernel
    shapes: Mapping[Site, Shape]
    site: Site
    taken: list[str]

    def edits(self, guard: str) -> list[Edit]:
        site, new = self.site, self.shapes[self.site]
        if new == site.shape:
            return []
        declarations: list[str] = []
        texts = _with_block(new, self._block_extents(new))
        grid = self._in_place(site.grid, texts, [])
        # The old grid's text may be all else that reads the block.
        rewritten = [edit.span for edit in grid or ()]
        block = self._in_place(site.block, new.block, rewritten)
        if block is None and new.block[1:] == ("1", "1") and len(words(new.block[0])) == 1:
            block = [Edit(site.block.node.byte_range, new.block[0])]
            texts = list(new.plain_grid)
            grid = self._in_place(site.grid, texts, [])
        elif block is None:
            name, block = self._fresh(site.block, "block", new.block, declarations)
            texts = _with_block(new, [f"{name}.{axis}" for axis in AXES])
            is_too_early = site.grid.variable and any(name in free_names(text) for text in texts)
            grid = None if is_too_early else self._in_place(site.grid, texts, [])
        if grid is None:
            _, grid = self._fresh(site.grid, "grid", texts, declarations)
        statement = site.launch.statement
        added = surrounded(self.code, statement, declarations) if declarations or guard else []
        if guard:
            added.append(insertion(statement.start_byte, f"if ({guard}) "))
        return [*added, *block, *grid]

    def _block_extents(self, new: Shape) -> Sequence[str]:
        """How the grid can name them if the block stays where it is."""
        block = self.site.block
        if block.variable is None:
            return new.block
        name = block.variable.name
        return [name, "1", "1"] if block.is_scalar else [f"{name}.{axis}" for axis in AXES]

    def _in_place(self, argument: _Argument, texts: Sequence[str], rewritten: Sequence[Span]) -> list[Edit] | None:
        """None if the extents need a new variable."""
        variable, dimensions = argument.variable, argument.dimensions
        edits = dimensions.edits(self.code, texts) if dimensions else None
        if variable is None:
            return edits or [Edit(argument.node.byte_range, f"dim3({dim3_arguments(texts)})")]
        if edits is not None and self._is_private(argument, variable, rewritten):
            places = [(edit.text.removeprefix(","), edit.span[0]) for edit in edits]
            if all(self.code.is_stable(text, at, self.site.at) for text, at in places):
                return edits
        return [] if tuple(texts) == argument.texts else None

    def _is_private(self, argument: _Argument, variable: Variable, rewritten: Sequence[Span]) -> bool:
        """Whether only launches that change alike read the variable, beside text that is being replaced."""
        new, is_grid = self.shapes[self.site], argument is self.site.grid
        alike = [
            site.grid.node if is_grid else site.block.node
            for site, shape in self.shapes.items()
            if (shape, site.shape) == (new, self.site.shape)
            and (site.grid.variable, site.block.variable) == (self.site.grid.variable, self.site.block.variable)
            and (site.grid.dimensions, site.block.dimensions) == (self.site.grid.dimensions, self.site.block.dimensions)
            and all(self.code.is_stable(text, site.at, self.site.at) for text in (*new.grid, *new.block))
        ]
        own = {*(node.start_byte for node in alike), *(argument.dimensions.writes if argument.dimensions else ())}
        others = [at for at in self.code.uses(variable) if at not in own]
        is_read = any(not any(start <= at < end for start, end in rewritten) for at in others)
        is_needed = any(variable.name in free_names(text) for text in (*new.grid, *new.block))
        return not (variable.is_global or is_read or is_needed)

    def _fresh(
        self, argument: _Argument, role: str, texts: Sequence[str], declarations: list[str]
    ) -> tuple[str, list[Edit]]:
        wishes = dimension_names(self.code, self.kernel, self.site, role)
        name = fresh_name(self.code, wishes, self.site.function_span, self.taken)
        self.taken.append(name)
        declarations.append(f"const dim3 {name}({dim3_arguments(texts)});")
        return name, [Edit(argument.node.byte_range, name)]


def dimension_names(code: Code, kernel: Kernel, site: Site, role: str) -> list[str]:
    """For a new `grid` or `block`, the best first."""
    return [role, compound_name(code, site.function_span, stem_of(kernel), role)]


def stem_of(kernel: Kernel) -> str:
    return kernel.name.removesuffix("Kernel").removesuffix("_kernel") or kernel.name


def _with_block(shape: Shape, extents: Sequence[str]) -> list[str]:
    return [substituted(text, dict(zip(BLOCK, extents, strict=True))) for text in shape.grid]


def dim3_arguments(texts: Sequence[str]) -> str:
    count = max((axis + 1 for axis, text in enumerate(texts) if text != "1"), default=1)
    return ", ".join(texts[:count])
