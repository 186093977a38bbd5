"""Writes a nest's launch at each place where the kernel is launched."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from warpwise.domain.errors import InputError
from warpwise.ir.building import with_numbers
from warpwise.ir.nest import Launch, Nest
from warpwise.ir.nodes import BLOCK_SIZE, ONE, Call, Expr, Name, Node
from warpwise.ir.printing import Printer
from warpwise.ir.scope import Scope
from warpwise.ir.tree import replaced, rewritten
from warpwise.rewrites.dimensions import AXES
from warpwise.rewrites.editing import Edit, fresh_name, indent_step, insertion, surrounded
from warpwise.rewrites.empty_grids import tests_for_blocks
from warpwise.rewrites.host_formula import Host, as_parameter
from warpwise.rewrites.launches import BLOCK, Shape, dim3_arguments, dimension_names, reshaped, tests_around
from warpwise.rewrites.lifting import Lifted
from warpwise.rewrites.phrases import substituted, words
from warpwise.rewrites.site_formulas import EXTENTS, SiteFormulas
from warpwise.rewrites.variables import Code


@dataclass
class Relaunch:
    """For one file."""

    code: Code
    edits: list[Edit] = field(default_factory=list)
    wishes: dict[str, Sequence[str]] = field(default_factory=dict)
    """For each new variable's stand-in, the names to choose from once the variables that it replaces have gone."""

    def stand_in(self, *wishes: str) -> str:
        name = fresh_name(self.code, ["unnamed"], (0, len(self.code.source.data)), self.wishes)
        self.wishes[name] = wishes
        return name


def relaunched(lifted: Lifted, nest: Nest) -> list[Relaunch]:
    """Raises InputError if the host cannot work the new launch out."""
    if nest.launch == lifted.nest.launch:
        return []
    if not lifted.sites:
        raise InputError(f"not every launch of {nest.kernel.name} can be edited")
    files: dict[str, list[SiteWriter]] = {}
    for site in lifted.sites:
        files.setdefault(site.code.source.path, []).append(SiteWriter(lifted, nest, site))
    return [_in_file(writers, nest.launch) for writers in files.values()]


def _in_file(writers: Sequence["SiteWriter"], launch: Launch) -> Relaunch:
    first = writers[0].formulas
    result = Relaunch(first.code)
    is_wide = any(each != ONE for each in (*launch.grid[1:], *launch.block[1:]))
    if launch.locals or launch.cases or (is_wide and any(writer.has_plain_numbers for writer in writers)):
        for writer in writers:
            result.edits += writer.afresh(result)
        return result
    shapes = {}
    for writer in writers:
        shapes[writer.formulas.site], shared = writer.shape({})
        result.edits += writer.with_shared_bytes(shared)
    guards = {writer.formulas.site: writer.guard() for writer in writers}
    result.edits += reshaped(first.code, first.kernel, shapes, guards)
    return result


