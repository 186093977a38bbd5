"""Walking a tree, and rebuilding it with every untouched node kept as it is."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, TypeAlias, TypeVar, cast

from warpwise.ir.nodes import AnyNode, Body, Declare, Expr, Loop, Name, Node, RawExpr, RawStmt, Stmt, as_written
from warpwise.source.tokens import text_at, tokenize

Tree: TypeAlias = Node | Sequence[Node]
SameTree = TypeVar("SameTree", bound=Node | tuple[Node, ...])
AnyStmt = TypeVar("AnyStmt", bound=Stmt)
Change: TypeAlias = Callable[[Any], Node | Sequence[Stmt] | None]
"""Gives a node's replacement, or None to keep it. A statement may become several, or none."""

_PARTS: dict[type[Node], tuple[str, ...]] = {}


def _parts(node: Node) -> tuple[str, ...]:
    if type(node) not in _PARTS:
        _PARTS[type(node)] = tuple(each.name for each in fields(node) if each.compare)
    return _PARTS[type(node)]


def children(node: Node) -> Iterator[Node]:
    for name in _parts(node):
        part = getattr(node, name)
        if isinstance(part, Node):
            yield part
        elif isinstance(part, tuple):
            yield from part


def walk(tree: Tree) -> Iterator[Node]:
    """Each node before its children."""
    for node in (tree,) if isinstance(tree, Node) else tree:
        yield node
        yield from _descendants(node)


def _descendants(node: Node) -> tuple[Node, ...]:
    """Kept on the node, which never changes, since the analyses walk the same trees again and again."""
    if node.descendants is None:
        object.__setattr__(node, "descendants", tuple(walk(tuple(children(node)))))
    return node.descendants or ()


def find(tree: Tree, kind: type[AnyNode]) -> Iterator[AnyNode]:
    return (node for node in walk(tree) if isinstance(node, kind))


def holds(tree: Tree, node: Node) -> bool:
    """This very node, not an equal one."""
    return any(each is node for each in walk(tree))


def names(tree: Tree) -> set[str]:
    """All that it mentions, but for the names in declarations."""
    found = set()
    for node in walk(tree):
        if isinstance(node, Name):
            found.add(node.text)
            if "<" in node.text:
                found |= names_in_text(node.text)
        elif isinstance(node, RawExpr | RawStmt):
            found |= names_in_text(node.text)
    return found


def names_in_text(text: str) -> set[str]:
    tokens = tokenize(text)
    found = set()
    for index, token in enumerate(tokens):
        if token.text in ("threadIdx", "blockIdx", "blockDim", "gridDim"):
            axes = text_at(tokens, index + 2) if text_at(tokens, index + 1) == "." else "xyz"
            found |= {f"{token.text}.{axis}" for axis in axes}
        elif token.kind == "name" and text_at(tokens, index - 1) not in (".", "->"):
            found.add(token.text)
    return found


def declared(tree: Tree) -> set[str]:
    return {each.name for each in find(tree, Declare)} | {each.counter for each in find(tree, Loop)}


def mapped(tree: SameTree, change: Change) -> SameTree:
    """From the leaves up: `change` sees each node with its children already changed."""

    def visit(node: Node) -> Node | Sequence[Stmt]:
        rebuilt = _with_children(node, visit)
        result = change(rebuilt)
        return rebuilt if result is None else result

    return _applied(tree, visit)


def rewritten(tree: SameTree, change: Change) -> SameTree:
    """From the root down: `change` sees each node as it was, and what it gives is not looked into."""

    def visit(node: Node) -> Node | Sequence[Stmt]:
        result = change(node)
        return _with_children(node, visit) if result is None else result

    return _applied(tree, visit)


def replaced(tree: SameTree, *pairs: tuple[Node, Node | Sequence[Stmt]]) -> SameTree:
    """Each pair holds a node of the tree, and what takes its place. Equal nodes elsewhere stay."""
    new = {id(old): other for old, other in pairs}
    return rewritten(tree, lambda node: new.get(id(node)))


