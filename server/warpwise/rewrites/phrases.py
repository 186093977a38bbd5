"""Pieces of C++ as tokens: what they name, whether they have effects, and how to put one inside another."""

from collections.abc import Iterator, Mapping, Sequence

from tree_sitter import Node

from warpwise.source.syntax import code_children, parse_expression
from warpwise.source.text import decode, encode
from warpwise.source.tokens import Token, after_angles, after_group, text_at, tokenize

ASSIGNMENTS = frozenset({"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="})
STEPS = frozenset({"++", "--"})
CASTS = frozenset({"static_cast", "reinterpret_cast", "const_cast"})
_POSTFIX = frozenset({
    "identifier", "number_literal", "call_expression", "field_expression", "subscript_expression", "true", "false",
    "parenthesized_expression", "qualified_identifier", "compound_literal_expression",
})  # fmt: skip
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {operator: level for level, row in enumerate(_LEVELS, 1) for operator in row.split()}
_PREFIX, _TIGHTEST = len(_LEVELS) + 1, len(_LEVELS) + 2


def words(text: str) -> list[str]:
    return [token.text for token in tokenize(text)]


def is_free_name(tokens: Sequence[Token], index: int) -> bool:
    """A name that is not a member."""
    return tokens[index].kind == "name" and text_at(tokens, index - 1) not in (".", "->")


def free_names(text: str) -> list[str]:
    tokens = tokenize(text)
    return [token.text for index, token in enumerate(tokens) if is_free_name(tokens, index)]


def callees(tokens: Sequence[Token]) -> Iterator[str]:
    for index, token in enumerate(tokens):
        if token.kind == "name":
            after = after_angles(tokens, index + 1) if text_at(tokens, index + 1) == "<" else index + 1
            if text_at(tokens, after) == "(" and text_at(tokens, after - 1) != "<":
                yield token.text


def split_arguments(tokens: Sequence[Token]) -> list[Sequence[Token]]:
    """At the commas outside brackets."""
    pieces, start, index = [], 0, 0
    while index < len(tokens):
        if tokens[index].text == ",":
            pieces.append(tokens[start:index])
            start = index + 1
        index = after_group(tokens, index) if tokens[index].text in ("(", "[", "{") else index + 1
    return [piece for piece in (*pieces, tokens[start:]) if piece]


def operator_of(node: Node) -> str:
    operator = node.child_by_field_name("operator")
    return operator.type if operator else ""


def unwrapped(node: Node) -> Node:
    while node.type in ("parenthesized_expression", "condition_clause") and len(code_children(node)) == 1:
        node = code_children(node)[0]
    return node


def precedence(text: str) -> int:
    if len(tokenize(text)) == 1:
        return _TIGHTEST
    node = parse_expression(text)
    if node.type == "binary_expression":
        return _PRECEDENCE.get(operator_of(node), 0)
    if node.type in _POSTFIX:
        return _TIGHTEST
    return 0 if node.type in ("conditional_expression", "comma_expression", "assignment_expression") else _PREFIX


def operand(text: str, before: str = "", after: str = "") -> str:
    """The expression, in parentheses if the tokens on either side would otherwise bind into it."""
    left = _PREFIX - 1 if before in (")", "!", "~") else _PRECEDENCE.get(before, -1)
    right = _TIGHTEST if after in (".", "->", "[") else _PRECEDENCE.get(after, 1 if after == "?" else 0)
    own = precedence(text)
    return text if own > left and own >= right and not (before == "-" and text.startswith("-")) else f"({text})"


def substituted(text: str, values: Mapping[str, str]) -> str:
    """With expressions in place of free names, or of members written as `block.x`. The rest keeps its spelling."""
    data, tokens = encode(text), tokenize(text)
    pieces, position = [], 0
    for index, token in enumerate(tokens):
        member = "".join(each.text for each in tokens[index : index + 3])
        key, last = (member, index + 2) if member in values and index + 2 < len(tokens) else (token.text, index)
        if key in values and is_free_name(tokens, index) and text_at(tokens, index - 1) != "::":
            value = operand(values[key], text_at(tokens, index - 1), text_at(tokens, last + 1))
            pieces += [decode(data[position : token.start]), value]
            position = tokens[last].end
    return "".join(pieces) + decode(data[position:])


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))
