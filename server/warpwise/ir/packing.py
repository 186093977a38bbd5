"""Vector accesses: several neighbouring elements in one load or store."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from warpwise.ir.analysis import Access, Analysis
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


def packed(nest: Nest, analysis: Analysis, loop: Loop, runs: Sequence[Run], width: Name) -> tuple[Nest, Body]:
    """For a loop that `may_deal_anew`: one that takes `width` turns at once, and one for the rest."""
    end, first, lane = (nest.fresh(*wishes) for wishes in (("packed end",), ("first", "first element"), ("k", "slot")))
    aligned = nest.fresh("aligned")
    loads: list[Stmt] = []
    stores: list[Stmt] = []
    body, tests, taken = loop.body, [], [end, first, lane]
    nest, is_aligned = nest.with_definition("is aligned", _IS_ALIGNED)
    elements = []
    for run in runs:
        base = run.accesses[0].node.base if isinstance(run.accesses[0].node, Index) else None
        taken.append(
            name := nest.fresh(
                f"{base.text if isinstance(base, Name) else run.accesses[0].buffer.rpartition('.')[2]} pack",
                avoiding=taken,
            )
        )
        is_loaded = any(each.reads for each in run.accesses) and not _is_only_result(analysis, run)
        nest, load, store = replace(run, pointer=substituted(run.pointer, {loop.counter: Name(first)})).moved(
            nest, name, width.text, is_loaded
        )
        loads, stores = [*loads, *load], [*stores, *store]
        elements += [(each.node, Index(Member(Name(name), "v"), Name(lane))) for each in run.accesses]
        tests.append(Call(Name(f"{is_aligned.text}<{width.text}>"), (with_numbers(run.pointer, {loop.counter: 0}),)))
    body = mapped(
        replaced(body, *elements),
        lambda node: laid_out(node, comments=(), beside="", below=()) if isinstance(node, Stmt) else None,
    )
    counter = (nest.local(loop.type, loop.counter, Name(first) + Name(lane)),) * (loop.counter in names(body))
    type, scope = loop.type.plain, analysis.before(loop)
    # A grid's worth of packs may be more than the user's counter can add to a large size.
    is_narrow = scope.resolved(type).size_bytes == 4 and scope.varies(loop.step, *(each.text for each in GRID_SIZE))
    rest = replace(loop, start=Name(end) + loop.start)
    if is_narrow:
        position = nest.fresh("rest", "position")
        own = nest.local(type, loop.counter, Name(position))
        rest = replace(
            rest, type=LONG, counter=position, start=nest.cast(LONG, Name(end)) + loop.start, body=(own, *loop.body)
        )
    wide = code(
        f"""
        // Wide accesses where the pointers are aligned for them. The plain loop takes what is left.
        const bool {aligned} = $aligned;
        const {type} {end} = {aligned} ? $size / {width.text} * {width.text} : 0;
        for ({LONG if is_narrow else type} {first} = $start; {first} < {end}; {first} += $step) {{
            $loads;
            #pragma unroll
            for (int {lane} = 0; {lane} < {width.text}; ++{lane}) {{
                $body;
            }}
            $stores;
        }}
        """,
        aligned=all_of(dict.fromkeys(tests)),
        size=loop.end,
        start=loop.start * width,
        step=loop.step * width,
        loads=loads,
        body=(*counter, *body),
        stores=stores,
    )
    return nest, (*wide, rest)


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
