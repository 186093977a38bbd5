"""A serial function once it is lowered: scalars and arrays in, arrays out, and loops over them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count

from warpwise.ir.analysis import Analysis
from warpwise.ir.nest import Context, Nest
from warpwise.ir.nodes import Body, Declare, Expr, Function, Name, Stmt
from warpwise.ir.scope import Scope
from warpwise.ir.types import Type

VOID = Type("void")


class Names:
    """Hands out names that mean nothing else in the function."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)

    def fresh(self, *wishes: str) -> str:
        numbered = (f"{wishes[-1]}{number}" for number in count(2))
        name = next((each for each in wishes if each not in self._taken), None)
        name = name or next(each for each in numbered if each not in self._taken)
        self._taken.add(name)
        return name

    def reserve(self, names: Iterable[str]) -> None:
        self._taken.update(names)

    def copy(self) -> "Names":
        return Names(self._taken)


@dataclass(frozen=True)
class Parameter:
    """One of the launcher's."""

    name: str
    type: Type
    """Of an array, an element's."""
    host: str
    """What the wrapper has for it: a scalar's value, or a pointer to an array's first element."""
    is_array: bool = False
    rows: Expr | None = None
    """An array's first extent as it is declared. C does not hold the caller to it."""
    row_shape: tuple[Expr, ...] = ()
    """Its other extents."""
    length: str | None = None
    """What the wrapper has for the exact number of its elements."""
    size_name: str | None = None
    """The parameter that holds that number."""
    default: int | None = None
    """Of a constant that has become a parameter."""
    counts: str | None = None
    """The array whose length this is, for a plan that needs to know."""

    @property
    def declare(self) -> Declare:
        if self.row_shape:
            return Declare(self.type, self.name, None, (self.row_shape[0], *self.row_shape))
        return Declare(replace(self.type, pointers=int(self.is_array)), self.name)


@dataclass(frozen=True)
class Swap(Stmt):
    """Two pointers trade their arrays."""

    first: str
    second: str


@dataclass(frozen=True, eq=False)
class Serial:
    name: str
    parameters: tuple[Parameter, ...]
    body: Body
    context: Context
    names: Names
    helpers: tuple[Function, ...] = ()
    """Pure functions of scalars, each after those that it calls."""
    result: str | None = None
    """The parameter that takes the returned value."""
    temporaries: tuple[Parameter, ...] = ()
    """The arrays that the launcher allocates. `rows` is their first extent."""
    handles: dict[str, str] = field(default_factory=dict)
    """Local pointers that are swapped, and the array that each starts at."""
    prologue: tuple[str, ...] = ()
    """Statements that stay in the wrapper: checks of its arguments, and the sizing of its outputs."""
    returned: str | None = None
    """The container that the wrapper returns."""
    requirements: tuple[Expr, ...] = ()
    """What the port needs of the scalars, and the original did not."""

    @cached_property
    def arrays(self) -> dict[str, Parameter]:
        own = {each.name: each for each in (*self.parameters, *self.temporaries) if each.is_array}
        return own | {name: replace(own[start], name=name) for name, start in self.handles.items()}

    @cached_property
    def aliases(self) -> set[frozenset[str]]:
        """Each pair of a handle and an array that it may point at."""
        return {frozenset((name, start)) for name in self.handles for start in self.handles.values()}

    @cached_property
    def scalars(self) -> dict[str, Parameter]:
        return {each.name: each for each in self.parameters if not each.is_array}

    @cached_property
    def analysis(self) -> Analysis:
        return self.analysed(self.body)

    @property
    def scope(self) -> Scope:
        """Where only the parameters are declared."""
        return self.analysis.start

    @cached_property
    def with_named_constants(self) -> "Serial":
        """Its analyses take the file's constants for unknowns, so that code made from them follows a change."""
        scope, context = self.scope, self.context
        named = {name for name in context.constants if (scope.constant(Name(name)) or 0) > 0}
        known = {name: value for name, value in context.constants.items() if name not in named}
        unknown = {name: Declare(scope.type_of(Name(name)).qualified("const"), name) for name in named}
        return replace(self, context=replace(context, constants=known, globals=unknown))

    def analysed(self, body: Body) -> Analysis:
        declared = tuple(each.declare for each in (*self.scalars.values(), *self.arrays.values()))
        function = Function(self.name, VOID, declared, body)
        return Analysis(Nest(function, self.helpers, context=self.context), function)
