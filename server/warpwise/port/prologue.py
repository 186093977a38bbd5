"""What a function does before its loops that belongs in the wrapper: checking arguments, and sizing outputs."""

from dataclasses import dataclass, replace

from warpwise.ir.effects import Effects
from warpwise.ir.nodes import (
    Body,
    Call,
    Cast,
    Declare,
    Do,
    Expr,
    Function,
    Index,
    Jump,
    Loop,
    Member,
    Name,
    Stmt,
    While,
)
from warpwise.ir.printing import Printer
from warpwise.ir.tree import declared, find, laid_out, names, replaced, substituted
from warpwise.port.containers import container_of
from warpwise.port.declining import declined
from warpwise.port.obstacles import is_check
from warpwise.port.reading import CONSTRUCTED


@dataclass(frozen=True)
class Prologue:
    lines: tuple[str, ...]
    rest: Body
    returned: Declare | None
    """The local container that the function returns."""


def split_prologue(function: Function) -> Prologue:
    effects, body = Effects(function), function.body
    assigned, locals = effects.assigned(body), declared(body)
    returned = _returned_container(function)
    parameters = {each.name for each in function.parameters if container_of(each.type)}
    known: dict[str, Expr] = {}
    moved: list[tuple[Stmt, Stmt]] = []
    seen: set[str] = set()
    has_begun = False
    for statement in body:
        alone = substituted(statement, known)
        is_free = not (names(alone) & (locals | {*assigned} - parameters) or any(find(alone, Index)))
        if isinstance(alone, Declare) and statement is returned:
            if not is_free or (has_begun and _reads_contents(alone, parameters)):
                raise declined(f"the size of `{alone.name}` is not known before the loops", statement)
            moved.append((statement, _constructed(alone)))
        elif is_free and not has_begun and (is_check(statement) or _resized(statement) in parameters - seen):
            moved.append((statement, alone))
        else:
            if isinstance(alone, Declare) and alone.value and is_free and alone.name not in assigned:
                is_plain = alone.type.base in ("auto", "size_t", "std::size_t") or isinstance(alone.value, Cast)
                known[alone.name] = alone.value if is_plain else Cast(alone.type.plain, alone.value)
            has_begun |= any(isinstance(each, Jump | Loop | While | Do) for each in find(statement, Stmt))
            seen |= names(statement)
    kept = [laid_out(new, comments=(), beside="", below=()) for _, new in moved]
    rest = replaced(body, *((old, ()) for old, _ in moved))
    if returned:
        rest = replaced(rest, *((each, replace(each, value=None)) for each in find(rest, Jump) if each.value))
    return Prologue(tuple(Printer().lines(kept, "")), rest, returned)


def _reads_contents(declare: Declare, containers: set[str]) -> bool:
    sizes = [each for each in find(declare, Member) if each.name == "size"]
    return not names(replaced(declare, *((each, Name("")) for each in sizes))).isdisjoint(containers)


def _constructed(declare: Declare) -> Stmt:
    assert isinstance(declare.value, Call)
    arguments = declare.value.arguments
    if len(arguments) == 1 and not declare.type.base.partition("<")[0].endswith("vector"):
        return replace(declare, value=arguments[0])
    name = Name(f"{declare.type} {declare.name}")
    return Do(Call(name, arguments) if arguments else name)


def _resized(statement: Stmt) -> str | None:
    match statement:
        case Do(Call(Member(Name(name), "resize" | "assign"))):
            return name
    return None


def _returned_container(function: Function) -> Declare | None:
    if not container_of(function.result):
        return None
    returns = [each for each in find(function.body, Jump) if each.keyword == "return"]
    for each in function.body:
        is_own = isinstance(each, Declare) and isinstance(each.value, Call) and each.value.name == CONSTRUCTED
        if isinstance(each, Declare) and is_own and all(one.value == Name(each.name) for one in returns):
            return each
    raise declined("it returns a container that is not one local of a known size", returns or function.body)
