"""Tells float expressions from double ones, as far as declarations show it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from tree_sitter import Node

from warpwise.rewrites.algebra import BUILTINS
from warpwise.rewrites.outline import MATH_FUNCTIONS
from warpwise.rewrites.phrases import operator_of, words
from warpwise.rewrites.variables import Code
from warpwise.source.syntax import code_children, declarator_name, descendants, node_text, parse_expression
from warpwise.workload.c_types import SCALARS, VECTORS

Kind: TypeAlias = Literal["integer", "float", "double", "unknown"]

ARITHMETIC = ("+", "-", "*", "/")
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
OVERLOADED = ("min", "max", "abs")
_RANKS: tuple[Kind, ...] = ("integer", "float", "double", "unknown")
_NOISE = frozenset({"const", "volatile", "*", "&", "std", "::", "struct", "typename"})


@dataclass(frozen=True)
class Precision:
    """A pointer or an array has the kind of its elements."""

    code: Code
    float_types: frozenset[str]
    """The template parameters that every launch makes `float`."""

    def of_type(self, text: str, at: int) -> Kind:
        name = " ".join(word for word in words(self.code.source.expand(text, at)) if word not in _NOISE)
        scalar = SCALARS.get(VECTORS[name][0] if name in VECTORS else name)
        if scalar == "float" or name in self.float_types:
            return "float"
        if scalar:
            return "double" if scalar == "double" else "unknown" if scalar in ("half", "bfloat16") else "integer"
        aliases = [each.node for each in self.code.definitions(name) if each.node and each.node.type in ALIASES]
        types = [node_text(each.child_by_field_name("type") or each) for each in aliases]
        return _agreed(self.of_type(each, at) for each in types if each != name and "{" not in each)

    def of(self, node: Node, at: int) -> Kind:
        parts = code_children(node)
        match node.type:
            case "number_literal":
                return literal_kind(node_text(node))
            case "identifier":
                return self._of_name(node_text(node), at)
            case "parenthesized_expression" | "subscript_expression" | "pointer_expression" | "update_expression":
                return self.of(parts[0], at)
            case "unary_expression" | "binary_expression":
                return widest(self.of(each, at) for each in parts) if operator_of(node) in ARITHMETIC else "integer"
            case "conditional_expression":
                return widest(self.of(each, at) for each in parts[1:])
            case "cast_expression":
                return self.of_type(node_text(parts[0]), at)
            case "field_expression":
                return self._of_member(parts[0], node_text(parts[-1]), at)
            case "call_expression":
                return self._of_call(node, at)
        return "integer" if node.type in ("sizeof_expression", "true", "false", "char_literal") else "unknown"

    def of_parameter(self, call: Node, position: int) -> Kind:
        """What the call converts that argument to."""
        name, at = callee_name(call), call.start_byte
        lists = [next(descendants(each, "parameter_list"), each) for each in self._functions(name)]
        if lists:
            parameters = [each for group in lists for each in code_children(group)[position : position + 1]]
            return _agreed(self._declared(each, at) for each in parameters)
        if name.startswith("atomic"):
            return self.of(code_children(code_children(call)[-1])[0], at)
        if name.startswith(("__float2", "make_float")) or _is_float_function(name):
            return "float" if "int" not in name else "unknown"
        return self._of_call(call, at) if name in SCALARS or name == "static_cast" else "unknown"

    def is_math(self, call: Node) -> bool:
        """Whether it is a library function whose precision follows its arguments."""
        name = callee_name(call)
        return (name in MATH_FUNCTIONS or name in OVERLOADED) and not self.code.definitions(name)

    def _functions(self, name: str) -> list[Node]:
        return [each.node for each in self.code.definitions(name) if each.kind == "function" and each.node]

    def _declared(self, declaration: Node, at: int) -> Kind:
        return self.of_type(node_text(declaration.child_by_field_name("type") or declaration), at)

    def _of_name(self, name: str, at: int) -> Kind:
        if (expanded := self.code.source.expand(name, at)) != name:
            return self.of(parse_expression(expanded), at) if expanded else "unknown"
        if variable := self.code.variable(name, at):
            span = self.code.initialiser(variable) if variable.type == "auto" else None
            return self.of(parse_expression(self.code.text(span)), span[0]) if span else self.of_type(variable.type, at)
        if definitions := self.code.definitions(name):
            nodes = [each.node for each in definitions if each.node]
            return _agreed("integer" if any(descendants(n, "enumerator")) else self._declared(n, at) for n in nodes)
        if name.startswith("FLT_") or name in ("INFINITY", "NAN") or (name.startswith("CUDART_") and name[-2:] == "_F"):
            return "float"
        return "double" if name.startswith("M_") else "integer" if name in (*BUILTINS, "warpSize") else "unknown"

    def _of_member(self, base: Node, member: str, at: int) -> Kind:
        if (kind := self.of(base, at)) != "unknown":
            return kind
        types = (each.node for home in (self.code, *self.code.headers) for each in home.own_definitions if each.node)
        return _agreed(
            self._declared(field, at)
            for type in types
            if type.type != "function_definition"
            for field in descendants(type, "field_declaration")
            if any(node_text(declarator_name(d) or d) == member for d in field.children_by_field_name("declarator"))
        )

    def _of_call(self, call: Node, at: int) -> Kind:
        name, arguments = callee_name(call), code_children(code_children(call)[-1])
        if name in self.code.source.macros_at(at):
            expanded = self.code.source.expand(node_text(call), at)
            return self.of(parse_expression(expanded), at) if name not in words(expanded) else "unknown"
        if functions := self._functions(name):
            return _agreed(self._declared(each, at) for each in functions)
        if self.is_math(call):
            kinds = [self.of(each, at) for each in arguments]
            return widest(kinds) if name in OVERLOADED or "integer" not in kinds else widest([*kinds, "double"])
        if name == "static_cast":
            return self._declared(next(descendants(call, "type_descriptor"), call), at)
        if name == "__ldg" and arguments:
            return self.of(arguments[0], at)
        return "float" if _is_float_function(name) or name.endswith("2float") else self.of_type(name, at)


ALIASES = ("type_definition", "alias_declaration")


def callee_name(call: Node) -> str:
    callee = code_children(call)[0]
    return node_text(declarator_name(callee) or callee)


def literal_kind(text: str) -> Kind:
    text = text.lower().lstrip("+-")
    if not ("p" in text if text.startswith("0x") else "." in text or "e" in text):
        return "integer"
    return "float" if text.endswith("f") else "double" if text[-1] in "0123456789." else "unknown"


def widest(kinds: Iterable[Kind]) -> Kind:
    return max(kinds, key=_RANKS.index, default="unknown")


def _agreed(kinds: Iterable[Kind]) -> Kind:
    distinct = set(kinds)
    return distinct.pop() if len(distinct) == 1 else "unknown"


def _is_float_function(name: str) -> bool:
    return name.endswith("f") and name.removeprefix("__")[:-1] in (*MATH_FUNCTIONS, "fdivide", "saturate")
