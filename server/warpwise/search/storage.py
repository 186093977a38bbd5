"""The reasoning graph on disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple
from math import inf
from pathlib import Path
from typing import Any

import msgpack

from warpwise.domain.errors import InputError
from warpwise.domain.files import write_whole
from warpwise.domain.home import warpwise_home
from warpwise.model.answer import WorkedExample
from warpwise.search.graph import Lesson, ReasoningGraph

FORMAT_VERSION = 2
"""Format 1 lacks the last column, since all of its gains were measured."""
SHIPPED_GRAPH = Path(__file__).with_name("graph.msgpack")
_LOCK_WAIT_S = 10.0
_REMEDY = "delete it, or make it again with `warpwise graph build`"


def user_graph_path() -> Path:
    return warpwise_home() / "graph.msgpack"


def learned_path() -> Path:
    """Kept apart from the teacher's graph, so that an upgrade's or a new build's better one is still used."""
    return warpwise_home() / "learned.msgpack"


def team_path() -> Path:
    """The steps of the user's own teacher, and imported ones."""
    return warpwise_home() / "taught.msgpack"


def taught_graph() -> ReasoningGraph:
    corpus = load_graph(user_graph_path() if user_graph_path().exists() else SHIPPED_GRAPH)
    return ReasoningGraph((*corpus.lessons, *team_lessons()))


def team_lessons() -> tuple[Lesson, ...]:
    return load_graph(team_path(), "move it away").lessons if team_path().exists() else ()


def learned_lessons() -> tuple[Lesson, ...]:
    return load_graph(learned_path(), "delete it").lessons if learned_path().exists() else ()


def default_graph() -> ReasoningGraph:
    """The user's own: the teacher's steps, and those that their GPU has measured."""
    return ReasoningGraph((*taught_graph().lessons, *learned_lessons()))


def save_graph(graph: ReasoningGraph, path: Path) -> None:
    packed = msgpack.packb({"version": FORMAT_VERSION, "lessons": [astuple(lesson) for lesson in graph.lessons]})
    write_whole(path, packed, "the graph")


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Around reading a file and writing it back, since searches run side by side."""
    from filelock import FileLock, Timeout

    try:
        with FileLock(path.with_name(f".{path.name}.lock"), timeout=_LOCK_WAIT_S):
            yield
    except Timeout:
        raise InputError("another process keeps it locked", str(path)) from None
    except OSError as error:
        raise InputError(f"cannot write it: {error.strerror}", str(path)) from None


def load_graph(path: Path, remedy: str = _REMEDY) -> ReasoningGraph:
    try:
        content = msgpack.unpackb(path.read_bytes())
        if content["version"] not in (1, FORMAT_VERSION):
            found = f"the graph is in format {content['version']}, and this warpwise reads format {FORMAT_VERSION}"
            raise InputError(f"{found}; {remedy}", str(path))
        return ReasoningGraph(_lesson([*row, True] if content["version"] == 1 else row) for row in content["lessons"])
    except OSError as error:
        raise InputError(f"cannot read the graph: {error.strerror}", str(path)) from None
    except (ValueError, KeyError, TypeError, IndexError, msgpack.UnpackException):
        raise InputError(f"the graph is corrupt; {remedy}", str(path)) from None


def _lesson(row: Any) -> Lesson:
    match row:
        case [str(), str(), str(), str() | None, float(gain), bool(), texts, bool(is_measured)] if 0 < gain < inf:
            family, follows, technique, limit, _, lowers_precision, *_ = row
            return Lesson(family, follows, technique, limit, gain, lowers_precision, _example(texts), is_measured)
    raise ValueError(row)


def _example(texts: Any) -> WorkedExample | None:
    match texts:
        case None:
            return None
        case [str(why), str(before), str(after)]:
            return WorkedExample(why, before, after)
    raise ValueError(texts)
