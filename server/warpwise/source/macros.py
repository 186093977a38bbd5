"""Macro definitions and their expansion."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import TypeAlias

from warpwise.domain.errors import InputError
from warpwise.source.tokens import Token, after_group, spell, text_at, tokenize

MAX_EXPANDED_TOKENS = 200_000
"""For one use of a macro."""
MAX_TOTAL_TOKENS = 2_000_000
MAX_NESTING = 100
_UNMARKED: frozenset[str] = frozenset()

_Marked: TypeAlias = tuple[Token, frozenset[str]]
"""A token with the macros that it came out of, which may not expand in it again."""


@dataclass(frozen=True)
class Macro:
    name: Token
    parameters: tuple[str, ...] | None
    """None for an object-like macro."""
    is_variadic: bool
    body: tuple[Token, ...]


@dataclass(frozen=True)
class Invocation:
    """A use of a macro in the text: tokens `start` to `end`, what they become, and every macro that took part."""

    start: int
    end: int
    tokens: tuple[Token, ...]
    macros: frozenset[str]


def parse_macro(tokens: Sequence[Token]) -> Macro:
    """From the tokens after `#define`."""
    if text_at(tokens, 1) != "(" or tokens[1].spaced:
        return Macro(tokens[0], None, False, tuple(tokens[1:]))
    end = after_group(tokens, 1)
    parameters = [token.text for token in tokens[2:end] if token.kind == "name"]
    is_variadic = tokens[end - 2].text == "..."
    if is_variadic and tokens[end - 3].kind != "name":
        parameters.append("__VA_ARGS__")
    return Macro(tokens[0], tuple(parameters), is_variadic, tuple(tokens[end:]))


class Expander:
    """Expands by the standard's rules, within one budget for all its calls."""

    def __init__(self, macros: Mapping[str, Macro]) -> None:
        self._macros = macros
        self._spent = 0
        self._limit = 0
        self._used: set[str] = set()
        self._site: Token | None = None

    def invocations(self, tokens: Sequence[Token]) -> list[Invocation]:
        found: list[Invocation] = []
        starts = [index for index, token in enumerate(tokens) if token.text in self._macros]
        pending = list(zip(reversed(tokens), repeat(_UNMARKED))) if starts else []
        for start in starts:
            if found and start < found[-1].end:
                continue
            del pending[len(tokens) - start :]
            self._site, self._used = tokens[start], set()
            self._limit = min(self._spent + MAX_EXPANDED_TOKENS, MAX_TOTAL_TOKENS)
            result = self._expand_next(pending, 0)
            while pending and pending[-1][1]:
                result += self._expand_next(pending, 0)
            end = len(tokens) - len(pending)
            found.append(Invocation(start, end, tuple(token for token, _ in result), frozenset(self._used)))
        return found

    def expand(self, tokens: Sequence[Token]) -> list[Token]:
        result: list[Token] = []
        position = 0
        for invocation in self.invocations(tokens):
            result += [*tokens[position : invocation.start], *invocation.tokens]
            position = invocation.end
        return [*result, *tokens[position:]]

    def _expand_next(self, pending: list[_Marked], depth: int) -> list[_Marked]:
        """Takes a token off the stack. Returns it if it is final, else puts back what replaces it."""
        token, hidden = pending.pop()
        macro = self._macros.get(token.text)
        if macro is None or token.text in hidden:
            return [(token, hidden)]
        self._used.add(token.text)
        arguments: dict[str, list[_Marked]] = {}
        if macro.parameters is not None:
            call = self._take_call(pending)
            if not call:
                return [(token, hidden)]
            arguments = _bind(macro, call[1:-1])
            hidden &= call[-1][1]
        hidden |= {token.text}
        replacement = self._substitute(macro, arguments, depth)
        self._spend(len(replacement) + 1, depth)
        _space(replacement, token)
        pending += [(part, marks | hidden if marks else hidden) for part, marks in reversed(replacement)]
        return []

    def _take_call(self, pending: list[_Marked]) -> list[_Marked]:
        """The parenthesised arguments on top of the stack, if they are all there."""
        if not pending or pending[-1][0].text != "(":
            return []
        depth = 0
        for index in reversed(range(len(pending))):
            depth += (pending[index][0].text == "(") - (pending[index][0].text == ")")
            if depth == 0:
                call = pending[index:][::-1]
                del pending[index:]
                return call
        self._spend(len(pending) // 10, 0)
        return []

    def _substitute(self, macro: Macro, arguments: Mapping[str, list[_Marked]], depth: int) -> list[_Marked]:
        result: list[_Marked] = []
        left_is_empty = False
        texts = [*(token.text for token in macro.body), ""]
        for index, token in enumerate(macro.body):
            before, after = texts[index - 1], texts[index + 1]
            if token.text == "##" or (token.text == "#" and after in arguments):
                continue
            if token.text not in arguments:
                part = [(token, _UNMARKED)]
            elif before == "#":
                part = [(_quote(arguments[token.text], token), frozenset())]
            elif "##" in (before, after):
                part = list(arguments[token.text])
            else:
                part = self._expand_all(arguments[token.text], depth + 1)
            _space(part, token)
            if before == "##" and result and not left_is_empty:
                self._paste(result, part)
            else:
                result += part
                left_is_empty = not part
        return result

    def _paste(self, result: list[_Marked], right: list[_Marked]) -> None:
        left = result[-1][0]
        if left.text == "," and not right:  # GNU's `, ## __VA_ARGS__`
            result.pop()
        elif right:
            self._spend(len(left.text) + len(right[0][0].text), 0)
            joined = tokenize(left.text + right[0][0].text)
            result[-1:] = [(left._replace(kind=part.kind, text=part.text), frozenset()) for part in joined]
            result += right[1:]

    def _expand_all(self, tokens: list[_Marked], depth: int) -> list[_Marked]:
        self._spend(len(tokens), depth)
        if not any(token.text in self._macros for token, _ in tokens):
            return list(tokens)
        pending = tokens[::-1]
        result = []
        while pending:
            result += self._expand_next(pending, depth)
        return result

    def _spend(self, tokens: int, depth: int) -> None:
        self._spent += tokens
        if self._spent > self._limit or depth > MAX_NESTING:
            assert self._site is not None
            limit = f"{MAX_EXPANDED_TOKENS:,} tokens and {MAX_NESTING} levels"
            limit = f"{MAX_TOTAL_TOKENS:,} tokens for all macros" if self._spent > MAX_TOTAL_TOKENS else limit
            message = f"macro {self._site.text} expands past the limit of {limit}"
            raise InputError(message, self._site.path or None, self._site.line)


def _space(part: list[_Marked], replaced: Token) -> None:
    if part and part[0][0].spaced != replaced.spaced:
        part[0] = (part[0][0]._replace(spaced=replaced.spaced), part[0][1])


def _bind(macro: Macro, tokens: Sequence[_Marked]) -> dict[str, list[_Marked]]:
    names = macro.parameters or ()
    values: list[list[_Marked]] = [[]]
    depth = 0
    for token, marks in tokens:
        depth += (token.text == "(") - (token.text == ")")
        if token.text == "," and depth == 0 and not (macro.is_variadic and len(values) == len(names)):
            values.append([])
        else:
            values[-1].append((token, marks))
    return {name: values[index] if index < len(values) else [] for index, name in enumerate(names)}


def _quote(argument: Sequence[_Marked], place: Token) -> Token:
    escaped = spell(token for token, _ in argument).replace("\\", "\\\\").replace('"', '\\"')
    return place._replace(kind="literal", text=f'"{escaped}"')
