"""Proves that a kernel does the same work whatever its block, as long as the grid covers its range."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from tree_sitter import Node

from warpwise.rewrites.algebra import Algebra
from warpwise.rewrites.dimensions import AXES
from warpwise.rewrites.phrases import operator_of, unwrapped, words
from warpwise.rewrites.polynomial import Polynomial, atom
from warpwise.rewrites.variables import Code, Variable
from warpwise.source.kernels import Kernel
from warpwise.source.syntax import code_children, declarator_name, node_text

_NEGATIONS = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


@dataclass(frozen=True)
class Bound:
    """Only threads whose index is below the value get here."""

    value: Polynomial | None
    """None in a grid-stride loop, which any number of threads completes."""
    node: Node | None = None
    """Where the kernel spells that value."""


_Bounds: TypeAlias = frozenset[tuple[int, Bound]]


class Guards:
    """Sees each thread only through its index in the grid, `blockIdx * blockDim + threadIdx`, on the given axes."""

    def __init__(self, code: Code, kernel: Kernel, axes: Mapping[int, int], arguments: Mapping[str, Polynomial]):
        """`axes` gives the axis of the grid that goes with each axis of the block."""
        self._code, self._kernel, self._axes = code, kernel, axes
        self._strides = {a: atom(f"gridDim.{AXES[g]}") * atom(f"blockDim.{AXES[a]}") for a, g in axes.items()}
        starts = {a: atom(f"blockIdx.{AXES[g]}") * atom(f"blockDim.{AXES[a]}") for a, g in axes.items()}
        threads = {f"threadIdx.{AXES[axis]}": atom(("index", axis)) - start for axis, start in starts.items()}
        self._shape_names = {name for value in (*self._strides.values(), *starts.values()) for name in value.names}
        self._indices = {("index", axis) for axis in axes}
        self._algebra = Algebra(code, threads, arguments)
        self._steps: list[Node] = []

    def bounds(self) -> list[_Bounds] | None:
        """What holds at each statement that touches memory. None if the kernel can tell one block from another."""
        found = list(self._visit(self._kernel.body, frozenset()))
        expressions = (each for each in _expressions(self._kernel.body) if each not in self._steps)
        return None if any(self._shows_shape(each) for each in expressions) else found

    def _shows_shape(self, expression: Node) -> bool:
        return not self._only_names(expression) and not self._shape_names.isdisjoint(self._algebra.of(expression).names)

    def _only_names(self, expression: Node) -> bool:
        """Whether it just gives a local its one value, which is then seen wherever the local is used."""
        right, parent = self._code.assigned(expression), expression.parent
        name = code_children(expression)[0] if right else declarator_name(parent)
        if name is None or (right is None and (parent is None or parent.type != "init_declarator")):
            return False
        variable = self._code.variable(node_text(name), name.start_byte)
        if variable is None or self._touches_memory(right or expression):
            return False
        uses = (at for at in self._code.uses(variable) if at != name.start_byte)
        definitions = (self._code.definition(variable, at) for at in uses)
        return variable.type != "dim3" and all(each and each[1] == name.start_byte for each in definitions)

    def _visit(self, node: Node, bounds: _Bounds) -> Iterator[_Bounds]:
        condition, body = node.child_by_field_name("condition"), node.child_by_field_name("body")
        if node.type == "compound_statement":
            for statement in code_children(node):
                yield from self._visit(statement, bounds)
                if exit_condition := _exit_condition(statement):
                    bounds = self._narrowed(bounds, exit_condition, holds=False)
        elif node.type == "if_statement" and condition:
            yield from self._visit_condition(condition, bounds)
            branches = code_children(node)[1:]
            for branch, holds in zip(branches, (True, False), strict=False):
                statement = code_children(branch)[0] if branch.type == "else_clause" else branch
                yield from self._visit(statement, self._narrowed(bounds, condition, holds))
        elif body and (axis := self._strided_axis(node)) is not None:
            yield from self._visit(body, bounds | {(axis, Bound(None))})
        elif node.type == "declaration":
            for value in _expressions(node):
                if self._touches_memory(value):
                    yield bounds
        elif not (node.type.startswith("preproc") or _is_return(node) or self._is_local_assignment(node)):
            yield bounds

    def _visit_condition(self, condition: Node, bounds: _Bounds) -> Iterator[_Bounds]:
        condition = unwrapped(condition)
        if operator_of(condition) in ("&&", "||"):
            left, right = code_children(condition)
            yield from self._visit_condition(left, bounds)
            yield from self._visit_condition(right, self._narrowed(bounds, left, operator_of(condition) == "&&"))
        elif self._touches_memory(condition):
            yield bounds

    def _is_local_assignment(self, statement: Node) -> bool:
        expression = next(iter(code_children(statement)), statement)
        if expression in self._steps:
            return True
        right = self._code.assigned(expression)
        variable = self._code.variable(node_text(code_children(expression)[0]), statement.start_byte) if right else None
        is_local = variable is not None and not variable.is_global and "&" not in variable.marks
        return right is not None and is_local and not self._touches_memory(right)

    def _touches_memory(self, expression: Node) -> bool:
        text, at = self._code.text(expression.byte_range), expression.start_byte
        reached = self._code.reach(self._code.tokens_in(expression.byte_range))
        in_helpers = any(token.text == "[" for each in reached if each.kind == "function" for token in each.tokens)
        return in_helpers or not self._code.is_movable(text, at, at)

    def _narrowed(self, bounds: _Bounds, condition: Node, holds: bool) -> _Bounds:
        condition = unwrapped(condition)
        operator, parts = operator_of(condition), code_children(condition)
        if operator == "!":
            return self._narrowed(bounds, parts[0], not holds)
        if operator == ("&&" if holds else "||"):
            return self._narrowed(self._narrowed(bounds, parts[0], holds), parts[1], holds)
        if condition.type != "binary_expression" or operator not in _NEGATIONS:
            return bounds
        operator = operator if holds else _NEGATIONS[operator]
        small, large = parts if operator.startswith("<") else parts[::-1]
        slack = self._algebra.of(large) + operator.endswith("=") - self._algebra.of(small)
        for axis in self._axes:
            if slack.slope(("index", axis)) == -1:
                value = slack + atom(("index", axis))
                node = large if value == self._algebra.of(large) else None
                bounds |= {(axis, Bound(each, node if each == value else None)) for each in _closed(value, bounds)}
        return bounds

    def _strided_axis(self, loop: Node) -> int | None:
        """Of a loop whose counter starts at the thread's index and steps by the size of the grid."""
        condition, body = loop.child_by_field_name("condition"), loop.child_by_field_name("body")
        if loop.type not in ("for_statement", "while_statement") or condition is None or body is None:
            return None
        condition = unwrapped(condition)
        last = code_children(body)[-1:] if loop.type == "while_statement" else []
        step = loop.child_by_field_name("update") or next((each for s in last for each in code_children(s)), None)
        if step is None or step.type != "assignment_expression" or operator_of(condition) not in _NEGATIONS:
            return None
        counter, limit = code_children(condition)[:: 1 if operator_of(condition).startswith("<") else -1]
        variable = self._code.variable(node_text(counter), counter.start_byte)
        first = self._code.initialiser(variable) if variable else None
        if variable is None or first is None or not self._is_plain_loop(loop, variable, step):
            return None
        target, right = (self._algebra.of(each) for each in code_children(step))
        stride = right if operator_of(step) == "+=" else None
        if operator_of(step) == "=":
            stride = self._algebra.value(self._code.text(code_children(step)[1].byte_range), step.start_byte) - target
        start = self._algebra.value(self._code.text(first), variable.start)
        for axis, expected in self._strides.items():
            index = ("index", axis)
            inside = [*(each for each in _expressions(body) if each != step), limit]
            is_hidden = all(index not in self._algebra.of(each).names for each in inside)
            if stride == expected and start.slope(index) == 1 and is_hidden and self._is_private(variable, index, loop):
                self._steps.append(step)
                return axis
        return None

    def _is_private(self, counter: Variable, index: object, loop: Node) -> bool:
        """Whether the thread's index gets into the loop through the counter alone."""
        outside = (each for each in _expressions(self._kernel.body) if each.end_byte <= loop.start_byte)
        others = (each for each in outside if each.parent != counter.declarator and not self._only_names(each))
        return all(index not in self._algebra.of(each).names for each in others)

    def _is_plain_loop(self, loop: Node, counter: Variable, step: Node) -> bool:
        """No iteration may leave anything to the next, or end the loop."""
        code = self._code
        if code.writes(counter.name, step.start_byte) != [step.start_byte]:
            return False
        for variable in {code.variable(token.text, token.start) for token in code.tokens_in(loop.byte_range)}:
            if variable and variable != counter and variable.start < loop.start_byte:
                writes = code.writes(variable.name, loop.start_byte)
                is_array = variable.declarator.type != "identifier" and "[" in node_text(variable.declarator)
                if any(at > loop.start_byte for at in writes) or (is_array and "const" not in variable.qualifiers):
                    return False
        exits = {"return", "goto", "break"} | ({"continue"} if loop.type == "while_statement" else set())
        is_restarted = counter.scope != loop and counter.scope != loop.parent
        expanded = code.source.expand(code.text(loop.byte_range), loop.start_byte)
        return not is_restarted and exits.isdisjoint(words(expanded))


def _closed(value: Polynomial, bounds: _Bounds) -> Iterator[Polynomial]:
    """The bound, and what follows from it if it is another index that has a bound."""
    yield value
    for axis, bound in bounds:
        if bound.value is not None and value.slope(("index", axis)) == 1:
            yield value - atom(("index", axis)) + bound.value - 1


def _expressions(node: Node) -> Iterator[Node]:
    """The outermost expressions."""
    for child in code_children(node):
        if child.type.endswith("_expression") or (child.type == "identifier" and child != declarator_name(node)):
            yield child
        elif not child.type.startswith("preproc"):
            yield from _expressions(child)


def _is_return(node: Node) -> bool:
    statements = code_children(node)
    if node.type == "compound_statement":
        return len(statements) == 1 and _is_return(statements[0])
    return node.type == "return_statement" and not statements


def _exit_condition(statement: Node) -> Node | None:
    parts = code_children(statement)
    return parts[0] if statement.type == "if_statement" and _is_return(parts[1]) else None
