"""What the guide adds to the graph's priors, on the corpus's measured first steps.

usage: python -m benchmarks.model_guide --model MODEL --out DIR [--families REGEX]

A problem is a naive kernel whose family has first steps by two or more techniques. Each way of choosing picks one of
those techniques, and scores the gain that an H200 measured for it. The graph is built without the family. By default
the twelve shortest such kernels are taken. Every call is kept in DIR, so a stopped run goes on.
"""

from math import inf
from statistics import geometric_mean

from benchmarks.model_rewrites import Recorded, naive
from benchmarks.searches import chosen_families, parser_for
from tests.corpus import FAMILIES, family_file
from warpwise.engine import assessing
from warpwise.engine.consulting import task_of
from warpwise.engine.editions import Edition, built
from warpwise.engine.lineage import Variant
from warpwise.model.choice import open_model
from warpwise.model.guide import technique_odds
from warpwise.search.graph import START, ReasoningGraph
from warpwise.search.nodes import favour_of
from warpwise.search.storage import SHIPPED_GRAPH, load_graph

LESSONS = load_graph(SHIPPED_GRAPH).lessons
SHORT_FAMILIES = 12


def first_steps(family):
    own = sorted((x for x in LESSONS if (x.family, x.follows) == (family, START)), key=lambda each: each.gain)
    return {each.technique: each.gain for each in own}


def gains(model, family):
    measured, graph = first_steps(family), ReasoningGraph(each for each in LESSONS if each.family != family)
    with naive(family) as request:
        original = Variant(assessing.assess(Edition(request, 0), None))
        task = task_of(built(original.edition).subject, original.longest_forecast)
    priors = {name: graph.prior(START, name, original.longest_forecast.limit) for name in sorted(measured)}
    options = sorted(priors, key=priors.get, reverse=True)
    odds = dict(zip(options, technique_odds(model, task, options, inf), strict=True))
    return {
        "at random": geometric_mean(measured.values()),
        "the model alone": measured[max(options, key=odds.get)],
        "the graph alone": measured[options[0]],
        "the guided graph": measured[max(options, key=lambda name: priors[name] * favour_of(odds[name], len(odds)))],
        "the best": max(measured.values()),
    }


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--model", required=True)
    arguments = parser.parse_args()
    shortest = sorted(FAMILIES, key=lambda name: family_file(name, "0.cu").stat().st_size)
    families = [each for each in chosen_families(arguments.families, shortest) if len(first_steps(each)) > 1]
    families = families if arguments.families else families[:SHORT_FAMILIES]
    with open_model(arguments.model) as model:
        rows = [gains(Recorded(model, arguments.out), family) for family in families]
    print(f"{arguments.model} on {', '.join(families)}")
    for name in rows[0]:
        best = sum(row[name] == row["the best"] for row in rows)
        print(f"{name:16}  {geometric_mean(row[name] for row in rows):5.2f}  the best step in {best} of {len(rows)}")


if __name__ == "__main__":
    main()
