"""In a kernel whose threads meet at barriers, each thread does the work of several, in a smaller block."""

from collections.abc import Sequence
from dataclasses import replace

from warpwise.ir.analysis import Analysis, analyse
from warpwise.ir.jamming import Lane, jammed, without_jumps
from warpwise.ir.library import uses_warps
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import BLOCK_SIZE, THREAD_INDEX, Declare, Expr, Name
from warpwise.ir.tree import commented, names, replaced, substituted
from warpwise.ir.types import UNSIGNED


def merged(nest: Nest, counts: Sequence[int]) -> Nest | None:
    """By so many along x and y. The tiles keep their size. None unless the block is a constant multiple of the counts.

    Between two barriers threads may run in any order, so one thread may run them in turn.
    """
    analysis = analyse(nest)
    hidden = {word for name in names(nest.body) for word in nest.context.reached.get(name, ())}
    is_hidden = bool(names(nest.body) & {"threadIdx", "blockDim"}) or any(
        word in ("threadIdx", "blockDim", "__shared__") or word.startswith("__sync") for word in hidden
    )
    words = analysis.words(nest.body)
    is_plain = not uses_warps(words) and {each for each in words if "sync" in each} == {"__syncthreads"}
    body = without_jumps(nest.body, analysis.end)
    if body is None or is_hidden or not is_plain or not nest.context.sites or "this_thread_block" in words:
        return None
    block, lanes, old = list(nest.launch.block), list[Lane](), dict[str, Expr]()
    for at in (1, 0):
        if counts[at] == 1:
            continue
        if (analysis.start.constant(block[at]) or 1) % counts[at]:
            return None
        nest, count = nest.with_constant(f"{('columns', 'rows')[at]} per thread", counts[at])
        old[BLOCK_SIZE[at].text] = nest.cast(UNSIGNED, block[at])
        block[at] //= count
        counter = nest.fresh("i", "j", "u", "v", "part", avoiding=[each.counter for each in lanes])
        own = THREAD_INDEX[at]
        index = own * count + Name(counter) if at else own + Name(counter) * block[at]
        variable = _own_name(analysis, own) or Declare(UNSIGNED, nest.fresh(f"t{'xy'[at]}", f"thread {'xy'[at]}"))
        body = replaced(body, (variable, ()))
        old[own.text] = Name(variable.name) if variable.type == UNSIGNED else nest.cast(UNSIGNED, Name(variable.name))
        lanes.append(Lane(counter, count, nest.local(variable.type, variable.name, index)))
    parameters = (*nest.kernel.parameters, *(Declare(each.index.type.plain, each.index.name) for each in lanes))
    function = replace(nest.kernel, parameters=parameters, body=substituted(body, old))
    result = jammed(Analysis(nest, function), function.body, lanes)
    if not result:
        return None
    sizes = {each.text: nest.launch.block[at] for at, each in enumerate(BLOCK_SIZE) if each.text in old}
    launch = replace(nest.launch, grid=substituted(nest.launch.grid, sizes), block=(block[0], block[1], block[2]))
    note = "// Each thread does the work of several, so that a value read from a tile serves them all."
    return replace(nest.with_body((commented(result[0], note), *result[1:])), launch=launch)


def _own_name(analysis: Analysis, index: Expr) -> Declare | None:
    """The user's `int tx = threadIdx.x;`."""
    for each in analysis.function.body:
        if isinstance(each, Declare) and each.value == index and analysis.end.variables[each.name].value:
            return each if each.type.base != "auto" else None
    return None
