"""Makes large constant sizes parameters, since one emulated thread can only run the function at small ones.

The wrapper passes each its old value, so the function that is checked includes the one that was written.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

from warpwise.ir.nodes import Binary, Declare, Expr, Literal, Loop, Name, Node, Stmt, as_expr
from warpwise.ir.scope import Scope
from warpwise.ir.tree import SameTree, Tree, find, names, rewritten, walk
from warpwise.ir.types import INT, literal_type
from warpwise.port.serial import Parameter, Serial

_MOST_TRIPS = 256
_MOST_TRIPS_IN_A_NEST = 2048
_LEAST_SIZE = 16


def large_constants(serial: Serial) -> list[Expr]:
    """Names and literals. The serial's loops must have been counted."""
    found: list[Expr] = []
    for loop in find(serial.body, Loop):
        scope = serial.analysis.inside(loop)
        fixed = [(trips, each) for each in scope.loops if (trips := _trips(each, scope, found))]
        while fixed and (max(fixed, key=_first)[0] > _MOST_TRIPS or prod(map(_first, fixed)) > _MOST_TRIPS_IN_A_NEST):
            fixed.remove(longest := max(fixed, key=_first))
            found += [each for each in _constants(longest[1], scope) if each not in found]
    return found


def _first(pair: tuple[int, Loop]) -> int:
    return pair[0]


def _trips(loop: Loop, scope: Scope, lifted: list[Expr]) -> int | None:
    """At most, if constants alone bound it."""
    if any(each in lifted for each in _constants(loop, scope)):
        return None
    end = scope.constant(loop.end)
    return end and max(end - (scope.constant(loop.start) or 0), 0) // max(scope.constant(loop.step) or 1, 1)


def _constants(loop: Loop, scope: Scope) -> Iterator[Expr]:
    return (each for each in _leaves(scope.inlined(loop.stop), scope) if (scope.constant(each) or 0) >= _LEAST_SIZE)


def _leaves(value: Expr, scope: Scope) -> Iterator[Expr]:
    constants = scope.nest.context.constants
    for node in walk(value):
        if isinstance(node, Name) and node.text in constants and names(constants[node.text]) & constants.keys():
            yield from _leaves(constants[node.text], scope)
        elif isinstance(node, Literal) or (isinstance(node, Name) and node.text in constants):
            yield node
    if isinstance(value, Binary) and value.operator == "<<" and not names(value):
        yield value


def generalised(serial: Serial, constants: list[Expr]) -> Serial:
    scope, new = serial.scope, {}
    parameters = list(serial.parameters)
    for each in constants:
        wishes = (each.text.lower(), f"{each.text.lower()}_count") if isinstance(each, Name) else ("n", "m", "size")
        type = scope.type_of(each).plain
        parameter = Parameter(
            serial.names.fresh(*wishes), type if type.scalar else INT, "", default=scope.constant(each)
        )
        new[each] = Name(parameter.name)
        parameters.append(replace(parameter, host=each.text if isinstance(each, Name) else str(parameter.default)))
    lifting = _Lifting(new, scope)

    def reshaped(array: Parameter) -> Parameter:
        return replace(array, rows=array.rows and lifting.of(array.rows), row_shape=lifting.of(array.row_shape))

    capacities = [extent for each in find(serial.body, Declare) for extent in each.extents]
    limits = [Binary("<=", lifting.of(each), each) for each in capacities if lifting.of(each) != each]
    return replace(
        serial,
        parameters=tuple(map(reshaped, parameters)),
        temporaries=tuple(map(reshaped, serial.temporaries)),
        body=lifting.of(serial.body),
        requirements=tuple(dict.fromkeys((*serial.requirements, *limits))),
    )


class _Lifting:
    def __init__(self, new: dict[Expr, Name], scope: Scope) -> None:
        self._new, self._constants = new, scope.nest.context.constants
        self._numbers = {each.whole: name for each, name in new.items() if each.whole is not None}

    def of(self, tree: SameTree) -> SameTree:
        return rewritten(tree, self._change)

    def mentions(self, tree: Tree) -> bool:
        return any(self._change(each) is not None for each in find(tree, Expr))

    def _change(self, node: Node) -> Expr | Stmt | None:
        if isinstance(node, Declare) and node.extents:
            return node
        if isinstance(node, Expr) and node in self._new:
            return replace(self._new[node])
        if isinstance(node, Name) and node.text in self._constants and self.mentions(self._constants[node.text]):
            is_derived = bool(names(self._constants[node.text]))
            return self.of(self._constants[node.text]) if is_derived else None
        if isinstance(node, Literal) and node.whole is not None and literal_type(node.text) == INT:
            near = (each for each in self._numbers if abs(node.whole - each) <= 1)
            return next((self._numbers[each] + as_expr(node.whole - each) for each in near), None)
        return None
