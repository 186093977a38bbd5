"""Brings the loops of serial code to the IR's counted form."""

from dataclasses import replace
from itertools import pairwise

from warpwise.ir.analysis import Analysis
from warpwise.ir.jumps import exits, without_exits
from warpwise.ir.logic import negated
from warpwise.ir.nodes import (
    ONE,
    ZERO,
    Assign,
    Binary,
    Block,
    Body,
    Cast,
    Choice,
    Declare,
    Do,
    Expr,
    Index,
    Jump,
    Literal,
    Loop,
    Name,
    Node,
    Stmt,
    Unary,
    While,
)
from warpwise.ir.normalising import in_each_block, normalised
from warpwise.ir.scope import Scope
from warpwise.ir.tree import declared, find, mapped, names, renamed, replaced, rewritten, walk
from warpwise.ir.types import INT, LONG, Type
from warpwise.ir.visiting import always_evaluated
from warpwise.port.library import position_of
from warpwise.port.lifetimes import with_private_scalars
from warpwise.port.serial import Serial


def with_plain_loops(serial: Serial) -> Serial:
    body = _without_blocks(mapped(_without_auto(serial), _without_steps_inside), serial)
    body = _with_fixed_parameters(body, serial)
    body = in_each_block(body, lambda block: _without_countdowns(block, serial))
    body = _normalised(with_private_scalars(_normalised(body, serial)), serial)
    while (turned := _one_turned(serial.analysed(body), serial)) is not body:
        body = _normalised(turned, serial)
    body = in_each_block(mapped(body, _without_continues), lambda block: _without_position_counters(block, serial))
    return replace(serial, body=body)


def _without_auto(serial: Serial) -> Body:
    """Of pointers, which would otherwise pass for counters."""
    changes = []
    for each in find(serial.body, Declare):
        if each.type.base == "auto" and each.value and not each.type.is_reference:
            type = serial.analysis.before(each).type_of(each.value).plain
            if type.pointers:
                changes.append((each, replace(each, type=type)))
    return replaced(serial.body, *changes)


def _normalised(body: Body, serial: Serial) -> Body:
    analysis = serial.analysed(body)
    body = normalised(analysis.function, analysis.effects).body
    serial.names.reserve(declared(body))
    return body


def _without_steps_inside(node: Node) -> Body | None:
    """`out[k++] = x;` becomes `out[k] = x; k += 1;`."""
    if not (isinstance(node, Do) and isinstance(node.expr, Assign)):
        return None
    steps = [
        each
        for each in always_evaluated(node)
        if isinstance(each, Unary) and each.operator in ("post++", "post--") and isinstance(each.operand, Name)
        if sum(other == each.operand for other in walk(node)) == 1
    ]
    later = (
        Do(Assign(f"{each.operator[-1]}=", each.operand, ONE), layout=replace(node.layout, comments=()))
        for each in steps
    )
    return (replaced(node, *((each, each.operand) for each in steps)), *later) if steps else None


def _without_blocks(body: Body, serial: Serial) -> Body:
    def opened(block: Body) -> Body:
        result: list[Stmt] = []
        for each in block:
            if isinstance(each, Block):
                own = {one.name for one in each.body if isinstance(one, Declare)}
                clashing = own & (names([one for one in block if one is not each]) | declared(result))
                result += renamed(each.body, {name: serial.names.fresh(name) for name in sorted(clashing)})
            else:
                result.append(each)
        return tuple(result)

    return in_each_block(body, opened)


def _with_fixed_parameters(body: Body, serial: Serial) -> Body:
    """A parameter that is assigned gets a local that changes in its place."""
    own = {name: each for name, each in (serial.arrays | serial.scalars).items() if not each.row_shape}
    changing = sorted(serial.analysed(body).effects.assigned(body) & own.keys())
    new = {name: serial.names.fresh(f"{name}_now") for name in changing}
    return (*(Declare(own[name].declare.type, new[name], Name(name)) for name in changing), *renamed(body, new))


