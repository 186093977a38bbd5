"""Takes the doubles out of arithmetic that starts from floats and ends in one."""

from collections.abc import Collection
from functools import reduce

from warpwise.ir.analysis import Analysis
from warpwise.ir.effects import is_atomic
from warpwise.ir.library import MATH_FUNCTIONS, result_type
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import (
    Assign,
    Binary,
    Body,
    Braces,
    Call,
    Cast,
    Choice,
    Declare,
    Expr,
    Function,
    Jump,
    Literal,
    Name,
    Stmt,
    Unary,
)
from warpwise.ir.scope import Scope
from warpwise.ir.tree import children, find, names, replaced, walk
from warpwise.ir.types import DOUBLE, FLOAT, UNKNOWN, Type, common_type, literal_type
from warpwise.ir.visiting import with_each_function, with_expressions

ARITHMETIC = ("+", "-", "*", "/")
_ORDERS = ("<", ">", "<=", ">=")
_OVERLOADED = ("min", "max", "abs")
_SMALLEST_FLOAT, _LARGEST_FLOAT = 1.1754944e-38, 3.4028234e38


def with_float_formulas(nest: Nest, casting: Collection[str] = (), tidies: bool = False) -> Nest:
    """The very same nest if no arithmetic would change, as for `float x = 0.5`, unless it `tidies`.

    `casting` names the kernel's double parameters that may be rounded to float.
    """
    gains: list[Expr] = []

    def change(analysis: Analysis) -> Body:
        narrowing = _Narrowing(analysis, casting, gains)
        return with_expressions(analysis, narrowing.of_statement)

    result = with_each_function(nest, change)
    return result if gains or tidies else nest


def real_type(nest: Nest, function: Function) -> Type:
    """`float`, or the alias or type parameter that stands for it in the kernel's parameters.

    Another build may make that one a double, so what is narrowed to it loses nothing there.
    """
    scope = Scope(nest)
    for each in nest.kernel.parameters:
        type = Type(each.type.base)
        is_visible = function is nest.kernel or type.base in nest.context.aliases
        meanings = set(scope.instances(type))
        if type != FLOAT and is_visible and FLOAT in meanings and meanings <= {FLOAT, DOUBLE}:
            return type
    return FLOAT


def number_of(expr: Expr) -> float | None:
    """Of a literal, with its sign."""
    if isinstance(expr, Unary) and expr.operator == "-" and (inner := number_of(expr.operand)) is not None:
        return -inner
    if not (isinstance(expr, Literal) and literal_type(expr.text).is_float):
        return expr.whole
    digits = expr.text.replace("'", "").lower().rstrip("fl")
    try:
        return float.fromhex(digits) if "x" in digits else float(digits)
    except (ValueError, OverflowError):
        return None


def fits_float(literal: Literal) -> bool:
    value = number_of(literal)
    is_double = literal_type(literal.text) == DOUBLE
    return not is_double or value == 0 or _SMALLEST_FLOAT <= (value or 0) <= _LARGEST_FLOAT


def is_math(call: Call, nest: Nest) -> bool:
    """Whether it is a function of the library whose precision follows its arguments."""
    is_plain = isinstance(call.callee, Name) and "<" not in call.callee.text
    return is_plain and call.name in (*MATH_FUNCTIONS, *_OVERLOADED) and call.name not in nest.context.taken


def operands(expr: Expr, nest: Nest) -> tuple[Expr, ...]:
    """Those that it does arithmetic on, in their common type."""
    match expr:
        case Binary(operator, left, right) if operator in ARITHMETIC:
            return left, right
        case Choice(_, then, otherwise):
            return then, otherwise
        case Unary("-" | "+", operand):
            return (operand,)
    return expr.arguments if isinstance(expr, Call) and is_math(expr, nest) else ()


def arithmetic_type(expr: Expr, scope: Scope) -> Type:
    """As `Scope.type_of`, and it knows the library's constants."""
    if isinstance(expr, Name) and expr.text.startswith(("M_", "CUDART_", "FLT_")) and scope.type_of(expr) == UNKNOWN:
        return FLOAT if expr.text.startswith("FLT_") or expr.text.endswith("_F") else DOUBLE
    if isinstance(expr, Name) and expr.text not in scope.variables and expr.text in scope.nest.context.constants:
        return arithmetic_type(scope.nest.context.constants[expr.text], Scope(scope.nest))
    if not (types := [arithmetic_type(each, scope) for each in operands(expr, scope.nest)]):
        return scope.type_of(expr).plain
    if not all(each.scalar for each in types):
        return UNKNOWN
    return result_type(expr.name, types) if isinstance(expr, Call) else reduce(common_type, types)


