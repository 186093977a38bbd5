"""What names mean at one place in a function: their types, their values as polynomials, and what they depend on."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from warpwise.ir.library import LIMITS, result_type
from warpwise.ir.logic import conjuncts, negated
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import (
    BLOCK_SIZE,
    BUILTINS,
    WARP,
    Assign,
    Binary,
    Call,
    Cast,
    Choice,
    Declare,
    Expr,
    Index,
    Literal,
    Loop,
    Member,
    Name,
    RawExpr,
    RawStmt,
    Unary,
)
from warpwise.ir.polynomial import Polynomial, Remainder, atom, number
from warpwise.ir.tree import Tree, names, rewritten, substituted, walk
from warpwise.ir.types import BOOL, INT, SIZE, UNKNOWN, UNSIGNED, Type, common_type, literal_type, read_type
from warpwise.workload.c_types import VECTORS

_TESTS = ("<", ">", "<=", ">=", "==", "!=", "&&", "||")
# Seeing through a long chain of locals, as in a hash, would double the size at each link.
_LARGEST_VALUE = 150


class Address(NamedTuple):
    buffer: str
    offset: Polynomial
    """In elements. The indices of an array of arrays are flattened."""


@dataclass(frozen=True, eq=False)
class Variable:
    statement: Declare | Loop
    scope: "Scope"
    """Just before it is declared."""
    is_assigned: bool = False
    """After its declaration. A loop's own step does not count."""
    definition: Expr | None = None
    """Its initialiser, if that would give the same value wherever the variable is in scope."""

    @property
    def extents(self) -> tuple[Expr, ...]:
        return self.statement.extents if isinstance(self.statement, Declare) else ()

    @cached_property
    def type(self) -> Type:
        """An array counts as a pointer for each of its extents."""
        written = self.scope.resolved(self.statement.type)
        first = self.statement.value if isinstance(self.statement, Declare) else self.statement.start
        if written.base == "auto" and first:
            return self.scope.type_of(first)
        return replace(written, pointers=written.pointers + len(self.extents))

    @cached_property
    def value(self) -> Polynomial | None:
        if self.definition is None or not _is_whole(self.type) or self.scope.type_of(self.definition).is_float:
            return None
        value = self.scope.value(self.definition)
        return value if sum(1 for _ in walk(list(value.atoms))) <= _LARGEST_VALUE else None

    @cached_property
    def sources(self) -> frozenset[str]:
        if isinstance(self.statement, Loop):
            return frozenset(self.scope.sources((self.statement.start, self.statement.step)))
        if self.definition:
            return frozenset(self.scope.sources(self.definition))
        return frozenset() if self.is_buffer else self.scope.feeds.get(self.statement.name, frozenset())

    @property
    def is_buffer(self) -> bool:
        """An array, or a pointer parameter that stays where it is."""
        is_given = isinstance(self.statement, Declare) and self.statement.value is None and not self.is_assigned
        return bool(self.extents) or (is_given and self.type.pointers > 0)


