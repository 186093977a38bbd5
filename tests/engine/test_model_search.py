"""The search with a model: scripted ones for what is offered, and real llama.cpp for the plumbing."""

import re

import pytest

from tests.cli.command import warpwise
from warpwise.domain.errors import WorkerError
from warpwise.engine import optimization, problem
from warpwise.engine.offers import SearchOptions
from warpwise.engine.optimization import optimize_with
from warpwise.engine.requests import Request
from warpwise.gpu.catalogue import device_named
from warpwise.model.answer import LaunchFormula, format_answer
from warpwise.model.download import DEFAULT_MODEL

ROW_SUMS = """// warpwise: rows=4096 cols=4096
__global__ void row_sums(const float* x, float* sums, int rows, int cols) {
    int row = blockIdx.x * 128 + threadIdx.x;
    if (row >= rows) return;
    float sum = 0.0f;
    for (int c = 0; c < cols; ++c) sum += x[row * cols + c];
    sums[row] = sum;
}

void run(const float* x, float* sums, int height, int width, cudaStream_t stream) {
    row_sums<<<(height + 127) / 128, 128, 0, stream>>>(x, sums, height, width);
}
"""
WARP_PER_ROW = """__global__ void row_sums(const float* x, float* sums, int rows, int cols) {
    int row = blockIdx.x * 4 + threadIdx.x / 32;
    int lane = threadIdx.x % 32;
    if (row >= rows) return;
    float sum = 0.0f;
    for (int c = lane; c < cols; c += 32) sum += x[row * cols + c];
    for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(0xffffffff, sum, step);
    if (lane == 0) sums[row] = sum;
}"""
RIGHT = format_answer(WARP_PER_ROW, LaunchFormula(("(rows + 3) / 4", "1", "1"), ("128", "1", "1"), "0"))
WRONG = {
    "dropped tail": RIGHT.replace("c < cols;", "c < cols / 32 * 32;"),
    "grid rounded down": RIGHT.replace("(rows + 3) / 4", "rows / 4"),
    "short shuffle": RIGHT.replace("step = 16", "step = 8"),
    "race": RIGHT.replace("if (lane == 0) sums", "sums"),
    "no guard": RIGHT.replace("if (row >= rows) return;", ""),
    "square only": RIGHT.replace("row * cols", "row * rows"),
    "does nothing": RIGHT.replace("row >= rows", "rows > 0"),
    "never ends": RIGHT.replace("c += 32", "c += 0"),
    "does not compile": RIGHT.replace("float sum", "flaot sum"),
    "renamed": RIGHT.replace("row_sums", "row_sums_fast"),
    "host code": RIGHT.replace("__global__", 'static int planted = puts("");\n__global__'),
    "fast intrinsic": RIGHT.replace("sums[row] = sum", "sums[row] = __fdividef(sum, 1.0f)"),
    "prose": "I cannot help with that.",
}


class ScriptedModel:
    def __init__(self, *answers):
        self.answers = list(answers)
        self.prompts = []

    def complete(self, messages, grammar, max_tokens, seed, limit_s):
        if choices := re.search(r'^technique ::= (".*)', grammar, re.MULTILINE):
            return choices[1].split(" | ")[-1].strip('"')
        self.prompts.append(messages)
        if not self.answers:
            raise WorkerError("the script is over")
        return self.answers.pop(0)


@pytest.fixture
def only_the_model(monkeypatch):
    monkeypatch.setattr(problem, "TECHNIQUES", {})
    monkeypatch.setattr(optimization, "worker_count", lambda: 1)


def optimized_by(model):
    request = Request("rows.cu", ROW_SUMS, device_named("h200"))
    return optimize_with(model, request, 0, SearchOptions(budget_s=600), None, lambda _: None)


def test_a_right_answer_is_offered_with_its_launch(only_the_model):
    model = ScriptedModel(WRONG["dropped tail"], RIGHT)
    result = optimized_by(model)
    assert "__shfl_down_sync" in result.offer.text and "c < cols;" in result.offer.text
    assert "(height + 3) / 4" in result.offer.text and ", 0, stream>>>(x, sums, height, width);" in result.offer.text
    assert result.offer.speedup.low > 1.1 and result.offer.numerics == "reordered"
    assert result.model_calls > len(model.prompts) >= 2
    _system, example, answer, task = model.prompts[0]
    assert "__global__" in example.content and "__global__" in answer.content and "row_sums" in task.content


def test_a_wrong_answer_is_never_offered(only_the_model):
    model = ScriptedModel(*WRONG.values())
    result = optimized_by(model)
    assert model.answers == []
    assert result.offer is None and result.candidates == len(WRONG)
    assert result.notes[-1] == "The search went on without the model: the script is over"


def test_a_downloaded_model_is_used_unless_it_is_turned_off(small_model, empty_home, tmp_path):
    (empty_home / "models").mkdir()
    (empty_home / "models" / DEFAULT_MODEL.file_name).symlink_to(small_model)
    # Far from the device's limit, and no mechanical rewrite takes a `goto`.
    kernel = "__global__ void count(volatile int* x) { int i = 0; again: *x += i; if (++i < 999) goto again; }"
    (tmp_path / "a.cu").write_text(kernel + "\nvoid run(int* x) { count<<<1, 1>>>(x); }\n")
    command = ("optimize", tmp_path / "a.cu", "--device", "h200", "--budget", 15, "--max-candidates", 1, "--json")
    (with_model,), (without,) = warpwise(*command).rows, warpwise(*command, "--no-model").rows
    assert with_model["model_calls"] > without["model_calls"] == 0
    assert not any("without the model" in note for note in with_model["notes"])
