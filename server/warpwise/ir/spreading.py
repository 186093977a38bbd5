"""Changes how many blocks share a sum whose blocks each add their part to the result."""

from dataclasses import replace

from warpwise.ir.analysis import Analysis, analyse
from warpwise.ir.building import code, expr
from warpwise.ir.combining import is_identity
from warpwise.ir.effects import root
from warpwise.ir.linearity import linear_outputs
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import (
    BLOCK_INDEX,
    BLOCK_SIZE,
    GRID_SIZE,
    ONE,
    THREAD_INDEX,
    Assign,
    Body,
    Call,
    Choice,
    Declare,
    Do,
    Expr,
    If,
    Index,
    Loop,
    Name,
    Stmt,
    Unary,
)
from warpwise.ir.reductions import reductions_of
from warpwise.ir.scope import Scope
from warpwise.ir.sharing import is_dealt_out
from warpwise.ir.tree import commented, names, replaced, substituted
from warpwise.ir.types import SIZE, Type

_GRID = tuple(each.text for each in (*BLOCK_INDEX, *GRID_SIZE))
_ATOMIC_TYPES = ("int", "unsigned", "float", "double")


def with_more_blocks(nest: Nest, most: int) -> Nest | None:
    """One block's loop is shared among many, which add their results atomically."""
    analysis = analyse(nest)
    at, loop = next(((at, each) for at, each in enumerate(nest.body) if isinstance(each, Loop)), (0, None))
    is_one_block = all(each.whole == 1 for each in (*nest.launch.grid, *nest.launch.block[1:]))
    if (
        loop is None
        or not is_one_block
        or analysis.end.varies(nest.body, *_GRID)
        or not analysis.is_pure(nest.body[:at])
    ):
        return None
    scope, reductions = analysis.before(loop), reductions_of(analysis, loop)
    is_sum = all(
        each.operator == "+" and is_identity("+", each.initial) and not each.is_running for each in reductions or ()
    )
    if not (reductions and is_sum and is_dealt_out(scope, loop)) or analysis.effects.stored(loop):
        return None
    outputs = linear_outputs(analysis, nest.body[at + 1 :], {name for each in reductions for name in each.variables})
    updates = [(each, _atomically(analysis, each)) for each in outputs or ()]
    size = scope.inlined(loop.end)
    if not updates or not all(new for _, new in updates) or not _is_for_host(nest, scope, size):
        return None
    block, blocks = (
        nest.cast(loop.type, each[0]) if scope.resolved(loop.type).size_bytes == 8 else each[0]
        for each in (BLOCK_INDEX, GRID_SIZE)
    )
    wide = commented(
        replace(loop, start=block * loop.step + loop.start, step=blocks * loop.step),
        "// Many blocks share the loop, and each adds its part to the result.",
    )
    body = replaced(nest.body, (loop, wide), *((old, new) for old, new in updates if new))
    return _with_capped_grid(nest.with_body(body), size // nest.launch.block[0] + 1, scope.type_of(size), most)


def with_blocks_summed(nest: Nest, most: int) -> Nest | None:
    """Where each thread brings one value to a block's sum, it now brings those of several blocks."""
    analysis, needed = analyse(nest), nest.launch.grid[0]
    is_flat = all(each.whole == 1 for each in nest.launch.grid[1:])
    if not (is_flat and analysis.cooperates(nest.body)) or any(name.startswith("$") for name in names(needed)):
        return None
    found = next(filter(None, (_seed(analysis, nest.body, at) for at in range(len(nest.body)))), None)
    if found is None or analysis.end.varies(nest.body, *_GRID[1:]) or nest.launch.locals:
        return None
    first, end, target, value = found
    scope, rest = analysis.before(nest.body[end - 1]), nest.body[end:]
    inner = tuple(each for each in nest.body[:first] if analysis.before(each).varies(each, _GRID[0]))
    is_kept_apart = names(rest).isdisjoint({_GRID[0], *(each.name for each in inner if isinstance(each, Declare))})
    is_hidden = any(_GRID[0] in scope.feeds.get(name, ()) for name in nest.functions)
    type = scope.type_of(target).plain if scope.type_of(target).scalar else analysis.end.type_of(target).plain
    if is_hidden or not (
        is_kept_apart and analysis.is_pure((*nest.body[:first], value)) and type.scalar in _ATOMIC_TYPES
    ):
        return None
    outputs = linear_outputs(analysis, rest, root(target))
    if not outputs or not all(isinstance(each.expr, Call) for each in outputs):
        return None
    total, block, count = nest.fresh("sum", "own sum"), nest.fresh("block", "tile"), nest.fresh("blocks", "block count")
    loop = code(
        f"""
        // Each block stands in for several, so that fewer of them pay for the reduction.
        const unsigned {count} = $needed;
        {type} {total} = 0;
        for (unsigned {block} = blockIdx.x; {block} < {count}; {block} += gridDim.x) {{
            $inner;
            {total} += $value;
        }}
        """,
        needed=needed,
        inner=substituted(inner, {_GRID[0]: Name(block)}),
        value=substituted(value, {_GRID[0]: Name(block)}),
    )
    own = nest.body[first]
    seed = replace(own, value=Name(total)) if isinstance(own, Declare) else Do(Assign("=", target, Name(total)))
    outer = tuple(each for each in nest.body[:first] if not any(each is other for other in inner))
    return _with_capped_grid(nest.with_body((*outer, *loop, seed, *rest)), needed, scope.type_of(needed), most)


def _seed(analysis: Analysis, body: Body, at: int) -> tuple[int, int, Expr, Expr] | None:
    """The statements that give a local, or the thread's own shared element, a value from memory. And that value."""
    scope = analysis.before(body[at])
    target: Expr
    match body[at : at + 2]:
        case (Declare(name=name, value=Expr() as start), If(test, (Do(Assign("=", Name(same), value)),), ())) if (
            name == same
        ):
            target, value, end = Name(name), Choice(test, value, start), at + 2
        case (Declare(name=name, value=Expr() as value), *_):
            target, end = Name(name), at + 1
        case (Do(Assign("=", Index() as target, value)), *_):
            end = at + 1
        case (If(test, (Do(Assign("=", Index() as target, value)),), (Do(Assign("=", same, other)),)), *_) if (
            target == same
        ):
            value, end = Choice(test, value, other), at + 1
        case _:
            return None
    is_own = not isinstance(target, Index) or (
        scope.value(target.index) == scope.value(THREAD_INDEX[0]) and analysis.cooperates(target)
    )
    is_loaded = any(each.reads and each.buffer not in analysis.stored for each in analysis.accesses(body[at:end]))
    return (at, end, target, value) if is_own and is_loaded and scope.varies(value, _GRID[0]) else None


def _atomically(analysis: Analysis, output: Do) -> Stmt | None:
    match output.expr:
        case Assign(operator, Index(base, index) as place, value):
            type = analysis.before(output).type_of(place)
            pointer = base if index.whole == 0 else Unary("&", place)
            call = Call(Name("atomicAdd"), (pointer, value if operator == "+=" else Unary("-", value)))
            return replace(output, expr=call) if type.scalar in _ATOMIC_TYPES else None
    return output if isinstance(output.expr, Call) else None


def _is_for_host(nest: Nest, scope: Scope, size: Expr) -> bool:
    return names(size) & scope.variables.keys() <= {each.name for each in nest.kernel.parameters} and not scope.varies(
        size, *(each.text for each in (*THREAD_INDEX, *BLOCK_SIZE))
    )


def _with_capped_grid(nest: Nest, needed: Expr, type: Type, most: int) -> Nest:
    nest, room = nest.with_constant("max blocks", most)
    local = Declare((type.plain if type.is_integer else SIZE).qualified("const"), nest.fresh("needed blocks"), needed)
    blocks = expr("min($needed, $room)", needed=local.name, room=room)
    return replace(nest, launch=replace(nest.launch, grid=(blocks, ONE, ONE), locals=(local,)))