def _without_continues(node: Node) -> Loop | None:
    if isinstance(node, Loop) and any(exits(node.body)):
        body = without_exits(node.body, "continue", lambda condition: negated(condition, lambda _: False))
        return None if body is None else replace(node, body=body)
    return None


def _one_turned(analysis: Analysis, serial: Serial) -> Body:
    body = analysis.function.body
    for loop in find(body, While):
        match loop.setup:
            case (Declare(_, name, Expr()) as first,) if name not in analysis.effects.assigned(loop.body):
                scope = analysis.inside(loop)
                is_fixed = not (names(loop.condition) - {name}) & analysis.effects.assigned(loop.body)
                new: Stmt | None = None
                if is_fixed and scope.is_integer(Name(name)):
                    new = _counting_down(loop, first, analysis, serial) or _offset_test(loop, first, scope)
                    new = new or _two_limits(loop, first, scope)
                elif is_fixed:
                    new = _over_pointer(loop, first, scope, serial)
                if new:
                    return replaced(body, (loop, new))
    return body


def _counting_down(loop: While, first: Declare, analysis: Analysis, serial: Serial) -> Loop | None:
    """A loop over the steps that have been taken, whose first statement works out the old counter."""
    counter, scope, top = Name(first.name), analysis.inside(loop), first.value or ZERO
    match loop.condition, loop.updates:
        case Binary(">" | ">=" as test, tested, bottom), (update,) if (tested, update) == (
            counter,
            Assign("-=", counter, ONE),
        ):
            extra = int(test == ">=")
        case (Binary(">", Unary("post--", tested), bottom), ()) if tested == counter:
            top, extra = top - 1, 1
        case _:
            return None
    if first.name in names(bottom) or not analysis.is_stable(top - bottom, scope, loop.body):
        return None
    is_int = scope.type_of(counter).scalar == scope.type_of(top - bottom).scalar == "int"
    last, lowest = (each if is_int or each.whole is not None else Cast(LONG, each) for each in (top, bottom))
    step = serial.names.fresh(f"{first.name}_step")
    body = (Declare(first.type, first.name, Binary("-", top, Name(step))), *loop.body)
    return Loop(INT if is_int else LONG, step, ZERO, last - lowest + extra, ONE, body, layout=loop.layout)


def _offset_test(loop: While, first: Declare, scope: Scope) -> Loop | None:
    """`i + 1 < n`. The bound is made signed, since an unsigned `n - 1` would wrap at 0."""
    counter = Name(first.name)
    match loop.condition, loop.updates:
        case Binary("<" | "<=" as test, Binary("+", left, ahead), stop), (Assign("+=", stepped, step),):
            if (
                (left, stepped) != (counter, counter)
                or first.name in names((ahead, stop, step))
                or (step.whole or 0) < 1
            ):
                return None
            is_int = scope.type_of(counter).scalar == scope.type_of(stop - ahead).scalar == "int"
            stop, ahead = (each if is_int or each.whole is not None else Cast(LONG, each) for each in (stop, ahead))
            start = first.value or ZERO
            return Loop(
                INT if is_int else LONG,
                first.name,
                start,
                stop - ahead,
                step,
                loop.body,
                test == "<=",
                layout=loop.layout,
            )
    return None


def _two_limits(loop: While, first: Declare, scope: Scope) -> While | None:
    """`i < a && i < b`, as in the last tile."""
    counter = Name(first.name)
    match loop.condition:
        case Binary("&&", Binary("<", left, a), Binary("<", right, b)) if left == right == counter:
            if scope.type_of(a).scalar == scope.type_of(b).scalar:
                return replace(loop, condition=Binary("<", counter, Choice(Binary("<", a, b), a, b)))
    return None


