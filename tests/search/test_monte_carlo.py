from dataclasses import replace
from math import inf, log, nan, prod
from random import Random

import pytest

from warpwise.search.graph import START
from warpwise.search.monte_carlo import MECHANICAL_TURNS_PER_MODEL_TURN, PATIENCE, PATIENCE_NEAR_LIMIT, Search
from warpwise.search.nodes import reward
from warpwise.search.problem import Candidate, Failure, Move
from warpwise.search.storage import default_graph

GRAPH = default_graph()


class Settings:
    """A state gives each technique one of its choices, and each choice multiplies the speed. A choice of 0 fails."""

    def __init__(self, mechanical, by_model=None):
        self.gains = mechanical | (by_model or {})
        self.offered = [Move(name) for name in mechanical] + [Move(name, True) for name in by_model or ()]
        self.made, self.examples, self.expected, self.suspects = [], [], [], set()

    def root(self):
        return self.candidate({})

    def candidate(self, state):
        speedup = prod(state.values())
        return Candidate(repr(sorted(state.items())), state, speedup, "l1") if speedup else Failure("does not compile")

    def moves(self, state):
        return self.offered

    def expect(self, attempts):
        self.expected = attempts

    def attempt(self, attempt, example):
        technique, choices = attempt.move.technique, self.gains[attempt.move.technique]
        assert attempt.move.by_model or attempt == self.expected[0]
        if technique in attempt.state or attempt.choice >= len(choices):
            return None
        self.made.append(attempt)
        self.examples.append(example)
        return self.candidate(attempt.state | {technique: choices[attempt.choice]})

    def is_suspect(self, state):
        return not self.suspects.isdisjoint(state)


def searched(problem, candidates=inf, **options):
    search = Search(problem, GRAPH, **options)
    while search.candidates < candidates and search.step():
        pass
    return search


def test_steps_compose_and_two_orders_meet():
    search = searched(Settings({"coalesce_access": [4], "tune_block": [0.5, 1.5], "single_precision": [2]}))
    assert search.best.state == {"coalesce_access": 4, "tune_block": 1.5, "single_precision": 2}
    assert search.candidates == 2 * 3 * 2 - 1


def test_nothing_on_offer_ends_at_once():
    for problem in (Settings({}), Settings({"tune_block": []}, {"shared_tiling": []})):
        search = searched(problem)
        assert (search.candidates, search.best.state) == (0, {})


def test_a_failure_is_a_result():
    search = searched(Settings({"tune_block": [0, 2, nan]}))
    assert search.best.speedup == 2
    assert [failure.reason for _, failure in search.failures] == ["does not compile", "its speedup came out as nan"]


def test_a_move_that_keeps_failing_gives_way():
    assert searched(Settings({"warp_per_row": [0] * 50, "unroll_loop": [2]}), 3).best.speedup == 2


def test_a_slower_step_can_lead_to_the_best():
    class Valley(Settings):
        def candidate(self, state):
            return replace(super().candidate(state), speedup=(1, 0.5, 5)[len(state)])

    assert searched(Valley({"a": [1], "b": [1]})).best.speedup == 5


class Lopsided(Settings):
    """`warp_per_row` is slower at some size, unless `tune_block` is there to mend it."""

    def candidate(self, state):
        is_slower = "warp_per_row" in state and "tune_block" not in state
        return replace(super().candidate(state), is_slower_somewhere=is_slower)


def test_what_is_slower_at_some_size_may_lead_to_the_best_but_is_not_it():
    assert searched(Lopsided({"warp_per_row": [10]})).best.state == {}
    assert searched(Lopsided({"warp_per_row": [10], "tune_block": [0.9]})).best.speedup == 9


def test_a_line_that_stays_slower_is_left_for_one_that_can_be_offered():
    small_gains = {name: [1.1, 1.05] for name in ("unroll_loop", "vectorize_access", "pad_shared", "launch_bounds")}
    best = searched(Lopsided({"warp_per_row": [4], "coalesce_access": [2], **small_gains})).best
    assert best.speedup == pytest.approx(2 * 1.1**4, rel=0.1)


def test_nothing_is_built_on_a_suspect():
    problem = Settings({"warp_per_row": [10], "coalesce_access": [3], "tune_block": [1.5]})
    search = searched(problem, 1)
    problem.suspects.add("warp_per_row")
    while search.step():
        pass
    assert search.best.speedup == 4.5
    assert not any("warp_per_row" in attempt.state for attempt in problem.made)


def random_problem(seed):
    random = Random(seed)
    names = random.sample(GRAPH.techniques, 5)
    return Settings({name: [random.lognormvariate(0, 0.5) for _ in range(3)] for name in names})


def test_a_seed_repeats_exactly():
    def attempts(seed):
        searched(problem := random_problem(1), 40, seed=seed)
        return problem.made

    assert attempts(7) == attempts(7)
    assert any(attempts(seed) != attempts(7) for seed in range(3))


