"""TODO"""

from collections.abc import Iterator

from warpwise.ir.nest import Nest
from warpwise.ir.nodes import WARP
from warpwise.ir.rows import Width, in_rows, plans
from warpwise.rewrites.technique import Proposal, Technique


def _proposals(nest: Nest) -> Iterator[Proposal]:
    for plan in plans(nest):
        if plan.length:
            widths = [Width(WARP), Width(WARP, turns_in_warp=2), Width(WARP, turns_in_warp=8)][: 3 if plan.coalesces else 1]
        else:
            widths = [Width(WARP, least) for least in (4, 2, 8, WARP)]
        for width in widths:
            if result := in_rows(plan, width):
                summary = f"Shared each row's turns over {plan.counter} among up to {WARP} lanes."
                yield Proposal(result, summary, plan.why, needs_separate_buffers=plan.moves_stores)


TECHNIQUE = Technique("warp_per_row", "Give each row a group of lanes", _proposals)
