"""A made-up host function for a kernel that is launched out of our sight. It hands on the kernel's own parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from warpwise.source.file import SourceFile
from warpwise.workload.defaults import KernelFacts
from warpwise.workload.formula import Formula, names_in
from warpwise.workload.limits import MAX_THREADS_PER_BLOCK
from warpwise.workload.lowering import Lowering
from warpwise.workload.routes import Leg, Route
from warpwise.workload.shape import ExpectedShape, launch_bound
from warpwise.workload.spec import Spec
from warpwise.workload.terms import NOTHING, OPAQUE, Function, Term

_WITHIN_BOUND = {"x": 32, "y": 8, "z": 1}


@dataclass(frozen=True)
class StatedLaunch:
    home: SourceFile
    facts: KernelFacts
    function: Function
    stated: Spec
    """Where it lacks a grid or a block, the kernel's code suggests one."""

    def route(self) -> Route:
        function, stated = self.function, self.stated
        call = Term(
            "call",
            parts=tuple(Term("name", each.text) for each in function.parameters if not each.is_pack),
            template=tuple(Term("name", each.name) for each in function.template if each.name and not each.is_pack),
        )
        blocks = {axis: self._expected.blocks(axis) for axis in self.facts.axes("blockIdx")} if not stated.grid else {}
        grid = tuple(map(self._term, stated.grid)) or tuple(self._grid_extent(axis, blocks) for axis in "xyz")
        block = tuple(self._block_extent(axis) for axis in "xyz")
        is_guess = not (stated.grid and stated.block)
        needs_shared = is_guess and stated.shared_bytes is None and self.facts.has_dynamic_shared_memory
        shared = Term("guess", "shared_bytes") if needs_shared else self._term(stated.shared_bytes or 0)
        host = replace(function, name=self.facts.kernel.name, body=NOTHING)
        shape = (Term("braces", parts=grid), Term("braces", parts=block), shared)
        formulas = {axis: formula for axis, formula in blocks.items() if formula is not None}
        return Route((Leg(host, -1, call),), shape, guessed_grid=formulas if is_guess else None)

    @cached_property
    def _expected(self) -> ExpectedShape:
        return ExpectedShape(self.function)

    @cached_property
    def _bound(self) -> Term | None:
        return launch_bound(self.home, self.facts.kernel)

    def _grid_extent(self, axis: str, blocks: Mapping[str, Formula | None]) -> Term:
        formula = blocks.get(axis, 1)
        return Term("guess", f"grid.{axis}") if formula is None else self._term(formula)

    def _block_extent(self, axis: str) -> Term:
        if self.stated.block:
            return self._term((*self.stated.block, 1, 1)["xyz".index(axis)], may_use_block=False)
        axes = self.facts.axes("threadIdx")
        if axis not in axes:
            return self._term(1)
        suggested, room = self._expected.threads(axis), self._bound
        if room is None:
            return Term("guess", f"block.{axis}", () if suggested is None else (self._term(suggested),))
        for earlier in axes[: axes.index(axis)]:
            room = Term("binary", "/", (room, self._block_extent(earlier)))
        usual = MAX_THREADS_PER_BLOCK if len(axes) == 1 else _WITHIN_BOUND[axis]
        return Term("guess", f"block.{axis}", (self._term(suggested or usual), room))

    def _term(self, formula: Formula, *, may_use_block: bool = True) -> Term:
        def meaning(name: str) -> Term:
            if name in self.stated.size_names:
                return Term("stated", name)
            if may_use_block and name in ("block.x", "block.y", "block.z"):
                return self._block_extent(name[-1])
            return Lowering(self.home, self.facts.kernel.span[0]).parse(name) or OPAQUE

        return Term("formula", str(formula), tuple(map(meaning, names_in(formula))))
