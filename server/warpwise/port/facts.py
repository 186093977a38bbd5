"""What loops and conditions say of the integers at one or two places, as constraints that can be solved."""

from collections.abc import Collection, Sequence
from itertools import count

from warpwise.ir.analysis import Analysis
from warpwise.ir.nodes import Binary, Expr, Loop, Name, Unary
from warpwise.ir.polynomial import Polynomial, Quotient, Remainder, atom, number
from warpwise.ir.scope import Scope
from warpwise.ir.tree import declared, names
from warpwise.port.inequalities import divided, is_impossible
from warpwise.port.touches import Touch, as_extreme


class Facts:
    """With a `loop`, two of its turns can be described: what is declared inside it has a symbol on each side."""

    def __init__(self, analysis: Analysis, assumed: Sequence[Expr] = (), loop: Loop | None = None) -> None:
        self.at_least_zero: list[Polynomial] = []
        self.zero: list[Polynomial] = []
        self._analysis, self._loop = analysis, loop
        self._own: Collection[str] = declared(loop) if loop else ()
        self._symbols: dict[tuple[Expr, int], Polynomial] = {}
        self._varying: set[Expr] = set()
        self._numbers = count()
        for each in assumed:
            self._assume(each, analysis.start, 0)

    def enter(self, scope: Scope, side: int = 0) -> "Facts":
        for loop in scope.loops:
            counter = self.value(atom(loop.counter), scope, side)
            start, end, step = (self._stable(each, scope, side) for each in (loop.start, loop.end, loop.step))
            self.at_least_zero += [counter - start] if start else []
            self.at_least_zero += [end - counter - 1] if end else []
            if start and step and (step.constant or 0) > 1:
                self.zero.append(counter - start - step * self._unknown())
        for condition in scope.conditions:
            self._assume(condition, scope, side)
        return self

    def enter_at(self, touch: Touch, side: int = 0) -> "Facts":
        """C keeps each subscript of an array of arrays within its extent."""
        self.enter(touch.scope, side)
        extents = touch.scope.variables[touch.array].extents
        for subscript, extent in zip(touch.subscripts[1:], extents[1:], strict=False):
            at, limit = (self._stable(each, touch.scope, side) for each in (subscript, extent))
            self.at_least_zero += [at, limit - at - 1] if at and limit else []
        return self

    def value(self, value: Polynomial, scope: Scope, side: int = 0) -> Polynomial:
        result = number(0)
        for monomial, factor in value.terms:
            term = number(factor)
            for each in monomial:
                term *= self._symbol(each, scope, side)
            result += term
        return result

    def proves(self, at_least_zero: Polynomial, zero: Sequence[Polynomial] = ()) -> bool:
        """Of a value that is in symbols already."""
        return is_impossible([*self.at_least_zero, at_least_zero * -1 - 1], [*self.zero, *zero])

    def holds(self, at_least_zero: Polynomial, scope: Scope) -> bool:
        return self.proves(self.value(at_least_zero, scope))

    def may_be_zero(self, difference: Polynomial, zero: tuple[Polynomial, ...] = ()) -> bool:
        """Where it is `rows * stride + rest` and the rest is less than a stride, both parts must be 0."""
        if is_impossible(self.at_least_zero, [*self.zero, *zero, difference]):
            return False
        strides = {difference.split(each)[0] for each in difference.atoms & self._varying}
        strides |= {each * -1 for each in strides}
        for stride in sorted(strides - {number(1)}, key=_size):
            if stride.atoms & self._varying or (stride * -1).is_never_negative:
                continue
            rows, rest = divided(difference, stride)
            for shift in (0, 1, -1) if rows.terms else ():
                near = rest - stride * shift
                if self.proves(stride - near - 1, zero) and self.proves(stride + near - 1, zero):
                    return self.may_be_zero(rows + shift, (*zero, near))
        return True

    def _stable(self, value: Expr, scope: Scope, side: int) -> Polynomial | None:
        return self.value(scope.value(value), scope, side) if self._analysis.is_stable(value, scope) else None

    def _assume(self, condition: Expr, scope: Scope, side: int) -> None:
        if isinstance(condition, Unary) and condition.operator == "!":
            condition = scope.negated(condition.operand)
        if not (isinstance(condition, Binary) and self._analysis.is_stable(condition, scope)):
            return
        if (margin := scope.margin(condition)) is not None:
            self.at_least_zero.append(self.value(margin, scope, side) - 1)
        elif (
            condition.operator in ("==", "!=")
            and scope.is_integer(condition.left)
            and scope.is_integer(condition.right)
        ):
            gap = self.value(scope.value(condition.left) - scope.value(condition.right), scope, side)
            if condition.operator == "==":
                self.zero.append(gap)
            else:
                self.at_least_zero += [each - 1 for each in (gap, gap * -1) if self.proves(each)][:1]

    def _symbol(self, part: Expr, scope: Scope, side: int) -> Polynomial:
        if self._loop and not self._analysis.is_stable(part, scope, self._loop.body):
            return self._unknown()
        is_own = not names(part).isdisjoint(self._own)
        key = part, side if is_own else 0
        if key not in self._symbols:
            self._symbols[key] = symbol = self._unknown(is_own)
            self._describe(part, symbol, scope, side)
        return self._symbols[key]

    def _unknown(self, varies: bool = True) -> Polynomial:
        name = Name(f"${next(self._numbers)}")
        self._varying |= {name} if varies else set()
        return atom(name)

    def _describe(self, part: Expr, symbol: Polynomial, scope: Scope, side: int) -> None:
        if isinstance(part, Quotient | Remainder):
            dividend, divisor = (self.value(each, scope, side) for each in (part.dividend, part.divisor))
            other = self._unknown(bool(symbol.atoms & self._varying))
            quotient, remainder = (symbol, other) if isinstance(part, Quotient) else (other, symbol)
            if self.proves(divisor - 1):
                is_positive = self.proves(dividend)
                self.zero.append(dividend - quotient * divisor - remainder)
                self.at_least_zero += [divisor - remainder - 1, remainder if is_positive else remainder + divisor - 1]
                self.at_least_zero += [quotient] * is_positive
        elif extreme := as_extreme(part, scope):
            operands = (self.value(scope.value(each), scope, side) for each in extreme[1:])
            self.at_least_zero += [each - symbol if extreme[0] == "min" else symbol - each for each in operands]


def _size(stride: Polynomial) -> tuple[int, int, str]:
    return max(len(monomial) for monomial, _ in stride.terms), sum(abs(each) for _, each in stride.terms), repr(stride)
