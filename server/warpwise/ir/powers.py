"""Powers with a constant exponent, as products and roots."""

from dataclasses import replace
from functools import reduce

from warpwise.ir.analysis import Analysis
from warpwise.ir.narrowing import arithmetic_type, number_of
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import Binary, Body, Call, Cast, Expr, Literal, Name, Node, Stmt
from warpwise.ir.scope import Scope
from warpwise.ir.tree import find, mapped, walk
from warpwise.ir.types import DOUBLE, FLOAT, Type
from warpwise.ir.visiting import with_each_function, with_expressions

_NAMES = {2: "squared", 3: "cubed"}
_HIGHEST = 16
# A product that would have more nodes than this goes into a function.
_LONGEST = 40


def with_products(nest: Nest, with_roots: bool = False) -> Nest:
    """`pow(x, 2)` becomes `x * x`. `with_roots` takes exponents such as 0.5 and -1.5 too."""
    powers = _Powers(nest, with_roots)
    result = with_each_function(nest, powers.body)
    return result if result is nest else replace(result, definitions=powers.nest.definitions)


def library_call(name: str, type: Type, *arguments: Expr) -> Call:
    """Of a math function, in its form for the type."""
    return Call(Name(f"{name}f" if type.scalar == "float" else name), arguments)


def is_call_of(expr: Expr, name: str, nest: Nest) -> bool:
    """Of that math function of the library, in either form."""
    return isinstance(expr, Call) and expr.name in (name, f"{name}f") and expr.name not in nest.context.taken


def one(type: Type) -> Literal:
    return Literal("1.0f" if type.scalar == "float" else "1.0")


def constant_of(expr: Expr, scope: Scope) -> float | None:
    """Seen through casts, named constants and the locals that keep their first value."""
    match expr:
        case Cast(type, operand) if scope.resolved(type).is_float:
            return constant_of(operand, scope)
        case Name(text) if text in scope.variables:
            variable = scope.variables[text]
            is_real = variable.type.is_float and variable.definition is not None
            return constant_of(variable.definition or expr, variable.scope) if is_real else scope.constant(expr)
        case Name(text) if text in scope.nest.context.constants:
            return constant_of(scope.nest.context.constants[text], Scope(scope.nest))
        case Binary("/", left, right) if scope.type_of(expr).is_float:
            a, b = constant_of(left, scope), constant_of(right, scope)
            return a / b if a is not None and b else None
    return scope.constant(expr) if scope.is_integer(expr) else number_of(expr)


class _Powers:
    def __init__(self, nest: Nest, with_roots: bool) -> None:
        self.nest, self._with_roots = nest, with_roots

    def body(self, analysis: Analysis) -> Body:
        def change(expr: Expr, _: Stmt, scope: Scope) -> Expr:
            return mapped(expr, lambda node: self._power(node, scope, analysis))

        return with_expressions(analysis, change)

    def _power(self, call: Node, scope: Scope, analysis: Analysis) -> Expr | None:
        if not (isinstance(call, Call) and is_call_of(call, "pow", self.nest) and len(call.arguments) == 2):
            return None
        base, given = call.arguments
        # A named exponent may be set otherwise in another build.
        exponent = None if any(find(given, Name)) else constant_of(given, scope)
        type, own = arithmetic_type(call, scope), arithmetic_type(base, scope)
        if not exponent or abs(exponent) > _HIGHEST or type not in (FLOAT, DOUBLE) or own.scalar is None:
            return None
        base = base if own.scalar == type.scalar else self.nest.cast(type, base)
        whole, half = divmod(abs(exponent), 1)
        is_short = analysis.is_pure(base) and not any(find(base, Call))
        if half == 0:
            product = self._product(base, int(whole), type, is_short)
            return product if exponent > 0 else Binary("/", one(type), product)
        if half != 0.5 or not self._with_roots:
            return None
        if exponent < 0:
            return self._product(library_call("rsqrt", type, base), int(-2 * exponent), type, is_short=False)
        root = library_call("sqrt", type, base)
        if whole == 1 and is_short:
            return Binary("*", base, root)
        return self._product(root, int(2 * exponent), type, is_short=False)

    def _product(self, base: Expr, power: int, type: Type, is_short: bool) -> Expr:
        if power == 1 or (is_short and power <= 5 and power * sum(1 for _ in walk(base)) <= _LONGEST):
            return reduce(lambda product, _: Binary("*", product, mapped(base, replace)), range(power - 1), base)
        head = f"__device__ inline {type} $name({type} x)"
        if power <= 3:
            text = f"{head} {{ return {' * '.join('x' * power)}; }}"
        else:
            factors = ["x2"] * (power // 2) + ["x"] * (power % 2)
            text = f"{head} {{\n    const {type} x2 = x * x;\n    return {' * '.join(factors)};\n}}"
        self.nest, name = self.nest.with_definition(_NAMES.get(power, f"power{power}"), text)
        return Call(name, (base,))
