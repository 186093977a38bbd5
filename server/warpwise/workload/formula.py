"""The Python-style expressions of specs and comments, evaluated without `eval`."""

import ast
import math
import operator
import warnings
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, TypeAlias

from warpwise.domain.errors import InputError
from warpwise.domain.launch import Size

Formula: TypeAlias = int | float | str
"""A number, or an expression over size names."""

MAX_LENGTH = 1000
MAX_DEPTH = 50
MAX_BITS = 128

_OPERATORS: Mapping[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow, ast.LShift: operator.lshift,
    ast.RShift: operator.rshift, ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor,
    ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Not: operator.not_, ast.Invert: operator.invert,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}  # fmt: skip
_FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    "min": min, "max": max, "abs": abs, "int": int, "ceil": math.ceil, "floor": math.floor, "sqrt": math.sqrt,
    "log2": math.log2,
}  # fmt: skip


def names_in(formula: Formula) -> tuple[str, ...]:
    """Raises InputError if the text is not an expression that we evaluate."""
    return _parse(formula)[1] if isinstance(formula, str) else ()


def evaluate(formula: Formula, size: Size, *, whole: bool = False) -> int | float:
    """With `whole`, `/` between integers rounds down as in a launch, except inside `ceil`."""
    if not isinstance(formula, str):
        return formula
    tree, names = _parse(formula)
    for name in names:
        if name not in size:
            raise InputError(f"`{formula}` needs a value for {name}")
    try:
        return _value(tree, size, whole)
    except ZeroDivisionError:
        raise InputError(f"`{formula}` divides by zero") from None
    except OverflowError:
        raise InputError(f"`{formula}` is too large") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"`{formula}` has no value: {error}") from None


def with_values(formula: Formula, values: Mapping[str, int]) -> str:
    """With these names replaced, and what that leaves of plain numbers worked out as in a launch."""

    def folded(node: ast.expr) -> ast.expr:
        text = ast.unparse(node)
        if set(names_in(text)) <= values.keys():
            return ast.Constant(evaluate(text, values, whole=True))
        return ast.BinOp(folded(node.left), node.op, folded(node.right)) if isinstance(node, ast.BinOp) else node

    return ast.unparse(folded(_parse(str(formula))[0])).replace(" ", "")


@lru_cache(maxsize=1024)
def _parse(text: str) -> tuple[ast.expr, tuple[str, ...]]:
    if len(text) > MAX_LENGTH:
        raise InputError(f"an expression may have at most {MAX_LENGTH} characters")
    try:
        with warnings.catch_warnings(action="error"):
            tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"`{text}` is not an expression") from None
    return tree, tuple(dict.fromkeys(_checked_names(tree, text, 0)))


def _checked_names(node: ast.expr, text: str, depth: int) -> list[str]:
    if depth > MAX_DEPTH:
        raise InputError(f"an expression may nest at most {MAX_DEPTH} deep")
    match node:
        case ast.Constant(value=int() | float()):
            return []
        case ast.Name(id=name):
            return [name]
        case ast.Attribute(value=ast.Name() | ast.Attribute()):
            return [f"{_checked_names(node.value, text, depth + 1)[0]}.{node.attr}"]
        case ast.BinOp() if type(node.op) in _OPERATORS:
            parts = [node.left, node.right]
        case ast.UnaryOp():
            parts = [node.operand]
        case ast.BoolOp():
            parts = node.values
        case ast.Compare() if all(type(op) in _OPERATORS for op in node.ops):
            parts = [node.left, *node.comparators]
        case ast.IfExp():
            parts = [node.test, node.body, node.orelse]
        case ast.Call(func=ast.Name(id=name), keywords=[]) if name in _FUNCTIONS:
            parts = node.args
        case _:
            raise InputError(f"`{text}` may hold only numbers, names, operators and {', '.join(_FUNCTIONS)}")
    return [name for part in parts for name in _checked_names(part, text, depth + 1)]


def _value(node: ast.expr, size: Size, whole: bool) -> int | float:
    result: int | float
    match node:
        case ast.Constant(value=int() | float() as number):
            result = number
        case ast.BinOp():
            result = _binary(node.op, _value(node.left, size, whole), _value(node.right, size, whole), whole)
        case ast.UnaryOp():
            result = _OPERATORS[type(node.op)](_value(node.operand, size, whole))
        case ast.BoolOp():
            for part in node.values:
                result = _value(part, size, whole)
                if bool(result) == isinstance(node.op, ast.Or):
                    break
        case ast.Compare():
            values = [_value(part, size, whole) for part in (node.left, *node.comparators)]
            result = all(_OPERATORS[type(op)](*values[at : at + 2]) for at, op in enumerate(node.ops))
        case ast.IfExp():
            result = _value(node.body if _value(node.test, size, whole) else node.orelse, size, whole)
        case ast.Call(func=ast.Name(id=name)):
            result = _FUNCTIONS[name](*(_value(part, size, whole and name != "ceil") for part in node.args))
        case _:
            result = size[ast.unparse(node)]
    if isinstance(result, complex):
        raise ValueError("it is not a real number")
    if not math.isfinite(result) or (isinstance(result, int) and result.bit_length() > MAX_BITS):
        raise OverflowError
    return result


def _binary(op: ast.operator, left: int | float, right: int | float, whole: bool) -> int | float:
    if isinstance(op, ast.Pow | ast.LShift) and right > MAX_BITS:
        raise OverflowError
    if whole and isinstance(op, ast.Div) and isinstance(left, int) and isinstance(right, int):
        return left // right
    result: int | float = _OPERATORS[type(op)](left, right)
    return result
