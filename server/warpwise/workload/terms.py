"""Host code in the small form that the interpreter walks: macros expanded, types and literals read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from warpwise.workload.c_types import TypeName
from warpwise.workload.values import Number

EXITS = ("exit", "_exit", "abort")
ALLOCATORS = frozenset({"cudaMalloc", "cudaMallocManaged", "cudaMallocAsync", "cudaMallocPitch"})


@dataclass(frozen=True, eq=False)
class Term:
    """An expression or a statement. `text` is its name or operator, and `parts` are its operands in source order."""

    kind: str
    text: str = ""
    parts: tuple["Term", ...] = ()
    type: TypeName | None = None
    number: Number | None = None
    template: tuple["Term", ...] = ()
    span: range = range(0)
    """The bytes of a statement in its file."""
    is_pack: bool = False
    closure: "Function | None" = None
    """The lambda that a declaration names."""

    def walk(self) -> Iterator["Term"]:
        pending = [self]
        while pending:
            term = pending.pop()
            yield term
            pending.extend(reversed(term.parts))

    @property
    def is_place(self) -> bool:
        """A variable, or a member of one."""
        return self.kind == "name" or (self.kind in ("member", "deref") and self.parts[0].is_place)

    @cached_property
    def written(self) -> tuple["Term", ...]:
        """The places that this assigns or hands out the address of, but for its own locals and counters."""
        terms = list(self.walk())
        own = {term.text for term in terms if term.kind == "declare"} | {term.counter for term in terms}
        places = (term.parts[0] for term in terms if term.kind in ("assign", "update", "address"))
        return tuple(place for place in places if place.is_place and place.variable not in own)

    @property
    def variable(self) -> str:
        return self.text if self.kind == "name" else self.parts[0].variable

    @cached_property
    def counter(self) -> str | None:
        """The `i` of a loop such as `for (...; i < n; i += step)`."""
        if self.kind != "loop":
            return None
        _, condition, step, _ = self.parts
        if condition.kind != "binary" or condition.parts[0].kind != "name":
            return None
        name = condition.parts[0].text
        counts = step.kind == "update" or (step.kind == "assign" and step.text in ("+", "-"))
        return name if counts and step.parts[0].text == name else None

    @cached_property
    def allocates(self) -> bool:
        return any(term.kind == "call" and term.text in ALLOCATORS for term in self.walk())

    @cached_property
    def accumulates(self) -> bool:
        """A loop's pass depends on the one before, or may be the last."""
        for term in self.parts[3].walk():
            if term.kind == "break":
                return True
            if term.kind in ("assign", "update") and term.parts[0] in self.written:
                name = term.parts[0].variable
                if term.text or any(each.text == name for each in term.parts[1].walk()):
                    return True
        return False

    @cached_property
    def fills_array(self) -> bool:
        return any(term.kind == "assign" and term.parts[0].kind == "index" for term in self.walk())

    @cached_property
    def without_object(self) -> "Term":
        """A method's call, with only its arguments."""
        return replace(self, kind="call", parts=self.parts[1:])

    @property
    def asserts(self) -> bool:
        """`assert(...)`, or a project's own form of it around a test."""
        if self.kind != "call" or not self.parts:
            return False
        is_test = self.parts[0].kind in ("binary", "logical", "unary")
        return self.text == "assert" or (is_test and self.text.upper().endswith(("ASSERT", "TORCH_CHECK")))

    @cached_property
    def is_pure(self) -> bool:
        return not any(term.kind in ("assign", "update", "call") for term in self.walk())

    @property
    def is_one_assignment(self) -> bool:
        return (
            self.parts[0].is_one_assignment if self.kind == "block" and len(self.parts) == 1 else self.kind == "assign"
        )

    @cached_property
    def leaves_function(self) -> bool:
        return any(term.kind in ("return", "exit") or term.text in EXITS for term in self.walk())

    @cached_property
    def final_jump(self) -> str | None:
        """`return` or `exit`, if the statement ends in one and has no way round it."""
        if self.kind in ("block", "sequence") and self.parts:
            is_plain = not any(term.kind in ("break", "continue") for term in self.walk())
            return self.parts[-1].final_jump if is_plain else None
        return self.kind if self.kind in ("return", "exit") else None

    @cached_property
    def returns(self) -> bool:
        return any(term.kind == "return" and term.parts for term in self.walk())


NOTHING = Term("block")
OPAQUE = Term("opaque")


@dataclass(frozen=True)
class TemplateParameter:
    name: str
    type: TypeName | None
    """None for a type parameter."""
    default: Term | None
    is_pack: bool = False


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    template: tuple[TemplateParameter, ...]
    parameters: tuple[Term, ...]
    """Declarations; an initialiser is the default argument."""
    body: Term
    owner: str = ""
    """The class of a member function."""

    def accepts(self, call: Term) -> bool:
        """By the number of arguments."""
        has_room = len(call.parts) <= len(self.parameters) or any(each.is_pack for each in self.parameters)
        return has_room and all(each.parts or each.is_pack for each in self.parameters[len(call.parts) :])

    def unpacked(self, call: Term) -> "Function":
        """With a parameter, and a template parameter, for each of the call's arguments that a final pack takes."""
        if not (self.template and self.template[-1].is_pack):
            return self
        *template, pack = self.template
        parameters = [each for each in self.parameters if not each.is_pack]
        count = len(call.template) - len(template)
        for each in self.parameters:
            if each.is_pack and each.type:
                count = len(call.parts) - len(parameters)
                types = (replace(each.type, name=f"{pack.name}{index}") for index in range(count))
                parameters += [Term("declare", f"{each.text}{index}", type=type) for index, type in enumerate(types)]
        template += [TemplateParameter(f"{pack.name}{index}", pack.type, None) for index in range(count)]
        return replace(self, template=tuple(template), parameters=tuple(parameters))

    def deduces(self, name: str) -> bool:
        return any(each.type and name in (each.type.name, *each.type.arguments) for each in self.parameters)


@dataclass(frozen=True, eq=False)
class StructType:
    fields: Mapping[str, Term]
    """The data members, with those of a base first."""
    template: tuple[TemplateParameter, ...] = ()
    constructors: tuple[Function, ...] = ()
    """Those that are only declared have an opaque body."""
