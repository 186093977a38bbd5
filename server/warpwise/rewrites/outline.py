"""A file's tokens and top-level definitions, and which of those a piece of code reaches."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

from tree_sitter import Node

from warpwise.ir.library import MATH_FUNCTIONS
from warpwise.rewrites.phrases import ASSIGNMENTS, CASTS, STEPS, callees, is_free_name
from warpwise.source.file import SourceFile
from warpwise.source.syntax import code_children, declarator_name, descendants, node_text
from warpwise.source.text import decode
from warpwise.source.tokens import Token, text_at, tokenize, tokenize_lines
from warpwise.workload.c_types import SCALARS

Span: TypeAlias = tuple[int, int]

QUERIES = frozenset({
    "size", "numel", "length", "rows", "cols", "width", "height", "stride", "data", "data_ptr", "get", "sizes", "dim",
    "scalar_type", "type", "dtype", "options", "device", "is_cuda", "is_contiguous", "contiguous", "empty",
})  # fmt: skip
_PURE = frozenset({
    *MATH_FUNCTIONS, *(f"{name}f" for name in MATH_FUNCTIONS), *SCALARS, *CASTS, *QUERIES,
    "min", "max", "abs", "sizeof", "dim3", "ceil_div", "__mul24", "__umul24", "__ldg", "return", "if", "while",
})  # fmt: skip
_NOT_LOCAL = (".", "->", "::", "*")
_CONTAINERS = ("namespace_definition", "linkage_specification", "declaration_list")
_TYPES = ("struct_specifier", "class_specifier", "union_specifier", "enum_specifier")


@dataclass(frozen=True, eq=False)
class Definition:
    name: str
    kind: Literal["macro", "function", "prototype", "variable", "type"]
    home: "Outline"
    span: Span
    node: Node | None
    """None for a macro."""

    @property
    def tokens(self) -> Sequence[Token]:
        return self.home.tokens_in(self.span)

    @property
    def text(self) -> str:
        return self.home.text(self.span)

    @property
    def is_kernel(self) -> bool:
        return self.kind != "macro" and any(token.text == "__global__" for token in self.tokens)


class Outline:
    """Mentions are found among all the tokens, so those in macros and in code for other builds count too."""

    def __init__(self, source: SourceFile) -> None:
        self.source = source
        self.lines, self.comments = tokenize_lines(source.data, source.path)
        self.tokens = [token for line in self.lines for token in line]
        self._starts = [token.start for token in self.tokens]
        self._mentions: dict[str, list[int]] = defaultdict(list)
        for index, token in enumerate(self.tokens):
            if is_free_name(self.tokens, index):
                self._mentions[token.text].append(index)

    def text(self, span: Span) -> str:
        return decode(self.source.data[span[0] : span[1]])

    def index_at(self, byte: int) -> int:
        """Of the first token from there on."""
        return bisect_left(self._starts, byte)

    def tokens_in(self, span: Span) -> Sequence[Token]:
        return self.tokens[self.index_at(span[0]) : self.index_at(span[1])]

    def mentions(self, name: str) -> list[int]:
        """The indices of the tokens."""
        return self._mentions.get(name, [])

    @cached_property
    def headers(self) -> list["Outline"]:
        return [Outline(header) for header in self.source.headers]

    @cached_property
    def own_definitions(self) -> list[Definition]:
        macros = [
            Definition(line[2].text, "macro", self, (line[0].start, line[-1].end), None)
            for line in self.lines
            if line[0].text == "#" and text_at(line, 1) == "define" and len(line) > 2
        ]
        return sorted((*macros, *self._declared_in(self.source.root)), key=lambda each: each.span)

    def definitions(self, name: str) -> list[Definition]:
        """In this file and in its headers."""
        return self._by_name.get(name, [])

    @property
    def defined_names(self) -> Iterable[str]:
        return self._by_name.keys()

    def reach(self, tokens: Sequence[Token]) -> list[Definition]:
        """Going by names alone, so it may hold too much but never too little."""
        reached: dict[Definition, None] = {}
        pending = [tokens]
        while pending:
            current = pending.pop()
            called = set(callees(current))
            for name in dict.fromkeys(token.text for token in current):
                for each in self.definitions(name):
                    is_used = each.kind not in ("function", "prototype") or name in called or _is_device(each)
                    if each not in reached and is_used and not each.is_kernel:
                        reached[each] = None
                        pending.append(each.tokens)
        return list(reached)

    def words_reached(self, tokens: Sequence[Token]) -> set[str]:
        return {token.text for part in (tokens, *(each.tokens for each in self.reach(tokens))) for token in part}

    def private_to(self, span: Span) -> list[Definition]:
        """The definitions in this file that the code reaches and that nothing else does."""
        private = [each for each in self.reach(self.tokens_in(span)) if each.home is self]
        while True:
            spans = [span, *(each.span for each in private)]
            kept = [each for each in private if not self.is_used_outside(each.name, spans)]
            if len(kept) == len(private):
                return kept
            private = kept

    def is_used_outside(self, name: str, spans: Iterable[Span]) -> bool:
        """The `#ifndef` that makes a macro a default is no use of it."""
        spans = list(spans)
        uses = (index for index in self.mentions(name) if not self.is_default_guard(index))
        outside = (not any(start <= self.tokens[index].start < end for start, end in spans) for index in uses)
        return any(outside) or any(header.mentions(name) for header in self.headers)

    def is_default_guard(self, index: int) -> bool:
        around = [text_at(self.tokens, index + offset) for offset in (-1, 1, 2, 3)]
        return around == ["ifndef", "#", "define", self.tokens[index].text]

    def has_effects(self, text: str, at: int) -> bool:
        """Whether evaluating it twice, or not at all, could differ from evaluating it once."""
        return self._has_effects(tokenize(self.source.expand(text, at)), frozenset())

    def _has_effects(self, tokens: Sequence[Token], entered: frozenset[str]) -> bool:
        if any(token.text in ASSIGNMENTS | STEPS or token.text in ("new", "delete", "asm") for token in tokens):
            return True
        for name in set(callees(tokens)) - entered:
            bodies = [each for each in self.definitions(name) if each.kind == "function"]
            if not bodies and name not in _PURE:
                return True
            for each in bodies:
                body = each.node.child_by_field_name("body") if each.node else None
                expanded = each.home.source.expand(each.home.text(body.byte_range), body.start_byte) if body else "="
                if self._has_effects(_without_local_updates(tokenize(expanded)), entered | {name}):
                    return True
        return False

    @cached_property
    def _by_name(self) -> dict[str, list[Definition]]:
        found = defaultdict(list)
        for outline in (self, *self.headers):
            for each in outline.own_definitions:
                found[each.name].append(each)
        return found

    def _declared_in(self, parent: Node) -> Iterator[Definition]:
        for outer in code_children(parent):
            if outer.type in _CONTAINERS:
                yield from self._declared_in(outer)
                continue
            node = code_children(outer)[-1] if outer.type == "template_declaration" else outer
            span = outer.start_byte, outer.end_byte
            if node.type in _TYPES and text_at(self.tokens, after := self.index_at(outer.end_byte)) == ";":
                span = outer.start_byte, self.tokens[after].end
            if node.type in (*_TYPES, "type_definition", "alias_declaration"):
                names = [*node.children_by_field_name("declarator"), *descendants(node, "enumerator"), node]
                found = dict.fromkeys(node_text(name) for each in names if (name := declarator_name(each)))
                yield from (Definition(name, "type", self, span, node) for name in found)
            elif node.type in ("function_definition", "declaration"):
                for declarator in node.children_by_field_name("declarator"):
                    if name := declarator_name(declarator):
                        yield Definition(node_text(name), _kind(node, declarator), self, span, node)


def _kind(node: Node, declarator: Node) -> Literal["function", "prototype", "variable"]:
    if node.type == "function_definition":
        return "function"
    return "prototype" if any(descendants(declarator, "function_declarator")) else "variable"


def _is_device(definition: Definition) -> bool:
    return any(token.text == "__device__" for token in definition.tokens)


def _without_local_updates(body: Sequence[Token]) -> list[Token]:
    """Less the operators that assign to the plain numbers which a function's body declares first of all."""
    own, start = set(), 1
    while text_at(body, start) in ("int", "unsigned", "long", "size_t") and text_at(body, start + 2) == "=":
        own.add(body[start + 1].text)
        start = next((at for at in range(start, len(body)) if body[at].text == ";"), len(body)) + 1
    return [
        token
        for at, token in enumerate(body)
        if not (token.text in ASSIGNMENTS and body[at - 1].text in own and body[at - 2].text not in _NOT_LOCAL)
    ]
