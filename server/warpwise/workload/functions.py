"""From tree-sitter's declarations, statements and functions to terms."""

from collections.abc import Iterator
from dataclasses import replace

from tree_sitter import Node

from warpwise.source.syntax import code_children, declarator_name, descendants, enclosing, node_text, parse
from warpwise.source.text import encode
from warpwise.source.tokens import tokenize
from warpwise.workload.c_types import AUTO, TypeName
from warpwise.workload.lowering import Lowering
from warpwise.workload.terms import NOTHING, OPAQUE, Function, TemplateParameter, Term
from warpwise.workload.values import ZERO, Number

_TRUE = Term("number", number=Number(1, "bool"))
_JUMPS = {
    "break_statement": "break",
    "continue_statement": "continue",
    "throw_statement": "exit",
    "goto_statement": "exit",
}


class FunctionLowering(Lowering):
    _result = AUTO
    _is_expanding = False

    def function(self, node: Node) -> Function:
        declarator = next(descendants(node.child_by_field_name("declarator") or node, "function_declarator"), None)
        listed = declarator.child_by_field_name("parameters") if declarator else None
        parameters = (
            [each for each in code_children(listed) if node_text(each) not in ("void", "...")] if listed else []
        )
        outermost = node.child_by_field_name("declarator")
        self._result = replace(self._base_type(node), pointers=int(outermost != declarator), is_reference=False)
        return Function(
            name=name_of(node),
            template=self.template_of(node),
            parameters=tuple(self._parameter(each, index) for index, each in enumerate(parameters)),
            body=self._body(node),
            owner=_owner(node, declarator),
        )

    def closure(self, node: Node) -> Function:
        listed = (node.child_by_field_name("declarator") or node).child_by_field_name("parameters")
        parameters = [
            self._parameter(each, index) for index, each in enumerate(code_children(listed) if listed else ())
        ]
        return Function("", (), tuple(parameters), self.statement(node.child_by_field_name("body")))

    def template_of(self, node: Node) -> tuple[TemplateParameter, ...]:
        listed = node.parent.child_by_field_name("parameters") if node.parent else None
        return tuple(map(self._template_parameter, code_children(listed))) if listed else ()

    def _body(self, node: Node) -> Term:
        """A constructor's starts with its member initialisers."""
        body = node.child_by_field_name("body")
        listed = next((child for child in node.children if child.type == "field_initializer_list"), None)
        if body is None or listed is None:
            return self.statement(body) if body else OPAQUE
        settings = []
        for name, *_, value in (parts for each in code_children(listed) if len(parts := code_children(each)) > 1):
            member = Term("member", node_text(name), (Term("name", "this"),))
            settings.append(Term("assign", parts=(member, self._initializer(value))))
        return Term("sequence", parts=(*settings, self.statement(body)), span=range(body.start_byte, body.end_byte))

    def _parameter(self, node: Node, index: int) -> Term:
        term = self._declarator(self._base_type(node), node.child_by_field_name("declarator"))
        type = term.type or AUTO
        if type.is_array:
            rows = () if type.pointers else _lengths(term.template[0])[1:]
            type = replace(type, is_array=False, pointers=type.pointers + 1, rows=rows)
        default = node.child_by_field_name("default_value")
        name = term.text or f"argument{index + 1}"
        return Term(
            "declare", name, (self.expression(default),) if default else (), type, is_pack="variadic" in node.type
        )

    def _template_parameter(self, node: Node) -> TemplateParameter:
        default = node.child_by_field_name("default_type") or node.child_by_field_name("default_value")
        value = self.template_argument(node_text(default)) if default else None
        if "type_parameter" not in node.type:
            return TemplateParameter(name_of(node), self._parameter(node, 0).type, value, "variadic" in node.type)
        name = next((child for child in code_children(node) if child != default), None)
        return TemplateParameter(node_text(name) if name else "", None, value, "variadic" in node.type)

    def _base_type(self, node: Node) -> TypeName:
        written = node.child_by_field_name("type")
        if written and written.child_by_field_name("body"):
            written = written.child_by_field_name("name")
        type = self.type_from(node_text(written)) if written else AUTO
        return replace(type, is_const=any(node_text(child) in ("const", "constexpr") for child in node.children))

    def declarations(self, node: Node) -> list[Term]:
        """Of variables, members or typedefs."""
        base, terms = self._base_type(node), []
        for index, child in enumerate(node.children):
            field = node.field_name_for_child(index)
            if field == "declarator":
                terms.append(self._declarator(base, child))
            elif field in ("default_value", "value") and terms:
                terms[-1] = replace(terms[-1], parts=(self.expression(child),))
        return terms

    def _declarator(self, type: TypeName, node: Node | None) -> Term:
        name = declarator_name(node)
        initializer: tuple[Term, ...] = ()
        length: Term | None = None
        value = node.child_by_field_name("value") if node else None
        if name and value and value.type == "lambda_expression":
            return Term(
                "declare", node_text(name), closure=FunctionLowering(self.source, value.start_byte).closure(value)
            )
        while node is not None and node != name:
            if node.type == "init_declarator":
                initializer = (self._initializer(node.child_by_field_name("value")),)
            elif node.type == "function_declarator":
                # The parser takes `dim3 grid(a, b)` for a function's declaration.
                initializer = (self._initializer(node.child_by_field_name("parameters")),)
            elif node.type.endswith("pointer_declarator") and length and not type.pointers:
                type, length = replace(type, pointers=1, is_array=False, rows=_lengths(length)), None
            elif node.type.endswith("pointer_declarator"):
                type = replace(type, pointers=type.pointers + 1)
            elif node.type.endswith("reference_declarator"):
                type = replace(type, is_reference=True)
            elif node.type.endswith("array_declarator"):
                size = self.expression(node.child_by_field_name("size"))
                length = Term("dimensions", "*", (length, size)) if length else size
                type = replace(type, is_array=True)
            node = node.child_by_field_name("declarator") or next(reversed(code_children(node)), None)
        return Term("declare", node_text(name) if name else "", initializer, type, template=(length,) if length else ())

    def _initializer(self, node: Node | None) -> Term:
        if node is None or node.type not in ("argument_list", "parameter_list"):
            return self.expression(node)
        call = self.parse(f"f{node_text(node)}")
        return Term("braces", "(", call.parts) if call else OPAQUE

    def enumerators(self, node: Node) -> list[Term]:
        terms: list[Term] = []
        base, distance = Term("number", number=ZERO), 0
        for enumerator in descendants(node, "enumerator"):
            if value := enumerator.child_by_field_name("value"):
                base, distance = self.expression(value), 0
            total = Term("binary", "+", (base, Term("number", number=Number(distance, "int"))))
            terms.append(Term("declare", name_of(enumerator), (total,), TypeName("int", is_const=True)))
            distance += 1
        return terms

    def statement(self, node: Node | None) -> Term:
        if node is None:
            return NOTHING
        return replace(self._statement(node), span=range(node.start_byte, node.end_byte))

    def _statement(self, node: Node) -> Term:
        field = node.child_by_field_name
        if node.type.startswith("preproc_"):
            self.move_to(node.end_byte)
            return Term("sequence", parts=self._statements(node))
        if node.type in ("declaration", "expression_statement") and (expanded := self._macro_statements(node)):
            return expanded
        if node.type == "expression_statement" and (declared := self._row_pointers(node)):
            return declared
        match node.type:
            case "compound_statement":
                return Term("block", parts=self._statements(node))
            case "else_clause" | "labeled_statement" | "init_statement" | "attributed_statement":
                return Term("sequence", parts=self._statements(node))
            case "try_statement" | "function_definition":
                return self.statement(field("body"))
            case "declaration":
                return self._with_lambdas(node, Term("sequence", parts=tuple(self.declarations(node))))
            case "type_definition":
                return Term("sequence", parts=tuple(replace(each, kind="alias") for each in self.declarations(node)))
            case "alias_declaration":
                return Term("alias", name_of(node), type=self._type_field(node))
            case "enum_specifier":
                return Term("sequence", parts=tuple(self.enumerators(node)))
            case "expression_statement":
                return self._with_lambdas(node, self.expression(next(iter(code_children(node)), None)))
            case "return_statement":
                returned = tuple(map(self.expression, code_children(node)))
                return self._with_lambdas(node, Term("return", parts=returned, type=self._result))
            case "if_statement" | "switch_statement":
                return self._selection(node)
            case "for_statement" | "while_statement" | "do_statement" | "for_range_loop":
                return self._loop(node)
        return Term(_JUMPS[node.type]) if node.type in _JUMPS else NOTHING

    def _macro_statements(self, node: Node) -> Term | None:
        """For one that starts with a macro which declares variables. With no `;` of its own it swallows the next."""
        text = node_text(node)
        macro = self._macros.get(text.partition("(")[0].split(maxsplit=1)[0] if text[:1].isalpha() else "")
        if macro is None or self._is_expanding or "<<<" in text:
            return None
        expansion = self._expand(text)
        if expansion.count(";") < 2 or "{" in expansion:
            return None
        body = next(descendants(parse(encode(f"void f() {{ {expansion} }}")), "compound_statement"), None)
        if body is None or body.has_error:
            return None
        self._is_expanding = True
        parts = tuple(self._statement(child) for child in code_children(body))
        self._is_expanding = False
        return Term("sequence", parts=parts)

    def _row_pointers(self, node: Node) -> Term | None:
        """The parser takes `double (*a)[N];` for a call's result that is indexed."""
        call = next(descendants(node, "call_expression"), None) if b"[" in (node.text or b"") else None
        if (
            call is None
            or call.start_byte != node.start_byte
            or not call.parent
            or call.parent.type != "subscript_expression"
        ):
            return None
        callee, *rest = (token.text for token in tokenize(node_text(call)))
        if rest[:2] != ["(", "*"] or len(rest) != 4 or self.source.declares_function(callee):
            return None
        declaration = next(descendants(parse(b"static " + (node.text or b"")), "declaration"), None)
        return Term("sequence", parts=tuple(self.declarations(declaration))) if declaration else None

    def _statements(self, node: Node) -> tuple[Term, ...]:
        return tuple(self.statement(child) for child in code_children(node))

    def _with_lambdas(self, node: Node, term: Term) -> Term:
        if b"[" not in (node.text or b""):
            return term
        bodies = [self.statement(each.child_by_field_name("body")) for each in _outermost_lambdas(node)]
        lambdas = [Term("lambda", parts=(each,), span=each.span) for each in bodies]
        return Term("sequence", parts=(*lambdas, term)) if lambdas else term

    def _condition(self, node: Node | None) -> Term:
        if node is None:
            return _TRUE
        return self.expression(node.child_by_field_name("value") if node.type == "condition_clause" else node)

    def _selection(self, node: Node) -> Term:
        clause = node.child_by_field_name("condition")
        start = self.statement(clause.child_by_field_name("initializer") if clause else None)
        condition = self._condition(clause)
        if node.type == "if_statement":
            branches = [self.statement(node.child_by_field_name(name)) for name in ("consequence", "alternative")]
        else:
            cases = code_children(node.child_by_field_name("body") or node)
            branches = [self._case(case) for case in cases if case.type == "case_statement"]
        term = Term(node.type.removesuffix("_statement"), parts=(condition, *branches))
        if start is NOTHING:
            return term
        return Term("block", parts=(start, replace(term, span=range(start.span.stop, node.end_byte))))

    def _case(self, node: Node) -> Term:
        label = node.child_by_field_name("value")
        body = [self.statement(child) for child in code_children(node) if child != label]
        span = range(node.start_byte, node.end_byte)
        return Term("case", "" if label else "default", (self.expression(label), *body), span=span)

    def _loop(self, node: Node) -> Term:
        field = node.child_by_field_name
        if node.type == "for_range_loop":
            items = self.expression(field("right"))
            first = Term("index", parts=(items, Term("number", number=ZERO)))
            first = items.parts[0] if items.kind == "braces" and items.parts else first
            start = replace(self._declarator(self._base_type(node), field("declarator")), parts=(first,))
            return Term("loop", parts=(start, OPAQUE, OPAQUE, self.statement(field("body"))))
        written = field("initializer")
        start = self.statement(written) if written and written.type == "declaration" else self.expression(written)
        parts = (start, self._condition(field("condition")), self.expression(field("update")))
        return Term("loop", node.type.removesuffix("_statement"), (*parts, self.statement(field("body"))))


def _lengths(length: Term) -> tuple[Term, ...]:
    """Of an array's dimensions, the first first."""
    return (length.parts[1], *_lengths(length.parts[0])) if length.kind == "dimensions" else (length,)


def _owner(node: Node, declarator: Node | None) -> str:
    if struct := enclosing(node, "struct_specifier") or enclosing(node, "class_specifier"):
        return name_of(struct.child_by_field_name("name"))
    name = declarator.child_by_field_name("declarator") if declarator else None
    return node_text(name).rpartition("::")[0] if name else ""


def _outermost_lambdas(node: Node) -> Iterator[Node]:
    end = 0
    for each in descendants(node, "lambda_expression"):
        if each.start_byte >= end:
            end = each.end_byte
            yield each


def name_of(node: Node | None) -> str:
    """The name that a definition or a declarator introduces, without its scope."""
    name = declarator_name(node)
    return node_text(name) if name else ""
