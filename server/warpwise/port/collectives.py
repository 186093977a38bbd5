"""The bodies of the kernels that reduce and scan, whose threads work together in blocks of `THREADS`."""

from collections.abc import Mapping
from dataclasses import replace

from warpwise.ir.building import code, expr
from warpwise.ir.nodes import (
    ONE,
    ZERO,
    Assign,
    Binary,
    Body,
    Cast,
    Choice,
    Declare,
    Do,
    Expr,
    If,
    Index,
    Literal,
    Loop,
    Name,
    Stmt,
    Unary,
)
from warpwise.ir.scope import Scope
from warpwise.ir.tree import commented
from warpwise.ir.types import LONG, Type
from warpwise.port.grids import THREADS, counter_type, strided
from warpwise.port.idioms import runs
from warpwise.port.library import EXTREMES
from warpwise.port.mapping import turns_of
from warpwise.port.serial import Names
from warpwise.port.steps import Carried, Fold, Scan

_THREAD, _BLOCK = Name("threadIdx.x"), Name("blockIdx.x")
_WARPS = THREADS // 32
Places = Mapping[str, Expr]
"""Where each part of the carried scalars is."""


class Collective:
    """`parts` names the array in which each block leaves its result, for each part of each scalar."""

    def __init__(self, step: Fold | Scan, parts: Mapping[str, str], scope: Scope, fresh: Names) -> None:
        self._step, self._scalars, self._scope, self._fresh = step, step.carried.scalars, scope, fresh
        self._parts = parts
        self._types = {name: type for each in self._scalars for name, type in each.parts}
        self._own: Places = {name: Name(name) for name in self._types}
        self._shared = {name: fresh.fresh(f"{name}_shared") for name in self._types}

    def first_of_fold(self) -> Body:
        assert isinstance(self._step, Fold)
        loop = self._step.loop
        if self._step.is_nested and isinstance(inner := loop.body[-1], Loop):
            body = (*loop.body[:-1], self._shared_out(inner, _THREAD, Name("blockDim.x")))
            loop = self._shared_out(replace(loop, body=body), _BLOCK, Name("gridDim.x"))
        else:
            loop = strided(loop, "x", self._scope)
        return (
            *self._identities(self._own),
            loop,
            *self._tree(self._own),
            _in_thread_0(self._copy(self._in_parts(_BLOCK), self._in_shared(ZERO))),
        )

    def last_of_fold(self, count: Name, before: Body, totals: Places, after: Body) -> Body:
        joining = (each for scalar in self._scalars for each in self._last_step(scalar, totals))
        return (*self._of_parts(count), _in_thread_0((*before, *joining, *after)))

    def first_of_scan(self, totals: Places) -> Body:
        assert isinstance(self._step, Scan)
        stretch, first, last = self._stretch()
        turn = Name(self._fresh.fresh("turn"))
        loop = Loop(
            LONG, turn.text, first + _THREAD, last, Literal(str(THREADS)), (self._counter(turn), *self._step.terms)
        )
        starting = If(Binary("==", _BLOCK, ZERO), self._copy(self._in_parts(ZERO), totals))
        saving = _in_thread_0((*self._copy(self._in_parts(_BLOCK + 1), self._in_shared(ZERO)), starting))
        return (*stretch, *self._identities(self._own), loop, *self._tree(self._own), saving)

    def last_of_scan(self, totals: Places) -> Body:
        assert isinstance(self._step, Scan)
        stretch, first, last = self._stretch()
        carries: Places = {name: Name(self._fresh.fresh(f"{name}_so_far")) for name in self._types}
        tile, turn = Name(self._fresh.fresh("tile")), Name(self._fresh.fresh("turn"))
        is_live = Binary("<", turn, last)
        turning = (
            Declare(LONG.qualified("const"), turn.text, tile + _THREAD),
            self._counter(turn),
            *self._identities(self._own),
            If(is_live, self._step.terms),
            *self._exclusive_scan(carries),
            If(is_live, self._step.loop.body),
        )
        return (
            *self._of_parts(_BLOCK + 1),
            *(Declare(self._types[name], _text(carries[name]), value) for name, value in self._in_shared(ZERO).items()),
            *stretch,
            Loop(LONG, tile.text, first, last, Literal(str(THREADS)), turning),
            If(expr("blockIdx.x == gridDim.x - 1 && threadIdx.x == 0"), self._copy(totals, carries)),
        )

    def _shared_out(self, loop: Loop, index: Name, count: Name) -> Loop:
        type = counter_type(loop, self._scope)
        return replace(
            loop,
            type=type,
            start=loop.start + Cast(type, index) * loop.step,
            step=Cast(type, count) * loop.step,
            layout=replace(loop.layout, comments=()),
        )

    def _stretch(self) -> tuple[Body, Name, Name]:
        """The turns that are this block's."""
        loop = self._step.loop
        turns, span, first, last = map(self._fresh.fresh, ("turns", "span", "first", "last"))
        text = f"""
            const long long {turns} = $turns;
            const long long {span} = ({turns} + gridDim.x - 1) / gridDim.x;
            const long long {first} = blockIdx.x * {span};
            const long long {last} = {first} + {span} < {turns} ? {first} + {span} : {turns};
        """
        return code(text, turns=Choice(runs(loop), turns_of(loop), ZERO)), Name(first), Name(last)

    def _counter(self, turn: Name) -> Declare:
        loop = self._step.loop
        return Declare(loop.type.plain.qualified("const"), loop.counter, loop.start + turn * loop.step)

    def _of_parts(self, count: Expr) -> Body:
        """Leaves what the first `count` blocks' results come to in the first slot of shared memory."""
        places = {name: Name(self._fresh.fresh(f"{name}_all")) for name in self._types}
        part = Name(self._fresh.fresh("part"))
        loop = Loop(
            Type("int"), part.text, _THREAD, count, Literal(str(THREADS)), self._joined(places, self._in_parts(part))
        )
        return (*self._identities(places), loop, *self._tree(places))

    def _tree(self, places: Places) -> Body:
        half = self._fresh.fresh("width")
        text = f"""
            $stores;
            __syncthreads();
            for (int {half} = {THREADS // 2}; {half} > 0; {half} /= 2) {{
                if (threadIdx.x < {half}) {{
                    $joining;
                }}
                __syncthreads();
            }}
        """
        arrays = (
            Declare(type.qualified("__shared__"), self._shared[name], None, (Literal(str(THREADS)),))
            for name, type in self._types.items()
        )
        joining = self._joined(self._in_shared(_THREAD), self._in_shared(_THREAD + Name(half)))
        body = (*arrays, *code(text, stores=self._copy(self._in_shared(_THREAD), places), joining=joining))
        return (commented(body[0], ""), *body[1:])

    def _exclusive_scan(self, carries: Places) -> Body:
        """Each scalar goes from its own turn's term to the total of all the turns before."""
        statements: list[Stmt] = []
        for each in self._scalars:
            warps, left, reach, warp = (
                self._fresh.fresh(wish) for wish in (f"{each.name}_warps", f"{each.name}_left", "reach", "warp")
            )
            own, carry = Name(each.name), carries[each.name]
            text = f"""

                // Before its turn, each thread gets the total of the turns before it.
                __shared__ {each.type} {warps}[{_WARPS}];
                for (int {reach} = 1; {reach} < 32; {reach} *= 2) {{
                    const {each.type} {left} = __shfl_up_sync(0xffffffff, $own, {reach});
                    if (threadIdx.x % 32 >= {reach}) $own = $with_left;
                }}
                if (threadIdx.x % 32 == 31) {warps}[threadIdx.x / 32] = $own;
                const {each.type} {left} = __shfl_up_sync(0xffffffff, $own, 1);
                __syncthreads();
                for (int {warp} = 0; {warp} < {_WARPS}; ++{warp}) {{
                    if ({warp} == threadIdx.x / 32) $own = threadIdx.x % 32 == 0 ? $carry : $before;
                    $carry = $onward;
                }}
                __syncthreads();
            """
            holes = {"with_left": _folded(each, Name(left), own), "before": _folded(each, carry, Name(left))}
            statements += code(
                text, own=own, carry=carry, onward=_folded(each, carry, Index(Name(warps), Name(warp))), **holes
            )
        return tuple(statements)

    def _identities(self, places: Places) -> Body:
        values = {each.name: _identity(each, self._scope) for each in self._scalars}
        return tuple(Declare(type, _text(places[name]), values.get(name, ZERO)) for name, type in self._types.items())

    def _in_shared(self, at: Expr) -> Places:
        return {name: Index(Name(array), at) for name, array in self._shared.items()}

    def _in_parts(self, at: Expr) -> Places:
        return {name: Index(Name(array), at) for name, array in self._parts.items()}

    def _copy(self, targets: Places, sources: Places) -> Body:
        return tuple(Do(Assign("=", targets[name], sources[name])) for name in self._types)

    def _joined(self, into: Places, other: Places) -> Body:
        statements: list[Stmt] = []
        for each in self._scalars:
            a, b = into[each.name], other[each.name]
            if each.companions:
                turn = each.companions[0][0]
                breaks_tie = Binary(">" if each.keeps_last else "<", other[turn], into[turn])
                wins = Binary("||", _beats(each, b, a), Binary("&&", Binary("==", b, a), breaks_tie))
                statements.append(If(wins, tuple(Do(Assign("=", into[name], other[name])) for name, _ in each.parts)))
            else:
                statements.append(_fold_into(each, a, b))
        return tuple(statements)

    def _last_step(self, scalar: Carried, totals: Places) -> Body:
        """Joins the blocks' result to the value from before the loop."""
        result = self._in_shared(ZERO)
        if not scalar.companions:
            return (_fold_into(scalar, totals[scalar.name], result[scalar.name]),)
        turn, *companions = (name for name, _ in scalar.companions)
        wins = _beats(scalar, result[scalar.name], totals[scalar.name], scalar.keeps_last)
        stores = tuple(Do(Assign("=", totals[name], result[name])) for name in (scalar.name, *companions))
        return (If(Binary("&&", Binary(">", result[turn], ZERO), wins), stores),)


