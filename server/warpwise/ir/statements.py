"""Reads statements into the tree, with the comments, blank lines and pragmas around them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tree_sitter import Node as Syntax

from warpwise.domain.errors import InputError, UnsupportedError
from warpwise.ir.expressions import ExpressionReader, as_effect
from warpwise.ir.nodes import (
    TRUE,
    Binary,
    Block,
    Body,
    Declare,
    Do,
    Expr,
    If,
    Jump,
    Layout,
    RawExpr,
    RawStmt,
    Stmt,
    While,
    as_written,
)
from warpwise.ir.tree import laid_out
from warpwise.ir.types import read_type
from warpwise.source.syntax import code_children, declarator_name, line_of, parse
from warpwise.source.text import decode, encode
from warpwise.source.tokens import after_group, spell, text_at, tokenize

_DIRECTIVES = ("preproc_call", "preproc_def", "preproc_function_def", "preproc_include")


def read_statements(text: str, expressions: ExpressionReader) -> Body:
    data = encode(f"void f() {{\n{text}\n}}")
    root = parse(data)
    body = root.children[0].child_by_field_name("body")
    if root.has_error or body is None:
        raise InputError(f"'{text}' is not a list of statements")
    return StatementReader(data, expressions).body(body)


@dataclass(frozen=True)
class StatementReader:
    data: bytes
    """As the user wrote it. The syntax tree may be of a masked copy."""
    expressions: ExpressionReader

    def body(self, block: Syntax) -> Body:
        """Raises UnsupportedError for a directive other than `#pragma`, and for `goto`."""
        parts = [each for each in code_children(block) if each.type not in _DIRECTIVES]
        return self._sequence(parts, block.start_byte + 1, block.end_byte - 1)

    def parameters(self, parameters: Syntax) -> Iterator[Declare]:
        for each in code_children(parameters):
            name = declarator_name(each.child_by_field_name("declarator"))
            is_array = name is not None and self._text(name.end_byte, each.end_byte).lstrip().startswith("[")
            type = read_type(self._text(each.start_byte, name.start_byte if name else each.end_byte) + "*" * is_array)
            if name or type.base != "void" or type.pointers:
                yield Declare(type, self._of(name) if name else "")

    def _text(self, start: int, end: int) -> str:
        return decode(self.data[start:end]).replace("\r\n", "\n")

    def _of(self, syntax: Syntax) -> str:
        return self._text(syntax.start_byte, syntax.end_byte)

    def _margin(self, at: int) -> str:
        line = self._text(self.data.rfind(b"\n", 0, at) + 1, at)
        return line[: len(line) - len(line.lstrip())]

    def _sequence(self, parts: Sequence[Syntax], start: int, end: int) -> Body:
        starts, ends = [*(each.start_byte for each in parts), end], [start, *(each.end_byte for each in parts)]
        gaps = [_Gap.of(self._text(a, b), self._margin(b)) for a, b in zip(ends, starts, strict=True)]
        result: list[Stmt] = []
        for at, part in enumerate(parts):
            before, after = gaps[at], gaps[at + 1]
            opening = (before.beside.strip(),) if at == 0 and before.beside else ()
            *others, last = (laid_out(each, line=line_of(part)) for each in self._statements(part))
            below = tuple(each.strip() for each in after.comments if each) if part is parts[-1] else ()
            first, *rest = (*others, laid_out(last, beside=after.beside, below=below))
            layout = {"comments": (*opening, *before.comments), "pragmas": before.pragmas, "declared_with": tuple(rest)}
            first = laid_out(first, margin=self._margin(part.start_byte), **layout)
            result += (as_written(first, self._of(part) if self.expressions.keeps_spelling else None), *rest)
        return tuple(result)

    def _statements(self, syntax: Syntax) -> Body:
        try:
            return self._understood(syntax) or (self._raw(syntax),)
        except InputError:
            return (self._raw(syntax),)

    def _raw(self, syntax: Syntax) -> RawStmt:
        text = self._of(syntax)
        if any(each.text == "goto" for each in tokenize(self.expressions.expand(text))):
            raise UnsupportedError("a function with `goto` is not rewritten")
        expanded = self.expressions.expand(text)
        # Names that a macro hides must be seen by the analyses.
        return RawStmt(text if tokenize(expanded) == tokenize(text) else expanded)

    def _understood(self, syntax: Syntax) -> Body:
        parts = code_children(syntax)
        match syntax.type:
            case "declaration":
                return self.declarations(syntax)
            case "expression_statement" if parts:
                return (Do(self.expressions.effect(self._text(syntax.start_byte, syntax.end_byte - 1).rstrip())),)
            case "compound_statement":
                return (Block(self.body(syntax)),)
            case "return_statement":
                return (Jump("return", self.expressions.read(self._of(parts[0])) if parts else None),)
            case "break_statement":
                return (Jump("break"),)
            case "continue_statement":
                return (Jump("continue"),)
            case "if_statement" | "while_statement" | "for_statement":
                return self._controlled(syntax)
        return ()

    def _controlled(self, syntax: Syntax) -> Body:
        inner = syntax.child_by_field_name("consequence") or syntax.child_by_field_name("body")
        if inner is None:
            return ()
        head = [each for each in syntax.children if each.end_byte <= inner.start_byte and each.type != "comment"]
        body, layout = self._inner(inner, head[-1].end_byte)
        keyword = tokenize(self._text(syntax.start_byte, head[-1].end_byte))[0].text
        if keyword not in ("if", "while", "for"):
            return self._macro_loop(self._text(syntax.start_byte, head[-1].end_byte), body, layout)
        if keyword == "for":
            return self._for(syntax, body, layout)
        if len(head) != 2:
            return ()
        condition = self.expressions.read(self._of(head[1])[1:-1].strip())
        if keyword == "while":
            return (While(condition, body, layout=layout),)
        otherwise: Body = ()
        if alternative := syntax.child_by_field_name("alternative"):
            otherwise, _ = self._inner(code_children(alternative)[0], alternative.children[0].end_byte)
            between = _Gap.of(self._text(inner.end_byte, alternative.start_byte), "")
            if otherwise and (lines := tuple(filter(None, map(str.strip, (between.beside, *between.comments))))):
                otherwise = (laid_out(otherwise[0], comments=(*lines, *otherwise[0].layout.comments)), *otherwise[1:])
        return (If(condition, body, otherwise, layout=layout),)

    def _inner(self, syntax: Syntax, after: int) -> tuple[Body, Layout]:
        if syntax.type != "compound_statement":
            shape = Layout(shape="bare" if b"\n" in self.data[after : syntax.start_byte] else "inline")
            return self._sequence([syntax], after, syntax.end_byte), shape
        body = self.body(syntax)
        if body and (comment := self._text(after, syntax.start_byte).strip()):
            body = (laid_out(body[0], comments=(*comment.split("\n"), *body[0].layout.comments)), *body[1:])
        return body, Layout()

    def _for(self, syntax: Syntax, body: Body, layout: Layout) -> Body:
        first, test, update = map(syntax.child_by_field_name, ("initializer", "condition", "update"))
        setup: Body
        if first and first.type == "declaration":
            if not (setup := self.declarations(first)):
                return ()
        else:
            setup = tuple(map(Do, self._effects(first)))
        condition = self.expressions.read(self._of(test)) if test else TRUE
        return (While(condition, body, setup, self._effects(update), layout=layout),)

    def _effects(self, syntax: Syntax | None) -> tuple[Expr, ...]:
        return tuple(map(as_effect, _between_commas(self.expressions.read(self._of(syntax))))) if syntax else ()

    def _macro_loop(self, head: str, body: Body, layout: Layout) -> Body:
        match read_statements(f"{self.expressions.expand(head)} {{}}", self.expressions):
            case (While() as loop,):
                return (replace(loop, body=body, layout=layout),)
        return ()

    def declarations(self, syntax: Syntax) -> tuple[Declare, ...]:
        """Empty if one of them cannot be read."""
        declarators = syntax.children_by_field_name("declarator")
        specifiers = self._text(syntax.start_byte, declarators[0].start_byte) if declarators else ""
        found = [self._declaration(specifiers, each) for each in declarators]
        return tuple(filter(None, found)) if all(found) else ()

    def _declaration(self, specifiers: str, declarator: Syntax) -> Declare | None:
        name = declarator_name(declarator)
        if name is None or "(" in (marks := self._text(declarator.start_byte, name.start_byte)):
            return None
        type = read_type(self.expressions.expand(f"{specifiers} {marks}"))
        tokens = tokenize(self._text(name.end_byte, declarator.end_byte))
        extents: list[Expr] = []
        while text_at(tokens, 0) == "[":
            end = after_group(tokens, 0)
            extents.append(self.expressions.read(spell(tokens[1 : end - 1])) if end > 2 else RawExpr(""))
            tokens = tokens[end:]
        value = declarator.child_by_field_name("value")
        if tokens and (value is None or tokens[0].text not in ("=", "{")):
            is_conversion = type.scalar and tokens[0].text == "("
            return Declare(type, self._of(name), self.expressions.read(spell(tokens))) if is_conversion else None
        is_constructed = text_at(tokens, 0) == "{"
        text = self._of(value) if value else ""
        if type.scalar and not extents and text.startswith("{"):
            text = text[1:-1].strip() or "0"
        return Declare(
            type, self._of(name), self.expressions.read(text) if text else None, tuple(extents), is_constructed
        )


@dataclass(frozen=True)
class _Gap:
    """What stands between two statements."""

    beside: str
    comments: tuple[str, ...]
    pragmas: tuple[str, ...]

    @staticmethod
    def of(text: str, margin: str) -> "_Gap":
        first, *rest = text.split("\n")
        if "/*" in first and "*/" not in first:
            first, rest = "", [first.strip(), *rest]
        lines = [line.removeprefix(margin).rstrip() for line in rest]
        lines = lines[:-1] if lines and not lines[-1] else lines
        pragmas = tuple(line.strip() for line in lines if line.lstrip("# \t").startswith(("pragma ", "_Pragma")))
        comments = tuple(line for line in lines if line.strip() not in pragmas)
        if tokenize("\n".join((first, *comments))):
            raise UnsupportedError("a function with preprocessor directives inside is not rewritten")
        return _Gap(first.rstrip(), comments, pragmas)


def _between_commas(expr: Expr) -> Iterator[Expr]:
    if isinstance(expr, Binary) and expr.operator == ",":
        yield from (*_between_commas(expr.left), *_between_commas(expr.right))
    else:
        yield expr
