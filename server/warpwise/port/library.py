"""Calls of the C and C++ libraries, as loops and as what device code has."""

from dataclasses import replace

from warpwise.ir.analysis import Analysis
from warpwise.ir.building import code, expr
from warpwise.ir.nodes import (
    ONE,
    ZERO,
    Assign,
    Binary,
    Body,
    Call,
    Cast,
    Choice,
    Declare,
    Do,
    Expr,
    Index,
    Jump,
    Literal,
    Loop,
    Name,
    Node,
    RawExpr,
    Stmt,
    Unary,
)
from warpwise.ir.scope import Scope
from warpwise.ir.tree import laid_out, mapped, replaced
from warpwise.ir.types import DOUBLE, INT, LONG, Type, common_type, read_type
from warpwise.ir.visiting import always_evaluated, expressions, with_expressions
from warpwise.port.obstacles import DEVICE_FUNCTIONS, REAL_FUNCTIONS
from warpwise.port.serial import Names
from warpwise.source.tokens import spell, tokenize

EXTREMES = {
    "float": ("-FLT_MAX", "FLT_MAX"), "double": ("-DBL_MAX", "DBL_MAX"), "int": ("INT_MIN", "INT_MAX"),
    "unsigned": ("0", "UINT_MAX"), "int64": ("LLONG_MIN", "LLONG_MAX"), "uint64": ("0", "ULLONG_MAX"),
    "int8": ("-128", "127"), "uint8": ("0", "255"), "int16": ("-32768", "32767"), "uint16": ("0", "65535"),
    "bool": ("false", "true"),
}  # fmt: skip
_BUILTINS = {"__builtin_popcount": "__popc", "__builtin_popcountl": "__popcll", "__builtin_popcountll": "__popcll"}


def with_device_maths(analysis: Analysis, is_c: bool) -> Body:
    """Each call keeps the meaning that it has in its language: C's `sqrt` is of doubles, whatever it is given."""

    def change(whole: Expr, _statement: Stmt, scope: Scope) -> Expr:
        return mapped(whole, lambda node: _device_call(node, scope, is_c))

    return with_expressions(analysis, change)


def _device_call(node: Node, scope: Scope, is_c: bool) -> Expr | None:
    if (
        isinstance(node, Cast)
        and (type := scope.resolved(node.type).plain).scalar
        and type == _plain_type(node.operand, scope)
    ):
        return node.operand
    if isinstance(node, Literal) and node.text in ("NULL", "nullptr"):
        return Literal("nullptr")
    if not (isinstance(node, Call) and isinstance(node.callee, Name)):
        return None
    if "numeric_limits" in node.callee.text:
        return _limit(node.callee.text, scope)
    name, arguments = _BUILTINS.get(node.name, node.name), node.arguments
    if node.callee.text in scope.nest.functions:
        return None
    if name in ("min", "max", "clamp") and "<" in node.callee.text:
        type = read_type(node.callee.text.partition("<")[2][:-1])
        arguments = tuple(Cast(type, each) for each in arguments)
    types = [scope.type_of(each) for each in arguments]
    if name == "clamp" and len(arguments) == 3:
        return expr("$x < $low ? $low : $high < $x ? $high : $x", x=arguments[0], low=arguments[1], high=arguments[2])
    if name in ("min", "max") and len(arguments) == 2 and not all(each.scalar == "int" for each in types):
        # CUDA's own would pass over a NaN.
        a, b = arguments
        return Choice(Binary("<", b, a) if name == "min" else Binary("<", a, b), b, a)
    if name == "abs" and types and types[0].is_float:
        name, arguments = ("abs", (Cast(INT, arguments[0]),)) if is_c else ("fabs", arguments)
    elif name in REAL_FUNCTIONS and name != "ldexp" and (is_c or not all(each.scalar == "float" for each in types)):
        is_known = is_c or all(each.scalar for each in types)
        pairs = zip(arguments, types, strict=True)
        arguments = tuple(_as_double(each) if is_known and type.scalar != "double" else each for each, type in pairs)
    return Call(Name(name), arguments) if name in DEVICE_FUNCTIONS else None


def _plain_type(value: Expr, scope: Scope) -> Type | None:
    """Of a variable or an element. That of arithmetic may be wider than the IR says, as a `short`'s is."""
    return scope.type_of(value).plain if isinstance(value, Name | Index) else None


def _as_double(value: Expr) -> Expr:
    return Cast(DOUBLE, value) if value.whole is None else expr(f"{value.whole}.0")


def _limit(text: str, scope: Scope) -> Expr | None:
    type = scope.resolved(read_type(text.partition("<")[2].rpartition(">")[0]))
    if type.scalar not in EXTREMES:
        return None
    lowest, highest = EXTREMES[type.scalar]
    prefix = "FLT" if type.scalar == "float" else "DBL"
    values = {"max": highest, "lowest": lowest, "min": f"{prefix}_MIN" if type.is_float else lowest}
    values |= {"epsilon": f"{prefix}_EPSILON", "infinity": f"({type.base})INFINITY"} if type.is_float else {}
    value = values.get(text.rpartition("::")[2].strip())
    return expr(value) if value else None


