"""The reasoning graph on disk."""

import os
from contextlib import suppress
from dataclasses import astuple
from math import inf
from pathlib import Path
from typing import Any

import msgpack

from warpwise.domain.errors import InputError
from warpwise.domain.home import warpwise_home
from warpwise.model.answer import WorkedExample
from warpwise.search.graph import Lesson, ReasoningGraph

FORMAT_VERSION = 1
SHIPPED_GRAPH = Path(__file__).with_name("graph.msgpack")
_REMEDY = "delete it, or make it again with `warpwise graph build`"


def user_graph_path() -> Path:
    return warpwise_home() / "graph.msgpack"


def default_graph() -> ReasoningGraph:
    return load_graph(user_graph_path() if user_graph_path().exists() else SHIPPED_GRAPH)


def save_graph(graph: ReasoningGraph, path: Path) -> None:
    packed = msgpack.packb({"version": FORMAT_VERSION, "lessons": [astuple(lesson) for lesson in graph.lessons]})
    unfinished = path.parent / f".{path.name}.{os.getpid()}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished.write_bytes(packed)
        unfinished.replace(path)
    except OSError as error:
        with suppress(OSError):
            unfinished.unlink()
        raise InputError(f"cannot write the graph: {error.strerror}", str(path)) from None


def load_graph(path: Path) -> ReasoningGraph:
    try:
        content = msgpack.unpackb(path.read_bytes())
        if content["version"] != FORMAT_VERSION:
            found = f"the graph is in format {content['version']}, and this warpwise reads format {FORMAT_VERSION}"
            raise InputError(f"{found}; {_REMEDY}", str(path))
        return ReasoningGraph(map(_lesson, content["lessons"]))
    except OSError as error:
        raise InputError(f"cannot read the graph: {error.strerror}", str(path)) from None
    except (ValueError, KeyError, TypeError, msgpack.UnpackException):
        raise InputError(f"the graph is corrupt; {_REMEDY}", str(path)) from None


def _lesson(row: Any) -> Lesson:
    match row:
        case [str(), str(), str(), str() | None, float(gain), bool(), texts] if 0 < gain < inf:
            family, follows, technique, limit, _, lowers_precision, _ = row
            return Lesson(family, follows, technique, limit, gain, lowers_precision, _example(texts))
    raise ValueError(row)


def _example(texts: Any) -> WorkedExample | None:
    match texts:
        case None:
            return None
        case [str(why), str(before), str(after)]:
            return WorkedExample(why, before, after)
    raise ValueError(texts)
