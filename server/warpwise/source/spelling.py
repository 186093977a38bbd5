"""Spells out, as plain launches, those that hide in macros, wrappers and calls of the runtime.

The host function that holds one is copied with `kernel<<<...>>>(...)` in its place, so that the conditions and locals
around it are kept. The copies are parsed as if they came after the end of the file.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile, pairwise

from warpwise.source.declarations import Declaration
from warpwise.source.heads import ATTRIBUTES
from warpwise.source.kernels import LaunchSite, read_launches
from warpwise.source.launch_tokens import OPENING, SPELLED, joined_chevrons, made, plain_dimensions
from warpwise.source.macros import Expander, Macro
from warpwise.source.runtime_launches import RUNTIME_LAUNCHES, without_runtime_launches
from warpwise.source.syntax import parse_range
from warpwise.source.text import encode
from warpwise.source.tokens import Token, after_group, text_at, would_join
from warpwise.source.unit import Unit
from warpwise.source.wrappers import Wrapper, inlined, read_wrapper


class SpelledLaunches:
    """Those of one file of a unit."""

    def __init__(self, unit: Unit, path: str) -> None:
        self._unit = unit
        self._path = path
        self._wrappers: dict[str, list[Wrapper]] = {}
        self._replaced: set[int] = set()
        self._data = bytearray(b" " * (len(unit.files[path].data) + 1))
        self._starts: list[int] = []
        self._tokens: list[Token] = []
        spans = [self._append(tokens) for tokens in self._functions()]
        data = bytes(self._data)
        self.sites = [site for span in spans for site in self._sites(data, span)]

    def origin(self, at_byte: int) -> Token:
        """What stands in the file for a byte of the copies."""
        return self._tokens[max(bisect_right(self._starts, at_byte) - 1, 0)]

    def replaces(self, site: LaunchSite) -> bool:
        """Whether the site is a macro's argument or a wrapper's own launch, which only their use gives a meaning."""
        return _opening_byte(site) in self._replaced

    def opening_of(self, site: LaunchSite) -> int:
        """The offset in the file of what stands for its `<<<`."""
        return _opening_byte(site) if site.is_written_out else self.origin(_opening_byte(site)).start

    def _functions(self) -> Iterator[list[Token]]:
        unit, seen = self._unit, set()
        for declaration in unit.declarations:
            if declaration.is_kernel or declaration.problem or not self._may_launch(declaration):
                continue
            first, end = unit.written_range(declaration.start, declaration.end)
            if (first, end) in seen:
                continue
            seen.add((first, end))
            written = list(dropwhile(lambda token: token.kind == "directive", self._expanded(first, end)))
            tokens = without_runtime_launches(inlined(written, self._wrappers))
            if wrapper := read_wrapper(tokens):
                self._wrappers.setdefault(wrapper.name, []).append(wrapper)
                own = (token for callee, token in pairwise(written) if callee.text in wrapper.launched)
                self._replaced.update(token.start for token in own if token.path == self._path)
            if tokens and tokens[0].path == self._path and any(token.kind == SPELLED for token in tokens):
                yield _in_namespace(plain_dimensions(tokens), declaration.namespace)

    def _may_launch(self, declaration: Declaration) -> bool:
        return self._has_launch(self._unit.expanded[declaration.start : declaration.end])

    def _has_launch(self, tokens: Sequence[Token]) -> bool:
        words = {token.text for token in tokens}
        if OPENING in words or not words.isdisjoint(RUNTIME_LAUNCHES) or not words.isdisjoint(self._wrappers):
            return True
        return "<<" in words and any(token.text == OPENING for token in joined_chevrons(tokens))

    def _expanded(self, first: int, end: int) -> list[Token]:
        """The written tokens, with only those macros expanded that hold a launch."""
        unit, tokens, index = self._unit, [], first
        while index < end:
            call = unit.invocations.get(index)
            written = unit.written[index : index + (call.end - call.start if call else 1)]
            tokens += self._expansion(written) if call and self._has_launch(call.tokens) else written
            index += len(written)
        return joined_chevrons(list(_without_attributes(tokens)))

    def _expansion(self, written: list[Token]) -> list[Token]:
        name = written[0]
        macros = self._unit.macros_at(name.path, name.start)
        # `#define N 1024` stays a name, so that the launch and the allocations go on sharing it.
        expander = Expander({key: macro for key, macro in macros.items() if not _is_number(macro)})
        if name.path == self._path:
            self._replaced.update(token.start for token in written)
        tokens = [
            token
            if token.path == name.path and name.start <= token.start < written[-1].end
            else name._replace(kind=token.kind, text=token.text, spaced=token.spaced)
            for token in joined_chevrons(expander.expand(written))
        ]
        return [token._replace(kind=SPELLED) if token.text == OPENING else token for token in tokens]

    def _append(self, tokens: Sequence[Token]) -> tuple[int, int]:
        start = len(self._data)
        for index, token in enumerate(tokens):
            if token.kind == "directive" and text_at(tokens, index - 1) not in (";", "{", "}"):
                continue
            self._data += b" " * (token.spaced or would_join(text_at(tokens, index - 1), token.text))
            self._starts.append(len(self._data))
            self._tokens.append(token)
            self._data += encode(f"\n{token.text}\n" if token.kind == "directive" else token.text)
        return start, len(self._data)

    def _sites(self, data: bytes, span: tuple[int, int]) -> Iterator[LaunchSite]:
        for site in read_launches(parse_range(data, *span), data):
            if self._tokens[bisect_left(self._starts, _opening_byte(site))].kind == SPELLED:
                line = self.origin(site.node.start_byte).line
                yield replace(site, statement=site.node, line=line, is_written_out=False)


def _opening_byte(site: LaunchSite) -> int:
    return next(child.start_byte for child in site.node.children if child.type == "kernel_call_syntax")


def _is_number(macro: Macro) -> bool:
    kinds = {token.kind for token in macro.body}
    return macro.parameters is None and "number" in kinds and kinds <= {"number", "symbol"}


def _without_attributes(tokens: Sequence[Token]) -> Iterator[Token]:
    index = 0
    while index < len(tokens):
        if tokens[index].text in ATTRIBUTES and text_at(tokens, index + 1) == "(":
            index = after_group(tokens, index + 1)
            continue
        if tokens[index].text not in ("__device__", "__host__"):
            yield tokens[index]
        index += 1


def _in_namespace(tokens: list[Token], namespace: Sequence[str]) -> list[Token]:
    if not namespace:
        return tokens
    return [*made(f"namespace {'::'.join(namespace)} {{", tokens[0]), *tokens, *made("}", tokens[-1])]
