"""A number that shapes a kernel, and that the launch picks by the size of the problem."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain, count
from operator import mul

from warpwise.ir.logic import all_of
from warpwise.ir.nest import Case, Nest
from warpwise.ir.nodes import Binary, Declare, Expr, Name, as_expr
from warpwise.ir.space import Space
from warpwise.ir.tree import declared, names
from warpwise.ir.types import SIZE


class Namer:
    """Gives out names for new locals, each once."""

    def __init__(self, space: Space) -> None:
        self._nest = space.nest.with_function(space.analysis.function)
        self._given: list[str] = []

    def __call__(self, *wishes: str) -> str:
        self._given.append(self._nest.fresh(*wishes, avoiding=self._given))
        return self._given[-1]


def constant_name(nest: Nest, words: str) -> str:
    """For a template parameter, or a constant inside the kernel."""
    wish = nest.style.constant(words)
    taken = {*nest.context.words, *nest.context.taken, *names(nest.kernel), *declared(nest.constants), *nest.template}
    return next(name for name in chain([wish], (f"{wish}{number}" for number in count(2))) if name not in taken)


def with_choice(space: Space, words: str, options: Sequence[tuple[Sequence[Expr], int]]) -> tuple[Space, Name]:
    """The first value whose host conditions all hold. Several make a template parameter, and one a constant."""
    nest = space.nest
    if len(options) == 1:
        nest, constant = nest.with_constant(words, options[0][1])
        return replace(space, nest=nest), constant
    name = constant_name(nest, words)
    cases = tuple(Case(all_of(tests) if tests else None, (as_expr(value),)) for tests, value in options)
    nest = replace(nest, template=(name,), launch=replace(nest.launch, cases=cases))
    return replace(space, nest=nest), Name(name)


def with_points(space: Space) -> tuple[Space, Name]:
    """With a local of the launch that counts the points."""
    first, *others = (space.for_host(each.extent) for each in space.axes)
    name, nest = space.fresh("outputs", "output count"), space.nest
    total = Declare(SIZE.qualified("const"), name, reduce(mul, others, nest.cast(SIZE, first)))
    total = replace(
        total, layout=replace(total.layout, comments=("// Small problems need all the threads they can get.",))
    )
    return replace(space, nest=replace(nest, launch=replace(nest.launch, locals=(total,)))), Name(name)


def at_least(value: Expr, least: int) -> Expr:
    return Binary(">=", value, as_expr(least))
