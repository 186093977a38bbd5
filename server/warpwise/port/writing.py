"""The text of functions."""

from collections.abc import Iterable, Sequence

from warpwise.ir.nodes import Body, Declare, Function
from warpwise.ir.printing import Printer
from warpwise.ir.style import Style
from warpwise.port.loops import counting_down_again

_WIDTH = 120


def listed(head: str, items: Sequence[str], tail: str, margin: str, indent: str) -> str:
    """`head(a, b, c)tail`, over as many lines as it needs. The first has no margin."""
    lines = [f"{head}("]
    for at, item in enumerate(items):
        text = item + ("," if at + 1 < len(items) else "")
        if at and len(margin + lines[-1] + text + tail) + 2 > _WIDTH:
            lines.append(2 * indent + text)
        else:
            lines[-1] += " " * bool(at) + text
    return "\n".join(lines) + ")" + tail


def braced(head: str, lines: Iterable[str], style: Style) -> str:
    return "\n".join((f"{head}\n{{" if style.brace_below else f"{head} {{", *lines, "}"))


def function_text(
    start: str, parameters: Sequence[Declare], body: Body, style: Style, comments: Sequence[str] = ()
) -> str:
    printer = Printer(style)
    head = listed(start, [printer.declaration(each) for each in parameters], "", "", style.indent)
    return "\n".join((*comments, braced(head, printer.lines(counting_down_again(body), style.indent), style)))


def helper_text(helper: Function, qualifiers: str, style: Style) -> str:
    return function_text(f"static {qualifiers} {helper.result} {helper.name}", helper.parameters, helper.body, style)
