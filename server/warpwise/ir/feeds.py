"""Which names may decide a variable's value, by way of data or of control, wherever in a function it is assigned."""

from collections import defaultdict
from collections.abc import Mapping

from warpwise.ir.effects import Effects
from warpwise.ir.nodes import BUILTINS, Block, Body, Declare, Expr, Function, If, Jump, Loop, Node, Stmt, While
from warpwise.ir.tree import children, find, names


def feeds_of(function: Function, effects: Effects, reached: Mapping[str, frozenset[str]]) -> dict[str, frozenset[str]]:
    """Two variables of one name are taken together. A buffer is fed by what is stored in it."""
    graph = _Graph(effects)
    graph.add(function.body, [])
    for name, words in reached.items():
        graph.edges[name] |= {each for each in BUILTINS if each.partition(".")[0] in words}
    return {name: frozenset(graph.closure(name)) for name in list(graph.edges)}


class _Graph:
    def __init__(self, effects: Effects) -> None:
        self.edges: dict[str, set[str]] = defaultdict(set)
        self._effects = effects
        self._depths: dict[str, int] = {}

    def add(self, body: Body, control: list[set[str]]) -> None:
        """`control` holds what each construct around the body tests."""
        control = [*control, set()]
        for statement in body:
            self._add_own(statement, control)
            tested = names([part for part in children(statement) if isinstance(part, Expr)])
            match statement:
                case If(_, then, otherwise):
                    self.add(then, [*control, tested])
                    self.add(otherwise, [*control, tested])
                case Loop(counter=counter):
                    self.edges[counter] |= names((statement.start, statement.step))
                    self.add(statement.body, [*control, {counter, *tested, *_exits(statement.body)}])
                case While():
                    self.add(statement.setup, control)
                    inner = [*control, set(), tested | _exits(statement.body)]
                    self._add_own(statement, inner)
                    self.add(statement.body, inner)
                case Block(inner_body):
                    self.add(inner_body, control)

    def closure(self, name: str) -> set[str]:
        found, pending = set[str](), [name]
        while pending:
            new = self.edges.get(pending.pop(), set()) - found
            found |= new
            pending += new
        return found

    def _add_own(self, statement: Stmt, control: list[set[str]]) -> None:
        parts: list[Node] = [part for part in children(statement) if isinstance(part, Expr)]
        parts = parts or [statement]
        if isinstance(statement, Declare):
            self._depths[statement.name] = len(control)
            self.edges[statement.name] |= names(parts)
        if not isinstance(statement, Block):
            for name in self._effects.assigned(parts) | self._effects.stored(parts):
                self.edges[name] |= names(parts).union(*control[self._depths.get(name, 0) :])


def _exits(body: Body) -> set[str]:
    return names([each.condition for each in find(body, If) if any(find(each, Jump))])
