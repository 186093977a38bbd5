"""What no kernel can do in the function's place: input and output, allocation, and following links."""

from collections.abc import Collection, Iterator, Mapping

from warpwise.ir.effects import root
from warpwise.ir.library import MATH_FUNCTIONS
from warpwise.ir.nodes import (
    Assign,
    Body,
    Call,
    Declare,
    Do,
    Expr,
    If,
    Index,
    Loop,
    Member,
    Name,
    RawExpr,
    RawStmt,
    Stmt,
    While,
)
from warpwise.ir.printing import text_of
from warpwise.ir.tree import Tree, children, find, names, walk
from warpwise.ir.types import Type
from warpwise.port.containers import container_of
from warpwise.port.declining import declined
from warpwise.source.tokens import tokenize

_IO = frozenset({
    "printf", "fprintf", "puts", "fputs", "putchar", "fputc", "putc", "scanf", "fscanf", "getchar", "fgetc", "getc",
    "fgets", "fread", "fwrite", "fopen", "fclose", "fflush", "perror", "read", "write", "getline", "cout", "cerr",
    "clog", "cin", "ifstream", "ofstream", "fstream", "ostream", "istream", "print", "println",
})  # fmt: skip
_STREAMS = frozenset({"cout", "cerr", "clog", "cin"})
_ALLOCATING = frozenset({
    "malloc", "calloc", "realloc", "free", "aligned_alloc", "posix_memalign", "alloca", "strdup", "make_unique",
    "make_shared", "push_back", "emplace_back", "insert", "emplace", "erase", "resize", "reserve", "assign", "append",
    "pop_back", "clear",
})  # fmt: skip
_WITH_STATE = frozenset({"rand", "srand", "random", "drand48", "lrand48", "strtok", "time", "clock"})
_MORE_MATHS = frozenset(
    {"lround", "llround", "lrint", "llrint", "nearbyint", "fdim", "remainder", "ldexp", "nextafter"}
)
REAL_FUNCTIONS = MATH_FUNCTIONS | _MORE_MATHS
DEVICE_FUNCTIONS = frozenset({
    *REAL_FUNCTIONS, *(f"{name}f" for name in REAL_FUNCTIONS), "abs", "labs", "llabs", "min", "max", "isnan", "isinf",
    "isfinite", "signbit", "__popc", "__popcll",
})  # fmt: skip


def own_parts(statement: Stmt) -> list[Expr]:
    """Its expressions, without those of the statements inside it."""
    return [each for each in children(statement) if isinstance(each, Expr)]


def check_no_io(body: Body, defined: Collection[str]) -> None:
    """Before anything else, since it is the reason that the user can least argue with."""
    for statement in find(body, Stmt):
        parts: Tree = statement if isinstance(statement, RawStmt) else own_parts(statement)
        called = {each.name or getattr(each.callee, "name", "") for each in find(parts, Call)}
        if isinstance(statement, RawStmt):
            called |= names(statement)
        words = {name.rpartition("::")[2] for name in names(parts)}
        if found := sorted(((called & _IO) | (words & _STREAMS)).difference(defined)):
            raise declined(f"`{found[0]}` does input or output, which has to stay on the host and in order", statement)


def check_no_chasing(body: Body, members: Mapping[str, Type]) -> None:
    linking = {name.rpartition(".")[2] for name, type in members.items() if "." in name and type.pointers}
    for loop in (each for each in find(body, Stmt) if isinstance(each, Loop | While)):
        for statement in find(loop, Stmt):
            for step in find(own_parts(statement), Assign):
                if not (isinstance(step.value, Member) and isinstance(step.target, Name)):
                    continue
                if step.value.name in linking and step.target.text in root(step.value):
                    reason = "chases pointers: each turn needs the one before, and the nodes are in host memory"
                    raise declined(f"`{step.target.text} = {step.target.text}->{step.value.name}` {reason}", statement)


def check_runs_on_device(body: Body, helpers: Collection[str], allows_switch: bool = False) -> None:
    """Of code that has been lowered. A helper is only copied, so a `switch` or a `do` in it need not be understood."""
    for statement in find(body, Stmt):
        if allows_switch and isinstance(statement, RawStmt) and tokenize(statement.text)[0].text in ("switch", "do"):
            continue
        if reason := next(_reasons(statement, helpers), None):
            raise declined(reason, statement)


def check_sizeof(body: Body, lowered: set[str]) -> None:
    """An array that has become a pointer would have another size, in the reference too."""
    for statement in find(body, Stmt):
        for each in find(own_parts(statement), RawExpr):
            if each.text.startswith("sizeof") and names(each) & lowered:
                raise declined(f"`{each.text}` would mean something else in a kernel; name the size", statement)


def _reasons(statement: Stmt, helpers: Collection[str]) -> Iterator[str]:
    allocates = "allocates or frees memory, which a kernel cannot do for the host"
    if isinstance(statement, Declare):
        if container_of(statement.type):
            yield f"`{statement.name}` {allocates}"
        if statement.type.base == "long double":
            yield f"`{statement.name}` is a `long double`, which a GPU does not have"
        if "static" in statement.type.qualifiers and not statement.type.is_const:
            yield f"`{statement.name}` is static, so it keeps its value from one call to the next"
    for node in (statement,) if isinstance(statement, RawStmt) else walk(own_parts(statement)):
        if isinstance(node, RawExpr | RawStmt):
            words = [each.text for each in tokenize(node.text)]
            if found := next((each for each in words if each in ("new", "delete", *_ALLOCATING)), None):
                yield f"`{found}` {allocates}"
            elif "throw" in words:
                yield "it throws an exception, which a kernel cannot"
            elif words and words[0] != "sizeof" and words != [";"]:
                yield f"`{' '.join(node.text.split())[:40]}` is a construct that the port cannot read"
        elif isinstance(node, Call) and (not node.name or node.name not in {*helpers, *DEVICE_FUNCTIONS}):
            name = node.callee.name if isinstance(node.callee, Member) else node.name
            if name in _ALLOCATING:
                yield f"`{name}` {allocates}"
            elif name in _WITH_STATE:
                yield f"`{name}` keeps a hidden state, so each call depends on the one before"
            else:
                yield f"it calls `{text_of(node.callee)}`, which has no source in sight and no device version"
        elif isinstance(node, Name) and node.text.startswith("std::") and node.text[5:] not in DEVICE_FUNCTIONS:
            yield f"`{node.text}` has no device version"


def is_check(statement: Stmt) -> bool:
    """An `assert`, or an `if` that only throws or ends the program."""
    match statement:
        case Do(Call(name="assert")):
            return True
        case If(condition, (*_, last), ()) if not any(find(condition, Index)):
            is_fatal = isinstance(last, Do) and isinstance(last.expr, Call) and last.expr.name in ("abort", "exit")
            return is_fatal or (isinstance(last, RawStmt) and last.text.startswith("throw"))
    return False
