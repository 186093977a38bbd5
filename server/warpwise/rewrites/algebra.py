"""The value of an integer expression as a polynomial, seen through macros, locals and one-line functions."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tree_sitter import Node

from warpwise.rewrites.dimensions import AXES, read_dimensions
from warpwise.rewrites.outline import QUERIES, Span
from warpwise.rewrites.phrases import operator_of, unwrapped
from warpwise.rewrites.polynomial import Polynomial, atom, is_nonzero, number
from warpwise.rewrites.variables import Code, Variable, code_of
from warpwise.source.syntax import code_children, declarator_name, descendants, enclosing, node_text, parse_expression
from warpwise.source.tokens import tokenize
from warpwise.workload.c_types import SCALARS

BUILTINS = ("threadIdx", "blockIdx", "blockDim", "gridDim")
_WHOLE_INTEGERS = ("int", "unsigned", "int64", "uint64")
_MAX_CALL_DEPTH = 8


@dataclass
class Algebra:
    """What it cannot see through becomes an atom over its operands, so no dependence is lost."""

    code: Code
    builtins: Mapping[str, Polynomial] = field(default_factory=dict)
    """Values for the likes of `threadIdx.x`."""
    arguments: Mapping[str, Polynomial] = field(default_factory=dict)
    """Values for the function's parameters and template parameters."""
    depth: int = 0
    _known: dict[tuple[Span, int], Polynomial] = field(default_factory=dict)

    def value(self, text: str, at: int) -> Polynomial:
        return self._value(parse_expression(self.code.source.expand(text, at)), at)

    def of(self, node: Node) -> Polynomial:
        return self._written(node.byte_range, node.start_byte)

    def _written(self, span: Span, at: int) -> Polynomial:
        if (span, at) not in self._known:
            self._known[span, at] = self.value(self.code.text(span), at)
        return self._known[span, at]

    def _value(self, node: Node, at: int) -> Polynomial:
        node = unwrapped(node)
        parts = code_children(node)
        match node.type:
            case "number_literal":
                return _literal(node_text(node))
            case "identifier":
                return self._name(node_text(node), at)
            case "field_expression":
                return self._member(parts[0], node_text(parts[-1]), at)
            case "binary_expression":
                return _binary(operator_of(node), self._value(parts[0], at), self._value(parts[1], at))
            case "unary_expression" if operator_of(node) == "-":
                return self._value(parts[0], at) * -1
            case "unary_expression" if operator_of(node) == "!":
                return number(1) - is_nonzero(self._value(parts[0], at))
            case "conditional_expression" if len(parts) == 3:
                condition, yes, no = (self._value(part, at) for part in parts)
                return is_nonzero(condition) * (yes - no) + no
            case "cast_expression":
                return _converted(self._value(parts[1], at), node_text(parts[0]))
            case "call_expression" | "compound_literal_expression":
                return self._call(parts[0], [self._value(each, at) for each in code_children(parts[-1])], at)
        return atom((node_text(node), at), *(self._value(part, at) for part in parts))

    def _name(self, name: str, at: int) -> Polynomial:
        if name in BUILTINS:
            return atom(name, *(self._builtin(f"{name}.{axis}") for axis in AXES))
        variable = self.code.variable(name, at)
        if variable is None:
            return self._header_constant(name) or atom(self.code.version(name, at))
        if variable.is_parameter and name in self.arguments and not self.code.writes(name, at):
            return self.arguments[name]
        is_fixed = not variable.is_global or variable.qualifiers & {"const", "constexpr", "static"}
        if is_fixed and variable.type != "dim3" and (definition := self.code.definition(variable, at)):
            value = self._written(*definition)
            return value if variable.marks else _converted(value, variable.type)
        unknown = atom(self.code.version(name, at))
        return atom("counter", unknown) if self._counts_up(variable, at) else unknown

    def _header_constant(self, name: str) -> Polynomial | None:
        homes = [each.home for each in self.code.definitions(name) if each.kind == "variable"]
        if len(homes) != 1 or homes[0] is self.code:
            return None
        header = code_of(homes[0].source)
        return Algebra(header).value(name, len(header.source.data) - 1)

    def _counts_up(self, variable: Variable, at: int) -> bool:
        """Whether it is the counter of a `for` around `at` that starts at zero or more and only grows."""
        loop = enclosing(self.code.node_at(at), "for_statement")
        while loop:
            start, update = loop.child_by_field_name("initializer"), loop.child_by_field_name("update")
            writes = [each for each in self.code.writes(variable.name, at) if each < loop.end_byte]
            if start and update and at > update.end_byte and writes and writes[-1] < update.end_byte:
                first = [token.text for token in self.code.tokens_in(start.byte_range) if token.text != ";"][-3:]
                step = {token.text for token in self.code.tokens_in(update.byte_range)}
                if first[:2] == [variable.name, "="] and first[-1].isdigit() and step == {variable.name, "++"}:
                    return True
            loop = enclosing(loop, "for_statement")
        return False

    def _builtin(self, name: str) -> Polynomial:
        return self.builtins.get(name, atom(name))

    def _member(self, base: Node, member: str, at: int) -> Polynomial:
        name = node_text(unwrapped(base))
        if name in BUILTINS:
            return self._builtin(f"{name}.{member}")
        variable = self.code.variable(name, at)
        if variable and member in AXES and (dimensions := read_dimensions(self.code, variable, at)):
            span = dimensions.spans[AXES.index(member)]
            return self._written(span, span[0]) if span else number(1)
        return atom(f".{member}", self._value(base, at))

    def _call(self, callee: Node, arguments: list[Polynomial], at: int) -> Polynomial:
        last = callee.child_by_field_name("field") or declarator_name(callee) or callee
        name = node_text(last)
        if callee.type == "field_expression" and name in QUERIES:
            return atom("call", self._value(callee, at), *arguments)
        if name == "static_cast" and arguments:
            return _converted(arguments[0], node_text(next(descendants(callee, "type_descriptor"))))
        if name in SCALARS and len(arguments) == 1:
            return _converted(arguments[0], name)
        if (inlined := self._inlined(name, arguments)) is not None:
            return inlined
        quotient = arguments[0].operands_of("real /") if name in ("ceil", "ceilf") and arguments else None
        if quotient or (name == "ceil_div" and len(arguments) == 2 and not self.code.definitions(name)):
            dividend, divisor = quotient or arguments
            return _binary("/", dividend + divisor - 1, divisor)
        if name in ("min", "max"):
            return atom(name, *arguments)
        hidden = self.code.words_reached(tokenize(f"{name}()")).intersection(BUILTINS)
        return atom((name, at), self._value(callee, at), *arguments, *(self._name(each, at) for each in sorted(hidden)))

    def _inlined(self, name: str, arguments: list[Polynomial]) -> Polynomial | None:
        """The result of a function that holds only declarations and one `return`."""
        functions = [each for each in self.code.definitions(name) if each.kind == "function"]
        function = functions[0].node if len(functions) == 1 and self.depth < _MAX_CALL_DEPTH else None
        body = function.child_by_field_name("body") if function else None
        if function is None or body is None or not (statements := code_children(body)):
            return None
        *declarations, last = statements
        parameters = [declarator_name(each) for each in code_children(next(descendants(function, "parameter_list")))]
        is_plain = all(each.type == "declaration" for each in declarations) and last.type == "return_statement"
        if not is_plain or len(parameters) != len(arguments) or not code_children(last):
            return None
        home = self.code if functions[0].home is self.code else code_of(functions[0].home.source)
        values = [value for each in declarations for value in descendants(each, "init_declarator")]
        if any(home.has_effects(node_text(each.children[-1]), each.start_byte) for each in values):
            return None
        given = {node_text(each): value for each, value in zip(parameters, arguments, strict=True) if each}
        result = Algebra(home, self.builtins, given, self.depth + 1).of(code_children(last)[0])
        return _converted(result, node_text(function.child_by_field_name("type") or function))


