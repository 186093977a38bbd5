"""Loops whose turns are dealt out among a group of threads, one each in rotation."""

from warpwise.ir.analysis import Analysis
from warpwise.ir.dependence import carried_variables
from warpwise.ir.effects import is_atomic
from warpwise.ir.nodes import (
    BLOCK_SIZE,
    GRID_SIZE,
    ONE,
    THREAD_INDEX,
    Call,
    Declare,
    Do,
    Expr,
    Loop,
    Member,
    Name,
    Stmt,
)
from warpwise.ir.polynomial import atom
from warpwise.ir.reductions import reductions_of
from warpwise.ir.scope import Scope
from warpwise.ir.space import index_value
from warpwise.ir.strides import is_global
from warpwise.ir.tree import find, holds, names


def is_dealt_out(scope: Scope, loop: Loop) -> bool:
    """Whether it starts at the thread's rank in a group, and steps by the group's size."""
    start, step = scope.value(loop.start), scope.value(loop.step)
    for thread in range(3):
        for grid in (None, *range(3)):
            blocks = ONE if grid is None else GRID_SIZE[grid]
            if start == index_value(grid, thread, scope) and step == scope.value(blocks * BLOCK_SIZE[thread]):
                return True
    width = scope.value(BLOCK_SIZE[0])
    is_in_warp = start == atom(THREAD_INDEX[0]) % step and width.divided_exactly(step) is not None
    return is_in_warp or (step.constant is not None and step.constant == _group_size(scope, loop))


def may_deal_anew(analysis: Analysis, loop: Loop) -> bool:
    """Whether nothing depends on which of the group's threads takes which turn."""
    if not is_dealt_out(analysis.before(loop), loop):
        return False
    reductions = reductions_of(analysis, loop)
    if reductions is None or any(each.is_running for each in reductions):
        return False
    if not all(_is_combined(analysis, loop, each) for each in carried_variables(analysis, loop)):
        return False
    inside = [each for each in analysis.accesses(loop.body) if is_global(each) or not each.is_atomic]
    outside = [each for each in analysis.accesses(analysis.function.body) if not holds(loop, each.statement)]
    return not any(
        a.buffer == b.buffer and (a.writes or b.writes) and not (a.is_atomic and b.is_atomic)
        for a in inside
        for b in outside
    )


def _group_size(scope: Scope, loop: Loop) -> int | None:
    """Of the cooperative group whose `thread_rank()` the loop starts at."""

    def first_value(expr: Expr) -> Expr | None:
        variable = scope.variables.get(expr.text) if isinstance(expr, Name) else None
        if variable and isinstance(variable.statement, Declare) and not variable.is_assigned:
            return variable.statement.value
        return expr

    match first_value(loop.start):
        case Call(Member(group, "thread_rank")):
            match first_value(group):
                case Call(Name(text), name="tiled_partition") if (size := text.partition("<")[2].strip("> ")).isdigit():
                    return int(size)
    return None


def _is_combined(analysis: Analysis, loop: Loop, name: str) -> bool:
    """Whether the next use of a thread's partial result hands it to the others."""
    statements = list(find(analysis.function.body, Stmt))
    later = statements[next(at for at, each in enumerate(statements) if each is loop) :]
    uses = (each for each in later if isinstance(each, Do | Declare) and name in names(each) and not holds(loop, each))
    use = next(uses, None)
    return use is not None and (analysis.cooperates(use) or any(map(is_atomic, find(use, Call))))
