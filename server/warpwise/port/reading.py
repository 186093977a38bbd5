"""Reads a host function into the IR, with the macros that hide its meaning expanded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from tree_sitter import Node as Syntax

from warpwise.domain.errors import InputError, UnsupportedError
from warpwise.ir.expressions import ExpressionReader
from warpwise.ir.jumps import always_jumps, exits
from warpwise.ir.nodes import (
    ONE,
    TRUE,
    ZERO,
    Assign,
    Binary,
    Block,
    Body,
    Call,
    Declare,
    Expr,
    Function,
    If,
    Index,
    Jump,
    Name,
    RawExpr,
    While,
)
from warpwise.ir.statements import StatementReader
from warpwise.ir.tree import find, substituted
from warpwise.ir.types import SIZE, read_type
from warpwise.port.containers import container_of, method
from warpwise.port.declining import DeclinedError
from warpwise.port.locating import Located
from warpwise.rewrites.variables import code_of
from warpwise.rewrites.vocabulary import Vocabulary
from warpwise.source.file import SourceFile
from warpwise.source.heads import outer_tokens
from warpwise.source.launch_tokens import split_list
from warpwise.source.macros import Expander, Macro
from warpwise.source.masking import blank
from warpwise.source.syntax import code_children, line_of, parse, walk
from warpwise.source.text import encode
from warpwise.source.tokens import Token, after_angles, after_group, spell, text_at, tokenize

CONSTRUCTED = "$constructed"
"""The value of a local container is a call of this, with the constructor's arguments."""
_DROPPED = frozenset({"restrict", "__restrict", "__restrict__", "register"})
_SPECIFIERS = frozenset({"static", "inline", "extern", '"C"', "constexpr", "__inline", "__inline__"})


@dataclass(frozen=True)
class Signature:
    """With macros expanded, but for constants and types."""

    result: Sequence[Token]
    parameters: Sequence[Sequence[Token]]
    """Without default arguments."""
    trailer: Sequence[Token]