def _literal(text: str) -> Polynomial:
    digits = text.replace("'", "").lower()
    if digits.lstrip("-+").startswith("0x") and "p" not in digits:
        return number(int(digits.rstrip("ul"), 16))
    if (whole := digits.rstrip("ul")).lstrip("-+").isdigit() and (whole == "0" or not whole.startswith("0")):
        return number(int(whole))
    whole, point, fraction = digits.rstrip("f").partition(".")
    return atom("real", number(int(whole)) if point and whole.isdigit() and not fraction.strip("0") else atom(text))


def _converted(value: Polynomial, type: str) -> Polynomial:
    type = " ".join(word for word in type.removeprefix("std::").split() if word != "const")
    if SCALARS.get(type) in ("float", "double"):
        return value if value.operands_of("real") else atom("real", value)
    is_whole = SCALARS.get(type) in _WHOLE_INTEGERS or (type not in SCALARS and "*" not in type)
    is_real = any(each.name in ("real", "real /") for each in value.outer_atoms)
    return value if type == "auto" or (is_whole and not is_real) else atom(f"({type})", value)


def _binary(operator: str, left: Polynomial, right: Polynomial) -> Polynomial:
    a, b = left.constant, right.constant
    match operator:
        case "+":
            return left + right
        case "-":
            return left - right
        case "*":
            return left * right
        case "<<" if b is not None and 0 <= b < 63:
            return left * (1 << b)
        case ">>" if b is not None and 0 <= b < 63:
            return _binary("/", left, number(2**b))
        case "/" | "%" if a is not None and b is not None and a >= 0 and b > 0:
            return number(a // b if operator == "/" else a % b)
        case "/" if left.operands_of("real") or right.operands_of("real"):
            return atom("real /", *((each.operands_of("real") or (each,))[0] for each in (left, right)))
        case "!=":
            return is_nonzero(left - right)
        case "==":
            return number(1) - is_nonzero(left - right)
        case ">" if b == 0 and left.operands_of("%"):
            return is_nonzero(left)
    return atom(operator, left, right)
