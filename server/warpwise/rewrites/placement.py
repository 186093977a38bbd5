"""Where the parts of a model's answer go in the file, laid out as the file is."""

from collections.abc import Iterator

from warpwise.rewrites.answers import Answer
from warpwise.rewrites.editing import (
    Edit,
    indent_step,
    indentation,
    insertion,
    line_end,
    line_start,
    newline,
    start_with_comments,
    start_with_specifiers,
)
from warpwise.rewrites.outline import Span
from warpwise.rewrites.phrases import words
from warpwise.rewrites.variables import Code
from warpwise.source.kernels import Kernel
from warpwise.source.tokens import after_group, text_at


def placed(code: Code, kernel: Kernel, answer: Answer) -> list[Edit]:
    """The kernel keeps its own head, but for the launch bounds and `__restrict__` that the answer gives."""
    ending, margin = newline(code, kernel.span[0]), indentation(code, kernel.span[0])
    step, written_step = indent_step(code, kernel.body), indent_step(answer.code, answer.kernel.body)

    def laid_out(span: Span) -> str:
        first, *rest = answer.code.text(span).split("\n")
        return ending.join([first, *(margin + reindented(line, written_step, step) if line else "" for line in rest)])

    edits = [Edit(kernel.body.byte_range, laid_out(answer.kernel.body.byte_range)), *_head_edits(code, kernel, answer)]
    if answer.includes:
        at = after_includes(code, kernel)
        edits.append(insertion(at, "".join(f"#include <{name}>{ending}" for name in answer.includes)))
    pieces = [margin + laid_out(span) + ending for span in answer.additions]
    spaced = [piece + ending * (piece.count("\n") > 1 or piece is pieces[-1]) for piece in pieces]
    at = start_with_comments(code, start_with_specifiers(code, kernel.span[0]))
    return [*edits, insertion(at, "".join(spaced))]


def reindented(line: str, old: str, new: str) -> str:
    levels = 0
    while line.startswith(old, levels * len(old)):
        levels += 1
    return new * levels + line[levels * len(old) :]


def _head_edits(code: Code, kernel: Kernel, answer: Answer) -> Iterator[Edit]:
    for old, new in zip(kernel.parameters, answer.kernel.parameters, strict=True):
        if words(old.type_text) != words(new.type_text):
            yield Edit(old.node.byte_range, answer.code.text(new.node.byte_range))
    old_bounds, new_bounds = launch_bounds(code, kernel), launch_bounds(answer.code, answer.kernel)
    text = answer.code.text(new_bounds) if new_bounds else ""
    if old_bounds and words(code.text(old_bounds)) != words(text):
        yield Edit(old_bounds if text else (old_bounds[0], code.tokens[code.index_at(old_bounds[1])].start), text)
    elif text and not old_bounds:
        yield insertion(kernel.name_node.start_byte, f"{text} ")


def launch_bounds(code: Code, kernel: Kernel) -> Span | None:
    head = code.tokens_in((kernel.span[0], kernel.body.start_byte))
    found = (index for index, token in enumerate(head) if token.text == "__launch_bounds__")
    return next(((head[index].start, head[after_group(head, index + 1) - 1].end) for index in found), None)


def after_includes(code: Code, kernel: Kernel) -> int:
    """After the last `#include` that every build sees before any code."""
    at, depth = line_start(code, 0), 0
    for line in code.lines:
        if line[0].text != "#" or line[0].start > kernel.span[0]:
            break
        depth += text_at(line, 1).startswith("if") - (text_at(line, 1) == "endif")
        if depth == 0 and text_at(line, 1) == "include":
            at = line_end(code, line[-1].end) + len(newline(code, line[-1].end))
    return at
