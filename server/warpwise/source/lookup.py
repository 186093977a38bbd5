"""Decides which of several kernels with one name a launch means."""

from collections.abc import Sequence

from warpwise.source.declarations import Declaration
from warpwise.source.kernels import Kernel, LaunchSite
from warpwise.source.syntax import ancestors, node_text


def may_launch(site: LaunchSite, callee: str, kernel: Kernel, namesakes: Sequence[Declaration]) -> bool:
    """Overloads that differ only in their parameters' types are not told apart."""
    names = {each.qualified_name for each in namesakes}
    scope = [] if callee.startswith("::") else _namespace_of(site)
    written = callee.removeprefix("::")
    visible = ("::".join((*scope[:depth], written)) for depth in reversed(range(len(scope) + 1)))
    # Failing plain lookup, the name got here through a using-directive or an alias.
    meant = next(({name} for name in visible if name in names), None)
    meant = meant or {name for name in names if name.endswith(f"::{written}")} or names
    return kernel.qualified_name in meant and (len(namesakes) == 1 or _takes(kernel, len(site.arguments)))


def _namespace_of(site: LaunchSite) -> list[str]:
    names = [node.child_by_field_name("name") for node in ancestors(site.node) if node.type == "namespace_definition"]
    return [part.strip() for name in reversed(names) if name for part in node_text(name).split("::")]


def _takes(kernel: Kernel, argument_count: int) -> bool:
    kinds = [parameter.node.type for parameter in kernel.parameters]
    is_variadic = "variadic_parameter_declaration" in kinds
    return argument_count >= kinds.count("parameter_declaration") and (is_variadic or argument_count <= len(kinds))
