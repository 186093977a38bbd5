"""Integer expressions of the IR as the formulas of a spec, and how much work a function does at a size."""

from collections.abc import Mapping
from dataclasses import dataclass

from warpwise.domain.errors import InputError
from warpwise.domain.launch import Size
from warpwise.ir.nodes import Assign, Binary, Body, Call, Cast, Choice, Expr, If, Index, Loop, Name, Node, Unary, While
from warpwise.ir.scope import Scope
from warpwise.ir.tree import children
from warpwise.port.obstacles import own_parts
from warpwise.port.serial import Serial
from warpwise.workload.formula import evaluate

_WORDS = {"&&": "and", "||": "or"}
_UNKNOWN_TRIPS = 4
_LIBRARY_OPERATIONS = 20
_CHEAP_CALLS = ("min", "max", "abs", "fabs", "fabsf", "fmin", "fminf", "fmax", "fmaxf")


def formula_of(value: Expr, scope: Scope, names: Mapping[str, str]) -> str:
    """`names` gives the formulas of some variables. Raises InputError for what a formula cannot say."""

    def inner(part: Expr) -> str:
        return formula_of(part, scope, names)

    if (constant := scope.constant(value)) is not None:
        return f"({constant})" if constant < 0 else str(constant)
    match value:
        case Name(text):
            return f"({names[text]})" if names.get(text, text) != text else text
        case Cast(_, operand):
            return inner(operand)
        case Unary("-" | "!" as sign, operand):
            return f"({'not ' if sign == '!' else sign}{inner(operand)})"
        case Binary("/", left, right):
            return f"int({inner(left)} / {inner(right)})"
        case Binary(sign, left, right):
            return f"({inner(left)} {_WORDS.get(sign, sign)} {inner(right)})"
        case Choice(condition, then, otherwise):
            return f"({inner(then)} if {inner(condition)} else {inner(otherwise)})"
        case Call(name="min" | "max" as name, arguments=arguments):
            return f"{name}({', '.join(map(inner, arguments))})"
    raise InputError("it is not a formula")


@dataclass(frozen=True)
class Work:
    """Estimates. A loop whose length depends on an outer counter is taken at that counter's middle."""

    operations: float
    """Arithmetic on data. A call of the maths library counts as 20."""
    statements: float


def work_at(serial: Serial, values: Size) -> Work:
    return _work(serial, serial.body, dict(values))


def _work(serial: Serial, body: Body, values: dict[str, int | float]) -> Work:
    operations = statements = 0.0
    for each in body:
        own = Work(0 if isinstance(each, Loop) else sum(_operations(serial, part) for part in own_parts(each)), 1)
        trips, inner = 1.0, values
        if isinstance(each, Loop):
            scope = serial.analysis.before(each)
            try:
                start, end, step = (
                    evaluate(formula_of(scope.inlined(one), scope, {}), values)
                    for one in (each.start, each.end, each.step)
                )
                trips, inner = max(end - start, 0) / max(step, 1), {**values, each.counter: int(start + end) // 2}
            except InputError:
                trips = _UNKNOWN_TRIPS
        elif isinstance(each, While):
            trips = _UNKNOWN_TRIPS
        parts = [each.then, each.otherwise] if isinstance(each, If) else [getattr(each, "body", ())]
        longest = max(
            (_work(serial, part, inner) for part in parts), key=lambda work: work.operations + work.statements
        )
        operations += own.operations + trips * longest.operations
        statements += own.statements + trips * longest.statements
    return Work(operations, statements)


def _operations(serial: Serial, node: Node) -> float:
    if isinstance(node, Index):
        return 0
    own = float(isinstance(node, Binary) or (isinstance(node, Assign) and node.operator != "="))
    if isinstance(node, Call):
        helper = next((each for each in serial.helpers if each.name == node.name), None)
        own = _operations(serial, helper) if helper else 1 if node.name in _CHEAP_CALLS else _LIBRARY_OPERATIONS
    return own + sum(_operations(serial, each) for each in children(node))
