"""Host code in the small form that the interpreter walks: macros expanded, types and literals read."""

from collections.abc import Iterator
from dataclasses import dataclass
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
    def is_pure(self) -> bool:
        return not any(term.kind in ("assign", "update", "call") for term in self.walk())

    @cached_property
    def leaves_function(self) -> bool:
        return any(term.kind in ("return", "exit") or term.text in EXITS for term in self.walk())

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


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    template: tuple[TemplateParameter, ...]
    parameters: tuple[Term, ...]
    """Declarations; an initialiser is the default argument."""
    body: Term

    def accepts(self, call: Term) -> bool:
        """By the number of arguments."""
        return len(call.parts) <= len(self.parameters) and all(
            each.parts for each in self.parameters[len(call.parts) :]
        )

    def deduces(self, name: str) -> bool:
        return any(each.type and each.type.name == name for each in self.parameters)
