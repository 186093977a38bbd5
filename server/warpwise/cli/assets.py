"""`warpwise model`, `graph` and `store`: the things kept in warpwise's home."""

from argparse import Namespace

from warpwise.cli.output import DONE, print_json, remark, say
from warpwise.cli.progress import progress_bar
from warpwise.domain.errors import UnavailableError
from warpwise.model.download import DEFAULT_MODEL, download_default_model, installed_model
from warpwise.model.local import require_llama_cpp
from warpwise.search import build, storage
from warpwise.store.database import Store
from warpwise.store.lines import export_lines, import_lines


def _done(arguments: Namespace, message: str, **fields: object) -> int:
    if arguments.json:
        print_json(**fields)
    else:
        say(message)
    return DONE


def download_model(arguments: Namespace) -> int:
    model = DEFAULT_MODEL
    if installed_model() is None:
        remark(f"Downloading {model.file_name} ({model.size_gb} GB, {model.licence}) from {model.repository}")
    with progress_bar("Downloading") as report:
        path = download_default_model(lambda done, total: report(f"{done / 1e9:.2f} GB", done / max(total, 1)))
    try:
        require_llama_cpp()
    except UnavailableError as error:
        remark(f"warpwise: {error}")
    return _done(arguments, f"The model is at {path}. `warpwise optimize` now uses it.", path=str(path))


def build_graph(arguments: Namespace) -> int:
    graph, path = build.build_graph(arguments.corpus), arguments.output or storage.user_graph_path()
    storage.save_graph(graph, path)
    techniques, steps = len(graph.techniques), len(graph.lessons)
    message = f"Wrote {path}: {techniques} techniques from {steps} measured steps."
    return _done(arguments, message, path=str(path), techniques=techniques, steps=steps)


def export_store(arguments: Namespace) -> int:
    with Store() as store:
        count = export_lines(store, arguments.file)
    return _done(arguments, f"Wrote {count} measurements to {arguments.file}.", measurements=count)


def import_store(arguments: Namespace) -> int:
    with Store() as store:
        count = import_lines(store, arguments.file)
    return _done(arguments, f"Added {count} measurements.", measurements=count)
