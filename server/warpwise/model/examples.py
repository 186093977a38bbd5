"""A teacher's pair of files, each a kernel and its `launch` function, as a worked example in the form of an answer."""

from collections.abc import Mapping

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

from warpwise.model.answer import LaunchFormula, WorkedExample, format_answer

_LAUNCHER = "launch"
_LONGEST_EXPRESSION = 200
_NEEDS_PARENTHESES = ("binary_expression", "conditional_expression")


def worked_example(why: str, before: str, after: str) -> WorkedExample | None:
    """None where a launch needs a loop or a branch that no short expression stands for."""
    old_code, old_launcher = _split(before)
    new_code, new_launcher = _split(after)
    renamed: dict[str, str] = {}
    added = _additions(old_code, new_code, renamed)
    old_launch, new_launch = _formula(old_launcher, {}), _formula(new_launcher, renamed)
    if old_launch is None or new_launch is None:
        return None
    old = [_declaration_text(node, {}) for node in old_code]
    return WorkedExample(why, format_answer("\n".join(old), old_launch), format_answer("\n".join(added), new_launch))


def _split(text: str) -> tuple[list[Node], Node | None]:
    """The file's declarations, with defaults taken out of their `#ifndef`, and its launcher."""
    root = Parser(Language(tree_sitter_cuda.language())).parse(text.encode()).root_node
    code, launcher = [], None
    for node in root.named_children:
        if node.type == "function_definition" and _name(node) == _LAUNCHER:
            launcher = node
        elif node.type == "preproc_ifdef":
            code += node.named_children[1:]
        elif node.type != "comment":
            code.append(node)
    return code, launcher


def _additions(old_code: list[Node], new_code: list[Node], renamed: dict[str, str]) -> list[str]:
    """An answer replaces only the kernel, so it repeats nothing that the file has, and takes no name in use."""
    old_texts = {_declaration_text(node, {}) for node in old_code}
    old_names = {_name(node) for node in old_code}
    added = []
    for node in new_code:
        name = _name(node)
        if "__global__" not in _text(node):
            if _declaration_text(node, renamed) in old_texts:
                continue
            if name and name in old_names:
                renamed[name] = f"NEW_{name}" if name.isupper() else f"new_{name}"
        added.append(_declaration_text(node, renamed))
    return added


def _declaration_text(node: Node, renamed: Mapping[str, str]) -> str:
    value = _text(node.child_by_field_name("value")).strip()
    if node.type == "preproc_def" and value.isdigit():
        return f"constexpr int {renamed.get(_name(node), _name(node))} = {value};"
    text = _substituted(node, renamed).strip()
    return f"{text};" if node.type.endswith("_specifier") else text


def _formula(launcher: Node | None, renamed: Mapping[str, str]) -> LaunchFormula | None:
    """Follow the launcher's statements, keeping each local as an expression over its parameters."""
    body = launcher and launcher.child_by_field_name("body")
    scalars = dict(renamed)
    shapes: dict[str, list[str]] = {}
    for statement in body.named_children if body else ():
        if statement.type == "declaration":
            _declare(statement, scalars, shapes)
        elif configuration := _configuration(statement):
            grid, block, shared, *_ = *(_shape(node, scalars, shapes) for node in configuration), ["0"]
            if max(map(len, (*grid, *block, *shared))) > _LONGEST_EXPRESSION:
                return None
            return LaunchFormula(_padded(grid), _padded(block), shared[0])
        elif statement.type != "comment" and not _assign_if(statement, scalars):
            return None
    return None


def _declare(statement: Node, scalars: dict[str, str], shapes: dict[str, list[str]]) -> None:
    is_shape = _text(statement.child_by_field_name("type")) == "dim3"
    for declarator in statement.children_by_field_name("declarator"):
        name = _name(declarator)
        # `dim3 block(X, Y)` parses as a function's declaration.
        value = declarator.child_by_field_name("value") or declarator.child_by_field_name("parameters")
        if value is not None and is_shape:
            shapes[name] = _shape(value, scalars, shapes)
            for axis, extent in zip("xyz", _padded(shapes[name]), strict=True):
                scalars[f"{name}.{axis}"] = extent if extent.isidentifier() or extent.isdigit() else f"({extent})"
        elif value is not None:
            scalars[name] = _operand(value, scalars)


def _assign_if(statement: Node, scalars: dict[str, str]) -> bool:
    """Take in `if (condition) name = value;`, and say whether the statement was one."""
    consequence = statement.child_by_field_name("consequence")
    if consequence is None or statement.child_by_field_name("alternative") or not consequence.named_children:
        return False
    assignment = consequence.named_children[0]
    condition, value = statement.child_by_field_name("condition"), assignment.child_by_field_name("right")
    name = _text(assignment.child_by_field_name("left"))
    if not (condition and value and name in scalars and _text(assignment.child_by_field_name("operator")) == "="):
        return False
    scalars[name] = f"({_substituted(condition, scalars)} ? {_operand(value, scalars)} : {scalars[name]})"
    return True


def _configuration(statement: Node) -> list[Node]:
    """The expressions between `<<<` and `>>>`, if the statement is a launch."""
    parts = (part for call in statement.named_children for part in call.named_children)
    return next((part.named_children for part in parts if part.type == "kernel_call_syntax"), [])


def _shape(node: Node, scalars: Mapping[str, str], shapes: Mapping[str, list[str]]) -> list[str]:
    if _text(node) in shapes:
        return shapes[_text(node)]
    if _text(node.child_by_field_name("function")) == "dim3":
        node = node.named_children[-1]
    extents = node.named_children if node.type.endswith("_list") else [node]
    return [_substituted(extent, scalars) for extent in extents]


def _padded(shape: list[str]) -> tuple[str, str, str]:
    x, y, z, *_ = *shape, "1", "1"
    return x, y, z


def _operand(node: Node, replacements: Mapping[str, str]) -> str:
    text = _substituted(node, replacements)
    return f"({text})" if node.type in _NEEDS_PARENTHESES else text


def _substituted(node: Node, replacements: Mapping[str, str]) -> str:
    source = node.text or b""
    if node.type != "field_identifier" and source.decode() in replacements:
        return replacements[source.decode()]
    if node.type == "preproc_arg":
        # The parser leaves a macro's body as one piece of text.
        node = Parser(Language(tree_sitter_cuda.language())).parse(source).root_node
        source = node.text or b""
    pieces, position = [], 0
    for child in node.children:
        pieces += [source[position : child.start_byte - node.start_byte].decode(), _substituted(child, replacements)]
        position = child.end_byte - node.start_byte
    return "".join(pieces) + source[position:].decode()


def _name(node: Node) -> str:
    if node.type == "template_declaration":
        node = node.named_children[-1]
    while inner := node.child_by_field_name("declarator") or node.child_by_field_name("name"):
        node = inner
    return _text(node) if node.type.endswith("identifier") else ""


def _text(node: Node | None) -> str:
    return (node.text or b"").decode() if node else ""
