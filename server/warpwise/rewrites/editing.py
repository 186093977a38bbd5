"""Byte-range edits that follow the file's own layout."""

from collections.abc import Collection, Iterable, Sequence
from itertools import count
from typing import NamedTuple

from tree_sitter import Node

from warpwise.rewrites.outline import Outline, Span
from warpwise.rewrites.phrases import words
from warpwise.source.syntax import descendants, enclosing
from warpwise.source.text import decode, encode
from warpwise.source.tokens import BOM, Token, text_at

_HEADS = ("if_statement", "else_clause", "for_statement", "while_statement", "do_statement", "for_range_loop")
_CONDITIONALS = ("if", "ifdef", "ifndef", "else", "elif", "endif")


class Edit(NamedTuple):
    span: Span
    text: str


def insertion(at: int, text: str) -> Edit:
    return Edit((at, at), text)


def applied(code: Outline, edits: Iterable[Edit]) -> str:
    """Insertions at one place keep their order."""
    pieces, position = [], 0
    for (start, end), text in sorted(edits, key=lambda edit: edit.span):
        if start < position:
            raise ValueError(f"edits overlap at byte {start}")
        pieces += [code.source.data[position:start], encode(text)]
        position = end
    return decode(b"".join(pieces) + code.source.data[position:])


def line_start(code: Outline, at: int) -> int:
    data = code.source.data
    return data.rfind(b"\n", 0, at) + 1 or (len(BOM) if data.startswith(BOM) else 0)


def line_end(code: Outline, at: int) -> int:
    """Before the line ending."""
    data = code.source.data
    end = data.find(b"\n", at)
    return len(data) if end < 0 else end - (data[end - 1 : end] == b"\r")


def newline(code: Outline, at: int) -> str:
    data = code.source.data
    end = max(data.find(b"\n", at), 0) or data.rfind(b"\n")
    return "\r\n" if end > 0 and data[end - 1 : end] == b"\r" else "\n"


def indentation(code: Outline, at: int) -> str:
    line = code.text((line_start(code, at), at))
    return line[: len(line) - len(line.lstrip())]


def indent_step(code: Outline, body: Node) -> str:
    """One level, as the function with this body writes it."""
    outer = indentation(code, body.end_byte - 1)
    inner = (indentation(code, each.start_byte) for each in body.named_children if starts_line(code, each.start_byte))
    return next((each.removeprefix(outer) for each in inner if len(each) > len(outer)), "    ")


def starts_line(code: Outline, at: int) -> bool:
    return not code.text((line_start(code, at), at)).strip()


def _end_with_comment(code: Outline, at: int) -> int | None:
    """The end of the line, if no more than a comment is left on it."""
    end = line_end(code, at)
    is_open = any(comment.start < end < comment.end - 1 for comment in code.comments)
    return None if code.tokens_in((at, end)) or is_open else end


def start_with_pragmas(code: Outline, statement: Node) -> int:
    start = statement.start_byte
    for line in reversed([line for line in code.lines if line[0].start < statement.start_byte]):
        if [token.text for token in line[:2]] != ["#", "pragma"]:
            break
        start = line[0].start
    return start


def surrounded(code: Outline, statement: Node, before: Sequence[str], after: Sequence[str] = ()) -> list[Edit]:
    """Puts statements around one, and braces around them all where only a single one may stand."""
    start, end = start_with_pragmas(code, statement), _end_with_comment(code, statement.end_byte)
    parent = statement.parent or statement
    function = enclosing(statement, "function_definition") or statement
    # A jump may not pass a declaration that is still in scope where it lands.
    is_jumped = bool(before) and any(descendants(function, "goto_statement", "labeled_statement"))
    needs_braces = parent.type != "compound_statement" or is_jumped or _has_head_in_other_builds(code, start)
    head = code.tokens[code.index_at(start) - 1]
    has_head = parent.type in _HEADS and head.text in (")", "else", "do")
    indent, ending = indentation(code, statement.start_byte), newline(code, start)
    if not starts_line(code, start) or end is None or (needs_braces and not has_head):
        step = indent_step(code, function.child_by_field_name("body") or statement)
        if needs_braces:
            return _in_new_block(code, statement, before, after, step)
        return _on_new_lines(code, statement, before, after, step if head.text == "{" else "")
    edits = [
        insertion(line_start(code, start), "".join(f"{indent}{line}{ending}" for line in before)),
        insertion(end, "".join(f"{ending}{indent}{line}" for line in after)),
    ]
    if needs_braces:
        edits += [insertion(head.end, " {"), insertion(end, f"{ending}{indentation(code, parent.start_byte)}}}")]
    return edits


def _has_head_in_other_builds(code: Outline, start: int) -> bool:
    """As where an `#if` holds only the `if (...)` before the statement."""
    lines = [line for line in code.lines if line[0].start < start]
    is_after_directive = bool(lines) and lines[-1][0].text == "#"
    ends = [line[-1].text for line in lines if line[0].text != "#"]
    return is_after_directive and ends[-1] not in (";", "{", "}")


