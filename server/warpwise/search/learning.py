"""What the user's own GPU has measured, as lessons in their copy of the graph."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import exp, log

from warpwise.search.graph import START, Lesson, ReasoningGraph
from warpwise.search.limits import counted_as
from warpwise.search.storage import learned_lessons, learned_path, save_graph, sole_writer, taught_graph
from warpwise.search.trails import Trail, load_trails, save_trail
from warpwise.store.record import digest

MOST_LESSONS = 1000
_LEAST_SHARE = 0.05


def learn(trails: Iterable[Trail]) -> None:
    """A step that is measured again replaces its lesson, so that one kernel does not drown out the others."""
    graph = taught_graph()
    if new := {lesson.family: lesson for trail in trails for lesson in _lessons_of(trail, graph)}:
        with sole_writer(learned_path()):
            kept = [lesson for lesson in learned_lessons() if lesson.family not in new]
            save_graph(ReasoningGraph([*kept, *new.values()][-MOST_LESSONS:]), learned_path())


def learn_from_confirmation(original_key: str, offered_key: str, device: str, speedup: float) -> None:
    """Nothing is learned from an edit that none of the latest searches offered."""
    for trail in load_trails():
        if trail.steps and (trail.original_key, trail.offered_key, trail.device) == (original_key, offered_key, device):
            timed = replace(trail, steps=(*trail.steps[:-1], replace(trail.steps[-1], measured=speedup)))
            save_trail(timed)
            learn([timed])
            return


def _lessons_of(trail: Trail, graph: ReasoningGraph) -> Iterator[Lesson]:
    """Steps that were only timed together share their gain as the teacher's measurements of them would."""
    steps, follows = trail.steps, [START, *(step.technique for step in trail.steps)]
    begun, before = 0, 1.0
    for end, after in ((at + 1, step.measured) for at, step in enumerate(steps) if step.measured):
        usual = [graph.expected_gain(follows[at], steps[at].technique, steps[at].limit)[0] for at in range(begun, end)]
        shares = [max(each, _LEAST_SHARE) for each in usual]
        for at, share in enumerate(shares, begun):
            name = digest(trail.original_key, trail.device, [(x.technique, x.description) for x in steps[: at + 1]])
            gain = exp(log(after / before) * share / sum(shares))
            yield Lesson(name, follows[at], steps[at].technique, counted_as(steps[at].limit), gain, False, None)
        begun, before = end, after
