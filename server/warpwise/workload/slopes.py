"""How a kernel's integers grow with the block's and the thread's index."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from warpwise.workload.formula import Formula
from warpwise.workload.terms import Term

_MAX_LENGTH = 200
_PRODUCTS = ("__mul24", "__umul24")


class Slope(NamedTuple):
    rise: Formula
    run: Formula = 1


@dataclass(frozen=True)
class Line:
    base: Formula | None = None
    """The value in the first thread, if a formula over the parameters gives it."""
    slopes: Mapping[str, Slope] = field(default_factory=dict)
    """By index, such as `blockIdx.x`."""

    @property
    def uniform(self) -> Formula | None:
        return None if self.slopes else self.base


def joined(left: Formula, op: str, right: Formula) -> Formula:
    """With the arithmetic on plain numbers done, so that a person can read it."""
    if isinstance(left, int) and isinstance(right, int) and op != "/":
        return left + right if op == "+" else left - right if op == "-" else left * right
    if right == (0 if op in "+-" else 1):
        return left
    if op in "+*" and left == (0 if op == "+" else 1):
        return right
    if (op in "*/" and left == 0) or (op == "*" and right == 0):
        return 0
    looser_on_left, looser_on_right = {"+": ("", ""), "-": ("", "+-"), "*": ("+-", "+-/"), "/": ("+-", "+-*/")}[op]
    return f"{_enclosed(left, looser_on_left)}{op}{_enclosed(right, looser_on_right)}"


def _enclosed(formula: Formula, operators: str) -> str:
    return f"({formula})" if set(str(formula)) & set(operators) else str(formula)


class Lines:
    """Follows a kernel's locals in the order of its text. Each keeps the last value that was plainly assigned."""

    def __init__(self, pointers: Collection[str]) -> None:
        self._locals: dict[str, Line] = dict.fromkeys(pointers, Line())
        self.folded: set[str] = set()
        """The indices that are multiplied by the grid's extent, and so only continue another axis."""

    def note(self, term: Term) -> None:
        if term.kind == "declare":
            self._locals[term.text] = self.of(term.parts[0]) if term.parts else Line()
        elif term.kind == "assign" and not term.text and term.parts[0].kind == "name":
            self._locals[term.parts[0].text] = self.of(term.parts[1])

    def of(self, term: Term) -> Line:
        if term.number is not None:
            return Line(term.number.value if isinstance(term.number.value, int) else None)
        match term.kind:
            case "name" | "macro":
                return self._locals.get(term.text) or Line(32 if term.text == "warpSize" else term.text)
            case "cast" | "braces" if len(term.parts) == 1:
                return self.of(term.parts[0])
            case "member":
                return self._member(term.parts[0], term.text)
            case "method" if term.text == "size" and len(term.parts) == 2 and term.parts[1].number:
                return self._member(term.parts[0], f"size{term.parts[1].number.value}")
            case "binary":
                return self._binary(term.text, *term.parts)
            case "call" if term.text in _PRODUCTS and len(term.parts) == 2:
                return self._binary("*", *term.parts)
        return Line()

    def _member(self, owner: Term, name: str) -> Line:
        if owner.text in ("blockIdx", "threadIdx"):
            return Line(0, {f"{owner.text}.{name}": Slope(1)})
        if owner.text == "blockDim":
            return Line(f"block.{name}")
        outer = self.of(owner).uniform if owner.is_place and owner.text != "gridDim" else None
        return Line(f"{outer}.{name}" if isinstance(outer, str) and outer.isidentifier() else None)

    def _binary(self, op: str, *operands: Term) -> Line:
        left, right = map(self.of, operands)
        if op in ("<<", ">>") and isinstance(right.uniform, int) and 0 <= right.uniform < 32:
            op, right = "*" if op == "<<" else "/", Line(1 << right.uniform)
        if op == "*" and any(each.text == "gridDim" for operand in operands for each in operand.parts[:1]):
            self.folded |= {*left.slopes, *right.slopes}
        if op == "*" and right.slopes:
            left, right = right, left
        base = (
            None if left.base is None or right.base is None or op not in "+-*/" else joined(left.base, op, right.base)
        )
        base = base if len(str(base)) <= _MAX_LENGTH else None
        if op in ("+", "-"):
            return Line(base, {**(right.slopes if op == "+" else {}), **left.slopes})
        if op not in ("*", "/") or (factor := right.uniform) is None:
            return Line()
        slopes = {
            index: Slope(joined(rise, "*", factor), run) if op == "*" else Slope(rise, joined(run, "*", factor))
            for index, (rise, run) in left.slopes.items()
        }
        return Line(base, {index: slope for index, slope in slopes.items() if len(str(slope)) <= _MAX_LENGTH})
