"""Where the three extents of a `dim3` are written, however it is built."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from warpwise.rewrites.editing import Edit, insertion
from warpwise.rewrites.outline import Span
from warpwise.rewrites.phrases import split_arguments, words
from warpwise.rewrites.variables import Code, Variable
from warpwise.source.syntax import code_children, declarator_name, enclosing, node_text, parse_expression
from warpwise.source.tokens import Token, after_group, text_at

AXES = ("x", "y", "z")
_SCALAR_FORMS = ("binary_expression", "unary_expression", "number_literal", "sizeof_expression")


@dataclass(frozen=True)
class Dimensions:
    spans: tuple[Span | None, ...]
    """One for each axis. None where the extent is left at 1."""
    brackets: tuple[Token, Token] | None = None
    """Around the extents, if they are given as a list."""
    writes: tuple[int, ...] = ()
    """The offsets of the variable's name in the assignments that build it."""

    def texts(self, code: Code) -> tuple[str, ...]:
        return tuple(code.text(span) if span else "1" for span in self.spans)

    def edits(self, code: Code, new: Sequence[str]) -> list[Edit] | None:
        """None if there is no place to write one of the extents."""
        old = self.texts(code)
        edits = [Edit(span, text) for span, text in zip(self.spans, new, strict=True) if span]
        count = max((axis + 1 for axis, text in enumerate(new) if text != "1"), default=1)
        given = [span for span in self.spans if span]
        if self.brackets and not self.writes and count < len(given) and old[len(given) - 1] != "1":
            edits = [*edits[:count], Edit((given[count - 1][1], given[-1][1]), "")]
        missing = [axis for axis, span in enumerate(self.spans) if span is None and new[axis] != "1"]
        if missing:
            written = [span for span in self.spans if span]
            if not self.brackets or not written or max(written)[1] > self.brackets[1].start:
                return None
            added = new[len(written) : missing[-1] + 1]
            edits.append(insertion(written[-1][1], "".join(f", {text}" for text in added)))
        is_narrowing = any(text not in old and not text.isdigit() for text in new)
        if self.brackets and self.brackets[0].text == "{" and is_narrowing:
            # Braces refuse to narrow an `int` to `unsigned`.
            opening, closing = self.brackets
            is_named = code.tokens[code.index_at(opening.start) - 1].kind == "name"
            edits += [Edit((opening.start, opening.end), "(" if is_named else "dim3(")]
            edits += [Edit((closing.start, closing.end), ")")]
        return edits


def constructed(code: Code, span: Span) -> Dimensions | None:
    """Of `dim3(a, b)`, `dim3{a, b}`, `{a, b}` or an integer."""
    tokens = code.tokens_in(span)
    rest = tokens[1:] if text_at(tokens, 0) == "dim3" else tokens
    if text_at(rest, 0) == "{" or (len(rest) < len(tokens) and text_at(rest, 0) == "("):
        return _listed(code, rest)
    return Dimensions((span, None, None)) if is_scalar(code, code.text(span), span[0]) else None


def read_dimensions(code: Code, variable: Variable, at: int) -> Dimensions | None:
    """None unless the variable is a `dim3` that straight-line code has built by the time control gets to `at`."""
    writes = code.writes(variable.name, at)
    is_shared = variable.is_global or "static" in variable.qualifiers
    if variable.is_parameter or variable.marks or (is_shared and writes) or not is_dim3(code, variable):
        return None
    earlier = [start for start in writes if start < at]
    if not all(code.dominates(start, at, writes) for start in earlier or [variable.start]):
        return None
    dimensions = _declared(code, variable)
    for start in earlier:
        dimensions = _assigned(code, dimensions, start) if dimensions else None
    return dimensions and replace(dimensions, writes=tuple(earlier))


def is_dim3(code: Code, variable: Variable) -> bool:
    span = code.initialiser(variable)
    return variable.type == "dim3" or (variable.type == "auto" and bool(span and "dim3" in words(code.text(span))))


def is_scalar(code: Code, text: str, at: int) -> bool:
    """Whether an expression that converts to `dim3` is sure to be a number."""
    node = parse_expression(code.source.expand(text, at))
    while node.type == "parenthesized_expression":
        node = code_children(node)[0]
    parts = [node_text(part) for part in code_children(node)]
    if node.type == "conditional_expression":
        return all(is_scalar(code, part, at) for part in parts[1:])
    if node.type == "field_expression":
        return parts[-1] in AXES
    if node.type == "identifier" and (variable := code.variable(node_text(node), at)):
        span = code.initialiser(variable) if variable.type == "auto" else None
        return is_scalar(code, code.text(span), variable.start - 1) if span else variable.type not in ("dim3", "auto")
    if node.type in ("identifier", "call_expression"):
        name = node_text(declarator_name(code_children(node)[0] if parts else node) or node)
        heads = [each.text.partition(name)[0] for each in code.definitions(name)]
        return not any("dim3" in words(each) for each in (text, *heads)) and bool(heads or _is_standard(name))
    return node.type in _SCALAR_FORMS or (node.type == "cast_expression" and parts[0] != "dim3")


def _is_standard(name: str) -> bool:
    return name in ("min", "max", "ceil", "ceilf", "ceil_div", "static_cast") or name.startswith(("unsigned", "int"))


def _listed(code: Code, tokens: Sequence[Token]) -> Dimensions | None:
    spans = [(piece[0].start, piece[-1].end) for piece in split_arguments(tokens[1:-1])]
    if after_group(tokens, 0) != len(tokens) or len(spans) > len(AXES):
        return None
    if len(spans) == 1 and not is_scalar(code, code.text(spans[0]), spans[0][0]):
        return None
    if any("," in words(code.source.expand(code.text(span), span[0])) for span in spans if _is_one_name(code, span)):
        return None
    return Dimensions((*spans, None, None, None)[: len(AXES)], (tokens[0], tokens[-1]))


def _is_one_name(code: Code, span: Span) -> bool:
    return len(code.tokens_in(span)) == 1


def _declared(code: Code, variable: Variable) -> Dimensions | None:
    tokens = code.tokens_in((variable.start, variable.declarator.end_byte))[1:]
    if not tokens:
        return Dimensions((None, None, None))
    if tokens[0].text == "=":
        return constructed(code, (tokens[1].start, tokens[-1].end))
    return _listed(code, tokens) if tokens[0].text in ("(", "{") else None


def _assigned(code: Code, before: Dimensions, start: int) -> Dimensions | None:
    assignment = enclosing(code.node_at(start), "assignment_expression")
    right = code.assigned(assignment) if assignment and assignment.start_byte == start else None
    if right is None or right.type == "assignment_expression":
        return None
    target = [token.text for token in code.tokens_in((start, right.start_byte))][1:-1]
    if not target:
        return constructed(code, right.byte_range)
    if len(target) != 2 or target[1] not in AXES:
        return None
    spans = (right.byte_range if axis == target[1] else span for axis, span in zip(AXES, before.spans, strict=True))
    return Dimensions(tuple(spans))
