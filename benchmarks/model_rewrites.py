"""What the graph adds to a model that rewrites kernels alone: plain prompting, an example, and the graph search.

usage: python -m benchmarks.model_rewrites --model MODEL --out DIR [--families REGEX] [--calls N]

MODEL is a GGUF file or an endpoint. The families are the six shortest that are not near the device's limit. The graph
is built without them, and mechanical rewrites are off. Each method gets the same number of answers, repairs included.
An answer is verified if it passes verification and is a kernel not seen before. Only the search gets findings,
repairs and the guide. A method scores the forecast speedup of its best answer that could be offered, or 1.
Every call is kept in DIR, so a stopped run goes on.
"""

import time
from collections import Counter
from dataclasses import asdict, replace
from math import inf
from statistics import geometric_mean

from benchmarks.searches import anonymous_request, chosen_families, parser_for, remembered
from tests.corpus import FAMILIES, family_file
from warpwise.engine import assessing
from warpwise.engine.consulting import Allowance, Consultant
from warpwise.engine.editions import Edition
from warpwise.engine.guiding import ModelGuide
from warpwise.engine.lineage import Step, Variant
from warpwise.engine.offering import Offering
from warpwise.engine.offers import SearchOptions
from warpwise.engine.optimization import pool_for
from warpwise.engine.problem import KernelProblem
from warpwise.engine.workshop import Workshop
from warpwise.engine.writer import ModelWriter, Written
from warpwise.model.answer import AnswerError
from warpwise.model.choice import open_model
from warpwise.model.requests import rewrite_chat
from warpwise.search.graph import ReasoningGraph
from warpwise.search.likeness import likeness
from warpwise.search.monte_carlo import Search
from warpwise.search.problem import Move
from warpwise.search.storage import SHIPPED_GRAPH, load_graph
from warpwise.store.record import digest

SHORT_FAMILIES = 6
UNCHANGED = "the model wrote a kernel that was already tried"


class Recorded:
    """A model whose every call is made once."""

    def __init__(self, model, folder):
        self.identity, self.seconds = model.identity, 0.0
        self._model, self._folder = model, folder / model.identity / "calls"

    def complete(self, messages, grammar, max_tokens, seed, limit_s):
        return self._call(self._model.complete, messages, grammar, max_tokens, seed)

    def logits(self, messages, labels, limit_s, adapter=None):
        return self._call(self._model.logits, messages, list(labels))

    def _call(self, request, messages, *rest):
        prompt = [asdict(each) for each in messages]

        def made():
            began = time.monotonic()
            try:
                outcome = {"answer": request(messages, *rest, inf)}
            except AnswerError as error:
                outcome = {"error": error.message}
            return {"prompt": prompt, **outcome, "seconds": time.monotonic() - began}

        call = remembered(self._folder / f"{digest(prompt, rest)}.json", made)
        self.seconds += call["seconds"]
        if "error" in call:
            raise AnswerError(call["error"])
        return call["answer"]


def prompted(writer, original, chat, calls):
    variants, failures = [], []
    for _ in range(calls):
        outcome = writer.write(original, chat)
        if isinstance(outcome, Written) and all(outcome.assessment.key != each.key for each in (original, *variants)):
            variants.append(Variant(outcome.assessment, Step(original, Move("", True), 0, outcome.rewrite)))
        elif outcome:
            failures.append(UNCHANGED if isinstance(outcome, Written) else outcome.reason)
    return variants, failures


def plain(writer, _workshop, original, _graph, calls):
    return prompted(writer, original, rewrite_chat(replace(writer.task(original), findings=()), None, None), calls)


def with_example(writer, _workshop, original, graph, calls):
    """The example is the step that paid off on the kernel most like this one, whatever its technique."""
    task = replace(writer.task(original), findings=())
    paying = (each.example for each in graph.lessons if each.example and each.gain > 1 and not each.lowers_precision)
    example = max(paying, key=lambda each: likeness(task.code, each.before))
    return prompted(writer, original, rewrite_chat(task, None, example), calls)


def graph_search(writer, workshop, original, graph, calls):
    options = SearchOptions(use_mechanical=False)
    problem = KernelProblem(original, options, workshop, writer, model_techniques=graph.techniques)
    search = Search(problem, graph, 0, ModelGuide(writer.consultant, workshop, Allowance(), lambda: None))
    while search.candidates < calls and search.step():
        pass
    new = {each.key: each for each in problem.variants if each.key != original.key}
    return list(new.values()), [failure.reason for _, failure in search.failures]


METHODS = {"plain prompting": plain, "with an example": with_example, "graph search": graph_search}


def naive(family):
    return anonymous_request(family, family_file(family, "0.cu").read_text())


def short_families():
    chosen = []
    for family in sorted(FAMILIES, key=lambda name: family_file(name, "0.cu").stat().st_size):
        with naive(family) as request:
            chosen += [] if Offering(Variant(assessing.assess(Edition(request, 0), None))).nearness() else [family]
        if len(chosen) == SHORT_FAMILIES:
            break
    return chosen


def tried(method, model, family, graph, calls):
    with naive(family) as request, pool_for(request, 0, 1) as pool:
        original, workshop = Variant(assessing.assess(Edition(request, 0), None)), Workshop(pool, False)
        writer = ModelWriter(Consultant(model, 0, inf), workshop, allow_fast=False)
        variants, failures = method(writer, workshop, original, graph, calls)
        if writer.consultant.breakdown:
            raise writer.consultant.breakdown
        speedup = max((each.speedup for each in variants if each.is_surely_faster), default=1.0)
    counts = {"verified": len(variants), "unchanged": failures.count(UNCHANGED), "answers": len(variants + failures)}
    return counts | {"speedup": speedup, "seconds": model.seconds, "failures": failures}


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--calls", type=int, default=3)
    arguments = parser.parse_args()
    families = chosen_families(arguments.families, []) or short_families()
    graph = ReasoningGraph(each for each in load_graph(SHIPPED_GRAPH).lessons if each.family not in families)
    results = {name: [] for name in METHODS}
    with open_model(arguments.model) as model:
        for family in families:
            for name, method in METHODS.items():
                result = tried(method, Recorded(model, arguments.out), family, graph, arguments.calls)
                results[name].append(result)
                print(family, name, result, flush=True)
    print(f"\n{arguments.model} on {', '.join(families)}")
    print("method           answers  verified  unchanged  families faster  speedup  model's minutes")
    for name, rows in results.items():
        total = sum((Counter({key: row[key] for key in row if key != "failures"}) for row in rows), Counter())
        speedups = [row["speedup"] for row in rows]
        counts = f"{total['answers']:7}  {total['verified']:8}  {total['unchanged']:9}"
        faster = sum(each > 1 for each in speedups)
        print(f"{name:15}  {counts}  {faster:15}  {geometric_mean(speedups):7.2f}  {total['seconds'] / 60:15.1f}")


if __name__ == "__main__":
    main()
