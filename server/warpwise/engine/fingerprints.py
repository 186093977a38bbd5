"""Which parts of a file each kernel's forecast can depend on, so that an edit elsewhere need not redo it.

It goes by names alone, and so may take in more than is needed, but never less.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

from tree_sitter import Node

from warpwise.engine.loading import outline, source_of
from warpwise.engine.reports import KernelOutline, Outline
from warpwise.engine.requests import Request
from warpwise.project.listing import recent_listing, root_of
from warpwise.project.scanning import content
from warpwise.project.summaries import summaries_of
from warpwise.source.file import SourceFile
from warpwise.source.syntax import declarator_name, parse
from warpwise.source.text import decode, encode

_WORD = re.compile(rb"[A-Za-z_]\w*|##")
_PASTING = b"##"
_DIRECTIVE = re.compile(rb"#\s*(?!pragma\s+unroll)\w")
_KERNEL_HEAD = re.compile(rb"^(?:template[^\n;{}]*\n)?[^\n;{}/#]*__global__[^;{}]*\{", re.MULTILINE)
_BRACE = re.compile(rb"[{}]")
_BROKEN_KERNEL = b"__global__"
_CONSTANT = frozenset({b"const", b"constexpr"})
_WRAPPERS = ("template_declaration", "linkage_specification", "namespace_definition", "declaration_list")


@dataclass(frozen=True, eq=False)
class _Part:
    """A function, or a stretch of what lies between functions."""

    name: bytes | None
    """None for what any kernel may depend on."""
    is_kernel: bool
    lines: range
    digest: bytes
    words: frozenset[bytes]


def fingerprinted_outline(request: Request) -> Outline:
    found, source = replace(outline(request, None), half_typed=_half_typed(request)), source_of(request)
    if not found.kernels:
        return found
    parts = list(_parts(source, {kernel.body_byte for kernel in found.kernels if kernel.path == source.path}))
    shared = {word for part in parts if part.name is None for word in part.words}
    shared.update(word for header in source.headers for word in _WORD.findall(header.data))
    # Whether a variable at file scope keeps its first value depends on every function that names it.
    variables = {name for file in (source, *source.headers) for name in _variables(file)}
    shared.update(part.name for part in parts if part.name and not part.is_kernel and variables & part.words)
    functions = [part for part in parts if part.name and not part.is_kernel]
    callers = {kernel: _with_callers(_own_parts(kernel, parts), functions) for kernel in found.kernels}
    names = {decode(part.name) for group in callers.values() for part in group if part.name} - {"main"}
    names.update((kernel.name.rpartition("::")[2] for kernel in found.kernels), source.external_constants)
    return replace(
        found,
        kernels=tuple(_fingerprinted(kernel, parts, group, shared) for kernel, group in callers.items()),
        linked_names=tuple(sorted(names)),
        lacks_index=_lacks_index(request),
    )


def _half_typed(request: Request) -> tuple[str, ...]:
    """Macros give sound code syntax errors too, so only those beyond the saved text's count."""
    pairs = (
        (path, encode(text), content(path)) for path, text in {**request.buffers, request.path: request.text}.items()
    )
    return tuple(path for path, typed, saved in pairs if typed != saved and _error_count(typed) > _error_count(saved))


@lru_cache(maxsize=16)
def _error_count(data: bytes) -> int:
    count, pending = 0, [parse(data)]
    while pending:
        node = pending.pop()
        count += node.is_error or node.is_missing
        pending += (child for child in node.children if child.has_error)
    return count


def _lacks_index(request: Request) -> bool:
    path = Path(request.path)
    if request.waits_for_index or not path.is_absolute():
        return False
    listing = recent_listing(root_of(request.path, request.workspace), str(path.parent), request.revision)
    return summaries_of(listing, waits=False) is None


def _own_parts(kernel: KernelOutline, parts: Sequence[_Part]) -> set[_Part]:
    name, lines = encode(kernel.name.rpartition("::")[2]), (kernel.lines[1], *kernel.launch_lines)
    return {part for part in parts if part.name and (part.name == name or any(line in part.lines for line in lines))}


