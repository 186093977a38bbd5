"""Vector accesses: several neighbouring elements in one load or store."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from warpwise.ir.analysis import Access, Analysis, analyse
from warpwise.ir.building import code, with_numbers
from warpwise.ir.jumps import exits
from warpwise.ir.logic import all_of
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import (
    GRID_SIZE,
    Assign,
    Binary,
    Body,
    Call,
    Choice,
    Do,
    Expr,
    Index,
    Loop,
    Member,
    Name,
    Node,
    Stmt,
    Unary,
)
from warpwise.ir.polynomial import number
from warpwise.ir.strides import is_global
from warpwise.ir.tree import declared, find, holds, laid_out, mapped, names, replaced, substituted, walk
from warpwise.ir.types import LONG, Type

WIDEST_BYTES = 16
_PACK = """
// N neighbouring elements, aligned so that they move in wide accesses.
template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) $name {
    T v[N];
};
"""
_IS_ALIGNED = """
template <int N, typename T>
__device__ inline bool $name(const T* p) { return reinterpret_cast<size_t>(p) % (sizeof(T) * N) == 0; }
"""


@dataclass(frozen=True)
class Run:
    """Accesses to neighbouring elements of one buffer, which one pack can serve."""

    accesses: Sequence[Access]
    pointer: Expr
    """To the first element."""
    element: Type

    @property
    def writes(self) -> bool:
        return any(each.writes for each in self.accesses)

    @property
    def element_bytes(self) -> int:
        return max(each.size_bytes or WIDEST_BYTES for each in self.accesses[0].scope.instances(self.element))

    def moved(self, nest: Nest, name: str, width: str, is_loaded: bool) -> tuple[Nest, Body, Body]:
        """The statements that declare the pack and load it, and those that store it."""
        nest, pack = nest.with_definition("Pack", _PACK)
        type = f"{pack.text}<{self.element.base}, {width}>"
        load = f" = *reinterpret_cast<const {type}*>($p)" * is_loaded
        before = code(f"{'const ' * (not self.writes)}{'auto' if is_loaded else type} {name}{load};", p=self.pointer)
        return nest, before, code(f"*reinterpret_cast<{type}*>($p) = {name};", p=self.pointer) * self.writes


def element_type(access: Access) -> Type | None:
    """As the user names it. None unless a few of them make up a wide access."""
    scope = access.scope
    if not isinstance(access.node, Index) or access.is_atomic or not is_global(access):
        return None
    type = scope.type_of(access.node)
    is_small = all(each.size_bytes in (1, 2, 4, 8) and not each.pointers for each in scope.instances(type))
    return scope.nest.spelled(type.plain) if is_small and "volatile" not in type.qualifiers else None


def runs_along(analysis: Analysis, loop: Loop) -> list[Run]:
    """Those that every turn touches, one element further on each time. Their pointers name the counter."""
    accesses, local = analysis.accesses(loop.body), declared(loop.body)
    certain = {id(each) for each in _certain_statements(loop.body)}
    runs = []
    for key in dict.fromkeys((each.buffer, each.offset) for each in accesses):
        same = [each for each in accesses if (each.buffer, each.offset) == key]
        first = next((each for each in same if id(each.statement) in certain and is_always_evaluated(each)), None)
        if first is None or first.offset is None or not isinstance(first.node, Index):
            continue
        scope, element = first.scope, element_type(first)
        pointer = scope.inlined(first.node.base + first.node.index, keeping=scope.variables.keys() - local)
        is_alone = first.buffer not in analysis.effects.stored(loop.body) or len(same) == sum(
            each.buffer == first.buffer for each in accesses
        )
        is_fixed = names(pointer).isdisjoint(local) and analysis.is_stable(pointer, scope, loop.body)
        is_plain = all(element_type(each) and not _is_addressed(each) for each in same)
        if element and is_alone and is_fixed and is_plain and scope.slope(first.offset, loop.counter) == number(1):
            runs.append(Run(same, pointer, element))
    return runs


def packed(nest: Nest, loops: Sequence[Loop], width: Name) -> Nest:
    """Each loop that `may_deal_anew` becomes one that takes `width` turns at once, and one for the rest."""
    packer = _Packer(nest, width)
    pairs = [(each, packer.packed(each)) for each in loops]
    return packer.nest.with_body(replaced(nest.body, *pairs))


class _Packer:
    def __init__(self, nest: Nest, width: Name) -> None:
        self._analysis, self._width = analyse(nest), width
        self._first, self._lane = nest.fresh("first", "first element"), nest.fresh("k", "slot")
        self._ends: list[str] = []
        self.nest, self._is_aligned = nest.with_definition("is aligned", _IS_ALIGNED)

    def packed(self, loop: Loop) -> Body:
        runs, width, scope = runs_along(self._analysis, loop), self._width.text, self._analysis.before(loop)
        # A grid's worth of packs may be more than the user's counter can add to a large size.
        is_narrow = scope.resolved(loop.type).size_bytes == 4 and scope.varies(
            loop.step, *(each.text for each in GRID_SIZE)
        )
        aligned, end = (self.nest.fresh(each, avoiding=self._ends) for each in ("aligned", "packed end"))
        note = "// Wide accesses where the pointers are aligned for them. The plain loop takes what is left."
        tests = (
            Call(Name(f"{self._is_aligned.text}<{width}>"), (with_numbers(each.pointer, {loop.counter: 0}),))
            for each in runs
        )
        wide = code(
            f"""
            {"" if self._ends else note}
            const bool {aligned} = $aligned;
            const {loop.type.plain} {end} = {aligned} ? $size / {width} * {width} : 0;
            for ({LONG if is_narrow else loop.type.plain} {self._first} = $start; $first < {end}; $first += $step) {{
                $body;
            }}
            """.replace("$first", self._first),
            aligned=all_of(dict.fromkeys(tests)),
            size=loop.end,
            start=loop.start * self._width,
            step=loop.step * self._width,
            body=self._turns(loop, runs),
        )
        self._ends += (aligned, end)
        return *wide, self._rest(loop, Name(end), is_narrow)

    def _turns(self, loop: Loop, runs: Sequence[Run]) -> Body:
        """The loads of the packs, the user's body once for each element, and the stores."""
        first, lane, taken = Name(self._first), self._lane, list[str]()
        loads, stores, elements = list[Stmt](), list[Stmt](), list[tuple[Node, Node]]()
        for run in runs:
            pointer = run.accesses[0].node.base if isinstance(run.accesses[0].node, Index) else None
            stem = pointer.text if isinstance(pointer, Name) else run.accesses[0].buffer.rpartition(".")[2]
            taken.append(name := self.nest.fresh(f"{stem} pack", avoiding=taken))
            is_loaded = any(each.reads for each in run.accesses) and not _is_only_result(self._analysis, run)
            moved = replace(run, pointer=substituted(run.pointer, {loop.counter: first}))
            self.nest, load, store = moved.moved(self.nest, name, self._width.text, is_loaded)
            loads += load
            stores += store
            elements += [(each.node, Index(Member(Name(name), "v"), Name(lane))) for each in run.accesses]
        body = replaced(loop.body, *elements)
        counter = (self.nest.local(loop.type, loop.counter, first + Name(lane)),) * (loop.counter in names(body))
        text = f"#pragma unroll\nfor (int {lane} = 0; {lane} < $width; ++{lane}) {{\n$body;\n}}"
        return *loads, *code(text, width=self._width, body=(*counter, *mapped(body, _copied))), *stores

    def _rest(self, loop: Loop, end: Name, is_narrow: bool) -> Loop:
        if not is_narrow:
            return replace(loop, start=end + loop.start)
        position = self.nest.fresh("rest", "position")
        body = (self.nest.local(loop.type, loop.counter, Name(position)), *loop.body)
        return replace(loop, type=LONG, counter=position, start=self.nest.cast(LONG, end) + loop.start, body=body)