class SiteWriter:
    def __init__(self, lifted: Lifted, nest: Nest, formulas: SiteFormulas) -> None:
        self.formulas, self._nest, self._home = formulas, nest, lifted.home
        self._code, self._site = formulas.code, formulas.site
        self._old = _extents(lifted.nest.launch)
        self._named = dict(formulas.named_values(lifted.nest))
        is_before = formulas.kernel.path != self._code.source.path or formulas.kernel.span[1] <= self._site.at
        self.sees_additions = is_before and self._code.source.view_of(formulas.kernel.path) is not None
        self.namespace = "".join(self._site.launch.callee.rpartition("::")[:2])

    @property
    def has_plain_numbers(self) -> bool:
        """For its grid and its block, and no `dim3` that could take more dimensions."""
        return all(
            each.is_scalar or (each.dimensions and not each.dimensions.brackets and not each.variable)
            for each in (self._site.grid, self._site.block)
        )

    def shape(self, given: Mapping[str, str]) -> tuple[Shape, str]:
        """With the shared bytes. `given` has the text for the launch's locals and new template parameters."""
        new, written = _extents(self._nest.launch), self.formulas.written
        new = (*map(self._over_block, new[:3]), *new[3:])
        texts = [written[at] if each == self._old[at] else self.text(each, given) for at, each in enumerate(new)]
        if new[3:6] == self._old[3:6]:
            texts[:3] = [self._site.shape.grid[at] if new[at] == self._old[at] else texts[at] for at in range(3)]
        return Shape(tuple(texts[:3]), tuple(texts[3:6])), texts[6]

    def _over_block(self, blocks: Expr) -> Expr:
        """A new grid follows the name of a block that stays, and not the number that it holds today."""
        extents = zip(self._old[3:6], self._nest.launch.block, BLOCK_SIZE, strict=True)
        kept = [(old, name) for old, new, name in extents if old == new and old.whole not in (None, 1)]
        return blocks if blocks in self._old[:3] else replaced(blocks, *kept)

    def with_shared_bytes(self, text: str) -> list[Edit]:
        launch = self._site.launch
        if text == self.formulas.written[6]:
            return []
        return [
            Edit(launch.shared_bytes.byte_range, text)
            if launch.shared_bytes
            else insertion(launch.block.end_byte, f", {text}")
        ]

    def guard(self) -> str:
        """The test that the new launch needs for size 0, if any."""
        needed = tests_for_blocks(self._nest, self.formulas.meanings, self.formulas.extents[:6])
        tests = [self.text(each, {}) for each in needed]
        made = tests_around(self._code, self._site.launch.statement)
        return " && ".join(each for each in tests if words(each) not in made)

    def afresh(self, file: Relaunch) -> list[Edit]:
        """With variables of its own, declared just before it, and a branch for each case."""
        code, statement = self._code, self._site.launch.statement
        given, lines = self._locals(file)
        dimensions = []
        for role, argument in (("grid", self._site.grid), ("block", self._site.block)):
            old_name = [argument.variable.name] if argument.variable and not argument.is_scalar else []
            dimensions.append(file.stand_in(*old_name, *dimension_names(code, self.formulas.kernel, self._site, role)))
        if self._nest.launch.cases:
            launches = self._branches(given, dimensions)
        else:
            *declarations, launch = self._launch_lines(given, dimensions, "")
            lines, launches = [*lines, *declarations], [launch]
        if guard := self.guard():
            lines, launches = [], [f"if ({guard}) {{", *map(self._indented, (*lines, *launches)), "}"]
        return [*surrounded(code, statement, [*lines, *launches[:-1]]), Edit(statement.byte_range, launches[-1])]

    def _locals(self, file: Relaunch) -> tuple[dict[str, str], list[str]]:
        """The host's name for each of the launch's locals, and the lines that declare those that it lacks."""
        given: dict[str, str] = {}
        lines: list[str] = []
        old_grid = dict(zip(self._old[:3], self.formulas.written, strict=False))
        for each in self._nest.launch.locals:
            assert each.value
            value = self._named.get(each.value) or old_grid.get(each.value) or self.text(each.value, given)
            variable = self._code.variable(value, self._site.at)
            if each.value in self._named or (variable and variable.type == each.type.base):
                given[each.name] = value
            else:
                given[each.name] = file.stand_in(each.name)
                lines += [*each.layout.comments, f"{each.type} {given[each.name]} = {value};{each.layout.beside}"]
        return given, lines

    def _indented(self, text: str) -> str:
        """One level further in, with the lines that continue it."""
        function = self._site.launch.function
        body = function.child_by_field_name("body") if function else None
        step = indent_step(self._code, body) if body else self._nest.style.indent
        return step + text.replace("\n", f"\n{step}")

    def _branches(self, given: Mapping[str, str], dimensions: Sequence[str]) -> list[str]:
        lines: list[str] = []
        for case in self._nest.launch.cases:
            values = [self.text(each, given) for each in case.arguments]
            head = f"if ({self.text(case.condition, given)}) {{" if case.condition else "{"
            own = {**given, **dict(zip(self._nest.template, values, strict=True))}
            template = f"<{', '.join(values)}>" if values else ""
            lines += [
                f"}} else {head}" if lines else head,
                *map(self._indented, self._launch_lines(own, dimensions, template)),
            ]
        return [*lines, "}"]

    def _launch_lines(self, given: Mapping[str, str], dimensions: Sequence[str], template: str) -> list[str]:
        code, launch, (grid, block) = self._code, self._site.launch, dimensions
        shape, shared = self.shape(given)
        lines = []
        if shape.block == self._site.shape.block or shape.block[1:] == ("1", "1"):
            is_kept = shape.block == self._site.shape.block
            block, extents = code.text(launch.block.byte_range) if is_kept else shape.block[0], shape.block
        else:
            lines.append(f"const dim3 {block}({dim3_arguments(shape.block)});")
            extents = tuple(f"{block}.{axis}" for axis in AXES)
        blocks = [substituted(each, dict(zip(BLOCK, extents, strict=True))) for each in shape.grid]
        configuration = [grid, block]
        if launch.stream or shared != "0":
            configuration.append(shared)
        if launch.stream:
            configuration.append(code.text(launch.stream.byte_range))
        syntax = launch.grid.parent
        assert syntax
        callee = code.text((launch.statement.start_byte, syntax.start_byte))
        call = code.text((syntax.end_byte, launch.statement.end_byte))
        return [
            *lines,
            f"const dim3 {grid}({dim3_arguments(blocks)});",
            f"{callee}{template}<<<{', '.join(configuration)}>>>{call}",
        ]

    def text(self, expr: Expr, given: Mapping[str, str]) -> str:
        values: dict[str, str] = {}
        if numbers := {name: int(text) for name, text in given.items() if text.isdigit()}:
            expr = with_numbers(expr, numbers)

        def change(node: Node) -> Expr | None:
            meaning = Scope(self._nest).meaning(node) if isinstance(node, Call) else None
            if meaning and isinstance(node, Call) and not self._nest.context.formulas[node.name].is_for_host:
                return rewritten(meaning, change)
            text = self._own_text(node, given) if isinstance(node, Expr) else None
            if text is None:
                return None
            values[f"${len(values)}"] = text
            return Name(f"${len(values) - 1}")

        bare = " ".join(Printer(self._nest.style).expression(rewritten(expr, change)).split())
        return Host(self._code, self._site.at, ()).expression(bare, values)

    def _own_text(self, expr: Expr, given: Mapping[str, str]) -> str | None:
        """For what the host spells in its own way."""
        added = {each.name: each.value for each in self._nest.constants if each.name not in self._nest.context.tunable}
        if expr in self._named:
            return self._named[expr]
        match expr:
            case Name(text) if text in given:
                return given[text]
            case Name(text) if text in EXTENTS:
                return self.formulas.written[EXTENTS.index(text)]
            case Name() if expr in BLOCK_SIZE:
                return BLOCK[BLOCK_SIZE.index(expr)]
            case Name(text) if text in self.formulas.passed:
                return self._argument(text)
            case Name(text) if value := added.get(text):
                return self.namespace + text if self.sees_additions else self.text(value, given)
            case Name(text) if text in self.formulas.template_texts:
                return self.formulas.template_texts[text]
            case Call(Name(text), arguments) if text in dict(self._nest.definitions) and self.sees_additions:
                return f"{self.namespace}{text}({', '.join(self.text(each, given) for each in arguments)})"
        return None

    def _argument(self, name: str) -> str:
        text, parameter = self.formulas.passed[name], self._home.variable(name, self.formulas.kernel.body.start_byte)
        if parameter is None or self._code.has_effects(text, self._site.at):
            raise InputError(f"the launch's argument '{text}' cannot be evaluated twice", self._code.source.path)
        alias = self._nest.context.aliases.get(parameter.type)
        return as_parameter(
            self._code, replace(parameter, type=alias.base) if alias else parameter, text, self._site.at
        )


def _extents(launch: Launch) -> tuple[Expr, ...]:
    return (*launch.grid, *launch.block, launch.shared_bytes)
