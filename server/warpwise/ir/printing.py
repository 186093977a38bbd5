"""The tree as text: what was read, as it was written, and the rest in the file's style."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from warpwise.ir.nodes import (
    Assign,
    Binary,
    Block,
    Body,
    Braces,
    Call,
    Cast,
    Choice,
    Declare,
    Do,
    Expr,
    If,
    Index,
    Jump,
    Literal,
    Loop,
    Member,
    Name,
    RawExpr,
    RawStmt,
    Stmt,
    Unary,
    While,
)
from warpwise.ir.style import Style
from warpwise.ir.types import Type

_LEVELS = (",", "=", "||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {operator: level for level, row in enumerate(_LEVELS) for operator in row.split()}
_ASSIGNMENT, _PREFIX, _POSTFIX = _PRECEDENCE["="], len(_LEVELS), len(_LEVELS) + 1
_BITWISE = ("|", "^", "&", "<<", ">>")
_WIDTH = 120


def text_of(expr: Expr) -> str:
    """On one line, for messages."""
    return " ".join(Printer().expression(expr).split())


@dataclass(frozen=True)
class Printer:
    style: Style = Style()  # noqa: RUF009

    def expression(self, expr: Expr, at_least: int = 0) -> str:
        text = expr.written or self._expression(expr)
        return text if _precedence(expr) >= at_least else f"({text})"

    def lines(self, body: Sequence[Stmt], margin: str) -> Iterator[str]:
        at = 0
        while at < len(body):
            statement, layout = body[at], body[at].layout
            covered = layout.declared_with
            if statement.written and not _are_same(body[at + 1 : at + 1 + len(covered)], covered):
                statement = replace(statement)
            yield from _comment_lines(layout.comments, margin, is_first=at == 0)
            yield from (margin + pragma for pragma in layout.pragmas)
            at += 1 + len(covered) * bool(statement.written)
            *lines, last = self._statement(statement, margin)
            yield from (*lines, last + body[at - 1].layout.beside)
            yield from _comment_lines(body[at - 1].layout.below, margin, is_first=False)

    def declaration(self, declare: Declare) -> str:
        extents = "".join(f"[{self.expression(each)}]" for each in declare.extents)
        head = f"{self._typed(declare.type, declare.name)}{extents}"
        if declare.value is None:
            return head
        is_constructed = declare.is_constructed and isinstance(declare.value, Braces)
        value = self.expression(declare.value, _ASSIGNMENT)
        return head + value if is_constructed else f"{head} = {value}"

    def _typed(self, type: Type, name: str) -> str:
        if not (self.style.star_by_name and (type.pointers or type.is_reference)):
            return f"{type} {name}"
        marks = "*" * type.pointers + "".join(f"{each} " for each in type.pointer_qualifiers)
        if type.is_reference:
            marks += "&"
        return f"{' '.join((*type.qualifiers, type.base))} {marks}{name}"

    def _expression(self, expr: Expr) -> str:
        match expr:
            case Name(text) | Literal(text) | RawExpr(text):
                return text
            case Unary(operator, operand) if operator.startswith("post"):
                return self.expression(operand, _POSTFIX) + operator.removeprefix("post")
            case Unary(operator, operand):
                return operator + self.expression(operand, _POSTFIX if isinstance(operand, Unary) else _PREFIX)
            case Binary(operator, left, right):
                level, gap = _PRECEDENCE[operator], "" if operator == "," else " "
                first = self.expression(left, _POSTFIX if _is_unclear(operator, left) else level)
                second = self.expression(right, _POSTFIX if _is_unclear(operator, right) else level + 1)
                return f"{first}{gap}{operator} {second}"
            case Assign(operator, target, value):
                return f"{self.expression(target, _PREFIX)} {operator} {self.expression(value, _ASSIGNMENT)}"
            case Choice(condition, then, otherwise):
                branches = f"{self.expression(then, _ASSIGNMENT + 1)} : {self.expression(otherwise, _ASSIGNMENT)}"
                return f"{self.expression(condition, _ASSIGNMENT + 1)} ? {branches}"
            case Call(callee, arguments):
                return f"{self.expression(callee, _POSTFIX)}({self._listed(arguments)})"
            case Index(base, index):
                if _is_dereference(expr):
                    return f"*{self.expression(base, _PREFIX)}"
                return f"{self.expression(base, _POSTFIX)}[{self.expression(index)}]"
            case Member(base, name):
                return f"{self.expression(base, _POSTFIX)}.{name}"
            case Braces(items, type):
                return f"{type}{{{self._listed(items)}}}"
            case Cast(type, operand, form):
                spelled = self._typed(type, "").rstrip()
                if form == "c":
                    return f"({spelled}){self.expression(operand, _PREFIX)}"
                return f"{spelled if form == 'function' else f'{form}<{spelled}>'}({self.expression(operand)})"
        raise TypeError(expr)

    def _listed(self, items: Sequence[Expr]) -> str:
        return ", ".join(self.expression(each, _ASSIGNMENT) for each in items)

    def _statement(self, statement: Stmt, margin: str) -> list[str]:
        if statement.written or isinstance(statement, RawStmt):
            first, *rest = (statement.text if isinstance(statement, RawStmt) else statement.written or "").split("\n")
            old = statement.layout.margin
            return [
                margin + first,
                *(margin + each[len(old) :] if each and each.startswith(old) else each for each in rest),
            ]
        match statement:
            case Declare():
                return _wrapped(f"{self.declaration(statement)};", margin, self.style.indent)
            case Do(expr):
                return _wrapped(f"{self._effect(expr)};", margin, self.style.indent)
            case Jump(keyword, value):
                return [f"{margin}{keyword}{f' {self.expression(value)}' if value else ''};"]
            case Block(body):
                return [f"{margin}{{", *self.lines(body, margin + self.style.indent), f"{margin}}}"]
            case If():
                return self._if(statement, margin)
            case Loop() | While():
                return self._headed(self._loop_head(statement), statement.body, statement.layout.shape, margin)
        raise TypeError(statement)

    def _effect(self, expr: Expr) -> str:
        is_step = isinstance(expr, Assign) and expr.operator in ("+=", "-=") and expr.value == Literal("1")
        if not (isinstance(expr, Assign) and is_step and isinstance(expr.target, Name)) or expr.written:
            return self.expression(expr)
        step = expr.operator[0] * 2
        return expr.target.text + step if self.style.steps_after else step + expr.target.text

    def _head(self, keyword: str, inside: str) -> str:
        return f"{keyword} ({inside})" if self.style.space_after_keyword else f"{keyword}({inside})"

    def _loop_head(self, loop: Loop | While) -> str:
        if isinstance(loop, Loop):
            counter = Name(loop.counter)
            test = Binary("<=" if loop.is_inclusive else "<", counter, loop.stop)
            loop = While(test, (), (Declare(loop.type, loop.counter, loop.start),), (Assign("+=", counter, loop.step),))
        if not (loop.setup or loop.updates):
            return self._head("while", self.expression(loop.condition))
        setup = [self._setup(each, is_first=at == 0) for at, each in enumerate(loop.setup)]
        updates = ", ".join(map(self._effect, loop.updates))
        return self._head("for", f"{', '.join(setup)}; {self.expression(loop.condition)}; {updates}")

    def _setup(self, statement: Stmt, is_first: bool) -> str:
        if isinstance(statement, Do):
            return self._effect(statement.expr)
        if not isinstance(statement, Declare):
            raise TypeError(statement)
        later = replace(statement, type=Type("", statement.type.pointers))
        return self.declaration(statement if is_first else later).lstrip()

    def _if(self, statement: If, margin: str) -> list[str]:
        shape, otherwise = statement.layout.shape, statement.otherwise
        is_chain = len(otherwise) == 1 and isinstance(otherwise[0], If) and not otherwise[0].layout.comments
        if otherwise and not (_is_simple(statement.then) and (is_chain or _is_simple(otherwise))):
            shape = "braces"
        lines = self._headed(self._head("if", self.expression(statement.condition)), statement.then, shape, margin)
        if not otherwise:
            return lines
        if is_chain:
            first, *rest = self.lines(otherwise, margin)
            first = f"{margin}else {first.lstrip()}"
        else:
            first, *rest = self._headed("else", otherwise, shape, margin)
        if shape == "braces" and not self.style.brace_below:
            return [*lines[:-1], f"{lines[-1]} {first.lstrip()}", *rest]
        return [*lines, first, *rest]

    def _headed(self, head: str, body: Body, shape: str, margin: str) -> list[str]:
        *heads, last = _wrapped(head, margin, self.style.indent)
        inner = list(self.lines(body, margin + self.style.indent))
        if shape == "braces" or not (_is_simple(body) or (head.startswith("for") and _is_bare(body))):
            opening = [last, f"{margin}{{"] if self.style.brace_below else [f"{last} {{"]
            return [*heads, *opening, *inner, f"{margin}}}"]
        joined = f"{last} {inner[0].lstrip()}"
        return (
            [*heads, joined]
            if shape == "inline" and len(inner) == 1 and len(joined) <= _WIDTH
            else [*heads, last, *inner]
        )


def _precedence(expr: Expr) -> int:
    match expr:
        case Binary(operator):
            return _PRECEDENCE[operator]
        case Assign() | Choice():
            return _ASSIGNMENT
        case Unary() | Cast(form="c"):
            return _PREFIX
        case Index() if expr.written.startswith("*") if expr.written else _is_dereference(expr):
            return _PREFIX
    return _POSTFIX


def _is_dereference(expr: Index) -> bool:
    return expr.index.whole == 0 and isinstance(expr.base, Cast)


def _is_unclear(operator: str, operand: Expr) -> bool:
    """Where readers and compilers want parentheses that the grammar does not."""
    if not isinstance(operand, Binary) or operand.operator == operator:
        return False
    return operator in _BITWISE or (operator, operand.operator) == ("||", "&&")


def _is_simple(body: Body) -> bool:
    """Whether it may go without braces."""
    return len(body) == 1 and isinstance(body[0], Do | Jump) and not (body[0].layout.comments or body[0].layout.below)


def _is_bare(body: Body) -> bool:
    only = body[0] if len(body) == 1 else None
    return (
        isinstance(only, Loop) and only.layout.shape != "braces" and not (only.layout.comments or only.layout.pragmas)
    )


def _are_same(first: Sequence[Stmt], second: Sequence[Stmt]) -> bool:
    return len(first) == len(second) and all(a is b for a, b in zip(first, second, strict=True))


def _comment_lines(comments: Sequence[str], margin: str, is_first: bool) -> Iterator[str]:
    """No blank line opens a block or follows another."""
    is_after_gap = is_first
    for line in comments:
        if line or not is_after_gap:
            yield margin + line if line else ""
        is_after_gap = not line


def _wrapped(text: str, margin: str, indent: str) -> list[str]:
    """A long line is broken after the operator that is least deep in brackets."""
    if "\n" in text:
        first, *rest = text.split("\n")
        return [margin + first, *(margin + 2 * indent + line.lstrip() for line in rest)]
    lines, lead = [], margin
    while len(lead + text) > _WIDTH and (at := _best_break(text, _WIDTH - len(lead))):
        lines.append(lead + text[:at])
        text, lead = text[at + 1 :], margin + 2 * indent
    return [*lines, lead + text]


def _best_break(text: str, room: int) -> int | None:
    if '"' in text or "/*" in text:
        return None
    ends = (
        at
        for at in range(room // 3, room)
        if text[at] == " " and text[:at].endswith((",", ";", "&&", "||", " +", " -", " :"))
    )
    return min(ends, key=lambda at: (sum((c in "([") - (c in ")]") for c in text[:at]), -at), default=None)
