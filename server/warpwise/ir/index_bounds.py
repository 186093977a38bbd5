"""Whether an index is known to lie from 0 to below a size."""

from warpwise.ir.nodes import BUILTINS, Binary, Expr, Loop, Name
from warpwise.ir.polynomial import Polynomial, Remainder
from warpwise.ir.scope import Scope
from warpwise.ir.tree import names


def is_below(index: Expr, size: Polynomial, scope: Scope) -> bool:
    """And not below 0."""
    value = scope.value(index)
    if not (is_natural(value, scope) and all(_is_settled(each, scope) for each in size.atoms)):
        return False
    margins = [scope.margin(each) for each in scope.conditions]
    margins += [scope.value(each.end) - scope.value(Name(each.counter)) for each in scope.loops]
    return size - value in margins or (isinstance(only := value.only_atom, Remainder) and only.divisor == size)


def is_natural(value: Polynomial, scope: Scope) -> bool:
    """Made of the indices of threads, of counters that start from such, and of the sizes that multiply them."""

    def is_index(atom: Expr) -> bool:
        if isinstance(atom, Binary) and atom.operator in "/%":
            return is_natural(scope.value(atom.left), scope)
        variable = scope.variables.get(atom.text) if isinstance(atom, Name) else None
        if variable and isinstance(variable.statement, Loop):
            return is_natural(variable.scope.value(variable.statement.start), variable.scope)
        return isinstance(atom, Name) and atom.text in BUILTINS

    products = [monomial for monomial, _ in value.terms if monomial]
    is_settled = all(is_index(each) or (isinstance(each, Name) and _is_settled(each, scope)) for each in value.atoms)
    return value.is_never_negative and is_settled and all(any(map(is_index, each)) for each in products)


def _is_settled(atom: Expr, scope: Scope) -> bool:
    """What a test said of it still holds."""
    variables = (scope.variables.get(name) for name in names(atom))
    return not any(each and each.is_assigned for each in variables)
