"""Shares among a row's lanes a loop that uses the partial values of a reduction, such as a prefix sum."""

from collections.abc import Sequence
from dataclasses import replace

from warpwise.ir.analysis import Analysis
from warpwise.ir.building import code
from warpwise.ir.combining import (
    FULL_MASK,
    INLINE,
    WORDS,
    Group,
    accumulated,
    helper_types,
    identity,
    mask_of,
    step_text,
    width_in_warp,
)
from warpwise.ir.dependence import carried_variables
from warpwise.ir.jumps import exits
from warpwise.ir.library import acts_outside
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import BLOCK_SIZE, ONE, WARP, Binary, Body, Call, Declare, Expr, Index, Loop, Name, Stmt
from warpwise.ir.printing import text_of
from warpwise.ir.reductions import Reduction
from warpwise.ir.tree import declared, holds, is_named_in_raw_text, mapped, names, replaced, substituted
from warpwise.ir.types import Type

ITEMS_PER_LANE = 4

_ROUNDS = """
for ({type} {base} = $start; $more; {base} += $stride) {{
    // Each lane reads several terms first, so that the loads overlap.
    $arrays;
    #pragma unroll
    for (int {item} = 0; {item} < $items; ++{item}) {{
        $index;
        $blanks;
        if ($within) {{
            $terms;
        }}
    }}
    #pragma unroll
    for (int {item} = 0; {item} < $items; ++{item}) {{
        $same_index;
        $scans;
        if ($within) {{
            $body;
        }}
    }}
}}
"""


def term_statements(analysis: Analysis, loop: Loop, running: Sequence[Reduction]) -> Body | None:
    """The part of the loop's body that works out the terms. None if it cannot run ahead of the rest."""
    targets = {each.target.text for each in running if isinstance(each.target, Name) and not each.extent}
    if len(targets) < len(running) or any(each.companions for each in running) or loop.step != ONE:
        return None
    if is_named_in_raw_text(loop, targets):
        return None
    updates = [update.statement for each in running for update in each.updates]
    last = max(at for at, each in enumerate(loop.body) if any(holds(each, update) for update in updates))
    kept: list[Stmt] = []
    missing = carried_variables(analysis, loop)
    for statement in loop.body[: last + 1]:
        rest = replaced((statement,), *((each, ()) for each in updates))
        changes = analysis.effects.stored(statement) or acts_outside(analysis.words(statement))
        needs = (names(statement) - targets) | names(rest) | {each.buffer for each in analysis.accesses(statement)}
        if not (changes or needs & missing):
            kept.append(statement)
        elif any(holds(statement, each) for each in updates) or any(exits((statement,))):
            return None
        else:
            missing |= declared(statement) | analysis.effects.assigned(statement) | analysis.effects.stored(statement)
    return tuple(kept)


def scanned(
    nest: Nest, loop: Loop, terms: Body, running: Sequence[Reduction], group: Group, lane: Name
) -> tuple[Nest, Body]:
    """The lanes take the turns in rounds. A scan tells each what the turns before its own have come to."""
    nest, items = nest.with_constant("items per lane", ITEMS_PER_LANE)
    base, item = nest.fresh("base", "round start"), nest.fresh("item", "lane item")
    holes: dict[str, list[Stmt]] = {"arrays": [], "blanks": [], "scans": []}
    body = loop.body
    for each in running:
        total = text_of(each.target)
        array, partial = nest.fresh(f"{total} terms"), nest.fresh(f"own {total}")
        slot = Index(Name(array), Name(item))
        nest, helper = _scan_helper(nest, each, group)
        holes["arrays"].append(Declare(each.type, array, None, (items,)))
        holes["blanks"] += code("$slot = $blank;", slot=slot, blank=_blank(nest, each, each.type, each.target))
        holes["scans"].append(Declare(each.type, partial, Call(helper, (slot, each.target))))
        if len(each.updates) == 1 and any(statement is each.updates[0].statement for statement in body):
            body = replaced(body, (each.updates[0].statement, accumulated(each.operator, each.type, each.target, slot)))
        terms, body = substituted(terms, {total: slot}), substituted(body, {total: Name(partial)})
    index = nest.local(loop.type, loop.counter, Name(base) + Name(item) * BLOCK_SIZE[0] + lane)
    test = "<=" if loop.is_inclusive else "<"
    return nest, code(
        _ROUNDS.format(type=loop.type.plain, base=base, item=item),
        start=loop.start,
        more=Binary(test, Name(base), loop.stop),
        stride=items * BLOCK_SIZE[0],
        items=items,
        index=[index],
        same_index=[replace(index)],
        within=Binary(test, Name(loop.counter), loop.stop),
        terms=mapped(terms, _without_comments),
        body=body,
        **holes,
    )


def _without_comments(node: Stmt | Expr) -> Stmt | None:
    """They stay with the whole body."""
    return (
        replace(node, layout=replace(node.layout, comments=(), beside="", below=())) if isinstance(node, Stmt) else None
    )


def _blank(nest: Nest, reduction: Reduction, type: Type, total: Expr) -> Expr:
    """A term that changes nothing."""
    neutral = None if reduction.is_idempotent else identity(nest, reduction.operator, type)
    return neutral[1] if neutral else total


def _scan_helper(nest: Nest, reduction: Reduction, group: Group) -> tuple[Nest, Name]:
    template, (kind,) = helper_types([reduction.type])
    word = WORDS.get(reduction.operator, reduction.operator)
    head = f"{template}{INLINE} {kind} $name({kind} term, {kind}& total) {{\n"
    nest, mask = mask_of(nest, group)

    def step(target: str, term: str) -> str:
        return step_text(reduction.operator, reduction.type, target, term)

    nest, in_warp = nest.with_definition(
        f"warp prefix {word}",
        f"// Returns the {word} of total and the terms of the lanes before this one. Then total takes in every term.\n"
        f"{head}    const int lanes = {width_in_warp(group)};\n    const int lane = threadIdx.x % {WARP};\n"
        f"    #pragma unroll\n    for (int offset = 1; offset < {WARP}; offset *= 2) {{\n"
        f"        const {kind} below = __shfl_up_sync({mask}, term, offset, lanes);\n"
        f"        if (lane >= offset) {step('term', 'below')}\n    }}\n"
        f"    const {kind} earlier = __shfl_up_sync({mask}, term, 1, lanes);\n"
        f"    {kind} before = total;\n    if (lane > 0) {step('before', 'earlier')}\n"
        f"    {step('total', f'__shfl_sync({mask}, term, lanes - 1, lanes)')}\n    return before;\n}}",
    )
    if not group.spans_warps:
        return nest, in_warp
    blank = text_of(_blank(nest, reduction, Type(kind), Name("total")))
    return nest.with_definition(
        f"block prefix {word}",
        "// The same over a row. A row that is wider than a warp has the block to itself.\n"
        f"{head}    __shared__ {kind} partial[{WARP}];\n"
        f"    if (blockDim.x <= {WARP}) return {in_warp.text}(term, total);\n"
        f"    const unsigned lane = threadIdx.x % {WARP}, warp = threadIdx.x / {WARP};\n"
        f"    {kind} own = {blank};\n    {kind} before = {in_warp.text}(term, own);\n"
        "    if (lane == 0) partial[warp] = own;\n    __syncthreads();\n"
        f"    const {kind} earlier = {in_warp.text}(lane < blockDim.x / {WARP} ? partial[lane] : {blank}, total);\n"
        "    __syncthreads();  // The next call writes partial again.\n"
        f"    {step('before', f'__shfl_sync({FULL_MASK}, earlier, warp)')}\n    return before;\n}}",
    )