def test_a_few_of_a_thousand_states_find_most_of_the_gain():
    shares = []
    for seed in range(20):
        problem = random_problem(seed)
        best = prod(max(1, *gains) for gains in problem.gains.values())
        shares.append(searched(problem, 60, seed=seed).best.speedup / best)
    assert sum(shares) / len(shares) > 0.95


def test_it_stops_when_nothing_has_improved_and_sooner_near_the_limit():
    class NearLimit(Settings):
        def candidate(self, state):
            return replace(super().candidate(state), is_near_limit=True)

    no_gains = {name: [0.99, 0.98] for name in GRAPH.techniques}
    assert searched(Settings(no_gains)).candidates == PATIENCE
    assert searched(NearLimit(no_gains, {"other": [1]})).candidates == PATIENCE_NEAR_LIMIT


def test_mechanical_moves_go_first_and_the_model_starts_from_their_best():
    problem = Settings({"tune_block": [1.2, 3, 0.8]}, {"warp_per_row": [10]})
    assert searched(problem, 4).best.speedup == 30
    assert [attempt.move.by_model for attempt in problem.made] == [False, False, False, True]


def test_the_model_goes_on_when_the_mechanical_moves_have_stalled():
    problem = Settings({name: [0.99, 0.98] for name in GRAPH.techniques}, {"other": [2]})
    assert searched(problem, PATIENCE + 1).best.speedup == pytest.approx(2, rel=0.05)


def test_the_model_gets_a_turn_while_the_mechanical_moves_keep_gaining():
    class Rising(Settings):
        def candidate(self, state):
            return replace(super().candidate(state), speedup=1.05 ** len(self.made))

    problem = Rising({name: [1, 2, 3] for name in GRAPH.techniques}, {"other": [2]})
    searched(problem, MECHANICAL_TURNS_PER_MODEL_TURN + 1)
    assert [attempt.move.by_model for attempt in problem.made].count(True) == 1


def test_a_model_that_repeats_itself_uses_up_candidates():
    class Unchanged(Settings):
        def attempt(self, attempt, example):
            return self.candidate(attempt.state)

    search = searched(Unchanged({}, {"shared_tiling": [], "pad_shared": []}), 3)
    assert (search.best.state, search.candidates, len(search.failures)) == ({}, 2, 2)


class Leaning:
    """A guide that is sure of one technique, and of the last choice of parameters."""

    def __init__(self, technique, code=""):
        self.technique, self.text, self.asked = technique, code, []

    def code(self, state):
        return self.text

    def technique_odds(self, state, techniques):
        self.asked.append((state, techniques))
        return [float(each == self.technique) for each in techniques]

    def choice_odds(self, state, technique):
        return [0.0] * 3 + [1.0]


def test_the_graph_orders_the_moves_and_the_guides_odds_scale_its_priors():
    pair = ["block_per_row", "warp_per_row"]
    offered = {name: [2] for name in (*pair, "unroll_loop")}
    (first,) = searched(unguided := Settings({}, offered), 1).best.state
    assert unguided.examples == [GRAPH.best_example(START, first, "l1")]
    pair.remove(first)
    guide = Leaning(pair[0])
    assert searched(Settings({}, offered), 1, guide=guide).best.state == {pair[0]: 2}
    assert [(state, set(options)) for state, options in guide.asked] == [({}, set(offered))]
    # However sure it is, it does not bring a technique that seldom pays to the front.
    assert searched(Settings({}, offered), 1, guide=Leaning("unroll_loop")).best.state != {"unroll_loop": 2}


def test_the_guide_waits_for_the_easy_gains_and_then_orders_the_parameters(monkeypatch):
    def choices(guide):
        searched(problem := Settings({"pad_shared": [0.9, 0.8, 0.7, 0.6]}), guide=guide)
        return [each.choice for each in problem.made]

    assert choices(Leaning("pad_shared")) == choices(None) == [0, 1, 2, 3]
    monkeypatch.setattr("warpwise.search.monte_carlo._TURNS_BEFORE_GUIDE", 0)
    assert choices(Leaning("pad_shared")) == [0, 3, 1, 2]


def test_a_model_that_gives_nothing_leaves_the_mechanical_search_as_it_was():
    mechanical = {name: [1.2, 1.5, 0.9] for name in GRAPH.techniques[:6]}
    alone, beside = Settings(mechanical), Settings(mechanical, {"tensor_cores": []})
    assert searched(alone, 30).best.state == searched(beside, 30).best.state
    assert alone.made == beside.made


def test_the_model_is_shown_the_example_that_is_nearest_to_the_kernel():
    paying = [x for x in GRAPH.network.edges[START, "warp_per_row"]["lessons"] if x.example and x.gain > 1]
    assert len(paying) > 1
    for lesson in paying:
        problem, renamed = Settings({}, {"warp_per_row": [2]}), lesson.example.before.replace("row", "line")
        searched(problem, guide=Leaning("", renamed))
        assert problem.examples == [lesson.example]


def test_the_reward_has_a_dead_band():
    assert reward(1.02) == reward(0.98) == 0
    assert reward(4) == pytest.approx(-reward(1 / 4))
    assert reward(8) - reward(4) == pytest.approx(log(2))
