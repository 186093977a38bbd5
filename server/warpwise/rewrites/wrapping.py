"""Breaks a long line of new code as the printer breaks its own."""

from warpwise.ir.nodes import Do, RawExpr
from warpwise.ir.printing import Printer
from warpwise.ir.style import Style

WIDTH = 120


def wrapped(line: str, margin: str, indent: str) -> list[str]:
    """The lines, each with the margin."""
    *lines, last = Printer(Style(indent)).lines([Do(RawExpr(line.removesuffix(";")))], margin)
    return [*lines, last if line.endswith(";") else last.removesuffix(";")]