def _fingerprinted(
    kernel: KernelOutline, parts: Sequence[_Part], callers: set[_Part], shared: set[bytes]
) -> KernelOutline:
    functions = [part for part in parts if part.name and not part.is_kernel]
    needed = _with_callees(callers, functions, shared)
    if _PASTING in shared or any(part.name in shared for part in callers):
        # A macro may call it, or make up a name, and then any function may lead to it.
        needed.update(functions)
    kept = [part for part in parts if part.name is None or part in needed]
    fingerprint = hashlib.sha256(b"".join(part.digest for part in kept)).hexdigest()
    return replace(kernel, fingerprint=fingerprint, anchors=tuple(part.lines.start for part in kept))


def _with_callers(start: set[_Part], functions: Sequence[_Part]) -> set[_Part]:
    found, fresh = set(start), start
    while fresh:
        names = {part.name for part in fresh}
        fresh = {part for part in functions if part not in found and not part.words.isdisjoint(names)}
        found |= fresh
    return found


def _with_callees(start: set[_Part], functions: Sequence[_Part], shared: set[bytes]) -> set[_Part]:
    found, words = set(start), shared.union(*(part.words for part in start))
    while fresh := {part for part in functions if part not in found and part.name in words}:
        found |= fresh
        words.update(*(part.words for part in fresh))
    return found


def _parts(source: SourceFile, kernel_bodies: set[int]) -> Iterator[_Part]:
    """The comments just above a function are part of it, since they may give a kernel's sizes."""
    data, done, line = source.data, 0, 1

    def take(end: int, name: bytes | None = None, is_kernel: bool = False) -> Iterator[_Part]:
        nonlocal done, line
        text, first = data[done:end], line
        done, line = end, line + text.count(b"\n")
        if code := text.strip():
            first += text.count(b"\n", 0, text.index(code))
            digest, words = hashlib.sha256(code).digest(), frozenset(_WORD.findall(code))
            yield _Part(name, is_kernel, range(first, first + code.count(b"\n") + 1), digest, words)

    for start, end, name, is_kernel in sorted(_functions(source, kernel_bodies)):
        text = data[start:end]
        # An operator is called without its name, and a directive or an open brace has its effect on all that follows.
        is_contained = _WORD.fullmatch(name) and not _DIRECTIVE.search(text) and text.count(b"{") == text.count(b"}")
        if is_contained and start >= done:
            yield from take(_start_with_comments(data, done, start))
            yield from take(end, name, is_kernel)
    yield from take(len(data))


def _functions(source: SourceFile, kernel_bodies: set[int]) -> Iterator[tuple[int, int, bytes, bool]]:
    """The start, the end and the name of each, and whether it is a kernel."""
    for function in _at_file_scope(source.root, "function_definition"):
        whole = function.parent if function.parent and function.parent.type == "template_declaration" else function
        if body := function.child_by_field_name("body"):
            yield whole.start_byte, whole.end_byte, _name(function, source.data), body.start_byte + 1 in kernel_bodies
    # A kernel with a syntax error may be missing from the tree, and typing in it should not outdate the others.
    for head in _KERNEL_HEAD.finditer(source.data) if source.syntax_error() else ():
        braces = list(_BRACE.finditer(source.data, head.end())) if head.end() not in kernel_bodies else []
        depths = accumulate(1 if brace[0] == b"{" else -1 for brace in braces)
        if end := next((brace.end() for brace, depth in zip(braces, depths, strict=True) if depth < 0), None):
            yield head.start(), end, _BROKEN_KERNEL, True


def _at_file_scope(node: Node, kind: str) -> Iterator[Node]:
    for child in node.children:
        if child.type == kind:
            yield child
        elif child.type in _WRAPPERS:
            yield from _at_file_scope(child, kind)


def _name(node: Node, data: bytes) -> bytes:
    name = declarator_name(node)
    return data[name.start_byte : name.end_byte].rpartition(b"::")[2] if name else b""


def _variables(source: SourceFile) -> Iterator[bytes]:
    for declaration in _at_file_scope(source.root, "declaration"):
        for declarator in declaration.children_by_field_name("declarator"):
            head = source.data[declaration.start_byte : declarator.end_byte].partition(b"=")[0]
            is_constant = b"*" not in head and not _CONSTANT.isdisjoint(_WORD.findall(head))
            if declarator.type != "function_declarator" and not is_constant:
                yield _name(declarator, source.data)


def _start_with_comments(data: bytes, earliest: int, start: int) -> int:
    *above, own_line = data[earliest:start].split(b"\n")
    if own_line.strip():
        return start
    start -= len(own_line)
    while above and above[-1].lstrip().startswith(b"//"):
        start -= len(above.pop()) + 1
    return start
