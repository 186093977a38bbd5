"""Reads expressions into the tree."""

from collections.abc import Callable
from dataclasses import dataclass

from tree_sitter import Node as Syntax

from warpwise.ir.nodes import (
    BUILTINS,
    ONE,
    ZERO,
    Assign,
    Binary,
    Braces,
    Call,
    Cast,
    Choice,
    Expr,
    Index,
    Literal,
    Member,
    Name,
    RawExpr,
    Unary,
    as_written,
)
from warpwise.ir.types import read_type
from warpwise.source.syntax import code_children, node_text, parse_expression
from warpwise.source.tokens import spell, tokenize
from warpwise.workload.c_types import SCALARS

_NAMES = ("identifier", "qualified_identifier", "template_function", "primitive_type", "sized_type_specifier")
_LITERALS = ("number_literal", "true", "false", "char_literal", "string_literal", "null", "concatenated_string")
_WORDS = {"and": "&&", "or": "||", "not": "!", "not_eq": "!=", "bitand": "&", "bitor": "|", "xor": "^", "compl": "~"}


def is_scalar_name(name: str) -> bool:
    return name.removeprefix("std::") in SCALARS


@dataclass(frozen=True)
class ExpressionReader:
    is_type: Callable[[str], bool] = is_scalar_name
    expand: Callable[[str], str] = str
    """Expands the macros that the tree has no node for."""
    keeps_spelling: bool = True
    inline: Callable[[Call], Expr] | None = None
    """Gives a new node for a call."""

    def read(self, text: str) -> Expr:
        """Raises InputError unless the text is one expression, or a list in braces."""
        expanded = self.expand(text)
        is_list = expanded.lstrip().startswith("{")
        syntax = parse_expression(f"T{expanded}" if is_list else self._with_plain_casts(expanded))
        expr = self._node(code_children(syntax)[-1] if is_list else syntax)
        # A comment at the end of a line would swallow what the printer puts after it.
        is_kept = self.keeps_spelling and syntax.type != "parenthesized_expression" and "//" not in text
        return as_written(expr, text) if is_kept else expr

    def effect(self, text: str) -> Expr:
        """Of an expression whose value is not used."""
        return as_effect(self.read(text))

    def _with_plain_casts(self, text: str) -> str:
        """The parser takes `(real)-x` for a subtraction, since it cannot know that `real` is a type."""
        tokens = tokenize(text)
        for at, token in enumerate(tokens[1:-2], 1):
            is_enclosed = (tokens[at - 1].text, tokens[at + 1].text) == ("(", ")")
            is_argument = at > 1 and tokens[at - 2].kind == "name"
            is_alias = self.is_type(token.text) and not is_scalar_name(token.text)
            if is_enclosed and not is_argument and tokens[at + 2].text in "+-*&" and is_alias:
                tokens[at] = token._replace(text=f"const {token.text}")
        return spell(tokens)

    def _node(self, syntax: Syntax) -> Expr:
        if syntax.type == "parenthesized_expression":
            return self._node(code_children(syntax)[0])
        return as_written(self._meaning(syntax), node_text(syntax) if self.keeps_spelling else None)

    def _meaning(self, syntax: Syntax) -> Expr:
        text, parts = node_text(syntax), code_children(syntax)
        symbol = syntax.child_by_field_name("operator")
        operator = _WORDS.get(symbol.type, symbol.type) if symbol else ""
        match syntax.type:
            case kind if kind in _NAMES:
                return Name(text)
            case kind if kind in _LITERALS:
                return Unary(text[0], Literal(text[1:].strip())) if text[0] in "+-" else Literal(text)
            case "binary_expression" | "comma_expression":
                return Binary(operator or ",", self._node(parts[0]), self._node(parts[1]))
            case "assignment_expression":
                return Assign(operator, self._node(parts[0]), self._node(parts[1]))
            case "conditional_expression" if len(parts) == 3:
                return Choice(*map(self._node, parts))
            case "update_expression":
                return Unary("post" * text.endswith(operator) + operator, self._node(parts[0]))
            case "pointer_expression" if operator == "*":
                return _pointed_at(self._node(parts[0]))
            case "unary_expression" | "pointer_expression":
                return Unary(operator, self._node(parts[0]))
            case "subscript_expression" if len(indices := code_children(parts[1])) == 1:
                return Index(self._node(parts[0]), self._node(indices[0]))
            case "field_expression" if (whole := text.replace(" ", "")) in BUILTINS:
                return Name(whole)
            case "field_expression":
                base = self._node(parts[0])
                return Member(_pointed_at(base) if operator == "->" else base, node_text(parts[1]))
            case "cast_expression":
                return Cast(read_type(node_text(parts[0])), self._node(parts[1]))
            case "initializer_list" if all(each.type != "initializer_pair" for each in parts):
                return Braces(tuple(map(self._node, parts)))
            case "compound_literal_expression":
                return self._constructed(node_text(parts[0]), tuple(map(self._node, code_children(parts[-1]))))
            case "call_expression" if len(parts) == 2:
                return self._call(parts[0], tuple(map(self._node, code_children(parts[1]))))
        return RawExpr(text)

    def _constructed(self, type: str, items: tuple[Expr, ...]) -> Expr:
        is_conversion = len(items) == 1 and is_scalar_name(type)
        return Cast(read_type(type), items[0], "function") if is_conversion else Braces(items, type)

    def _call(self, callee: Syntax, arguments: tuple[Expr, ...]) -> Expr:
        text = node_text(callee)
        if len(arguments) == 1:
            for form in ("static_cast", "reinterpret_cast", "const_cast"):
                if text.startswith(f"{form}<"):
                    return Cast(read_type(text[len(form) + 1 : -1]), arguments[0], form)
            if self.is_type(name := text.strip("( )")):
                return Cast(read_type(name), arguments[0], "function" if name == text else "c")
        call = Call(self._node(callee), arguments)
        return self.inline(call) if self.inline else call


def as_effect(expr: Expr) -> Expr:
    if isinstance(expr, Unary) and expr.operator.endswith(("++", "--")):
        return as_written(Assign(f"{expr.operator[-1]}=", expr.operand, ONE), expr.written)
    return expr


def _pointed_at(pointer: Expr) -> Expr:
    """The first term of a sum is taken for the pointer. If it is not, C++ still reads `i[p]` as `p[i]`."""
    if not (isinstance(pointer, Binary) and pointer.operator in "+-"):
        return Index(pointer, ZERO)
    inner = _pointed_at(pointer.left)
    assert isinstance(inner, Index)
    if inner.index is ZERO:
        return Index(inner.base, pointer.right if pointer.operator == "+" else Unary("-", pointer.right))
    return Index(inner.base, Binary(pointer.operator, inner.index, pointer.right))