class Reader:
    """What it learns of the file's constants, types and variables is in `vocabulary`."""

    def __init__(self, source: SourceFile) -> None:
        self.source, self.code = source, code_of(source)
        self.vocabulary = Vocabulary(())
        self.expressions = ExpressionReader(self.vocabulary.is_type, keeps_spelling=False)

    def function(self, located: Located) -> Function:
        reached = self.code.reach([*located.head, *located.body])
        self.vocabulary.learn(self.code, (each for each in reached if each.kind in ("type", "variable")))
        signature = self.signature(located)
        parameters = tuple(self._parameter(each, located, at) for at, each in enumerate(signature.parameters))
        is_trailing = text_at(signature.trailer, 0) == "->"
        result = read_type(spell(signature.trailer[1:] if is_trailing else signature.result))
        return Function(located.name, result, parameters, self._body(located), (located.path, located.body[0].start))

    def signature(self, located: Located) -> Signature:
        tokens = Expander(self._hidden(located)).expand(located.head)
        outer = list(outer_tokens(tokens))
        name = next((at for at in outer if tokens[at].text == located.name and text_at(tokens, at + 1) == "("), None)
        if name is None:
            raise DeclinedError(f"the signature of {located.name} cannot be read", located.path, located.line)
        end = after_group(tokens, name + 1)
        first = after_angles(tokens, 1) if tokens[0].text == "template" else 0
        first = next(at for at in outer if at >= first and tokens[at].text not in _SPECIFIERS)
        result = [each for each in tokens[first:name] if each.text not in _SPECIFIERS]
        parameters = [_without_default(each) for each in split_list(tokens[name + 2 : end - 1])]
        return Signature(result, [each for each in parameters if spell(each) != "void"], tokens[end:])

    def _hidden(self, located: Located) -> dict[str, Macro]:
        """The macros to expand: all but those that name a number or a type."""
        home = self.source.view_of(located.path) or self.source
        at = located.body[0].start
        macros, reader = home.macros_at(at), self.vocabulary.reader(code_of(home), at)
        used = self.code.words_reached([*located.head, *located.body]) & macros.keys()

        def is_kept(name: str) -> bool:
            if macros[name].parameters is not None or reader.expand(name) != name:
                return False
            return not any(find(self.vocabulary.constants.get(name, ZERO), Call))

        return {name: macros[name] for name in sorted(used) if not is_kept(name)}

    def _parameter(self, tokens: Sequence[Token], located: Located, position: int) -> Declare:
        words = [each for each in tokens if each.text not in _DROPPED]
        opening = next((at for at in outer_tokens(words) if words[at].text in "(["), len(words))
        extents: list[Expr] = []
        before, rest = words[:opening], words[opening:]
        if text_at(rest, 0) == "(":
            end = after_group(rest, 0)
            if text_at(rest, end) != "[":
                raise DeclinedError("it takes a pointer to a function", located.path, tokens[0].line)
            extents += [RawExpr("")] * (rest[1].text == "*")
            before, rest = [*before, rest[end - 2]], rest[end:]
        while text_at(rest, 0) == "[":
            end = after_group(rest, 0)
            inside = [each for each in rest[1 : end - 1] if each.text not in ("static", "const")]
            extents.append(self.expressions.read(spell(inside)) if inside else RawExpr(""))
            rest = rest[end:]
        is_named = len(before) > 1 and before[-1].kind == "name" and not self.vocabulary.is_type(before[-1].text)
        name = before[-1].text if is_named else f"unnamed{position + 1}"
        return Declare(read_type(spell(before[: len(before) - is_named])), name, None, tuple(extents))

    def _body(self, located: Located) -> Body:
        data = b"void f()" + b"\n" * (located.body[0].line - 1) + self._expanded_body(located)
        root = parse(data)
        if error := next((each for each in walk(root) if each.is_error or each.is_missing), None):
            raise InputError(f"syntax error in {located.name}", located.path, line_of(error))
        body = root.children[0].child_by_field_name("body")
        if root.has_error or body is None:
            raise InputError(f"syntax error in {located.name}", located.path, located.line)
        if jump := next((each for each in located.body if each.text == "goto"), None):
            raise DeclinedError("it uses `goto`", located.path, jump.line)
        try:
            return _SerialReader(data, self.expressions).body(body)
        except UnsupportedError as unreadable:
            raise DeclinedError(unreadable.message, located.path, located.line) from None

    def _expanded_body(self, located: Located) -> bytes:
        """Each token stays on its line."""
        record = self.source.unit.files[located.path]
        start, end = located.body[0].start, located.body[-1].end
        data = bytearray(record.data)
        for directive, _ in record.directives:
            if start < directive.start < end and directive.text.lstrip("# ").startswith(("define", "undef", "include")):
                raise DeclinedError(f"`{directive.text}` stands inside the function", located.path, directive.line)
        for first, last in (*record.inactive, *((each.start, each.end) for each, _ in record.directives)):
            blank(data, first, last)
        tokens = located.body
        changes = [(each.start, each.end, "") for each in tokens if each.text in _DROPPED]
        for use in Expander(self._hidden(located)).invocations(tokens):
            kept = (each for each in use.tokens if each.text not in _DROPPED)
            changes.append((tokens[use.start].start, tokens[use.end - 1].end, f" {spell(kept)} "))
        for first, last, text in sorted(changes, reverse=True):
            size = len(data)
            data[first:last] = encode(text) + b"\n" * data.count(b"\n", first, last)
            end += len(data) - size
        return bytes(data[start:end])


def _without_default(tokens: Sequence[Token]) -> Sequence[Token]:
    return tokens[: next((at for at in outer_tokens(tokens) if tokens[at].text == "="), len(tokens))]