def _text(place: Expr) -> str:
    assert isinstance(place, Name)
    return place.text


def _in_thread_0(body: Body) -> If:
    return If(Binary("==", _THREAD, ZERO), body)


def _beats(scalar: Carried, new: Expr, old: Expr, on_a_tie: bool = False) -> Expr:
    return Binary((">" if scalar.operator == "max" else "<") + "=" * on_a_tie, new, old)


def _folded(scalar: Carried, earlier: Expr, later: Expr) -> Expr:
    if scalar.operator in ("min", "max"):
        return Choice(_beats(scalar, later, earlier), later, earlier)
    return Binary(scalar.operator, earlier, later)


def _fold_into(scalar: Carried, target: Expr, term: Expr) -> Stmt:
    is_compound = scalar.operator in "+*&|^"
    return Do(
        Assign(f"{scalar.operator}=", target, term)
        if is_compound
        else Assign("=", target, _folded(scalar, target, term))
    )


def _identity(scalar: Carried, scope: Scope) -> Expr:
    type = scope.resolved(scalar.type)
    if scalar.operator in ("min", "max"):
        ends = ("-INFINITY", "INFINITY") if type.is_float else EXTREMES[type.scalar or ""]
        return expr(ends[scalar.operator == "min"])
    is_bool = type.scalar == "bool"
    every_bit: Expr = Literal("true") if is_bool else Cast(scalar.type, Unary("-", ONE))
    return {"*": ONE, "&": every_bit, "&&": every_bit}.get(scalar.operator, Literal("false") if is_bool else ZERO)
