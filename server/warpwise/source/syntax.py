"""Small helpers for tree-sitter's syntax trees."""

from collections.abc import Iterator
from functools import cache

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

from warpwise.domain.errors import InputError
from warpwise.source.text import decode, encode

_NAMES = frozenset({"identifier", "field_identifier", "type_identifier", "operator_name", "destructor_name"})


@cache
def _language() -> Language:
    return Language(tree_sitter_cuda.language())


def parse(data: bytes) -> Node:
    return Parser(_language()).parse(data).root_node


def parse_expression(text: str) -> Node:
    """Raises InputError unless the text is exactly one expression."""
    # After `0,` nothing can be read as a cast or a declaration.
    prefix = b"auto _ = (0, "
    data = encode(text.strip())
    root = parse(prefix + data + b"\n);")
    pair = next(descendants(root, "comma_expression"), None)
    expression = pair.child_by_field_name("right") if pair else None
    if (
        root.has_error
        or pair is None
        or expression is None
        or pair.end_byte < len(prefix + data.split(b"/")[0].strip())
    ):
        raise InputError(f"'{text}' is not an expression")
    return expression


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
