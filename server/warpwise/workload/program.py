"""What a file and its headers declare at file scope, lowered when it is first asked for."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import cast

from tree_sitter import Node

from warpwise.source.file import SourceFile
from warpwise.source.syntax import code_children, descendants, enclosing, node_text
from warpwise.source.tokens import spell, tokenize
from warpwise.workload.c_types import HANDLE, HANDLES, RUNTIME_STRUCTS, SCALARS, VECTORS, TypeName
from warpwise.workload.functions import FunctionLowering, name_of
from warpwise.workload.terms import Function, StructType, Term
from warpwise.workload.values import Number

MAX_HEADER_HELPER_BYTES = 3000
_CONTAINERS = ("namespace_definition", "declaration_list", "linkage_specification", "template_declaration", "ERROR")
_STRUCTS = ("struct_specifier", "class_specifier")


class Program:
    def __init__(self, source: SourceFile) -> None:
        self.source = source
        self._functions: dict[tuple[str, int], Function] = {}
        self._indexes: dict[str, dict[str, list[Node]]] = {}
        self._reading: set[str] = set()
        # Kept for each program, since the interpreter asks on every run.
        self.variable = lru_cache(maxsize=None)(self._variable)
        self.alias = lru_cache(maxsize=None)(self._alias)
        self.struct = lru_cache(maxsize=None)(self._struct)
        self.helper = lru_cache(maxsize=None)(self._helper)
        self.is_function = lru_cache(maxsize=None)(self._is_function)
        self.template_argument = lru_cache(maxsize=None)(self._template_argument)
        self.underlying = lru_cache(maxsize=None)(self._underlying)
        self.method = lru_cache(maxsize=None)(self._method)
        self.is_type = lru_cache(maxsize=None)(self._is_type)

    def function(self, source: SourceFile, node: Node) -> Function:
        key = source.path, node.start_byte
        if key not in self._functions:
            self._functions[key] = FunctionLowering(source, node.start_byte).function(node)
        return self._functions[key]

    def definitions_of(self, name: str) -> list[Node]:
        """Of the functions of that name in the file itself."""
        return [node for node in self._declared(self.source, name) if node.type == "function_definition"]

    def calls_to(self, name: str) -> list[Node]:
        """In the file itself; an explicit instantiation counts as one."""
        return self._calls.get(name, [])

    @cached_property
    def _calls(self) -> dict[str, list[Node]]:
        calls = defaultdict(list)
        for node in descendants(self.source.root, "call_expression", "template_instantiation"):
            if node.type == "template_instantiation":
                calls[name_of(node)].append(node)
            elif enclosing(node, "function_definition"):
                calls[name_of(node.child_by_field_name("function"))].append(node)
        return calls

    def _declared(self, source: SourceFile, name: str) -> list[Node]:
        # Most headers never have to be parsed.
        if not name or (source.path not in self._indexes and name not in source.text):
            return []
        if source.path not in self._indexes:
            self._indexes[source.path] = _index(source.root)
        return self._indexes[source.path].get(name, [])

    def _named(self, name: str, *types: str) -> Iterator[tuple[SourceFile, Node]]:
        name = (
            name.partition("<")[0].rpartition("::")[2].strip() if not name.rpartition(">")[2].startswith("::") else ""
        )
        for source in (self.source, *self.source.headers):
            yield from ((source, node) for node in self._declared(source, name) if node.type in types)

    def _helper(self, call: Term) -> Function | None:
        # A header's functions on the command line can tell us nothing, and are long.
        reads_options = any(part.kind == "name" and part.text == "argc" for part in call.parts)
        for source in (self.source,) if reads_options else (self.source, *self.source.headers):
            for node in self._declared(source, call.text):
                is_long = source is not self.source and node.end_byte - node.start_byte > MAX_HEADER_HELPER_BYTES
                if node.type == "function_definition" and not is_long and self.function(source, node).accepts(call):
                    return self.function(source, node)
        return None

    def _method(self, owner: str, call: Term) -> Function | None:
        """One that is defined inside its class."""
        for source, node in self._named(owner, *_STRUCTS):
            for member in code_children(node.child_by_field_name("body") or node):
                is_named = member.type == "function_definition" and name_of(member) == call.text
                if is_named and self.function(source, member).accepts(call):
                    return self.function(source, member)
        return None

    def _variable(self, name: str) -> Term | None:
        found: list[Term] = []
        for source, node in self._named(name, "declaration", "field_declaration", "enum_specifier"):
            lowering = FunctionLowering(source, node.start_byte)
            terms = lowering.enumerators(node) if node.type == "enum_specifier" else lowering.declarations(node)
            found += [term for term in terms if term.text == name]
        return max(found, key=lambda term: len(term.parts), default=None)

    def _alias(self, name: str) -> TypeName | None:
        if name in HANDLES:
            return TypeName(HANDLE, 1)
        if name in SCALARS or name == "auto" or self.struct(name):
            return None
        for source, node in self._named(name, "type_definition", "alias_declaration"):
            lowering, wanted = FunctionLowering(source, node.start_byte), TypeName(name)
            given = dict(zip((each.name for each in lowering.template_of(node)), wanted.arguments, strict=False))
            for term in lowering.statement(node).walk():
                if term.kind == "alias" and term.text == wanted.stem and term.type and term.type.name != "auto":
                    tokens = (
                        token._replace(text=given.get(token.text, token.text)) for token in tokenize(term.type.name)
                    )
                    meant = lowering.type_from(spell(tokens)) if given else replace(term.type, pointers=0)
                    return replace(term.type, name=meant.name, pointers=term.type.pointers + meant.pointers)
        return None

    def _struct(self, name: str) -> StructType | None:
        """A vector, or a struct with at most one base and no virtual functions."""
        if name in VECTORS:
            stem, lanes = VECTORS[name]
            default = (Term("number", number=Number(1, "int")),) if name == "dim3" else ()
            return StructType({axis: Term("declare", axis, default, TypeName(stem)) for axis in "xyzw"[:lanes]})
        if (type := TypeName(name)).is_accessor:
            return self._accessor(type)
        is_complex = type.stem == "complex" and len(type.arguments) == 1
        if members := dict.fromkeys(("re", "im"), type.arguments[0]) if is_complex else RUNTIME_STRUCTS.get(name):
            types = {member: TypeName(text.rstrip("*"), text.count("*")) for member, text in members.items()}
            return StructType({member: Term("declare", member, type=type) for member, type in types.items()})
        if name in SCALARS or name == "auto" or name in self._reading:
            return None
        self._reading.add(name)
        try:
            return next((self._read_struct(source, node) for source, node in self._named(name, *_STRUCTS)), None)
        finally:
            self._reading.remove(name)

    def _read_struct(self, source: SourceFile, node: Node) -> StructType | None:
        lowering = FunctionLowering(source, node.start_byte)
        members = code_children(node.child_by_field_name("body") or node)
        clause = next((child for child in node.children if child.type == "base_class_clause"), None)
        names = [node_text(each) for each in code_children(clause) if each.type != "access_specifier"] if clause else []
        bases = [self.struct(name) for name in names]
        if (
            len(bases) > 1
            or None in bases
            or any(child.type == "virtual" for each in members for child in each.children)
        ):
            return None
        fields = {name: term for base in bases if base for name, term in base.fields.items()}
        fields |= {term.text: term for each in members if _is_data_member(each) for term in lowering.declarations(each)}
        own = name_of(node.child_by_field_name("name"))
        constructors = [each for each in members if name_of(each) == own and _is_constructor(each)]
        return StructType(fields, lowering.template_of(node), tuple(map(lowering.function, constructors)))

    def _accessor(self, type: TypeName) -> StructType:
        """As PyTorch lays one out."""
        lowering = FunctionLowering(self.source, len(self.source.data))
        element, rank, *rest = type.arguments
        written = "int" if type.stem.endswith("32") else rest[1] if len(rest) > 1 else "int64_t"
        index, length = replace(lowering.type_from(written), is_array=True), lowering.template_argument(rank)
        fields = {"data_": Term("declare", "data_", type=replace(lowering.type_from(element), pointers=1))}
        fields |= {name: Term("declare", name, type=index, template=(length,)) for name in ("sizes_", "strides_")}
        return StructType(fields)

    def _template_argument(self, text: str) -> Term:
        return FunctionLowering(self.source, len(self.source.data)).template_argument(text)

    def _underlying(self, name: str) -> TypeName | None:
        """Of an enum."""
        for source, node in self._named(name, "enum_specifier"):
            base = node.child_by_field_name("base")
            return FunctionLowering(source, node.start_byte).type_from(node_text(base) if base else "int")
        return None

    def _is_function(self, name: str) -> bool:
        return next(self._named(name, "function_definition"), None) is not None

    def _is_type(self, name: str) -> bool:
        return name in SCALARS or self.struct(name) is not None or self.alias(name) is not None


def _is_data_member(node: Node) -> bool:
    is_method = next(descendants(node, "function_declarator"), None) is not None
    return node.type == "field_declaration" and not is_method and not _is_static(node)


def _is_constructor(node: Node) -> bool:
    declarator = node.child_by_field_name("declarator")
    if declarator is None or declarator.type != "function_declarator" or node_text(declarator).startswith("~"):
        return False
    return not any(child.type in ("default_method_clause", "delete_method_clause") for child in node.children)


def _is_static(node: Node) -> bool:
    return any(token.text == "static" for token in tokenize(node_text(node)))


def _type_names(node: Node) -> list[str]:
    """A struct's or an enum's own name, and those that a `typedef` around it gives."""
    is_named = node.parent and node.parent.type == "type_definition"
    declarators = node.parent.children_by_field_name("declarator") if node.parent and is_named else []
    return [name_of(node), *(node_text(each) for each in declarators if each.type == "type_identifier")]


def _index(root: Node) -> dict[str, list[Node]]:
    index = defaultdict(list)
    pending = code_children(root)[::-1]
    while pending:
        node = pending.pop()
        inner = node.child_by_field_name("type")
        body = node.child_by_field_name("body")
        names = [name_of(each) for each in node.children_by_field_name("declarator")]
        if node.type in _CONTAINERS or node.type.startswith("preproc_"):
            pending += code_children(node)[::-1]
        elif node.type == "enum_specifier":
            names = [name_of(each) for each in descendants(node, "enumerator")] + _type_names(node)
        elif node.type in _STRUCTS and body:
            names = _type_names(node)
            pending += [each for each in code_children(body) if each.type == "field_declaration" and _is_static(each)]
        elif node.type == "alias_declaration":
            names = [name_of(node)]
        elif inner and inner.child_by_field_name("body"):
            pending.append(inner)
        for name in names:
            index[name].append(node)
    return index


def program_of(source: SourceFile) -> Program:
    """The same one for as long as the source lives, since terms are told apart by identity."""
    if Program not in source.readings:
        source.readings[Program] = Program(source)
    return cast(Program, source.readings[Program])
