"""Atomic updates whose result is not used, and the gathering of many into one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from warpwise.ir.analysis import Access, Analysis
from warpwise.ir.building import Filling, code, expr
from warpwise.ir.combining import WHOLE_BLOCK, WHOLE_WARP, accumulated, combiner, identity
from warpwise.ir.jumps import exits
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import (
    WARP,
    ZERO,
    Assign,
    Binary,
    Body,
    Call,
    Declare,
    Do,
    Expr,
    Index,
    Literal,
    Name,
    Stmt,
    Unary,
)
from warpwise.ir.scheduling import block_size, capped, fused, index_type
from warpwise.ir.space import Space
from warpwise.ir.tree import commented, declared, find, replaced
from warpwise.ir.types import Type
from warpwise.ir.updates import Operator

_OPERATORS: Mapping[str, Operator] = {
    "atomicAdd": "+", "atomicMin": "min", "atomicMax": "max", "atomicAnd": "&", "atomicOr": "|", "atomicXor": "^",
}  # fmt: skip
_TYPES = ("int", "unsigned", "int64", "uint64", "float", "double")


@dataclass(frozen=True, eq=False)
class Atomic:
    statement: Do
    call: Call
    access: Access
    operator: Operator
    type: Type

    @property
    def term(self) -> Expr:
        return self.call.arguments[1]

    def on(self, pointer: Expr, term: Expr) -> Do:
        return Do(replace(self.call, arguments=(pointer, term)))


def atomics_by_buffer(analysis: Analysis) -> dict[str, list[Atomic]]:
    """The buffers that see nothing but atomic updates of one kind."""
    groups: dict[str, list[Atomic | None]] = {}
    for access in analysis.accesses(analysis.function.body):
        groups.setdefault(access.buffer, []).append(atomic_of(access))
    known = {buffer: [each for each in group if each] for buffer, group in groups.items() if None not in group}
    return {buffer: group for buffer, group in known.items() if len({each.operator for each in group}) == 1}


def atomic_of(access: Access) -> Atomic | None:
    statement = access.statement
    call = statement.expr if isinstance(statement, Do) else None
    if not (access.is_atomic and isinstance(statement, Do) and isinstance(call, Call) and call.name in _OPERATORS):
        return None
    type = access.scope.type_of(call.arguments[0]).element
    is_own = sum(each.name.startswith("atomic") for each in find(call, Call)) == 1
    is_known = type.scalar in _TYPES and len(call.arguments) == 2 and access.offset is not None
    return Atomic(statement, call, access, _OPERATORS[call.name], Type(type.base)) if is_own and is_known else None


def in_capped_blocks(space: Space, threads: int, most_blocks: int) -> Space | None:
    """All the points on one axis, which a limited number of blocks of one dimension loop over."""
    nest, size = block_size(space, threads)
    order = [each.name for each in sorted(space.axes, key=lambda each: 3 if each.thread is None else each.thread)]
    flat = fused(replace(space, nest=nest), order, index_type(space)) if len(order) > 1 else replace(space, nest=nest)
    axis = flat.axes[0] if flat else None
    if flat is None or axis is None or not axis.is_known_to_kernel or nest.bounds:
        return None
    needed = nest.rounded_up(flat.for_host(axis.extent), size)
    return capped(flat.with_axes(replace(axis, grid=0, thread=0, threads=size)), axis.name, needed, most_blocks)


def gathered(space: Space, groups: Sequence[Sequence[Atomic]], threads: int, most_blocks: int) -> Nest | None:
    """Each group updates one address that is the same for all points. A block then makes one update for them all."""
    nest, before, after, pairs, taken = space.nest, list[Stmt](), list[Stmt](), [], list[str]()
    for first, *others in groups:
        start = identity(nest, first.operator, first.type)
        if start is None:
            return None
        taken.append(name := space.fresh(f"block {first.access.buffer.rpartition('.')[2]}", avoiding=tuple(taken)))
        nest, helper = combiner(start[0], first.operator, first.type, WHOLE_BLOCK)
        before.append(Declare(first.type, name, start[1]))
        pairs += [
            (each.statement, accumulated(first.operator, first.type, Name(name), _as_element(each)))
            for each in (first, *others)
        ]
        update = first.on(first.access.scope.inlined(first.call.arguments[0]), Name(name))
        text = f"{name} = $helper({name});\nif (threadIdx.x == 0 && {name} != $start) $update;"
        after += code(text, helper=helper, start=start[1], update=(update,))
    flat = in_capped_blocks(replace(space, nest=nest, body=replaced(space.body, *pairs)), threads, most_blocks)
    result = flat.bound() if flat else None
    note = commented(after[0], "", "// One atomic for the whole block.")
    return result and result.with_body((*before, *result.body, note, *after[1:]))


def privatised(
    space: Space, group: Sequence[Atomic], hint: Expr, room: int, threads: int, most_blocks: int
) -> Nest | None:
    """The block keeps its own copy of the buffer's first elements, as many as `hint` says and `room` allows.

    Updates of other elements go on as before, so any hint is right.
    """
    first, buffer = group[0], group[0].access.buffer
    start = identity(space.nest, first.operator, first.type)
    if start is None or "." in buffer:
        return None
    nest, capacity = start[0].with_constant("shared bins", room)
    copy, count, slot = space.fresh(f"block {buffer}"), space.fresh("bins", "bin count"), space.fresh("b", "slot")
    size = capacity if hint.whole else Name(count)
    pairs = []
    for each in group:
        index = _index(each)
        if index is None:
            return None
        own = each.on(Unary("&", Index(Name(copy), index)), each.term)
        is_byte = each.access.scope.type_of(index).scalar == "uint8" and hint.whole and room >= 256
        text = "if ($index >= 0 && $index < $size) $own;\nelse $old;"
        is_unsigned = (each.access.scope.type_of(index).scalar or "").startswith("u")
        is_unsigned |= Binary(">=", index, ZERO) in each.access.scope.conditions
        choice = code(
            text.replace("$index >= 0 && ", "") if is_unsigned else text,
            index=index,
            size=size,
            own=(own,),
            old=(Do(each.call),),
        )
        pairs.append((each.statement, (own,) if is_byte else choice))
    flat = in_capped_blocks(replace(space, nest=nest, body=replaced(space.body, *pairs)), threads, most_blocks)
    result = flat.bound() if flat else None
    element = Index(Name(copy), Name(slot))
    loop = f"for (int {slot} = threadIdx.x; {slot} < $size; {slot} += blockDim.x)"
    limit = (
        ()
        if hint.whole
        else (Declare(Type("int").qualified("const"), count, expr("$a < $b ? $a : $b", a=hint, b=capacity)),)
    )
    text = f"""
        // The block gathers its updates in shared memory, and hands each bin on once.
        __shared__ {first.type} {copy}[{capacity.text}];
        $limit;
        {loop} $element = $start;
        __syncthreads();

        $work;

        __syncthreads();
        {loop} {{
            if ($element != $start) $flush;
        }}
        """
    flush = first.on(Unary("&", Index(Name(buffer), Name(slot))), element)
    holes: dict[str, Filling] = {"limit": limit, "size": size, "element": element, "start": start[1], "flush": (flush,)}
    return result and result.with_body(code(text, work=result.body, **holes))


def with_warp_atomics(analysis: Analysis) -> Nest | None:
    """Where all threads of a block of whole warps make an atomic on one address, only one of each warp does."""
    nest, pairs = analysis.nest, list[tuple[Stmt, Body]]()
    for statement in takewhile(lambda each: not any(exits((each,))), nest.body):
        own = (atomic_of(each) for each in analysis.accesses(statement) if each.statement is statement)
        atomic = next(filter(None, own), None)
        if atomic and atomic.access.offset and not atomic.access.scope.varies(atomic.access.offset, "threadIdx.x"):
            nest, helper = combiner(nest, atomic.operator, atomic.type, WHOLE_WARP)
            name = nest.fresh(
                f"{atomic.term.text if isinstance(atomic.term, Name) else 'total'} of warp",
                avoiding=declared([new for _, group in pairs for new in group]),
            )
            total = nest.local(atomic.type, name, Call(helper, (_as_element(atomic),)))
            update = atomic.on(atomic.call.arguments[0], Name(name))
            pairs.append((statement, (total, *code(f"if (threadIdx.x % {WARP} == 0) $update;", update=(update,)))))
    return nest.with_body(replaced(nest.body, *pairs)) if pairs else None


def _as_element(atomic: Atomic) -> Expr:
    """The atomic converts its argument before it combines it."""
    scope = atomic.access.scope
    is_same = scope.type_of(atomic.term).scalar == atomic.type.scalar or atomic.term.whole is not None
    return atomic.term if is_same else scope.nest.cast(atomic.type, atomic.term)


def _index(atomic: Atomic) -> Expr | None:
    """From the start of the buffer, in the user's words where the pointer is written that way."""
    access = atomic.access
    match access.node:
        case Index(Name(access.buffer), index) | Index(Binary("+", Name(access.buffer), index), Literal("0")):
            return index if not any(find(index, Assign)) and access.scope.is_integer(index) else None
    return access.offset.expr if access.offset and all(isinstance(each, Name) for each in access.offset.atoms) else None
