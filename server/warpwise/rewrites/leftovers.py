"""Removes the variables, macros, aliases and helpers that an edit has left without a use."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from warpwise.rewrites.editing import (
    Edit,
    applied,
    line_end,
    line_start,
    newline,
    removal,
    removals,
    start_with_comments,
)
from warpwise.rewrites.outline import Definition, Span
from warpwise.rewrites.variables import Code, Variable, code_of
from warpwise.source.syntax import declarator_name, enclosing, node_text
from warpwise.source.tokens import text_at


def without_leftovers(original: Code, text: str) -> str:
    """What had no use before the edit is the user's business, and stays."""
    before = _counts(original)
    while True:
        code = code_of(original.source.with_text(text))
        names = [*dict.fromkeys(name for _, name in before - _counts(code) if code.mentions(name))]
        idle = {key for name in names for key, _ in _unused(original, name)}
        edits = next((edits for name in names for key, edits in _unused(code, name) if key not in idle), None)
        if edits is None:
            return text
        text = applied(code, edits)


def is_header(code: Code) -> bool:
    """Files that we cannot see may use what a header defines."""
    return Path(code.source.path).suffix in (".h", ".hh", ".hpp", ".cuh", ".inl")


def _counts(code: Code) -> Counter[tuple[str, str]]:
    """Of each name, in each definition."""
    return Counter(
        (each.name, token.text) for each in code.own_definitions for token in each.tokens if token.kind == "name"
    )


def _unused(code: Code, name: str) -> Iterator[tuple[tuple[str, str], list[Edit]]]:
    """Each with the function that holds it and its name."""
    for variable in code.variables.get(name, []):
        function = declarator_name(enclosing(variable.declaration, "function_definition"))
        if function and (edits := _without_local(code, variable)):
            yield (node_text(function), name), edits
    definitions = code.definitions(name)
    if len(definitions) == 1 and definitions[0].home is code and not is_header(code):
        definition = definitions[0]
        if _is_removable(definition) and not code.is_used_outside(name, [definition.span]):
            yield ("", name), [_without_lines(code, _with_guard(code, definition))]


def _without_local(code: Code, variable: Variable) -> list[Edit]:
    declaration, parent = variable.declaration, variable.declaration.parent
    if declaration.type != "declaration" or parent is None or parent.type != "compound_statement":
        return []
    values = [code.text((variable.start + len(variable.name), variable.declarator.end_byte)).strip().removeprefix("=")]
    statements = []
    for at in code.uses(variable):
        assignment = enclosing(code.node_at(at), "assignment_expression")
        right = code.assigned(assignment) if assignment and assignment.start_byte == at else None
        statement = assignment.parent if assignment else None
        if not (right and statement and statement.parent == parent and not variable.marks):
            return []
        values.append(code.text(right.byte_range))
        statements.append(statement.byte_range)
    if any(code.has_effects(value, variable.start) for value in values):
        return []
    if len(declaration.children_by_field_name("declarator")) == 1:
        return removals(code, [declaration.byte_range, *statements])
    return [_without_declarator(variable), *removals(code, statements)]


def _without_declarator(variable: Variable) -> Edit:
    declarators = variable.declaration.children_by_field_name("declarator")
    index = declarators.index(variable.declarator)
    if index == 0:
        return Edit((declarators[0].start_byte, declarators[1].start_byte), "")
    return Edit((declarators[index - 1].end_byte, declarators[index].end_byte), "")


def _is_removable(definition: Definition) -> bool:
    head = definition.text.partition(definition.name)[0].split()
    if definition.kind == "variable" and definition.node:
        is_alone = len(definition.node.children_by_field_name("declarator")) == 1
        return is_alone and "extern" not in head and ("const" in head or "constexpr" in head)
    if definition.kind == "function":
        return not definition.is_kernel and not {"__device__", "static", "inline", "constexpr"}.isdisjoint(head)
    if definition.kind == "type" and definition.node:
        return definition.node.type == "alias_declaration"
    return definition.kind == "macro"


def _with_guard(code: Code, definition: Definition) -> Span:
    first, after = code.index_at(definition.span[0]), code.index_at(definition.span[1])
    if definition.kind == "function":
        return start_with_comments(code, definition.span[0]), definition.span[1]
    if first >= 3 and code.is_default_guard(first - 1) and text_at(code.tokens, after + 1) == "endif":
        return code.tokens[first - 3].start, code.tokens[after + 1].end
    return definition.span


def _without_lines(code: Code, span: Span) -> Edit:
    """Leaves one blank line where there would be two."""
    (start, end), _ = removal(code, span)
    is_blank_before = start > 0 and not code.text((line_start(code, start - 1), start)).strip()
    if is_blank_before and end < len(code.source.data) and not code.text((end, line_end(code, end))).strip():
        end = line_end(code, end) + len(newline(code, end))
    return Edit((start, end), "")
