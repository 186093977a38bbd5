"""Replaces what the grammar cannot parse with text of the same length that it can."""

from collections.abc import Sequence

from warpwise.source.heads import ATTRIBUTES
from warpwise.source.text import encode
from warpwise.source.tokens import BOM, Token, after_group, spell, text_at
from warpwise.source.unit import FileRecord, Unit

_BLANKS = bytes(byte if byte in b"\r\n" else ord(" ") for byte in range(256))
_ASCII = bytes(byte if byte < 128 else ord("?") for byte in range(256))
_UNKNOWN_ATTRIBUTES = ATTRIBUTES - {"__attribute__", "__declspec", "alignas", "__launch_bounds__"}
_QUALIFIERS = frozenset({
    "__global__", "__device__", "__host__", "__shared__", "__constant__", "__managed__", "__forceinline__",
    "__noinline__", "__inline__", "__restrict__", "__restrict", "__grid_constant__", "inline", "static", "extern",
    '"C"', "const", "constexpr", "volatile",
})  # fmt: skip


def mask(unit: Unit, path: str) -> bytearray:
    record = unit.files[path]
    data = bytearray(record.data)
    if data.startswith(BOM):
        blank(data, 0, len(BOM))
    for token in record.comments:
        if not token.text.isascii():
            data[token.start : token.end] = data[token.start : token.end].translate(_ASCII).replace(b"?\\", b"??")
    for start, end in record.inactive:
        blank(data, start, end)
    _mask_directives(data, record)
    _mask_extensions(data, [token for token in unit.written if token.path == path and token.kind != "directive"])
    for start, invocation in unit.invocations.items():
        if unit.written[start].path == path:
            written = unit.written[start : start + invocation.end - invocation.start]
            _mask_macro(data, written, invocation.tokens, text_at(unit.written, start - 1))
            following = unit.written[start + len(written) : start + len(written) + 1]
            if _is_whole_statement(invocation.tokens, text_at(following, 0)):
                _end_statement(data, written[-1], following[0])
    _mask_scopes_of_macros(data, unit, path)
    return data


def _mask_scopes_of_macros(data: bytearray, unit: Unit, path: str) -> None:
    """A namespace that a macro opens or closes is left out of the tree. The declarations still know it."""
    for scope in {scope for each in unit.declarations for scope in each.scopes}:
        if scope.closing is None:
            continue
        opening = unit.written[slice(*unit.written_range(scope.start, scope.body))]
        closing = unit.written[slice(*unit.written_range(scope.closing, scope.closing + 1))]
        if opening[-1] != closing[-1] and (opening[-1].text, closing[-1].text) != ("{", "}"):
            for token in (*opening, *closing):
                if token.path == path and token.kind != "directive":
                    blank(data, token.start, token.end)


def _is_whole_statement(expansion: Sequence[Token], following: str) -> bool:
    last = text_at(expansion, len(expansion) - 1)
    is_block = last == "}" and expansion[0].text in ("{", "if", "for", "while", "switch")
    return following not in (";", "") and (last == ";" or (is_block and following not in ("else", "while", "catch")))


def _end_statement(data: bytearray, last: Token, following: Token) -> None:
    """A macro that needs no `;` after it would pass for the type of a declaration after it."""
    gap = data[last.end : following.start] if following.path == last.path else b""
    at = len(gap) - len(gap.lstrip(b"\r\n"))
    if following.kind == "name" and gap[at : at + 1] in (b" ", b"\t"):
        data[last.end + at] = ord(";")


def blank(data: bytearray, start: int, end: int) -> None:
    data[start:end] = data[start:end].translate(_BLANKS)


def _mask_directives(data: bytearray, record: FileRecord) -> None:
    """The grammar takes a directive only between statements, and none with a comment inside."""
    for directive, before in record.directives:
        written = data[directive.start : directive.end]
        if before not in ("", ";", "{", "}"):
            blank(data, directive.start, directive.end)
        elif b"/*" in written or b"//" in written:
            blank(data, directive.start, directive.end)
            if b"//" not in (text := encode(directive.text)) and b"\n" not in written[: len(text)]:
                data[directive.start : directive.start + len(text)] = text


def _mask_extensions(data: bytearray, tokens: Sequence[Token]) -> None:
    for index, token in enumerate(tokens):
        text = token.text
        if text in _UNKNOWN_ATTRIBUTES and text_at(tokens, index + 1) == "(":
            blank(data, token.start, tokens[after_group(tokens, index + 1) - 1].end)
        elif text == "__launch_bounds__" and text_at(tokens, index + 1) == "(":
            bounds = tokens[index : after_group(tokens, index + 1)]
            if sum(part.text == "," for part in bounds) > 1:
                blank(data, token.start, bounds[-1].end)
        elif text in ("__device__", "__host__") and _follows_captures(tokens, index):
            blank(data, token.start, token.end)
        elif text == "<<<":
            _mask_braced_dimensions(data, tokens, index + 1)


def _follows_captures(tokens: Sequence[Token], index: int) -> bool:
    before = index - 1 - (text_at(tokens, index - 1) in ("__device__", "__host__"))
    return text_at(tokens, before) == "]"


def _mask_braced_dimensions(data: bytearray, tokens: Sequence[Token], index: int) -> None:
    braces = []
    while text_at(tokens, index) not in (">>>", ";", "__global__", ""):
        end = after_group(tokens, index) if tokens[index].text in ("(", "{") else index + 1
        if tokens[index].text == "{":
            braces.append((tokens[index].start, tokens[end - 1].start))
        index = end
    if text_at(tokens, index) == ">>>":
        for opening, closing in braces:
            data[opening], data[closing] = b"()"


def _mask_macro(data: bytearray, written: Sequence[Token], expansion: Sequence[Token], before: str) -> None:
    name, end = written[0], written[-1].end
    # An empty `LOG(x)` stays in a body, where another build may fill it.
    if _is_qualifiers(expansion) and (expansion or len(written) == 1 or before in ("void", "__global__")):
        blank(data, name.start, end)
        words = encode(spell(expansion))
        if len(words) <= name.end - name.start and b"(" not in words:
            data[name.start : name.start + len(words)] = words
    elif len(written) > 1 and _is_loop_head(expansion) and len(name.text) >= len("if"):
        # `GRID_LOOP(i, n) { ... }` would pass for a function definition.
        keyword = b"while" if len(name.text) >= len("while") else b"if"
        data[name.start : name.end] = keyword.ljust(name.end - name.start)


def _is_qualifiers(tokens: Sequence[Token]) -> bool:
    index = 0
    while index < len(tokens):
        if tokens[index].text in ATTRIBUTES and text_at(tokens, index + 1) == "(":
            index = after_group(tokens, index + 1)
        elif tokens[index].text in _QUALIFIERS:
            index += 1
        else:
            return False
    return True


def _is_loop_head(tokens: Sequence[Token]) -> bool:
    """Whether the tokens end with the `for (...)` of a loop whose body is yet to come."""
    return any(
        token.text == "for" and text_at(tokens, index + 1) == "(" and after_group(tokens, index + 1) == len(tokens)
        for index, token in enumerate(tokens)
    )
