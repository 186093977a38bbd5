"""How a kernel works out a thread's index in the grid, and what range a launch gives that index."""

from collections.abc import Iterator, Mapping, Sequence

from tree_sitter import Node

from warpwise.rewrites.algebra import Algebra
from warpwise.rewrites.coverage import is_at_most, spelling, threads_covered
from warpwise.rewrites.dimensions import AXES
from warpwise.rewrites.guards import Bound
from warpwise.rewrites.launches import Site
from warpwise.rewrites.phrases import free_names, operator_of, substituted, words
from warpwise.rewrites.polynomial import Polynomial, atom
from warpwise.rewrites.variables import Code
from warpwise.source.kernels import Kernel
from warpwise.source.syntax import ancestors, code_children, descendants, node_text
from warpwise.workload.c_types import SCALARS


def passed_texts(code: Code, kernel: Kernel, site: Site) -> dict[str, str]:
    names = (each.name for each in kernel.parameters)
    return dict(zip(names, (code.text(each.byte_range) for each in site.launch.arguments), strict=False))


def passed_values(code: Code, kernel: Kernel, site: Site) -> dict[str, Polynomial]:
    texts = {each.name: each.default for each in kernel.template_parameters if each.default and not each.is_type}
    given = zip(kernel.template_parameters, site.launch.template_arguments, strict=False)
    texts |= {each.name: text for each, text in given if not each.is_type}
    reals = {each.name for each in kernel.parameters if not {"float", "double"}.isdisjoint(words(each.type_text))}
    texts |= {
        name: text for name, text in passed_texts(code, kernel, site).items() if name not in reals and "{" not in text
    }
    return {name: Algebra(code).value(text, site.at) for name, text in texts.items()}


def paired_axes(code: Code, kernel: Kernel) -> dict[int, int]:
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


def constant_factors(code: Code, kernel: Kernel, sites: Sequence[Site]) -> Iterator[tuple[Node, int]]:
    """The `TILE` of `blockIdx.x * TILE`, if every launch makes it the block's extent."""
    algebras = [Algebra(code, arguments=passed_values(code, kernel, site)) for site in sites]
    blocks = [[Algebra(code).value(text, site.at) for text in site.shape.block] for site in sites]
    paired: dict[str, int] = {}
    products = [each for each in descendants(kernel.body, "binary_expression") if operator_of(each) == "*"]
    for builtin in ("blockIdx", "gridDim"):
        for product in products:
            for counter, factor in (code_children(product), code_children(product)[::-1]):
                name = next((each for each in AXES if algebras[0].of(counter) == atom(f"{builtin}.{each}")), None)
                if name is None or not _keeps_type(code, counter, factor):
                    continue
                usual = paired.get(name, AXES.index(name))
                axis = _thread_axis(algebras[0], product) if builtin == "blockIdx" else usual
                if axis is None:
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


def covered_ranges(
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
