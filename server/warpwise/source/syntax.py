"""Small helpers for tree-sitter's syntax trees."""

from collections.abc import Iterator
from functools import cache

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser, Point, Range

from warpwise.domain.errors import InputError
from warpwise.source.text import decode, encode
from warpwise.source.tokens import Token, after_angles, spell, tokenize

_NAMES = frozenset({"identifier", "field_identifier", "type_identifier", "operator_name", "destructor_name"})
_SCALAR_TYPES = frozenset({
    "bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double", "half", "uint", "ushort", "ulong",
})  # fmt: skip


@cache
def _language() -> Language:
    return Language(tree_sitter_cuda.language())


def parse(data: bytes) -> Node:
    return Parser(_language()).parse(data).root_node


def parse_range(data: bytes, start: int, end: int) -> Node:
    """Of one part of the data, with the offsets that it has in the whole."""
    part = Range(Point(0, start), Point(0, end), start, end)
    return Parser(_language(), included_ranges=[part]).parse(data).root_node


def parse_expression(text: str) -> Node:
    """Raises InputError unless the text is exactly one expression."""
    tokens = tokenize(text)
    # After `0,` nothing can be read as a declaration.
    prefix = b"auto _ = (0, "
    data = prefix + encode(spell(_without_false_casts(tokens)))
    root = parse(data + b");")
    pair = next(descendants(root, "comma_expression"), None)
    expression = pair.child_by_field_name("right") if pair else None
    if root.has_error or expression is None or expression.byte_range != (len(prefix), len(data)):
        raise InputError(f"'{text}' is not an expression")
    return expression


def _without_false_casts(tokens: list[Token]) -> list[Token]:
    """Macros leave `(n) - 1` behind, which the grammar would read as a cast of `-1`."""
    dropped: set[int] = set()
    for index, token in enumerate(tokens[1:-2], 1):
        is_value = token.kind == "name" and token.text not in _SCALAR_TYPES and not token.text.endswith("_t")
        is_call = index > 1 and (tokens[index - 2].kind == "name" or _closes_template(tokens, index - 2))
        is_enclosed = (tokens[index - 1].text, tokens[index + 1].text) == ("(", ")")
        if is_value and is_enclosed and not is_call and tokens[index + 2].text in ("+", "-", "*", "&"):
            dropped |= {index - 1, index + 1}
    return [token for index, token in enumerate(tokens) if index not in dropped]


def _closes_template(tokens: list[Token], index: int) -> bool:
    openings = (before for before in range(index) if tokens[before].text == "<")
    return tokens[index].text.endswith(">") and any(after_angles(tokens, each) == index + 1 for each in openings)


def node_text(node: Node) -> str:
    """As parsed. For a node of a file, `SourceFile.text_of` gives what the user wrote."""
    return decode(node.text or b"")


def line_of(node: Node) -> int:
    return node.start_point[0] + 1


def walk(node: Node) -> Iterator[Node]:
    """The node and all the named nodes under it, in source order."""
    pending = [node]
    while pending:
        current = pending.pop()
        yield current
        pending += reversed(current.named_children)


def descendants(node: Node, *types: str) -> Iterator[Node]:
    return (each for each in walk(node) if each.type in types)


def ancestors(node: Node) -> Iterator[Node]:
    parent = node.parent
    while parent is not None:
        yield parent
        parent = parent.parent


def enclosing(node: Node, *types: str) -> Node | None:
    return next((each for each in ancestors(node) if each.type in types), None)


def code_children(node: Node) -> list[Node]:
    """The named children without the comments."""
    return [child for child in node.named_children if child.type != "comment"]


def declarator_name(node: Node | None) -> Node | None:
    """The identifier that a declaration or declarator introduces: the `p` of `float* const p[4] = {}`."""
    while node is not None and node.type not in _NAMES:
        if node.type in ("reference_declarator", "parenthesized_declarator", "variadic_declarator"):
            node = next(reversed(code_children(node)), None)
        else:
            node = node.child_by_field_name("declarator") or node.child_by_field_name("name")
    return node
