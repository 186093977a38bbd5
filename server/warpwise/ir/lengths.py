"""About how many turns a point's loops take, in the host's terms. For choosing a launch, never for legality."""

from collections.abc import Sequence

from warpwise.ir.nodes import Call, Expr, Index, Loop, Name
from warpwise.ir.sampling import sampled
from warpwise.ir.space import Space
from warpwise.ir.strides import stride
from warpwise.ir.tree import declared, find, names, substituted

_WORDS_FOR_A_TOTAL = ("nnz", "nonzero", "non_zero", "edges", "total", "values", "entries", "elements", "items")


def mean_length(space: Space, loops: Sequence[Loop]) -> Expr | None:
    """Of the longest of the loops. None if only the data tells."""
    lengths = [length for each in loops if (length := _from_bounds(space, each) or _from_total(space, each))]
    return max(lengths, key=lambda each: sum(sampled(space.scope, each)), default=None)


def _from_bounds(space: Space, loop: Loop) -> Expr | None:
    """Bounds that follow the point are taken at the middle one."""
    scope = space.analysis.before(loop)
    turns = scope.value(loop.end) - scope.value(loop.start)
    length = scope.inlined(loop.end) if turns == scope.value(loop.end) else turns.expr
    middles = {each.name: space.for_host(each.extent) // 2 for each in space.axes}
    middles |= {each.counter: scope.inlined(each.end) // 2 for each in scope.loops}
    length = substituted(length // scope.inlined(loop.step), middles)
    is_for_host = all(each.name in ("min", "max") or scope.meaning(each) for each in find(length, Call))
    locals = declared(space.analysis.function.body) | middles.keys()
    return length if is_for_host and not any(find(length, Index)) and names(length).isdisjoint(locals) else None


def _from_total(space: Space, loop: Loop) -> Expr | None:
    """For rows that lie end to end, as in CSR: a parameter that seems to count all their elements, over the rows."""
    walked = {each.buffer for each in space.analysis.accesses(loop.body) if stride(each, loop.counter) == 1}
    samples, rows = space.nest.context.samples, space.for_host(space.axes[0].extent)
    used = names(space.nest.body)

    def is_total(name: str) -> bool:
        if samples and any(all(each.values.get(name) == each.counts.get(at) for each in samples) for at in walked):
            return True
        return name not in used and any(word in name.lower() for word in _WORDS_FOR_A_TOTAL)

    sizes = [each.name for each in space.nest.kernel.parameters if space.scope.is_integer(Name(each.name))]
    total = next((name for name in sizes if name not in names(rows) and is_total(name)), None)
    # There may be no rows.
    return Name(total) // (rows + 1) if total and len(space.axes) == 1 else None
