"""Powers with a constant exponent, as products and roots."""

from dataclasses import replace
from functools import reduce

from warpwise.ir.analysis import Analysis
from warpwise.ir.narrowing import arithmetic_type, number_of, operands, real_type
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import Binary, Body, Call, Cast, Expr, Literal, Name, Node, Stmt, Unary
from warpwise.ir.scope import Scope
from warpwise.ir.tree import find, mapped, walk
from warpwise.ir.types import DOUBLE, FLOAT, UNKNOWN, Type
from warpwise.ir.visiting import with_each_function, with_expressions

_NAMES = {2: "squared", 3: "cubed"}
_HIGHEST = 16
# A product that would have more nodes than this goes into a function.
_LONGEST = 40


def with_products(nest: Nest, with_roots: bool = False) -> Nest:
    """`pow(x, 2)` becomes `x * x`. `with_roots` takes exponents such as 0.5 and -1.5, and the bases 2 and 10, too."""
    powers = _Powers(nest, with_roots)
    result = with_each_function(nest, powers.body)
    return result if result is nest else replace(result, definitions=powers.nest.definitions)


def real_of(expr: Expr, scope: Scope) -> Type | None:
    """Its type if that is float or double, by the name that the kernel has for it."""
    nest, type = scope.nest, arithmetic_type(expr, scope)
    real = real_type(nest, nest.kernel)
    if type == FLOAT and real.base in nest.context.aliases:
        return real
    if type == UNKNOWN and (parts := operands(expr, nest)):
        types = {real_of(each, scope) for each in parts if not scope.is_integer(each)}
        return real if real in types and types <= {real, FLOAT} else None
    is_kernel = all(each.name in scope.variables for each in nest.kernel.parameters)
    return type if type in (FLOAT, DOUBLE) or (type == real and is_kernel) else None


def library_call(name: str, type: Type, *arguments: Expr) -> Call:
    """Of a math function, in its form for the type."""
    return Call(Name(f"{name}f" if type == FLOAT else name), arguments)


def is_call_of(expr: Expr, name: str, nest: Nest) -> bool:
    """Of that math function of the library, in either form."""
    return isinstance(expr, Call) and expr.name in (name, f"{name}f") and expr.name not in nest.context.taken


def one(type: Type) -> Expr:
    return Literal("1.0f") if type == FLOAT else Literal("1.0") if type == DOUBLE else Cast(type, Literal("1"))


def _constant_of(expr: Expr, scope: Scope) -> float | None:
    """Only of literals: a named constant may be set otherwise in another build."""
    match expr:
        case Cast(type, operand) if not scope.resolved(type).is_integer:
            return _constant_of(operand, scope)
        case Unary("-", operand):
            return (inner := _constant_of(operand, scope)) and -inner
        case Binary("/", left, right) if scope.type_of(expr).is_float:
            a, b = _constant_of(left, scope), _constant_of(right, scope)
            return a / b if a is not None and b else None
    return number_of(expr)


class _Powers:
    def __init__(self, nest: Nest, with_roots: bool) -> None:
        self.nest, self._with_roots = nest, with_roots

    def body(self, analysis: Analysis) -> Body:
        def change(expr: Expr, _: Stmt, scope: Scope) -> Expr:
            turned = mapped(expr, lambda node: self._turned(node, scope)) if self._with_roots else expr
            return mapped(turned, lambda node: self._power(node, scope, analysis))

        return with_expressions(analysis, change)

    def _turned(self, node: Node, scope: Scope) -> Expr | None:
        """`a / pow(b, 1.5)` is `a * pow(b, -1.5)`, which needs no division."""
        match node:
            case Binary("/", left, Call(callee, (base, given)) as call) if is_call_of(call, "pow", self.nest):
                exponent = _constant_of(given, scope) or 0
                if exponent % 1 == 0.5 and 0 < exponent < _HIGHEST and real_of(call, scope):
                    power = Call(callee, (base, Unary("-", given)))
                    return power if number_of(left) == 1 else Binary("*", left, power)
        return None

    def _power(self, call: Node, scope: Scope, analysis: Analysis) -> Expr | None:
        if not (isinstance(call, Call) and is_call_of(call, "pow", self.nest) and len(call.arguments) == 2):
            return None
        base, given = call.arguments
        exponent, type = _constant_of(given, scope), real_of(call, scope)
        if type is None:
            return None
        if exponent is None and self._with_roots and (radix := _constant_of(base, scope)) in (2, 10):
            return library_call(f"exp{radix:g}", type, self._as(type, given, scope))
        if not exponent or abs(exponent) > _HIGHEST:
            return None
        is_short = analysis.is_pure(base) and not any(find(base, Call))
        base = self._as(type, base, scope)
        whole, half = divmod(abs(exponent), 1)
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

    def _as(self, type: Type, operand: Expr, scope: Scope) -> Expr:
        return operand if real_of(operand, scope) == type else self.nest.cast(type, operand)

    def _product(self, base: Expr, power: int, type: Type, is_short: bool) -> Expr:
        if power == 1 or (is_short and power <= 5 and power * sum(1 for _ in walk(base)) <= _LONGEST):
            return reduce(lambda product, _: Binary("*", product, mapped(base, replace)), range(power - 1), base)
        lead = "template <typename T>\n" * (type.base in self.nest.context.instances)
        type = Type("T") if lead else type
        head = f"{lead}__device__ inline {type} $name({type} x)"
        if power <= 3:
            text = f"{head} {{ return {' * '.join('x' * power)}; }}"
        else:
            factors = ["x2"] * (power // 2) + ["x"] * (power % 2)
            text = f"{head} {{\n    const {type} x2 = x * x;\n    return {' * '.join(factors)};\n}}"
        self.nest, name = self.nest.with_definition(_NAMES.get(power, f"power{power}"), text)
        return Call(name, (base,))
