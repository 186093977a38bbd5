"""How quickly the real server answers over stdio, and how much memory it holds.

usage: python -m benchmarks.responsiveness [corpus | long-file]

Without a part's name it runs both.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.long_file import KERNELS, LINES_EACH, long_file
from tests.corpus import FAMILIES, family_file, manifest
from tests.lsp.client import Client

STARTS = 5
# Longer than the server waits before it checks a kernel for faults, so that edits compete with those checks.
PAUSE_S = 0.6
# Longer than the worker for those checks is kept.
IDLE_S = 12
# What an editor asks hints for: a screen, and a margin above and below it.
VISIBLE_LINES = 120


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
        client.close(uri)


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


def cpu_s(client):
    server = psutil.Process(client.process.pid)
    return sum(sum(each.cpu_times()[:4]) for each in (server, *server.children(recursive=True)))


def settle(client):
    """Until the server and its workers do nothing, so that no earlier work competes with the next edit."""
    before = -1.0
    while abs(cpu_s(client) - before) > 0.02:
        before = cpu_s(client)
        time.sleep(2 * PAUSE_S)


def view_of(kernel):
    first = kernel * LINES_EACH
    return {"start": {"line": first, "character": 0}, "end": {"line": first + VISIBLE_LINES, "character": 0}}


def visible_hints_ms(path, kernel, is_warm):
    """From the opening of the file. A server that is not warm starts at that moment."""
    with tempfile.TemporaryDirectory() as home:
        start = time.perf_counter()
        with Client(environment={"WARPWISE_HOME": home}) as client:
            if is_warm:
                settle(client)
                start = time.perf_counter()
            assert len(client.hints(client.open(path), view_of(kernel))) == 2
            return 1e3 * (time.perf_counter() - start)


def long_file_part():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.cu")
        path.write_text(long_file())
        kernels = range(0, KERNELS, KERNELS // STARTS)
        show("long file, opening to visible hints", [visible_hints_ms(path, each, is_warm=True) for each in kernels])
        show("the same from the server's start", [visible_hints_ms(path, each, is_warm=False) for each in kernels])
        with Client(environment={"WARPWISE_HOME": str(Path(folder, "home"))}) as client:
            uri = client.open(path)
            print(f"all {KERNELS} hints: {elapsed_ms(lambda: client.hints(uri)):.0f} ms")
            for title, line in (("a kernel", "    int row = blockIdx.x;\n"), ("a host function", "    kernel_")):
                show(f"a new line in {title}, to all hints fresh", list(long_edit_ms(client, uri, line, kernels)))


def long_edit_ms(client, uri, line, kernels):
    """Each edit moves all the kernels below it, and changes what one kernel or its launch does."""
    for kernel in kernels:
        settle(client)
        at = client.texts[uri].index(line, client.texts[uri].index(f"void kernel_{kernel}("))
        start = time.perf_counter()
        client.change(uri, client.texts[uri][:at] + "    cols -= 8;\n" + client.texts[uri][at:])
        labels = [hint["label"] for hint in client.hints(uri)]
        yield 1e3 * (time.perf_counter() - start)
        assert len(labels) == KERNELS and not any("stale" in label for label in labels)


def corpus_part():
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


PARTS = {"corpus": corpus_part, "long-file": long_file_part}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
