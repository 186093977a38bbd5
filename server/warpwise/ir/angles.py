"""The sine and the cosine of one angle, from one call."""

from collections.abc import Sequence
from dataclasses import replace

from warpwise.ir.analysis import Analysis
from warpwise.ir.building import code
from warpwise.ir.hoisting import local_name
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import Body, Call, Declare, Do, Jump, Name
from warpwise.ir.powers import is_call_of, library_call, real_of
from warpwise.ir.tree import declared, names, replaced
from warpwise.ir.types import Type
from warpwise.ir.visiting import always_evaluated, blocks, with_each_function


def with_joint_angles(nest: Nest) -> Nest:
    """Both functions first reduce the angle to one period, which is most of their work."""

    def change(analysis: Analysis) -> Body:
        while body := next(filter(None, (_joined(analysis, each) for each in blocks(analysis.function.body))), None):
            analysis = Analysis(nest, replace(analysis.function, body=body))
        return analysis.function.body

    return with_each_function(nest, change)


def _joined(analysis: Analysis, block: Body) -> Body | None:
    nest = analysis.nest
    calls = [
        (at, node)
        for at, statement in enumerate(block)
        if isinstance(statement, Declare | Do | Jump)
        for node in always_evaluated(statement)
        if isinstance(node, Call) and (is_call_of(node, "sin", nest) or is_call_of(node, "cos", nest))
    ]
    for first, call in calls:
        scope, angle = analysis.before(block[first]), call.arguments[0]
        type = real_of(call, scope)
        same = [
            each
            for at, each in calls
            if at >= first and each.arguments == call.arguments and real_of(each, scope) == type
            if analysis.is_stable(angle, scope, block[first : at + 1]) and not analysis.cooperates(block[first:at])
        ]
        if type is None or len({each.name[:3] for each in same}) < 2 or names(angle) & declared(block[first]):
            continue
        return _with_one_call(analysis, block, first, same, type)
    return None


def _with_one_call(analysis: Analysis, block: Body, first: int, calls: Sequence[Call], type: Type) -> Body:
    """A local that only holds one of the results takes it directly."""
    results = {stem: local_name(analysis, word) for stem, word in (("sin", "sine"), ("cos", "cosine"))}
    holders: dict[str, Declare] = {}
    for at, each in enumerate(block):
        call = next((call for call in calls if isinstance(each, Declare) and each.value is call), None)
        if call and isinstance(each, Declare) and each.type.plain == type:
            earlier = block[first:at]
            is_free = each.name not in {*names(earlier), *declared(earlier), *analysis.effects.assigned(block)}
            if is_free and holders.setdefault(call.name[:3], each) is each:
                results[call.name[:3]] = each.name
    sine, cosine = results["sin"], results["cos"]
    text = f"{type} {sine};\n{type} {cosine};\n$joint($angle, &{sine}, &{cosine});"
    opening = code(text, joint=library_call("sincos", type).callee, angle=calls[0].arguments[0])
    pairs = [(each, Name(results[each.name[:3]])) for each in calls]
    new: list[Body] = [() if each in holders.values() else (replaced(each, *pairs),) for each in block]
    new[first] = (*opening, *new[first])
    return replaced(analysis.function.body, *zip(block, new, strict=True))
