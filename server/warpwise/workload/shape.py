"""The launch that a kernel's own code expects, for a kernel with no launch in sight."""

from warpwise.source.file import SourceFile
from warpwise.source.kernels import Kernel
from warpwise.source.text import decode
from warpwise.source.tokens import after_group, spell, tokenize
from warpwise.workload.c_types import AUTO
from warpwise.workload.formula import Formula, names_in
from warpwise.workload.lowering import Lowering
from warpwise.workload.slopes import Line, Lines, Slope, joined
from warpwise.workload.terms import Function, Term


class ExpectedShape:
    """A formula may use `block.x` and its like."""

    def __init__(self, function: Function) -> None:
        self._parameters = {each.text for each in function.parameters}
        self._lines = Lines([each.text for each in function.parameters if (each.type or AUTO).pointers])
        self._arrays: dict[str, tuple[Term, ...]] = {}
        self._blocks: dict[str, Formula] = {}
        self._by_array: dict[str, Formula] = {}
        self._by_step: dict[str, Formula] = {}
        self._read(function.body)

    def blocks(self, axis: str) -> Formula | None:
        """Enough to reach the bound that the kernel tests its index against."""
        return self._blocks.get(axis, 1 if f"blockIdx.{axis}" in self._lines.folded and self._blocks else None)

    def threads(self, axis: str) -> Formula | None:
        """As many as a block's step along the axis, or as a tile that they index."""
        return self._by_step.get(axis) or self._by_array.get(axis)

    def _read(self, body: Term) -> None:
        for term in body.walk():
            if term.kind == "loop":
                for each in term.parts[0].walk():
                    self._lines.note(each)
                self._read_test(term.parts[1], holds=True)
            elif term.kind == "if":
                is_refusal = all(each.kind in ("block", "return") for each in term.parts[1].walk())
                self._read_test(term.parts[0], holds=not is_refusal)
            elif term.kind == "declare" and term.template:
                self._arrays[term.text] = dimensions_of(term.template[0])
            elif term.kind == "index":
                self._read_subscript(term)
            elif term.kind == "binary" and term.text == "+":
                self._read_step(self._lines.of(term))
            self._lines.note(term)

    def _read_test(self, test: Term, holds: bool) -> None:
        """The threads that do the work are those for which the test `holds`, or does not."""
        if test.kind == "logical" or (test.kind == "unary" and test.text == "!"):
            for part in test.parts:
                self._read_test(part, holds != (test.kind == "unary"))
        elif test.kind == "binary" and test.text in ("<", "<=", ">", ">="):
            lower, upper = map(self._lines.of, test.parts[:: 1 if test.text.startswith("<") == holds else -1])
            steps = [(index[-1], slope) for index, slope in lower.slopes.items() if index.startswith("blockIdx")]
            if len(steps) == 1 and upper.uniform not in (None, 0, 1):
                axis, (rise, run) = steps[0]
                items = joined(upper.uniform or 0, "*", run)
                self._blocks.setdefault(axis, joined(_padded(items, rise), "/", rise))

    def _read_step(self, line: Line) -> None:
        """`blockIdx.x * TILE + threadIdx.x`."""
        for axis in "xyz":
            step = line.slopes.get(f"blockIdx.{axis}")
            is_tile = step and step.run == 1 and line.slopes.get(f"threadIdx.{axis}") == Slope(1)
            if step and is_tile and step.rise != 1 and (extent := self._constant(step.rise)):
                self._by_step.setdefault(axis, extent)

    def _read_subscript(self, term: Term) -> None:
        """`tile[threadIdx.y][threadIdx.x]`."""
        subscripts: list[Term] = []
        while term.kind == "index":
            term, subscripts = term.parts[0], [term.parts[1], *subscripts]
        for length, subscript in zip(self._arrays.get(term.text, ()), subscripts, strict=False):
            line = self._lines.of(subscript)
            # Padding is not part of the tile.
            unpadded = length.parts[0] if length.kind == "binary" and length.text == "+" else length
            for axis in "xyz":
                is_plain = line == Line(0, {f"threadIdx.{axis}": Slope(1)})
                if is_plain and (extent := self._constant(self._lines.of(unpadded).uniform)):
                    self._by_array.setdefault(axis, extent)

    def _constant(self, formula: Formula | None) -> Formula | None:
        names = {name.partition(".")[0] for name in names_in(formula or 0)}
        return None if names & {"block", *self._parameters} else formula


def launch_bound(home: SourceFile, kernel: Kernel) -> Term | None:
    """The most threads that the kernel allows a block."""
    head = tokenize(home.expand(decode(home.data[kernel.span[0] : kernel.body.start_byte]), kernel.span[0]))
    at = next((index for index, token in enumerate(head[:-1]) if token.text == "__launch_bounds__"), None)
    if at is None or head[at + 1].text != "(":
        return None
    call = Lowering(home, kernel.span[0]).parse("f" + spell(head[at + 1 : after_group(head, at + 1)]))
    return call.parts[0] if call and call.parts else None


def _padded(items: Formula, step: Formula) -> Formula:
    rest = joined(step, "-", 1)
    return joined(items, "+", rest if isinstance(rest, int) else f"({rest})")


def dimensions_of(length: Term) -> tuple[Term, ...]:
    """An array's dimensions, outermost first."""
    return (length.parts[1], *dimensions_of(length.parts[0])) if length.kind == "dimensions" else (length,)