def with_algorithms_as_loops(analysis: Analysis, names: Names) -> Body:
    """`memset`, `memcpy`, `std::fill`, `std::copy`, `std::iota`, `std::accumulate` and `std::inner_product`."""
    for whole, statement, scope in expressions(analysis):
        for call in always_evaluated(whole) if isinstance(statement, Do | Declare | Jump) else ():
            if not isinstance(call, Call) or call.name in scope.nest.functions:
                continue
            new = _as_loop(call, scope, names) if isinstance(statement, Do) and call is whole else None
            if new is None and (folded := _as_fold(call, scope, names)):
                new = (*folded[0], replaced(statement, (call, folded[1])))
            if new:
                body = replaced(
                    analysis.function.body, (statement, [laid_out(each, line=statement.layout.line) for each in new])
                )
                return with_algorithms_as_loops(Analysis(analysis.nest, replace(analysis.function, body=body)), names)
    return analysis.function.body


def _as_loop(call: Call, scope: Scope, names: Names) -> Body | None:
    at = Name(names.copy().fresh("i", "k", "index"))
    match call.name, call.arguments:
        case "fill" | "iota", (first, last, value) if (count := _distance(first, last)) is not None:
            target, source = first, value if call.name == "fill" else Binary("+", value, at)
        case "fill_n", (target, count, source):
            pass
        case "copy", (first, last, target) if (count := _distance(first, last)) is not None:
            source = _element(first, at)
        case "copy_n", (first, count, target):
            source = _element(first, at)
        case "memset", (target, Literal("0"), size) if (count := elements_in(size, target, scope)) is not None:
            source = ZERO
        case "memcpy", (target, first, size) if (count := elements_in(size, target, scope)) is not None:
            source = _element(first, at)
            if scope.type_of(source).plain != scope.type_of(_element(target, at)).plain:
                return None
        case _:
            return None
    names.reserve([at.text])
    return (counted_loop(at.text, count, scope, (Do(Assign("=", _element(target, at), source)),)),)


def _as_fold(call: Call, scope: Scope, names: Names) -> tuple[Body, Name] | None:
    if (call.name, len(call.arguments)) not in (("accumulate", 3), ("inner_product", 4)):
        return None
    first, last, *others, initial = call.arguments
    if (count := _distance(first, last)) is None:
        return None
    at, total = Name(names.fresh("i", "k", "index")), Name(names.fresh("total"))
    term = Binary("*", _element(first, at), _element(others[0], at)) if others else _element(first, at)
    loop = counted_loop(at.text, count, scope, code("$total += $term;", total=total, term=term))
    return (Declare(scope.type_of(initial).plain, total.text, initial), loop), total


def counted_loop(counter: str, count: Expr, scope: Scope, body: Body) -> Loop:
    type = common_type(scope.type_of(count), INT)
    return Loop(type if type.is_integer else LONG, counter, ZERO, count, ONE, body)


def position_of(pointer: Expr) -> tuple[Expr, Expr]:
    """The array that it points into, and how far."""
    match pointer:
        case Unary("&", Index(base, index)):
            return base, index
        case Binary("+" | "-" as sign, left, right):
            base, offset = position_of(left)
            return base, offset + right if sign == "+" else offset - right
    return pointer, ZERO


def _element(iterator: Expr, at: Expr) -> Expr:
    base, offset = position_of(iterator)
    return Index(base, offset + at)


def _distance(first: Expr, last: Expr) -> Expr | None:
    (base, start), (other, end) = position_of(first), position_of(last)
    return end - start if base == other else None


def elements_in(size: Expr, target: Expr, scope: Scope) -> Expr | None:
    """Of `n * sizeof(T)`, in any order, where T is as large as an element."""
    element = scope.type_of(_element(target, ZERO))
    if element.scalar is None:
        return None
    factors = _factors(size)
    for unit in factors:
        if isinstance(unit, RawExpr) and unit.text.startswith("sizeof"):
            others = [each for each in factors if each is not unit]
            return _product(others) if _size_of(unit, scope) == element.size_bytes else None
    return size if element.size_bytes == 1 else None


def _size_of(unit: RawExpr, scope: Scope) -> int | None:
    tokens = [each for each in tokenize(unit.text)[1:] if each.text not in "()"]
    variable = next((scope.variables[each.text] for each in tokens if each.text in scope.variables), None)
    if variable is None:
        return scope.resolved(read_type(spell(tokens))).size_bytes
    is_element = len(tokens) > 1 and variable.type.pointers == 1
    return replace(variable.type, pointers=0).size_bytes if is_element else None


def _factors(value: Expr) -> list[Expr]:
    is_product = isinstance(value, Binary) and value.operator == "*"
    return [*_factors(value.left), *_factors(value.right)] if isinstance(value, Binary) and is_product else [value]


def _product(factors: list[Expr]) -> Expr:
    result: Expr = ONE
    for each in factors:
        result = Cast(Type("size_t"), each) if result is ONE and len(factors) > 1 else result * each
    return result