def _copied(node: Node) -> Node | None:
    """Statements are known by identity, so the two loops must not share any."""
    return laid_out(node) if isinstance(node, Stmt) else None


def moves_past_a_write(analysis: Analysis, loop: Loop) -> bool:
    """Whether packing changes the result when one buffer is passed twice. Any other overlap is a race already."""
    accesses = [each for each in analysis.accesses(loop.body) if is_global(each) and not each.is_atomic]
    return any(a.writes and a.buffer != b.buffer for at, a in enumerate(accesses) for b in accesses[at + 1 :])


def is_always_evaluated(access: Access) -> bool:
    """Whenever its statement runs."""
    for part in walk(access.statement):
        if isinstance(part, Choice) and holds((part.then, part.otherwise), access.node):
            return False
        if isinstance(part, Binary) and part.operator in ("&&", "||") and holds(part.right, access.node):
            return False
    return True


def _certain_statements(body: Body) -> Iterator[Stmt]:
    for statement in body:
        yield statement
        if any(exits((statement,))):
            return


def _is_addressed(access: Access) -> bool:
    """As by `__ldg(&x[i])`, which needs the element to be in device memory."""
    is_pointed_at = any(each.operator == "&" and each.operand is access.node for each in find(access.statement, Unary))
    return is_pointed_at or not holds(access.statement, access.node)


def _is_only_result(analysis: Analysis, run: Run) -> bool:
    """Whether it is only handed to a function that assigns it before anything else."""
    only = run.accesses[0]
    call = only.statement.expr if isinstance(only.statement, Do) and len(run.accesses) == 1 else None
    if not isinstance(call, Call) or len(callees := analysis.nest.functions.get(call.name, ())) != 1:
        return False
    name = next(
        (each.name for each, given in zip(callees[0].parameters, call.arguments, strict=False) if given is only.node),
        "",
    )
    match next((each for each in _certain_statements(callees[0].body) if name in names(each)), None):
        case Do(Assign("=", Name(target), value)):
            return target == name and name not in names(value)
    return False
