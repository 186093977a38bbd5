"""The functions that a serial function calls: those that touch memory are inlined, and the others come along."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from warpwise.ir.effects import Effects
from warpwise.ir.jumps import without_exits
from warpwise.ir.logic import negated
from warpwise.ir.nest import Formula
from warpwise.ir.nodes import (
    Assign,
    Body,
    Call,
    Cast,
    Choice,
    Declare,
    Do,
    Expr,
    Function,
    If,
    Index,
    Jump,
    Layout,
    Literal,
    Name,
    Node,
    Stmt,
    Unary,
    While,
)
from warpwise.ir.scope import Scope
from warpwise.ir.tree import (
    SameTree,
    declared,
    find,
    laid_out,
    mapped,
    names,
    renamed,
    replaced,
    rewritten,
    substituted,
)
from warpwise.ir.types import Type
from warpwise.ir.visiting import always_evaluated
from warpwise.port.containers import container_of
from warpwise.port.declining import declined
from warpwise.port.obstacles import own_parts
from warpwise.port.serial import VOID, Names

_MOST_INLINED = 200


def as_one_expression(body: Body) -> Expr | None:
    """Of a body that only picks what to return."""
    match body:
        case (Jump("return", value), *_):
            return value
        case (If(condition, then, otherwise), *rest):
            first, second = as_one_expression(then), as_one_expression((*otherwise, *rest))
            return first and second and Choice(condition, first, second)
    return None


def formula_of(helper: Function) -> Formula | None:
    value = as_one_expression(helper.body)
    is_alike = all(each.type.plain == helper.result.plain for each in helper.parameters)
    if value is None or not is_alike or any(find(value, Assign)):
        return None
    return Formula(tuple(each.name for each in helper.parameters), value, is_for_host=True)


def with_returns_as(body: Body, store: Callable[[Expr], Stmt]) -> Body:
    """Each returned value goes to `store`. `return` itself goes too, unless one stands in a loop."""

    def change(node: Node) -> Body | None:
        if isinstance(node, Jump) and node.keyword == "return" and node.value is not None:
            return laid_out(store(node.value), line=node.layout.line), Jump(
                "return", layout=Layout(line=node.layout.line)
            )
        return None

    body = rewritten(body, change)
    plain = without_exits(body, "return", lambda condition: negated(condition, lambda _: False))
    return body if plain is None else plain


def takes_memory(helper: Function) -> bool:
    types = [each.type for each in helper.parameters]
    is_indirect = any(each.pointers or each.is_reference or container_of(each) for each in (*types, helper.result))
    return is_indirect or helper.result == VOID or any(each.extents for each in helper.parameters)


class Inliner:
    def __init__(self, helpers: Mapping[str, Function], fresh: Names, scope: Scope) -> None:
        self._helpers, self._fresh, self._scope = helpers, fresh, scope

    def inlined(self, body: Body) -> Body:
        for _ in range(_MOST_INLINED):
            places = ((each, call) for each in find(body, Stmt) for call in find(own_parts(each), Call))
            place = next(((each, call) for each, call in places if call.name in self._helpers), None)
            if place is None:
                return body
            body = replaced(body, (place[0], self._without_call(*place)))
        raise declined(f"its helpers are called in more than {_MOST_INLINED} places", body)

    def _without_call(self, statement: Stmt, call: Call) -> Body:
        helper = self._helpers[call.name]
        if len(call.arguments) != len(helper.parameters):
            raise declined(f"`{call.name}` is called with default arguments", statement)
        value = as_one_expression(helper.body)
        assigned = Effects(helper).assigned(helper.body)
        pairs = list(zip(helper.parameters, call.arguments, strict=True))
        if value is not None and not assigned and not any(map(_has_effects, call.arguments)):
            value = substituted(
                value, {each.name: given if each.extents else self._as(each.type, given) for each, given in pairs}
            )
            value = _without_addresses(value)
            return (replaced(statement, (call, self._as(helper.result, value))),)
        if isinstance(statement, While) or not any(each is call for each in _evaluated(statement)):
            raise declined(f"`{call.name}` takes memory, and is called only under a condition here", statement)
        new = {name: self._fresh.fresh(name, f"{helper.name}_{name}") for name in sorted(declared(helper.body))}
        setup: list[Stmt] = []
        values: dict[str, Expr] = {}
        for each, given in pairs:
            is_copy = each.type.is_const and self._scope.resolved(each.type).scalar and not each.extents
            is_place = (each.extents or each.type.is_reference or container_of(each.type)) and not is_copy
            if (
                container_of(each.type)
                and "span" not in each.type.base
                and not each.type.is_reference
                and not each.type.is_const
            ):
                raise declined(f"`{call.name}` takes a copy of a container, which allocates memory", statement)
            is_plain = isinstance(given, Name | Literal | Unary) and each.type.pointers and not _has_effects(given)
            if is_place or (is_plain and each.name not in assigned):
                values[each.name] = given
            else:
                values[each.name] = Name(name := self._fresh.fresh(each.name, f"{helper.name}_{each.name}"))
                setup.append(Declare(replace(each.type, is_reference=False), name, given))
        result = Name(self._fresh.fresh(f"{helper.name}_result"))
        body = _without_addresses(substituted(renamed(helper.body, new), values))
        inner = with_returns_as(body, lambda returned: Do(Assign("=", result, returned)))
        if any(each.keyword == "return" for each in find(inner, Jump)):
            raise declined(f"`{call.name}` returns from inside a loop", statement)
        if isinstance(statement, Do) and statement.expr is call and helper.result == VOID:
            return (*setup, *inner)
        return (*setup, Declare(helper.result.plain, result.text), *inner, replaced(statement, (call, result)))

    def _as(self, type: Type, value: Expr) -> Expr:
        """As passing or returning it converts a number."""
        is_place = type.is_reference and not type.is_const
        return Cast(type.plain, value) if self._scope.resolved(type).scalar and not is_place else value


def _evaluated(statement: Stmt) -> list[Node]:
    return [each for part in own_parts(statement) for each in always_evaluated(part)]


def _has_effects(value: Expr) -> bool:
    return any(find(value, Assign)) or any(each.operator.endswith(("++", "--")) for each in find(value, Unary))


def _without_addresses(tree: SameTree) -> SameTree:
    """`*&x` is `x`."""

    def change(node: Node) -> Expr | None:
        match node:
            case Index(Unary("&", Index(base, start)), index):
                return Index(base, start + index)
            case Index(Unary("&", place), index) if index.whole == 0:
                return place
        return None

    return mapped(tree, change)


def with_names(helper: Function, new: Mapping[str, str]) -> Function:
    return replace(helper, name=new[helper.name], body=with_callees(helper.body, new))


def with_callees(body: Body, new: Mapping[str, str]) -> Body:
    def change(node: Node) -> Call | None:
        return Call(Name(new[node.name]), node.arguments) if isinstance(node, Call) and node.name in new else None

    return mapped(body, change)


def free_names(function: Function) -> set[str]:
    return names(function.body) - declared(function)
