"""Made-up techniques, so that the search's tests can choose what it meets. Its workers load them from here too."""

import os
from types import SimpleNamespace

from warpwise.engine import assessing
from warpwise.rewrites.rewrite import Rewrite

KERNEL = """__global__ void twice(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = 2 * x[i];
}
"""
LAUNCH = "twice<<<(n + 3) / 4, 4>>>(x, y, n);"
HOST = f"void run(const float* x, float* y, int n) {{\n    {LAUNCH}\n}}\n"
_attempt = assessing.attempt


def _launched(threads, grid=None):
    return f"twice<<<{grid or f'(n + {threads - 1}) / {threads}'}, {threads}>>>(x, y, n);"


def _replacing(old, *new, lowers_precision=False):
    def propose(subject):
        for each in new if old in subject.source.text else ():
            yield Rewrite(subject.source.text.replace(old, each), f"Wrote {each}")

    return _technique(propose, lowers_precision)


def _technique(propose, lowers_precision=False):
    return SimpleNamespace(propose=propose, lowers_precision=lowers_precision, suits_any_launch=True)


def _in_both_files(subject):
    host = subject.workloads[0].source
    if LAUNCH in host.text:
        text = subject.source.text.replace("blockDim.x", "256")
        yield Rewrite(
            text, "Edited both.", why="Why.", other_texts={host.path: host.text.replace(LAUNCH, _launched(256))}
        )


FAKES = {
    "wider": _replacing(LAUNCH, _launched(8), _launched(32)),
    "drops_the_tail": _replacing(LAUNCH, _launched(256, "max(n / 256, 1)")),
    "only_for_large": _replacing(LAUNCH, _launched(256, "max((n + 255) / 256, 8000)")),
    "by_size": _replacing(LAUNCH, f"if (n > 5000) {_launched(128)}\n    else {_launched(2)}"),
    "idle": _replacing("__global__ void twice", "__global__ void __launch_bounds__(1024) twice"),
    "does_not_compile": _replacing("2 * x[i]", "2 * z[i]"),
    "imprecise": _replacing(LAUNCH, _launched(512), lowers_precision=True),
    "crashes": _technique(lambda subject: iter(()) if LAUNCH not in subject.source.text else os._exit(1)),
    "in_both_files": _technique(_in_both_files),
}


def attempt(*arguments):
    assessing.TECHNIQUES = FAKES
    return _attempt(*arguments)
