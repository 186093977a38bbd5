"""At size 0, a new launch must not have an empty grid where the old one had a block, nor divide by the size."""

from collections.abc import Iterable, Iterator

from warpwise.ir.coverage import threads_covered
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import Binary, Call, Choice, Expr
from warpwise.ir.polynomial import Polynomial, Quotient, atom, total
from warpwise.ir.scope import Scope
from warpwise.ir.tree import find, names, substituted


def tests_for_blocks(nest: Nest, site: dict[str, Expr], old_extents: Iterable[Expr]) -> list[Expr]:
    """What must hold for the nest's launch to be worked out, and to have blocks if the old one may have.

    `site` and `old_extents` are over the host's variables, and the result is over the parameters.
    """
    scope = Scope(nest)
    parameters = {each.name for each in nest.kernel.parameters}
    local_values = {each.name: each.value for each in nest.launch.locals if each.value}
    old = {size for each in old_extents for size in _sizes(scope, scope.value(each))}

    def sizes_of(counts: Iterable[Expr]) -> list[Polynomial]:
        values = (scope.value(substituted(each, local_values)) for each in counts)
        return [size for each in values for size in _sizes(scope, each) if names(size.expr) & parameters]

    def is_new(size: Polynomial) -> bool:
        return not set(_sizes(scope, scope.value(substituted(size.expr, site)))) <= old

    divisors = sizes_of(each.right for each in find(nest.launch.locals, Binary) if each.operator in ("/", "%"))
    sizes = (each for each in sizes_of(nest.launch.grid) if each in divisors or is_new(each))
    return list(dict.fromkeys(map(_is_positive, sizes)))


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
