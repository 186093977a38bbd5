"""How quickly the real server answers over stdio, and how much memory it holds.

usage: python -m benchmarks.responsiveness
"""

import os
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from tests.corpus import FAMILIES, family_file, manifest
from tests.lsp.client import Client

STARTS = 5
# Longer than the server waits before it checks a kernel for faults, so that edits compete with those checks.
PAUSE_S = 0.6
# Longer than the worker for those checks is kept.
IDLE_S = 12


def elapsed_ms(action):
    start = time.perf_counter()
    action()
    return 1e3 * (time.perf_counter() - start)


def show(title, times_ms):
    median, p90 = statistics.median(times_ms), statistics.quantiles(times_ms, n=10, method="inclusive")[-1]
    print(f"{title}: median {median:.1f} ms, p90 {p90:.1f} ms, worst {max(times_ms):.1f} ms ({len(times_ms)} samples)")


def first_hint_ms():
    with tempfile.TemporaryDirectory() as home:
        start = time.perf_counter()
        with Client(environment={"WARPWISE_HOME": home}) as client:
            assert client.hints(client.open(family_file("sgemm", "0.cu")))
            return 1e3 * (time.perf_counter() - start)


def edit_ms(client, folder):
    """Each family's naive kernel is open with its spec, and is changed into each of its steps: no cache can answer."""
    for family in FAMILIES:
        (folder / family).mkdir()
        (folder / family / "warpwise.toml").write_text(family_file(family, "family.toml").read_text())
        uri = client.open(folder / family / "kernel.cu", family_file(family, "0.cu").read_text())
        assert client.hints(uri)
        for step in manifest(family)["steps"][1:]:
            time.sleep(PAUSE_S)
            text, start = family_file(family, step["file"]).read_text(), time.perf_counter()
            client.change(uri, text)
            assert client.hints(uri), client.lenses(uri)
            yield 1e3 * (time.perf_counter() - start)
        client.notify("textDocument/didClose", {"textDocument": {"uri": uri}})


def hover_ms(client):
    uri = client.open(family_file("sgemm", "0.cu"))
    search = client.optimize(uri)
    while not search.done():
        yield elapsed_ms(lambda: client.hover(uri))
        time.sleep(0.02)


def resident_mb(client):
    server = psutil.Process(client.process.pid)
    processes = [server, *server.children(recursive=True)]
    return f"{sum(each.memory_info().rss for each in processes) / 1e6:.0f} MB resident in {len(processes)} processes"


def main():
    show("server start to first hint", [first_hint_ms() for _ in range(STARTS)])
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WARPWISE_HOME"] = str(Path(folder, "home"))
        with Client() as client:
            show("hover while a search runs", list(hover_ms(client)))
            time.sleep(3)
            print("just after one file and a search:", resident_mb(client))
            show("edit to fresh hint", list(edit_ms(client, Path(folder))))
            print("just after the whole corpus:", resident_mb(client))
            time.sleep(IDLE_S)
            print("idle, after the whole corpus:", resident_mb(client))


if __name__ == "__main__":
    main()