def substituted(tree: SameTree, values: Mapping[str, Expr]) -> SameTree:
    """Raw text is not looked into. Where it names one of these, see `is_named_in_raw_text` first."""
    return rewritten(tree, lambda node: values.get(node.text) if isinstance(node, Name) else None)


def is_named_in_raw_text(tree: Tree, wanted: set[str]) -> bool:
    return any(names(node) & wanted for node in walk(tree) if isinstance(node, RawExpr | RawStmt))


def renamed(tree: SameTree, new: Mapping[str, str]) -> SameTree:
    """Declarations and loop counters too."""

    def change(node: Node) -> Node | None:
        if isinstance(node, Name) and node.text in new:
            return Name(new[node.text])
        if isinstance(node, Declare) and node.name in new:
            return replace(node, name=new[node.name])
        return replace(node, counter=new[node.counter]) if isinstance(node, Loop) and node.counter in new else None

    return mapped(tree, change)


def laid_out(statement: AnyStmt, **changes: Any) -> AnyStmt:
    """With other fields in its `Layout`. Its spelling stays."""
    return as_written(replace(statement, layout=replace(statement.layout, **changes)), statement.written)


def commented(statement: AnyStmt, *lines: str) -> AnyStmt:
    """With more lines above it: `// ...`, or an empty one."""
    return laid_out(statement, comments=(*statement.layout.comments, *lines))


def with_comments_of(old: Body, new: Body) -> Body:
    """Those that no longer stand anywhere go to the top."""
    kept = set(_comments(new))
    lost = [line for line in _comments(old) if line not in kept]
    return (laid_out(new[0], comments=(*lost, *new[0].layout.comments)), *new[1:]) if lost and new else new


def _comments(tree: Tree) -> Iterator[str]:
    for layout in (each.layout for each in find(tree, Stmt)):
        yield from filter(None, (*layout.comments, layout.beside.strip(), *layout.below))


def _applied(tree: SameTree, visit: Change) -> SameTree:
    return cast(SameTree, visit(tree) if isinstance(tree, Node) else _sequence(tree, visit))


def _with_children(node: Node, visit: Change) -> Node:
    changes: dict[str, Any] = {}
    for name in _parts(node):
        part = getattr(node, name)
        if isinstance(part, Node | tuple) and (new := _applied(part, visit)) is not part:
            changes[name] = new
    return replace(node, **changes) if changes else node


def _sequence(nodes: tuple[Node, ...], visit: Change) -> tuple[Node, ...]:
    result: list[Node] = []
    orphans: tuple[str, ...] = ()
    for node in nodes:
        new = visit(node)
        if not isinstance(node, Stmt):
            result.append(cast(Node, new))
            continue
        statements = cast(Body, (new,) if isinstance(new, Node) else tuple(new or ()))
        if not (len(statements) == 1 and statements[0] is node):
            orphans += _lost_comments(node, statements)
        if statements and orphans:
            statements = (laid_out(statements[0], comments=(*orphans, *statements[0].layout.comments)), *statements[1:])
            orphans = ()
        result += statements
    if any(orphans) and result and isinstance(last := result[-1], Stmt):
        result[-1] = laid_out(last, below=(*last.layout.below, *orphans))
    is_same = len(result) == len(nodes) and all(new is old for new, old in zip(result, nodes, strict=True))
    return nodes if is_same else tuple(result)


def _lost_comments(old: Stmt, new: Body) -> tuple[str, ...]:
    """A statement's comments outlive it."""
    own = (*old.layout.comments, *filter(None, [old.layout.beside.strip()]), *old.layout.below)
    if not own:
        return ()
    kept = set(_comments(new))
    lost = tuple(line for line in own if line not in kept)
    keeps_its_gap = bool(new) and "" in new[0].layout.comments
    return lost if any(lost) or not keeps_its_gap else ()
