from itertools import count
from math import inf, log, nan, prod
from random import Random

import pytest

from warpwise.search import monte_carlo
from warpwise.search.graph import START
from warpwise.search.monte_carlo import MECHANICAL_TURNS_PER_MODEL_TURN, search
from warpwise.search.nodes import reward
from warpwise.search.problem import Budget, Candidate, Failure, Move
from warpwise.search.storage import default_graph

GRAPH = default_graph()
UNLIMITED = Budget(inf)


class Settings:
    """A state gives each technique one of its choices, and each choice multiplies the speed. A choice of 0 fails."""

    def __init__(self, mechanical, by_model=None):
        self.gains = mechanical | (by_model or {})
        self.offered = [Move(name) for name in mechanical] + [Move(name, True) for name in by_model or ()]
        self.evaluated, self.proposed, self.examples = [], [], []

    def root(self):
        return self.candidate({})

    def candidate(self, state, description=""):
        return Candidate(repr(sorted(state.items())), state, description)

    def moves(self, state):
        return self.offered

    def limit(self, state):
        return "l1"

    def propose(self, state, move, example):
        self.examples.append(example)
        for gain in () if move.by_model and move.technique in state else self.gains[move.technique]:
            self.proposed.append(move)
            yield self.candidate(state | {move.technique: gain}, str(gain))

    def evaluate(self, state):
        self.evaluated.append(self.candidate(state).key)
        return prod(state.values()) or Failure("does not compile")


def techniques(found):
    return [step.move.technique for step in found.steps]


def test_steps_compose_and_two_orders_meet():
    problem = Settings({"coalesce_access": [4], "tune_block": [0.5, 1.5], "single_precision": [2]})
    result = search(problem, GRAPH, UNLIMITED)
    assert result.ending == "exhausted"
    assert result.found[0].speedup == 12
    assert sorted(techniques(result.found[0])) == ["coalesce_access", "single_precision", "tune_block"]
    assert len(problem.evaluated) == len(set(problem.evaluated)) == result.candidates == 2 * 3 * 2 - 1


def test_nothing_on_offer_ends_at_once():
    for problem in (Settings({}), Settings({"tune_block": []}, {"shared_tiling": []})):
        result = search(problem, GRAPH, UNLIMITED)
        assert (result.found, result.ending) == ((), "exhausted")


def test_a_failure_is_a_result_and_is_not_tried_twice():
    problem = Settings({"tune_block": [0, 2, nan]})
    result = search(problem, GRAPH, UNLIMITED)
    assert [found.speedup for found in result.found] == [2]
    assert [failure.reason for _, failure in result.failures] == ["does not compile", "its speedup came out as nan"]


def test_a_move_that_keeps_failing_gives_way():
    problem = Settings({}, {"warp_per_row": [0] * 50, "unroll_loop": [2]})
    assert search(problem, GRAPH, Budget(inf, 15)).found[0].speedup == 2


def test_the_shorter_of_two_within_five_percent_comes_first():
    first, second, _ = search(Settings({"coalesce_access": [3], "tune_block": [1.04]}), GRAPH, UNLIMITED).found
    assert (first.speedup, techniques(first), second.speedup) == (3, ["coalesce_access"], 3 * 1.04)
    first, *_ = search(Settings({"coalesce_access": [3], "tune_block": [1.06]}), GRAPH, UNLIMITED).found
    assert len(first.steps) == 2


def test_a_slower_step_can_lead_to_the_best():
    class Valley(Settings):
        def evaluate(self, state):
            return 5 if len(state) == 2 else 0.5

    assert search(Valley({"a": [1], "b": [1]}), GRAPH, UNLIMITED).found[0].speedup == 5


def random_problem(seed):
    random = Random(seed)
    names = random.sample(GRAPH.techniques, 5)
    return Settings({name: [random.lognormvariate(0, 0.5) for _ in range(3)] for name in names})


def test_a_seed_and_a_candidate_limit_repeat_exactly():
    first, again = (search(random_problem(1), GRAPH, Budget(inf, 40), seed=7) for _ in range(2))
    assert first == again
    assert (first.candidates, first.ending) == (40, "candidates")
    assert any(search(random_problem(1), GRAPH, Budget(inf, 40), seed=seed) != first for seed in range(3))


def test_a_tenth_of_the_states_finds_most_of_the_gain():
    shares = []
    for seed in range(20):
        problem = random_problem(seed)
        best = prod(max(1, *gains) for gains in problem.gains.values())
        shares.append(search(problem, GRAPH, Budget(inf, 4**5 // 10), seed).found[0].speedup / best)
    assert sum(shares) / len(shares) > 0.95


def test_the_time_budget_stops_it_and_progress_is_reported(monkeypatch):
    monkeypatch.setattr(monte_carlo, "monotonic", count().__next__)
    reports = []
    result = search(random_problem(0), GRAPH, Budget(10), on_progress=reports.append)
    assert result.ending == "budget"
    assert [report.elapsed_s for report in reports] == list(range(1, 10))
    assert [report.best_speedup for report in reports] == sorted(report.best_speedup for report in reports)
    assert 0 < reports[-1].candidates <= result.candidates


def test_mechanical_moves_go_first_and_the_model_starts_from_their_best():
    problem = Settings({"tune_block": [1.2, 3, 0.8]}, {"warp_per_row": [10]})
    result = search(problem, GRAPH, Budget(inf, 4))
    assert [move.by_model for move in problem.proposed].index(True) == len(problem.proposed) - 1
    assert (result.found[0].speedup, techniques(result.found[0])) == (30, ["tune_block", "warp_per_row"])


def test_the_model_gets_a_turn_among_many_mechanical_candidates():
    problem = Settings({"tune_block": [1 + step / 1000 for step in range(500)]}, {"shared_tiling": [2]})
    search(problem, GRAPH, Budget(inf, MECHANICAL_TURNS_PER_MODEL_TURN + 1))
    assert [move.by_model for move in problem.proposed].count(True) == 1


def test_a_model_that_repeats_itself_uses_up_candidates():
    class Unchanged(Settings):
        def propose(self, state, move, example):
            while True:
                yield self.candidate(state)

    result = search(Unchanged({}, {"shared_tiling": []}), GRAPH, Budget(inf, 3))
    assert (result.found, len(result.failures)) == ((), 3)


def test_the_graph_orders_the_moves_and_the_guide_can_overrule_it():
    offered = {"unroll_loop": [2], "warp_per_row": [2]}
    unguided, guided, asked = Settings({}, offered), Settings({}, offered), []

    def guide(state, options):
        asked.append((state, options))
        return "unroll_loop"

    search(unguided, GRAPH, Budget(inf, 1))
    search(guided, GRAPH, Budget(inf, 1), guide=guide)
    assert unguided.proposed == [Move("warp_per_row", True)]
    assert unguided.examples == [GRAPH.best_example(START, "warp_per_row", "l1")]
    assert guided.proposed == [Move("unroll_loop", True)]
    assert asked == [({}, ["warp_per_row", "unroll_loop"])]


def test_the_reward_has_a_dead_band():
    assert reward(1.02) == reward(0.98) == 0
    assert reward(4) == pytest.approx(-reward(1 / 4))
    assert reward(8) - reward(4) == pytest.approx(log(2))
