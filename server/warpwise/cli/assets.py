"""`warpwise graph build` and `warpwise store`: the things kept in warpwise's home."""

from argparse import Namespace

from warpwise.cli.output import done
from warpwise.search import build, storage
from warpwise.store.database import Store
from warpwise.store.lines import export_lines, import_lines


def build_graph(arguments: Namespace) -> int:
    graph, path = build.build_graph(arguments.corpus), arguments.output or storage.user_graph_path()
    storage.save_graph(graph, path)
    techniques, steps = len(graph.techniques), len(graph.lessons)
    message = f"Wrote {path}: {techniques} techniques from {steps} measured steps."
    return done(arguments.json, message, path=str(path), techniques=techniques, steps=steps)


def export_store(arguments: Namespace) -> int:
    with Store() as store:
        count = export_lines(store, arguments.file)
    return done(arguments.json, f"Wrote {count} measurements to {arguments.file}.", measurements=count)


def import_store(arguments: Namespace) -> int:
    with Store() as store:
        count = import_lines(store, arguments.file)
    return done(arguments.json, f"Added {count} measurements.", measurements=count)
