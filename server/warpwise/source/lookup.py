"""Decides which of several kernels with one name a launch means."""

from collections.abc import Sequence

from tree_sitter import Node

from warpwise.source.declarations import Declaration
from warpwise.source.kernels import Kernel, LaunchSite
from warpwise.source.syntax import ancestors, declarator_name, descendants, node_text
from warpwise.source.tokens import tokenize

_NUMBERS = ("float", "double", "int", "unsigned", "short", "char", "bool", "half", "__half", "float2", "float4")


def may_launch(site: LaunchSite, callee: str, kernel: Kernel, namesakes: Sequence[Declaration]) -> bool:
    """Overloads are told apart by their number of parameters, and by pointers to plain numbers."""
    names = {each.qualified_name for each in namesakes}
    scope = [] if callee.startswith("::") else _namespace_of(site)
    written = callee.removeprefix("::")
    visible = ("::".join((*scope[:depth], written)) for depth in reversed(range(len(scope) + 1)))
    # Failing plain lookup, the name got here through a using-directive or an alias.
    meant = next(({name} for name in visible if name in names), None)
    meant = meant or {name for name in names if name.endswith(f"::{written}")} or names
    if kernel.qualified_name not in meant or len(namesakes) == 1:
        return kernel.qualified_name in meant
    if kernel.specialisation and not _is_instance(site, kernel):
        return False
    is_template = bool(kernel.template_parameters or kernel.specialisation)
    if site.template_arguments and not is_template:
        return False
    return _takes(kernel, len(site.arguments)) and not _has_other_pointers(site, kernel)


def _is_instance(site: LaunchSite, kernel: Kernel) -> bool:
    """False only where both name plain types or numbers, and these differ."""
    pairs = zip(site.template_arguments, kernel.specialisation, strict=False)
    return all(left == right for left, right in pairs if _is_literal(left) and _is_literal(right))


def _is_literal(text: str) -> bool:
    return text.isdecimal() or (text in (*_NUMBERS, "true", "false") and text != "__half")


def _has_other_pointers(site: LaunchSite, kernel: Kernel) -> bool:
    for parameter, argument in zip(kernel.parameters, site.arguments, strict=False):
        wanted, given = _pointee(parameter.type_text), _pointee(_declared_type(argument, site))
        if wanted and given and wanted != given:
            return True
    return False


def _pointee(type_text: str) -> str | None:
    words = [token.text for token in tokenize(type_text) if token.text not in ("const", "__restrict__", "volatile")]
    return words[0].removeprefix("__") if len(words) == 2 and words[0] in _NUMBERS and words[1] == "*" else None


def _declared_type(argument: Node, site: LaunchSite) -> str:
    """Empty unless the argument is a cast, or a pointer that the function declares just once."""
    if argument.type == "cast_expression":
        return node_text(argument.child_by_field_name("type") or argument)
    types = [
        f"{node_text(type)} {'*' * sum(1 for _ in descendants(declarator, 'pointer_declarator'))}"
        for node in (descendants(site.function, "declaration", "parameter_declaration") if site.function else ())
        for declarator in node.children_by_field_name("declarator")
        if (name := declarator_name(declarator)) and (type := node.child_by_field_name("type"))
        if name.text == argument.text and not any(descendants(declarator, "array_declarator"))
    ]
    return types[0] if len(types) == 1 else ""


def _namespace_of(site: LaunchSite) -> list[str]:
    names = [node.child_by_field_name("name") for node in ancestors(site.node) if node.type == "namespace_definition"]
    return [part.strip() for name in reversed(names) if name for part in node_text(name).split("::")]


def _takes(kernel: Kernel, argument_count: int) -> bool:
    kinds = [parameter.node.type for parameter in kernel.parameters]
    is_variadic = "variadic_parameter_declaration" in kinds
    return argument_count >= kinds.count("parameter_declaration") and (is_variadic or argument_count <= len(kinds))
