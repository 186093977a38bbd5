"""Gives a kernel's launches another block, and a grid that covers the same range."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tree_sitter import Node

from warpwise.rewrites.algebra import Algebra
from warpwise.rewrites.coverage import is_at_most, range_condition, spelling, threads_covered
from warpwise.rewrites.dimensions import AXES
from warpwise.rewrites.editing import Edit, applied
from warpwise.rewrites.guards import Bound, Guards
from warpwise.rewrites.launches import BLOCK, Shape, Site, editable_sites, reshaped
from warpwise.rewrites.leftovers import is_header, without_leftovers
from warpwise.rewrites.phrases import free_names, operand, operator_of, substituted, words
from warpwise.rewrites.polynomial import Polynomial, atom
from warpwise.rewrites.threads import kernel_words, uses_blocks, uses_warps
from warpwise.rewrites.variables import Code, code_of
from warpwise.source.kernels import Kernel
from warpwise.source.syntax import ancestors, code_children, descendants, node_text
from warpwise.source.tokens import after_group, tokenize
from warpwise.workload.c_types import SCALARS
from warpwise.workload.limits import MAX_GRID


@dataclass(frozen=True)
class Resized:
    text: str
    conditions: Mapping[int, str]
    """On the sizes, for each axis of the grid that now reaches the device's limit sooner."""


@dataclass(frozen=True)
class Resizable:
    """A kernel whose block is free on some axes."""

    code: Code
    kernel: Kernel
    sites: Sequence[Site]
    axes: Mapping[int, int]
    """The axis of the grid that goes with each of the block's."""
    ranges: Sequence[Mapping[int, str]]
    """For each launch and axis of the block, how many threads to cover. Grid-stride loops may have none."""
    factors: Sequence[tuple[Node, int]]
    """Where the kernel spells the block's extent on an axis as a constant."""

    @property
    def blocks(self) -> list[tuple[int | None, ...]]:
        algebra = Algebra(self.code)
        return [tuple(algebra.value(text, site.at).constant for text in site.shape.block) for site in self.sites]

    @property
    def thread_limit(self) -> int | None:
        """What `__launch_bounds__` allows. 0 if that is not a known number."""
        tokens = self.code.tokens_in((self.kernel.span[0], self.kernel.body.start_byte))
        head = self.code.source.expand(self.code.text((tokens[0].start, tokens[-1].end)), self.kernel.span[0])
        _, found, rest = head.partition("__launch_bounds__")
        if not found:
            return None
        bound = " ".join(words(rest)[1 : after_group(tokenize(rest), 0) - 1]).partition(",")[0]
        algebras = (Algebra(self.code, arguments=_arguments(self.code, self.kernel, site)) for site in self.sites)
        return min(each.value(bound, self.kernel.body.start_byte).constant or 0 for each in algebras)

    def resized(self, block: Mapping[int, int]) -> Resized:
        shapes = {site: self._shape(site, ranges, block) for site, ranges in zip(self.sites, self.ranges, strict=True)}
        edits = [*self._kernel_edits(block), *reshaped(self.code, self.kernel, shapes)]
        text = without_leftovers(self.code, applied(self.code, edits))
        return Resized(self._with_new_constants(text, block) or text, dict(self._conditions(block)))

    def _shape(self, site: Site, ranges: Mapping[int, str], block: Mapping[int, int]) -> Shape:
        grid = list(site.shape.plain_grid)
        for axis, size in ranges.items():
            grid[self.axes[axis]] = f"({operand(size, after='+')} + {BLOCK[axis]} - 1) / {BLOCK[axis]}"
        return Shape(tuple(grid), tuple(str(block.get(axis, text)) for axis, text in enumerate(site.shape.block)))

    def _kernel_edits(self, block: Mapping[int, int]) -> Iterator[Edit]:
        """A template parameter that is only the block's extent gets the new one. Other constants give way."""
        names = [each.name for each in self.kernel.template_parameters]
        retuned = {}
        for node, axis in self.factors:
            name = node_text(node)
            own = [each for each, same in self.factors if node_text(each) == name and same == axis]
            uses = sum(token.text == name for token in self.code.tokens_in(self.kernel.span)) - 1
            is_given = name in names and all(len(s.launch.template_arguments) > names.index(name) for s in self.sites)
            if is_given and uses == len(own):
                retuned[names.index(name)] = block[axis]
            else:
                yield Edit(node.byte_range, f"blockDim.{AXES[axis]}")
        for site in self.sites:
            for position, extent in retuned.items():
                arguments = code_children(next(descendants(site.launch.node, "template_argument_list")))
                yield Edit(arguments[position].byte_range, str(extent))

    def _conditions(self, block: Mapping[int, int]) -> Iterator[tuple[int, str]]:
        algebra = Algebra(self.code)
        for site, ranges, old in zip(self.sites, self.ranges, self.blocks, strict=True):
            for axis, size in ranges.items():
                grid_axis, known = self.axes[axis], algebra.value(size, site.at).constant
                is_within = known is not None and known <= MAX_GRID[grid_axis] * block[axis]
                if grid_axis > 0 and block[axis] < (old[axis] or MAX_GRID[0]) and not is_within:
                    yield grid_axis, range_condition(size, block[axis], grid_axis)

    def _with_new_constants(self, general: str, block: Mapping[int, int]) -> str | None:
        """The smaller edit: new values for the named constants, if the general edit showed that they are free."""
        code = self.code
        edits = set()
        for site in self.sites:
            for axis, extent in block.items():
                name = site.shape.block[axis]
                span = _value_of(code, name, site.at)
                if span is None or words(general).count(name) > _other_namesakes(code, name, site.at):
                    return None
                edits.add(Edit(span, str(extent)))
        if len({edit.span for edit in edits}) < len(edits):
            return None
        source = code.source.with_text(applied(code, edits))
        again = resizable(code_of(source), source.kernels[code.source.kernels.index(self.kernel)])
        if again is None or (again.axes, again.ranges) != (self.axes, self.ranges) or not all(self.ranges):
            return None
        is_set = all(new[axis] == extent for new in again.blocks for axis, extent in block.items())
        return source.text if is_set else None


