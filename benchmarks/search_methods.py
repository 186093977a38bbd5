"""At an equal number of candidates: warpwise's search against greedy, random, and a graph with uniform edges.

usage: python -m benchmarks.search_methods --out DIR [--families REGEX] [--seeds 3] [--candidates 40]

Twelve families, each with a graph that is built without it. A method scores the forecast speedup of its best candidate
that is surely faster and slower at no size; none is verified. DIR keeps every proposal and forecast by content, so the
methods share their work and a second run takes seconds. Empty it when the techniques or the forecaster change.
"""

import hashlib
import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from io import BytesIO
from pathlib import Path
from random import Random
from statistics import geometric_mean, mean

from benchmarks.searches import DEVICE, TWELVE_FAMILIES, chosen_families, parser_for
from tests.corpus import family_file
from warpwise.domain.files import write_whole
from warpwise.engine import assessing
from warpwise.engine.editions import Edition
from warpwise.engine.lineage import Variant
from warpwise.engine.offers import SearchOptions
from warpwise.engine.pool import Job, Pool, worker_count
from warpwise.engine.problem import KernelProblem
from warpwise.engine.requests import Request
from warpwise.engine.workshop import Workshop
from warpwise.search.graph import ReasoningGraph
from warpwise.search.monte_carlo import MAX_STEPS, Search
from warpwise.search.nodes import MAX_CHOICES
from warpwise.search.problem import Attempt, Candidate
from warpwise.search.storage import SHIPPED_GRAPH, load_graph
from warpwise.workers.codec import name_of, pack, unpacker

_LIMIT_S = 120.0
_TIE = 1.03


class CachedPool(Pool):
    """It starts no worker until the cache fails it, and does no work ahead."""

    def __init__(self, folder: Path, warm_up: Job) -> None:
        super().__init__(1, warm_up)
        self._folder = folder

    def __enter__(self):
        return self

    def expect(self, jobs):
        pass

    def wait(self, job, deadline, meanwhile):
        path = self._folder / hashlib.sha256(pack([name_of(job.function), job.arguments])).hexdigest()
        if not path.exists():
            write_whole(path, pack(super().wait(job, deadline, meanwhile)))
        return next(unpacker(BytesIO(path.read_bytes())))


class UniformGraph(ReasoningGraph):
    """Every edge has the mean of the real graph's priors."""

    def __init__(self, graph: ReasoningGraph) -> None:
        super().__init__(graph.lessons)
        self._prior = mean(graph.prior(each.follows, each.technique, each.limit) for each in graph.lessons)

    def prior(self, follows, technique, limit):
        return self._prior


class Counted:
    """Attempts that count as the search's do: each new kernel, and each failure."""

    def __init__(self, problem: KernelProblem, limit: int) -> None:
        self._problem, self._left, self._seen = problem, limit, {problem.root().key}

    def choices(self, state, move):
        """A new candidate, or None for a failure, for each choice of the move."""
        for choice in range(MAX_CHOICES):
            outcome = self._problem.attempt(Attempt(state, move, choice), None) if self._left else None
            if outcome is None:
                return
            is_candidate = isinstance(outcome, Candidate)
            if not is_candidate or outcome.key not in self._seen:
                self._left -= 1
                self._seen.add(outcome.key if is_candidate else None)
                yield outcome if is_candidate else None


def ours(problem: KernelProblem, graph: ReasoningGraph, seed: int, limit: int) -> None:
    search = Search(problem, graph, seed)
    while search.candidates < limit and search.step():
        pass


def uniform(problem: KernelProblem, graph: ReasoningGraph, seed: int, limit: int) -> None:
    ours(problem, UniformGraph(graph), seed, limit)


def greedy(problem: KernelProblem, _: ReasoningGraph, seed: int, limit: int) -> None:
    """Tries every step from where it stands, and takes the best that is slower at no size, until none gains."""
    counted, random, current = Counted(problem, limit), Random(seed), problem.root()
    for _ in range(MAX_STEPS):
        moves = list(problem.moves(current.state))
        random.shuffle(moves)
        made = (each for move in moves for each in counted.choices(current.state, move) if each)
        best = max((current, *(each for each in made if not each.is_slower_somewhere)), key=lambda each: each.speedup)
        if best is current:
            return
        current = best


def at_random(problem: KernelProblem, _: ReasoningGraph, seed: int, limit: int) -> None:
    """Takes any step that is left, from any kernel that it has made."""
    counted, random = Counted(problem, limit), Random(seed)
    arms = [counted.choices(problem.original, move) for move in problem.moves(problem.original)]
    while arms:
        arm = random.choice(arms)
        made = next(arm, False)
        if made is False:
            arms.remove(arm)
        elif made and len(made.state.steps) < MAX_STEPS:
            arms += [counted.choices(made.state, move) for move in problem.moves(made.state)]


METHODS = {"ours": ours, "greedy": greedy, "random": at_random, "uniform": uniform}


def compared(family: str, out: Path, seeds: int, limit: int, methods=METHODS) -> dict[str, float]:
    """Each method's geometric mean over the seeds."""
    naive, spec = family_file(family, "0.cu"), family_file(family, "family.toml")
    edition = Edition(Request(str(naive), naive.read_text(), DEVICE, spec_path=str(spec)), 0)
    graph = ReasoningGraph(lesson for lesson in load_graph(SHIPPED_GRAPH).lessons if lesson.family != family)
    with CachedPool(out / family, Job(assessing.prepare, (edition,), _LIMIT_S)) as pool:
        workshop = Workshop(pool, allow_lower_precision=False)
        original = Variant(workshop.result(Job(assessing.assess, (edition, None), _LIMIT_S)))

        def found_by(method, seed: int) -> float:
            problem = KernelProblem(original, SearchOptions(), workshop)
            method(problem, graph, seed, limit)
            return max((each.speedup for each in problem.variants if each.is_surely_faster), default=1.0)

        return {name: geometric_mean(map(partial(found_by, each), range(seeds))) for name, each in methods.items()}


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--candidates", type=int, default=40)
    options = parser.parse_args()
    families, rows = chosen_families(options.families, TWELVE_FAMILIES), []
    compare = partial(compared, out=options.out, seeds=options.seeds, limit=options.candidates)
    print(f"{'family':22}", *(f"{name:>8}" for name in METHODS))
    with tempfile.TemporaryDirectory() as home, ThreadPoolExecutor(worker_count()) as threads:
        os.environ["WARPWISE_HOME"] = home
        for family, row in zip(families, threads.map(compare, families), strict=True):
            print(f"{family:22}", *(f"{speedup:8.2f}" for speedup in row.values()), flush=True)
            rows.append(row)
    for name in list(METHODS)[1:]:
        won, lost = (sum(row[a] > _TIE * row[b] for row in rows) for a, b in (("ours", name), (name, "ours")))
        print(f"against {name}: over 3% better on {won} families, and over 3% worse on {lost}")
    print(json.dumps({name: round(geometric_mean(row[name] for row in rows), 3) for name in METHODS}))


if __name__ == "__main__":
    main()
