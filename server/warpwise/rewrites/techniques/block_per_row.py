"""TODO"""

from collections.abc import Iterator

from warpwise.ir.nest import Nest
from warpwise.ir.rows import Width, in_rows, plans
from warpwise.rewrites.technique import Proposal, Technique


def _proposals(nest: Nest) -> Iterator[Proposal]:
    for plan in plans(nest):
        for width in [Width(1024), Width(1024, turns_in_block=8), Width(256), Width(512, turns_in_block=128)] if plan.length else []:
            if result := in_rows(plan, width):
                summary = f"Shared each row's turns over {plan.counter} among up to {width.most} threads."
                yield Proposal(result, summary, plan.why, needs_separate_buffers=plan.moves_stores)


TECHNIQUE = Technique("block_per_row", "Give each row up to a whole block", _proposals)
