"""The steps that a user's own teacher took, and those that others have shared."""

from collections.abc import Iterable
from pathlib import Path

from warpwise.domain.errors import InputError
from warpwise.search.graph import START, Lesson, ReasoningGraph
from warpwise.search.naming import TECHNIQUE_NAME
from warpwise.search.storage import (
    learned_lessons,
    load_graph,
    save_graph,
    sole_writer,
    taught_graph,
    team_lessons,
    team_path,
)

MOST_IMPORTED_BYTES = 64 << 20


def merge(lessons: Iterable[Lesson]) -> int:
    """Gives how many were new. A step that comes again replaces itself, but a forecast never replaces a measurement."""
    with sole_writer(team_path()):
        kept = {_identity(each): each for each in team_lessons()}
        before = len(kept)
        for each in lessons:
            former = kept.get(_identity(each))
            kept[_identity(each)] = former if former and former.is_measured > each.is_measured else each
        save_graph(ReasoningGraph(kept.values()), team_path())
    return len(kept) - before


def export_lessons(path: Path) -> int:
    lessons = (*team_lessons(), *learned_lessons())
    save_graph(ReasoningGraph(lessons), path)
    return len(lessons)


def import_lessons(path: Path) -> int:
    """All of them or none."""
    if path.is_file() and path.stat().st_size > MOST_IMPORTED_BYTES:
        raise InputError(f"a graph of over {MOST_IMPORTED_BYTES >> 20} MB is refused", str(path))
    lessons = load_graph(path, "export it again, or upgrade warpwise").lessons
    for each in lessons:
        if each.technique == START or not all(map(TECHNIQUE_NAME.fullmatch, (each.follows, each.technique))):
            raise InputError(f"the step {each.follows!r:.70} to {each.technique!r:.70} has no plain names", str(path))
    present = set(map(_identity, (*taught_graph().lessons, *learned_lessons()))) - set(map(_identity, team_lessons()))
    return merge(each for each in lessons if _identity(each) not in present)


def _identity(lesson: Lesson) -> object:
    return lesson.family, lesson.follows, lesson.technique, lesson.example and lesson.example.after
