"""Writes a first pass before a kernel, and its temporary and its launch around each of the kernel's launches."""

from dataclasses import replace
from functools import reduce
from operator import mul

from warpwise.domain.errors import InputError
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import Declare, Expr, Name
from warpwise.ir.passes import Passes
from warpwise.ir.printing import Printer
from warpwise.ir.scope import Scope
from warpwise.ir.tree import find, substituted
from warpwise.rewrites.editing import (
    Edit,
    indent_step,
    indentation,
    insertion,
    line_end,
    line_start,
    newline,
    surrounded,
)
from warpwise.rewrites.emitting import emit
from warpwise.rewrites.launches import dim3_arguments
from warpwise.rewrites.lifting import Lifted
from warpwise.rewrites.relaunching import Relaunch, SiteWriter
from warpwise.rewrites.wrapping import WIDTH, wrapped

FEWEST_TURNS = 1024
_COUNTING = f"""
// Into how many parts to split each thread's loop. A short loop does not repay a second launch and an allocation.
inline int $name(long long length, long long step, long long blocks) {{
    if (step < 1 || blocks < 1 || length / step < {FEWEST_TURNS}) return 1;
    const long long wanted = length / step / 16, room = $most / blocks;
    return (int)(wanted < room ? wanted : room);
}}
"""


def emit_passes(lifted: Lifted, passes: Passes, most_blocks: int) -> dict[str, str]:
    """The files that change, by path. Raises InputError where the kernel or a launch cannot take the edit."""
    kernel, home = lifted.subject.kernel, lifted.home
    has_defaults = any(each.node.child_by_field_name("default_value") for each in kernel.parameters)
    is_declared_twice = len(home.definitions(kernel.name)) > 1 or kernel.specialisation
    if not lifted.sites or not kernel.parameters or has_defaults or is_declared_twice:
        raise InputError(f"{kernel.name} cannot be given more parameters")
    nest, counting = passes.nest.with_definition("count parts", _COUNTING.replace("$most", str(most_blocks)))
    nest, first = nest.with_definition(f"{nest.context.stem} first pass", "$name")
    # The user's own code goes in as it is, and is not adapted as our helpers' is.
    definition = _definition(lifted, passes, first.text)
    nest = replace(nest, definitions=tuple({**dict(nest.definitions), first.text: definition}.items()))
    files: dict[str, Relaunch] = {}
    for site in lifted.sites:
        file = files.setdefault(site.code.source.path, Relaunch(site.code))
        file.edits += _Site(SiteWriter(lifted, nest, site), passes, first.text, counting.text).edits(file)
    files.setdefault(home.source.path, Relaunch(home)).edits.append(_more_parameters(lifted, nest))
    return emit(lifted, nest, list(files.values()))


def _more_parameters(lifted: Lifted, nest: Nest) -> Edit:
    """On a line of their own if the last one's is full."""
    home, parameters = lifted.home, lifted.subject.kernel.parameters
    added = ", ".join(map(Printer(nest.style).declaration, nest.kernel.parameters[-2:]))
    end = parameters[-1].node.end_byte
    if line_end(home, end) - line_start(home, end) + len(added) + 2 <= WIDTH:
        return insertion(end, f", {added}")
    lead = home.text((line_start(home, parameters[0].node.start_byte), parameters[0].node.start_byte))
    return insertion(end, f",{newline(home, end)}{''.join(each if each.isspace() else ' ' for each in lead)}{added}")


def _definition(lifted: Lifted, passes: Passes, name: str) -> str:
    kernel, printer = lifted.subject.kernel, Printer(replace(passes.nest.style, indent="    "))
    outer = kernel.node.parent
    listed = outer.child_by_field_name("parameters") if outer and kernel.template_parameters else None
    template = [f"template {lifted.home.text(listed.byte_range)}"] if listed else []
    bounds = ", ".join(map(printer.expression, passes.nest.bounds[:1]))
    specifiers = "static __global__ void" + f" __launch_bounds__({bounds})" * (bool(bounds) and "$" not in bounds)
    head = f"{specifiers} {name}({', '.join(map(printer.declaration, passes.first.parameters))}) {{"
    note = f"// The first pass of {kernel.name}: each of its threads' loops is run in parts, by many blocks at once."
    return "\n".join((note, *template, *wrapped(head, "", "    "), *printer.lines(passes.first.body, "    "), "}"))


