"""What the macros, constants, types and functions of a file mean, as far as one kernel and its launches use them."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from tree_sitter import Node

from warpwise.domain.errors import InputError, UnsupportedError
from warpwise.ir.expressions import ExpressionReader, is_scalar_name
from warpwise.ir.nest import Context, Formula, Nest
from warpwise.ir.nodes import (
    BUILTINS,
    ZERO,
    Assign,
    Binary,
    Call,
    Cast,
    Declare,
    Expr,
    Function,
    Index,
    Jump,
    Name,
    RawExpr,
    RawStmt,
    Unary,
)
from warpwise.ir.scope import Scope
from warpwise.ir.statements import StatementReader
from warpwise.ir.tree import Tree, find, names, substituted, walk
from warpwise.ir.types import Type, read_type
from warpwise.rewrites.outline import Definition
from warpwise.rewrites.variables import Code, code_of
from warpwise.source.macros import Expander, Macro
from warpwise.source.syntax import code_children, declarator_name, descendants, node_text
from warpwise.source.tokens import spell, tokenize


class Vocabulary:
    def __init__(self, type_parameters: Collection[str]) -> None:
        self.constants: dict[str, Expr] = {}
        self.formulas: dict[str, Formula] = {}
        self.aliases: dict[str, Type] = {}
        self.globals: dict[str, Declare] = {}
        self.helpers: list[Function] = []
        self._accessors: dict[str, Function] = {}
        self._types = set(type_parameters)
        self._learnt: set[tuple[str, str, int]] = set()

    def learn(self, code: Code, definitions: Iterable[Definition]) -> None:
        """A name with two definitions, as in two namespaces, gets no value."""
        new = [each for each in definitions if each.node and self._key(each) not in self._learnt]
        self._learnt.update(map(self._key, new))
        self._types.update(each.name for each in new if each.kind == "type")
        for each in sorted(new, key=lambda each: (each.kind != "type", each.span)):
            is_unique = sum(other.kind != "prototype" for other in code.definitions(each.name)) == 1
            try:
                self._learn(each, code_of(each.home.source), is_unique)
            except InputError:
                continue

    def reader(self, code: Code, at: int, fixed: Collection[str] = ()) -> ExpressionReader:
        """For code at that offset. A macro stays as it is if it is plain arithmetic on constants and `fixed` names."""
        macros = code.source.macros_at(at)
        verdicts: dict[str, bool] = {}

        def is_kept(name: str) -> bool:
            if name not in verdicts:
                verdicts[name] = self._keeps(macros[name], code, at, fixed)
            return verdicts[name]

        def expand(text: str) -> str:
            tokens = tokenize(text)
            used = code.words_reached([each for each in tokens if each.text in macros]) & macros.keys()
            hidden = {name: macros[name] for name in sorted(used) if not is_kept(name)}
            return spell(Expander(hidden).expand(tokens)) if hidden else text

        return ExpressionReader(self.is_type, expand, inline=self._inlined)

    def function(self, code: Code, node: Node) -> Function:
        """Raises UnsupportedError if its body cannot be read."""
        head, body = self._head(code, node)
        if body.has_error or code.source.has_conditional_code(body):
            raise UnsupportedError("a function with `#if` inside, or with a syntax error, is not rewritten")
        fixed = [each.name for each in head.parameters if not code.writes(each.name, body.start_byte)]
        return replace(
            head, body=StatementReader(code.source.data, self.reader(code, body.start_byte, fixed)).body(body)
        )

    def scope(self) -> Scope:
        """Outside any function."""
        context = Context(constants=self.constants, formulas=self.formulas, aliases=self.aliases)
        return Scope(Nest(Function("", Type("void"), (), ()), context=context))

    def is_type(self, name: str) -> bool:
        return is_scalar_name(name) or name in self.aliases or name in self._types

    @staticmethod
    def _key(definition: Definition) -> tuple[str, str, int]:
        return definition.name, definition.home.source.path, definition.span[0]

    def _head(self, code: Code, node: Node) -> tuple[Function, Node]:
        declarator = next(descendants(node, "function_declarator"))
        name, body = declarator_name(declarator), node.child_by_field_name("body")
        parameters, result = declarator.child_by_field_name("parameters"), node.child_by_field_name("type")
        if not (name and body and parameters and result):
            raise UnsupportedError("this kind of function is not rewritten")
        reader = StatementReader(code.source.data, self.reader(code, node.start_byte))
        # A macro that names a type may stand only among the parameters, and is learnt by expanding it.
        reader.expressions.expand(node_text(parameters))
        marks = "".join(each.text for each in code.tokens_in((result.end_byte, name.start_byte)) if each.text in "*&")
        type = read_type(reader.expressions.expand(node_text(result)) + marks)
        return Function(
            node_text(name), type, tuple(reader.parameters(parameters)), (), (code.source.path, body.start_byte)
        ), body

    def _learn(self, definition: Definition, code: Code, is_unique: bool) -> None:
        node = definition.node
        assert node
        if definition.kind == "function":
            self._learn_function(definition, code, node, is_unique)
        elif definition.kind == "variable":
            reader = StatementReader(code.source.data, self.reader(code, node.start_byte))
            own = (each for each in reader.declarations(node) if each.name == definition.name)
            declare = next(own, Declare(Type("auto"), definition.name))
            type = self.aliases.get(declare.type.base, declare.type.plain)
            if is_unique and declare.type.is_const and declare.value and type.scalar and not declare.extents:
                self.constants[declare.name] = Cast(type, declare.value)
            else:
                self.globals[declare.name] = declare
        elif definition.kind == "type" and is_unique:
            self._learn_type(definition.name, code, node)

    def _learn_function(self, definition: Definition, code: Code, node: Node, is_unique: bool) -> None:
        try:
            function = self.function(code, node)
        except UnsupportedError:
            head, body = self._head(code, node)
            function = replace(head, body=(RawStmt(code.source.expand(node_text(body), body.start_byte)),))
        self.helpers.append(function)
        if is_unique and _is_accessor(function) and not definition.text.startswith("template"):
            self._accessors[function.name] = function
        elif is_unique and (value := self._one_expression(function, _deduced_types(node))):
            words = code.source.expand(definition.text, definition.span[0]).split()
            is_for_host = "__device__" not in words or "__host__" in words
            self.formulas[function.name] = Formula(tuple(each.name for each in function.parameters), value, is_for_host)

    def _inlined(self, call: Call) -> Expr:
        """Techniques must see a thread's index, or an element of memory, that a one-line function hides."""
        function = self._accessors.get(call.name)
        last = function.body[0] if function else None
        if not (function and isinstance(last, Jump) and last.value and len(function.parameters) == len(call.arguments)):
            return call
        if not all(_is_arithmetic(each) and not any(find(each, Call)) for each in call.arguments):
            return call
        values = {
            each.name: given if each.type.pointers or each.type.scalar == "int" else Cast(each.type.plain, given)
            for each, given in zip(function.parameters, call.arguments, strict=True)
        }
        value = substituted(last.value, values)
        return replace(value) if isinstance(value, Index) else Cast(function.result.plain, value)

    def _one_expression(self, function: Function, deduced: Collection[str]) -> Expr | None:
        """Of a function of integers that holds only declarations and a `return`."""
        *declarations, last = function.body or (None,)
        locals = [each for each in declarations if isinstance(each, Declare) and each.value]
        types = [function.result, *(each.type for each in (*function.parameters, *locals))]
        if (
            not (isinstance(last, Jump) and last.value)
            or len(locals) < len(declarations)
            or not _is_arithmetic(function.body)
        ):
            return None
        if any(each.is_reference or each.pointers for each in types):
            return None
        if not all(each.base in deduced or self.aliases.get(each.base, each).is_integer for each in types):
            return None

        def converted(type: Type, value: Expr) -> Expr:
            return value if type.base in deduced else Cast(type.plain, value)

        values = {each.name: converted(each.type, Name(each.name)) for each in function.parameters}
        for each in locals:
            values[each.name] = converted(each.type, substituted(each.value or ZERO, values))
        return converted(function.result, substituted(last.value, values))

    def _learn_type(self, name: str, code: Code, node: Node) -> None:
        reader = self.reader(code, node.start_byte)
        value: Expr = ZERO
        for enumerator in descendants(node, "enumerator"):
            label, *given = code_children(enumerator)
            value = reader.read(node_text(given[0])) if given else value
            self.constants[node_text(label)] = value
            value += 1
        for member in descendants(node, "field_declaration"):
            for each in StatementReader(code.source.data, reader).declarations(member):
                self.aliases[f"{name}.{each.name}"] = replace(
                    each.type.plain, pointers=each.type.pointers + len(each.extents)
                )
        target = node.child_by_field_name("type")
        is_plain = node.type == "alias_declaration" or name in map(node_text, node.children_by_field_name("declarator"))
        if target and is_plain:
            type = read_type(code.source.expand(node_text(target), node.start_byte))
            if (known := self.aliases.get(type.base, type)).size_bytes and not type.pointers:
                self.aliases[name] = known

    def _keeps(self, macro: Macro, code: Code, at: int, fixed: Collection[str]) -> bool:
        name, holes = macro.name.text, [f"$_{index}" for index in range(len(macro.parameters or ()))]

        def meaning(before: str, arguments: Iterable[str]) -> Expr:
            call = "" if macro.parameters is None else f"({', '.join(arguments)})"
            return ExpressionReader(self.is_type, keeps_spelling=False).read(
                code.source.expand(f"{before} {name}{call}", at)
            )

        if macro.parameters is None and (type := read_type(code.source.expand(name, at))).size_bytes:
            return type == Type(type.base) and self.aliases.setdefault(name, type) == type
        try:
            value = meaning("", holes)
            # Without parentheses of its own, a macro's operators would bind to those around it.
            loose = {each: Binary("||", Name(each), ZERO) for each in holes}
            is_closed = meaning("~", (f"{each} || 0" for each in holes)) == Unary("~", substituted(value, loose))
        except InputError:
            return False
        captured = {each for each in names(value) - set(holes) if not code.definitions(each) or code.variable(each, at)}
        locals = {each for each in captured if (variable := code.variable(each, at)) is None or not variable.is_global}
        if not (is_closed and _is_arithmetic((value,))) or macro.is_variadic or locals & BUILTINS:
            return False
        if macro.parameters is None:
            return not locals and self.constants.setdefault(name, value) == value
        formula = Formula(tuple(holes), value, is_for_host=not locals)
        return locals <= set(fixed) and self.formulas.setdefault(name, formula) == formula


