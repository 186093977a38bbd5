"""New code, written as C++ with holes for the parts that come from the user's."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from textwrap import dedent
from typing import TypeAlias, cast

from warpwise.ir.effects import Effects
from warpwise.ir.expressions import ExpressionReader
from warpwise.ir.nodes import Binary, Body, Cast, Do, Expr, Function, Name, Node, Stmt, as_expr
from warpwise.ir.normalising import counted
from warpwise.ir.statements import read_statements
from warpwise.ir.tree import mapped, rewritten
from warpwise.ir.types import UNKNOWN

Filling: TypeAlias = Expr | int | str | Sequence[Stmt]

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv}
_READER = ExpressionReader(keeps_spelling=False)


def expr(text: str, **holes: Expr | int | str) -> Expr:
    """`expr("min($a, 32)", a=size)`."""
    return rewritten(_expression(text), lambda node: _filling(node, holes))


def code(text: str, **holes: Filling) -> Body:
    """`$name` takes an expression, and `$name;` may take statements. Types and declared names go in by f-string.

    Comments, blank lines and pragmas are kept, and so is whether a body has braces.
    """
    return rewritten(mapped(_statements(dedent(text).strip("\n")), _copy), lambda node: _filling(node, holes))


def with_numbers(value: Expr, numbers: Mapping[str, int]) -> Expr:
    """Integer arithmetic with those in place of the names, and what is then plainly constant worked out."""

    def change(node: Node) -> Expr | None:
        match node:
            case Name(text) if text in numbers:
                return as_expr(numbers[text])
            case Binary(sign, left, right) if sign in _ARITHMETIC and not node.written:
                return cast(Expr, _ARITHMETIC[sign](left, right))
            case Cast(_, operand) if operand.whole == 0:
                return operand
        return None

    return mapped(value, change)


@lru_cache(maxsize=512)
def _expression(text: str) -> Expr:
    return _READER.read(text)


@lru_cache(maxsize=512)
def _statements(text: str) -> Body:
    body = read_statements(text, _READER)
    return counted(body, Effects(Function("", UNKNOWN, (), body)))


def _copy(node: Node) -> Node:
    """Nodes are told apart by identity, so two uses of one text must not share them."""
    return replace(node)


def _filling(node: Node, holes: Mapping[str, Filling]) -> Node | Sequence[Stmt] | None:
    hole = node.expr if isinstance(node, Do) else node
    if not (isinstance(hole, Name) and hole.text.startswith("$")):
        return None
    value = holes[hole.text[1:]]
    if isinstance(value, Expr | int | str):
        return None if isinstance(node, Do) else as_expr(value)
    return value
