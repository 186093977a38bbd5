"""From tree-sitter's expressions and types to terms."""

from tree_sitter import Node

from warpwise.domain.errors import InputError
from warpwise.domain.launch import FLOAT_TYPES, TYPE_BYTES, ValueType
from warpwise.source.file import SourceFile
from warpwise.source.macros import Expander, Macro
from warpwise.source.syntax import code_children, declarator_name, node_text, parse_expression
from warpwise.source.tokens import spell, tokenize
from warpwise.workload.arithmetic import narrow
from warpwise.workload.c_types import SCALARS, TypeName
from warpwise.workload.terms import OPAQUE, Term
from warpwise.workload.values import Number

_QUALIFIERS = frozenset({"const", "volatile", "struct", "class", "enum", "typename", "__restrict__", "*", "&", "&&"})
_CASTS = ("static_cast", "reinterpret_cast", "const_cast")
_WORDS = {"and": "&&", "or": "||", "not": "!"}
_CONSTANTS = {
    "INT_MAX": Number(2**31 - 1, "int"),
    "UINT_MAX": Number(2**32 - 1, "unsigned"),
    "FLT_MAX": Number(3.4028234663852886e38, "float"),
    "M_PI": Number(3.141592653589793, "double"),
    "true": Number(1, "bool"),
    "false": Number(0, "bool"),
    "NULL": Number(0, "int"),
    "nullptr": Number(0, "int"),
}


class Lowering:
    """For the code at one place in a file, with the macros in force there."""

    def __init__(self, source: SourceFile, at_byte: int) -> None:
        self.source = source
        self.move_to(at_byte)

    def move_to(self, at_byte: int) -> None:
        macros = self.source.macros_at(at_byte)
        # These stay as names, so that `#define N 1024` can be a size.
        self._constants = {name: macro for name, macro in macros.items() if _is_constant(macro)}
        self._macros = {name: macro for name, macro in macros.items() if name not in self._constants}

    def expression(self, node: Node | None) -> Term:
        if node is None:
            return OPAQUE
        text = node_text(node)
        if node.type == "initializer_list" or not any(token.text in self._macros for token in tokenize(text)):
            return self._lower(node, expand=node.type == "initializer_list")
        # A macro that becomes statements, such as an error check, is read as a call with its arguments.
        return self.parse(text) or self._lower(node, expand=True)

    def parse(self, text: str) -> Term | None:
        try:
            return self._lower(parse_expression(self._expand(text)), expand=False)
        except InputError:
            return None

    def template_argument(self, text: str) -> Term:
        term = self.parse(text)
        if term is None or term.kind == "opaque":
            return Term("type", type=self.type_from(text))
        term = term.parts[0] if term.kind == "address" else term
        return Term("name", term.text, type=self.type_from(text.lstrip("& "))) if term.kind == "name" else term

    def type_from(self, text: str) -> TypeName:
        tokens = tokenize(self._expand(text))
        words = [token.text for token in tokens]
        end = len(words) - words[::-1].index(">") if ">" in words else 0
        name = spell(token for index, token in enumerate(tokens) if index < end or token.text not in _QUALIFIERS)
        name = name.removeprefix("const ")
        plain = name.rpartition("::")[2].strip()
        return TypeName(plain if plain in SCALARS else name, words[end:].count("*"), "&" in words, "const" in words)

    def _expand(self, text: str) -> str:
        return spell(Expander(self._macros).expand(tokenize(text)))

    def _lower(self, node: Node | None, expand: bool) -> Term:
        if node is None:
            return OPAQUE

        def part(child: Node | None) -> Term:
            return self.expression(child) if expand else self._lower(child, False)

        def fields(*names: str) -> tuple[Term, ...]:
            return tuple(part(node.child_by_field_name(name)) for name in names)

        operator_node = node.child_by_field_name("operator")
        op = _WORDS.get(operator_node.type, operator_node.type) if operator_node else ""
        match node.type:
            case "number_literal":
                return _literal(node_text(node))
            case "identifier" | "type_identifier" | "true" | "false" | "null" | "this":
                return self._name(node_text(node))
            case "qualified_identifier":
                return self._lower(node.child_by_field_name("name"), False)
            case "parenthesized_expression":
                return part(next(iter(code_children(node)), None))
            case "binary_expression":
                return _binary(op, *fields("left", "right"))
            case "unary_expression":
                return Term("unary", op, fields("argument"))
            case "pointer_expression":
                return Term("address" if op == "&" else "deref", parts=fields("argument"))
            case "update_expression":
                return Term("update", op if node.children[0] == operator_node else f"{op}post", fields("argument"))
            case "assignment_expression":
                return Term("assign", op[:-1], fields("left", "right"))
            case "conditional_expression":
                return Term("conditional", parts=fields("condition", "consequence", "alternative"))
            case "comma_expression":
                return Term("comma", parts=fields("left", "right"))
            case "template_function":
                return Term("name", _name_of(node), type=self.type_from(node_text(node)))
            case "cast_expression" | "compound_literal_expression":
                return Term("cast", parts=fields("value"), type=self._type_field(node))
            case "sizeof_expression" if node.child_by_field_name("type"):
                return Term("sizeof", parts=(Term("type", type=self._type_field(node)),))
            case "sizeof_expression":
                return Term("sizeof", parts=fields("value"))
            case "field_expression":
                return Term("member", _name_of(node.child_by_field_name("field")), fields("argument"))
            case "subscript_expression":
                indices = code_children(code_children(node)[-1])
                return Term("index", parts=(*fields("argument"), part(next(iter(indices), None))))
            case "initializer_list" | "argument_list":
                return Term("braces", node.children[0].type, tuple(part(child) for child in code_children(node)))
            case "initializer_pair":
                return Term("designated", node_text(code_children(node)[0]).lstrip("."), fields("value"))
            case "call_expression" if not any(child.type == "kernel_call_syntax" for child in node.children):
                return self._call(node, self._lower(node.child_by_field_name("arguments"), expand).parts)
            case "call_expression":
                return Term("launch")
        return OPAQUE

    def _type_field(self, node: Node) -> TypeName:
        return self.type_from(node_text(node.child_by_field_name("type") or node))

    def _name(self, name: str) -> Term:
        if name in self._constants:
            return Term("macro", name, (self.parse(spell(self._constants[name].body)) or OPAQUE,))
        return Term("number", number=_CONSTANTS[name]) if name in _CONSTANTS else Term("name", name)

    def _call(self, node: Node, arguments: tuple[Term, ...]) -> Term:
        callee = node.child_by_field_name("function")
        while callee and callee.type == "parenthesized_expression" and code_children(callee):
            callee = code_children(callee)[0]
        if callee is None:
            return OPAQUE
        is_method = callee.type == "field_expression"
        name = declarator_name(callee.child_by_field_name("field") if is_method else callee)
        listed = name.parent.child_by_field_name("arguments") if name and name.parent and name != callee else None
        written = [node_text(each) for each in code_children(listed)] if listed else []
        text = node_text(name or callee)
        if text in _CASTS and written and arguments:
            return Term("cast", parts=arguments, type=self.type_from(written[0]))
        if text == "max" and not arguments and (limit := self._largest(node_text(callee))):
            return Term("number", number=limit)
        template = tuple(self.template_argument(each) for each in written)
        if is_method:
            owner = self._lower(callee.child_by_field_name("argument"), False)
            return Term("method", text, (owner, *arguments), template=template)
        return Term("call", text, arguments, self.type_from(node_text(callee)) if written else None, template=template)

    def _largest(self, callee: str) -> Number | None:
        """`std::numeric_limits<T>::max`, for an integer."""
        limits = TypeName(callee.rpartition("::")[0])
        type = (
            self.type_from(limits.arguments[0]).scalar if limits.stem == "numeric_limits" and limits.arguments else None
        )
        if type is None or type in FLOAT_TYPES:
            return None
        return Number(max(narrow(-1, type), narrow(2 ** (8 * TYPE_BYTES[type] - 1) - 1, type)), type)