def _over_pointer(loop: While, first: Declare, scope: Scope, serial: Serial) -> While | None:
    """`for (auto it = v.begin(); it != v.end(); ++it)` gets a counter."""
    pointer = Name(first.name)
    match loop.condition:
        case Binary("<" | "!=", left, limit) if left == pointer and loop.updates[:1] == (Assign("+=", pointer, ONE),):
            (array, start), (other, end) = (position_of(scope.inlined(each)) for each in (first.value or ZERO, limit))
            if array == other and isinstance(array, Name) and array.text in serial.arrays:
                at = Name(serial.names.fresh("i", "k", "index"))

                def change(node: Node) -> Expr | None:
                    if isinstance(node, Index) and node.base == pointer:
                        return Index(array, start + at + rewritten(node.index, change))
                    return array + (start + at) if node == pointer else None

                return _counted(
                    replace(loop, body=rewritten(loop.body, change), updates=loop.updates[1:]),
                    at,
                    Cast(LONG, end - start),
                    LONG,
                )
    return None


def _counted(loop: While, counter: Name, count: Expr, type: Type) -> While:
    setup, updates = (Declare(type, counter.text, ZERO),), (Assign("+=", counter, ONE), *loop.updates)
    return replace(loop, condition=Binary("<", counter, count), setup=setup, updates=updates)


def _without_countdowns(block: Body, serial: Serial) -> Body:
    """`while (n--)`, where nothing else needs `n` by then."""
    for at, loop in enumerate(block):
        match loop:
            case While(
                Unary("post--", Name(name)) | Binary(">", Unary("post--", Name(name)), Literal("0")), body, (), ()
            ):
                own = next((each for each in block[:at] if isinstance(each, Declare) and each.name == name), None)
                if own and name not in names((*body, *block[at + 1 :])):
                    block = replaced(
                        block, (loop, _counted(loop, Name(serial.names.fresh("i", "k", "index")), Name(name), own.type))
                    )
    return block


def _without_position_counters(block: Body, serial: Serial) -> Body:
    """A variable that only counts the turns of a perfect nest, as the `k` of `out[k++]`, is worked out from them."""
    for declare, nest in pairwise(block):
        if not (
            isinstance(declare, Declare)
            and isinstance(nest, Loop)
            and declare.value
            and declare.value.whole is not None
        ):
            continue
        loops, name = [nest], Name(declare.name)
        while len(loops[-1].body) == 1 and isinstance(inner := loops[-1].body[0], Loop):
            loops.append(inner)
        heads = names([replace(each, body=()) for each in loops])
        effects = serial.analysed(block).effects
        is_plain = all(each.step == ONE and not any(find(each.start, Index)) for each in loops) and not any(
            exits(loops[-1].body)
        )
        is_alone = declare.name not in effects.assigned(loops[-1].body[:-1]) | heads | names(
            block[block.index(nest) + 1 :]
        )
        if (
            loops[-1].body[-1:] == (Do(Assign("+=", name, ONE)),)
            and is_plain
            and is_alone
            and heads.isdisjoint(declared(nest) | effects.assigned(nest))
        ):
            position: Expr = ZERO
            for each in loops:
                position = position * (each.end - each.start) + (Name(each.counter) - each.start)
            own = Declare(declare.type, declare.name, position + declare.value)
            return replaced(block, (declare, ()), (loops[-1], replace(loops[-1], body=(own, *loops[-1].body[:-1]))))
    return block


def counting_down_again(body: Body) -> Body:
    """For the printer: a loop over steps that has stayed whole gets its old counter back."""

    def change(node: Node) -> While | None:
        match node:
            case Loop(type, step, start, stop, by, (Declare(_, name, Binary("-", top, Name(taken))) as first, *rest)):
                if (
                    (taken, start, by, first.type.plain) == (step, ZERO, ONE, INT)
                    and type == INT
                    and step not in names((top, *rest))
                ):
                    bottom = next((each for each in (ZERO, ONE) if top - each + 1 == stop), None)
                    if bottom is not None and not any(each.keyword == "return" for each in find(rest, Jump)):
                        counter = Name(name)
                        setup, update = Declare(INT, name, top), Assign("-=", counter, ONE)
                        return While(
                            Binary(">=", counter, bottom), tuple(rest), (setup,), (update,), layout=node.layout
                        )
        return None

    return mapped(body, change)