def _deduced_types(function: Node) -> list[str]:
    """Of a template that has only type parameters."""
    head = function.parent.child_by_field_name("parameters") if function.parent else None
    parameters = code_children(head) if head else []
    is_plain = all(each.type == "type_parameter_declaration" for each in parameters)
    return [node_text(each.children[-1]) for each in parameters] if is_plain else []


def _is_accessor(function: Function) -> bool:
    """It only returns a thread's index, or an element of an array that it is given."""
    match function.body:
        case (Jump("return", Index(Name(base), index)),) if _is_arithmetic(index):
            types = {each.name: each.type for each in function.parameters}
            is_plain = all(each.pointers or each.is_integer for each in types.values())
            return is_plain and base in types and types[base].base == function.result.base
        case (Jump("return", Expr() as value),):
            is_whole = function.result.is_integer and all(each.type.is_integer for each in function.parameters)
            return is_whole and _is_arithmetic(value) and bool(names(value) & BUILTINS)
    return False


def _is_arithmetic(tree: Tree) -> bool:
    nodes = list(walk(tree))
    is_stepped = any(each.operator.endswith(("++", "--", "&")) for each in nodes if isinstance(each, Unary))
    is_raw = any(isinstance(each, RawExpr) and not each.text.startswith("sizeof") for each in nodes)
    return not (is_stepped or is_raw or any(isinstance(each, Assign | Index | RawStmt) for each in nodes))
