"""The tree. Nodes are frozen and compare by meaning, so spelling and comments make no difference.

A node that was read from a file remembers how it was `written`. `dataclasses.replace` forgets that, so only what a
technique changed is printed anew.
"""

from dataclasses import dataclass, field
from typing import Literal as OneOf
from typing import TypeAlias, TypeVar

from warpwise.ir.types import Type


@dataclass(frozen=True)
class Node:
    written: str | None = field(default=None, init=False, compare=False, repr=False)
    descendants: "tuple[Node, ...] | None" = field(default=None, init=False, compare=False, repr=False)


AnyNode = TypeVar("AnyNode", bound=Node)


def as_written(node: AnyNode, text: str | None) -> AnyNode:
    """For a node that has just been made."""
    object.__setattr__(node, "written", text)
    return node


@dataclass(frozen=True)
class Expr(Node):
    """The operators build integer arithmetic, and fold what is plainly constant."""

    @property
    def whole(self) -> int | None:
        """Its value, if it is an integer literal."""
        return None

    def __add__(self, other: "Expr | int") -> "Expr":
        return _arithmetic("+", self, as_expr(other))

    def __sub__(self, other: "Expr | int") -> "Expr":
        return _arithmetic("-", self, as_expr(other))

    def __mul__(self, other: "Expr | int") -> "Expr":
        return _arithmetic("*", self, as_expr(other))

    def __floordiv__(self, other: "Expr | int") -> "Expr":
        return _arithmetic("/", self, as_expr(other))

    def __mod__(self, other: "Expr | int") -> "Expr":
        return _arithmetic("%", self, as_expr(other))


@dataclass(frozen=True)
class Name(Expr):
    text: str
    """Whole, as in `std::min`, `reduce<float>` or `threadIdx.x`."""


@dataclass(frozen=True)
class Literal(Expr):
    text: str

    @property
    def whole(self) -> int | None:
        digits = self.text.replace("'", "").lower().rstrip("ul")
        try:
            return int(digits, 8 if digits.isdigit() and digits.startswith("0") else 0)
        except ValueError:
            return None


@dataclass(frozen=True)
class Unary(Expr):
    operator: str
    """`- + ! ~ &`, or `++`, `--`, `post++` and `post--` inside a larger expression."""
    operand: Expr

    @property
    def whole(self) -> int | None:
        return -self.operand.whole if self.operator == "-" and self.operand.whole is not None else None


@dataclass(frozen=True)
class Binary(Expr):
    operator: str
    left: Expr
    right: Expr


@dataclass(frozen=True)
class Assign(Expr):
    """`i++` as a statement of its own is `i += 1`."""

    operator: str
    target: Expr
    value: Expr


@dataclass(frozen=True)
class Choice(Expr):
    condition: Expr
    then: Expr
    otherwise: Expr


@dataclass(frozen=True)
class Call(Expr):
    """Also a macro that stands for plain arithmetic. Other macros are expanded."""

    callee: Expr
    arguments: tuple[Expr, ...]

    @property
    def name(self) -> str:
        """Without namespaces and template arguments. Empty for a method."""
        return self.callee.text.partition("<")[0].rpartition("::")[2].strip() if isinstance(self.callee, Name) else ""


@dataclass(frozen=True)
class Index(Expr):
    """`*p` is `p[0]`, and `*(p + i)` is `p[i]`."""

    base: Expr
    index: Expr


@dataclass(frozen=True)
class Member(Expr):
    """`p->x` is `p[0].x`."""

    base: Expr
    name: str


@dataclass(frozen=True)
class Cast(Expr):
    type: Type
    operand: Expr
    form: OneOf["c", "function", "static_cast", "reinterpret_cast", "const_cast"] = field(default="c", compare=False)


@dataclass(frozen=True)
class Braces(Expr):
    items: tuple[Expr, ...]
    type: str = ""


@dataclass(frozen=True)
class RawExpr(Expr):
    """What the IR does not understand. It counts as changing all that it names, unless it is a `sizeof`."""

    text: str


