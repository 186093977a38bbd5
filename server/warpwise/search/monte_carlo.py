"""Monte Carlo graph search for a faster kernel, with priors from the reasoning graph."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Mapping
from math import inf, log
from random import Random
from typing import Generic

from warpwise.model.answer import WorkedExample
from warpwise.search.graph import START, ReasoningGraph
from warpwise.search.nodes import DEAD_BAND, FAILED, MAX_CHOICES, Arm, Node, reward
from warpwise.search.problem import Attempt, Candidate, Failure, Guide, Move, Problem, State

MAX_STEPS = 8
# Everything is counted in candidates and nothing is timed, so that a seed gives the same search on any machine.
PATIENCE = 24
PATIENCE_NEAR_LIMIT = 6
MECHANICAL_TURNS_PER_MODEL_TURN = 100
_TURNS_AFTER_MODEL = 4
_MOST_FAILED_CHOICES = 2
_GUIDE_OPTIONS = 8
# A question costs as much as dozens of mechanical candidates, so the easy gains are taken first.
_TURNS_BEFORE_GUIDE = 8
_LUCK = 0.15
_EXPECTED = 48
# A technique's first use may take the place of the steps before it, so it need not start from the best state.
_FRESH_START = 0.5
# Another line can take the steps that the best took later, so it is not as far behind as it looks.
_COPIED_SHARE = 0.7
_TURNS_BEFORE_LOOKING_BACK = 8


class Search(Generic[State]):
    """Each `step` makes one candidate. What the problem or the guide raises is passed on."""

    def __init__(
        self, problem: Problem[State], graph: ReasoningGraph, seed: int = 0, guide: Guide[State] | None = None
    ) -> None:
        self.candidates = 0
        self.failures: list[tuple[Move, Failure]] = []
        self.stalled_for = 0
        """The mechanical candidates since the best last changed."""
        self._problem = problem
        self._graph = graph
        # Apart, so that a model which is never asked changes nothing.
        self._random = {False: Random(seed), True: Random(f"model {seed}")}
        self._guide = guide
        self._nodes: dict[str, Node[State]] = {}
        self._open: list[Arm[State]] = []
        self._tried: dict[Move, list[Arm[State]]] = defaultdict(list)
        self._since_model = 0
        self._mark = 1.0
        self._to_mend: Arm[State] | None = None
        self._add(Node(problem.root()))

    @property
    def best(self) -> Candidate[State]:
        """The root, until something is faster without being slower anywhere."""
        sound = (node.candidate for node in self._nodes.values() if not node.candidate.is_slower_somewhere)
        return max((each for each in sound if not self._problem.is_suspect(each.state)), key=lambda each: each.speedup)

    def step(self) -> bool:
        """False when nothing is left that is worth trying."""
        if self._mend():
            return True
        best = self.best
        if not self._mark <= best.speedup <= self._mark * DEAD_BAND:
            self._mark, self.stalled_for = best.speedup, 0
        if self.stalled_for >= (PATIENCE_NEAR_LIMIT if best.is_near_limit else PATIENCE):
            return not best.is_near_limit and self._turn(best, by_model=True)
        model_is_due = self._since_model >= MECHANICAL_TURNS_PER_MODEL_TURN
        if best.is_near_limit:
            return self._turn(best, by_model=False)
        if self._guide and self.stalled_for >= _TURNS_BEFORE_GUIDE and not self._nodes[best.key].guided:
            self._consult(self._guide, self._nodes[best.key])
        return self._turn(best, model_is_due) or self._turn(best, not model_is_due)

    def _mend(self) -> bool:
        """A repair comes at once, while the model still holds its answer."""
        arm, self._to_mend = self._to_mend, None
        if arm is None:
            return False
        arm.choice = max(arm.gains) + 1
        return self._pull(arm)

    def _turn(self, best: Candidate[State], by_model: bool) -> bool:
        """A move that gives nothing new changes no hope, so the ranking holds until one does."""
        values = {
            node: node.value for node in self._nodes.values() if not self._problem.is_suspect(node.candidate.state)
        }
        rank = self._ranking(values, self._nodes[best.key])
        self._open = [arm for arm in self._open if arm.left]
        arms = sorted((arm for arm in self._open if arm.move.by_model == by_model and arm.node in values), key=rank)
        while arms:
            if by_model and arms[0].move not in self._problem.moves(arms[0].node.candidate.state):
                # The model has broken down.
                arms.pop(0).left = []
                continue
            if by_model and self._guide and not arms[0].node.guided:
                self._consult(self._guide, arms[0].node)
                arms.sort(key=rank)
                continue
            if not by_model and self._guide and arms[0].node.guided and not arms[0].guided:
                self._consult_on_choices(self._guide, arms[0])
            coming = [] if by_model else arms[:_EXPECTED]
            self._problem.expect([Attempt(arm.node.candidate.state, arm.move, arm.choice) for arm in coming])
            if self._pull(arms[0]):
                return True
            arm = arms.pop(0)
            arm.reconsider(self._tried[arm.move])
            if arm.left:
                insort(arms, arm, key=rank)
        return False

    def _ranking(self, values: Mapping[Node[State], float], best: Node[State]) -> Callable[[Arm[State]], float]:
        """Lowest for the arm that is hoped to lead to the fastest kernel."""
        copies, top = {node: node.gains_to_copy(best) for node in values}, reward(best.candidate.speedup)
        copied_share = _COPIED_SHARE * min(self.stalled_for / _TURNS_BEFORE_LOOKING_BACK, 1.0)

        def allowance(arm: Arm[State]) -> float:
            to_copy = sum(gain for technique, gain in copies[arm.node].items() if technique != arm.move.technique)
            behind = max(top - values[arm.node], 0.0)
            forgiven = 0.0 if self._tried[arm.move] else _FRESH_START * min(arm.prior, 1.0) * behind
            return max(copied_share * to_copy, forgiven)

        return lambda arm: -(values[arm.node] + arm.hope + (0.0 if arm.move.by_model else allowance(arm)))

    def _consult(self, guide: Guide[State], node: Node[State]) -> None:
        """The guide's odds for the likeliest techniques at a state become part of their priors."""
        node.guided = True
        arms = sorted((arm for arm in self._open if arm.node is node and arm.left), key=lambda arm: -arm.hope)
        techniques = list(dict.fromkeys(arm.move.technique for arm in arms))[:_GUIDE_OPTIONS]
        odds = dict(zip(techniques, guide.technique_odds(node.candidate.state, techniques), strict=False))
        for arm in arms:
            if arm.move.technique in odds:
                arm.favour(odds[arm.move.technique], len(odds))
                arm.reconsider(self._tried[arm.move])

    def _consult_on_choices(self, guide: Guide[State], arm: Arm[State]) -> None:
        arm.guided = True
        if odds := guide.choice_odds(arm.node.candidate.state, arm.move.technique):
            arm.order_choices(odds)
            arm.reconsider(self._tried[arm.move])

    def _example(self, arm: Arm[State]) -> WorkedExample | None:
        node = arm.node
        code = self._guide.code(node.candidate.state) if self._guide else None
        follows = node.move.technique if node.move else START
        return self._graph.best_example(follows, arm.move.technique, node.candidate.limit, code)

    def _pull(self, arm: Arm[State]) -> bool:
        """Whether it counts as a candidate. A repeat costs a mechanical rewrite little, but the model a whole turn."""
        node, move = arm.node, arm.move
        example = self._example(arm) if move.by_model else None
        outcome = self._problem.attempt(Attempt(node.candidate.state, move, arm.choice), example)
        arm.left = [each for each in arm.left if each < arm.choice or (outcome and each > arm.choice)]
        if outcome is None:
            return False
        if isinstance(outcome, Candidate) and not 0 < outcome.speedup < inf:
            outcome = Failure(f"its speedup came out as {outcome.speedup}")
        if isinstance(outcome, Candidate) and outcome.key in self._nodes:
            if not move.by_model:
                return False
            outcome = Failure("the model wrote a kernel that was already tried")
        self._count(move, has_failed=isinstance(outcome, Failure))
        if isinstance(outcome, Failure):
            self.failures.append((move, outcome))
            self._back_up(arm, FAILED)
            self._to_mend = arm if outcome.is_mendable else None
        else:
            self._back_up(arm, log(outcome.speedup / node.candidate.speedup))
            self._add(child := Node(outcome, node, move))
            self.stalled_for -= not move.by_model and self._is_catching_up(child)
        return True

    def _is_catching_up(self, node: Node[State]) -> bool:
        """It gained, and would pass the best if it gained what the best did from the steps that it lacks."""
        best, candidate = self.best, node.candidate
        to_copy = sum(node.gains_to_copy(self._nodes[best.key]).values())
        has_gained = node.parent is not None and candidate.speedup > node.parent.candidate.speedup * DEAD_BAND
        return (
            has_gained
            and not candidate.is_slower_somewhere
            and log(best.speedup / candidate.speedup * DEAD_BAND) < to_copy
        )

    def _count(self, move: Move, has_failed: bool) -> None:
        self.candidates += 1
        self._since_model = 0 if move.by_model else self._since_model + 1
        if not move.by_model:
            self.stalled_for += 1
        elif not has_failed:
            self.stalled_for = min(self.stalled_for, PATIENCE - _TURNS_AFTER_MODEL)

    def _back_up(self, arm: Arm[State], gain: float) -> None:
        """To the state that it was tried at, and to the same move at every other."""
        if not arm.gains:
            self._tried[arm.move].append(arm)
        arm.gains[arm.choice] = gain
        arm.node.eldest_twin.fruitless += gain < log(DEAD_BAND)
        if list(arm.gains.values()).count(FAILED) >= _MOST_FAILED_CHOICES:
            arm.left = []
        for each in self._open:
            if each.move == arm.move:
                each.reconsider(self._tried[arm.move])

    def _add(self, node: Node[State]) -> None:
        candidate, follows = node.candidate, node.move.technique if node.move else START
        self._nodes[candidate.key] = node
        if candidate.is_slower_somewhere and node.first_slower is not node:
            node.first_slower.unmended += 1
        for move in self._problem.moves(candidate.state) if len(node.techniques) < MAX_STEPS else ():
            prior = self._graph.prior(follows, move.technique, candidate.limit)
            choices = list(range(1 if move.by_model else MAX_CHOICES))
            self._open.append(Arm(node, move, prior, self._random[move.by_model].lognormvariate(0, _LUCK), choices))
            self._open[-1].reconsider(self._tried[move])