def _value_of(code: Code, name: str, at: int) -> tuple[int, int] | None:
    """Where this file gives the macro or variable a plain number."""
    macro, variable = code.source.macros_at(at).get(name), code.variable(name, at)
    span = code.initialiser(variable) if variable else None
    if macro and macro.name.path == code.source.path and macro.body and not is_header(code):
        span = macro.body[0].start, macro.body[-1].end
    return span if span and code.text(span).isdigit() else None


def _other_namesakes(code: Code, name: str, at: int) -> int:
    """How many tokens with the name belong to other variables."""
    own = code.variable(name, at)
    return sum(token.text == name and code.variable(name, token.start) != own for token in code.tokens)


def resizable(code: Code, kernel: Kernel) -> Resizable | None:
    reached, sites = kernel_words(code, kernel), editable_sites(code, kernel)
    if not sites or uses_warps(reached) or uses_blocks(reached) or code.source.has_conditional_code(kernel.node):
        return None
    factors = list(_constant_factors(code, kernel, sites))
    edits = [Edit(node.byte_range, f"blockDim.{AXES[axis]}") for node, axis in factors]
    general = code_of(code.source.with_text(applied(code, edits))) if edits else code
    own = general.source.kernels[code.source.kernels.index(kernel)]
    axes = _paired_axes(general, own)
    ranges = []
    for site in sites:
        bounds = Guards(general, own, axes, _arguments(code, kernel, site)).bounds() if axes else None
        found = _ranges(code, site, axes, bounds, _passed(code, kernel, site)) if bounds else None
        if found is None:
            return None
        ranges.append(found)
    return Resizable(code, kernel, sites, axes, ranges, [each for each in factors if each[1] in axes])


def _passed(code: Code, kernel: Kernel, site: Site) -> dict[str, str]:
    names = (each.name for each in kernel.parameters)
    return dict(zip(names, (code.text(each.byte_range) for each in site.launch.arguments), strict=False))


def _arguments(code: Code, kernel: Kernel, site: Site) -> dict[str, Polynomial]:
    texts = {each.name: each.default for each in kernel.template_parameters if each.default and not each.is_type}
    given = zip(kernel.template_parameters, site.launch.template_arguments, strict=False)
    texts |= {each.name: text for each, text in given if not each.is_type}
    reals = {each.name for each in kernel.parameters if not {"float", "double"}.isdisjoint(words(each.type_text))}
    texts |= {name: text for name, text in _passed(code, kernel, site).items() if name not in reals and "{" not in text}
    return {name: Algebra(code).value(text, site.at) for name, text in texts.items()}


