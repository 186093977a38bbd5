"""Makes floats of the double variables of a kernel whose data is float or narrower."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeAlias

from warpwise.ir.analysis import Analysis, analyse
from warpwise.ir.effects import is_atomic, root
from warpwise.ir.narrowing import arithmetic_type, fits_float, operands, real_type, with_float_formulas
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import (
    Assign,
    Binary,
    Call,
    Cast,
    Declare,
    Expr,
    Function,
    Index,
    Jump,
    Literal,
    Name,
    Node,
    RawExpr,
    RawStmt,
    Stmt,
)
from warpwise.ir.scope import Scope
from warpwise.ir.tree import find, mapped, names, walk
from warpwise.ir.types import Type
from warpwise.ir.visiting import expressions, own_functions, with_expressions

# A function's name, and one of its variables or `return`.
_Key: TypeAlias = tuple[str, str]
_RESULT = "return"
_LIMITS = {"DBL_MAX": "FLT_MAX"}


def with_float_variables(nest: Nest) -> Nest:
    """And then float formulas. The very same nest if there is none to change, or if one is needed for its size."""
    analysis, scope = analyse(nest), Scope(nest)
    given = [each for each in nest.kernel.parameters if _is_double(each.type, scope)]
    casting = [
        each.name for each in given if not each.type.pointers and each.name not in analysis.effects.assigned(nest.body)
    ]
    functions = own_functions(nest)
    declares = [each for function in functions for each in find(function, Declare) if each not in given]
    has_casts = any(_is_double(each.type, scope) for each in find(functions, Cast))
    if not (casting or has_casts or any(_is_double(each.type, scope) for each in declares)):
        return nest
    if not _has_float_data(analysis) or _needs_doubles(analysis, declares):
        return nest
    flows = _Flows(nest)
    kept = flows.kept()
    has_pointers = any(
        _is_double(each.type, scope) and (each.type.pointers or each.type.is_reference) for each in declares
    )
    if has_pointers and (kept or len(casting) < len(given)):
        return nest
    result = nest
    for function in functions:
        if (
            new := _narrowed(nest, function, {name for owner, name in kept if owner == function.name}, flows)
        ) != function:
            result = result.with_function(new)
    return with_float_formulas(
        result, [name for name in casting if (nest.kernel.name, name) not in kept], result is not nest
    )


def _is_double(type: Type, scope: Scope) -> bool:
    return scope.resolved(type).base == "double"


def _has_float_data(analysis: Analysis) -> bool:
    """And reads no doubles. An atomic sum into a double buffer does not count as reading."""
    nest, scope = analysis.nest, analysis.start
    outside = {each.name: each for each in (*nest.context.globals.values(), *nest.kernel.parameters)}
    bases = {name: {one.base for one in scope.instances(each.type)} for name, each in outside.items()}
    members = {
        name.partition(".")[0] for name, type in nest.context.aliases.items() if _is_double(type, scope) and "." in name
    }
    doubles = {name for name in outside if bases[name] & {"double", *members}}
    if any(each.reads and not each.is_atomic and each.buffer in doubles for each in analysis.accesses(nest.body)):
        return False
    words = {*analysis.words(nest.body), *(base for each in bases.values() for base in each)}
    return not members and any("float" in word or "half" in word for word in words)


def _needs_doubles(analysis: Analysis, declares: list[Declare]) -> bool:
    """For their size or their bits, or in code that stays as it is."""
    nest, scope = analysis.nest, analysis.start
    spellings = {"double", *(name for name, type in nest.context.aliases.items() if type.base == "double")}
    functions = own_functions(nest)
    raw = names([each for each in walk(functions) if isinstance(each, RawExpr | RawStmt)])
    words = analysis.words(nest.body)
    parameters = [each for helper in nest.helpers if helper not in functions for each in helper.parameters]
    return (
        any(
            ("double" in word and word != "double") or (word.startswith("DBL_") and word not in _LIMITS)
            for word in words
        )
        or not spellings.isdisjoint(
            {*raw, *(word for each in declares for word in names(Name(each.type.base)) - {each.type.base})}
        )
        or any("extern" in each.type.qualifiers and _is_double(each.type, scope) for each in declares)
        or any(each.type.pointers and _is_double(each.type, scope) for each in find(functions, Cast))
        or any((each.type.pointers or each.type.is_reference) and _is_double(each.type, scope) for each in parameters)
    )


class _Flows:
    """Which double variables have to stay so."""

    def __init__(self, nest: Nest) -> None:
        self._nest = nest
        self._values: dict[_Key, list[tuple[str, Expr]]] = defaultdict(list)
        self._exact: list[tuple[str, Expr]] = []
        self._summed: list[tuple[str, Expr]] = []
        self._doubles: set[_Key] = set()
        self.untouched: set[int] = set()
        """The expressions that must keep their casts."""
        for function in own_functions(nest):
            analysis = Analysis(nest, function)
            types = [(_RESULT, function.result), *((each.name, each.type) for each in find(function, Declare))]
            self._doubles |= {(function.name, name) for name, type in types if _is_double(type, analysis.start)}
            self._exact += [(function.name, Name(name)) for raw in find(function, RawStmt) for name in names(raw)]
            for expr, statement, scope in expressions(analysis):
                self._learn(function, expr, statement, scope)

    def kept(self) -> set[_Key]:
        """All that an integer is made from, the terms of a sum that is stored as a double, and what is out of range."""
        large = {key for key, values in self._values.items() if any(_is_out_of_range(value) for _, value in values)}
        self._exact += [(owner, Name(name)) for owner, name in large]
        return self._behind(self._exact, only_sums=False) | self._behind(self._summed, only_sums=True)

    def _behind(self, uses: list[tuple[str, Expr]], only_sums: bool) -> set[_Key]:
        found: set[_Key] = set()
        pending = list(uses)
        while pending:
            owner, expr = pending.pop()
            for node in self._terms(expr) if only_sums else walk(expr):
                self.untouched.add(id(node))
                key = (node.name, _RESULT) if isinstance(node, Call) else (owner, getattr(node, "text", ""))
                if key in self._doubles - found:
                    found.add(key)
                    pending += self._values[key]
        return found

    def _terms(self, expr: Expr) -> Iterator[Node]:
        yield expr
        if isinstance(expr, Index | Cast):
            yield from self._terms(expr.base if isinstance(expr, Index) else expr.operand)
        elif isinstance(expr, Call) and not operands(expr, self._nest):
            yield from (term for each in expr.arguments for term in self._terms(each))
        elif not (isinstance(expr, Call) or (isinstance(expr, Binary) and expr.operator in "*/")):
            yield from (term for each in operands(expr, self._nest) for term in self._terms(each))

    def _learn(self, function: Function, expr: Expr, statement: Stmt, scope: Scope) -> None:
        owner = function.name
        if isinstance(statement, Declare):
            self._flow((owner, statement.name), statement.type, owner, expr, scope)
        elif isinstance(statement, Jump):
            self._flow((owner, _RESULT), function.result, owner, expr, scope)
        for node in walk(expr):
            match node:
                case Assign(_, target, value):
                    self._store(function, target, scope.type_of(target), value, scope)
                case Cast(type, operand):
                    self._flow((owner, ""), type, owner, operand, scope)
                case Call(_, (pointer, *_, value)) if is_atomic(node):
                    self._store(function, pointer, scope.type_of(pointer).element, value, scope)
                case Call(_, arguments):
                    for callee in self._nest.functions.get(node.name, ()):
                        for each, given in zip(callee.parameters, arguments, strict=False):
                            self._flow((callee.name, each.name), each.type, owner, given, scope)
                case RawExpr():
                    self._exact += [(owner, Name(name)) for name in names(node)]

    def _store(self, function: Function, target: Expr, type: Type, value: Expr, scope: Scope) -> None:
        given = {each.name for each in function.parameters if each.type.pointers and function is self._nest.kernel}
        for name in root(target):
            self._flow((function.name, name), type, function.name, value, scope)
            if _is_double(type, scope) and (name in given or name in self._nest.context.globals):
                self._summed.append((function.name, value))

    def _flow(self, key: _Key, type: Type, owner: str, value: Expr, scope: Scope) -> None:
        self._values[key].append((owner, value))
        if scope.resolved(type).is_integer and not arithmetic_type(value, scope).is_integer:
            self._exact.append((owner, value))


def _is_out_of_range(value: Expr) -> bool:
    return not all(map(fits_float, find(value, Literal)))


def _narrowed(nest: Nest, function: Function, kept: set[str], flows: _Flows) -> Function:
    scope, real = Scope(nest), real_type(nest, function)

    def without_casts(expr: Expr, _: Stmt, inner: Scope) -> Expr:
        def change(node: Node) -> Expr | None:
            if isinstance(node, Name) and node.text in _LIMITS:
                return Name(_LIMITS[node.text])
            if not (isinstance(node, Cast) and _is_double(node.type, inner)):
                return None
            return node.operand if inner.type_of(node.operand).scalar == "float" else replace(node, type=real)

        return expr if any(id(each) in flows.untouched for each in find(expr, Cast)) else mapped(expr, change)

    def declaration(node: Node) -> Declare | None:
        is_changed = isinstance(node, Declare) and _is_double(node.type, scope) and node.name not in kept
        return (
            replace(node, type=replace(node.type, base=real.base)) if isinstance(node, Declare) and is_changed else None
        )

    body = mapped(with_expressions(Analysis(nest, function), without_casts), declaration)
    if function is nest.kernel:
        return replace(function, body=body)
    result = real if _is_double(function.result, scope) and _RESULT not in kept else function.result
    return replace(function, result=result, parameters=mapped(function.parameters, declaration), body=body)