class _Site:
    def __init__(self, writer: SiteWriter, passes: Passes, first: str, counting: str) -> None:
        if not writer.sees_additions:
            raise InputError("a launch comes before the kernel, or does not see its file")
        self._writer, self._passes = writer, passes
        self._first, self._counting = writer.namespace + first, writer.namespace + counting
        self._code, self._launch = writer.formulas.code, writer.formulas.site.launch

    def edits(self, file: Relaunch) -> list[Edit]:
        code, launch, shape = self._code, self._launch, self._passes.nest.launch
        stored, parts = (file.stand_in(each.name) for each in self._passes.nest.kernel.parameters[-2:])
        type, stream = self._partial_type(), self._again(launch.stream.byte_range) if launch.stream else "0"
        counted = (self._passes.length, self._passes.step, reduce(mul, shape.grid))
        size = self._text(
            reduce(mul, (*shape.grid, *shape.block), Name("$size")), {"$size": f"sizeof({type}) * {parts}"}
        )
        pointer = Printer(self._passes.nest.style).declaration(
            Declare(replace(self._passes.partial, base=type, pointers=1), stored)
        )
        allocation = f"cudaMallocAsync(&{stored}, {size}, {stream})"
        body = launch.function.child_by_field_name("body") if launch.function else None
        step = indent_step(code, body) if body else self._passes.nest.style.indent
        margin = indentation(code, launch.statement.start_byte)
        tests = (f"if ({parts} > 1 &&", f"{allocation} == cudaSuccess) {{")
        is_short = len(margin + " ".join(tests)) <= WIDTH
        before = [
            f"const int {parts} = {self._counting}({', '.join(map(self._text, counted))});",
            f"{pointer} = nullptr;",
            *([" ".join(tests)] if is_short else [tests[0], 2 * step + tests[1]]),
            step + self._first_launch(stored, parts),
            "}",
        ]
        around = surrounded(code, launch.statement, before, [f"if ({stored}) cudaFreeAsync({stored}, {stream});"])
        return [insertion(launch.arguments[-1].end_byte, f", {stored}, {parts}"), *around]

    def _first_launch(self, stored: str, parts: str) -> str:
        launch, passes, formulas = self._launch, self._passes, self._writer.formulas
        grid = [
            "1" if each.whole == 1 else text
            for each, text in zip(passes.nest.launch.grid, formulas.written, strict=False)
        ]
        grid[passes.axis] = parts
        extents = dim3_arguments(grid)
        configuration = [extents if extents == parts else f"dim3({extents})", self._again(launch.block.byte_range)]
        is_dynamic = any("extern" in each.type.qualifiers for each in find(passes.first.body, Declare))
        shared_bytes = self._again(launch.shared_bytes.byte_range) if launch.shared_bytes and is_dynamic else "0"
        if launch.stream or shared_bytes != "0":
            configuration.append(shared_bytes)
        if launch.stream:
            configuration.append(self._again(launch.stream.byte_range))
        places = dict(zip((each.name for each in formulas.kernel.parameters), launch.arguments, strict=True))
        arguments = [self._again(places[each.name].byte_range) for each in passes.first.parameters[:-1]]
        template = f"<{', '.join(launch.template_arguments)}>" if launch.template_arguments else ""
        return f"{self._first}{template}<<<{', '.join(configuration)}>>>({', '.join((*arguments, stored))});"

    def _partial_type(self) -> str:
        """As the host names it."""
        base, kernel = self._passes.partial.base, self._writer.formulas.kernel
        given = dict(
            zip((each.name for each in kernel.template_parameters), self._launch.template_arguments, strict=False)
        )
        if base in given or self._passes.partial.scalar:
            return given.get(base, base)
        if base in dict(self._passes.nest.definitions):
            return self._writer.namespace + base
        resolved = Scope(self._passes.nest).resolved(self._passes.partial)
        if base in self._passes.nest.context.instances or not resolved.scalar:
            raise InputError(f"the host cannot name the type {base}")
        return self._writer.namespace + base if self._code.definitions(base) else resolved.base

    def _again(self, span: tuple[int, int]) -> str:
        text = " ".join(self._code.text(span).split())
        if self._code.has_effects(text, span[0]) or "//" in text:
            raise InputError(f"'{text}' cannot be evaluated twice", self._code.source.path)
        return text

    def _text(self, value: Expr, given: dict[str, str] | None = None) -> str:
        blocks = {f"blockDim.{axis}": each for axis, each in zip("xyz", self._passes.nest.launch.block, strict=True)}
        return self._writer.text(substituted(value, blocks), given or {})
