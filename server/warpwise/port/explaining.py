"""Why a loop is not parallel, in words and with the line."""

from warpwise.ir.nodes import Jump, Loop, Stmt, While
from warpwise.ir.printing import text_of
from warpwise.ir.tree import find
from warpwise.port.declining import BeyondAnalysisError, beyond_analysis, line_in
from warpwise.port.dependences import Dependences
from warpwise.port.folding import reductions_in
from warpwise.port.obstacles import own_parts
from warpwise.port.scattering import is_indirect


def why_not_counted(loop: Loop | While) -> BeyondAnalysisError:
    test = f"runs while `{text_of(loop.condition)}`, so it " if isinstance(loop, While) else ""
    return beyond_analysis(f"the loop {test}has turns that cannot be counted before they run", loop)


def why_not_parallel(found: Dependences) -> BeyondAnalysisError:
    loop = found.loop
    line = line_in(loop)
    subject = f"the loop on line {line}" if line else "the loop"
    if found.exit:
        what = f"`{found.exit.keyword}`" if isinstance(found.exit, Jump) else "a swap of pointers"
        return beyond_analysis(f"{what} makes each turn of {subject} depend on those before it", (found.exit, loop))
    reductions = reductions_in(found) if found.variables else []
    if reductions is None or (any(each.is_running for each in reductions) and not found.arrays):
        effects = found.analysis.effects
        place = next(each for each in find(loop.body, Stmt) if effects.assigned(own_parts(each)) & found.variables)
        carried = ", ".join(f"`{name}`" for name in sorted(found.variables))
        reason = f"each turn needs {carried} from the turn before, and not as a plain sum, minimum or maximum"
        return beyond_analysis(f"{subject} has a true dependence: {reason}", (place, loop))
    for first, second in found.arrays.values():
        earlier = f"an earlier turn {'wrote' if first.writes else 'read'} as `{first.text}`"
        if is_indirect(first) or is_indirect(second):
            reason = f"may have a dependence: `{second.text}` may be an element that {earlier}"
        elif first.writes and second.reads:
            reason = f"has a true dependence: `{second.text}` reads what {earlier}"
        else:
            reason = f"has a dependence: `{second.text}` overwrites what {earlier}"
        return beyond_analysis(f"{subject} {reason}", (second.statement, loop))
    return beyond_analysis(f"{subject} uses its running totals in a way that a prefix sum cannot give", loop)
