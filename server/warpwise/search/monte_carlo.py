"""Monte Carlo graph search for a faster kernel, with priors from the reasoning graph."""

from collections.abc import Callable, Sequence
from math import inf
from random import Random
from time import monotonic
from typing import Generic

from warpwise.search.graph import START, ReasoningGraph
from warpwise.search.nodes import Arm, Link, Node, descend, ranked
from warpwise.search.problem import (
    Budget,
    Candidate,
    Ending,
    Failure,
    Move,
    Problem,
    Progress,
    SearchResult,
    State,
)

MAX_STEPS = 8
# Turns are counted, not timed, so that a seed gives the same search on any machine.
MECHANICAL_TURNS_PER_MODEL_TURN = 100
_GUIDE_OPTIONS = 8
_PRIOR_NOISE = 0.1
_EVEN_SHARE = 0.25


def search(
    problem: Problem[State],
    graph: ReasoningGraph,
    budget: Budget,
    seed: int = 0,
    guide: Callable[[State, Sequence[str]], str | None] | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> SearchResult[State]:
    """`guide` picks one of the techniques it is shown, once for a state, before the model first rewrites that state.

    The budget is looked at between candidates. What the problem or a callback raises ends the search and is passed on.
    """
    return _Search(problem, graph, Random(seed), guide).run(budget, on_progress)


class _Search(Generic[State]):
    def __init__(
        self,
        problem: Problem[State],
        graph: ReasoningGraph,
        random: Random,
        guide: Callable[[State, Sequence[str]], str | None] | None,
    ) -> None:
        self._problem = problem
        self._graph = graph
        self._random = random
        self._guide = guide
        self._started = monotonic()
        self._failures: list[tuple[Move, Failure]] = []
        self._failed_keys: set[str] = set()
        self._candidates_at_model_turn = 0
        root = problem.root()
        self._root = self._new_node(root.state, 1.0, START, 0)
        self._nodes = {root.key: self._root}

    @property
    def _candidates(self) -> int:
        return len(self._nodes) - 1 + len(self._failures)

    def run(self, budget: Budget, on_progress: Callable[[Progress], None] | None) -> SearchResult[State]:
        while turn := self._next_turn():
            path, by_model = turn
            elapsed_s = monotonic() - self._started
            if budget.candidates is not None and self._candidates >= budget.candidates:
                return self._result("candidates")
            if elapsed_s >= budget.seconds:
                return self._result("budget")
            if by_model and self._guide and not path[-1].guided:
                self._ask(self._guide, path[-1])
                continue
            arm = path[-1].best_arm(by_model)
            if on_progress:
                best_speedup = max(node.speedup for node in self._nodes.values())
                on_progress(Progress(arm.move, self._candidates, best_speedup, elapsed_s))
            self._pull(path, arm)
        return self._result("exhausted")

    def _result(self, ending: Ending) -> SearchResult[State]:
        return SearchResult(ranked(self._root), tuple(self._failures), ending)

    def _next_turn(self) -> tuple[list[Node[State]], bool] | None:
        model_is_due = self._candidates - self._candidates_at_model_turn >= MECHANICAL_TURNS_PER_MODEL_TURN
        for by_model in (model_is_due, not model_is_due):
            if path := descend(list(self._nodes.values()), by_model):
                return path, by_model
        return None

    def _ask(self, guide: Callable[[State, Sequence[str]], str | None], node: Node[State]) -> None:
        node.guided = True
        arms = sorted(node.open_arms(by_model=True), key=lambda arm: -arm.prior)[:_GUIDE_OPTIONS]
        choice = guide(node.state, [arm.move.technique for arm in arms]) if len(arms) > 1 else None
        highest = arms[0].prior
        for arm in arms:
            if arm.move.technique == choice:
                arm.prior += highest

    def _pull(self, path: list[Node[State]], arm: Arm[State]) -> None:
        node = path[-1]
        if arm.proposals is None:
            example = self._graph.best_example(node.technique, arm.move.technique, self._problem.limit(node.state))
            arm.proposals = self._problem.propose(node.state, arm.move, example)
        proposal = next(arm.proposals, None)
        if proposal is None:
            arm.spent = True
            return
        failure = proposal if isinstance(proposal, Failure) else self._admit(node, arm, proposal)
        if failure:
            self._failures.append((arm.move, failure))
        for tally in (arm.tally, *(visited.tally for visited in path)):
            tally.record(arm.move.by_model, failed=failure is not None)
        if arm.move.by_model:
            self._candidates_at_model_turn = self._candidates

    def _admit(self, parent: Node[State], arm: Arm[State], candidate: Candidate[State]) -> Failure | None:
        is_new = candidate.key not in self._nodes and candidate.key not in self._failed_keys
        if is_new and (failure := self._evaluate(parent, arm, candidate)):
            self._failed_keys.add(candidate.key)
            return failure
        if candidate.key in self._nodes:
            parent.links.append(Link(arm, candidate.description, self._nodes[candidate.key]))
        # A repeat costs a mechanical rewrite nothing, but the model a whole turn.
        return Failure("the model wrote a kernel that was already tried") if arm.move.by_model and not is_new else None

    def _evaluate(self, parent: Node[State], arm: Arm[State], candidate: Candidate[State]) -> Failure | None:
        speedup = self._problem.evaluate(candidate.state)
        if isinstance(speedup, Failure):
            return speedup
        if not 0 < speedup < inf:
            return Failure(f"its speedup came out as {speedup}")
        self._nodes[candidate.key] = self._new_node(candidate.state, speedup, arm.move.technique, parent.depth + 1)
        return None

    def _new_node(self, state: State, speedup: float, technique: str, depth: int) -> Node[State]:
        moves = self._problem.moves(state) if depth < MAX_STEPS else ()
        limit = self._problem.limit(state)
        arms: list[Arm[State]] = []
        for move in moves:
            noise = self._random.lognormvariate(0, _PRIOR_NOISE)
            arms.append(Arm(move, self._graph.prior(technique, move.technique, limit) * noise))
        for by_model in (False, True):
            _share_out([arm for arm in arms if arm.move.by_model == by_model])
        return Node(state, speedup, technique, depth, arms)


def _share_out(arms: list[Arm[State]]) -> None:
    """Make the priors add up to 1, with a part spread evenly: the teacher's kernels are not the user's."""
    total = sum(arm.prior for arm in arms)
    for arm in arms:
        arm.prior = (1 - _EVEN_SHARE) * arm.prior / total + _EVEN_SHARE / len(arms)
