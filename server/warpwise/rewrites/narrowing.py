"""The edits that take the doubles out of an expression that starts from floats and ends in one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tree_sitter import Node

from warpwise.rewrites.editing import Edit, insertion
from warpwise.rewrites.phrases import operand, operator_of, unwrapped
from warpwise.rewrites.precision import ARITHMETIC, COMPARISONS, OVERLOADED, Kind, Precision, callee_name, literal_kind
from warpwise.source.syntax import code_children, declarator_name, enclosing, node_text, parse_expression, walk
from warpwise.source.tokens import text_at

_SMALLEST_FLOAT, _LARGEST_FLOAT = 1.1754944e-38, 3.4028234e38
_HIGHEST_POWER = 5


@dataclass(frozen=True)
class Formula:
    """A largest piece of arithmetic: operators and math functions over its operands."""

    root: Node
    operands: Sequence[Node]
    calls: Sequence[Node]
    target: Kind
    """What its value is converted to. For a comparison, `float` if an operand is."""


def formulas(precision: Precision, function: Node) -> Iterator[Formula]:
    inner: set[Node] = set()
    for root in walk(function):
        if root in inner or not (root.type.endswith("_expression") or root.type in ("number_literal", "identifier")):
            continue
        is_comparison = root.type == "binary_expression" and operator_of(root) in COMPARISONS
        operands, calls = [], []
        pending = code_children(root) if is_comparison else [root]
        while pending:
            node = pending.pop()
            inner.add(node)
            parts = _parts(precision, node)
            pending += parts
            if not parts:
                operands.append(node)
            if node.type == "call_expression" and (parts or callee_name(node) == "powf"):
                calls.append(node)
        target = _target(precision, root)
        if is_comparison:
            target = "float" if any(precision.of(each, each.start_byte) == "float" for each in operands) else "integer"
        yield Formula(root, operands, calls, target)


def _parts(precision: Precision, node: Node) -> list[Node]:
    parts = code_children(node)
    if node.type == "call_expression":
        return code_children(parts[-1]) if precision.is_math(node) else []
    if node.type == "conditional_expression":
        return parts[1:]
    is_arithmetic = node.type in ("binary_expression", "unary_expression") and operator_of(node) in ARITHMETIC
    return parts if is_arithmetic or node.type == "parenthesized_expression" else []


def _target(precision: Precision, root: Node) -> Kind:
    user, at = root.parent, root.start_byte
    while user and user.type == "initializer_list":
        user = user.parent
    if user is None or root == declarator_name(user):
        return "unknown"
    first = code_children(user)[0]
    if user.type in ("init_declarator", "argument_list") and enclosing(root, "init_declarator") in (user, user.parent):
        name = declarator_name(user if user.type == "init_declarator" else user.parent)
        variable = precision.code.variable(node_text(name), at) if name else None
        return precision.of_type(variable.type, at) if variable else "unknown"
    if user.type == "argument_list" and user.parent and user.parent.type == "call_expression":
        return (
            precision.of_parameter(user.parent, code_children(user).index(root)) if root.parent == user else "unknown"
        )
    if user.type == "return_statement":
        type = (enclosing(user, "function_definition", "lambda_expression") or user).child_by_field_name("type")
        return precision.of_type(node_text(type), at) if type else "unknown"
    if user.type == "cast_expression":
        return precision.of(user, at)
    if user.type == "subscript_argument_list":
        return "integer"
    return precision.of(first, at) if user.type == "assignment_expression" and first != root else "unknown"


def is_constant(precision: Precision, node: Node) -> bool:
    """Whether it names a double constant that a cast in front of the name makes a float."""
    code, name = precision.code, node_text(node)
    if node.type != "identifier":
        return False
    if (expanded := code.source.expand(name, node.start_byte)) != name:
        value = parse_expression(expanded)
        names = (each for each in walk(value) if each.type == "identifier")
        is_fixed = all(node_text(each).startswith("M_") for each in names) and operand(expanded, ")") == expanded
        return is_fixed and all(fits_float(node_text(each)) for each in walk(value) if each.type == "number_literal")
    variable = code.variable(name, node.start_byte)
    if variable is None:
        return name.startswith("M_")
    span = code.initialiser(variable) if variable.is_global and variable.qualifiers & {"const", "constexpr"} else None
    return span is not None and all(fits_float(t.text) for t in code.tokens_in(span) if t.kind == "number")


def fits_float(literal: str) -> bool:
    if literal_kind(literal) != "double":
        return True
    digits = literal.replace("'", "")
    value = abs(float.fromhex(digits) if "x" in digits.lower() else float(digits))
    return value == 0 or _SMALLEST_FLOAT <= value <= _LARGEST_FLOAT


def narrowed(precision: Precision, formula: Formula) -> tuple[list[Edit], list[Node]] | None:
    """The edits, and the named constants that must become floats too. None if the formula should stay as it is."""
    if formula.target != "float":
        return None
    edits, constants = [], []
    for node in formula.operands:
        kind = precision.of(node, node.start_byte)
        if kind == "double" and node.type == "number_literal" and fits_float(node_text(node)):
            edits.append(insertion(node.end_byte, "f"))
        elif kind == "double" and is_constant(precision, node):
            constants.append(node)
        elif kind not in ("integer", "float"):
            return None
    for call in formula.calls:
        if product := _as_product(precision, call):
            edits = [edit for edit in edits if not call.start_byte < edit.span[0] < call.end_byte] + [product]
        elif precision.is_math(call) and callee_name(call) not in OVERLOADED:
            edits.append(Edit(code_children(call)[0].byte_range, f"{callee_name(call)}f"))
    return edits, constants


def _as_product(precision: Precision, call: Node) -> Edit | None:
    """`x * x` for `pow(x, 2)`."""
    code, arguments = precision.code, code_children(code_children(call)[-1])
    if callee_name(call) not in ("pow", "powf") or len(arguments) != 2:
        return None
    base, power = unwrapped(arguments[0]), node_text(arguments[1]).removesuffix("f").removesuffix(".0").rstrip(".")
    text = code.text(base.byte_range)
    highest = {"identifier": _HIGHEST_POWER, "subscript_expression": 2, "field_expression": 2}.get(base.type, 0)
    is_simple = "(" not in code.source.expand(text, base.start_byte) and not code.has_effects(text, base.start_byte)
    is_float = precision.of(base, base.start_byte) == "float" and text not in code.source.macros_at(base.start_byte)
    if not (power.isdigit() and 2 <= int(power) <= highest and is_simple and is_float):
        return None
    before, after = (
        text_at(code.tokens, at) for at in (code.index_at(call.start_byte) - 1, code.index_at(call.end_byte))
    )
    return Edit(call.byte_range, operand(" * ".join([text] * int(power)), before, after))