@dataclass(frozen=True, eq=False)
class Scope:
    """Integer arithmetic is taken not to overflow, and a cast to 32 bits or more to keep its value."""

    nest: Nest
    feeds: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For each name in the function, all the names that may decide its value."""
    variables: Mapping[str, Variable] = field(default_factory=dict)
    loops: tuple[Loop, ...] = ()
    """The counted loops around, outermost first."""
    conditions: tuple[Expr, ...] = ()
    """Known to have held on the way here: those of the `if`s around, and the opposites of early exits."""

    def resolved(self, type: Type) -> Type:
        alias = self.nest.context.aliases.get(type.base)
        return replace(type, base=alias.base, pointers=type.pointers + alias.pointers) if alias else type

    def instances(self, type: Type) -> tuple[Type, ...]:
        """What a type parameter stands for at the launches in sight. Any other type stands for itself."""
        given = self.nest.context.instances.get(type.base)
        return tuple(replace(type, base=each.base) for each in given) if given else (self.resolved(type),)

    def type_of(self, expr: Expr) -> Type:
        """Aliases are seen through. `UNKNOWN` where in doubt."""
        match expr:
            case Name(text):
                return self._type_of_name(text)
            case Literal(text):
                return literal_type(text)
            case Unary("&", operand):
                return replace(type := self.type_of(operand), pointers=type.pointers + 1)
            case Unary("!") | Binary() if expr.operator in ("!", *_TESTS):
                return BOOL
            case Binary(",", _, inner) | Binary("<<" | ">>", inner) | Unary(_, inner) | Assign(_, inner):
                return self.type_of(inner).plain
            case Binary(_, left, right) | Choice(_, left, right):
                a, b = self.type_of(left), self.type_of(right)
                return a if a.pointers > b.pointers else b if b.pointers > a.pointers else common_type(a, b)
            case Index(base):
                return type.element if (type := self.type_of(base)).pointers else UNKNOWN
            case Member(base, "x" | "y" | "z" | "w") if (vector := VECTORS.get(self.type_of(base).base)) is not None:
                return read_type(vector[0])
            case Member(base, name):
                return self.resolved(self.nest.context.aliases.get(f"{self.type_of(base).base}.{name}", UNKNOWN))
            case Cast(type):
                return self.resolved(type)
            case Call():
                return self._type_of_call(expr)
        return SIZE if isinstance(expr, RawExpr) and expr.text.startswith("sizeof") else UNKNOWN

    def is_integer(self, expr: Expr) -> bool:
        return self.type_of(expr).is_integer

    def value(self, expr: Expr) -> Polynomial:
        """Seen through constants, macros, one-line functions and the locals that keep their first value."""
        if (whole := expr.whole) is not None:
            return number(whole)
        match expr:
            case Name(text):
                return self._value_of_name(text)
            case Call() if (meaning := self.meaning(expr)) is not None:
                return self.value(meaning)
            case Call(name="ceil" | "ceilf", arguments=(ratio,)) if (rounded := self._rounded_up(ratio)) is not None:
                return rounded
            case Cast(type, operand) if _is_whole(self.resolved(type)):
                inner = self.value(operand)
                if not (isinstance(only := inner.only_atom, Expr) and self.type_of(only).is_float):
                    return inner
            case Unary("-" | "+" as sign, operand) if not self.type_of(operand).is_float:
                return self.value(operand) * (-1 if sign == "-" else 1)
            case Binary(operator, left, right) if not self.type_of(expr).is_float:
                if (result := _arithmetic(operator, self.value(left), self.value(right))) is not None:
                    return result
            case Index() if (address := self.address(expr)) is not None:
                return atom(Index(Name(address.buffer), address.offset.expr))
        return atom(rewritten(expr, lambda part: None if part is expr else self.value(part).expr))

    def constant(self, expr: Expr) -> int | None:
        return self.value(expr).constant

    def meaning(self, call: Call) -> Expr | None:
        """Of a macro or a one-line function."""
        is_explicit = isinstance(call.callee, Name) and "<" in call.callee.text
        formula = None if is_explicit else self.nest.context.formulas.get(call.name)
        if formula is None or len(formula.parameters) != len(call.arguments) or call.name in self.variables:
            return None
        return substituted(formula.value, dict(zip(formula.parameters, call.arguments, strict=True)))

    def address(self, element: Index) -> Address | None:
        """None if the pointer moves, or changes its type on the way."""
        start = self.pointee(element.base)
        stride = self._stride(element.base)
        return start and Address(start.buffer, start.offset + self.value(element.index) * stride)

    def pointee(self, pointer: Expr) -> Address | None:
        match pointer:
            case Name(text):
                variable = self.variables.get(text)
                if variable is None or variable.is_buffer or variable.type.is_shared:
                    return Address(text, number(0))
                return variable.scope.pointee(variable.definition) if variable.definition else None
            case Unary("&", Index() as element):
                return self.address(element)
            case Index() if self._extents_left(pointer):
                return self.address(pointer)
            case Binary("+", left, right) if self.type_of(right).pointers:
                return self.address(Index(right, left))
            case Binary("+" | "-" as sign, left, right):
                return self.address(Index(left, right if sign == "+" else Unary("-", right)))
            case Cast(type, operand) if self.resolved(type).base == self.type_of(operand).base:
                return self.pointee(operand)
            case Member(Name(text), name) if text in self.variables and not self.variables[text].is_assigned:
                return Address(f"{text}.{name}", number(0))
        return None

    def sources(self, tree: Tree) -> set[str]:
        """Every name that its value may depend on, through any number of locals, helpers and macros."""
        found = names(tree)
        for name in list(found):
            variable = self.variables.get(name)
            found |= variable.sources if variable else self.feeds.get(name, frozenset())
        if any(isinstance(each, Index | Call | RawExpr | RawStmt) for each in walk(tree)):
            # What a buffer holds matters to a load, and not to an address.
            for name in [each for each in found if each in self.variables and self.variables[each].is_buffer]:
                found |= self.feeds.get(name, frozenset())
        return found

    def varies(self, value: Tree | Polynomial, *counters: str) -> bool:
        """Whether it may depend on one of the names."""
        return not self.sources(list(value.atoms) if isinstance(value, Polynomial) else value).isdisjoint(counters)

    def slope(self, value: Polynomial, counter: str) -> Polynomial | None:
        """How much it grows with each 1 that the counter does. None if that is not the same everywhere."""
        factor, rest = value.split(counter)
        return None if self.varies(factor, counter) or self.varies(rest, counter) else factor

    def margin(self, test: Expr) -> Polynomial | None:
        """Of a comparison of integers: a value that is above 0 just when it holds. `i < n` gives `n - i`."""
        if not (isinstance(test, Binary) and test.operator in _TESTS[:4]):
            return None
        if self.type_of(test.left).is_float or self.type_of(test.right).is_float:
            return None
        difference = self.value(test.right) - self.value(test.left)
        return difference * (1 if test.operator[0] == "<" else -1) + int(len(test.operator) == 2)

    def negated(self, condition: Expr) -> Expr:
        return negated(condition, self.is_integer)

    def conjuncts(self, condition: Expr) -> list[Expr]:
        return list(conjuncts(condition, self.is_integer))

    def inlined(self, expr: Expr, keeping: Collection[str] = ()) -> Expr:
        """With each local that has a `definition` replaced by that, to stand where they are not declared."""

        def change(node: Expr) -> Expr | None:
            variable = self.variables.get(node.text) if isinstance(node, Name) and node.text not in keeping else None
            if variable is None or variable.definition is None or variable.extents:
                return None
            inner = variable.scope.inlined(variable.definition, keeping)
            own, given = variable.type, variable.scope.type_of(variable.definition)
            is_same = own.pointers or own.scalar == given.scalar
            return inner if is_same else self.nest.cast(variable.statement.type, inner)

        return rewritten(expr, change)

    def _type_of_name(self, text: str) -> Type:
        context = self.nest.context
        if variable := self.variables.get(text):
            return variable.type
        if declare := context.globals.get(text):
            return Variable(declare, Scope(self.nest)).type
        if text in context.constants:
            return Scope(self.nest).type_of(context.constants[text])
        is_added = text in self.nest.template or any(each.name == text for each in self.nest.constants)
        if is_added or text == "warpSize" or text.startswith("$"):
            return INT
        return UNSIGNED if text in BUILTINS else LIMITS.get(text, UNKNOWN)

    def _type_of_call(self, call: Call) -> Type:
        if (meaning := self.meaning(call)) is not None:
            return self.type_of(meaning)
        if results := {self.resolved(each.result).plain for each in self.nest.functions.get(call.name, ())}:
            return results.pop() if len(results) == 1 else UNKNOWN
        return result_type(call.name, [self.type_of(each) for each in call.arguments])

    def _value_of_name(self, text: str) -> Polynomial:
        nest = self.nest
        if variable := self.variables.get(text):
            return variable.value or atom(text)
        own = {each.name: each.value for each in nest.constants}
        if (meaning := own.get(text) or nest.context.constants.get(text)) and Scope(nest).is_integer(meaning):
            return Scope(nest).value(meaning)
        if Name(text) in BLOCK_SIZE:
            extent = nest.launch.block[BLOCK_SIZE.index(Name(text))]
            hosts = {each.name for each in nest.launch.locals}
            if not any(name.startswith("$") or name in hosts for name in names(extent)):
                return Scope(nest).value(extent)
        return number(WARP) if text == "warpSize" else atom(text)

    def _rounded_up(self, ratio: Expr) -> Polynomial | None:
        """Of `ceil((float)a / b)`."""

        def whole(expr: Expr) -> Expr | None:
            if isinstance(expr, Cast):
                return whole(expr.operand)
            if isinstance(expr, Literal) and literal_type(expr.text).is_float:
                digits, _, fraction = expr.text.lower().rstrip("f").partition(".")
                return Literal(digits) if digits.isdigit() and not fraction.strip("0") else None
            return None if self.type_of(expr).is_float else expr

        if not (isinstance(ratio, Binary) and ratio.operator == "/" and self.type_of(ratio).is_float):
            return None
        dividend, divisor = whole(ratio.left), whole(ratio.right)
        return self.value((dividend + divisor - 1) // divisor) if dividend and divisor else None

    def _extents_left(self, pointer: Expr) -> tuple[Expr, ...]:
        if isinstance(pointer, Index):
            return self._extents_left(pointer.base)[1:]
        if not isinstance(pointer, Name):
            return ()
        variable = self.variables.get(pointer.text) or self.nest.context.globals.get(pointer.text)
        return variable.extents if variable else ()

    def _stride(self, pointer: Expr) -> Polynomial:
        stride = number(1)
        for extent in self._extents_left(pointer)[1:]:
            stride *= self.value(extent)
        return stride


def _is_whole(type: Type) -> bool:
    return type.is_integer and (type.size_bytes or 0) >= 4


def _arithmetic(operator: str, left: Polynomial, right: Polynomial) -> Polynomial | None:
    amount = right.constant
    match operator:
        case "+":
            return left + right
        case "-":
            return left - right
        case "*":
            return left * right
        case "/":
            return left // right
        case "%":
            return left % right
        case "<<" | ">>" if amount is not None and 0 <= amount < 63:
            return left * (1 << amount) if operator == "<<" else left // (1 << amount)
        case "&" if amount and amount > 0 and amount & (amount + 1) == 0:
            return left % (amount + 1)
        case ">" if amount == 0 and isinstance(left.only_atom, Remainder):
            return atom(Binary("!=", left.expr, right.expr))
    return None