@dataclass(frozen=True)
class _SerialReader(StatementReader):
    """Also reads what only host code has: containers, and loops over them."""

    def _understood(self, syntax: Syntax) -> Body:
        if syntax.type == "for_range_loop":
            return self._range_loop(syntax)
        if syntax.type == "switch_statement":
            return self._switch(syntax)
        if syntax.type == "declaration" and (containers := tuple(self._containers(syntax))):
            return containers
        return super()._understood(syntax)

    def _switch(self, syntax: Syntax) -> Body:
        """As a chain of `if`s, unless a case runs on into the next or is left from the middle."""
        subject, block = map(syntax.child_by_field_name, ("condition", "body"))
        if not (subject and block) or any(each.text in ("++", "--", "=") for each in tokenize(self._of(subject))):
            return ()
        cases, labels = code_children(block), list[Expr]()
        branches: list[tuple[list[Expr], Body]] = []
        for case in cases:
            label = case.child_by_field_name("value")
            parts = [each for each in code_children(case) if each != label]
            labels.append(Binary("==", *map(self.expressions.read, map(self._of, (subject, label)))) if label else TRUE)
            body = self._sequence(parts, parts[0].start_byte, parts[-1].end_byte) if parts else ()
            body = (*body[0].body, *body[1:]) if body and isinstance(body[0], Block) else body
            rest = body[:-1] if body[-1:] == (Jump("break"),) else body
            runs_on = body and not always_jumps(body) and case != cases[-1]
            if case.type != "case_statement" or runs_on or Jump("break") in exits(rest):
                return ()
            if body:
                branches, labels = [*branches, (labels, rest)], []
        chain: Body = next((body for tests, body in branches if TRUE in tests), ())
        for tests, body in reversed([each for each in branches if TRUE not in each[0]]):
            chain = (If(reduce(partial(Binary, "||"), tests), body, chain),)
        return () if labels else chain

    def _containers(self, syntax: Syntax) -> Iterator[Declare]:
        tokens = tokenize(self._of(syntax))[:-1]
        opening = next((at for at, each in enumerate(tokens) if each.text in ("<", "=", "(")), 0)
        end = after_angles(tokens, opening) if text_at(tokens, opening) == "<" else 0
        type = read_type(spell(tokens[:end]))
        if not container_of(type) or text_at(tokens, end) in ("&", "*", "::"):
            return
        for name, *rest in split_list(tokens[end:]):
            if text_at(rest, 0) == "(":
                arguments = tuple(self.expressions.read(spell(each)) for each in split_list(rest[1:-1]))
            else:
                given = rest[1:] if text_at(rest, 0) == "=" else rest
                arguments = (self.expressions.read(spell(given)),) if given else ()
            yield Declare(type, name.text, Call(Name(CONSTRUCTED), arguments))

    def _range_loop(self, syntax: Syntax) -> Body:
        declarator, over, inner = map(syntax.child_by_field_name, ("declarator", "right", "body"))
        if not (declarator and over and inner) or syntax.child_by_field_name("initializer"):
            return ()
        *marks, name = tokenize(self._text(code_children(syntax)[0].start_byte, declarator.end_byte))
        if name.kind != "name":
            return ()
        closing = next(each for each in reversed(syntax.children) if each.type == ")")
        body, layout = self._inner(inner, closing.end_byte)
        words = {each.text for each in tokenize(self._of(syntax))}
        counter = Name(next(each for each in ("i", "j", "k", *map("i{}".format, range(2, 99))) if each not in words))
        type, container = read_type(spell(marks)), self.expressions.read(self._of(over))
        element = Index(container, counter)
        if type.is_reference and type.base == "auto":
            body = substituted(body, {name.text: element})
        else:
            body = (
                Declare(type if not type.is_const else replace(type, is_reference=False), name.text, element),
                *body,
            )
        test = Binary("<", counter, method(container, "size"))
        first = Declare(SIZE, counter.text, ZERO)
        return (While(test, body, (first,), (Assign("+=", counter, ONE),), layout=replace(layout, shape="braces")),)
