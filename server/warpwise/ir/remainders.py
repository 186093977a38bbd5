"""Integer divisions and remainders, which take some twenty instructions each, in cheaper forms."""

from collections.abc import Iterator
from dataclasses import replace

from warpwise.ir.analysis import Analysis
from warpwise.ir.building import code, expr
from warpwise.ir.hoisting import local_name, moved_before, preceded, scoped
from warpwise.ir.index_bounds import is_below, is_natural
from warpwise.ir.jumps import exits
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import ONE, ZERO, Binary, Body, Braces, Call, Declare, Expr, Index, Loop, Name, Node, Stmt, Unary
from warpwise.ir.scope import Scope
from warpwise.ir.tree import commented, find, mapped, replaced
from warpwise.ir.visiting import with_each_function, with_expressions

_WRAPPED = """
// i modulo n, for an i that is at most one step outside of 0 to n - 1.
__device__ inline int $name(int i, int n) { return i < 0 ? n - 1 : i >= n ? 0 : i; }
"""


def with_wraps_compared(nest: Nest) -> Nest:
    """`(x + 1) % n` and `(x - 1 + n) % n` take two comparisons, where x is known to lie below n."""
    defined, name = nest.with_definition("wrapped", _WRAPPED)

    def change(whole: Expr, _: Stmt, scope: Scope) -> Expr:
        def wrap(node: Node) -> Expr | None:
            if not (isinstance(node, Binary) and node.operator == "%" and (index := _unwrapped(node, scope))):
                return None
            return Call(name, (index, node.right))

        return mapped(whole, wrap)

    result = with_each_function(nest, lambda analysis: with_expressions(analysis, change))
    return result if result is nest else replace(result, definitions=defined.definitions)


def with_counters(nest: Nest) -> Nest:
    """A loop that takes its counter apart into `i / n` and `i % n` carries the two from turn to turn instead."""

    def change(analysis: Analysis) -> Body:
        found = (_counted(analysis, each) for each in find(analysis.function.body, Loop))
        body = next(filter(None, found), None)
        return change(Analysis(nest, replace(analysis.function, body=body))) if body else analysis.function.body

    return with_each_function(nest, change)


def _terms(value: Expr, sign: int = 1) -> list[tuple[int, Expr]]:
    if isinstance(value, Binary) and value.operator in "+-":
        return [*_terms(value.left, sign), *_terms(value.right, sign if value.operator == "+" else -sign)]
    return [(sign, value)]


def _unwrapped(remainder: Binary, scope: Scope) -> Expr | None:
    """The dividend without its `+ n`, if that lies from -1 to n."""
    type, size, terms = scope.type_of(remainder), scope.value(remainder.right), _terms(remainder.left)
    if not type.is_integer or type.size_bytes != 4 or size.constant is not None:
        return None
    lift = next((each for each in terms if each[0] > 0 and scope.value(each[1]) == size), None)
    inside = next((each for each in terms if each[0] > 0 and is_below(each[1], size, scope)), None)
    steps = [each for each in terms if each is not lift and each is not inside]
    if inside is None or len(steps) != 1 or not (values := _values(steps[0][1], scope)):
        return None
    sign, step = steps[0]
    if not {sign * each for each in values} <= ({-1, 0, 1} if lift else {0, 1}):
        return None
    return inside[1] + step if sign > 0 else inside[1] - step


def _values(step: Expr, scope: Scope) -> set[int] | None:
    """All that a literal, a counter or an element of a constant table can be."""
    match step:
        case Unary("-", operand):
            return (inner := _values(operand, scope)) and {-each for each in inner}
        case Name(text) if text in scope.variables and isinstance(loop := scope.variables[text].statement, Loop):
            first, end = loop.start.whole, loop.end.whole
            return None if first is None or end is None else {first, end - 1}
        case Index(Name(text)):
            table = scope.variables[text].statement if text in scope.variables else scope.nest.context.globals.get(text)
            if isinstance(table, Declare) and table.type.is_const and isinstance(table.value, Braces):
                items = [each.whole for each in table.value.items]
                return None if None in items else {0, *filter(None, items)}
    return None if step.whole is None else {step.whole}


def _splits(analysis: Analysis, loop: Loop) -> Iterator[tuple[Binary, Expr]]:
    """Each division of the counter, with its divisor as it is spelled before the loop."""
    for statement in loop.body:
        for node, scope in scoped(analysis, statement):
            if isinstance(node, Binary) and node.operator in "/%" and node.left == Name(loop.counter):
                size = moved_before(analysis, loop, node.right, scope)
                is_plain = scope.type_of(node).plain == scope.resolved(loop.type).plain and not any(find(node, Index))
                if size and is_plain and scope.constant(size) is None and not any(find(size, Index)):
                    yield node, size


def _counted(analysis: Analysis, loop: Loop) -> Body | None:
    scope, splits = analysis.before(loop), list(_splits(analysis, loop))
    if len({size for _, size in splits}) != 1 or any(exits(loop.body)) or any(find((loop.start, loop.step), Index)):
        return None
    if not (is_natural(scope.value(loop.start), scope) and analysis.is_pure((loop.start, loop.step))):
        return None
    size, type = splits[0][1], loop.type.plain
    outer, inner = (local_name(analysis, f"{loop.counter} {word}") for word in ("outer", "inner"))
    divisor = local_name(analysis, f"{loop.counter} period")
    new = replaced(loop.body, *((node, Name(outer if node.operator == "/" else inner)) for node, _ in splits))
    # With a size of 0 the loop may never run, and so never divide.
    opening = [analysis.nest.local(type, divisor, expr("$size > 0 ? $size : 1", size=size))]
    opening += [Declare(type, outer, loop.start // Name(divisor)), Declare(type, inner, loop.start % Name(divisor))]
    if loop.start == ZERO:
        opening[1:] = Declare(type, outer, ZERO), Declare(type, inner, ZERO)
    steps = code(f"++{inner};")
    if loop.step != ONE:
        jump, rest = (local_name(analysis, f"{name} step") for name in (outer, inner))
        opening += [analysis.nest.local(type, jump, loop.step // Name(divisor))]
        opening += [analysis.nest.local(type, rest, loop.step % Name(divisor))]
        steps = code(f"{outer} += {jump};\n{inner} += {rest};")
    carry = code(f"if ({inner} >= {divisor}) {{\n    {inner} -= {divisor};\n    ++{outer};\n}}")
    opening[0] = commented(
        opening[0], f"// The quotient and the remainder of {loop.counter} are counted, not divided out."
    )
    counted = replace(loop, body=(*new, *steps, *carry), layout=replace(loop.layout, shape="braces"))
    return replaced(analysis.function.body, (loop, preceded(counted, *opening)))