class _Narrowing:
    def __init__(self, analysis: Analysis, casting: Collection[str], gains: list[Expr]) -> None:
        self._nest, self._function, self._gains = analysis.nest, analysis.function, gains
        self._casting = casting if analysis.function is analysis.nest.kernel else ()
        self._real = real_type(analysis.nest, analysis.function)

    def of_statement(self, expr: Expr, statement: Stmt, scope: Scope) -> Expr:
        target = UNKNOWN
        if isinstance(statement, Declare) and expr is statement.value:
            target = statement.type
        elif isinstance(statement, Jump):
            target = self._function.result
        return self._converted(expr, target, scope)

    def _is_float(self, type: Type, scope: Scope) -> bool:
        return type.plain == self._real or scope.resolved(type).scalar in ("float", "half", "bfloat16")

    def _converted(self, expr: Expr, target: Type, scope: Scope) -> Expr:
        """For an expression whose value is converted to that type."""
        if isinstance(expr, Braces):
            element = FLOAT if target.base.startswith("float") else target
            return replaced(expr, *((each, self._converted(each, element, scope)) for each in expr.items))
        if not (self._is_float(target, scope) and (new := self._in_float(expr, scope))):
            return self._inside(expr, scope)
        is_formula = operands(expr, self._nest) or (isinstance(expr, Call) and scope.meaning(expr))
        if is_formula and self._has_doubles(expr, scope):
            self._gains.append(expr)
        return new

    def _has_doubles(self, expr: Expr, scope: Scope) -> bool:
        """A literal that is cast at once does not count."""
        if isinstance(expr, Cast) and not operands(expr.operand, self._nest) and self._is_float(expr.type, scope):
            return False
        parts = (each for each in children(expr) if isinstance(each, Expr))
        is_open = (
            self._real != FLOAT and isinstance(expr, Call) and is_math(expr, self._nest) and expr.name in MATH_FUNCTIONS
        )
        if is_open and any(map(scope.is_integer, operands(expr, self._nest))):
            return True
        return arithmetic_type(expr, scope).scalar == "double" or any(self._has_doubles(each, scope) for each in parts)

    def _inside(self, expr: Expr, scope: Scope) -> Expr:
        """It stays as it is, but for the formulas within it."""
        match expr:
            case Assign(operator, target, value):
                new = self._converted(value, scope.type_of(target), scope)
                if operator != "=" and new is not value and self._has_doubles(value, scope):
                    self._gains.append(value)
                return replaced(expr, (value, new))
            case Cast(type, operand):
                is_done = isinstance(operand, Literal | Name)
                return expr if is_done else replaced(expr, (operand, self._converted(operand, type, scope)))
            case Binary(operator, left, right) if operator in _ORDERS and self._has_floats(expr, scope):
                if (a := self._in_float(left, scope)) and (b := self._in_float(right, scope)):
                    self._gains += [each for each in (left, right) if self._has_doubles(each, scope)]
                    return replaced(expr, (left, a), (right, b))
            case Call(_, arguments):
                targets = (self._parameter(expr, at, scope) for at in range(len(arguments)))
                return replaced(
                    expr, *((a, self._converted(a, to, scope)) for a, to in zip(arguments, targets, strict=True))
                )
        parts = (each for each in children(expr) if isinstance(each, Expr))
        return replaced(expr, *((each, self._inside(each, scope)) for each in parts))

    def _has_floats(self, expr: Expr, scope: Scope) -> bool:
        return any(self._is_float(scope.type_of(each), scope) for each in find(expr, Expr))

    def _parameter(self, call: Call, position: int, scope: Scope) -> Type:
        if overloads := self._nest.functions.get(call.name):
            types = {each.parameters[position].type.plain for each in overloads if position < len(each.parameters)}
            return (
                types.pop() if len(types) == 1 and not types & {*map(Type, self._nest.context.instances)} else UNKNOWN
            )
        if is_atomic(call):
            return scope.type_of(call.arguments[0]).element if position else UNKNOWN
        is_float_form = call.name.endswith("f") and result_type(call.name, ()) == FLOAT
        return FLOAT if is_float_form or call.name.startswith(("make_float", "__float2half", "__float2bf")) else UNKNOWN

    def _in_float(self, expr: Expr, scope: Scope) -> Expr | None:
        """None if an operand is a double that has to be one, or may be."""
        if isinstance(expr, Call) and (meaning := scope.meaning(expr)) and not scope.is_integer(expr):
            parts = expr.arguments
            if self._has_doubles(self._nest.context.formulas[expr.name].value, Scope(self._nest)):
                self._gains.append(expr)
                return self._in_float(meaning, scope)
        elif not (parts := operands(expr, self._nest)):
            return self._operand(expr, scope)
        new = [self._in_float(each, scope) for each in parts]
        if None in new:
            return None
        pairs = [(old, each) for old, each in zip(parts, new, strict=True) if each]
        if isinstance(expr, Choice):
            pairs.append((expr.condition, self._inside(expr.condition, scope)))
        if isinstance(expr, Call) and is_math(expr, self._nest) and expr.name in MATH_FUNCTIONS:
            if self._real == FLOAT:
                pairs.append((expr.callee, Name(f"{expr.name}f")))
            else:
                pairs = [
                    (old, self._nest.cast(self._real, new) if scope.is_integer(old) else new) for old, new in pairs
                ]
        return replaced(expr, *pairs)

    def _operand(self, expr: Expr, scope: Scope) -> Expr | None:
        type = arithmetic_type(expr, scope)
        if type.is_integer or self._is_float(type, scope):
            return self._inside(expr, scope)
        if type.scalar != "double":
            return None
        if isinstance(expr, Literal):
            new = Literal(f"{expr.text}f") if self._real == FLOAT else self._nest.cast(self._real, expr)
            return new if fits_float(expr) and expr.text[-1] not in "lL" else None
        is_fixed = isinstance(expr, Name) and (expr.text in self._casting or self._is_constant(expr.text, scope))
        return self._nest.cast(self._real, expr) if is_fixed else None

    def _is_constant(self, name: str, scope: Scope) -> bool:
        value = None if name in scope.variables else self._nest.context.constants.get(name)
        if value is None:
            return name.startswith(("M_", "CUDART_")) and name not in scope.variables
        fits = all(fits_float(each) for each in walk(value) if isinstance(each, Literal))
        return fits and all(self._is_constant(each, scope) or each in MATH_FUNCTIONS for each in names(value))