def _paired_axes(code: Code, kernel: Kernel) -> dict[int, int]:
    """The axes on which some expression is a thread's index in the grid."""
    algebra = Algebra(code)
    nodes = descendants(kernel.body, "binary_expression", "call_expression", "identifier")
    values = {algebra.of(node) for node in nodes if node.type != "identifier" or node.parent != kernel.body}
    axes: dict[int, int] = {}
    for axis, name in enumerate(AXES):
        for grid_axis, grid_name in enumerate(AXES):
            index = atom(f"blockIdx.{grid_name}") * atom(f"blockDim.{name}") + atom(f"threadIdx.{name}")
            if any(index.terms <= value.terms for value in values) and grid_axis not in axes.values():
                axes[axis] = grid_axis
    return axes


def _constant_factors(code: Code, kernel: Kernel, sites: Sequence[Site]) -> Iterator[tuple[Node, int]]:
    """The `TILE` of `blockIdx.x * TILE`, if every launch makes it the block's extent."""
    algebras = [Algebra(code, arguments=_arguments(code, kernel, site)) for site in sites]
    blocks = [[Algebra(code).value(text, site.at) for text in site.shape.block] for site in sites]
    paired: dict[str, int] = {}
    products = [each for each in descendants(kernel.body, "binary_expression") if operator_of(each) == "*"]
    for builtin in ("blockIdx", "gridDim"):
        for product in products:
            for counter, factor in (code_children(product), code_children(product)[::-1]):
                name = next((each for each in AXES if algebras[0].of(counter) == atom(f"{builtin}.{each}")), None)
                axis = _thread_axis(algebras[0], product) if builtin == "blockIdx" else paired.get(name or "")
                if name is None or axis is None or not _keeps_type(code, counter, factor):
                    continue
                if all(each.of(factor) == block[axis] for each, block in zip(algebras, blocks, strict=True)):
                    paired[name] = axis
                    yield factor, axis


def _thread_axis(algebra: Algebra, product: Node) -> int | None:
    """Of the `threadIdx` that is added to the product."""
    for node in ancestors(product):
        if node.type not in ("binary_expression", "parenthesized_expression", "cast_expression"):
            break
        for axis, name in enumerate(AXES):
            if algebra.of(node).slope(f"threadIdx.{name}") == 1:
                return axis
    return None


def _keeps_type(code: Code, counter: Node, factor: Node) -> bool:
    """Whether the index stays the same with an unsigned 32-bit `blockDim` in the factor's place."""
    expanded = code.source.expand(node_text(factor), factor.start_byte)
    constant = code.variable(expanded, factor.start_byte)
    is_narrow = SCALARS.get(constant.type) in ("int", "unsigned") if constant else expanded.strip("()uU").isdigit()
    if counter.type == "field_expression" or "int" not in {*words(node_text(counter)), _type(code, counter)}:
        return is_narrow
    user = next(each for each in ancestors(counter) if operator_of(each) not in ("+", "*"))
    declaration = user.parent if user.type == "init_declarator" else None
    return is_narrow and declaration is not None and node_text(declaration.child_by_field_name("type") or user) == "int"


def _type(code: Code, name: Node) -> str:
    variable = code.variable(node_text(name), name.start_byte)
    return variable.type if variable else ""


def _ranges(
    code: Code,
    site: Site,
    axes: Mapping[int, int],
    statements: Sequence[frozenset[tuple[int, Bound]]],
    passed: Mapping[str, str],
) -> dict[int, str] | None:
    """None unless the grid already holds every thread that gets past the guards."""
    algebra, ranges = Algebra(code), {}
    for axis, grid_axis in axes.items():
        extent = site.shape.plain_grid[grid_axis]
        covered = threads_covered(algebra.value(extent, site.at), algebra.value(site.shape.block[axis], site.at))
        bounds = [[bound for each, bound in statement if each == axis] for statement in statements]
        is_strided = all(Bound(None) in each for each in bounds)
        # With a constant size, the guard's name for it stays right when someone changes the constant.
        spelled = [node_text(b.node) for each in bounds for b in each if b.node]
        usable = [substituted(text, passed) for text in sorted(spelled) if set(free_names(text)) <= set(passed)]
        own = [spelling(code, site, extent, covered)]
        for size in filter(None, usable + own if covered.constant is not None else own + usable):
            value = algebra.value(size, site.at)
            is_enough = all(any(b.value is not None and is_at_most(b.value, value) for b in each) for each in bounds)
            if (is_strided or is_enough) and is_at_most(value, covered) and code.is_movable(size, site.at, site.at):
                ranges[axis] = size
                break
        if axis not in ranges and not is_strided:
            return None
    return ranges