@dataclass(frozen=True)
class Layout:
    comments: tuple[str, ...] = ()
    """The lines above the statement. An empty one is a blank line."""
    pragmas: tuple[str, ...] = ()
    beside: str = ""
    """The comment after it on its line, with the space before it."""
    below: tuple[str, ...] = ()
    """Comments between it and the end of its block."""
    margin: str = ""
    """What `written` was indented by."""
    shape: OneOf["braces", "bare", "inline"] = "braces"
    """Of a body that is one statement: in braces, on the next line, or on the same line."""
    declared_with: tuple["Stmt", ...] = ()
    """The declarations after this one that its `written` covers too."""
    line: int = 0
    """Where it was read from. 0 for a new statement."""


@dataclass(frozen=True)
class Stmt(Node):
    layout: Layout = field(default=Layout(), compare=False, repr=False, kw_only=True)


Body: TypeAlias = tuple[Stmt, ...]


@dataclass(frozen=True)
class Declare(Stmt):
    type: Type
    name: str
    value: Expr | None = None
    extents: tuple[Expr, ...] = ()
    """Of an array. An extent that is left out is an empty `RawExpr`."""
    is_constructed: bool = field(default=False, compare=False)
    """The value stands in braces with no `=` before them."""


@dataclass(frozen=True)
class Do(Stmt):
    expr: Expr


@dataclass(frozen=True)
class If(Stmt):
    condition: Expr
    then: Body
    otherwise: Body = ()


@dataclass(frozen=True)
class Loop(Stmt):
    """`for (type counter = start; counter < stop; counter += step)`, however it was spelled.

    The body assigns neither the counter, nor a variable that `stop` or `step` names. It may hold jumps.
    """

    type: Type
    counter: str
    start: Expr
    stop: Expr
    step: Expr
    body: Body
    is_inclusive: bool = False
    """`<=` for `<`."""

    @property
    def end(self) -> Expr:
        """The first value that is too large."""
        return self.stop + 1 if self.is_inclusive else self.stop


@dataclass(frozen=True)
class While(Stmt):
    """Any other loop that tests first. With `setup` or `updates` it is a `for`."""

    condition: Expr
    body: Body
    setup: Body = ()
    updates: tuple[Expr, ...] = ()


@dataclass(frozen=True)
class Block(Stmt):
    body: Body


@dataclass(frozen=True)
class Jump(Stmt):
    keyword: OneOf["return", "break", "continue"]
    value: Expr | None = None


@dataclass(frozen=True)
class RawStmt(Stmt):
    """What the IR does not understand, such as `switch` or `asm`. It counts as changing all that it names."""

    text: str


@dataclass(frozen=True)
class Function(Node):
    name: str
    result: Type
    parameters: tuple[Declare, ...]
    body: Body
    origin: tuple[str, int] = field(default=("", 0), compare=False)
    """The file, and the offset of its body."""


def as_expr(value: Expr | int | str) -> Expr:
    """A string is a name."""
    if isinstance(value, int):
        return Literal(str(value)) if value >= 0 else Unary("-", Literal(str(-value)))
    return Name(value) if isinstance(value, str) else value


def _arithmetic(operator: str, left: Expr, right: Expr) -> Expr:
    a, b = left.whole, right.whole
    if a is not None and b is not None and (operator in "+-*" or (a >= 0 and b > 0)):
        return as_expr({"+": a + b, "-": a - b, "*": a * b, "/": a // (b or 1), "%": a % (b or 1)}[operator])
    if (operator in "+-" and b == 0) or (operator in "*/" and b == 1):
        return left
    if (operator, a) in (("+", 0), ("*", 1)):
        return right
    if operator == "*" and 0 in (a, b):
        return ZERO
    if operator in "+-" and b is not None:
        return _offset(left, b if operator == "+" else -b)
    return Binary(operator, left, right)


def _offset(base: Expr, amount: int) -> Expr:
    if isinstance(base, Binary) and base.operator in "+-" and (own := base.right.whole) is not None:
        amount += own if base.operator == "+" else -own
        base = base.left
    return Binary("+" if amount > 0 else "-", base, as_expr(abs(amount))) if amount else base


ZERO, ONE = Literal("0"), Literal("1")
TRUE = Literal("true")
THREAD_INDEX, BLOCK_INDEX, BLOCK_SIZE, GRID_SIZE = (
    tuple(Name(f"{name}.{axis}") for axis in "xyz") for name in ("threadIdx", "blockIdx", "blockDim", "gridDim")
)
BUILTINS = frozenset(each.text for each in (*THREAD_INDEX, *BLOCK_INDEX, *BLOCK_SIZE, *GRID_SIZE))
WARP = 32
