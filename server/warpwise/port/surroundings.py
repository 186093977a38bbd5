"""Where in the function a loop stands, so that a changed copy of it can be analysed on its own."""

from dataclasses import dataclass, replace
from functools import cached_property

from warpwise.ir.analysis import Analysis
from warpwise.ir.nodes import TRUE, Body, Declare, Expr, If, Index, Loop, Stmt
from warpwise.ir.scope import Scope
from warpwise.ir.tree import Tree, children, find, names
from warpwise.port.dependences import Dependences
from warpwise.port.obstacles import own_parts
from warpwise.port.serial import Serial


@dataclass(frozen=True, eq=False)
class Surroundings:
    serial: Serial
    assigned: frozenset[str]
    """The variables that change anywhere in the function."""
    loaded: frozenset[str]
    """Those that depend on what an array holds, and so are not known to the host."""
    around: Body = ()
    """The declarations in scope, and the loops and conditions around, outermost first."""

    @staticmethod
    def of(serial: Serial) -> "Surroundings":
        return Surroundings(serial, frozenset(serial.analysis.effects.assigned(serial.body)), _loaded(serial))

    def after(self, statement: Stmt) -> "Surroundings":
        if not isinstance(statement, Declare):
            return self
        if statement.value and (statement.name in self.assigned or not self._is_steady(statement.value)):
            statement = replace(statement, value=None if not statement.type.pointers else statement.value)
        return replace(self, around=(*self.around, statement))

    def inside(self, statement: Loop | If) -> "Surroundings":
        if self._is_steady(own_parts(statement)):
            return replace(self, around=(*self.around, statement))
        return self.after(Declare(statement.type, statement.counter)) if isinstance(statement, Loop) else self

    def with_variable(self, declare: Declare, is_loaded: bool = True) -> "Surroundings":
        """For one that the plan adds."""
        name = {declare.name}
        return replace(self, assigned=self.assigned | name, loaded=self.loaded | name if is_loaded else self.loaded)

    def is_on_host(self, tree: Tree) -> bool:
        return names(tree).isdisjoint(self.loaded) and not any(find(tree, Index))

    @property
    def loops(self) -> list[Loop]:
        return [each for each in self.around if isinstance(each, Loop)]

    @cached_property
    def scope(self) -> Scope:
        marker = If(TRUE, ())
        return self.analysed((marker,)).before(marker)

    def analysed(self, body: Body) -> Analysis:
        for each in reversed(self.around):
            if isinstance(each, Loop):
                body = (replace(each, body=body),)
            else:
                body = (If(each.condition, body),) if isinstance(each, If) else (each, *body)
        return self.serial.analysed(body)

    def dependences(self, loop: Loop) -> Dependences:
        return Dependences(self.analysed((loop,)), loop, self.serial.requirements, self.serial.aliases)

    def _is_steady(self, tree: Tree) -> bool:
        return names(tree).isdisjoint(self.assigned) and not any(find(tree, Index))


def _loaded(serial: Serial) -> frozenset[str]:
    effects, found = serial.analysis.effects, set[str]()

    def visit(statement: Stmt, is_steered: bool) -> None:
        parts: list[Expr] = own_parts(statement)
        is_steered = is_steered or any(find(parts, Index)) or not names(parts).isdisjoint(found)
        if is_steered:
            found.update(effects.assigned(parts), [statement.name] if isinstance(statement, Declare) else [])
        for each in children(statement):
            if isinstance(each, Stmt):
                visit(each, is_steered)

    known = -1
    while known != len(found):
        known = len(found)
        for each in serial.body:
            visit(each, False)
    return frozenset(found)