def _in_new_block(code: Outline, statement: Node, before: Sequence[str], after: Sequence[str], step: str) -> list[Edit]:
    start = start_with_pragmas(code, statement)
    outer = newline(code, start) + indentation(code, statement.start_byte)
    inner = outer + step
    return [
        insertion(start, "{" + "".join(inner + line for line in (*before, ""))),
        insertion(statement.end_byte, "".join(inner + line for line in after) + outer + "}"),
    ]


def _on_new_lines(code: Outline, statement: Node, before: Sequence[str], after: Sequence[str], step: str) -> list[Edit]:
    """For a statement that shares its line with other code. The step applies if that code comes first."""
    start = start_with_pragmas(code, statement)
    gap = newline(code, start) + indentation(code, statement.start_byte)
    edits = []
    if before and not starts_line(code, start):
        gap += step
        lead = code.text((line_start(code, start), start))
        edits.append(Edit((start - len(lead) + len(lead.rstrip(" \t")), start), gap))
    edits.append(insertion(start, "".join(line + gap for line in before)))
    return [*edits, insertion(statement.end_byte, "".join(gap + line for line in after))]


def indented(code: Outline, statement: Node, step: str) -> list[Edit]:
    """Moves the statement's lines one level in."""
    start = start_with_pragmas(code, statement)
    firsts = [each.start for each in (*code.tokens, *code.comments) if start <= each.start < statement.end_byte]
    return [insertion(at, step) for at in firsts if starts_line(code, at) and indentation(code, at)]


def removals(code: Outline, spans: Iterable[Span]) -> list[Edit]:
    """Neighbours on a line go together, so that they leave no blank line."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and not code.text((joined[-1][1], start)).strip(" \t"):
            start = joined.pop()[0]
        joined.append((start, end))
    return [removal(code, span) for span in joined]


def removal(code: Outline, span: Span) -> Edit:
    """With its lines, if it has them to itself."""
    start, end = line_start(code, span[0]), _end_with_comment(code, span[1])
    if not starts_line(code, span[0]) or end is None:
        return Edit((span[0], span[1] + (code.text((span[1], span[1] + 1)) == " ")), "")
    return Edit((start, min(end + len(newline(code, end)), len(code.source.data))), "")


def start_with_specifiers(code: Outline, at: int) -> int:
    """Of a definition, with the macros and the `#if` groups right before it that hold more of its head."""
    bracket = next(token.start for token in code.tokens[code.index_at(at) :] if token.text in ("(", "{", ";"))
    depth = sum(_groups_closed(line) for line in code.lines if at < line[0].start < bracket)
    start = at
    for line in reversed([line for line in code.lines if line[0].start < at]):
        tokens = [token for token in line if token.start < at]
        is_apart = code.text((tokens[-1].end, at)).count("\n") > 1
        if is_apart or not _may_be_in_a_head(code, tokens, depth):
            break
        at, depth = tokens[0].start, depth + _groups_closed(tokens)
        start = start if depth else at
    return start


def _groups_closed(line: Sequence[Token]) -> int:
    word = text_at(line, 1) if line[0].text == "#" else ""
    return (word == "endif") - word.startswith("if")


def _may_be_in_a_head(code: Outline, line: Sequence[Token], depth: int) -> bool:
    if line[0].text == "#":
        return text_at(line, 1) in (_CONDITIONALS if depth > 0 else ("endif",))
    expanded = code.source.expand(code.text((line[0].start, line[-1].end)), line[0].start)
    return {";", "{", "}"}.isdisjoint(words(expanded))


def start_with_comments(code: Outline, at: int) -> int:
    """The start of the line, or of the comments right above it."""
    start = line_start(code, at) if starts_line(code, at) else at
    for comment in reversed(code.comments):
        gap = code.text((comment.end, start))
        if comment.end <= start and not gap.strip() and gap.count("\n") <= 1 and starts_line(code, comment.start):
            start = line_start(code, comment.start)
    return start


def fresh_name(code: Outline, wishes: Sequence[str], span: Span, taken: Collection[str] = ()) -> str:
    """A name that means nothing in the span, at file scope or to the preprocessor."""
    tokens = code.tokens_in(span)
    in_macros = (token for each in code.reach(tokens) if each.kind == "macro" for token in each.tokens)
    used = {*(token.text for token in (*tokens, *in_macros)), *code.source.macros_at(span[1]), *taken}
    numbered = (f"{wishes[-1]}{number}" for number in count(2))
    return next(name for names in (wishes, numbered) for name in names if not (name in used or code.definitions(name)))


def compound_name(code: Outline, span: Span, first: str, second: str) -> str:
    """In snake case or camel case, whichever the code around uses more."""
    tokens = code.tokens_in(span)
    names = {
        token.text
        for index, token in enumerate(tokens)
        if token.text[0].islower() and text_at(tokens, index + 1) not in ("(", ".") and not token.text.endswith("_t")
    }
    snakes = sum("_" in name for name in names)
    camels = sum(name != name.lower() and not name.startswith("cuda") for name in names)
    first = first[0].lower() + first[1:]
    return f"{first}{second.capitalize()}" if camels > snakes else f"{first}_{second}"