def _name_of(node: Node | None) -> str:
    name = declarator_name(node)
    return node_text(name) if name else ""


def _is_constant(macro: Macro) -> bool:
    body = macro.body
    if macro.parameters is not None or not body or any(token.kind not in ("number", "symbol") for token in body):
        return False
    inner = [token.text for token in body[1:-1]]
    depths = (inner[:end].count("(") - inner[:end].count(")") for end in range(len(inner) + 1))
    enclosed = body[0].text == "(" and body[-1].text == ")" and len(body) < 64 and min(depths) >= 0
    return enclosed or (len(body) == 1 and body[0].kind == "number")


def _binary(op: str, left: Term, right: Term) -> Term:
    if op == ">>" and left.text in ("cin", "<cin>"):
        return Term("call", "<cin>", (left, Term("address", parts=(right,))))
    return Term("logical" if op in ("&&", "||") else "binary", op, (left, right))


def _literal(written: str) -> Term:
    text = written.lower().replace("'", "")
    if text[0] in "+-":
        return Term("unary", text[0], (_literal(text[1:].strip()),))
    is_hex = text.startswith("0x")
    try:
        if "." in text or ("p" if is_hex else "e") in text:
            type: ValueType = "float" if text.endswith("f") else "double"
            value = float.fromhex(text.rstrip("fl")) if is_hex else float(text.rstrip("fl"))
            return Term("number", number=Number(narrow(value, type), type))
        digits = text.rstrip("ulz")
        value = int(digits, 8) if digits.startswith("0") and digits.isdigit() else int(digits, 0)
    except (ValueError, OverflowError):
        return OPAQUE
    suffix = text[len(digits) :]
    types: tuple[ValueType, ...] = ("int", "unsigned", "int64", "uint64")
    for type in types[2 if suffix.strip("u") else 0 :]:
        is_unsigned = type.startswith("u")
        allowed = is_unsigned if "u" in suffix else not is_unsigned or digits.startswith("0") or type == "uint64"
        if allowed and narrow(value, type) == value:
            return Term("number", number=Number(value, type))
    return OPAQUE
