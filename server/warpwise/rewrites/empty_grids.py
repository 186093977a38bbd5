"""A grid of no blocks is an error, so a launch that had a block at size 0 must not be left with none."""

from collections.abc import Iterable, Iterator

from warpwise.ir.coverage import threads_covered
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import Binary, Call, Choice, Expr
from warpwise.ir.polynomial import Polynomial, Quotient, atom, total
from warpwise.ir.scope import Scope
from warpwise.ir.tree import names, substituted


def tests_for_blocks(nest: Nest, site: dict[str, Expr], old_extents: Iterable[Expr]) -> list[Expr]:
    """Where one of these fails the nest's launch is empty, and the old one is not known to be.

    `site` and `old_extents` are over the host's variables, and the result is over the parameters.
    """
    scope = Scope(nest)
    parameters = {each.name for each in nest.kernel.parameters}
    local_values = {each.name: each.value for each in nest.launch.locals if each.value}
    old = {size for each in old_extents for size in _sizes(scope, scope.value(each))}
    found: dict[Expr, None] = {}
    for blocks in nest.launch.grid:
        for size in _sizes(scope, scope.value(substituted(blocks, local_values))):
            at_site = scope.value(substituted(size.expr, site))
            if names(size.expr) & parameters and not set(_sizes(scope, at_site)) <= old:
                found[_is_positive(size)] = None
    return list(found)


def _is_positive(size: Polynomial) -> Expr:
    """With no subtraction, which would wrap for an unsigned size."""
    added = total(term for term in size.terms if term[1] > 0)
    return Binary(">", added.expr, (added - size).expr)


def _sizes(scope: Scope, count: Polynomial) -> Iterator[Polynomial]:
    """Values that make the count 0 if one of them is."""
    if len(count.terms) > 1:
        quotients = [each for each in count.atoms if isinstance(each, Quotient)]
        if count.offset <= 0 and not quotients:
            yield count
        elif quotients and count.offset == 0 and threads_covered(count, quotients[0].divisor) == quotients[0].dividend:
            yield from _sizes(scope, quotients[0].dividend)
        return
    for factor in count.atoms:
        match factor:
            case Quotient(dividend=dividend, divisor=divisor):
                yield from _sizes(scope, dividend - divisor + 1)
            case Call(name="min", arguments=(first, second)):
                yield from (size for each in (first, second) for size in _sizes(scope, scope.value(each)))
            case Choice(Binary("<" | "<=", left, right), first, second) if (left, right) == (first, second):
                yield from (size for each in (first, second) for size in _sizes(scope, scope.value(each)))
            case _:
                yield atom(factor)
