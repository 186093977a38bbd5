"""How far a grid reaches along one dimension."""

from warpwise.ir.nest import Nest
from warpwise.ir.nodes import ONE, ZERO, Binary, Choice, Expr, Unary
from warpwise.ir.polynomial import Polynomial, Quotient, atom
from warpwise.ir.scope import Scope
from warpwise.ir.tree import substituted


def threads_covered(blocks: Polynomial, block: Polynomial) -> Polynomial:
    """A number of threads that the blocks are sure to hold: `n`, for any way to write `n / block` rounded up."""
    for each in blocks.atoms:
        if isinstance(each, Quotient) and each.divisor == block:
            rest = blocks - atom(each)
            if rest.only_atom in _is_nonzero((each.dividend % block).expr):
                return each.dividend
            if rest.constant is not None:
                return each.dividend - block + 1 + block * rest
    return blocks * block


def covers(nest: Nest, blocks: Expr, block: Expr, extent: Expr) -> bool:
    """Whether, at every launch and at any size, there are at least `extent` threads. All three are as in `Launch`."""
    scope = Scope(nest)

    def holds(site: dict[str, Expr]) -> bool:
        count, size, needed = (scope.value(substituted(each, site)) for each in (blocks, block, extent))
        spare = threads_covered(count, size) - needed
        return not spare.atoms and spare.offset >= 0

    return bool(nest.context.sites) and all(holds({}) or holds(dict(site)) for site in nest.context.sites)


def _is_nonzero(value: Expr) -> list[Expr]:
    """The ways to write 1 if it is, and 0 if not."""
    is_zero, is_not = Binary("==", value, ZERO), Binary("!=", value, ZERO)
    chosen = [Choice(each, ONE, ZERO) for each in (value, is_not)]
    return [is_not, *chosen, *(Choice(each, ZERO, ONE) for each in (is_zero, Unary("!", value)))]
