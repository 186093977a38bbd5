"""Small wrong edits to a CUDA file, found on its syntax tree."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tree_sitter import Node

from warpwise.source.file import SourceFile
from warpwise.source.syntax import ancestors, code_children, descendants, enclosing, line_of, node_text
from warpwise.source.text import decode, encode

Edit = tuple[Node, str]
"""A node, and the text that takes its place."""

_BARRIERS = ("__syncthreads", "__syncwarp")
_OFF_BY_ONE = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
_COORDINATES = ("threadIdx", "blockIdx")
_OTHER_AXIS = {"x": "y", "y": "x", "z": "y"}
_PLAIN = {"atomicAdd": "+=", "atomicSub": "-=", "atomicOr": "|=", "atomicAnd": "&="}
_NARROWER = {"double": "float", "float": "int", "int": "short", "unsigned": "unsigned short", "size_t": "short"}


@dataclass(frozen=True)
class Mutant:
    kind: str
    place: str
    """As `line:column`."""
    change: str
    text: str


def mutants_of(source: SourceFile) -> Iterator[Mutant]:
    for kind, find_edits in KINDS.items():
        for node, text in find_edits(source.root):
            data = source.data[: node.start_byte] + encode(text) + source.data[node.end_byte :]
            change = " ".join(f"{source.text_of(node)[:80]} -> {text or 'nothing'}".split())
            yield Mutant(kind, f"{line_of(node)}:{node.start_point[1] + 1}", change, decode(data))


def _dropped_barriers(root: Node) -> Iterator[Edit]:
    return ((call, "(void)0") for call in _calls(root) if _field_text(call, "function") in _BARRIERS)


def _off_by_one_bounds(root: Node) -> Iterator[Edit]:
    """In the conditions of loops and branches."""
    for statement in descendants(root, "for_statement", "while_statement", "if_statement"):
        condition = statement.child_by_field_name("condition")
        for comparison in descendants(condition, "binary_expression") if condition else ():
            if operator := _OFF_BY_ONE.get(_field_text(comparison, "operator")):
                yield comparison, f"{_field_text(comparison, 'left')} {operator} {_field_text(comparison, 'right')}"


def _swapped_indices(root: Node) -> Iterator[Edit]:
    """Another axis of a coordinate, `a[j][i]` for `a[i][j]`, and `j * n + i` for `i * n + j`."""
    for field in descendants(root, "field_expression"):
        if _field_text(field, "argument") in _COORDINATES:
            yield field, f"{_field_text(field, 'argument')}.{_OTHER_AXIS[_field_text(field, 'field')]}"
    for outer in descendants(root, "subscript_expression"):
        inner, index = code_children(outer)
        if inner.type == "subscript_expression":
            array, first = code_children(inner)
            yield outer, f"{node_text(array)}{node_text(index)}{node_text(first)}"
        total = code_children(index)[0]
        if _field_text(total, "operator") == "+" and _field_text(product := code_children(total)[0], "operator") == "*":
            row, pitch, column = (
                _field_text(product, "left"),
                _field_text(product, "right"),
                _field_text(total, "right"),
            )
            yield total, f"({column}) * {pitch} + {row}"


def _dropped_tails(root: Node) -> Iterator[Edit]:
    """A division that no longer rounds up, and a loop or branch that follows a loop and is left out."""
    for division in descendants(root, "binary_expression"):
        dividend = code_children(division)[0]
        if _field_text(division, "operator") != "/" or dividend.type != "parenthesized_expression":
            continue
        rounded = code_children(dividend)[0]
        if _field_text(rounded, "operator") == "-" and _field_text(rounded, "right") == "1":
            padded = code_children(rounded)[0]
            if _field_text(padded, "operator") == "+":
                yield dividend, f"({_field_text(padded, 'left')})"
    for loop in descendants(root, "for_statement", "while_statement"):
        following = loop.next_named_sibling
        if following and following.type in ("for_statement", "while_statement", "if_statement"):
            yield following, ";" + "\n" * node_text(following).count("\n")


def _plain_atomics(root: Node) -> Iterator[Edit]:
    for call in _calls(root):
        if operator := _PLAIN.get(_field_text(call, "function")):
            address, value = map(node_text, code_children(code_children(call)[-1]))
            yield call, f"(*({address}) {operator} {value})"


def _narrowed_types(root: Node) -> Iterator[Edit]:
    """Of the device code's scalar variables that are not read straight from a thread's own coordinates."""
    for declaration in descendants(root, "declaration"):
        type, declarator = declaration.child_by_field_name("type"), declaration.child_by_field_name("declarator")
        if type is None or declarator is None or node_text(type) not in _NARROWER or not _is_device_code(declaration):
            continue
        is_scalar = declarator.type == "init_declarator" and code_children(declarator)[0].type == "identifier"
        if is_scalar and (node_text(type) in ("float", "double") or _follows_the_grid(declarator)):
            yield type, _NARROWER[node_text(type)]


def _follows_the_grid(node: Node) -> bool:
    return any(node_text(name) in ("blockIdx", "gridDim") for name in descendants(node, "identifier"))


def _is_device_code(node: Node) -> bool:
    function = enclosing(node, "function_definition")
    is_constant = any(each.type == "template_parameter_list" for each in ancestors(node))
    return bool(
        function and not is_constant and {"__global__", "__device__"} & {each.type for each in function.children}
    )


def _calls(root: Node) -> Iterator[Node]:
    return descendants(root, "call_expression")


def _field_text(node: Node, field: str) -> str:
    child = node.child_by_field_name(field)
    return node_text(child) if child else ""


KINDS: dict[str, Callable[[Node], Iterator[Edit]]] = {
    "dropped_barrier": _dropped_barriers,
    "off_by_one": _off_by_one_bounds,
    "swapped_index": _swapped_indices,
    "dropped_tail": _dropped_tails,
    "plain_atomic": _plain_atomics,
    "narrowed_type": _narrowed_types,
}
