"""Gives a kernel's launches another block, and a grid that covers the same range."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tree_sitter import Node

from warpwise.domain.errors import InputError
from warpwise.rewrites.algebra import Algebra
from warpwise.rewrites.coverage import range_condition
from warpwise.rewrites.dimensions import AXES
from warpwise.rewrites.editing import Edit, applied
from warpwise.rewrites.guards import Guards
from warpwise.rewrites.indexing import constant_factors, covered_ranges, paired_axes, passed_texts, passed_values
from warpwise.rewrites.launches import BLOCK, Shape, Site, editable_sites, reshaped
from warpwise.rewrites.leftovers import is_header, without_leftovers
from warpwise.rewrites.outline import Span
from warpwise.rewrites.phrases import operand, words
from warpwise.rewrites.threads import kernel_words, uses_blocks, uses_warps
from warpwise.rewrites.variables import Code, code_of
from warpwise.source.kernels import Kernel
from warpwise.source.syntax import code_children, descendants, node_text
from warpwise.source.tokens import after_group, tokenize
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
        algebras = (Algebra(self.code, arguments=passed_values(self.code, self.kernel, site)) for site in self.sites)
        return min(each.value(bound, self.kernel.body.start_byte).constant or 0 for each in algebras)

    def resized(self, block: Mapping[int, int]) -> Resized:
        text = self._general(block)
        return Resized(self._with_new_constants(text, block) or text, dict(self._conditions(block)))

    def _general(self, block: Mapping[int, int]) -> str:
        """With numbers in the launches and `blockDim` in the kernel."""
        shapes = {site: self._shape(site, ranges, block) for site, ranges in zip(self.sites, self.ranges, strict=True)}
        edits = [*self._kernel_edits(block), *reshaped(self.code, self.kernel, shapes)]
        return without_leftovers(self.code, applied(self.code, edits))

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

    def _free_constants(self, block: Mapping[int, int], general: str) -> set[tuple[Span, int]] | None:
        """Where named extents get their values, with the axis, if the general edit for the block leaves none in use."""
        found = set()
        for site in self.sites:
            for axis in block:
                name = site.shape.block[axis]
                span = _value_of(self.code, name, site.at)
                if span is None or words(general).count(name) > _other_namesakes(self.code, name, site.at):
                    return None
                found.add((span, axis))
        return found

    def with_names_exchanged(self, first: int, second: int) -> str | None:
        """The same program with two extents' names, and so their values, exchanged. None unless both are free."""
        code, block = self.code, dict.fromkeys(self.axes, 1)
        names = {(site.shape.block[first], site.shape.block[second]) for site in self.sites}
        spans = sorted(
            span for span, axis in self._free_constants(block, self._general(block)) or () if axis in (first, second)
        )
        if len(names) != 1 or len(set(spans)) != 2:
            return None
        a, b = names.pop()
        if any(len(code.variables.get(name, ())) > 1 for name in (a, b)):
            return None
        declared = [code.tokens[code.index_at(start) - 2 : code.index_at(start)] for start, _ in spans]
        uses = [
            code.tokens[index] for name in (a, b) for index in code.mentions(name) if not code.is_default_guard(index)
        ]
        uses = [token for token in uses if not any(token in each for each in declared)]
        if any(token.start < spans[-1][0] for token in uses):
            return None
        edits = [Edit(span, code.text(other)) for span, other in zip(spans, spans[::-1], strict=True)]
        return applied(code, [*edits, *(Edit((t.start, t.end), b if t.text == a else a) for t in uses)])

    def _with_new_constants(self, general: str, block: Mapping[int, int]) -> str | None:
        """The smaller edit: new values for the named constants."""
        code = self.code
        edits = {Edit(span, str(block[axis])) for span, axis in self._free_constants(block, general) or ()}
        if not edits or len({edit.span for edit in edits}) < len(edits):
            return None
        source = code.source.with_text(applied(code, edits))
        again = resizable(code_of(source), source.kernels[code.source.kernels.index(self.kernel)])
        if again is None or (again.axes, again.ranges) != (self.axes, self.ranges) or not all(self.ranges):
            return None
        is_set = all(new[axis] == extent for new in again.blocks for axis, extent in block.items())
        return source.text if is_set else None


def _value_of(code: Code, name: str, at: int) -> Span | None:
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
    try:
        return _analysed(code, kernel)
    except InputError:
        # A macro in the kernel stands for something other than an expression.
        return None


def _analysed(code: Code, kernel: Kernel) -> Resizable | None:
    reached, sites = kernel_words(code, kernel), editable_sites(code, kernel)
    if not sites or uses_warps(reached) or uses_blocks(reached) or code.source.has_conditional_code(kernel.node):
        return None
    factors = list(constant_factors(code, kernel, sites))
    edits = [Edit(node.byte_range, f"blockDim.{AXES[axis]}") for node, axis in factors]
    general = code_of(code.source.with_text(applied(code, edits))) if edits else code
    own = general.source.kernels[code.source.kernels.index(kernel)]
    axes = paired_axes(general, own)
    ranges = []
    for site in sites:
        bounds = Guards(general, own, axes, passed_values(code, kernel, site)).bounds() if axes else None
        found = covered_ranges(code, site, axes, bounds, passed_texts(code, kernel, site)) if bounds else None
        if found is None:
            return None
        ranges.append(found)
    return Resizable(code, kernel, sites, axes, ranges, [each for each in factors if each[1] in axes])
