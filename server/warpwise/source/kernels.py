"""Kernel definitions and their launches, as read from the syntax tree."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from warpwise.source.declarations import Declaration
from warpwise.source.syntax import ancestors, code_children, declarator_name, enclosing, line_of
from warpwise.source.text import decode
from warpwise.source.tokens import spell, tokenize

_OPENING = re.compile(rb"<\s*<\s*<")


@dataclass(frozen=True)
class Parameter:
    name: str
    """Empty if it has none."""
    type_text: str
    node: Node


@dataclass(frozen=True)
class TemplateParameter:
    name: str
    is_type: bool
    default: str | None


@dataclass(frozen=True)
class Kernel:
    name: str
    qualified_name: str
    node: Node
    """The `function_definition`."""
    name_node: Node
    body: Node
    parameters: tuple[Parameter, ...]
    template_parameters: tuple[TemplateParameter, ...]
    line: int
    span: tuple[int, int]
    """In bytes, with any `template <...>` head, `extern "C"` and leading macros."""
    path: str
    specialisation: tuple[str, ...] = ()
    """The `float` of `template <> __global__ void kernel<float>(...)`."""


@dataclass(frozen=True)
class LaunchSite:
    node: Node
    """The `call_expression`."""
    statement: Node
    function: Node | None
    template_arguments: tuple[str, ...]
    grid: Node
    """A braced `{x, y}` is parsed as if it were `(x, y)`; `SourceFile.text_of` shows the braces."""
    block: Node
    shared_bytes: Node | None
    stream: Node | None
    arguments: tuple[Node, ...]
    line: int
    callee: str
    """The kernel's name as written, without template arguments."""
    is_written_out: bool = True
    """If not, it is in a macro, a wrapper or a call of the runtime, and cannot be edited in place.

    Its nodes are then those of a copy of its function that has the launch spelled out. They lie past the file's end.
    """


def read_kernel(root: Node, data: bytes, declaration: Declaration, span: tuple[int, int]) -> Kernel | None:
    """None if the tree has no function definition where the tokens have one."""
    name = declaration.head.names[0]
    name_node = root.named_descendant_for_byte_range(name.start, name.end)
    declarator = enclosing(name_node, "function_declarator") if name_node else None
    definition = enclosing(declarator, "function_definition") if declarator else None
    if name_node is None or declarator is None or definition is None or definition.start_byte < span[0]:
        return None
    body, parameters = definition.child_by_field_name("body"), declarator.child_by_field_name("parameters")
    if body is None or parameters is None or body.end_byte != span[1]:
        return None
    return Kernel(
        name=name.text,
        qualified_name=declaration.qualified_name,
        node=definition,
        name_node=name_node,
        body=body,
        parameters=tuple(_parameters(parameters, data)),
        template_parameters=tuple(_template_parameters(definition, data)),
        line=name.line,
        span=span,
        path=name.path,
        specialisation=_template_arguments(name_node, data),
    )


def read_launches(root: Node, data: bytes) -> Iterator[LaunchSite]:
    for syntax in _launch_shapes(root):
        call = syntax.parent
        callee = call.child_by_field_name("function") if call else None
        arguments = call.child_by_field_name("arguments") if call else None
        shape = code_children(syntax)
        if call is None or callee is None or arguments is None or len(shape) < 2 or syntax.has_error:
            continue
        while callee.type == "parenthesized_expression":
            callee = code_children(callee)[0]
        name = declarator_name(callee) or callee
        yield LaunchSite(
            node=call,
            statement=_statement_of(call),
            function=enclosing(call, "function_definition"),
            template_arguments=_template_arguments(name, data) if name != callee else (),
            grid=shape[0],
            block=shape[1],
            shared_bytes=shape[2] if len(shape) > 2 else None,
            stream=shape[3] if len(shape) > 3 else None,
            arguments=tuple(code_children(arguments)),
            line=line_of(call),
            callee=decode(data[callee.start_byte : name.end_byte]),
        )


def _launch_shapes(root: Node) -> Iterator[Node]:
    """Searching the text is far quicker than walking the tree."""
    for opening in _OPENING.finditer(root.text or b""):
        at = root.start_byte + opening.start()
        leaf = root.descendant_for_byte_range(at, at + 1)
        if leaf and leaf.start_byte == at and leaf.parent and leaf.parent.type == "kernel_call_syntax":
            yield leaf.parent


def _template_arguments(name: Node, data: bytes) -> tuple[str, ...]:
    listed = name.parent.child_by_field_name("arguments") if name.parent else None
    return tuple(_text(each, data) for each in code_children(listed)) if listed else ()


def is_dispatched(node: Node) -> bool:
    """Whether the lambda around it is one that `AT_DISPATCH_*` calls on the spot, with a type for `scalar_t`."""
    closure = enclosing(node, "lambda_expression")
    call = enclosing(closure, "call_expression") if closure else None
    return call is not None and (call.text or b"").startswith(b"AT_DISPATCH")


def _statement_of(call: Node) -> Node:
    return next((node for node in ancestors(call) if node.type.endswith(("_statement", "declaration"))), call)


def _text(node: Node, data: bytes) -> str:
    return spell(tokenize(decode(data[node.start_byte : node.end_byte])))


def _parameters(parameters: Node, data: bytes) -> Iterator[Parameter]:
    for node in code_children(parameters):
        if not node.type.endswith("parameter_declaration") or _text(node, data) == "void":
            continue
        name = declarator_name(node.child_by_field_name("declarator"))
        end = next((child.start_byte for child in node.children if child.type == "="), node.end_byte)
        written = data[node.start_byte : end]
        if name is not None:
            written = data[node.start_byte : name.start_byte] + data[name.end_byte : end]
        yield Parameter(_text(name, data) if name else "", spell(tokenize(decode(written))), node)


def _template_parameters(definition: Node, data: bytes) -> Iterator[TemplateParameter]:
    template = definition.parent
    parameters = template.child_by_field_name("parameters") if template else None
    for node in code_children(parameters) if parameters else ():
        if node.type == "template_template_parameter_declaration":
            node = code_children(node)[-1]
        is_type = "type_parameter" in node.type
        default = node.child_by_field_name("default_type" if is_type else "default_value")
        if is_type:
            name = next((child for child in code_children(node) if child != default), None)
        else:
            name = declarator_name(node.child_by_field_name("declarator"))
        yield TemplateParameter(_text(name, data) if name else "", is_type, _text(default, data) if default else None)
